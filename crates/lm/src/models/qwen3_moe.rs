//! Qwen3-MoE: Qwen3 with a mixture of experts in place of the MLP, in some or all of its layers.

use std::num::NonZeroUsize;

use serde_json::json;

use super::{Config, Experts, Keys, llama};

pub(super) fn config(keys: Keys) -> Result<Config, String> {
    let keys = keys.or(json!({
        "num_key_value_heads": 4, "max_position_embeddings": 32_768, "sliding_window": 4096,
        "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768,
        "decoder_sparse_step": 1,
    }));
    let mut config = Config { head_norm: true, ..llama::common(&keys)? };
    let slides = vec![keys.flag("use_sliding_window"); config.shape.layers];
    keys.set_windows(&mut config, &slides)?;

    let step: NonZeroUsize = keys.get("decoder_sparse_step")?;
    let dense = keys.get::<Option<Vec<usize>>>("mlp_only_layers")?.unwrap_or_default();
    for (index, layer) in config.layers.iter_mut().enumerate() {
        layer.has_experts = !dense.contains(&index) && (index + 1) % step == 0;
    }
    config.shape.experts = Some(Experts {
        // transformers 5 writes the first name.
        count: keys.get("num_local_experts").or_else(|_| keys.get("num_experts"))?,
        active: keys.get("num_experts_per_tok")?,
        mlp: keys.get("moe_intermediate_size")?,
        layers: config.layers.iter().filter(|layer| layer.has_experts).count(),
        renormalise: keys.flag("norm_topk_prob"),
    });
    Ok(config)
}
