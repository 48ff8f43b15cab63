//! Qwen2 and Qwen2.5: Llama with biases on the queries, keys and values.

use serde_json::json;

use super::{Config, Keys, llama};

pub(super) fn config(keys: Keys) -> Result<Config, String> {
    Ok(Config { attention_biases: [true, true, true, false], ..windowed(keys)? })
}

/// With `use_sliding_window`, the layers from `max_window_layers` on have one.
pub(super) fn windowed(keys: Keys) -> Result<Config, String> {
    let keys = keys.or(json!({"sliding_window": 4096, "max_window_layers": 28}));
    let mut config = llama::common(&keys)?;
    if keys.flag("use_sliding_window") {
        let first: usize = keys.get("max_window_layers")?;
        let slides = keys.sliding(config.shape.layers, |index| index >= first)?;
        keys.set_windows(&mut config, &slides)?;
    }
    Ok(config)
}
