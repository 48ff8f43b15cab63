//! Small models that start from random weights. They are ordinary Llama models with a byte-level
//! tokenizer, so they train, save and load like any other.

use core_compute::Seed;
use rand_distr::{Distribution, StandardNormal};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

const END: &str = "<|end|>";

/// Messages follow each other with no role marks: a small model has no tokens to spare.
const TEMPLATE: &str = "{% for message in messages %}{{ message.content }}\
    {% if message.role == 'assistant' %}{{ eos_token }}{% endif %}{% endfor %}";

/// The sizes of a model trained from scratch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Scratch {
    /// Decoder layers.
    pub layers: usize,
    /// The hidden size.
    pub width: usize,
    /// Attention heads. `width / heads` must be a multiple of 8.
    pub heads: usize,
    /// The MLP's inner width.
    pub mlp: usize,
    /// The RoPE base. A small base helps small heads tell nearby grid cells apart.
    pub rope_base: f64,
    /// Up to 10,000 ASCII strings that each become one token.
    pub words: Vec<String>,
}

impl Default for Scratch {
    fn default() -> Self {
        Self { layers: 2, width: 64, heads: 4, mlp: 128, rope_base: 10.0, words: Vec::new() }
    }
}

impl Scratch {
    /// `config.json`, `tokenizer.json` and `tokenizer_config.json`. Every byte is a token, and so
    /// is each of `words` and of our own.
    pub(crate) fn files(&self, words: &[String]) -> [Value; 3] {
        let mut bytes: Vec<char> = ByteLevel::alphabet().into_iter().collect();
        bytes.sort_unstable();
        let vocabulary: Map<_, _> =
            bytes.iter().zip(0..).map(|(byte, id)| (byte.to_string(), json!(id))).collect();
        let mut added = vec![END];
        // The decoder reads other letters as byte codes, so words with them stay spelled out.
        for word in words.iter().chain(&self.words).filter(|word| word.len() > 1 && word.is_ascii())
        {
            if !added.contains(&word.as_str()) {
                added.push(word);
            }
        }
        let config = json!({
            "architectures": ["LlamaForCausalLM"], "model_type": "llama",
            "num_hidden_layers": self.layers, "hidden_size": self.width,
            "num_attention_heads": self.heads, "intermediate_size": self.mlp,
            "vocab_size": bytes.len() + added.len(), "max_position_embeddings": 1 << 15,
            "rms_norm_eps": 1e-6, "rope_theta": self.rope_base, "tie_word_embeddings": false,
            "bos_token_id": null, "eos_token_id": bytes.len(),
        });
        let added = added.iter().zip(bytes.len()..).map(|(word, id)| {
            json!({
                "id": id, "content": word, "special": *word == END,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            })
        });
        let byte_level = json!({
            "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false,
        });
        let tokenizer = json!({
            "version": "1.0", "added_tokens": added.collect::<Vec<_>>(),
            "pre_tokenizer": byte_level, "decoder": byte_level,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        });
        let settings = json!({
            "tokenizer_class": "PreTrainedTokenizerFast", "eos_token": END, "chat_template": TEMPLATE,
        });
        [config, tokenizer, settings]
    }
}

/// A weight's first value. Layers keep the size of their input (std `1/√fan-in`, embeddings 1) and
/// heads start near zero, so the first policy is close to uniform. With the usual std of 0.02
/// everywhere, a model this small learns far more slowly.
pub(crate) fn initial(name: &str, shape: [usize; 2], seed: Seed) -> Vec<f32> {
    let std = match name {
        _ if name.ends_with("norm.weight") => return vec![1.0; shape[0] * shape[1]],
        "model.embed_tokens.weight" => 1.0,
        "lm_head.weight" | "value_head.weight" => 0.01,
        _ => (shape[1] as f32).sqrt().recip(),
    };
    let normal = StandardNormal.sample_iter(seed.named(name).stream());
    normal.take(shape[0] * shape[1]).map(|x: f32| x * std).collect()
}
