//! The StarPO loop: roll out, estimate advantages, update.

mod advantages;
mod clock;
mod journal;
pub(crate) mod learner;
pub(crate) mod mini_batch;
mod saving;
pub(crate) mod start;
pub(crate) mod sweep;
mod trainer;
mod update;
mod warm_start;

use std::path::Path;

pub use advantages::Advantages;
#[cfg(test)]
pub(crate) use advantages::tokens;
pub use trainer::Trainer;

use crate::{Error, Job, Settings, Validations};

/// How a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The final policy's results.
    pub validation: Validations,
    /// The step at which the monitor stopped the run, if it did.
    pub collapsed_at: Option<usize>,
}

/// Trains in the run folder `out`, which must be new or empty unless `resume` is set.
///
/// On the CPU, a resumed run ends with the weights of an unbroken one, wherever it was killed.
pub fn train(job: &Job, settings: &Settings, out: &Path, resume: bool) -> Result<Outcome, Error> {
    to_the_end(Trainer::new(job, settings, out, resume)?)
}

/// Trains in the new folder `out` from a checkpoint of the run `parent`, by default its latest, with
/// its optimiser and its step. Any setting may differ but those that made the weights. If `out` is
/// that branch already, it is resumed.
pub fn branch(
    job: &Job,
    settings: &Settings,
    parent: (&Path, Option<usize>),
    out: &Path,
) -> Result<Outcome, Error> {
    to_the_end(Trainer::open(
        job,
        settings,
        start::Target { out, resume: true, parent: Some(parent) },
    )?)
}

fn to_the_end(mut trainer: Trainer) -> Result<Outcome, Error> {
    while !trainer.is_done() {
        let rollouts = trainer.collect()?;
        let advantages = trainer.advantages(&rollouts)?;
        trainer.update(&advantages)?;
    }
    trainer.finish()
}
