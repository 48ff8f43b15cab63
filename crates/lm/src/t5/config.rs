//! A T5's sizes, from `config.json`.

use serde::Deserialize;
use serde_json::Value;

use super::POSITIONS;
use super::position::Buckets;
use crate::Shape;

#[derive(Clone, Copy)]
pub(crate) struct Config {
    /// With the encoder's number of layers.
    pub(super) shape: Shape,
    pub(super) decoder_layers: usize,
    pub(super) buckets: Buckets,
    pub(super) epsilon: f32,
    /// Whether the MLP is a gated GELU, as from T5 1.1 on, and not a ReLU.
    pub(super) gated: bool,
    /// Whether final states are divided by `√width`, as in the first T5.
    pub(super) scaled: bool,
    /// The decoder's first input.
    pub(super) start: u32,
}

#[derive(Deserialize)]
struct Sizes {
    vocab_size: usize,
    d_model: usize,
    d_kv: usize,
    d_ff: usize,
    num_heads: usize,
    num_layers: usize,
    num_decoder_layers: Option<usize>,
    relative_attention_num_buckets: Option<usize>,
    relative_attention_max_distance: Option<usize>,
    layer_norm_epsilon: Option<f32>,
    decoder_start_token_id: Option<u32>,
}

impl Config {
    pub(crate) fn parse(json: &Value) -> Result<Self, String> {
        let refuse = |what: String| Err(format!("{what} is not supported; use a model without it"));
        let is_whole =
            |class: &&str| ["T5ForConditionalGeneration", "T5WithLMHeadModel"].contains(class);
        if let Some(class) = json["architectures"][0].as_str().filter(|class| !is_whole(class)) {
            return Err(format!("`{class}` is not supported; use a T5ForConditionalGeneration"));
        }
        if !json["quantization_config"].is_null() {
            return refuse("quantization_config".into());
        }
        let gated = match json["feed_forward_proj"].as_str() {
            None | Some("relu") => false,
            Some("gated-gelu") => true,
            Some(other) => return refuse(format!("feed_forward_proj = `{other}`")),
        };
        let usual = if gated { "gelu_new" } else { "relu" };
        if let Some(other) = json["dense_act_fn"].as_str().filter(|&name| name != usual) {
            return refuse(format!("dense_act_fn = `{other}`"));
        }
        let sizes = Sizes::deserialize(json).map_err(|error| error.to_string())?;
        let shape = Shape {
            layers: sizes.num_layers,
            width: sizes.d_model,
            heads: sizes.num_heads,
            kv_heads: sizes.num_heads,
            head: sizes.d_kv,
            mlp: sizes.d_ff,
            vocabulary: sizes.vocab_size,
            positions: POSITIONS,
            tied: json["tie_word_embeddings"] != false,
            experts: None,
        };
        let decoder_layers = sizes.num_decoder_layers.unwrap_or(shape.layers);
        shape.check()?;
        Shape { layers: decoder_layers, ..shape }.check()?;
        let start = sizes.decoder_start_token_id.unwrap_or(0);
        if start as usize >= shape.vocabulary {
            return Err("decoder_start_token_id must be within the vocabulary".into());
        }
        Ok(Self {
            shape,
            decoder_layers,
            buckets: Buckets::new(
                sizes.relative_attention_num_buckets.unwrap_or(32),
                sizes.relative_attention_max_distance.unwrap_or(128),
            )?,
            epsilon: sizes.layer_norm_epsilon.unwrap_or(1e-6),
            gated,
            // transformers 5 writes that every T5 is tied, and says this apart.
            scaled: json["scale_decoder_outputs"].as_bool().unwrap_or(shape.tied),
            start,
        })
    }
}
