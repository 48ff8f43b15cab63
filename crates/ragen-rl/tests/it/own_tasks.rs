//! The examples of a user's own tasks, `ragen play`, `ragen serve`, and the `openenv` package.

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../../../examples/examples/own_env.rs"]
mod own_env;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};

use envs::{Instance, Seed, Spec};
use serde_json::{Value, json};

use crate::{Desk, EXAMPLES, FIXTURES, parsed};

/// A process that listens on a free port of loopback, until this is dropped.
struct Server {
    child: Child,
    url: String,
}

impl Server {
    /// Waits until it prints its address.
    fn start(mut command: Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        drop(command);
        let mut server = Self { child, url: String::new() };
        let mut lines = BufReader::new(reader).lines().map_while(Result::ok);
        let address = |line: String| {
            println!("{line}");
            line.split(' ').find(|word| word.starts_with("http://127.0.0.1:")).map(String::from)
        };
        server.url = lines.find_map(address).expect("the server ended");
        std::thread::spawn(|| lines.for_each(drop));
        server
    }

    fn of_example(script: &str) -> Self {
        let mut command = openenv_python();
        command.args([&format!("{EXAMPLES}/{script}"), "0"]);
        Self::start(command)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
    }
}

fn openenv_python() -> Command {
    let python = std::env::var("STARMARK_OPENENV_PYTHON");
    Command::new(python.expect("set STARMARK_OPENENV_PYTHON to a Python with openenv"))
}

#[track_caller]
fn assert_learnt(result: &Value) {
    println!("{result}");
    assert!(result["before"].as_f64().unwrap() < 0.7 && result["success"].as_f64() >= Some(0.85));
}

#[test]
fn an_environment_in_rust_is_learnt() {
    let desk = Desk::new();
    assert_learnt(&json!(own_env::train(&desk.path("run")).unwrap().validation["brackets"]));
    assert!(desk.refusal("eval run", 2).contains("`Job::with_task`"));
}

#[test]
fn a_file_of_prompts_is_learnt_by_the_match() {
    let result = Desk::new().json("train EXAMPLES/parity/match.toml --device cpu");
    assert_learnt(&result["validation"]["parity"]);
}

#[test]
#[ignore = "needs python3"]
fn a_file_of_prompts_is_learnt_by_a_command_whose_metrics_are_kept() {
    let desk = Desk::new();
    let result = desk.json("train EXAMPLES/parity/command.toml --device cpu --out run");
    assert_learnt(&result["validation"]["parity"]);
    let digits = |step: &Value| step["envs"]["parity"]["metrics"]["digit"].as_f64().unwrap();
    let steps = desk.metrics("run");
    assert!(digits(&steps[0]) < 0.2 && digits(steps.last().unwrap()) > 0.8);
}

#[test]
fn a_person_plays_and_sees_what_the_model_would() {
    let desk = Desk::new();
    desk.write("level.txt", "######\n#@ $.#\n######\n");
    let (result, shown) = desk.play("sokoban levels=level.txt", "Fly\nright || Right\n");
    assert!(result["success"] == true && result["turns"] == 2, "{result}");
    assert!(shown.contains("#P_XO#") && shown.contains("Turn 2"), "{shown}");
    assert!(shown.contains("reply 1 had no action") && !shown.contains("reply 2"), "{shown}");
    let (result, shown) = desk.play("webshop", "");
    assert!(result["end"] == "left unfinished" && shown.contains("made-up sample"), "{shown}");

    // Raw text in the bare style adds nothing to the template's rendering of the prompt.
    desk.write("rows.csv", "prompt,answer\nWhy?,So\n");
    let raw = "questions data=rows.csv model=FIXTURES/qwen2 --template prompt.style=bare \
               prompt.reply=text prompt.system=";
    let (result, shown) = desk.play(raw, "so\n");
    let source = lm::Source::open(&format!("{FIXTURES}/qwen2"), |_| ()).unwrap();
    let expected = source.tokenizer().chat(&[lm::Message::new("user", "Why?")]).unwrap();
    assert!(
        result["success"] == true && shown.ends_with(&format!("out.\n{expected}so\n")),
        "{shown}"
    );
}

#[test]
fn a_few_refusals_are_counted_and_most_stop_the_run() {
    let desk = Desk::new();
    let server = Server::start(desk.command("serve sokoban --port 0 --connections 6"));
    let settings = format!(
        "model = 'scratch'\nsteps = 2\nvalidation.episodes = 16\n\
         rollout = {{ groups = 4, group_size = 4, turns = 2 }}\n\
         prompt = {{ style = 'bare', think = false, constrained = true }}\n\
         [env.openenv]\nurl = '{}'\ntext_fields = ['text']\nactions = ['Up', 'Down']",
        server.url
    );
    desk.write("run.toml", settings);
    let result = desk.json("train run.toml env.openenv.connections=8 --device cpu --out some");
    // Two of each eight are refused, unless sessions have ended by then.
    let is_most = |episodes: &Value| (12..=14).contains(&episodes.as_u64().unwrap());
    assert!(is_most(&result["validation"]["openenv"]["episodes"]), "{result}");
    for step in desk.metrics("some") {
        let played = &step["envs"]["openenv"]["episodes"];
        assert!(
            is_most(played) && step["faults"]["server full"] == 16 - played.as_u64().unwrap(),
            "{step}"
        );
    }
    // With no actions listed there is no random play, which might fail first.
    let crowd = "train run.toml env.openenv.connections=16 env.openenv.actions=[] --device cpu";
    let errors = desk.refusal(crowd, 1);
    assert!(errors.contains("9 of 16 episodes failed"), "{errors}");
    assert!(errors.contains("lower `connections` to 6"), "{errors}");
}

#[test]
#[ignore = "needs Python with openenv"]
fn an_environment_that_openenv_serves_is_learnt() {
    let (desk, server) = (Desk::new(), Server::of_example("corridor/corridor_server.py"));
    let line = format!("train EXAMPLES/corridor/run.toml env.corridor.url={}", server.url);
    let result = &desk.json(&format!("{line} --device cpu --out run"))["validation"]["corridor"];
    assert_learnt(result);
    assert!(result["random"].as_f64().unwrap() < 0.6 && result["metrics"]["distance"].is_f64());
    assert!(desk.metrics("run").iter().all(|step| step["envs"]["corridor"]["episodes"] == 64));
}

#[test]
#[ignore = "needs Python with openenv"]
fn openenv_s_client_plays_sokoban() {
    let (desk, task) = (Desk::new(), Spec::Sokoban(Default::default()).build().unwrap());
    let solve = |index| {
        let mut env = task.start(Instance::Validation(index), Seed::new(0)).unwrap();
        let (mut plan, mut seen) = (Vec::new(), vec![json!([env.observation(), null, false])]);
        while let Some(action) = env.best_action() {
            let step = env.step(&action).unwrap();
            seen.push(json!([env.observation(), step.reward, step.done]));
            plan.push(action);
        }
        (json!({"seen": seen, "success": true, "steps": plan.len()}), plan)
    };
    let (expected, plans): (Vec<_>, Vec<_>) = (0..20).map(solve).unzip();
    let server = Server::start(desk.command("serve sokoban --port 0"));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/openenv_client.py");
    let played = openenv_python().args([script, &server.url, &json!(plans).to_string()]).output();
    assert_eq!(parsed(&played.unwrap()), json!(expected));
}

#[test]
#[ignore = "needs Python with openenv"]
fn tool_calls_reach_openenv_s_tools() {
    let (desk, server) = (Desk::new(), Server::of_example("stockroom/stockroom_server.py"));
    for file in std::fs::read_dir(format!("{FIXTURES}/qwen2")).unwrap().flatten() {
        let name = format!("model/{}", file.file_name().display());
        desk.write(&name, std::fs::read(file.path()).unwrap());
    }
    let template = "{% for tool in tools %}{{ tool.function.name }} takes \
        {{ tool.function.parameters.required | tojson }}\n{% endfor %}\
        {% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}\
        <|im_start|>assistant\n{% if enable_thinking %}<think>{% endif %}";
    desk.write("model/chat_template.jinja", template);
    let line = format!(
        "EXAMPLES/stockroom/run.toml url={} reset.seed=1 model=model --template",
        server.url
    );
    let call = |name: &str, arguments: Value| {
        format!("<tool_call>{}</tool_call>\n", json!({"name": name, "arguments": arguments}))
    };
    // Python's generator, with that seed, asks about the 97 washers.
    let counting = call("count", json!({})) + &call("count", json!({"item": "washers"}));
    for (number, success) in [(97, true), (98, false)] {
        let replies = counting.clone() + &call("submit", json!({"number": number}));
        let (result, shown) = desk.play(&line, &replies);
        assert!(result["success"] == success && result["turns"] == 3, "{result} {shown}");
        for part in ["count takes [\"item\"]", "Count the washers", "tool\nError: ", "tool\n97<|"] {
            assert!(shown.contains(part), "{part}: {shown}");
        }
    }
}
