//! A decoder as a GPU's recorded decoding step takes it.

use core_compute::layers::decoder::{self, Linear};
use core_compute::layers::{self, Matrix};

use super::mlp::Mlp;
use super::{Decoder, Layer};
use crate::models::Rope;
use crate::projection::Projection;
use crate::weights::Id;

impl Decoder {
    /// The one rope of all the layers, if that step can compute contexts of this length. It knows
    /// Llama's layer, with biases and normalised heads, and would need quantised weights unpacked.
    pub(crate) fn plain_rope(&self, length: usize) -> Option<&Rope> {
        let (config, rope) = (&self.config, &self.config.layers[0].rope);
        let is_plain = config.layers.iter().all(|layer| {
            layer.rope == *rope
                && !layer.has_experts
                && layer.window.is_none_or(|window| length <= window as usize)
        });
        let is_quantised = self.layers[0].attention[0].quantised.is_some();
        rope.as_ref().filter(|_| is_plain && !config.output_norms && !is_quantised)
    }

    /// The weights of such a decoder, with any adapter merged in, and with the projections that share
    /// an input stacked. Those are copies. In bf16 a merged adapter rounds a little differently from
    /// training, which keeps it apart; the loss's ratio corrects for that.
    pub(crate) fn stacked(&self, w: &[Matrix], value_head: Option<Id>) -> decoder::Decoder<Matrix> {
        let (own, dtype) = (|id: Id| w[id].clone(), w[self.norm].dtype());
        let stack = |parts: &[Projection]| Linear {
            weight: stacked_rows(parts.iter().map(|part| part.merged(dtype, own)).collect()),
            bias: parts
                .iter()
                .map(|part| part.bias.map(own))
                .collect::<Option<_>>()
                .map(|row| Matrix::cat(row, 1)),
        };
        let layer = |Layer { input_norms, head_norms, attention, mlp, .. }: &Layer| {
            let Mlp::Dense(mlp) = mlp else { unreachable!("a mixture has no plain rope") };
            decoder::Layer {
                norms: input_norms.map(own),
                head_norms: head_norms.map(|norms| norms.map(own)),
                projections: [&attention[..3], &attention[3..], &mlp[..2], &mlp[2..]].map(stack),
            }
        };
        decoder::Decoder {
            embedding: own(self.embed_tokens),
            layers: self.layers.iter().map(layer).collect(),
            norm: own(self.norm),
            output: own(self.lm_head),
            value_head: value_head.map(own),
            head: self.config.shape.head,
            epsilon: self.config.epsilon,
        }
    }
}

fn stacked_rows(mut parts: Vec<Matrix>) -> Matrix {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let shape = [parts.iter().map(|part| part.dims()[0]).sum(), parts[0].dims()[1]];
    let empty = Matrix::empty(shape, (&parts[0].device(), parts[0].dtype()));
    let append = |(all, first): (Matrix, usize), part: Matrix| {
        let end = first + part.dims()[0];
        (layers::write_rows(all, first, part), end)
    };
    parts.into_iter().fold((empty, 0), append).0
}
