//! Which keys each query sees, and how they are scored. Built once for a pass.

use std::sync::OnceLock;

use burn::tensor::{Bool, DType, Device, Int, Tensor, TensorData};
pub use kernels::cpu::layers::attention::RelativeBias;
#[cfg(feature = "gpu")]
use kernels::gpu::layers::sight::Sight;

use super::{Matrix, Tile, host, indices};

/// Tiles that cover the queries in order.
#[derive(Default)]
pub struct Plan {
    pub(super) tiles: Vec<Tile>,
    /// Of the scores, if not `√head`.
    divisor: Option<f32>,
    pub(super) bias: Option<RelativeBias>,
    /// Whether a CPU's products have bf16 factors.
    pub(super) in_bf16: bool,
    padded: OnceLock<Padded>,
    /// Of the queries and of the keys, once a GPU has needed them.
    #[cfg(feature = "gpu")]
    pub(super) sights: [OnceLock<Sight>; 2],
}

/// The tiles at one size, as a batch for burn's own operations.
pub(super) struct Padded {
    /// `[tiles · most queries]` rows of `q`, and `[tiles · most keys]` rows of `k`.
    pub queries: Tensor<1, Int>,
    pub keys: Tensor<1, Int>,
    /// `[tiles, 1, 1, most queries, most keys]`, true where a query may not look.
    pub hidden: Tensor<5, Bool>,
    /// Where each real query lies among the padded ones.
    pub real: Tensor<1, Int>,
    /// `[tiles, heads, most queries, most keys]`.
    pub bias: Option<Tensor<4>>,
}

impl Plan {
    /// Every query must see at least one key.
    pub fn new(tiles: Vec<Tile>) -> Self {
        Self { tiles, ..Self::default() }
    }

    /// As T5 attends: scores are not divided by `√head`, and may have a bias.
    pub fn unscaled(tiles: Vec<Tile>, bias: Option<RelativeBias>) -> Self {
        Self { bias, divisor: Some(1.0), ..Self::new(tiles) }
    }

    /// As a decoder with weights `like` this one attends. Scores are divided by `divisor`.
    pub fn for_decoder(tiles: Vec<Tile>, like: &Matrix, divisor: f32) -> Self {
        Self { divisor: Some(divisor), in_bf16: like.dtype() == DType::BF16, ..Self::new(tiles) }
    }

    pub(super) fn divisor(&self, head: usize) -> f32 {
        self.divisor.unwrap_or((head as f32).sqrt())
    }

    /// The best number of queries in a tile, for weights like `x` and `group` query heads to a
    /// key head. The CPU fills one 16-lane vector or, in bf16, one for each head of the
    /// group. On a GPU every query of a tile waits for all the
    /// tile's keys, so `neighbours` says whether consecutive queries see much the same ones.
    pub fn tile_size(x: &Matrix, group: usize, neighbours: bool) -> usize {
        match (host::is_host(x), neighbours) {
            (true, true) if x.dtype() == DType::BF16 => 16,
            (true, _) => (16 / group).max(1),
            (false, true) => u32::BITS as usize,
            (false, false) => 1,
        }
    }

    pub(super) fn padded(&self, device: &Device) -> &Padded {
        self.padded.get_or_init(|| {
            let most = |len: fn(&Tile) -> usize| self.tiles.iter().map(len).max().unwrap_or(0);
            let (height, width) = (most(|tile| tile.queries.len()), most(|tile| tile.keys.len()));
            let (mut queries, mut keys, mut hidden, mut real) = (vec![], vec![], vec![], vec![]);
            for tile in &self.tiles {
                real.extend((queries.len() as u32..).take(tile.queries.len()));
                // Padding repeats the last query, and adds keys that nobody sees.
                for query in (0..height).map(|i| i.min(tile.queries.len() - 1)) {
                    queries.push((tile.queries.start + query) as u32);
                    let unseen = |key| tile.seen_by.get(key).is_none_or(|by| by >> query & 1 == 0);
                    hidden.extend((0..width).map(unseen));
                }
                keys.extend((0..width).map(|key| *tile.keys.get(key).unwrap_or(&tile.keys[0])));
            }
            let hidden = TensorData::new(hidden, [self.tiles.len(), 1, 1, height, width]);
            let bias = self.bias.as_ref().map(|bias| {
                let heads = bias.table.len() / (2 * bias.reach + 1);
                let mut all = Vec::with_capacity(queries.len() * heads * width);
                for (queries, keys) in queries.chunks(height).zip(keys.chunks(width)) {
                    for (head, &q) in (0..heads).flat_map(|h| queries.iter().map(move |q| (h, q))) {
                        all.extend(
                            keys.iter().map(|&k| bias.between(head, q as usize, k as usize)),
                        );
                    }
                }
                let shape = [self.tiles.len(), heads, height, width];
                Tensor::from_data(TensorData::new(all, shape), device)
            });
            Padded {
                bias,
                queries: indices(queries, device),
                keys: indices(keys, device),
                hidden: Tensor::from_data(hidden, device),
                real: indices(real, device),
            }
        })
    }
}
