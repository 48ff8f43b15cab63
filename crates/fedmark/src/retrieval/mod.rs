//! Ranking passages for the operator's queries, and finding which of them hold the evidence.

mod bm25;
mod denial;
mod evidence;
mod export;
mod queries;
mod rank;
mod retriever;

pub use bm25::*;
pub(crate) use denial::*;
pub(crate) use evidence::*;
pub(crate) use export::*;
pub use queries::*;
pub(crate) use rank::depth;
pub use retriever::*;
