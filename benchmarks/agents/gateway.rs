//! A built-in task, trained natively and through an agent that plays it with the same messages.
//!
//! The agent is written in Rust, with a copy for each open episode. A Python client would add its own
//! time. The agent draws Bandit's payouts from each episode's random key, so its runs do not repeat.

use std::fs;
use std::path::Path;

use agent::{Answer, Ask, Generator, Reply, Rules, Start};
use envs::{Instance, Seed, Spec};
use serde_json::{Value, from_value, json};
use test_support::Api;

use crate::{MODEL, Result, median, ragen, ratios, spread};

/// Each task's settings, and what an answer may be if it is constrained.
fn tasks() -> [(&'static str, Value, &'static [&'static str]); 2] {
    let bandit = json!({
        "steps": 20, "env": {"kind": "bandit", "safe": "Dragon", "risky": "Phoenix"},
        "rollout": {"groups": 8, "group_size": 16, "turns": 1, "actions_per_turn": 1},
        "prompt": {"style": "plain", "reply": "tags", "think": false, "constrained": true},
        "validation": {"episodes": 256, "every": 0}, "memory": {"wave": 128},
    });
    let sokoban = json!({
        "steps": 2, "env": {"kind": "sokoban"},
        "rollout": {"groups": 4, "group_size": 8, "turns": 3, "actions_per_turn": 1},
        "prompt": {"style": "plain", "reply": "text", "think": false, "reply_tokens": 16},
        "validation": {"episodes": 1, "every": 0}, "memory": {"wave": 32},
    });
    [
        ("Bandit", bandit, &["<answer>Dragon</answer>", "<answer>Phoenix</answer>"]),
        ("Sokoban", sokoban, &[]),
    ]
}

const BOTH: &str = "advantage.estimator=dr_grpo filter.method=none filter.drop_zero=false loss.entropy=0.001 \
    optimiser.learning_rate=1e-5 optimiser.minibatch=128 checkpoint.every=0 \
    memory.micro_batch_tokens=2048";

struct Client(Api, &'static [&'static str]);

impl Generator for Client {
    fn reply(
        &mut self,
        asks: &[Ask],
        _: &lm::Watch,
    ) -> std::result::Result<Vec<Answer>, lm::Error> {
        let choices = (!self.1.is_empty()).then(|| json!({"choice": self.1}));
        let reply = |ask: &Ask| {
            let completion =
                self.0.chat(&json!({"messages": ask.messages(), "structured_outputs": choices}));
            Ok(Reply::new(
                completion["choices"][0]["message"]["content"].as_str().unwrap_or_default(),
            ))
        };
        Ok(asks.iter().map(reply).collect())
    }
}

/// The agent's side.
pub(crate) fn play(task: usize) -> Result<()> {
    let ((_, settings, choices), mut rules) = (&tasks()[task], Rules::default());
    (rules.turns, rules.actions_per_turn) = (from_value(settings["rollout"]["turns"].clone())?, 1);
    rules.prompt = from_value(settings["prompt"].clone())?;
    let task = from_value::<Spec>(settings["env"].clone())?.build()?;
    for line in std::io::stdin().lines() {
        let episode: Value = serde_json::from_str(&line?)?;
        let [url, key] =
            ["base_url", "api_key"].map(|name| episode[name].as_str().unwrap_or_default());
        let instance = match episode["row"]["held_out"].as_u64() {
            Some(index) => Instance::Validation(index as usize),
            None => Instance::Train(Seed::new(0).named(episode["row"].to_string())),
        };
        // A group's members share their row, so only the key can give each its own chance events.
        let start = Start::new(&*task, instance, Seed::new(0).named(key));
        let played =
            agent::play_with(&mut Client(Api::new(url, key), choices), &rules, &[start])?.remove(0);
        println!("{}", json!({"reward": played.reward(), "success": played.success()}));
    }
    Ok(())
}

/// The median seconds of a step, less validation, and the held-out success in percent before and after.
fn train(settings: &Value, seed: u64, folder: &Path) -> Result<[f64; 3]> {
    let (out, mut command) = (folder.join("run"), ragen()?);
    fs::write(
        folder.join("run.toml"),
        format!("model = '{MODEL}'\nseed = {seed}\n{}", toml::to_string(settings)?),
    )?;
    command.arg("train").arg(folder.join("run.toml")).args(BOTH.split_whitespace());
    let output = command.args(["--device", "cpu", "--json", "--out"]).arg(&out).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let number = |value: &Value| value.as_f64().ok_or("a figure is missing");
    let step = |line| {
        let phases = serde_json::from_str::<Value>(line)?["phases"].take();
        Ok(number(&phases["rollout"])?
            + number(&phases["advantages"])?
            + number(&phases["update"])?)
    };
    let steps = fs::read_to_string(out.join("metrics.jsonl"))?
        .lines()
        .map(step)
        .collect::<Result<Vec<_>>>()?;
    let result = serde_json::from_slice::<Value>(&output.stdout)?["validation"]["task"].take();
    fs::remove_dir_all(out)?;
    Ok([median(&steps), 100.0 * number(&result["before"])?, 100.0 * number(&result["success"])?])
}

pub(crate) fn table(rounds: u64) -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (name, count) in [("train", 10_000), ("held_out", 256)] {
        let rows: String = (0..count).map(|index| format!("{}\n", json!({name: index}))).collect();
        fs::write(folder.path().join(format!("{name}.jsonl")), rows)?;
    }
    println!(
        "| Task | Native step, s | Gateway step, s | Ratio | Native success, % | Gateway success, % |\n|---|---|---|---|---|---|"
    );
    for (index, (name, mut native, _)) in tasks().into_iter().enumerate() {
        let mut own = native.clone();
        own["env"] = json!({"task": {
            "kind": "agent", "command": [std::env::current_exe()?, "--play", index.to_string()],
            "data": "train.jsonl", "validation_data": "held_out.jsonl", "workers": own["memory"]["wave"],
        }});
        native["reward"] = json!({"format_penalty": 0});
        native["env"] = json!({"task": native["env"]});
        let mut runs = [Vec::new(), Vec::new()];
        // Bandit is quick, and some of its runs stall, so it gets more seeds.
        for seed in 1..=rounds * if name == "Bandit" { 2 } else { 1 } {
            for (settings, runs) in [&native, &own].into_iter().zip(&mut runs) {
                runs.push(train(settings, seed, folder.path())?);
            }
        }
        let [native, own] =
            runs.each_ref().map(|runs| Vec::from_iter(runs.iter().map(|run| run[0])));
        let [theirs, ours] = runs.map(|runs| {
            Vec::from_iter(
                runs.iter().map(|[_, before, after]| format!("{before:.0} → {after:.0}")),
            )
            .join(", ")
        });
        println!(
            "| {name} | {} | {} | {} | {theirs} | {ours} |",
            spread(&native, 2),
            spread(&own, 2),
            ratios(&own, &native)
        );
    }
    Ok(())
}
