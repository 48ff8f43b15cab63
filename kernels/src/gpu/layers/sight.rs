//! Which rows meet which in attention, as a GPU reads it.
//!
//! A tile has up to 32 consecutive rows, its owners, and an entry for each row of the other side
//! that any of them meets, with a bit for each owner that does. Queries own the tiles of the forward
//! pass. Keys own those that give their gradients, so that no two cubes write to one row. A shared
//! prompt's keys meet every query, so their entries are dealt to several tiles, whose parts are summed.

use cubecl::prelude::*;

use super::each_vector;
use crate::batch::Tile;
use crate::cpu::layers::attention::RelativeBias;
use crate::gpu::buffer::Buffer;
use crate::gpu::matrix::{F32, Matrix, lanes, own_vector, read, write};

pub(in crate::gpu) const OWNERS: usize = u32::BITS as usize;

/// A run of keys gets a tile for so many entries, or for more if there would be thousands of tiles.
const ENTRIES: usize = 1024;

/// Four words for each tile: its first owner, how many it has, and the span of its entries. Then
/// the entries, of a row and its bits each. A sight of keys ends with the first tile of each run of
/// 32 keys, and the number of tiles.
pub struct Sight {
    pub(in crate::gpu) words: Buffer,
    pub(in crate::gpu) tiles: usize,
    /// The most that a tile has room for: 32, or 1 if none has more.
    pub(in crate::gpu) owners: usize,
    /// The reach of a [`RelativeBias`] and where its table starts; its positions; and that table.
    pub(super) bias: Option<Buffer>,
}

impl Sight {
    /// The keys that each query sees.
    pub fn of_queries(client: &Client, tiles: &[Tile]) -> Self {
        let head = |tile: &Tile| [tile.queries.start, tile.queries.len(), tile.keys.len()];
        let pairs = tiles.iter().flat_map(|tile| tile.keys.iter().zip(&tile.seen_by));
        let heads = Vec::from_iter(tiles.iter().map(head));
        Self::new(client, &heads, pairs.flat_map(|(&key, &bits)| [key, bits]))
    }

    /// The queries that see each of so many keys.
    pub fn of_keys(client: &Client, tiles: &[Tile], keys: usize) -> Self {
        let lists = transposed(tiles, keys);
        let most = ENTRIES.max(lists.iter().map(Vec::len).sum::<usize>() / 2048);
        let (mut heads, mut firsts) = (Vec::new(), vec![0]);
        for (list, first) in lists.iter().zip((0..keys).step_by(OWNERS)) {
            let owners = OWNERS.min(keys - first);
            heads.extend(list.chunks(most).map(|entries| [first, owners, entries.len()]));
            firsts.push(heads.len() as u32);
        }
        Self::new(client, &heads, lists.iter().flatten().flatten().copied().chain(firsts))
    }

    /// A tile for each path, whose one query sees all of it. Each has room to grow to `room` keys.
    pub(super) fn of_paths(client: &Client, paths: &[Vec<u32>], room: usize) -> Self {
        let heads = Vec::from_iter((0..paths.len()).map(|query| [query, 1, room]));
        let keys = paths.iter().flat_map(|path| (0..room).map(|at| *path.get(at).unwrap_or(&0)));
        Self::new(client, &heads, keys.flat_map(|key| [key, 1]))
    }

    /// `heads` has each tile's first owner, its owners and its entries.
    fn new(client: &Client, heads: &[[usize; 3]], rest: impl Iterator<Item = u32>) -> Self {
        let (mut words, mut end) = (Vec::new(), 4 * heads.len());
        for &[first, owners, entries] in heads {
            words.extend([first, owners, end, end + 2 * entries].map(|word| word as u32));
            end += 2 * entries;
        }
        words.reserve(end);
        rest.for_each(|word| words.push(word));
        let owners = if heads.iter().any(|&[_, owners, _]| owners > 1) { OWNERS } else { 1 };
        Self { words: Buffer::owning(client, words), tiles: heads.len(), owners, bias: None }
    }

    /// With a term that is added to each score.
    #[must_use]
    pub fn biased(self, client: &Client, bias: Option<&RelativeBias>) -> Self {
        let words = |RelativeBias { table, reach, positions }: &RelativeBias| {
            let head = [*reach as u32, 2 + positions.len() as u32]
                .into_iter()
                .chain(positions.iter().copied());
            Buffer::owning(client, head.chain(table.iter().map(|x| x.to_bits())).collect())
        };
        Self { bias: bias.map(words), ..self }
    }

    pub(super) fn arg(&self) -> BufferArg {
        self.words.arg()
    }

    /// An f32 matrix with `each` consecutive rows for each of 32 owners of each tile.
    pub(in crate::gpu) fn parts(&self, client: &Client, each: usize, width: usize) -> Matrix {
        Matrix::empty(client, [self.tiles * OWNERS * each, width], F32)
    }

    /// Gives each key the sum of its rows among the [parts](Self::parts).
    pub(super) fn sum_parts(&self, client: &Client, parts: &Matrix, out: &Matrix) {
        let (lanes, each) =
            (lanes(client, out.width(), &[parts]), parts.rows() / self.tiles / OWNERS);
        let (count, dim) = each_vector(client, out, lanes);
        let firsts = self.words.len - out.rows().div_ceil(OWNERS) - 1;
        let (parts, sums) = (parts.arg(), out.arg());
        part_sums::launch(
            client,
            count,
            dim,
            lanes,
            self.arg(),
            parts,
            sums,
            firsts,
            each,
            out.dtype,
        );
    }
}

#[cube(launch)]
fn part_sums<F: Float, N: Size>(
    sight: &[u32],
    parts: &Tensor<Vector<f32, N>>,
    out: &mut Tensor<Vector<F, N>>,
    firsts: usize,
    each: usize,
    #[define(F)] _dtype: ElemType,
) {
    let (key, column) = own_vector::<N>(out.shape(1));
    if key < out.shape(0) {
        let mut sum = Vector::<f32, N>::zeroed();
        for tile in sight[firsts + key / OWNERS]..sight[firsts + key / OWNERS + 1] {
            for part in 0..each {
                sum += read(parts, (tile as usize * OWNERS + key % OWNERS) * each + part, column);
            }
        }
        write(out, key, column, sum);
    }
}

/// For each 32 keys, every query that sees one of them, with a bit for each that it sees.
fn transposed(tiles: &[Tile], keys: usize) -> Vec<Vec<[u32; 2]>> {
    let mut lists = vec![Vec::new(); keys.div_ceil(OWNERS)];
    let mut squares = vec![None; lists.len()];
    for tile in tiles {
        let mut touched = Vec::new();
        for (&key, &seen_by) in tile.keys.iter().zip(&tile.seen_by) {
            let run = key as usize / OWNERS;
            let square = squares[run].get_or_insert_with(|| {
                touched.push(run);
                [0_u32; OWNERS]
            });
            square[key as usize % OWNERS] = seen_by;
        }
        for run in touched {
            let pairs = tile.queries.clone().zip(flipped(squares[run].take().unwrap_or_default()));
            let pairs = pairs.filter(|&(_, bits)| bits != 0);
            lists[run].extend(pairs.map(|(query, bits)| [query as u32, bits]));
        }
    }
    lists
}

/// Bit `j` of word `i` becomes bit `i` of word `j`, by exchanging ever smaller blocks.
fn flipped(mut words: [u32; OWNERS]) -> [u32; OWNERS] {
    for size in [16, 8, 4, 2, 1] {
        let low_halves = u32::MAX / ((1 << size) + 1);
        for i in (0..OWNERS).filter(|i| i & size == 0) {
            let differing = ((words[i] >> size) ^ words[i + size]) & low_halves;
            words[i] ^= differing << size;
            words[i + size] ^= differing;
        }
    }
    words
}
