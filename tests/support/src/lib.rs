//! What the tests of several crates share: input for fuzzing, ways to start the programs and their
//! peers, and the manual's tables of settings.

mod api;
mod listening;
mod llama;
mod mutate;
mod programs;
mod reference;
mod waiting;

pub use api::Api;
pub use listening::Listening;
pub use llama::{LlamaServer, Thought, gguf};
pub use mutate::mutated;
pub use programs::{assert_helpful, assert_refuses_in_little_memory, mpirun_flags, signal};
pub use reference::{assert_manual_has, schema, tables};
pub use waiting::{wait_until, wait_until_ended};
