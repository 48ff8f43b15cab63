//! The Llama and Qwen forward pass, over the nodes of a prefix tree.
//!
//! The layers name their weights by number, so that one description serves the master weights,
//! their bf16 copies and the tracked ones of a training pass.

use std::sync::Arc;

use core_compute::layers::{self, Matrix, Plan, attention, rms_norm, rope, swiglu};
use core_compute::tensor::{DType, Tensor, TensorData};

use crate::Error;
use crate::cache::LayerCache;
use crate::config::Config;
use crate::projection::{Declare, Projection};
use crate::tree::{Node, Tree};
use crate::weights::{Id, Weights};

#[derive(Clone)]
pub(crate) struct Layer {
    input_layernorm: Id,
    post_attention_layernorm: Id,
    q_norm: Option<Id>,
    k_norm: Option<Id>,
    /// In the order of `Shape::projections`.
    pub projections: Vec<Projection>,
}

#[derive(Clone)]
pub(crate) struct Decoder {
    embed_tokens: Id,
    pub layers: Vec<Layer>,
    norm: Id,
    pub lm_head: Id,
    config: Config,
}

/// One pass: the nodes that are new, and those among them whose final state is wanted.
pub(crate) struct Pass {
    tokens: Vec<u32>,
    all: Queries,
    /// The last layer needs every key and value, but does the rest of its work only here.
    wanted: Queries,
    wanted_rows: Vec<u32>,
    activations: DType,
}

#[derive(Clone)]
struct Queries {
    turns: Matrix,
    plan: Arc<Plan>,
}

impl Decoder {
    pub(crate) fn new(config: &Config, mut declare: impl Declare) -> Result<Self, Error> {
        let shape = config.shape;
        let (table, row) = ([shape.vocabulary, shape.width], [1, shape.width]);
        let embed_tokens = declare("model.embed_tokens.weight".into(), table)?;
        let mut layers = Vec::new();
        for index in 0..shape.layers {
            let mut projections = Vec::new();
            for ((part, size), biased) in shape.projections().into_iter().zip(config.biases) {
                let name = format!("model.layers.{index}.{part}");
                projections.push(Projection::new(name, size, biased, &mut declare)?);
            }
            let mut norm =
                |part, size| declare(format!("model.layers.{index}.{part}.weight"), size);
            let mut head_norm = |part| config.head_norm.then(|| norm(part, [1, shape.head]));
            layers.push(Layer {
                q_norm: head_norm("self_attn.q_norm").transpose()?,
                k_norm: head_norm("self_attn.k_norm").transpose()?,
                input_layernorm: norm("input_layernorm", row)?,
                post_attention_layernorm: norm("post_attention_layernorm", row)?,
                projections,
            });
        }
        let norm = declare("model.norm.weight".into(), row)?;
        let lm_head =
            if shape.tied { embed_tokens } else { declare("lm_head.weight".into(), table)? };
        Ok(Self { embed_tokens, layers, norm, lm_head, config: config.clone() })
    }

    /// Plans a pass over the tree's nodes from `first` on.
    pub(crate) fn pass(
        &self,
        weights: &Weights,
        tree: &Tree,
        first: usize,
        wanted: &[Node],
    ) -> Pass {
        let (like, shape) = (&weights.working[self.norm], self.config.shape);
        let queries = |nodes: &[Node]| {
            let positions: Vec<_> = nodes.iter().map(|&n| tree.positions[n as usize]).collect();
            let turns =
                TensorData::new(self.config.rope.turns(&positions), [nodes.len(), shape.head]);
            let size = Plan::tile_size(like, shape.heads / shape.kv_heads, tree.is_chained(nodes));
            let plan = Arc::new(Plan::new(tree.tiles(nodes, size)));
            Queries { turns: Tensor::from_data(turns, &weights.device), plan }
        };
        let new = Vec::from_iter(first as Node..tree.len() as Node);
        let all = queries(&new);
        Pass {
            tokens: tree.tokens[first..].to_vec(),
            wanted: if wanted == new { all.clone() } else { queries(wanted) },
            all,
            wanted_rows: wanted.iter().map(|node| node - first as Node).collect(),
            activations: weights.activations,
        }
    }

    /// The final states of the wanted nodes. Training passes no caches.
    pub(crate) fn forward(&self, w: &[Matrix], pass: &Pass, caches: &mut [LayerCache]) -> Matrix {
        let layer = |x, index| self.layer(index, w, x, pass, caches.get_mut(index));
        self.finish(w, (0..self.layers.len()).fold(self.embed(w, pass), layer))
    }

    pub(crate) fn embed(&self, w: &[Matrix], pass: &Pass) -> Matrix {
        layers::rows(w[self.embed_tokens].clone(), &pass.tokens).cast(pass.activations)
    }

    pub(crate) fn finish(&self, w: &[Matrix], x: Matrix) -> Matrix {
        self.normed(w, x, Some(self.norm))
    }

    pub(crate) fn layer(
        &self,
        index: usize,
        w: &[Matrix],
        mut x: Matrix,
        pass: &Pass,
        cache: Option<&mut LayerCache>,
    ) -> Matrix {
        let layer = &self.layers[index];
        let [q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj] =
            std::array::from_fn(|i| &layer.projections[i]);

        let mut h = self.normed(w, x.clone(), Some(layer.input_layernorm));
        let k = rope(self.normed(w, k_proj.apply(w, &h), layer.k_norm), pass.all.turns.clone());
        let v = v_proj.apply(w, &h);
        let [k, v] = match cache {
            Some(cache) => cache.append([k, v]),
            None => [k, v],
        };
        let mut queries = &pass.all;
        if index + 1 == self.layers.len() {
            [x, h] =
                [x, h].map(|rows| layers::rows(rows, &pass.wanted_rows).cast(pass.activations));
            queries = &pass.wanted;
        }
        let q = rope(self.normed(w, q_proj.apply(w, &h), layer.q_norm), queries.turns.clone());
        let x = x + o_proj.apply(w, &attention(q, k, v, self.config.shape.head, &queries.plan));

        let h = self.normed(w, x.clone(), Some(layer.post_attention_layernorm));
        x + down_proj.apply(w, &swiglu(gate_proj.apply(w, &h), up_proj.apply(w, &h)))
    }

    fn normed(&self, w: &[Matrix], x: Matrix, weight: Option<Id>) -> Matrix {
        match weight {
            Some(weight) => rms_norm(x, w[weight].clone(), self.config.epsilon),
            None => x,
        }
    }
}
