//! Multi-turn reinforcement learning for language-model agents: StarPO and StarPO-S (Wang et al.,
//! 2025, arXiv 2504.20073). This is the library behind the `ragen` program.
//!
//! ```
//! use ragen_rl::{Device, Job, Settings};
//!
//! let settings = Settings::load("sokoban-tiny", &["steps=2", "validation.episodes=32"])?;
//! let out = std::env::temp_dir().join(format!("ragen-{}", std::process::id()));
//! let outcome = ragen_rl::train(&Job::new(Device::cpu()), &settings, &out, false)?;
//! println!("{}", outcome.validation["sokoban"]);
//! assert!(out.join("report.html").exists());
//! # std::fs::remove_dir_all(out)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To change the algorithm, give a job an [`AdvantageEstimator`] or a [`PolicyLoss`], or write the
//! loop yourself with a [`Trainer`].

// The modules follow the training loop, which is `to_the_end` in `train/mod.rs`:
//
// - `algorithm`: the formulas for rewards, the filter, advantages, losses and schedules.
// - `rollout`: choosing a step's problems, and playing them.
// - `train`: the `Trainer`, and sweeps.
// - `eval`: validation and its intervals.
// - `run`: the run folder, its checkpoints and its report.
// - `job`: the device, memory and ranks. A lone process is the only rank, so there is one trainer.
// - `monitor`: the watch for collapse.

mod algorithm;
mod error;
mod eval;
mod job;
mod monitor;
mod rollout;
mod run;
mod settings;
#[cfg(test)]
mod tests;
mod train;

pub use advantage::AdvantageEstimator;
pub use algorithm::{advantage, loss};
pub use core_compute::{Device, DeviceChoice};
pub use error::Error;
#[doc(hidden)]
pub use eval::play::{Played, play, task};
pub use eval::validate::Validations;
pub use eval::{Player, evaluate, evaluate_with_replies};
#[doc(hidden)]
pub use job::memory::contexts_that_fit;
pub use job::{Event, Job};
pub use loss::PolicyLoss;
pub use rollout::{Rollout, Rollouts};
#[doc(hidden)]
pub use run::folder::hosted;
pub use run::folder::{export, export_merged, report};
pub use run::records::{EnvRecord, Information, StepRecord, UpdateRecord, Validation};
#[doc(hidden)]
pub use settings::Purpose;
pub use settings::{PRESETS, Settings};
pub use train::sweep::{SweepRun, sweep};
pub use train::{Advantages, Outcome, Trainer, branch, train};
pub use {agent, envs};
