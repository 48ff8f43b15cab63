//! Trains a small model from scratch on an environment written in Rust: close the open brackets.
//!
//! `cargo run --release -p starmark-examples --example own_env [RUN_FOLDER]`

use std::path::Path;
use std::process::ExitCode;

use envs::{Env, Error, Instance, Seed, Step, Task};
use ragen_rl::{Device, Job, Outcome, Settings};

const PAIRS: [(char, &str); 4] = [('(', ")"), ('[', "]"), ('{', "}"), ('<', ">")];

const SETTINGS: &str = r#"
model = "scratch"
steps = 60
env.brackets.kind = "rust"
rollout = { groups = 16, group_size = 4, turns = 4, actions_per_turn = 1 }
prompt = { style = "bare", system = "", think = false, constrained = true, context = "single_turn" }
filter.method = "none"
advantage.estimator = "dr_grpo"
optimiser.learning_rate = 1e-3
validation.episodes = 32
"#;

/// The 256 rows of four open brackets.
struct Brackets;

impl Task for Brackets {
    fn start(&self, instance: Instance, _luck: Seed) -> Result<Box<dyn Env>, Error> {
        // One row in each eight is held out, at a place that moves along.
        let (eight, offset) = match instance {
            Instance::Validation(index) => (index % 32, 0),
            Instance::Train(seed) => {
                (seed.bits() as usize % 32, 1 + seed.at(0).bits() as usize % 7)
            }
        };
        let row = 8 * eight + (eight + offset) % 8;
        Ok(Box::new(Open((0..4).map(|place| PAIRS[(row >> (2 * place)) % 4]).collect())))
    }
}

/// One episode: the brackets that are still open.
struct Open(Vec<(char, &'static str)>);

impl Env for Open {
    fn instructions(&self) -> String {
        "Close the brackets, one at a time.".into()
    }

    fn observation(&self) -> String {
        self.0.iter().map(|(open, _)| open).collect()
    }

    fn actions(&self) -> Option<Vec<String>> {
        Some(PAIRS.map(|(_, close)| close.into()).into())
    }

    fn step(&mut self, action: &str) -> Result<Step, Error> {
        Ok(match self.0.pop_if(|(_, close)| *close == action) {
            None => Step::ended(0.0, false),
            Some(_) if self.0.is_empty() => Step::ended(0.25, true),
            Some(_) => Step::running(0.25, true),
        })
    }
}

pub(crate) fn train(out: &Path) -> Result<Outcome, ragen_rl::Error> {
    let job = Job::new(Device::cpu()).with_task("brackets", Brackets);
    ragen_rl::train(&job, &Settings::from_toml(SETTINGS, &[""; 0])?, out, false)
}

fn main() -> ExitCode {
    let out = std::env::args_os().nth(1).unwrap_or("runs/brackets".into());
    match train(out.as_ref()) {
        Ok(outcome) => {
            println!("{}", outcome.validation["brackets"]);
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
