//! An OpenAI-compatible server for a local model: `/v1/chat/completions` and `/v1/models`. Requests
//! join and leave one running batch.
//!
//! ```
//! use gateway::Settings;
//! use gateway::lm::{Device, Error, Model, Precision, Scratch, Seed, Source};
//!
//! // Or `Source::open("HuggingFaceTB/SmolLM2-135M-Instruct", |_| ())?`.
//! let source = Source::scratch(&Scratch::default(), &[], Seed::new(1))?;
//! let model = Model::load_frozen(&source, &Device::cpu(), Precision::Auto)?;
//! let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
//! println!("the base URL is http://{}/v1", listener.local_addr()?);
//!
//! // It serves until the watch gives an error. This one does so at once.
//! let ended = gateway::host(&model, listener, &Settings::default(), &|_| Err(Error::Stopped));
//! assert!(matches!(ended, Error::Stopped));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To train an agent, the `agent` crate opens a session on such a server for each episode. A session
//! has its own address and key, and records every reply as the token ids that were sampled.

mod asked;
mod completion;
mod conversation;
mod host;
mod reading;
mod refusal;
mod response;
mod scheduler;
mod server;
mod session;
mod settings;
#[cfg(test)]
mod tests;

pub use host::host;
pub use lm;
#[doc(hidden)]
pub use scheduler::{Order, Scheduler};
#[doc(hidden)]
pub use server::Gateway;
#[doc(hidden)]
pub use session::{Exchange, Record, Refused, Session, Terms};
pub use settings::Settings;
