//! Training an agent through the gateway, and rollouts that overlap.

use std::thread;
use std::time::Duration;

use envs::agent::{Agent, Gateway, Verdict};
use serde_json::{Value, json};
use test_support::Api;

use super::*;

/// Extends, forks, cuts and summarises its history. Each fork first sleeps for a time that `.0` decides.
struct Brancher(u64);

impl Task for Brancher {
    fn start(&self, _: Instance, _: Seed) -> Result<Box<dyn Env>, envs::Error> {
        Err(envs::agent::no_env())
    }

    fn agent(&self) -> Option<&dyn Agent> {
        Some(self)
    }
}

impl Agent for Brancher {
    fn play(&self, _: Instance, gateway: &dyn Gateway) -> Result<Verdict, envs::Error> {
        let (api, user) = (
            Api::new(gateway.base_url(), gateway.api_key()),
            |text: &str| json!({"role": "user", "content": text}),
        );
        let ask = |messages: &[&Value]| {
            let temperature = (messages.len() == 3).then_some(0.7);
            api.chat(&json!({"messages": messages, "temperature": temperature}))["choices"][0]["message"].take()
        };
        let (go, mut verdict) = (user("Go."), Verdict::default());
        let first = ask(&[&go]);
        let fork = |number: u64| {
            thread::sleep(Duration::from_millis(5 * ((number + self.0) % 3)));
            ask(&[&go, &first, &user(&number.to_string())])
        };
        let forks = thread::scope(|scope| {
            [0, 1, 2].map(|n| scope.spawn(move || fork(n))).map(|fork| fork.join().unwrap())
        });
        ask(&[&forks[0], &go]);
        let last = ask(&[&user(&format!("In short: {}", forks[1]["content"]))]);
        verdict.reward = last["content"].to_string().len() as f64 / 40.0;
        Ok(verdict)
    }
}

#[test]
fn an_agent_s_first_ratio_is_one_and_its_timing_changes_no_weight() {
    let overrides = [
        FIXTURE,
        "steps=3",
        "rollout.groups=2",
        "validation.episodes=2",
        "prompt.reply_tokens=6",
        "optimiser.learning_rate=1e-3",
    ];
    let settings = Settings::from_toml("[env.agent]", &overrides).unwrap();
    let [one, other] = [0, 1].map(|delays| {
        let out = tempdir().unwrap();
        train(&job().with_task("agent", Brancher(delays)), &settings, out.path(), false).unwrap();
        out
    });
    assert!(weights(one.path(), 3) == weights(other.path(), 3));
    for record in records(one.path()) {
        let update = record.update.unwrap();
        assert!(
            update.sampler_gap.unwrap() < 1e-4
                && update.gradient_norm.unwrap() > 0.0
                && update.clip_fraction == 0.0
        );
    }
}

#[test]
fn an_overlapping_rollout_is_one_step_stale_and_weighted_by_its_ratio() {
    let settings = tiny(
        "steps=4 rollout.overlap=true advantage.estimator=dr_grpo optimiser.learning_rate=0.01 optimiser.warmup=0",
    );
    let (job, out) = (job(), tempdir().unwrap());
    let (mut trainer, mut policies) =
        (Trainer::new(&job, &settings, out.path(), false).unwrap(), Vec::new());
    while !trainer.is_done() {
        let (step, rollouts) = (trainer.step(), trainer.collect().unwrap());
        policies.push(trainer.policy().clone());
        let (mut advantages, mut moved) = (trainer.advantages(&rollouts).unwrap(), 0.0_f64);
        for (rollout, tokens) in advantages.episodes_mut() {
            let samples = Vec::from_iter(rollout.samples());
            let [then, now] = [step.saturating_sub(1), step]
                .map(|step| policies[step].score(&samples, &Default::default()).unwrap());
            let returns = rollouts
                .all
                .iter()
                .filter(|other| other.group == rollout.group)
                .map(|other| other.rewards.iter().sum::<f64>());
            let plain = rollout.rewards.iter().sum::<f64>() - algorithm::mean(returns).unwrap();
            for (index, target) in samples.iter().flat_map(|sample| &sample.targets).enumerate() {
                let [sampled, then, now] =
                    [target.log_prob.unwrap(), then[index].log_prob, now[index].log_prob]
                        .map(f64::from);
                assert!(
                    (sampled - then).abs() < 1e-4
                        && (tokens[index].old_log_prob - now).abs() < 1e-4
                );
                assert!(
                    (tokens[index].advantage - plain * (now - then).exp().min(2.0)).abs() < 1e-4
                );
                moved = moved.max((plain * (now - then)).abs());
            }
        }
        assert_eq!(moved > 1e-3, step > 0);
        trainer.update(&advantages).unwrap();
    }
}
