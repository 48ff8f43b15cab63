//! Text environments for language-model agents, with their solvers.
//!
//! A [`Spec`] names a built-in environment and its settings. It builds a [`Task`], which starts
//! one [`Env`] per episode. Implement those two traits for an environment of your own.
//!
//! ```
//! use envs::{Instance, Seed, SokobanSettings, Spec};
//!
//! let task = Spec::Sokoban(SokobanSettings::default()).build()?;
//! let mut env = task.start(Instance::Validation(0), Seed::new(1))?;
//! println!("{}", env.observation());
//!
//! let mut solved = false;
//! while let Some(action) = env.best_action() {
//!     solved = env.step(&action)?.success;
//! }
//! assert!(solved);
//! # Ok::<(), envs::Error>(())
//! ```

pub mod agent;
mod bandit;
mod claims;
mod command;
mod countdown;
mod cube;
mod env;
mod error;
mod frozenlake;
mod game2048;
mod grid;
pub mod openenv;
pub mod questions;
mod sokoban;
mod spec;
mod split;
mod sudoku;
mod webshop;

pub use bandit::BanditSettings;
pub use chat::Message;
pub use core_compute::Seed;
pub use countdown::CountdownSettings;
pub use cube::CubeSettings;
pub use env::*;
pub use error::Error;
pub use frozenlake::FrozenLakeSettings;
pub use game2048::Game2048Settings;
pub use questions::search::SearchSettings;
pub use sokoban::SokobanSettings;
pub use spec::Spec;
pub use sudoku::SudokuSettings;
pub use webshop::{HoldOut, WebShopSettings};
