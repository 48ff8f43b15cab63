//! The families of decoders. Each has a file that reads its Hugging Face `config.json` into one
//! [`Config`]. Whatever would change the computation and is not implemented is refused by name.
//!
//! To add a family, write a file like the others and list it here.

mod gemma3;
mod llama;
mod mistral;
mod qwen2;
mod qwen3;
mod qwen3_moe;
mod rope;
mod shape;
mod smollm3;

use core_compute::layers::Activation;
pub(crate) use rope::Rope;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use shape::{Experts, Shape};

/// Each family's `model_type`, and its reader.
const FAMILIES: [(&str, Reader); 7] = [
    ("gemma3_text", gemma3::config),
    ("llama", llama::config),
    ("mistral", mistral::config),
    ("qwen2", qwen2::config),
    ("qwen3", qwen3::config),
    ("qwen3_moe", qwen3_moe::config),
    ("smollm3", smollm3::config),
];

type Reader = fn(Keys) -> Result<Config, String>;

/// The `model_type` of each family.
pub(crate) fn families() -> [&'static str; FAMILIES.len()] {
    FAMILIES.map(|(name, _)| name)
}

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub shape: Shape,
    pub layers: Vec<LayerConfig>,
    pub epsilon: f32,
    /// Which of `Shape::attention` have a bias.
    pub attention_biases: [bool; 4],
    pub mlp_bias: bool,
    /// Whether each head of the queries and keys is normalised.
    pub head_norm: bool,
    /// Whether the outputs of attention and of the MLP are normalised, as well as their inputs.
    pub output_norms: bool,
    /// Whether a norm multiplies by one more than its stored weight.
    pub centred_norms: bool,
    pub embedding_scale: Option<f32>,
    /// Of attention's scores.
    pub divisor: f32,
    /// Of the MLP's gate, if not SiLU.
    pub activation: Option<Activation>,
    pub end_tokens: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LayerConfig {
    /// How many tokens a query sees, itself included, if not all before it.
    pub window: Option<u32>,
    pub rope: Option<Rope>,
    pub has_experts: bool,
}

impl Config {
    pub(crate) fn parse(json: &Value) -> Result<Self, String> {
        let family = json["model_type"].as_str().unwrap_or("(no model_type)");
        let Some((_, read)) = FAMILIES.iter().find(|(name, _)| *name == family) else {
            let known = families().join(", ");
            return Err(format!(
                "the architecture `{family}` is not supported; use one of {known}"
            ));
        };
        if let Some(class) =
            json["architectures"][0].as_str().filter(|c| !c.ends_with("ForCausalLM"))
        {
            return Err(format!("`{class}` is not supported; use a causal language model"));
        }
        let keys = Keys(json.clone());
        keys.refuse(&["quantization_config"])?;
        let config = read(keys)?;
        config.shape.check().map(|()| config)
    }
}

/// The contents of a `config.json`.
struct Keys(Value);

impl Keys {
    /// Adds what transformers assumes for the keys that are left out. A `null` is not left out.
    fn or(mut self, defaults: Value) -> Self {
        for (key, value) in defaults.as_object().into_iter().flatten() {
            if self.0.get(key).is_none() {
                self.0[key] = value.clone();
            }
        }
        self
    }

    fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T, String> {
        T::deserialize(&self.0[key]).map_err(|error| format!("`{key}`: {error}"))
    }

    fn flag(&self, key: &str) -> bool {
        self.0[key] == true
    }

    /// Each of `keys` must be absent, null or false.
    fn refuse(&self, keys: &[&str]) -> Result<(), String> {
        match keys.iter().find(|&key| !self.0[key].is_null() && self.0[key] != false) {
            Some(key) => Err(format!("{key} is not supported; use a model without it")),
            None => Ok(()),
        }
    }

    /// `key` must be absent, or be `value`.
    fn expect(&self, key: &str, value: &str) -> Result<(), String> {
        match self.0[key].as_str().filter(|&found| found != value) {
            Some(found) => {
                Err(format!("{key} = `{found}` is not supported; use a model with `{value}`"))
            }
            None => Ok(()),
        }
    }

    /// Whether each layer has a sliding window: by `layer_types`, or else by the family's `rule`.
    fn sliding(&self, layers: usize, rule: impl Fn(usize) -> bool) -> Result<Vec<bool>, String> {
        let Some(types) = self.get::<Option<Vec<String>>>("layer_types")? else {
            return Ok((0..layers).map(rule).collect());
        };
        let slides = |index: usize| match types.get(index).map_or("(missing)", String::as_str) {
            "sliding_attention" => Ok(true),
            "full_attention" => Ok(false),
            other => {
                Err(format!("the layer type `{other}` is not supported; use a model without it"))
            }
        };
        (0..layers).map(slides).collect()
    }

    /// Gives `sliding_window` to the layers that slide.
    fn set_windows(&self, config: &mut Config, slides: &[bool]) -> Result<(), String> {
        for (layer, _) in config.layers.iter_mut().zip(slides).filter(|(_, slides)| **slides) {
            layer.window =
                self.get::<Option<std::num::NonZeroU32>>("sliding_window")?.map(u32::from);
        }
        Ok(())
    }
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
            (
                "model_type",
                json!("gpt2"),
                "`gpt2` is not supported; use one of gemma3_text, llama,",
            ),
            ("architectures", json!(["LlamaForTokenClassification"]), "TokenClassification"),
            ("rope_scaling", json!({"type": "yarn", "factor": 4.0}), "`yarn`"),
            ("rope_parameters", json!({"rope_type": "dynamic"}), "`dynamic`"),
            ("rope_scaling", json!({"rope_type": "llama3"}), "factor"),
            ("partial_rotary_factor", json!(0.5), "partial_rotary_factor"),
            ("rope_interleaved", json!(true), "rope_interleaved"),
            ("rope_theta", json!(0), "rope_theta"),
            ("hidden_act", json!("gelu"), "`gelu`"),
            ("hidden_size", json!("wide"), "`hidden_size`"),
            ("quantization_config", json!({}), "quantization_config"),
            ("num_attention_heads", json!(0), "heads is 0"),
        ] {
            let mut config = base.clone();
            config[key] = value;
            let message = Config::parse(&config).unwrap_err();
            assert!(message.contains(named), "{message}");
        }
        for (family, key, value, named) in [
            ("gemma3_text", "final_logit_softcapping", json!(30.0), "final_logit_softcapping"),
            ("gemma3_text", "sliding_window_pattern", json!(0), "sliding_window_pattern"),
            ("gemma3_text", "layer_types", json!(["linear_attention"]), "`linear_attention`"),
            ("mistral", "sliding_window", json!(0), "sliding_window"),
            ("qwen3_moe", "num_experts_per_tok", json!(129), "experts for a token is 129"),
            ("smollm3", "no_rope_layers", json!([]), "no_rope_layers"),
        ] {
            let mut config = base.clone();
            (config["model_type"], config["num_key_value_heads"]) = (family.into(), 1.into());
            config[key] = value;
            let message = Config::parse(&config).unwrap_err();
            assert!(message.contains(named), "{message}");
        }
    }
}
