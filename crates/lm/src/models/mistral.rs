//! Mistral: Llama without biases, and with one sliding window in every layer, or none.

use serde_json::json;

use super::{Config, Keys, llama};

pub(super) fn config(keys: Keys) -> Result<Config, String> {
    let keys = keys.or(json!({
        "num_key_value_heads": 8, "max_position_embeddings": 131_072, "sliding_window": 4096,
    }));
    let mut config = Config { attention_biases: [false; 4], ..llama::common(&keys)? };
    let slides = keys.sliding(config.shape.layers, |_| true)?;
    keys.set_windows(&mut config, &slides).map(|()| config)
}
