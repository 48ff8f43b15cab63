//! Shapley values of costly functions: exact, sampled and pipeline-ordered.
