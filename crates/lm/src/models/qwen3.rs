//! Qwen3: Llama with each head of the queries and keys normalised.

use serde_json::json;

use super::{Config, Keys, qwen2};

pub(super) fn config(keys: Keys) -> Result<Config, String> {
    Ok(Config { head_norm: true, ..qwen2::windowed(keys.or(json!({"head_dim": 128})))? })
}
