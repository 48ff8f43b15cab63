//! The blocks of T5's encoder, or of its decoder.

use std::sync::Arc;

use core_compute::layers::{Activation, Matrix, Plan, RelativeBias, Tile};
use core_compute::layers::{activate, attention, gated, rms_norm};

use super::Config;
use super::position::REACH;
use crate::Error;
use crate::projection::{Declare, Projection};
use crate::weights::Id;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    SelfAttention,
    /// Attends to the encoder's final states.
    CrossAttention,
    Mlp,
}

/// Adds a function of the normed stream to the stream.
#[derive(Clone)]
struct Layer {
    kind: Kind,
    layer_norm: Id,
    /// `q`, `k`, `v`, `o`; or `wi`, `wo`; or `wi_0`, `wi_1`, `wo`.
    projections: Vec<Projection>,
}

#[derive(Clone)]
pub(super) struct Stack {
    layers: Vec<Layer>,
    final_layer_norm: Id,
    /// The first block's relative bias, which all blocks use.
    bias: Arc<[f32]>,
    config: Config,
}

/// The encoder's final states, and which of them each of the decoder's rows sees.
pub(super) type Memory<'a> = (&'a Matrix, &'a Arc<Plan>);

impl Stack {
    /// `side` is `encoder` or `decoder`.
    pub(super) fn new(
        side: &str,
        config: Config,
        bias: Arc<[f32]>,
        declare: &mut impl Declare,
    ) -> Result<Self, Error> {
        use Kind::{CrossAttention, Mlp, SelfAttention};
        let (shape, width) = (config.shape, config.shape.width);
        let (blocks, kinds) = match side {
            "encoder" => (shape.layers, &[SelfAttention, Mlp][..]),
            _ => (config.decoder_layers, &[SelfAttention, CrossAttention, Mlp][..]),
        };
        let mut layers = Vec::new();
        for block in 0..blocks {
            for (index, &kind) in kinds.iter().enumerate() {
                let (module, inward, outward) = match kind {
                    SelfAttention => ("SelfAttention", &["q", "k", "v"][..], "o"),
                    CrossAttention => ("EncDecAttention", &["q", "k", "v"][..], "o"),
                    Mlp if config.gated => ("DenseReluDense", &["wi_0", "wi_1"][..], "wo"),
                    Mlp => ("DenseReluDense", &["wi"][..], "wo"),
                };
                let inner = if kind == Mlp { shape.mlp } else { shape.heads * shape.head };
                let name = format!("{side}.block.{block}.layer.{index}");
                let parts = inward.iter().map(|&part| (part, [inner, width]));
                let projections = parts.chain([(outward, [width, inner])]).map(|(part, shape)| {
                    Projection::new(format!("{name}.{module}.{part}"), shape, false, declare)
                });
                let projections = projections.collect::<Result<_, _>>()?;
                let layer_norm = declare(format!("{name}.layer_norm.weight"), [1, width])?;
                layers.push(Layer { kind, layer_norm, projections });
            }
        }
        let final_layer_norm = declare(format!("{side}.final_layer_norm.weight"), [1, width])?;
        Ok(Self { layers, final_layer_norm, bias, config })
    }

    pub(super) fn projections(&mut self) -> impl Iterator<Item = &mut Projection> {
        self.layers.iter_mut().flat_map(|layer| &mut layer.projections)
    }

    pub(super) fn queries_and_values(&self) -> impl Iterator<Item = &Projection> {
        let attending = self.layers.iter().filter(|layer| layer.kind != Kind::Mlp);
        attending.flat_map(|layer| [&layer.projections[0], &layer.projections[2]])
    }

    /// The final states of `x`, whose rows lie at `positions` and see each other as `tiles` say.
    pub(super) fn forward(
        &self,
        w: &[Matrix],
        mut x: Matrix,
        (tiles, positions): (Vec<Tile>, &[u32]),
        memory: Option<Memory>,
    ) -> Matrix {
        let (table, positions) = (Arc::clone(&self.bias), positions.to_vec());
        let bias = RelativeBias { table, reach: REACH, positions };
        let plan = Arc::new(Plan::unscaled(tiles, Some(bias)));
        let normed = |x, weight: Id| rms_norm(x, w[weight].clone(), self.config.epsilon);
        for Layer { kind, layer_norm, projections } in &self.layers {
            let h = normed(x.clone(), *layer_norm);
            let part = |index: usize, x| projections[index].apply(w, x);
            let inner = match kind {
                Kind::Mlp if self.config.gated => {
                    gated(part(0, &h), part(1, &h), Activation::GeluTanh)
                }
                Kind::Mlp => activate(part(0, &h), Activation::Relu),
                _ => {
                    let across = memory.filter(|_| *kind == Kind::CrossAttention);
                    let ((seen, plan), head) =
                        (across.unwrap_or((&h, &plan)), self.config.shape.head);
                    attention(part(0, &h), part(1, seen), part(2, seen), head, plan)
                }
            };
            x = part(projections.len() - 1, &inner) + x;
        }
        normed(x, self.final_layer_norm)
    }
}
