//! The sizes of a decoder, and their limits.

use core_compute::layers::HEAD_MULTIPLE;

/// The sizes of a decoder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// Decoder layers.
    pub layers: usize,
    /// The residual stream's width.
    pub width: usize,
    /// Query heads.
    pub heads: usize,
    /// Key and value heads.
    pub kv_heads: usize,
    /// The size of a head.
    pub head: usize,
    /// The MLP's inner width.
    pub mlp: usize,
    /// Rows of the embedding.
    pub vocabulary: usize,
    /// The longest context that the model was made for.
    pub positions: usize,
    /// Whether the output matrix is the embedding.
    pub tied: bool,
    /// Those of a mixture of experts.
    pub experts: Option<Experts>,
}

/// The sizes of a mixture of experts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Experts {
    /// In a layer.
    pub count: usize,
    /// Those that each token is sent to.
    pub active: usize,
    /// The inner width of each.
    pub mlp: usize,
    /// The layers that have them in place of one MLP.
    pub layers: usize,
    /// Whether the shares of the active ones are scaled to sum to 1.
    pub renormalise: bool,
}

impl Shape {
    /// The matrices of attention as `(name, [outputs, inputs])`, in the order of a forward pass.
    pub(crate) fn attention(&self) -> [(&'static str, [usize; 2]); 4] {
        let (width, q, kv) = (self.width, self.heads * self.head, self.kv_heads * self.head);
        [
            ("q_proj", [q, width]),
            ("k_proj", [kv, width]),
            ("v_proj", [kv, width]),
            ("o_proj", [width, q]),
        ]
    }

    /// Likewise for an MLP of this inner width.
    pub(crate) fn mlp_of(&self, inner: usize) -> [(&'static str, [usize; 2]); 3] {
        let width = self.width;
        [("gate_proj", [inner, width]), ("up_proj", [inner, width]), ("down_proj", [width, inner])]
    }

    /// The sum of `size` over the matrices of attention and of plain MLPs.
    fn sum_over_dense(&self, size: fn([usize; 2]) -> usize) -> usize {
        let sum =
            |all: &[(_, [usize; 2])]| all.iter().map(|&(_, shape)| size(shape)).sum::<usize>();
        let dense = self.layers - self.experts.map_or(0, |experts| experts.layers);
        self.layers * sum(&self.attention()) + dense * sum(&self.mlp_of(self.mlp))
    }

    /// Weights in the embedding and the output matrix.
    pub fn table_weights(&self) -> usize {
        self.vocabulary * self.width * if self.tied { 1 } else { 2 }
    }

    /// Weights in the model's matrices; norms and biases add a negligible few.
    pub fn weights(&self) -> usize {
        let experts = self.experts.map_or(0, |e| e.layers * e.count * (3 * e.mlp + 1) * self.width);
        self.sum_over_dense(|[outputs, inputs]| outputs * inputs) + experts + self.table_weights()
    }

    /// Weights in a LoRA adapter of this rank on every matrix that can have one.
    pub fn adapter_weights(&self, rank: usize) -> usize {
        rank * self.sum_over_dense(|[outputs, inputs]| outputs + inputs)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let limits = [
            ("the number of layers", self.layers, 1 << 10),
            ("the width", self.width, 1 << 16),
            ("the number of heads", self.heads, 1 << 10),
            ("the number of key heads", self.kv_heads, 1 << 10),
            ("the size of a head", self.head, 1 << 10),
            ("the MLP's width", self.mlp, 1 << 18),
            ("the vocabulary", self.vocabulary, 1 << 21),
        ];
        let of_experts = self.experts.map(|experts| {
            [
                ("the number of experts", experts.count, 1 << 10),
                ("the number of experts for a token", experts.active, experts.count),
                ("an expert's width", experts.mlp, 1 << 18),
            ]
        });
        let mut limits = limits.iter().chain(of_experts.iter().flatten());
        if let Some((name, size, most)) = limits.find(|(_, n, most)| !(1..=*most).contains(n)) {
            return Err(format!("{name} is {size}; it must be from 1 to {most}"));
        }
        if !self.heads.is_multiple_of(self.kv_heads) {
            return Err(format!("{} heads cannot share {} key heads", self.heads, self.kv_heads));
        }
        if !self.head.is_multiple_of(HEAD_MULTIPLE) {
            return Err(format!(
                "a head's size is {}; it must be a multiple of {HEAD_MULTIPLE}",
                self.head
            ));
        }
        Ok(())
    }
}
