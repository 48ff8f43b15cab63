//! Builds a decoder from its weights.

use core_compute::layers::{self, Bits};
use core_compute::tensor::{DType, TensorData};

use super::{Decoder, Layer, Mlp};
use crate::Error;
use crate::models::Config;
use crate::projection::Projection;
use crate::weights::{Id, Weights};

/// How a decoder's weights are kept.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Storage {
    Trained,
    Frozen,
    /// Frozen, with the projections in so many bits.
    Quantised(Bits),
}

type Read<'a> = dyn Fn(&str, [usize; 2]) -> Result<Vec<f32>, Error> + 'a;

/// Reads a decoder's weights, by their names in a checkpoint.
pub(crate) struct Loader<'a> {
    pub weights: &'a mut Weights,
    pub storage: Storage,
    pub read: &'a Read<'a>,
}

impl Loader<'_> {
    fn weight(&mut self, name: String, shape: [usize; 2]) -> Result<Id, Error> {
        let add = if self.storage == Storage::Trained { Weights::add } else { Weights::add_frozen };
        (self.read)(&name, shape).map(|data| add(self.weights, name, TensorData::new(data, shape)))
    }

    /// Beside quantised layers, a table in f32 would be half of the model, so a CPU keeps it in bf16.
    fn table(&mut self, name: &str, shape: [usize; 2]) -> Result<Id, Error> {
        let id = self.weight(name.into(), shape)?;
        if self.weights.on_cpu && matches!(self.storage, Storage::Quantised(_)) {
            self.weights.working[id].inplace(|w| layers::working(w, DType::BF16));
        }
        Ok(id)
    }

    fn norms(&mut self, layer: &str, names: [&str; 2], width: usize) -> Result<[Id; 2], Error> {
        let [first, second] =
            names.map(|name| self.weight(format!("{layer}.{name}.weight"), [1, width]));
        Ok([first?, second?])
    }

    fn projections<const N: usize>(
        &mut self,
        module: &str,
        parts: [(&str, [usize; 2]); N],
        biases: [bool; N],
    ) -> Result<[Projection; N], Error> {
        let mut all = Vec::new();
        for ((part, shape), biased) in parts.into_iter().zip(biases) {
            let quantised = match self.storage {
                Storage::Quantised(bits) => Some(self.weights.quantised(shape, bits)),
                _ => None,
            };
            let declare =
                &mut |name: String, shape| match quantised.filter(|_| name.ends_with(".weight")) {
                    Some(form) => (self.read)(&name, shape)
                        .map(|data| self.weights.add_packed(name, &data, form)),
                    None => self.weight(name, shape),
                };
            all.push(Projection {
                quantised,
                ..Projection::new(format!("{module}.{part}"), shape, biased, declare)?
            });
        }
        Ok(std::array::from_fn(|index| all[index].clone()))
    }

    fn layer(&mut self, config: &Config, index: usize) -> Result<Layer, Error> {
        let (name, shape) = (&format!("model.layers.{index}"), config.shape);
        let attention = self.projections(
            &format!("{name}.self_attn"),
            shape.attention(),
            config.attention_biases,
        )?;
        let mut gated = |module: &str, inner| {
            self.projections(&format!("{name}.{module}"), shape.mlp_of(inner), [config.mlp_bias; 3])
        };
        let mlp = match shape.experts.filter(|_| config.layers[index].has_experts) {
            None => Mlp::Dense(gated("mlp", shape.mlp)?.into()),
            Some(sizes) => {
                let experts = (0..sizes.count)
                    .map(|expert| gated(&format!("mlp.experts.{expert}"), sizes.mlp));
                let experts = experts.collect::<Result<_, _>>()?;
                let router =
                    self.weight(format!("{name}.mlp.gate.weight"), [sizes.count, shape.width])?;
                Mlp::Mixture { router, experts, sizes }
            }
        };
        let heads = ["self_attn.q_norm", "self_attn.k_norm"];
        let head_norms =
            config.head_norm.then(|| self.norms(name, heads, shape.head)).transpose()?;
        let before_mlp = if config.output_norms {
            "pre_feedforward_layernorm"
        } else {
            "post_attention_layernorm"
        };
        let input_norms = self.norms(name, ["input_layernorm", before_mlp], shape.width)?;
        let outputs = ["post_attention_layernorm", "post_feedforward_layernorm"];
        let output_norms =
            config.output_norms.then(|| self.norms(name, outputs, shape.width)).transpose()?;
        Ok(Layer { input_norms, output_norms, head_norms, attention, mlp })
    }
}

impl Decoder {
    pub(crate) fn new(config: &Config, mut loader: Loader) -> Result<Self, Error> {
        let (shape, table) = (config.shape, [config.shape.vocabulary, config.shape.width]);
        let embed_tokens = loader.table("model.embed_tokens.weight", table)?;
        let layers =
            (0..shape.layers).map(|index| loader.layer(config, index)).collect::<Result<_, _>>()?;
        let norm = loader.weight("model.norm.weight".into(), [1, shape.width])?;
        let lm_head =
            if shape.tied { embed_tokens } else { loader.table("lm_head.weight", table)? };
        Ok(Self { embed_tokens, layers, norm, lm_head, config: config.clone() })
    }
}
