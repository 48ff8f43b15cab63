//! The client against scripted servers on loopback, and against our own.

use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;

use serde_json::json;
use tungstenite::{Message, WebSocket};

use super::*;
use crate::Step;

mod package;

type Socket = WebSocket<TcpStream>;

/// Settings for a server that runs `script` on each connection.
fn scripted(script: impl Fn(&mut Socket) + Send + 'static) -> Settings {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        listener.incoming().for_each(|tcp| script(&mut tungstenite::accept(tcp.unwrap()).unwrap()));
    });
    Settings { url, ..Settings::default() }
}

/// Answers one request, and gives it.
fn answer(socket: &mut Socket, reply: impl ToString) -> Value {
    let request = serde_json::from_slice(&socket.read().unwrap().into_data()).unwrap();
    let _ = socket.send(Message::text(reply.to_string()));
    request
}

fn observed(observation: Value, reward: Value, done: bool) -> Value {
    let data = json!({"observation": observation, "reward": reward, "done": done});
    json!({"type": "observation", "data": data})
}

fn opening() -> Value {
    observed(json!({"board": "..", "metadata": {}}), Value::Null, false)
}

fn start(settings: &Settings) -> Result<Box<dyn Env>, Error> {
    build(settings)?.start(Instance::Validation(0), Seed::new(0))
}

#[test]
fn rows_go_to_reset_and_fields_come_back_as_the_settings_say() {
    let (sender, requests) = mpsc::channel();
    let settings = scripted(move |socket| {
        let fields =
            json!({"board": "x.", "log": [{"text": "hi"}], "metadata": {"won": false, "n": 3}});
        for reply in [
            opening(),
            observed(fields.clone(), true.into(), false),
            observed(fields, 5.into(), true),
        ] {
            sender.send(answer(socket, reply)).unwrap();
        }
        sender.send(answer(socket, "")).unwrap();
    });
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().join("rows.jsonl");
    std::fs::write(&data, r#"{"size": 4, "word": "é", "unset": null}"#).unwrap();
    let settings = Settings {
        data: Some(data),
        reset: Row::from_iter([("size".into(), 1.into()), ("hard".into(), true.into())]),
        unchecked_keys: vec!["size".into(), "hard".into()],
        text_fields: vec!["log.0.text".into(), "board".into()],
        success_field: Some("metadata.won".into()),
        metric_fields: vec!["metadata.n".into()],
        action_field: "message".into(),
        ..settings
    };
    let mut env = start(&settings).unwrap();
    assert_eq!(env.observation(), "..");
    assert_eq!(env.step("go").unwrap(), Step::running(1.0, true));
    assert_eq!((&*env.observation(), env.metrics()), ("hi\nx.", vec![("metadata.n".into(), 3.0)]));
    assert_eq!(env.step("go").unwrap(), Step::ended(5.0, false));
    drop(env);
    let reset = json!({"type": "reset", "data": {"seed": 0, "size": 4, "hard": true, "word": "é"}});
    let step = json!({"type": "step", "data": {"message": "go"}});
    let expected = [reset, step.clone(), step, json!({"type": "close"})];
    assert_eq!(requests.iter().take(4).collect::<Vec<_>>(), expected);
}

#[test]
fn scores_are_hidden_however_they_are_named_and_a_misspelt_field_is_reported() {
    let settings = scripted(|socket| {
        let fields = json!({"board": "..", "Won": false, "info": {"n": 3, "hint": "up"}, "l": [1]});
        answer(socket, observed(fields, Value::Null, false));
    });
    let metric_fields = ["info.n", "l.0"].map(String::from).into();
    let settings = Settings { success_field: Some("won".into()), metric_fields, ..settings };
    assert_eq!(start(&settings).unwrap().observation(), "board: ..\ninfo: {\"hint\":\"up\"}");

    let text_fields = ["board", "info.hnit"].map(String::from).into();
    let metric_fields = ["info.n", "info.m"].map(String::from).into();
    let task = build(&Settings { text_fields, metric_fields, ..settings }).unwrap();
    assert_eq!(task.warning(), None);
    task.start(Instance::Validation(0), Seed::new(0)).unwrap();
    let warning = task.warning().unwrap();
    let named = ["`board`", "`info.hnit`", "`info.n`", "`info.m`"].map(|it| warning.contains(it));
    assert_eq!(named, [false, true, false, true], "{warning}");
}

#[test]
fn each_way_that_a_server_fails_has_its_reason() {
    let error = |code: &str, more: Value| {
        let data =
            json!({"message": "no\u{1b}[2J", "code": code, "max_sessions": 3, "errors": more});
        json!({"type": "error", "data": data}).to_string()
    };
    let misnamed = json!([{"type": "missing", "loc": ["message"], "msg": "Field required"}]);
    let unsent = json!([{"type": "int_parsing", "loc": ["score"], "msg": "no", "input": "x"}]);
    let nonsense = "server answered nonsense";
    for (reply, reason, said) in [
        ("silence".into(), "server timed out", "raise `timeout`"),
        ("pings".into(), "server timed out", "raise `timeout`"),
        ("hang up".into(), "connection dropped", "log"),
        (error("CAPACITY_REACHED", Value::Null), "server full", "lower `connections` to 3"),
        (error("EXECUTION_ERROR", Value::Null), "server error", "EXECUTION_ERROR"),
        (error("VALIDATION_ERROR", misnamed), "action refused", "message: Field required"),
        (error("VALIDATION_ERROR", unsent), "server error", "fix the environment"),
        ("<html>".into(), nonsense, "not JSON"),
        ("[]".into(), nonsense, "not expected"),
        (observed(json!({}), "lots".into(), true).to_string(), nonsense, "lots"),
        ("x".repeat(5 << 20), nonsense, "too long"),
        (observed(json!({"wen": true}), 1.into(), true).to_string(), "field missing", "has wen"),
    ] {
        let timeout = if reason == "server timed out" { 1.0 } else { 60.0 };
        let settings = scripted(move |socket| {
            answer(socket, opening());
            match reply.as_str() {
                "silence" => while socket.read().is_ok() {},
                "pings" => {
                    while socket.send(Message::Ping("".into())).is_ok() {
                        thread::sleep(Duration::from_millis(10));
                    }
                }
                "hang up" => (),
                reply => drop((answer(socket, reply), socket.read())),
            }
        });
        let settings = Settings { timeout, success_field: Some("won".into()), ..settings };
        let error = start(&settings).unwrap().step("go").unwrap_err();
        let message = error.to_string();
        assert_eq!(error.reason(), reason, "{message}");
        assert!(message.starts_with("127.0.0.1:") && message.contains(said), "{message}");
        assert!(!message.contains(char::is_control));
    }
}

#[test]
fn an_action_that_the_server_finds_invalid_is_the_model_s_mistake() {
    let settings = scripted(|socket| {
        answer(socket, opening());
        let errors = json!([{"type": "int_parsing", "loc": ["action"], "msg": "not an integer"}]);
        answer(
            socket,
            json!({"type": "error", "data": {"code": "VALIDATION_ERROR", "errors": errors}}),
        );
        answer(socket, observed(json!({}), 1.into(), true));
    });
    let mut env = start(&settings).unwrap();
    assert_eq!(env.step("two").unwrap(), Step::running(0.0, false));
    assert_eq!(env.observation(), "That action is not valid: action: not an integer.\n..");
    assert_eq!(env.step("2").unwrap(), Step::ended(1.0, true));
}

#[test]
fn a_session_error_is_the_model_s_failure_only_after_its_action() {
    let error = || json!({"type": "error", "data": {"code": "SESSION_ERROR", "message": "Oh."}});
    let task = build(&scripted(move |socket| {
        answer(socket, opening());
        answer(socket, error());
    }))
    .unwrap();
    let mut env = task.start(Instance::Validation(0), Seed::new(0)).unwrap();
    assert_eq!(env.step("fly").unwrap(), Step { effective: false, ..Step::ended(0.0, false) });
    assert!(task.warning().unwrap().contains(r#"`{"action":"fly"}` did: Oh."#));

    let settings = scripted(move |socket| drop((answer(socket, error()), socket.read())));
    assert_eq!(start(&settings).err().unwrap().reason(), "server error");
}

#[test]
fn pings_are_answered_while_the_model_writes() {
    let (sender, heard) = mpsc::channel();
    let settings = scripted(move |socket| {
        answer(socket, opening());
        socket.send(Message::Ping("there?".into())).unwrap();
        sender.send(socket.read().unwrap()).unwrap();
    });
    let _env = start(&settings).unwrap();
    assert_eq!(heard.recv_timeout(Duration::from_secs(30)), Ok(Message::Pong("there?".into())));
}

#[test]
fn an_address_is_checked_and_shown_without_its_query() {
    for url in [
        "",
        "127.0.0.1:8000",
        "ftp://127.0.0.1",
        "http://me:pw@127.0.0.1",
        "http://127.0.0.1:99999",
    ] {
        assert!(Address::new(url).err().unwrap().to_string().starts_with("`url` must"), "{url}");
    }
    for url in ["http://[::1]:8000/a/", "ws://[::1]:8000/a/ws?key=1"] {
        assert_eq!(Address::new(url).unwrap().to_string(), "[::1]:8000/a/ws");
    }
}

#[cfg(feature = "serve")]
mod served {
    use tungstenite::client::IntoClientRequest;

    use super::*;
    use crate::Spec;

    fn sokoban(connections: u16) -> (Arc<dyn Task>, Settings) {
        let task: Arc<dyn Task> = Spec::Sokoban(Default::default()).build().unwrap().into();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("ws://{}/ws", listener.local_addr().unwrap());
        let server = Server::new("sokoban", Arc::clone(&task), connections);
        thread::spawn(move || server.run(listener));
        let settings = Settings {
            url,
            text_fields: vec!["text".into()],
            success_field: Some("success".into()),
            validation_reset: Row::from_iter([("split".into(), "validation".into())]),
            ..Settings::default()
        };
        (task, settings)
    }

    #[test]
    fn a_served_episode_is_the_local_one_and_its_place_is_free_once_it_ends() {
        let (task, settings) = sokoban(1);
        let remote = build(&settings).unwrap();
        for index in 0..20 {
            let [mut here, mut there] = [&*task, &*remote]
                .map(|task| task.start(Instance::Validation(index), Seed::new(0)).unwrap());
            while let Some(action) = here.best_action() {
                assert_eq!(here.observation(), there.observation());
                assert_eq!(here.step(&action).unwrap(), there.step(&action).unwrap());
            }
            assert_eq!(start(&settings).err().unwrap().reason(), "server full");
        }
    }

    #[test]
    fn a_misspelt_argument_is_refused_before_any_episode() {
        let validation_reset = Row::from_iter([("spilt".into(), "validation".into())]);
        let settings = Settings { validation_reset, ..sokoban(1).1 };
        let training = Instance::Train(Seed::new(0));
        let error = build(&settings).unwrap().start(training, Seed::new(0)).err().unwrap();
        assert!(error.to_string().contains("`validation_reset.spilt`"), "{error}");
        assert!(start(&Settings { unchecked_keys: vec!["spilt".into()], ..settings }).is_ok());
    }

    #[test]
    fn the_messages_before_a_question_are_served_with_it() {
        let said = json!({"role": "system", "content": "Be brief."});
        let row = json!({"prompt": [said, {"role": "user", "content": "Why?"}], "answer": "So"});
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("rows.jsonl");
        std::fs::write(&path, row.to_string()).unwrap();
        let settings = crate::questions::Settings { data: Some(path), ..Default::default() };
        let task = Spec::Questions(settings).build().unwrap();
        let mut session = session::Session::new(task.into(), Arc::default());
        let reply = session.answer(br#"{"type": "reset"}"#).unwrap();
        let seen = &reply["data"]["observation"];
        assert!(seen["preamble"] == json!([said]) && seen["text"] == "Why?", "{seen}");
    }

    #[test]
    fn a_faulty_message_is_refused_and_the_session_goes_on() {
        let url = sokoban(4).1.url;
        let (mut socket, _) = tungstenite::connect(&url).unwrap();
        for (request, code) in [
            ("{", "INVALID_JSON"),
            ("[]", "UNKNOWN_TYPE"),
            (r#"{"type": "step", "data": {"action": "Up"}}"#, "EXECUTION_ERROR"),
            (r#"{"type": "reset", "data": {"seed": -1}}"#, "VALIDATION_ERROR"),
            (
                r#"{"type": "reset", "data": {"seed": 9999999999, "split": "validation"}}"#,
                "VALIDATION_ERROR",
            ),
            (r#"{"type": "reset"}"#, ""),
            (r#"{"type": "step", "data": {"message": "Up"}}"#, "VALIDATION_ERROR"),
            (r#"{"type": "step", "data": {"action": "Fly"}}"#, ""),
        ] {
            socket.send(Message::text(request)).unwrap();
            let reply: Value = serde_json::from_slice(&socket.read().unwrap().into_data()).unwrap();
            assert_eq!(reply["data"]["code"].as_str().unwrap_or_default(), code, "{request}");
        }
        let _ = socket.send(Message::text(" ".repeat(2 << 20)));
        assert!(!socket.read().is_ok_and(|reply| reply.is_text()));

        let mut from_a_page = url.into_client_request().unwrap();
        from_a_page.headers_mut().insert("Origin", "http://127.0.0.1".parse().unwrap());
        assert!(tungstenite::connect(from_a_page).unwrap_err().to_string().contains("403"));
    }
}
