//! Multi-turn reinforcement learning for language-model agents (StarPO, StarPO-S).

mod monitor;
mod page;
mod records;
mod tensorboard;

pub use records::Validation;
