//! Gemma 3, for text: five layers in six have a sliding window and a rope of their own, and a norm
//! stands on both sides of attention and of the MLP.

use std::num::NonZeroUsize;

use core_compute::layers::Activation;
use serde_json::json;

use super::{Config, Keys, Rope, llama};

pub(super) fn config(keys: Keys) -> Result<Config, String> {
    let keys = keys.or(json!({
        "vocab_size": 262_208, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
        "max_position_embeddings": 131_072, "tie_word_embeddings": true,
        "query_pre_attn_scalar": 256, "sliding_window": 4096, "sliding_window_pattern": 6,
        "rope_theta": 1e6, "rope_local_base_freq": 1e4,
    }));
    keys.expect("hidden_activation", "gelu_pytorch_tanh")?;
    keys.refuse(&[
        "final_logit_softcapping",
        "attn_logit_softcapping",
        "use_bidirectional_attention",
    ])?;
    let common = llama::common(&keys)?;
    let mut config = Config {
        head_norm: true,
        output_norms: true,
        centred_norms: true,
        embedding_scale: Some((common.shape.width as f32).sqrt()),
        divisor: keys.get::<f32>("query_pre_attn_scalar")?.sqrt(),
        activation: Some(Activation::GeluTanh),
        ..common
    };
    let pattern: NonZeroUsize = keys.get("sliding_window_pattern")?;
    let slides = keys.sliding(config.shape.layers, |index| (index + 1) % pattern != 0)?;
    keys.set_windows(&mut config, &slides)?;

    let (json, head) = (&keys.0, config.shape.head);
    let full = json!({
        "rope_scaling": json["rope_scaling"], "rope_theta": json["rope_theta"],
        "rope_parameters": json["rope_parameters"]["full_attention"],
    });
    let sliding = json!({
        "rope_theta": json["rope_local_base_freq"],
        "rope_parameters": json["rope_parameters"]["sliding_attention"],
    });
    for (layer, slides) in config.layers.iter_mut().zip(slides) {
        layer.rope = Some(Rope::parse(if slides { &sliding } else { &full }, head)?);
    }
    Ok(config)
}
