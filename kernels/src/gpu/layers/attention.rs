//! Grouped-query attention over a prefix tree, without ever holding the scores.
//!
//! A unit keeps one head of one of its tile's owners in registers, and walks the tile's entries.
//! Its neighbours read the same entry at the same time, so one load serves them all. Several units
//! share the entries of an owner, and meet in shared memory at the end. The backward pass computes
//! each weight again from the logarithm of its softmax's sum.
//!
//! These kernels run on any GPU, and are the twins of the faster ones in `cuda::attention`.

use cubecl::prelude::*;

use super::each_vector;
use super::sight::{OWNERS, Sight};
#[cfg(feature = "cuda")]
use crate::gpu::cuda::attention as tensor_cores;
use crate::gpu::matrix::{F32, Matrix, at, lanes, own_vector, read, write};
use crate::gpu::{LOWEST, grid};

/// The most units in a cube. Each needs most of the registers that a unit may have.
const UNITS: usize = 128;

/// The sizes of one attention layer.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    /// Heads of the keys and values.
    pub kv_heads: usize,
    /// Query heads that share each of those.
    pub group: usize,
    /// A head's size.
    pub head: usize,
    /// Multiplies `q kᵀ`.
    pub scale: f32,
}

/// Whose gradient a launch computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Of {
    Queries,
    Keys,
    Values,
}

/// How a cube's units are dealt out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Seating {
    heads: usize,
    group: usize,
    head: usize,
    /// The heads in one cube. A lone owner has a whole group's, since they read the same keys.
    together: usize,
    /// Pairs of an owner and a head.
    places: usize,
    /// Units that share the entries of each pair.
    splits: usize,
    biased: bool,
}

/// Given `[q, dy, k, v, log-sums, pulls]`, writes `dq` and returns the [parts](Sight::parts) of `dk`
/// and `dv`.
type Gradients = fn(Attention, &Client, [&Sight; 2], [&Matrix; 6], &Matrix) -> [Matrix; 2];

impl Attention {
    /// Writes `softmax(scale · q kᵀ) v`, and in f32 each query's log-sum for each head.
    pub fn forward(self, client: &Client, sight: &Sight, qkv: &[Matrix; 3], out: &[Matrix; 2]) {
        #[cfg(feature = "cuda")]
        if sight.bias.is_none() && tensor_cores::serve(client, self, qkv[0].dtype) {
            return tensor_cores::forward(client, self, sight, qkv, out);
        }
        self.portable_forward(client, sight, qkv, out);
    }

    /// Writes `[dq, dk, dv]`, given `[q, k, v, y, log-sums, dy]` and the sights of the queries and
    /// of the keys.
    pub fn backward(
        self,
        client: &Client,
        sights: [&Sight; 2],
        inputs: &[Matrix; 6],
        out: &[Matrix; 3],
    ) {
        let gradients: Gradients = Self::portable_gradients;
        #[cfg(feature = "cuda")]
        let gradients =
            match sights[0].bias.is_none() && tensor_cores::serve(client, self, inputs[0].dtype) {
                true => tensor_cores::gradients,
                false => gradients,
            };
        self.backward_by(gradients, client, sights, inputs, out);
    }

    pub(in crate::gpu) fn backward_by(
        self,
        gradients: Gradients,
        client: &Client,
        sights: [&Sight; 2],
        [q, k, v, y, log_sums, dy]: &[Matrix; 6],
        [dq, dk, dv]: &[Matrix; 3],
    ) {
        // Every gradient needs `y · dy` for each query and head.
        let pulls = Matrix::empty(client, log_sums.shape, F32);
        let (lanes, (count, dim)) =
            (lanes(client, self.head, &[y]), each_vector(client, &pulls, 1));
        head_dots::launch(client, count, dim, lanes, y.arg(), dy.arg(), pulls.arg(), y.dtype);
        let parts = gradients(self, client, sights, [q, dy, k, v, log_sums, &pulls], dq);
        for (parts, out) in parts.iter().zip([dk, dv]) {
            sights[1].sum_parts(client, parts, out);
        }
    }

    pub(in crate::gpu) fn portable_forward(
        self,
        client: &Client,
        sight: &Sight,
        qkv: &[Matrix; 3],
        out: &[Matrix; 2],
    ) {
        let (lanes, dtype) = (lanes(client, self.head, &qkv.each_ref()), qkv[0].dtype);
        let (seating, (count, dim)) = self.seating(client, sight);
        let ([q, k, v], [y, sums]) =
            (qkv.each_ref().map(Matrix::arg), out.each_ref().map(Matrix::arg));
        let (words, tiles, scale) = (sight.arg(), sight.tiles, self.scale);
        let bias = sight.bias.as_ref().unwrap_or(&sight.words).arg();
        // SAFETY: a sight names only rows of these matrices.
        unsafe {
            attend::launch_unchecked(
                client, count, dim, lanes, words, bias, q, k, v, y, sums, tiles, scale, seating,
                dtype,
            );
        }
    }

    pub(in crate::gpu) fn portable_gradients(
        self,
        client: &Client,
        [queries, keys]: [&Sight; 2],
        inputs: [&Matrix; 6],
        dq: &Matrix,
    ) -> [Matrix; 2] {
        self.gradient(client, queries, Of::Queries, inputs, dq);
        [Of::Keys, Of::Values].map(|of| {
            let parts = keys.parts(client, self.group, self.kv_heads * self.head);
            self.gradient(client, keys, of, inputs, &parts);
            parts
        })
    }

    fn gradient(self, client: &Client, sight: &Sight, of: Of, inputs: [&Matrix; 6], out: &Matrix) {
        let [q, dy, k, v, sums, pulls] = inputs;
        let (lanes, dtypes) = (lanes(client, self.head, &[q, dy, k, v]), [q.dtype, out.dtype]);
        let (seating, (count, dim)) = self.seating(client, sight);
        let sides = if of == Of::Queries { [q, dy, k, v] } else { [k, v, q, dy] };
        let ([a, b, c, d], [sums, pulls, out]) =
            (sides.map(Matrix::arg), [sums, pulls, out].map(Matrix::arg));
        let (words, tiles, scale) = (sight.arg(), sight.tiles, self.scale);
        let bias = sight.bias.as_ref().unwrap_or(&sight.words).arg();
        // SAFETY: as in the forward pass.
        unsafe {
            attend_grad::launch_unchecked(
                client, count, dim, lanes, words, bias, a, b, c, d, sums, pulls, out, tiles, scale,
                of, seating, dtypes,
            );
        }
    }

    fn seating(self, client: &Client, sight: &Sight) -> (Seating, (CubeCount, CubeDim)) {
        let Self { kv_heads, group, head, .. } = self;
        let together = if sight.owners * group <= 32 { group } else { 1 };
        let (heads, places) = (kv_heads * group, sight.owners * together);
        let splits = UNITS / places;
        let cubes = grid(client, sight.tiles * heads / together, places * splits);
        (
            Seating { heads, group, head, together, places, splits, biased: sight.bias.is_some() },
            cubes,
        )
    }
}

/// What one unit works on.
#[derive(CubeType)]
struct Seat {
    row: usize,
    /// Among the query heads.
    head: usize,
    /// The owner's bit, or 0 if the tile has too few owners to need this unit.
    bit: u32,
    /// Whether this unit writes the result of its owner and head.
    writes: bool,
    /// This unit's first entry, and the end of the tile's.
    start: usize,
    end: usize,
}

#[cube]
fn own_tile(#[comptime] seating: Seating) -> usize {
    CUBE_POS / comptime!(seating.heads / seating.together)
}

#[cube]
fn own_seat(sight: &[u32], #[comptime] seating: Seating) -> Seat {
    let header = 4 * own_tile(seating);
    let split = UNIT_POS as usize / seating.places;
    let owner = UNIT_POS as usize % seating.places / seating.together;
    let is_real = owner < sight[header + 1] as usize;
    Seat {
        row: sight[header] as usize + select(is_real, owner, 0usize),
        head: (CUBE_POS * seating.together + UNIT_POS as usize % seating.together) % seating.heads,
        bit: select(is_real, 1u32 << owner as u32, 0u32),
        writes: is_real && split == 0,
        start: sight[header + 2] as usize + 2 * split,
        end: sight[header + 3] as usize,
    }
}

/// As `RelativeBias::between`, or 0 if there is no bias.
#[cube]
fn between(
    bias: &[u32],
    head: usize,
    query: usize,
    key: usize,
    #[comptime] seating: Seating,
) -> f32 {
    let mut term = 0.0f32;
    if comptime!(seating.biased) {
        let origin = bias[1] + head as u32 * (2 * bias[0] + 1) + bias[0] + bias[2 + query];
        term = f32::reinterpret(bias[(origin - bias[2 + key]) as usize]);
    }
    term
}

/// One head of a row, in f32.
#[cube]
fn load<F: Float, N: Size>(
    x: &Tensor<Vector<F, N>>,
    row: usize,
    head: usize,
    #[comptime] size: usize,
) -> Array<Vector<f32, N>> {
    let lanes = N::value();
    let start = at(x, row, head * size);
    let mut values = Array::new(comptime!(size / lanes));
    #[unroll]
    for i in 0..comptime!(size / lanes) {
        values[i] = Vector::cast_from(x[start + i]);
    }
    values
}

#[cube]
fn zeros<N: Size>(#[comptime] size: usize) -> Array<Vector<f32, N>> {
    let lanes = N::value();
    let mut values = Array::new(comptime!(size / lanes));
    #[unroll]
    for i in 0..comptime!(size / lanes) {
        values[i] = Vector::zeroed();
    }
    values
}

#[cube]
fn dot<N: Size>(a: &Array<Vector<f32, N>>, b: &Array<Vector<f32, N>>) -> f32 {
    let mut sum = a[0] * b[0];
    #[unroll]
    for i in 1..a.len() {
        sum += a[i] * b[i];
    }
    sum.vector_sum()
}

#[cube]
fn scale_by<N: Size>(sum: &mut Array<Vector<f32, N>>, factor: f32) {
    #[unroll]
    for i in 0..sum.len() {
        sum[i] *= Vector::new(factor);
    }
}

#[cube]
fn add<N: Size>(sum: &mut Array<Vector<f32, N>>, weight: f32, x: &Array<Vector<f32, N>>) {
    #[unroll]
    for i in 0..x.len() {
        sum[i] += x[i] * Vector::new(weight);
    }
}

/// Adds up the parts of the units that share an owner and a head, and writes the total.
#[cube]
fn store<F: Float, N: Size>(
    out: &mut Tensor<Vector<F, N>>,
    row: usize,
    head: usize,
    part: &Array<Vector<f32, N>>,
    writes: bool,
    #[comptime] seating: Seating,
) {
    let unit = UNIT_POS as usize;
    let mut parts = Shared::<[Vector<f32, N>]>::new_slice(UNITS);
    #[unroll]
    for i in 0..part.len() {
        parts[unit] = part[i];
        sync_cube();
        if writes {
            let mut total = Vector::<f32, N>::zeroed();
            for split in 0..seating.splits {
                total += parts[unit + split * seating.places];
            }
            write(out, row, head * seating.head + i * N::value(), total);
        }
        sync_cube();
    }
}

#[cube(launch_unchecked)]
fn attend<F: Float, N: Size>(
    sight: &[u32],
    bias: &[u32],
    q: &Tensor<Vector<F, N>>,
    k: &Tensor<Vector<F, N>>,
    v: &Tensor<Vector<F, N>>,
    y: &mut Tensor<Vector<F, N>>,
    log_sums: &mut Tensor<f32>,
    tiles: usize,
    scale: f32,
    #[comptime] seating: Seating,
    #[define(F)] _dtype: ElemType,
) {
    if own_tile(seating) >= tiles {
        terminate!();
    }
    let seat = own_seat(sight, seating);
    let query = load(q, seat.row, seat.head, seating.head);

    // 1. An online softmax over this unit's entries.
    let mut mixed = zeros::<N>(seating.head);
    let mut peak = f32::new(LOWEST);
    let mut sum = 0.0f32;
    for entry in range_stepped(seat.start, seat.end, comptime!(2 * seating.splits)) {
        let row = sight[entry] as usize;
        if sight[entry + 1] & seat.bit != 0 {
            let key = load(k, row, seat.head / seating.group, seating.head);
            let value = load(v, row, seat.head / seating.group, seating.head);
            let score =
                dot(&query, &key) * scale + between(bias, seat.head, seat.row, row, seating);
            if score > peak {
                let shrink = (peak - score).exp();
                scale_by(&mut mixed, shrink);
                sum *= shrink;
                peak = score;
            }
            let weight = (score - peak).exp();
            add(&mut mixed, weight, &value);
            sum += weight;
        }
    }

    // 2. The units of a query and head agree on the sum.
    let unit = UNIT_POS as usize;
    let mut peaks = Shared::<[f32]>::new_slice(UNITS);
    let mut sums = Shared::<[f32]>::new_slice(UNITS);
    peaks[unit] = peak;
    sums[unit] = sum;
    sync_cube();
    let mut top = peak;
    for other in range_stepped(unit % seating.places, CUBE_DIM as usize, seating.places) {
        top = max(top, peaks[other]);
    }
    let mut total = 0.0f32;
    for other in range_stepped(unit % seating.places, CUBE_DIM as usize, seating.places) {
        total += sums[other] * (peaks[other] - top).exp();
    }
    sync_cube();

    scale_by(&mut mixed, (peak - top).exp() / total);
    store(y, seat.row, seat.head, &mixed, seat.writes, seating);
    if seat.writes {
        let place = seat.row * log_sums.shape(1) + seat.head;
        log_sums[place] = top + total.ln();
    }
}

#[cube(launch)]
fn head_dots<F: Float, N: Size>(
    y: &Tensor<Vector<F, N>>,
    dy: &Tensor<Vector<F, N>>,
    out: &mut Tensor<f32>,
    #[define(F)] _dtype: ElemType,
) {
    let (row, head) = own_vector::<Const<1>>(out.shape(1));
    if row < out.shape(0) {
        let size = y.shape(1) / out.shape(1);
        let mut sum = Vector::<f32, N>::zeroed();
        for column in range_stepped(head * size, head * size + size, N::value()) {
            sum += read(y, row, column) * read(dy, row, column);
        }
        let place = row * out.shape(1) + head;
        out[place] = sum.vector_sum();
    }
}

/// With `p` a pair's weight and `ds = p · (dy · v − y · dy)`, the gradients are `dq = scale · Σ ds k`,
/// `dk = scale · Σ ds q` and `dv = Σ p dy`. Each side has a matrix for the score, `q` or `k`, and one
/// for the slope, `dy` or `v`.
#[cube(launch_unchecked)]
fn attend_grad<F: Float, G: Float, N: Size>(
    sight: &[u32],
    bias: &[u32],
    own_score: &Tensor<Vector<F, N>>,
    own_slope: &Tensor<Vector<F, N>>,
    other_score: &Tensor<Vector<F, N>>,
    other_slope: &Tensor<Vector<F, N>>,
    log_sums: &Tensor<f32>,
    pulls: &Tensor<f32>,
    out: &mut Tensor<Vector<G, N>>,
    tiles: usize,
    scale: f32,
    #[comptime] of: Of,
    #[comptime] seating: Seating,
    #[define(F, G)] _dtypes: [ElemType; 2],
) {
    if own_tile(seating) >= tiles {
        terminate!();
    }
    let seat = own_seat(sight, seating);
    let is_query = comptime!(of == Of::Queries);
    let own_head = seat.head / comptime!(if is_query { 1 } else { seating.group });
    let other_head = seat.head / comptime!(if is_query { seating.group } else { 1 });
    let scores_by = load(own_score, seat.row, own_head, seating.head);
    let slopes_by = load(own_slope, seat.row, own_head, seating.head);

    let mut sum = zeros::<N>(seating.head);
    for entry in range_stepped(seat.start, seat.end, comptime!(2 * seating.splits)) {
        let row = sight[entry] as usize;
        if sight[entry + 1] & seat.bit != 0 {
            let query = if is_query { seat.row } else { row };
            let scored = load(other_score, row, other_head, seating.head);
            let sloped = load(other_slope, row, other_head, seating.head);
            let log_sum = log_sums[query * log_sums.shape(1) + seat.head];
            let key = if is_query { row } else { seat.row };
            let score =
                dot(&scores_by, &scored) * scale + between(bias, seat.head, query, key, seating);
            let weight = (score - log_sum).exp();
            if comptime!(of == Of::Values) {
                add(&mut sum, weight, &sloped);
            } else {
                let pull = pulls[query * pulls.shape(1) + seat.head];
                add(&mut sum, weight * (dot(&slopes_by, &sloped) - pull) * scale, &scored);
            }
        }
    }
    let owner = own_tile(seating) * OWNERS + seat.row % OWNERS;
    let row = if is_query { seat.row } else { owner * seating.group + seat.head % seating.group };
    store(out, row, own_head, &sum, seat.writes, seating);
}
