//! Agents that call the policy through the gateway.

use std::sync::Mutex;
use std::thread;

use envs::agent::{Agent, Gateway, Verdict};
use serde_json::{Value, json};
use test_support::Api;

use super::*;

/// Earns what its function gives, and crashes if that is negative.
struct Own<F>(F, Vec<String>);

impl<F: Fn(&dyn Gateway) -> f64 + Send + Sync> Task for Own<F> {
    fn start(&self, _: Instance, _: Seed) -> Result<Box<dyn Env>, envs::Error> {
        Err(envs::agent::no_env())
    }

    fn agent(&self) -> Option<&dyn Agent> {
        Some(self)
    }
}

impl<F: Fn(&dyn Gateway) -> f64 + Send + Sync> Agent for Own<F> {
    fn play(&self, _: Instance, gateway: &dyn Gateway) -> Result<Verdict, envs::Error> {
        let mut verdict = Verdict::default();
        verdict.reward = self.0(gateway);
        if verdict.reward < 0.0 { Err(envs::Error::new("it crashed")) } else { Ok(verdict) }
    }

    fn ignored(&self) -> &[String] {
        &self.1
    }
}

fn played(
    model: &Model,
    count: u64,
    agent: impl Fn(&dyn Gateway) -> f64 + Send + Sync,
) -> Vec<Episode> {
    let (task, mut rules) =
        (Own(agent, vec!["top_k".into()]), Rules { turns: 12, ..Rules::default() });
    rules.prompt.reply_tokens = 10;
    play(&Policy::model(model, Passes::default()), &rules, &starts(&task, count)).unwrap()
}

fn api(gateway: &dyn Gateway) -> Api {
    Api::new(gateway.base_url(), gateway.api_key())
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

/// Its calls are a first one, an extension, a cut, a summary, an edit, and three forks of the extension.
fn wanders(gateway: &dyn Gateway) -> f64 {
    let ask = |messages: &[&Value], temperature: Option<f64>| {
        api(gateway).chat(&json!({"messages": messages, "temperature": temperature}))["choices"][0]
            ["message"]
            .take()
    };
    let (go, more) = (user("Go."), user("More."));
    let first = ask(&[&go], None);
    let second = ask(&[&go, &first, &more], Some(0.6));
    ask(&[&more, &second, &go], None);
    ask(&[&user(&format!("So far: {}", second["content"]))], None);
    ask(&[&go, &json!({"role": "assistant", "content": "Else."}), &more], None);
    thread::scope(|scope| {
        for fork in ["A", "B", "B"] {
            scope.spawn(|| ask(&[&go, &first, &more, &second, &user(fork)], None));
        }
    });
    0.25
}

#[test]
fn every_history_is_recorded_as_it_was_sampled() {
    let model = model("qwen3");
    let (episodes, tokenizer) = (played(&model, 6, wanders), model.source().tokenizer());
    let mut respelt = 0;
    for episode in &episodes {
        let samples = Vec::from_iter(episode.turns.iter().map(|turn| &turn.sample));
        let extends = |later: usize, earlier: usize| {
            samples[later].tokens.starts_with(&samples[earlier].tokens)
        };
        assert_eq!(
            Vec::from_iter((1..8).map(|later| extends(later, 0))),
            [true, false, false, false, true, true, true]
        );
        assert!(
            (5..8).all(|fork| extends(fork, 1))
                && episode.reward() == 0.25
                && episode.end == End::Failure
        );

        let sampled = samples
            .iter()
            .flat_map(|sample| &sample.targets)
            .map(|target| target.log_prob.unwrap());
        let scores = model.score(&samples, &Passes::default()).unwrap();
        assert!(
            scores.len() > 40
                && sampled
                    .zip(scores)
                    .all(|(sampled, score)| (sampled - score.log_prob).abs() < 1e-4)
        );
        for Turn { sample, reply_start, .. } in &episode.turns {
            assert!(
                sample
                    .targets
                    .iter()
                    .map(|target| target.position)
                    .eq(*reply_start..sample.tokens.len())
            );
        }
        respelt += usize::from(
            tokenizer.encode(&tokenizer.decode(&samples[0].tokens).unwrap()).unwrap()
                != samples[0].tokens,
        );
    }
    assert!(respelt > 0, "encoding the text again would have given the same ids");

    // Parallel calls may arrive in any order, and get the same replies.
    let sorted = |episode: &Episode| {
        let mut samples = Vec::from_iter(episode.turns.iter().map(|turn| turn.sample.clone()));
        samples.sort_by(|a, b| a.tokens.cmp(&b.tokens));
        samples
    };
    assert!(played(&model, 2, wanders).iter().map(sorted).eq(episodes[..2].iter().map(sorted)));
    assert!(sorted(&episodes[0]) != sorted(&episodes[1]));
}

#[test]
fn a_call_s_ids_are_reused_however_the_client_spells_it() {
    let episodes = played(&model("qwen2"), 4, |gateway| {
        let tools = json!([{"type": "function", "function": {"name": "f", "parameters": {"properties": {}}}}]);
        let body = json!({"messages": [user("Go.")], "tools": tools, "tool_choice": "required"});
        let mut call = api(gateway).chat(&body)["choices"][0]["message"].take();
        (call["content"], call["refusal"], call["tool_calls"][0]["id"]) =
            ("".into(), Value::Null, "mine".into());
        let messages =
            json!([user("Go."), call, {"role": "tool", "tool_call_id": "mine", "content": "1"}]);
        api(gateway).chat(&json!({"messages": messages, "tools": tools}));
        1.0
    });
    for Episode { turns, end, .. } in episodes {
        assert!(end == End::Success && turns[1].sample.tokens.starts_with(&turns[0].sample.tokens));
    }
}

#[test]
fn a_key_works_for_its_own_episode_only() {
    let (known, body) = (Mutex::new(Vec::new()), json!({"messages": [user("Go.")]}).to_string());
    let (both, model) = (std::sync::Barrier::new(2), model("qwen2"));
    let episodes = played(&model, 2, |gateway| {
        known.lock().unwrap().push((gateway.base_url().to_owned(), gateway.api_key().to_owned()));
        both.wait();
        let (url, key) = known
            .lock()
            .unwrap()
            .iter()
            .find(|(url, _)| url != gateway.base_url())
            .unwrap()
            .clone();
        let root = format!("{}/v1", url.split("/episodes").next().unwrap());
        let tries = [
            (&*url, gateway.api_key()),
            (gateway.base_url(), &key),
            (&root, &key),
            (gateway.base_url(), gateway.api_key()),
        ];
        assert_eq!(tries.map(|(url, key)| Api::new(url, key).post(&body).0), [401, 401, 404, 200]);
        // One ends its episode, and the other then finds that key revoked.
        if both.wait().is_leader() {
            while Api::new(&url, &key).get("models").0 != 401 {
                thread::yield_now();
            }
        }
        0.0
    });
    assert!(episodes.iter().all(|episode| episode.turns.len() == 1));
}

#[test]
fn an_option_that_would_bias_training_is_refused_by_name_even_if_the_agent_hides_that() {
    let model = model("qwen2");
    let end = |name: &str, value: Value| {
        let body = json!({"messages": [user("Go.")], name: value}).to_string();
        let agent = |gateway: &dyn Gateway| {
            let status = api(gateway).post(&body).0;
            api(gateway).chat(&json!({"messages": [user("Again.")]}));
            f64::from(status == 200)
        };
        played(&model, 1, agent).remove(0).end
    };
    for (name, value) in [
        ("temperature", json!(0)),
        ("top_p", json!(0.9)),
        ("presence_penalty", json!(1)),
        ("logit_bias", json!({"1": 1})),
    ] {
        assert!(
            matches!(end(name, value), End::Fault { detail, .. } if detail.contains(&format!("ignore = [\"{name}\"]")))
        );
    }
    assert_eq!([end("top_p", json!(1)), end("top_k", json!(1))], [End::Success, End::Success]);
    // A limit that the policy can run into leaves the verdict to the agent.
    assert_eq!(end("n", json!(13)), End::Failure);
}

#[test]
fn an_agent_that_dies_of_a_limit_has_failed_and_is_not_left_out() {
    for (growth, end, turns) in [(0, End::Budget, 12), (4000, End::TooLong, 1)] {
        let episodes = played(&model("qwen2"), 1, |gateway| {
            let body = |call: usize| {
                json!({"messages": [user(&"x ".repeat(1 + call * growth))]}).to_string()
            };
            (0..).find(|&call| api(gateway).post(&body(call)).0 != 200).map_or(0.0, |_| -1.0)
        });
        assert_eq!((&episodes[0].end, episodes[0].turns.len()), (&end, turns));
    }
}
