//! Llama, Qwen2 and Qwen3 decoders that sample and learn on prefix trees.
//!
//! One [`Model`] does both. A [`Sampler`] returns [`Sample`]s: the token ids that were drawn, with
//! the positions at which the model chose. [`Model::gradients`] trains on exactly those ids. Both
//! compute a prefix that samples share only once.
//!
//! ```
//! use core_compute::{Device, Seed};
//! use lm::{AdamW, Model, Passes, Precision, Request, Sampler, Score, Scratch, Source};
//!
//! // Or `Source::open("HuggingFaceTB/SmolLM2-135M-Instruct", |_| ())?`.
//! let source = Source::scratch(&Scratch::default(), &[], Seed::new(1))?;
//! let mut model = Model::load(&source, &Device::cpu(), Precision::Auto)?;
//! let request = Request::new(source.tokenizer().encode("Hello")?, 4, Seed::new(2));
//! let reply = Sampler::new(&model, 1.0, 2048)?.generate(&[request])?.remove(0);
//!
//! // Make that reply more likely: the loss is minus its log-probability.
//! let mut slope = Score::default();
//! slope.log_prob = -1.0;
//! let gradients = model.gradients(&[&reply], &Passes::default(), |_, _| slope)?;
//! AdamW::default().step(&mut model, gradients, 1e-3)?;
//! let after = model.score(&[&reply], &Passes::default())?;
//! assert!(Some(after[0].log_prob) > reply.targets[0].log_prob);
//! # Ok::<(), lm::Error>(())
//! ```

pub mod api;
mod awake;
mod batch;
mod cache;
mod config;
mod constraint;
mod decoder;
mod error;
mod hub;
mod lora;
mod model;
mod optimiser;
mod rope;
mod sample;
mod sampler;
mod score;
mod scratch;
mod source;
mod tensor_file;
#[cfg(test)]
mod tests;
mod tokenizer;
mod tree;

pub use config::Shape;
pub use constraint::Constraint;
pub use error::Error;
pub use model::{Model, Precision};
pub use optimiser::{AdamW, Gradients};
pub use sample::{Sample, Target};
pub use sampler::{Request, Sampler};
pub use score::{Passes, Score};
pub use scratch::Scratch;
pub use source::Source;
pub use tokenizer::{Message, Tokenizer};
