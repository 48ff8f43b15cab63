//! The trainer as a whole, on small models and scripted environments.

mod agents;
mod algorithms;
mod data;
mod learning;
mod resuming;
mod scripted;
mod served;
mod settings;
mod validation;

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use agent::{Policy, write_reply};
use core_compute::Seed;
use envs::{Env, Instance, Step, Task};
use tempfile::{TempDir, tempdir};

use crate::algorithm::reward::turn_rewards;
use crate::eval::leaks;
use crate::rollout::tasks::Tasks;
use crate::rollout::{Rollout, Rollouts};
use crate::rollout::{judge, metrics};
use crate::run::folder::Run;
use crate::run::log;
use crate::run::records::{StepRecord, TranscriptRecord};
use crate::settings::Config;
use crate::train::learner::{self, Learner};
use crate::train::mini_batch::{MiniBatch, Tally};
use crate::*;

const FIXTURE: &str = concat!("model=", env!("CARGO_MANIFEST_DIR"), "/../lm/tests/fixtures/qwen2");
const SMALL: &str = "steps=3 rollout.groups=4 rollout.group_size=4 optimiser.minibatch=8 \
    validation.episodes=4 scratch.width=16 scratch.heads=2 scratch.mlp=16";
/// Short free thoughts and replies over several turns, so that episodes are ragged.
const TALKING: &str = "prompt.think=true prompt.reply_tokens=4 prompt.context=full rollout.turns=2 \
    rollout.actions_per_turn=3 rollout.actions_per_episode=3";

fn job() -> Job<'static> {
    Job::new(Device::cpu())
}

fn load(preset: &str, overrides: &str) -> Result<Settings, Error> {
    let overrides = format!("{SMALL} {overrides}");
    let overrides = overrides.split_whitespace().map(|s| if s == "FIXTURE" { FIXTURE } else { s });
    Settings::load(preset, &overrides.collect::<Vec<_>>())
}

fn tiny(overrides: &str) -> Settings {
    load("sokoban-tiny", overrides).unwrap()
}

fn trained(settings: &Settings) -> TempDir {
    let out = tempdir().unwrap();
    train(&job(), settings, out.path(), false).unwrap();
    out
}

fn records(run: &Path) -> Vec<StepRecord> {
    log::read(&run.join("metrics.jsonl")).unwrap()
}

fn weights(run: &Path, step: usize) -> Vec<u8> {
    std::fs::read(run.join(format!("checkpoints/step-{step:06}/policy.safetensors"))).unwrap()
}

fn learner(config: &Config, tasks: &Tasks) -> Learner {
    let source = learner::source(&job(), config, &tasks.words(), None).unwrap();
    Learner::new(learner::initial_policy(&job(), config, &source).unwrap(), None, config)
}
