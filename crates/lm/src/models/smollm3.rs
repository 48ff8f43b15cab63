//! SmolLM3: Llama with no position embedding in every fourth layer.

use std::num::NonZeroUsize;

use serde_json::json;

use super::{Config, Keys, llama};

pub(super) fn config(keys: Keys) -> Result<Config, String> {
    let keys = keys.or(json!({
        "num_key_value_heads": 4, "max_position_embeddings": 32_768, "tie_word_embeddings": true,
        "rope_theta": 2e6, "no_rope_layer_interval": 4,
    }));
    let mut config = Config { mlp_bias: keys.flag("mlp_bias"), ..llama::common(&keys)? };
    let interval: NonZeroUsize = keys.get("no_rope_layer_interval")?;
    // Despite its name, the list has a 1 for each layer that does have rope.
    let listed: Option<Vec<u8>> = keys.get("no_rope_layers")?;
    for (index, layer) in config.layers.iter_mut().enumerate() {
        let has_rope = match &listed {
            Some(listed) => *listed.get(index).ok_or("no_rope_layers must list every layer")? != 0,
            None => (index + 1) % interval != 0,
        };
        layer.rope.take_if(|_| !has_rope);
    }
    let uses_window = keys.flag("use_sliding_window");
    let rule = |index: usize| uses_window && config.layers[index].rope.is_none();
    let slides = keys.sliding(config.shape.layers, rule)?;
    keys.set_windows(&mut config, &slides).map(|()| config)
}
