//! Sequences laid end to end as the rows of one matrix, so that nothing is padded.

use std::ops::Range;

use core_compute::layers::Tile;

/// Tokens in a pass: enough to spread the cost of reading the weights, and few enough that a
/// layer's activations stay in the cache.
const TOKENS: usize = 1024;

/// Cuts `items` into runs of about a pass. An item that is larger than one is a run by itself.
pub(crate) fn batches<T>(
    mut items: &[T],
    size: impl Fn(&T) -> usize,
) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let fitting = items.iter().take_while(|item| {
            total += size(item);
            total <= TOKENS
        });
        items.split_off(..fitting.count().max(1))
    })
}

#[derive(Default)]
pub(crate) struct Packed {
    pub tokens: Vec<u32>,
    pub positions: Vec<u32>,
    /// The rows of each sequence.
    pub spans: Vec<Range<usize>>,
}

impl Packed {
    pub(crate) fn new<'a>(sequences: impl IntoIterator<Item = &'a Vec<u32>>) -> Self {
        let mut packed = Self::default();
        for sequence in sequences {
            packed.spans.push(packed.tokens.len()..packed.tokens.len() + sequence.len());
            packed.tokens.extend(sequence);
            packed.positions.extend(0..sequence.len() as u32);
        }
        packed
    }

    /// Lets each run of `queries` see the whole of its sequence, `size` queries to a tile.
    pub(crate) fn tiles(&self, queries: &[Range<usize>], size: usize) -> Vec<Tile> {
        let tiles = queries.iter().zip(&self.spans).flat_map(|(queries, keys)| {
            queries.clone().step_by(size).map(move |first| Tile {
                queries: first..queries.end.min(first + size),
                keys: (keys.start as u32..keys.end as u32).collect(),
                seen_by: vec![u32::MAX; keys.len()],
            })
        });
        tiles.collect()
    }
}
