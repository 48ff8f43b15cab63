//! Shapley values of costly functions: exact, sampled and pipeline-ordered.
//!
//! Give [`value`] a [`Game`] and [`Settings`]. It enumerates when the cap on calls allows and
//! samples otherwise, never asks for a coalition twice, and puts an interval round every value.
//! [`plan`] tells the cost beforehand.
//!
//! ```
//! use shapley::{Coalition, Settings};
//!
//! // Forty sellers, and returns that diminish with the volume bought.
//! let mut game = |sellers: Coalition| (sellers.members().sum::<usize>() as f64).sqrt();
//! let mut settings = Settings::default();
//! settings.calls = Some(2000);
//!
//! let result = shapley::value(&mut game, 40, &settings)?;
//! assert!(result.calls <= 2000);
//! assert!(result.players[39].lower > result.players[1].upper);
//! let total: f64 = result.players.iter().map(|player| player.value).sum();
//! assert!((total - 780f64.sqrt()).abs() < 1e-9);
//! # Ok::<(), shapley::Error>(())
//! ```

mod algebra;
mod coalition;
mod conformal;
mod error;
mod game;
mod intervals;
pub mod knn;
mod methods;
mod oracle;
mod plan;
mod settings;
mod stop;
mod surrogate;
pub mod top_k;
mod valuation;

pub use coalition::{Coalition, Coalitions};
pub use conformal::Calibration;
pub use core_compute::{Device, DeviceChoice};
pub use error::Error;
pub use game::{Game, GameError, batched, parallel};
pub use intervals::IntervalKind;
pub use plan::{Plan, plan};
pub use settings::{Allocation, Intervals, MAX_PLAYERS, Method, Settings, Stop};
pub use valuation::{PlayerValue, Valuation, value};
