//! One environment outside a run: for a person to play, or for a server to offer.

use std::sync::Arc;

use agent::{Console, End, Policy, Start};
use core_compute::Seed;
use envs::{Instance, Task};
use serde::Serialize;

use crate::rollout::tasks;
use crate::settings::SCRATCH;
use crate::train::learner;
use crate::{Error, Job, Settings};

/// How a person's episode went.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Played {
    /// Whether the environment called it a success.
    pub success: bool,
    /// The sum of the environment's rewards.
    pub reward: f64,
    /// Replies given.
    pub turns: usize,
    /// Why it ended.
    pub end: String,
}

/// Builds the environment that the settings call `env`, and tells the job's listener its caveat.
pub fn task(job: &Job, settings: &Settings, env: &str) -> Result<Arc<dyn Task>, Error> {
    let task = tasks::build(job, &settings.0, env)?;
    if let Some(caveat) = task.caveat(0) {
        job.note(&format!("{env}: {caveat}"));
    }
    Ok(task)
}

/// Lets a person play the training instance that the settings' `seed` draws. They see the model's
/// messages or, with `template`, the text that its chat template makes of them.
pub fn play(
    job: &Job,
    settings: &Settings,
    env: &str,
    template: bool,
    console: &Console,
) -> Result<Played, Error> {
    let (config, task) = (&settings.0, task(job, settings, env)?);
    let source = match template {
        true => Some(learner::source(job, config, &task.words(), None)?),
        // Its template may open a thought, which decides how a reply is read.
        false => (config.model != SCRATCH).then(|| lm::Source::at_hand(&config.model)).flatten(),
    };
    let policy = match source.as_ref().map(lm::Source::tokenizer) {
        Some(tokenizer) if !template => Policy::person_as(tokenizer, console),
        tokenizer => Policy::person(tokenizer, console),
    };
    let seed = Seed::new(config.seed);
    let start = Start::new(&*task, Instance::Train(seed), seed);
    let episode = agent::play(&policy, &config.rules(), &[start])?.remove(0);
    if let End::Fault { reason, detail } = &episode.end {
        return Err(Error::Failed(format!("{reason}: {detail}")));
    }
    if let Some(warning) = task.warning() {
        job.note(&format!("warning: {env}: {warning}"));
    }
    for (turn, _) in (1..).zip(&episode.turns).filter(|(_, turn)| !turn.well_formed) {
        job.note(&format!("warning: reply {turn} had no action, or one that {env} does not know"));
    }
    // An empty sum is minus zero.
    let (success, reward) = (episode.success(), episode.reward() + 0.0);
    Ok(Played { success, reward, turns: episode.turns.len(), end: episode.end.reason().into() })
}
