//! Which rows meet which in attention, as a GPU reads it.
//!
//! A tile has up to 32 consecutive rows, its owners, and an entry for each row of the other side
//! that any of them meets, with a bit for each owner that does. Queries own the tiles of the forward
//! pass. Keys own those that give their gradients, so that no two cubes write to one row.

use cubecl::prelude::*;

use crate::batch::Tile;
use crate::gpu::buffer::Buffer;

const OWNERS: usize = u32::BITS as usize;

/// Four words for each tile: its first owner, how many it has, and the span of its entries. Then
/// the entries, of a row and its bits each.
pub struct Sight {
    words: Buffer,
    pub(super) tiles: usize,
    /// The most that a tile has room for: 32, or 1 if none has more.
    pub(super) owners: usize,
}

impl Sight {
    /// The keys that each query sees.
    pub fn of_queries(client: &Client, tiles: &[Tile]) -> Self {
        let entries = |tile: &Tile| (tile.queries.start, tile.queries.len(), tile.keys.len());
        let pairs = tiles.iter().flat_map(|tile| tile.keys.iter().zip(&tile.seen_by));
        Self::new(client, tiles.iter().map(entries), pairs.map(|(&key, &bits)| [key, bits]))
    }

    /// The queries that see each of so many keys.
    pub fn of_keys(client: &Client, tiles: &[Tile], keys: usize) -> Self {
        let lists = transposed(tiles, keys);
        let starts = (0..keys).step_by(OWNERS);
        let heads =
            lists.iter().zip(starts).map(|(list, at)| (at, OWNERS.min(keys - at), list.len()));
        Self::new(client, heads, lists.iter().flatten().copied())
    }

    fn new(
        client: &Client,
        heads: impl ExactSizeIterator<Item = (usize, usize, usize)>,
        entries: impl Iterator<Item = [u32; 2]>,
    ) -> Self {
        let (tiles, mut words, mut most) = (heads.len(), Vec::new(), 0);
        let mut end = 4 * tiles;
        for (first, owners, entries) in heads {
            words.extend([first, owners, end, end + 2 * entries].map(|word| word as u32));
            (end, most) = (end + 2 * entries, most.max(owners));
        }
        words.reserve(end - words.len());
        entries.for_each(|entry| words.extend(entry));
        let owners = if most > 1 { OWNERS } else { 1 };
        Self { words: Buffer::owning(client, words), tiles, owners }
    }

    pub(super) fn arg(&self) -> BufferArg {
        self.words.arg()
    }
}

/// For each 32 keys, every query that sees one of them, with a bit for each that it sees.
fn transposed(tiles: &[Tile], keys: usize) -> Vec<Vec<[u32; 2]>> {
    let mut lists = vec![Vec::new(); keys.div_ceil(OWNERS)];
    let mut seen = vec![None; lists.len()];
    for tile in tiles {
        let mut touched = Vec::new();
        for (&key, &seen_by) in tile.keys.iter().zip(&tile.seen_by) {
            let (list, bit) = (key as usize / OWNERS, key as usize % OWNERS);
            let words = seen[list].get_or_insert_with(|| {
                touched.push(list);
                [0_u32; OWNERS]
            });
            for (query, word) in words[..tile.queries.len()].iter_mut().enumerate() {
                *word |= (seen_by >> query & 1) << bit;
            }
        }
        for list in touched {
            let pairs = tile.queries.clone().zip(seen[list].take().unwrap_or_default());
            let pairs = pairs.filter(|&(_, bits)| bits != 0);
            lists[list].extend(pairs.map(|(query, bits)| [query as u32, bits]));
        }
    }
    lists
}
