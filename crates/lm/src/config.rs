//! A decoder's shape, read from a Hugging Face `config.json`. Whatever would change the
//! computation and is not implemented is refused by name.

use core_compute::layers::HEAD_MULTIPLE;
use serde::Deserialize;
use serde_json::Value;

use crate::rope::Rope;

/// The sizes of a decoder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// Decoder layers.
    pub layers: usize,
    /// The residual stream's width.
    pub width: usize,
    /// Query heads.
    pub heads: usize,
    /// Key and value heads.
    pub kv_heads: usize,
    /// The size of a head.
    pub head: usize,
    /// The MLP's inner width.
    pub mlp: usize,
    /// Rows of the embedding.
    pub vocabulary: usize,
    /// The longest context that the model was made for.
    pub positions: usize,
    /// Whether the output matrix is the embedding.
    pub tied: bool,
}

impl Shape {
    /// Each layer's matrices as `(name, [outputs, inputs])`, in the order of a forward pass.
    pub(crate) fn projections(&self) -> [(&'static str, [usize; 2]); 7] {
        let Self { width, mlp, .. } = *self;
        let (q, kv) = (self.heads * self.head, self.kv_heads * self.head);
        [
            ("self_attn.q_proj", [q, width]),
            ("self_attn.k_proj", [kv, width]),
            ("self_attn.v_proj", [kv, width]),
            ("self_attn.o_proj", [width, q]),
            ("mlp.gate_proj", [mlp, width]),
            ("mlp.up_proj", [mlp, width]),
            ("mlp.down_proj", [width, mlp]),
        ]
    }

    /// Weights in the model's matrices; norms and biases add a negligible few.
    pub fn weights(&self) -> usize {
        let layer: usize = self.projections().iter().map(|(_, [o, i])| o * i).sum();
        self.layers * layer + self.vocabulary * self.width * if self.tied { 1 } else { 2 }
    }

    /// Weights in a LoRA adapter of this rank on every layer's seven matrices.
    pub fn adapter_weights(&self, rank: usize) -> usize {
        self.layers * rank * self.projections().iter().map(|(_, [o, i])| o + i).sum::<usize>()
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let limits = [
            ("the number of layers", self.layers, 1 << 10),
            ("the width", self.width, 1 << 16),
            ("the number of heads", self.heads, 1 << 10),
            ("the number of key heads", self.kv_heads, 1 << 10),
            ("the size of a head", self.head, 1 << 10),
            ("the MLP's width", self.mlp, 1 << 18),
            ("the vocabulary", self.vocabulary, 1 << 21),
        ];
        if let Some((name, size, most)) =
            limits.iter().find(|(_, n, most)| !(1..=*most).contains(n))
        {
            return Err(format!("{name} is {size}; it must be from 1 to {most}"));
        }
        if !self.heads.is_multiple_of(self.kv_heads) {
            return Err(format!("{} heads cannot share {} key heads", self.heads, self.kv_heads));
        }
        if !self.head.is_multiple_of(HEAD_MULTIPLE) {
            return Err(format!(
                "a head's size is {}; it must be a multiple of {HEAD_MULTIPLE}",
                self.head
            ));
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub shape: Shape,
    pub epsilon: f32,
    pub rope: Rope,
    /// Which of `Shape::projections` have a bias.
    pub biases: [bool; 7],
    /// Qwen3 normalises each head of the queries and keys.
    pub head_norm: bool,
    pub end_tokens: Vec<u32>,
}

#[derive(Deserialize)]
struct Sizes {
    num_hidden_layers: usize,
    hidden_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    intermediate_size: usize,
    vocab_size: usize,
    max_position_embeddings: Option<usize>,
    rms_norm_eps: Option<f32>,
}

impl Config {
    pub(crate) fn parse(json: &Value) -> Result<Self, String> {
        let flag = |key: &str| json[key].as_bool().unwrap_or(false);
        let (attention, mlp) = (flag("attention_bias"), flag("mlp_bias"));
        let family = json["model_type"].as_str().unwrap_or("(no model_type)");
        let biases = match family {
            "llama" => [attention, attention, attention, attention, mlp, mlp, mlp],
            "qwen2" => [true, true, true, false, false, false, false],
            "qwen3" => [attention, attention, attention, attention, false, false, false],
            _ => {
                return Err(format!(
                    "the architecture `{family}` is not supported; use a llama, qwen2 or qwen3 model"
                ));
            }
        };
        refuse_variants(json)?;
        let sizes = Sizes::deserialize(json).map_err(|error| error.to_string())?;
        let head_norm = family == "qwen3";
        let even_split = sizes.hidden_size / sizes.num_attention_heads.max(1);
        let shape = Shape {
            layers: sizes.num_hidden_layers,
            width: sizes.hidden_size,
            heads: sizes.num_attention_heads,
            kv_heads: sizes.num_key_value_heads.unwrap_or(sizes.num_attention_heads),
            head: sizes.head_dim.unwrap_or(if head_norm { 128 } else { even_split }),
            mlp: sizes.intermediate_size,
            vocabulary: sizes.vocab_size,
            positions: sizes.max_position_embeddings.unwrap_or(2048),
            tied: flag("tie_word_embeddings"),
        };
        shape.check()?;
        Ok(Self {
            shape,
            epsilon: sizes.rms_norm_eps.unwrap_or(1e-6),
            rope: Rope::parse(json, shape.head)?,
            biases,
            head_norm,
            end_tokens: end_tokens(json),
        })
    }
}

fn refuse_variants(json: &Value) -> Result<(), String> {
    let refuse = |what: String| Err(format!("{what} is not supported; use a model without it"));
    if let Some(class) = json["architectures"][0].as_str().filter(|c| !c.ends_with("ForCausalLM")) {
        return Err(format!("`{class}` is not supported; use a causal language model"));
    }
    if let Some(activation) = json["hidden_act"].as_str().filter(|&name| name != "silu") {
        return refuse(format!("hidden_act = `{activation}`"));
    }
    if json["use_sliding_window"] == true {
        return refuse("use_sliding_window".into());
    }
    let mut layer_types = json["layer_types"].as_array().into_iter().flatten();
    if let Some(kind) = layer_types.find(|&kind| kind != "full_attention") {
        return refuse(format!("the layer type {kind}"));
    }
    if !json["quantization_config"].is_null() {
        return refuse("quantization_config".into());
    }
    Ok(())
}

/// `eos_token_id` is one id or a list.
pub(crate) fn end_tokens(json: &Value) -> Vec<u32> {
    let value = &json["eos_token_id"];
    let ids = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    ids.iter().filter_map(|id| id.as_u64()?.try_into().ok()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_not_implemented_is_refused_by_name() {
        let base = json!({
            "model_type": "llama", "num_hidden_layers": 1, "hidden_size": 16,
            "num_attention_heads": 2, "intermediate_size": 8, "vocab_size": 10,
        });
        assert_eq!(Config::parse(&base).unwrap().shape.head, 8);
        for (key, value, named) in [
            ("model_type", json!("gpt2"), "`gpt2`"),
            ("architectures", json!(["LlamaForTokenClassification"]), "TokenClassification"),
            ("rope_scaling", json!({"type": "yarn", "factor": 4.0}), "`yarn`"),
            ("rope_parameters", json!({"rope_type": "dynamic"}), "`dynamic`"),
            ("rope_scaling", json!({"rope_type": "llama3"}), "factor"),
            ("partial_rotary_factor", json!(0.5), "partial_rotary_factor"),
            ("rope_interleaved", json!(true), "rope_interleaved"),
            ("rope_theta", json!(0), "rope_theta"),
            ("hidden_act", json!("gelu"), "`gelu`"),
            ("use_sliding_window", json!(true), "use_sliding_window"),
            ("quantization_config", json!({}), "quantization_config"),
            ("num_attention_heads", json!(0), "heads is 0"),
        ] {
            let mut config = base.clone();
            config[key] = value;
            let message = Config::parse(&config).unwrap_err();
            assert!(message.contains(named), "{message}");
        }
    }
}
