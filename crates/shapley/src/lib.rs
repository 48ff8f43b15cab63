//! Shapley values of costly functions: exact, sampled and pipeline-ordered.

pub mod top_k;
