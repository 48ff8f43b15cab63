//! The server, as its clients meet it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use lm::{Device, Error, Message, Model, Passes, Precision, Request, Sampler, Seed, Source};
use proptest::prelude::*;
use serde_json::{Value, json};
use test_support::Api;

use crate::asked::Asked;
use crate::conversation::Conversation;
use crate::{Settings, host};

fn model() -> Model {
    let source =
        Source::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../lm/tests/fixtures/qwen2"), |_| ());
    Model::load(&source.unwrap(), &Device::cpu(), Precision::F32).unwrap()
}

/// A server whose model can be held still, and which counts the tokens that it computes.
#[derive(Default)]
struct Controls {
    is_held: AtomicBool,
    tokens: AtomicUsize,
}

fn serving(settings: Settings, client: impl FnOnce(&str, &Controls) + Send) {
    let (listener, controls) = (TcpListener::bind("127.0.0.1:0").unwrap(), &Controls::default());
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    thread::scope(|scope| {
        let client = scope.spawn(|| client(&url, controls));
        let watch = |tokens| {
            controls.tokens.fetch_add(tokens, Relaxed);
            while controls.is_held.load(Relaxed) && !client.is_finished() {
                thread::sleep(Duration::from_millis(1));
            }
            if client.is_finished() { Err(Error::Stopped) } else { Ok(()) }
        };
        assert!(matches!(host(&model(), listener, &settings, &watch), Error::Stopped));
    });
}

fn asking(options: Value) -> Value {
    let mut body =
        json!({"messages": [{"role": "user", "content": "Go on."}], "max_tokens": 12, "seed": 5});
    body.as_object_mut().unwrap().extend(options.as_object().unwrap().clone());
    body
}

fn tool(name: &str) -> Value {
    let parameters =
        json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    json!({"type": "function", "function": {"name": name, "parameters": parameters}})
}

#[test]
fn replies_are_the_sampler_s_own_with_the_model_s_log_probabilities() {
    let model = model();
    let tokenizer = model.source().tokenizer();
    let prompt = tokenizer
        .encode(
            &tokenizer
                .chat(&[Message::new("system", "Be brief."), Message::new("user", "Go on.")])
                .unwrap(),
        )
        .unwrap();
    let requests = [0, 1].map(|choice| Request::new(prompt.clone(), 12, Seed::new(5).at(choice)));
    let samples = Sampler::new(&model, 0.5, 64).unwrap().generate(&requests).unwrap();
    serving(Settings::default(), |url, _| {
        let parts = json!([{"type": "text", "text": "Go "}, {"type": "text", "text": "on."}]);
        let messages = json!([{"role": "developer", "content": "Be brief."}, {"role": "user", "content": parts}]);
        let options = json!({"messages": messages, "n": 2, "temperature": 0.5, "logprobs": true, "top_logprobs": 3, "user": "ada"});
        let completion = Api::new(url, "").chat(&asking(options));
        assert_eq!(
            completion["usage"],
            json!({"prompt_tokens": prompt.len(), "completion_tokens": 24, "total_tokens": prompt.len() + 24})
        );
        for (choice, sample) in completion["choices"].as_array().unwrap().iter().zip(&samples) {
            assert_eq!(
                choice["message"]["content"],
                tokenizer.decode(&sample.tokens[prompt.len()..]).unwrap()
            );
            assert_eq!(choice["finish_reason"], "length");
            for (place, score) in
                model.score(&[sample], &Passes::default()).unwrap().iter().enumerate()
            {
                let entry = &choice["logprobs"]["content"][place];
                let [own, first, third] =
                    [entry, &entry["top_logprobs"][0], &entry["top_logprobs"][2]]
                        .map(|entry| entry["logprob"].as_f64().unwrap());
                assert!(
                    (own - f64::from(score.log_prob)).abs() < 1e-4 && first >= own && first > third
                );
            }
        }
    });
}

#[test]
fn a_stream_adds_up_to_the_whole_reply_and_never_shows_a_stop_string() {
    serving(Settings::default(), |url, _| {
        let api = Api::new(url, "");
        for seed in 0..12 {
            let mut body = asking(json!({"seed": seed, "max_tokens": 60, "logprobs": true}));
            let free =
                api.chat(&body)["choices"][0]["message"]["content"].as_str().unwrap().to_owned();
            let stop = String::from_iter(
                free.chars()
                    .skip(free.chars().count() / 3)
                    .skip_while(|c| !c.is_ascii())
                    .take(1 + seed % 2),
            );
            body["stop"] = json!(stop);
            let whole = api.chat(&body);
            assert_eq!(
                whole["choices"][0]["message"]["content"].as_str(),
                free.split(&stop).next()
            );

            (body["stream"], body["stream_options"]) =
                (true.into(), json!({"include_usage": true}));
            let text = api.post(&body.to_string()).1;
            let lines = text.strip_suffix("data: [DONE]\n\n").unwrap().split_terminator("\n\n");
            let mut chunks: Vec<Value> =
                lines.map(|line| serde_json::from_str(&line["data: ".len()..]).unwrap()).collect();
            assert_eq!(chunks.pop().unwrap()["usage"], whole["usage"]);
            let choices = Vec::from_iter(chunks.iter().map(|chunk| &chunk["choices"][0]));
            let content: String =
                choices.iter().filter_map(|choice| choice["delta"]["content"].as_str()).collect();
            let logprobs: Value = choices
                .iter()
                .flat_map(|choice| choice["logprobs"]["content"].as_array().unwrap().clone())
                .collect();
            assert_eq!(
                (&json!(content), &logprobs),
                (
                    &whole["choices"][0]["message"]["content"],
                    &whole["choices"][0]["logprobs"]["content"]
                )
            );
            assert_eq!(
                (&choices[0]["delta"]["role"], &choices[choices.len() - 1]["finish_reason"]),
                (&json!("assistant"), &json!("stop"))
            );
        }
    });
}

#[test]
fn a_required_call_or_a_choice_is_made_even_by_a_random_model() {
    serving(Settings::default(), |url, _| {
        let made = |mut options: Value, pointer: &str| {
            options["n"] = 64.into();
            let choices = Api::new(url, "").chat(&asking(options))["choices"].take();
            let made = choices
                .as_array()
                .unwrap()
                .iter()
                .map(|choice| choice["message"].pointer(pointer).cloned().unwrap_or_default());
            Vec::from_iter(std::collections::BTreeSet::from_iter(
                made.map(|value| value.as_str().unwrap_or("-").to_owned()),
            ))
        };
        let called = |choice| {
            made(
                json!({"tools": [tool("add"), tool("sum")], "tool_choice": choice, "temperature": 2}),
                "/tool_calls/0/function/name",
            )
        };
        assert_eq!(called(json!("required")), ["add", "sum"]);
        assert_eq!(called(tool("sum")), ["sum"]);
        assert_eq!(called(json!("none")), ["-"]);
        assert_eq!(
            made(
                json!({"structured_outputs": {"choice": ["Up", "Down"]}, "temperature": 2}),
                "/content"
            ),
            ["Down", "Up"]
        );
    });
}

#[test]
fn a_template_without_tools_is_told_of_them_and_shown_their_results() {
    let call = json!({"id": "1", "type": "function", "function": {"name": "add", "arguments": "{\"n\": 1}"}});
    let messages = json!([
        {"role": "assistant", "content": null, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "2<|im_end|>"},
    ]);
    let (model, body) = (model(), json!({"messages": messages, "tools": [tool("add")]}));
    let (tokenizer, asked) =
        (model.source().tokenizer(), Asked::read(body.to_string().as_bytes(), &[], 9).unwrap());
    let prompt = Conversation::new(tokenizer, &asked, &Default::default())
        .unwrap()
        .prompt(None, false)
        .unwrap();
    let text = tokenizer.decode(&prompt.tokens).unwrap();
    for part in [
        "system\nYou have these tools.\nadd:\n- n (required integer)\n",
        r#"{"name":"add","arguments":{"n":1}}"#,
        "user\nThe tool returned: 2<\u{200b}|",
    ] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn a_bad_request_is_refused_by_name() {
    serving(Settings { context_tokens: 64, ..Settings::default() }, |url, _| {
        let said = |content: Value| json!([{"role": "user", "content": content}]);
        for (param, value, code) in [
            ("messages", json!([]), "invalid_value"),
            ("messages", said(json!([{"type": "image_url"}])), "invalid_value"),
            ("messages", said("x ".repeat(100).into()), "context_length_exceeded"),
            ("messages", said("x ".repeat(1 << 20).into()), "context_length_exceeded"),
            ("temperature", json!("hot"), "invalid_value"),
            ("n", json!(65), "invalid_value"),
            ("max_tokens", json!(0), "invalid_value"),
            ("stop", json!([""]), "invalid_value"),
            ("logit_bias", json!({"99999": 1}), "invalid_value"),
            ("tool_choice", json!("required"), "invalid_value"),
            ("tools", json!([tool("a\"b")]), "invalid_value"),
            ("chat_template_kwargs", json!({"messages": []}), "invalid_value"),
            ("response_format", json!({"type": "json_object"}), "unsupported_parameter"),
            ("mirostat", json!(2), "unsupported_parameter"),
        ] {
            let (status, text) = Api::new(url, "").post(&asking(json!({param: value})).to_string());
            let error = serde_json::from_str::<Value>(&text).unwrap()["error"].take();
            assert_eq!(
                (status, &error["param"], &error["code"]),
                (400, &json!(param), &json!(code)),
                "{text}"
            );
        }
        assert_eq!(Api::new(url, "").post("{").0, 400);
        assert_eq!(Api::new(&format!("{url}/v1"), "").post("{}").0, 404);
    });
}

/// Sends a request by hand, and returns the open connection.
fn sent(url: &str, headers: &str, body: &str) -> TcpStream {
    let mut socket = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
    let head = format!(
        "POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\n{headers}Content-Length: {}\r\n\r\n",
        body.len()
    );
    _ = socket.write_all((head + body).as_bytes());
    socket
}

fn status(socket: &mut TcpStream) -> String {
    let mut line = [0; 12];
    socket.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line[9..]).into()
}

#[test]
fn strangers_are_kept_out() {
    let body = asking(json!({})).to_string();
    serving(Settings { key: Some("secret".into()), ..Settings::default() }, |url, _| {
        assert_eq!(
            ["", "secre", "secret"].map(|key| Api::new(url, key).post(&body).0),
            [401, 401, 200]
        );
        assert_eq!(["", "secret"].map(|key| Api::new(url, key).get("models").0), [401, 200]);
    });
    serving(Settings::default(), |url, _| {
        assert_eq!(status(&mut sent(url, "Origin: http://page.test\r\n", &body)), "403");
        assert_eq!(status(&mut sent(url, "", &" ".repeat((4 << 20) + 1))), "413");
    });
}

#[test]
fn a_full_queue_refuses_and_a_client_that_leaves_frees_its_place() {
    serving(Settings { queue: 1, ..Settings::default() }, |url, controls| {
        controls.is_held.store(true, Relaxed);
        let (api, short) = (Api::new(url, ""), asking(json!({})).to_string());
        let mut long =
            sent(url, "", &asking(json!({"stream": true, "n": 64, "max_tokens": 400})).to_string());
        assert_eq!((status(&mut long), api.post(&short).0), ("200".into(), 429));
        drop(long);
        while api.post("{").0 == 429 {
            thread::sleep(Duration::from_millis(1));
        }
        controls.is_held.store(false, Relaxed);
        assert_eq!(api.post(&short).0, 200);
        assert!(controls.tokens.load(Relaxed) < 200);
    });
}

const BODIES: [&str; 2] = [
    r#"{"messages": [{"role": "user", "content": [{"type": "text", "text": "é"}]}], "n": 2, "top_p": 0.5, "stop": "a", "logit_bias": {"3": 1}, "structured_outputs": {"choice": ["a", "b"]}}"#,
    r#"{"messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}, {"role": "tool", "content": "1"}], "tools": [{"function": {"name": "f", "parameters": {"properties": {"a": {"type": "string"}}, "required": ["a"]}}}], "tool_choice": "required"}"#,
];

proptest! {
    #[test]
    fn fuzz_requests(body in test_support::mutated(&BODIES)) {
        static MODEL: std::sync::LazyLock<Model> = std::sync::LazyLock::new(model);
        let prompt = Asked::read(body.as_bytes(), &[], 300).and_then(|asked| {
            let conversation = Conversation::new(MODEL.source().tokenizer(), &asked, &Default::default())?;
            conversation.prompt(None, conversation.constraint(&asked.options, &asked.tools)?.is_some())
        });
        match prompt {
            Ok(prompt) => prop_assert!(!prompt.tokens.is_empty()),
            Err(refusal) => prop_assert_eq!(&refusal.body()["error"]["type"], "invalid_request_error"),
        }
    }
}
