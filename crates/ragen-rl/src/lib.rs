//! Multi-turn reinforcement learning for language-model agents: StarPO and StarPO-S (Wang et al.,
//! 2025, arXiv 2504.20073). This is the library behind the `ragen` program.
//!
//! ```
//! use core_compute::Device;
//! use ragen_rl::{Job, Settings};
//!
//! let settings = Settings::load("sokoban-tiny", &["steps=2", "validation.episodes=32"])?;
//! let out = tempfile::tempdir()?;
//! let outcome = ragen_rl::train(&Job::new(Device::cpu()), &settings, out.path(), false)?;
//! println!("{}", outcome.validation["sokoban"]);
//! assert!(out.path().join("report.html").exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod algorithm;
mod error;
mod job;
mod judge;
mod leaks;
mod learner;
mod memory;
mod metrics;
mod monitor;
mod page;
mod play;
mod records;
mod rollouts;
mod run;
mod settings;
mod sweep;
mod tasks;
mod tensorboard;
#[cfg(test)]
mod tests;
mod trainer;
mod update;
mod validate;
mod warm_start;

pub use core_compute::Device;
pub use error::Error;
pub use job::{Event, Job};
pub use play::{Played, play, task};
pub use records::Validation;
pub use run::folder::{export, report};
pub use settings::{PRESETS, Settings};
pub use sweep::{SweepRun, sweep};
pub use trainer::{Outcome, train};
pub use validate::{Player, Validations, evaluate};
