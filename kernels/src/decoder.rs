//! What a GPU's decoding step takes: a decoder's weights, and each reply's newest token.

/// `x Wᵀ + b`.
#[derive(Clone)]
pub struct Linear<M> {
    /// `[outputs, inputs]`.
    pub weight: M,
    /// One row.
    pub bias: Option<M>,
}

/// The weights of one layer. Projections that share their input are stacked.
#[derive(Clone)]
pub struct Layer<M> {
    /// RMSNorm's weights before attention, and before the MLP.
    pub norms: [M; 2],
    /// RMSNorm's weights for each head of the queries, and of the keys.
    pub head_norms: Option<[M; 2]>,
    /// Queries, keys and values; attention's output; gate and up; down.
    pub projections: [Linear<M>; 4],
}

/// A decoder, with matrices of type `M`.
#[derive(Clone)]
pub struct Decoder<M> {
    /// A row for each token.
    pub embedding: M,
    /// In order.
    pub layers: Vec<Layer<M>>,
    /// The last RMSNorm's weight.
    pub norm: M,
    /// A row for each token.
    pub output: M,
    /// One row, for a model that gives values.
    pub value_head: Option<M>,
    /// The size of an attention head.
    pub head: usize,
    /// Of every RMSNorm.
    pub epsilon: f32,
}

impl<M> Decoder<M> {
    /// The same decoder, with `convert` applied to each matrix.
    pub fn map<N>(&self, convert: impl Fn(&M) -> N + Copy) -> Decoder<N> {
        let linear = |x: &Linear<M>| Linear {
            weight: convert(&x.weight),
            bias: x.bias.as_ref().map(convert),
        };
        let layer = |layer: &Layer<M>| Layer {
            norms: layer.norms.each_ref().map(convert),
            head_norms: layer.head_norms.as_ref().map(|norms| norms.each_ref().map(convert)),
            projections: layer.projections.each_ref().map(linear),
        };
        Decoder {
            embedding: convert(&self.embedding),
            layers: self.layers.iter().map(layer).collect(),
            norm: convert(&self.norm),
            output: convert(&self.output),
            value_head: self.value_head.as_ref().map(convert),
            head: self.head,
            epsilon: self.epsilon,
        }
    }
}

/// What one slot does in a step. The default is an idle slot, which cannot be used again.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    /// The newest token.
    pub token: u32,
    /// Its place in its context.
    pub position: u32,
    /// Its row in the cache.
    pub row: u32,
    /// Whether this slot fills that row. Of several that share one, only one does.
    pub writes: bool,
    /// Decides the draw: from 0 up to 1.
    pub uniform: f64,
}
