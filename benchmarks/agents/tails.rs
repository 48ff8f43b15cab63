//! A rollout whose tools have delays with a heavy tail.
//!
//! Both sides play the same episodes, bit for bit, and each round draws new delays.

use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use agent::{Batching, Form, Policy, Rules, Start, Style};
use envs::{Env, Instance, Seed, Step, Task};
use lm::{Device, Model, Passes, Precision, Source};
use rand::RngExt;

use crate::{MODEL, Result, ratios, spread};

const EPISODES: usize = 128;
const TURNS: usize = 4;
/// A delay is log-normal, with this median in seconds and this σ. One in a hundred takes over 6.5 s.
const DELAY: [f64; 2] = [0.2, 1.5];

/// With a barrier, each turn waits for the slowest of its wave.
#[derive(Clone)]
struct Tool {
    barrier: Option<Arc<Barrier>>,
    luck: Seed,
}

impl Task for Tool {
    fn start(&self, _: Instance, luck: Seed) -> std::result::Result<Box<dyn Env>, envs::Error> {
        Ok(Box::new(Self { luck, ..self.clone() }))
    }

    fn concurrency(&self) -> Option<usize> {
        Some(usize::MAX)
    }
}

impl Env for Tool {
    fn instructions(&self) -> String {
        "Say what to search for next.".into()
    }

    fn observation(&self) -> String {
        format!("The search found {} pages about parcels.", self.luck.bits() % 1000)
    }

    /// This is where it waits, since even an empty reply is heard.
    fn hear(&mut self, _: &str) {
        self.luck = self.luck.at(0);
        let [radius, angle]: [f64; 2] = self.luck.stream().random();
        let normal = (-2.0 * (1.0 - radius).ln()).sqrt() * (std::f64::consts::TAU * angle).cos();
        std::thread::sleep(Duration::from_secs_f64(DELAY[0] * (DELAY[1] * normal).exp()));
        self.barrier.as_deref().map(Barrier::wait);
    }

    fn step(&mut self, _: &str) -> std::result::Result<Step, envs::Error> {
        Ok(Step::running(0.0, true))
    }
}

pub(crate) fn table(rounds: u64) -> Result<()> {
    let model = Model::load_frozen(&Source::open(MODEL, |_| ())?, &Device::cpu(), Precision::Auto)?;
    let (policy, mut rules) = (Policy::model(&model, Passes::default()), Rules::default());
    (rules.turns, rules.prompt.reply, rules.prompt.style, rules.prompt.reply_tokens) =
        (TURNS, Form::Text, Style::Plain, 12);
    println!("| Episodes open | Lock step, s | Continuous, s | Ratio |\n|---|---|---|---|");
    for batch in [32, EPISODES] {
        let (mut seconds, mut batching) = ([Vec::new(), Vec::new()], Batching::default());
        batching.batch = batch;
        for round in 0..rounds {
            let mut played = [Vec::new(), Vec::new()];
            for (side, wave) in [batch, EPISODES].into_iter().enumerate() {
                let task = Tool {
                    barrier: (side == 0).then(|| Barrier::new(batch).into()),
                    luck: Seed::new(0),
                };
                let start = |episode| {
                    Start::new(&task, Instance::Validation(0), Seed::new(round).at(episode as u64))
                };
                let began = Instant::now();
                for starts in Vec::from_iter((0..EPISODES).map(start)).chunks(wave) {
                    played[side].extend(agent::play_batched(&policy, &rules, starts, &batching)?);
                }
                seconds[side].push(began.elapsed().as_secs_f64());
            }
            if played[0] != played[1] {
                return Err("the two sides played different episodes".into());
            }
        }
        let [locked, ours] = &seconds;
        println!(
            "| {batch} | {} | {} | {} |",
            spread(locked, 1),
            spread(ours, 1),
            ratios(locked, ours)
        );
    }
    Ok(())
}
