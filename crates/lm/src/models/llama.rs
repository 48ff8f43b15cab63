//! Llama, which SmolLM2 is too. The other families start from it.

use super::{Config, Keys, LayerConfig, Rope, Shape, end_tokens};

pub(super) fn config(keys: Keys) -> Result<Config, String> {
    Ok(Config { mlp_bias: keys.flag("mlp_bias"), ..common(&keys)? })
}

/// What the keys that all families share come to.
pub(super) fn common(keys: &Keys) -> Result<Config, String> {
    keys.expect("hidden_act", "silu")?;
    let (width, heads): (usize, usize) =
        (keys.get("hidden_size")?, keys.get("num_attention_heads")?);
    let optional =
        |key, default: usize| Ok::<_, String>(keys.get::<Option<_>>(key)?.unwrap_or(default));
    let shape = Shape {
        layers: keys.get("num_hidden_layers")?,
        width,
        heads,
        kv_heads: optional("num_key_value_heads", heads)?,
        head: optional("head_dim", width / heads.max(1))?,
        mlp: keys.get("intermediate_size")?,
        vocabulary: keys.get("vocab_size")?,
        positions: optional("max_position_embeddings", 2048)?,
        tied: keys.flag("tie_word_embeddings"),
        experts: None,
    };
    shape.check()?;
    let rope = Some(Rope::parse(&keys.0, shape.head)?);
    Ok(Config {
        shape,
        layers: vec![LayerConfig { window: None, rope, has_experts: false }; shape.layers],
        epsilon: keys.get::<Option<_>>("rms_norm_eps")?.unwrap_or(1e-6),
        attention_biases: [keys.flag("attention_bias"); 4],
        mlp_bias: false,
        head_norm: false,
        output_norms: false,
        centred_norms: false,
        embedding_scale: None,
        divisor: (shape.head as f32).sqrt(),
        activation: None,
        end_tokens: end_tokens(&keys.0),
    })
}
