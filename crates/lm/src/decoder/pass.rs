//! What one pass over a prefix tree needs beside the weights: each layer's attention mask and rotary
//! table.

use std::sync::Arc;

use core_compute::layers::{Matrix, Plan};
use core_compute::tensor::{DType, Tensor, TensorData};

use super::Decoder;
use crate::models::{LayerConfig, Rope};
use crate::tree::{Node, Tree};
use crate::weights::Weights;

/// One pass: the nodes that are new, and those among them whose final state is wanted.
pub(crate) struct Pass {
    pub(super) first: usize,
    pub(super) tokens: Vec<u32>,
    /// The new nodes, for each layer.
    pub(super) all: Vec<Queries>,
    /// The last layer needs every key and value, but does the rest of its work only here.
    pub(super) wanted: Queries,
    pub(super) wanted_rows: Vec<u32>,
    pub(super) activations: DType,
}

#[derive(Clone)]
pub(super) struct Queries {
    pub turns: Option<Matrix>,
    pub plan: Arc<Plan>,
}

impl Decoder {
    /// Plans a pass over the tree's nodes from `first` on. Layers that attend alike share their part.
    pub(crate) fn pass(
        &self,
        weights: &Weights,
        tree: &Tree,
        first: usize,
        wanted: &[Node],
    ) -> Pass {
        let (like, config) = (&weights.working[self.norm], &self.config);
        let queries = |layer: &LayerConfig, nodes: &[Node]| {
            let positions: Vec<_> = nodes.iter().map(|&n| tree.positions[n as usize]).collect();
            let group = config.shape.heads / config.shape.kv_heads;
            let tiles = tree.tiles(
                nodes,
                Plan::tile_size(like, group, tree.is_chained(nodes)),
                layer.window,
            );
            Queries {
                turns: layer.rope.as_ref().map(|rope| self.turns(rope, weights, &positions)),
                plan: Arc::new(Plan::for_decoder(tiles, like, config.divisor)),
            }
        };
        let (new, mut all) =
            (Vec::from_iter(first as Node..tree.len() as Node), Vec::<Queries>::new());
        for layer in &config.layers {
            let earlier = config.layers.iter().zip(&all).find(|(other, _)| *other == layer);
            all.push(earlier.map_or_else(|| queries(layer, &new), |(_, same)| same.clone()));
        }
        let last = all.len() - 1;
        Pass {
            first,
            tokens: tree.tokens[first..].to_vec(),
            wanted: if wanted == new {
                all[last].clone()
            } else {
                queries(&config.layers[last], wanted)
            },
            all,
            wanted_rows: wanted.iter().map(|node| node - first as Node).collect(),
            activations: weights.activations,
        }
    }

    /// A row for each position, with the cosines and sines of its rotation.
    pub(crate) fn turns(&self, rope: &Rope, weights: &Weights, positions: &[u32]) -> Matrix {
        let shape = [positions.len(), self.config.shape.head];
        Tensor::from_data(TensorData::new(rope.turns(positions), shape), &weights.device)
    }
}
