//! Llama and Qwen decoders on prefix trees: loading, sampling and training.

pub mod api;
