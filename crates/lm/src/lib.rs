//! Llama, Qwen, Gemma 3, Mistral and SmolLM3 decoders that sample and learn on prefix trees; T5, BERT
//! and DistilBERT that choose among answers.
//!
//! One [`Model`] does both. A [`Sampler`] returns [`Sample`]s: the token ids that were drawn, with
//! the positions at which the model chose. [`Model::gradients`] trains on exactly those ids. Both
//! compute a prefix that samples share only once.
//!
//! ```
//! use lm::{AdamW, Device, Model, Passes, Precision, Request, Sampler, Score, Scratch, Seed, Source};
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
//!
//! A [`Reader`] asks any of these models a multiple-choice [`Question`], and trains a [`Lora`] on
//! the answers. An [`Embedder`] turns texts into vectors.

mod awake;
mod batch;
mod bert;
mod cache;
mod constraint;
mod decoder;
mod embedder;
mod error;
mod export;
mod hub;
mod lora;
mod model;
mod models;
mod optimiser;
mod packed;
mod projection;
mod ranks;
mod reader;
mod sample;
mod sampler;
mod score;
mod scratch;
mod source;
mod t5;
mod template;
mod tensor_file;
#[cfg(test)]
mod tests;
mod tokenizer;
mod tree;
mod watch;
mod weights;
mod words;

pub use chat::Message;
pub use constraint::Constraint;
pub use core_compute::layers::Bits;
pub use core_compute::{Device, DeviceChoice, Seed};
pub use embedder::Embedder;
pub use error::Error;
pub use lora::Lora;
pub use model::{Model, Precision};
#[doc(hidden)]
pub use models::{Experts, Shape};
pub use optimiser::{AdamW, Gradients};
#[doc(hidden)]
pub use ranks::Ranks;
pub use reader::{Question, Reader};
pub use sample::{Sample, Target};
pub use sampler::{Request, Sampler, Sampling, Ticket};
pub use score::{Passes, Score};
pub use scratch::Scratch;
pub use source::{Pin, Source};
pub use tokenizer::Tokenizer;
pub use watch::Watch;
