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

// Each family of decoders has a file in `models` that reads its `config.json`, and one forward pass
// in `decoder` serves them all. The design's reasons:
//
// - Attention follows the prefix tree (`tree`). Queries go in tiles, and a tile lists the keys that
//   any of its queries sees. One operation thus serves prompts, decoding and training, and the KV
//   cache is the rows of the tree's nodes, pruned to the open contexts.
// - The last layer runs its attention and MLP only where a token is chosen. Only those rows meet the
//   output matrix, and under a constraint only its allowed rows. A forced token costs no step.
// - Linear, RMSNorm, RoPE, SwiGLU and attention are each one operation under burn's autodiff, and sum
//   in f32. burn's fusion would only add to the cost of each launch. On a GPU, what only BERT and T5
//   need is composed of burn's own operations.
// - A model's weights are one list (`weights`), and layers hold places in it. The same layers then
//   run on master weights, bf16 copies or tracked ones, and clones share storage until trained.
//   burn's optimiser and store are not used: they keep no master weights, and clip each tensor alone.
// - Random numbers come from the host, so a sample does not depend on its batch. A GPU turns them
//   into tokens, so its logits never leave it.
// - `hub` uses `hf-hub` 1, although it adds about 90 crates, because earlier versions do not trust
//   the platform's certificates.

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
