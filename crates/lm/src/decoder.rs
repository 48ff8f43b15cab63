//! The Llama and Qwen forward pass, over the nodes of a prefix tree.
//!
//! The layers name their weights by number, so that one description serves the master weights,
//! their bf16 copies and the tracked ones of a training pass.

use std::sync::Arc;

use core_compute::layers::decoder::{self, Linear};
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
    first: usize,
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
            let size = Plan::tile_size(like, shape.heads / shape.kv_heads, tree.is_chained(nodes));
            let plan = Arc::new(Plan::new(tree.tiles(nodes, size)));
            Queries { turns: self.turns(weights, &positions), plan }
        };
        let new = Vec::from_iter(first as Node..tree.len() as Node);
        let all = queries(&new);
        Pass {
            first,
            tokens: tree.tokens[first..].to_vec(),
            wanted: if wanted == new { all.clone() } else { queries(wanted) },
            all,
            wanted_rows: wanted.iter().map(|node| node - first as Node).collect(),
            activations: weights.activations,
        }
    }

    /// A row for each position, with the cosines and sines of its rotation.
    pub(crate) fn turns(&self, weights: &Weights, positions: &[u32]) -> Matrix {
        let shape = [positions.len(), self.config.shape.head];
        Tensor::from_data(
            TensorData::new(self.config.rope.turns(positions), shape),
            &weights.device,
        )
    }

    /// The weights as a GPU's decoding step takes them: with any adapter merged in, and with the
    /// projections that share an input stacked. Those are copies.
    pub(crate) fn stacked(&self, w: &[Matrix], value_head: Option<Id>) -> decoder::Decoder<Matrix> {
        let own = |id: Id| w[id].clone();
        let stack = |parts: &[Projection]| Linear {
            weight: stacked_rows(parts.iter().map(|part| part.merged(w)).collect()),
            bias: parts
                .iter()
                .map(|part| part.bias.map(own))
                .collect::<Option<_>>()
                .map(|row| Matrix::cat(row, 1)),
        };
        let layer = |layer: &Layer| decoder::Layer {
            norms: [layer.input_layernorm, layer.post_attention_layernorm].map(own),
            head_norms: layer.q_norm.zip(layer.k_norm).map(|(q, k)| [q, k].map(own)),
            projections: [0..3, 3..4, 4..6, 6..7].map(|parts| stack(&layer.projections[parts])),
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
            Some(cache) => cache.append(pass.first, [k, v]),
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
