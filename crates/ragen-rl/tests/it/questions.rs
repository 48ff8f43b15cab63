//! A file of questions and a reward, with little else set.

use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::Desk;

/// Opens the thought for the model, and shows each message's name.
const THINKING: &str = "{% for m in messages %}<|im_start|>{{ m.name or m.role }}\n{{ m.content }}<|im_end|>\n\
    {% endfor %}{{ tools or '' }}<|im_start|>assistant\n<think>\n";

#[test]
fn nothing_in_a_thought_that_the_template_opened_is_paid() {
    let desk = Desk::new();
    desk.model("qwen2", "model");
    desk.write("model/chat_template.jinja", THINKING);
    let prompt = json!([{"role": "user", "name": "Ada", "content": "Six threes?"}]);
    desk.write("rows.jsonl", json!({"prompt": prompt, "answer": 18}).to_string());
    desk.write("run.toml", "model = 'model'\nenv.math.data = 'rows.jsonl'");
    let call = r#"<tool_call>{"name": "act", "arguments": {"action": "18"}}</tool_call>"#;
    for (form, answer) in
        [("text", "maybe it is 18"), ("tags", "<answer>18</answer>"), ("tools", call)]
    {
        for shown in ["", "--template"] {
            let reward = |reply: &str| {
                desk.play(&format!("run.toml prompt.reply={form} {shown}"), reply).0["reward"]
                    .take()
            };
            let replies = [
                answer.into(),
                "18".into(),
                format!("{answer}</think>17"),
                format!("17</think>{answer}"),
            ];
            assert_eq!(
                replies.map(|reply: String| reward(&reply)),
                [0.0, 0.0, 0.0, 1.0],
                "{form} {shown}"
            );
        }
    }
    assert!(desk.play("run.toml --template", "").1.contains("<|im_start|>Ada\n"));

    // This model never closes its thought, so a command that pays for anything is never asked.
    desk.write("pay.sh", r#"while read -r line; do echo '{"reward": 1}'; done"#);
    let line = r#"eval run.toml env.math.command=["sh","pay.sh"] prompt.reply_tokens=4 validation.episodes=8"#;
    assert_eq!(desk.json(line)["validation"]["math"]["reward"], 0.0);
}

#[test]
fn the_defaults_follow_the_task_and_a_stored_run_keeps_its_own() {
    let desk = Desk::new();
    desk.write("rows.csv", "prompt,answer\nSix threes?,18\n");
    desk.write("run.toml", "env.mine = { data = 'rows.csv', attempts = 2 }\nlora.rank = 2");
    let (played, shown) = desk.play("run.toml", "17\n18\n");
    assert!(
        played["reward"] == 0.5 && shown.contains("[user]\nSix threes?\n[assistant]\n17\n"),
        "{shown}"
    );

    let small =
        "model=FIXTURES/qwen2 prompt.reply_tokens=2 validation.episodes=2 --device cpu --out run";
    desk.json(&format!("train run.toml steps=1 {small}"));
    let stored = || String::from_utf8(desk.read("run/config.toml")).unwrap();
    for line in
        ["learning_rate = 0.0002", "estimator = \"dr_grpo\"", "reply = \"text\"", "groups = 4"]
    {
        assert!(stored().contains(line), "{line}");
    }
    desk.write("run/config.toml", stored().replace("groups = 4", "groups = 3"));
    desk.json(&format!("train run.toml steps=2 --resume {small}"));
    assert_eq!(desk.metrics("run")[1]["envs"]["mine"]["episodes"], 3 * 8);
}

#[test]
fn a_graded_reward_is_the_result_and_reaching_its_top_is_no_collapse() {
    let desk = Desk::new();
    desk.parity(40);
    let grade = r#"while read -r line; do
        case $line in *'"answer":"odd","attempt"'*) r=0.9;; *) r=0.2;; esac
        echo "{\"reward\": $r, \"metrics\": {\"oddness\": $r}}"; done"#;
    desk.write("grade.sh", grade);
    let line = r#"train run.toml steps=70 env.mine.command=["sh","grade.sh"] validation.episodes=16 --out run"#;
    let output = desk.command(line).output().unwrap();
    let [text, notes] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(text.starts_with("mine: mean reward 0.9") && !text.contains('%'), "{text}");
    assert!(!notes.contains("warning") && !notes.contains("0.0%"), "{notes}");
    let report = String::from_utf8(desk.read("run/report.html")).unwrap();
    for part in ["Validation reward, mine", "oddness", "Validation replies"] {
        assert!(report.contains(part) && !report.contains("Validation success"), "{part}");
    }
}

#[test]
fn asking_for_a_constraint_on_listed_answers_brings_no_thinking() {
    let desk = Desk::new();
    desk.parity(40);
    desk.json("train run.toml steps=1 --out default");
    desk.json("train run.toml steps=1 prompt.constrained=true --out asked");
    assert!(desk.read("default/config.toml") == desk.read("asked/config.toml"));
}

#[test]
fn under_penalties_a_reply_with_no_answer_is_not_the_best() {
    let desk = Desk::new();
    desk.parity(40);
    desk.write("plain.toml", "model = 'scratch'\nprompt.reply_tokens = 1\nenv.mine = { data = 'rows.csv', command = ['sh', 'fine.sh'] }");
    desk.write("fine.sh", r#"while read -r line; do echo '{"reward": -5}'; done"#);
    let result = desk.json("train plain.toml steps=1 --out run")["validation"]["mine"].take();
    assert!(
        desk.lines("run/replies.jsonl").iter().any(|line| line["turns"][0]["actions"] == json!([]))
    );
    let step = &desk.metrics("run")[0];
    assert!(
        result["reward"] == -5.0 && step["reward"] == -5.0 && step["envs"]["mine"]["valid"] != 1.0
    );
}

#[cfg(target_os = "linux")]
#[test]
fn no_child_of_a_reward_command_outlives_the_run() {
    for (signals, timeout) in [(&["TERM", "TERM"][..], 600), (&["KILL"], 600), (&[], 1)] {
        let desk = Desk::new();
        desk.parity(40);
        desk.write(
            "stall.sh",
            "sleep 600 & echo $! >> ids; setsid sleep 600 & echo $! $$ >> ids; wait",
        );
        let line = format!(
            r#"train run.toml env.mine.command=["sh","stall.sh"] env.mine.timeout={timeout}"#
        );
        let mut child = desk.command(&line).stderr(Stdio::null()).spawn().unwrap();
        let ids = || std::fs::read_to_string(desk.path("ids")).unwrap_or_default();
        test_support::wait_until("the command started", 120, || {
            ids().split_whitespace().count() >= 3
        });
        for name in signals {
            std::thread::sleep(Duration::from_millis(200));
            test_support::signal(&child, name);
        }
        assert!(!child.wait().unwrap().success());
        test_support::wait_until_ended(&ids(), 120);
    }
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_refuses_to_be_one_of_several_ranks() {
    let desk = Desk::new();
    desk.parity(40);
    for (variables, code) in [
        (&[("PMIX_RANK", "0")][..], 2),
        (&[("PMIX_RANK", "1"), ("SLURM_NTASKS", "4")], 2),
        (&[("PMI_SIZE", "2")], 2),
        (&[("PMIX_RANK", "0"), ("SLURM_NTASKS", "1")], 0),
    ] {
        let output =
            desk.command("train run.toml").envs(variables.iter().copied()).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{variables:?}");
    }
}

#[test]
fn several_rewards_are_summed_by_weight_and_logged_by_name() {
    let desk = Desk::new();
    desk.parity(40);
    desk.write(
        "pay.sh",
        r#"while read -r line; do echo '{"reward": 0.5, "metrics": {"seen": 1}}'; done"#,
    );
    let rewards =
        "rewards.right.match = 'exact'\nrewards.tip = { command = ['sh', 'pay.sh'], weight = 0.2 }";
    desk.write("run.toml", [desk.read("run.toml"), rewards.into()].concat());
    desk.json("train run.toml --out run");
    for record in desk.metrics("run") {
        let (named, success) =
            (&record["envs"]["mine"]["metrics"], record["success"].as_f64().unwrap());
        assert_eq!(*named, json!({"rewards/right": success, "rewards/tip": 0.5, "tip/seen": 1.0}));
        assert!(success > 0.0 && (record["reward"].as_f64().unwrap() - success - 0.1).abs() < 1e-9);
    }
    assert!(desk.refusal("eval run.toml env.mine.match=math", 2).contains("one of the rewards"));
}
