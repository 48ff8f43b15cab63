//! An encoder's sizes, from `config.json`, and what its checkpoint calls each part.

use core_compute::layers::Activation;
use serde::Deserialize;
use serde_json::Value;

use crate::Shape;
use crate::lora::HEAD;

/// BERT and DistilBERT compute the same, under other names.
pub(super) struct Names {
    /// Before every name but the head's. Checkpoints of the bare encoder leave it out.
    pub prefix: &'static str,
    pub layers: &'static str,
    /// Query, key, value, attention output, and the MLP's two.
    pub projections: [&'static str; 6],
    /// After the attention, and after the MLP.
    pub norms: [&'static str; 2],
    /// The layers that peft keeps whole.
    pub head: &'static [&'static str],
}

const BERT: Names = Names {
    prefix: "bert.",
    layers: "encoder.layer",
    projections: [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "intermediate.dense",
        "output.dense",
    ],
    norms: ["attention.output.LayerNorm", "output.LayerNorm"],
    head: &[HEAD[1]],
};

const DISTILBERT: Names = Names {
    prefix: "distilbert.",
    layers: "transformer.layer",
    projections: [
        "attention.q_lin",
        "attention.k_lin",
        "attention.v_lin",
        "attention.out_lin",
        "ffn.lin1",
        "ffn.lin2",
    ],
    norms: ["sa_layer_norm", "output_layer_norm"],
    head: &HEAD,
};

#[derive(Clone, Copy)]
pub(crate) struct Config {
    pub(super) shape: Shape,
    pub(super) names: &'static Names,
    /// DistilBERT has no token types and no pooler.
    pub(super) distilled: bool,
    pub(super) token_types: usize,
    pub(super) epsilon: f32,
    pub(super) activation: Activation,
    /// Whether a `classifier` in the checkpoint is for whole texts, and not for tokens or choices.
    pub(super) classifies: bool,
}

#[derive(Deserialize)]
struct Sizes {
    num_hidden_layers: usize,
    hidden_size: usize,
    num_attention_heads: usize,
    intermediate_size: usize,
}

#[derive(Deserialize)]
struct DistilledSizes {
    n_layers: usize,
    dim: usize,
    n_heads: usize,
    hidden_dim: usize,
}

#[derive(Deserialize)]
struct Tables {
    vocab_size: usize,
    max_position_embeddings: usize,
    type_vocab_size: Option<usize>,
    layer_norm_eps: Option<f32>,
}

impl Config {
    pub(crate) fn parse(json: &Value) -> Result<Self, String> {
        let distilled = match json["model_type"].as_str().unwrap_or("(no model_type)") {
            "bert" => false,
            "distilbert" => true,
            other => return Err(format!("`{other}` is not supported; use a bert or a distilbert")),
        };
        let refuse = |what: String| Err(format!("{what} is not supported; use a model without it"));
        if let Some(kind) = json["position_embedding_type"].as_str().filter(|&it| it != "absolute")
        {
            return refuse(format!("position_embedding_type = `{kind}`"));
        }
        if json["is_decoder"] == true {
            return refuse("is_decoder".into());
        }
        if !json["quantization_config"].is_null() {
            return refuse("quantization_config".into());
        }
        let activation = match json[if distilled { "activation" } else { "hidden_act" }].as_str() {
            None | Some("gelu") => Activation::Gelu,
            Some("gelu_new" | "gelu_pytorch_tanh") => Activation::GeluTanh,
            Some("relu") => Activation::Relu,
            Some(other) => return refuse(format!("the activation `{other}`")),
        };
        let sizes = if distilled {
            DistilledSizes::deserialize(json).map(|s| [s.n_layers, s.dim, s.n_heads, s.hidden_dim])
        } else {
            Sizes::deserialize(json).map(|s| {
                [s.num_hidden_layers, s.hidden_size, s.num_attention_heads, s.intermediate_size]
            })
        };
        let [layers, width, heads, mlp] = sizes.map_err(|error| error.to_string())?;
        let tables = Tables::deserialize(json).map_err(|error| error.to_string())?;
        let (vocabulary, positions) = (tables.vocab_size, tables.max_position_embeddings);
        let (head, kv_heads, tied) = (width / heads.max(1), heads, false);
        let shape = Shape {
            layers,
            width,
            heads,
            kv_heads,
            head,
            mlp,
            vocabulary,
            positions,
            tied,
            experts: None,
        };
        shape.check()?;
        let token_types = tables.type_vocab_size.unwrap_or(2);
        if head * heads != width || positions < 2 || token_types == 0 {
            return Err("the heads must divide the width, and the tables cannot be empty".into());
        }
        let class = json["architectures"][0].as_str();
        Ok(Self {
            shape,
            names: if distilled { &DISTILBERT } else { &BERT },
            distilled,
            token_types,
            epsilon: tables.layer_norm_eps.filter(|_| !distilled).unwrap_or(1e-12),
            activation,
            classifies: class.is_none_or(|class| class.ends_with("ForSequenceClassification")),
        })
    }
}
