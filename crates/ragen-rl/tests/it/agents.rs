//! Agents that are commands, and `ragen host`.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use test_support::{Api, Listening, wait_until, wait_until_ended};

use crate::{Desk, EXAMPLES, parsed};

/// Calls the policy by bash's own sockets, and then does what its row says.
const AGENT: &str = r#"
field() { sed -E "s/.*\"$1\":\"([^\"]*).*/\1/" <<<"$line"; }
while read -r line; do
    url=$(field base_url); place=${url#http://127.0.0.1:}
    body='{"messages": [{"role": "user", "content": "Go."}], "max_tokens": 4}'
    exec 3<>"/dev/tcp/127.0.0.1/${place%%/*}"
    printf 'POST /%s/chat/completions HTTP/1.0\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s' \
        "${place#*/}" "$(field api_key)" "${#body}" "$body" >&3
    reply=$(cat <&3)
    case $(field does) in
        crash) exit 3 ;;
        hang) setsid sleep 600 & echo $! $$ >>"$0.pids"; wait ;;
        babble) echo Thinking... ;;
        *) echo "{\"reward\": 0.${#reply}}" ;;
    esac
done
"#;

fn agent_that(does: &[&str], timeout: u32) -> Desk {
    let (desk, rows) =
        (Desk::new(), does.iter().enumerate().map(|(row, does)| format!("{row},{does}\n")));
    desk.write("agent.sh", AGENT);
    desk.write("rows.csv", format!("number,does\n{}", rows.collect::<String>()));
    desk.write("held.csv", "number,does\n-1,well\n");
    let table = format!(
        "command = ['bash', 'agent.sh']\ndata = 'rows.csv'\nvalidation_data = 'held.csv'\ntimeout = {timeout}"
    );
    let sizes = "rollout = { groups = 7, group_size = 2 }\nvalidation.episodes = 2";
    desk.write("run.toml", format!("model = 'scratch'\nepochs = 2\n{sizes}\n[env.agent]\n{table}"));
    desk
}

fn assert_no_child_is_left(desk: &Desk) {
    wait_until_ended(&String::from_utf8(desk.read("agent.sh.pids")).unwrap(), 60);
}

#[test]
fn an_agent_that_fails_loses_its_episode_and_no_more() {
    let desk = agent_that(&["well", "crash", "well", "hang", "well", "babble", "well"], 5);
    desk.json("train run.toml --out run");
    for step in desk.metrics("run") {
        assert_eq!(
            step["faults"],
            json!({"agent answered nonsense": 2, "agent crashed": 2, "agent timed out": 2})
        );
        assert_eq!(step["envs"]["agent"]["episodes"], 8);
    }
    assert_no_child_is_left(&desk);
}

#[test]
fn no_agent_outlives_a_run_that_is_stopped_or_killed() {
    for signal in ["INT", "KILL"] {
        let desk = agent_that(&["hang"], 600);
        let mut run = desk
            .command("train run.toml --out run rollout.overlap=true epochs=20")
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until("the agent started", 60, || desk.path("agent.sh.pids").exists());
        test_support::signal(&run, signal);
        assert!(!run.wait().unwrap().success());
        assert_no_child_is_left(&desk);
    }
}

#[test]
fn an_agent_that_cannot_be_trained_is_explained() {
    let desk = agent_that(&["well"], 60);
    desk.write("deaf.sh", "while read -r line; do echo '{\"reward\": 1}'; done");
    for (line, code, cause) in [
        ("train run.toml env.agent.command=['sh','deaf.sh']", 2, "never called the policy"),
        ("train run.toml env.agent.command=['false']", 1, "agent crashed"),
        ("train run.toml env.agent.command=[]", 2, "`command` is missing"),
        ("train run.toml prompt.system=Hi", 2, "no effect"),
        ("play run.toml", 2, "only by its own agent"),
        ("eval run.toml --policy random", 2, "random"),
    ] {
        let errors = desk.refusal(line, code);
        assert!(errors.contains(cause), "{line}: {errors}");
    }
}

#[test]
fn a_hosted_run_plays_as_its_checkpoint_does() {
    let desk = Desk::new();
    desk.parity(64);
    desk.json("train run.toml --out run prompt.reply=text prompt.reply_tokens=1 steps=30");
    let greedy = "validation.temperature=0 validation.episodes=4";
    let server =
        Listening::start(desk.command("host run").env("RAGEN_API_KEY", "secret").arg("--port"));
    let url = format!("{}/v1", server.url());
    assert!(
        Api::new(&url, "secret").get("models").1.contains(r#""id":"run""#)
            && Api::new(&url, "").get("models").0 == 401
    );

    desk.json(&format!("eval run {greedy} --replies local.jsonl"));
    let served = format!(
        "eval run {greedy} endpoint.url={url} endpoint.model=run endpoint.key_env=KEY --replies served.jsonl --json"
    );
    parsed(&desk.command(&served).env("KEY", "secret").output().unwrap());
    let replies = |file| {
        // The client takes a reply that was cut off for a thought.
        let reply =
            |episode: &Value| episode["turns"][0]["reply"].as_str().unwrap().replace("<think>", "");
        Vec::from_iter(desk.lines(file).iter().map(reply))
    };
    assert_eq!(replies("served.jsonl"), replies("local.jsonl"));
    assert!(replies("served.jsonl").iter().all(|reply| reply == "odd" || reply == "even"));

    assert!(desk.refusal("host run --host 192.0.2.1", 2).contains("RAGEN_API_KEY"));
}

fn agents_python() -> String {
    std::env::var("STARMARK_AGENTS_PYTHON")
        .expect("set STARMARK_AGENTS_PYTHON to a Python with examples/agents/requirements.txt")
}

#[test]
#[ignore = "needs SmolLM2, and Python with openai and LangGraph"]
fn the_example_agents_learn() {
    let desk = Desk::new();
    for file in Path::new(EXAMPLES)
        .join("agents")
        .read_dir()
        .unwrap()
        .map(Result::unwrap)
        .filter(|file| file.path().is_file())
    {
        std::fs::copy(file.path(), desk.0.path().join(file.file_name())).unwrap();
    }
    assert!(
        Command::new(agents_python())
            .arg(desk.path("make_messages.py"))
            .status()
            .unwrap()
            .success()
    );
    for name in ["parcels", "orders"] {
        let command = format!("env.{name}.command=['{}','{name}.py']", agents_python());
        let result =
            desk.json(&format!("train {name}.toml {command} validation.episodes=48"))["validation"]
                [name]
                .take();
        assert!(
            result["success"].as_f64().unwrap() > result["before"].as_f64().unwrap() + 0.2,
            "{name}: {result}"
        );
    }
}

#[test]
#[ignore = "needs SmolLM2, and Python with openai"]
fn openai_s_own_client_accepts_every_kind_of_response() {
    let server = Listening::start(
        Desk::new().command("host HuggingFaceTB/SmolLM2-135M-Instruct --port").current_dir("."),
    );
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/openai_client.py");
    let output = Command::new(agents_python())
        .arg(script)
        .arg(format!("{}/v1", server.url()))
        .output()
        .unwrap();
    assert_eq!(parsed(&output), json!({"city": "Paris", "refused": "context_length_exceeded"}));
}
