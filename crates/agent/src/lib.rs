//! A policy playing environments over several turns.
//!
//! An [`Episode`] holds the token ids that were sampled, in the context they were sampled in. Its
//! text is derived from them, never the reverse.
//!
//! ```
//! use agent::envs::{Instance, Spec};
//! use agent::lm::{Device, Model, Passes, Precision, Scratch, Seed, Source};
//! use agent::{Policy, Rules, Start};
//!
//! let source = Source::scratch(&Scratch::default(), &[], Seed::new(1))?;
//! let model = Model::load(&source, &Device::cpu(), Precision::Auto)?;
//! let task = Spec::Bandit(Default::default()).build()?;
//! let mut rules = Rules::default();
//! (rules.prompt.think, rules.prompt.constrained) = (false, true);
//!
//! let start = Start::new(&*task, Instance::Validation(0), Seed::new(2));
//! let episodes = agent::play(&Policy::model(&model, Passes::default()), &rules, &[start])?;
//! assert_eq!(episodes[0].turns[0].actions.len(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod answers;
mod baseline;
mod calls;
mod context;
mod demonstration;
mod episode;
mod game;
mod generator;
mod local;
mod own;
mod person;
mod policy;
mod prompt;
mod reply;
mod rollout;
mod rules;
mod served;
mod spread;
#[cfg(test)]
mod tests;

pub use baseline::{Baseline, Outcome};
pub use demonstration::supervised_samples;
pub use episode::{End, Episode, Start, Turn};
pub use generator::{Answer, Ask, Generator, Reply};
pub use person::Console;
pub use policy::{Policy, Script};
pub use reply::{TAGS, write_reply};
#[doc(hidden)]
pub use rollout::opening_tokens;
pub use rollout::{Batching, play, play_batched, play_with};
pub use rules::{Context, Form, Prompting, Rules, Style};
pub use {endpoint, envs, lm};
