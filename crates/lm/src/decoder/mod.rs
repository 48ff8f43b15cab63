//! The forward pass of every family of decoders, over the nodes of a prefix tree.
//!
//! The layers name their weights by number, so that one description serves the master weights,
//! their bf16 copies and the tracked ones of a training pass.

mod load;
mod mlp;
mod pass;
mod stacked;

use core_compute::layers::{self, Matrix, attention, rms_norm, rope};
pub(crate) use load::{Loader, Storage};
use mlp::Mlp;
pub(crate) use pass::Pass;
use pass::Queries;

use crate::Error;
use crate::cache::LayerCache;
use crate::models::Config;
use crate::projection::Projection;
use crate::weights::Id;

#[derive(Clone)]
pub(crate) struct Layer {
    /// Before attention, and before the MLP.
    input_norms: [Id; 2],
    /// After each.
    output_norms: Option<[Id; 2]>,
    /// Of the queries, and of the keys.
    head_norms: Option<[Id; 2]>,
    /// In the order of `Shape::attention`.
    attention: [Projection; 4],
    mlp: Mlp,
}

#[derive(Clone)]
pub(crate) struct Decoder {
    embed_tokens: Id,
    pub layers: Vec<Layer>,
    norm: Id,
    pub lm_head: Id,
    config: Config,
}

impl Decoder {
    /// Every projection, those of experts included.
    pub(crate) fn projections(&self) -> impl Iterator<Item = &Projection> {
        self.layers.iter().flat_map(|layer| {
            layer.attention.iter().chain(match &layer.mlp {
                Mlp::Dense(mlp) => &mlp[..],
                Mlp::Mixture { experts, .. } => experts.as_flattened(),
            })
        })
    }

    /// The projections that can take an adapter. Experts cannot, since transformers fuses their
    /// matrices, and peft could then not load it.
    pub(crate) fn adaptable(&self) -> impl Iterator<Item = &Projection> {
        self.projections().filter(|projection| !projection.name.contains(".experts."))
    }

    pub(crate) fn adaptable_mut(&mut self) -> impl Iterator<Item = &mut Projection> {
        self.layers.iter_mut().flat_map(|layer| {
            let mlp = if let Mlp::Dense(mlp) = &mut layer.mlp { &mut mlp[..] } else { &mut [] };
            layer.attention.iter_mut().chain(mlp)
        })
    }

    /// The final states of the wanted nodes. Training passes no caches.
    pub(crate) fn forward(
        &self,
        w: &[Matrix],
        pass: &Pass,
        caches: &mut [LayerCache],
    ) -> Result<Matrix, Error> {
        let layer = |x, index| self.layer(index, w, x, pass, caches.get_mut(index));
        Ok(self.finish(w, (0..self.layers.len()).try_fold(self.embed(w, pass), layer)?))
    }

    pub(crate) fn embed(&self, w: &[Matrix], pass: &Pass) -> Matrix {
        let x = layers::rows(w[self.embed_tokens].clone(), &pass.tokens).cast(pass.activations);
        self.config.embedding_scale.into_iter().fold(x, |x, scale| x * scale)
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
    ) -> Result<Matrix, Error> {
        let (layer, mut queries) = (&self.layers[index], &pass.all[index]);
        let [q_proj, k_proj, v_proj, o_proj] = &layer.attention;
        let each = |norms: Option<[Id; 2]>| norms.map_or([None; 2], |norms| norms.map(Some));
        let [[before_attention, before_mlp], [after_attention, after_mlp], [q_norm, k_norm]] =
            [Some(layer.input_norms), layer.output_norms, layer.head_norms].map(each);
        let rotated = |x, Queries { turns, .. }: &Queries| turns.iter().cloned().fold(x, rope);

        let mut h = self.normed(w, x.clone(), before_attention);
        let k = rotated(self.normed(w, k_proj.apply(w, &h), k_norm), queries);
        let v = v_proj.apply(w, &h);
        let [k, v] = match cache {
            Some(cache) => cache.append(pass.first, [k, v]),
            None => [k, v],
        };
        if index + 1 == self.layers.len() {
            [x, h] =
                [x, h].map(|rows| layers::rows(rows, &pass.wanted_rows).cast(pass.activations));
            queries = &pass.wanted;
        }
        let q = rotated(self.normed(w, q_proj.apply(w, &h), q_norm), queries);
        let attended = o_proj.apply(w, &attention(q, k, v, self.config.shape.head, &queries.plan));
        let x = x + self.normed(w, attended, after_attention);

        let h = self.normed(w, x.clone(), before_mlp);
        Ok(x + self.normed(w, layer.mlp.apply(w, &h, self.config.activation)?, after_mlp))
    }

    fn normed(&self, w: &[Matrix], x: Matrix, weight: Option<Id>) -> Matrix {
        let Some(weight) = weight.map(|id| w[id].clone()) else { return x };
        let weight = if self.config.centred_norms { weight.cast(x.dtype()) + 1.0 } else { weight };
        rms_norm(x, weight, self.config.epsilon)
    }
}
