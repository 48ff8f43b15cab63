//! Sums of Shapley marginals, and the utilities of best-score games.
//!
//! One unit sums one player's terms over a block of rows in f32. The host adds the blocks in f64.

use cubecl::prelude::*;

use super::buffer::Buffer;
use super::{Failure, UNITS, cube_sum, grid, units_for};
use crate::batch::{Contest, Masks, Orders, Sums, Weights};

/// Rows summed in f32.
const BLOCK: usize = 64;

/// Queries whose leaders one unit keeps in registers.
const HELD: usize = 8;

/// Sums each player's marginals, given each order's `players + 1` prefix utilities.
pub fn from_orders(client: &Client, orders: &Orders, utilities: &[f64]) -> Result<Sums, Failure> {
    let (players, rows) = (orders.players, orders.rows());
    if rows == 0 {
        return Ok(Sums::zeros(players));
    }
    // Subtracting first keeps the digits that utilities rounded to f32 would lose.
    let mut gains = Vec::with_capacity(rows * players);
    for prefixes in utilities.chunks_exact(players + 1) {
        gains.extend(prefixes.array_windows().map(|[before, after]| (after - before) as f32));
    }
    let (gains, orders) = (Buffer::new(client, &gains)?, Buffer::new(client, orders.orders)?);
    let terms = Buffer::empty(client, rows * players)?;
    let (count, dim) = grid(client, (rows * players).div_ceil(UNITS), UNITS);
    by_player::launch(client, count, dim, orders.arg(), gains.arg(), terms.arg(), players);
    in_blocks(client, rows, players, |count, dim, partials| {
        column_sums::launch(client, count, dim, terms.arg(), partials, rows, players);
    })
}

/// Sums, for each player, every coalition's utility times its weight for that player.
pub fn from_masks(
    client: &Client,
    masks: &Masks,
    utilities: &[f64],
    weights: &Weights,
) -> Result<Sums, Failure> {
    let (players, rows) = (masks.players, masks.rows());
    if rows == 0 {
        return Ok(Sums::zeros(players));
    }
    let pair = |row: usize| [weights.others[row], weights.members[row]].map(|w| w * utilities[row]);
    let mut terms: Vec<f64> = (0..rows).flat_map(pair).collect();
    // Importance weights can lie far outside the range of f32, and their squares farther.
    let unit = terms.iter().fold(f64::MIN_POSITIVE, |largest, term| largest.max(term.abs()));
    terms.iter_mut().for_each(|term| *term /= unit);
    let (terms, words) = (Buffer::narrowed(client, &terms)?, Buffer::new(client, masks.words)?);
    let mut sums = in_blocks(client, rows, players, |count, dim, partials| {
        mask_sums::launch(client, count, dim, words.arg(), terms.arg(), partials, rows, players);
    })?;
    sums.sum.iter_mut().for_each(|sum| *sum *= unit);
    sums.squares.iter_mut().for_each(|squares| *squares *= unit * unit);
    Ok(sums)
}

/// Each coalition's mean payoff over the queries.
pub fn coalition_utilities(
    client: &Client,
    contest: &Contest,
    masks: &Masks,
) -> Result<Vec<f64>, Failure> {
    if masks.rows() == 0 {
        return Ok(Vec::new());
    }
    let ([ranks, payoffs], words) = (upload(client, contest)?, Buffer::new(client, masks.words)?);
    let (totals, units) = (Buffer::empty(client, masks.rows())?, units_for(contest.queries));
    let (count, dim) = grid(client, masks.rows(), units);
    coalition_totals::launch(
        client,
        count,
        dim,
        ranks.arg(),
        payoffs.arg(),
        words.arg(),
        totals.arg(),
        masks.players,
        contest.queries,
        units,
    );
    means(client, totals, contest)
}

/// The same for the `players + 1` prefixes of each order.
pub fn prefix_utilities(
    client: &Client,
    contest: &Contest,
    orders: &Orders,
) -> Result<Vec<f64>, Failure> {
    if orders.rows() == 0 {
        return Ok(Vec::new());
    }
    let ([ranks, payoffs], joins) = (upload(client, contest)?, Buffer::new(client, orders.orders)?);
    let totals = Buffer::empty(client, orders.rows() * (orders.players + 1))?;
    let units = units_for(contest.queries);
    let (count, dim) = grid(client, orders.rows(), units);
    prefix_totals::launch(
        client,
        count,
        dim,
        ranks.arg(),
        payoffs.arg(),
        joins.arg(),
        totals.arg(),
        orders.players,
        contest.queries,
        units,
    );
    means(client, totals, contest)
}

/// Has `launch` write `[blocks, players, 2]` partial sums, and adds them in order.
fn in_blocks(
    client: &Client,
    rows: usize,
    players: usize,
    launch: impl FnOnce(CubeCount, CubeDim, BufferArg),
) -> Result<Sums, Failure> {
    let units = rows.div_ceil(BLOCK) * players;
    let partials = Buffer::empty(client, 2 * units)?;
    let (count, dim) = grid(client, units.div_ceil(UNITS), UNITS);
    launch(count, dim, partials.arg());
    let mut total = Sums::zeros(players);
    for block in partials.read(client)?.as_chunks().0.chunks_exact(players) {
        for (player, &[sum, squares]) in block.iter().enumerate() {
            total.sum[player] += f64::from(sum);
            total.squares[player] += f64::from(squares);
        }
    }
    Ok(total)
}

fn upload(client: &Client, contest: &Contest) -> Result<[Buffer; 2], Failure> {
    Ok([Buffer::new(client, &contest.ranks)?, Buffer::narrowed(client, &contest.payoffs)?])
}

fn means(client: &Client, totals: Buffer, contest: &Contest) -> Result<Vec<f64>, Failure> {
    let mean = |total: f32| f64::from(total) / contest.queries as f64;
    Ok(totals.read(client)?.into_iter().map(mean).collect())
}

/// 1 if the player is in the row's coalition, whose 64-bit words are read as halves, else 0.
#[cube]
fn membership(words: &[u32], row: usize, player: usize, players: usize) -> usize {
    let word = words[2 * players.div_ceil(64) * row + player / 32];
    ((word >> (player % 32) as u32) & 1) as usize
}

/// Moves each gain from its position to its player. Orders are permutations, so no writes collide.
#[cube(launch)]
fn by_player(orders: &[u32], gains: &[f32], terms: &mut [f32], players: usize) {
    let at = ABSOLUTE_POS;
    if at < orders.len() {
        terms[at - at % players + orders[at] as usize] = gains[at];
    }
}

#[cube(launch)]
fn column_sums(terms: &[f32], partials: &mut [f32], rows: usize, players: usize) {
    let start = ABSOLUTE_POS / players * BLOCK;
    if start < rows {
        let mut sum = 0.0f32;
        let mut squares = 0.0f32;
        for row in start..min(start + BLOCK, rows) {
            let term = terms[row * players + ABSOLUTE_POS % players];
            sum += term;
            squares += term * term;
        }
        partials[2 * ABSOLUTE_POS] = sum;
        partials[2 * ABSOLUTE_POS + 1] = squares;
    }
}

/// `terms` holds each row's term for a player outside the coalition, then for a member.
#[cube(launch)]
fn mask_sums(words: &[u32], terms: &[f32], partials: &mut [f32], rows: usize, players: usize) {
    let start = ABSOLUTE_POS / players * BLOCK;
    if start < rows {
        let mut sum = 0.0f32;
        let mut squares = 0.0f32;
        for row in start..min(start + BLOCK, rows) {
            let term = terms[2 * row + membership(words, row, ABSOLUTE_POS % players, players)];
            sum += term;
            squares += term * term;
        }
        partials[2 * ABSOLUTE_POS] = sum;
        partials[2 * ABSOLUTE_POS + 1] = squares;
    }
}

/// One cube a coalition, whose units share the queries.
#[cube(launch)]
fn coalition_totals(
    ranks: &[u32],
    payoffs: &[f32],
    words: &[u32],
    totals: &mut [f32],
    players: usize,
    queries: usize,
    #[comptime] units: usize,
) {
    let row = CUBE_POS;
    if row >= totals.len() {
        terminate!();
    }
    let mut part = 0.0f32;
    for query in range_stepped(UNIT_POS as usize, queries, units) {
        let mut best = 0u32;
        let mut paid = 0.0f32;
        for player in 0..players {
            if membership(words, row, player, players) == 1 {
                let at = player * queries + query;
                if ranks[at] > best {
                    best = ranks[at];
                    paid = payoffs[at];
                }
            }
        }
        part += paid;
    }
    let total = cube_sum(part, units);
    if UNIT_POS == 0 {
        totals[row] = total;
    }
}

/// One cube an order. It plays the order once for each tile of `HELD * units` queries.
#[cube(launch)]
fn prefix_totals(
    ranks: &[u32],
    payoffs: &[f32],
    orders: &[u32],
    totals: &mut [f32],
    players: usize,
    queries: usize,
    #[comptime] units: usize,
) {
    let row = CUBE_POS;
    if row * players >= orders.len() {
        terminate!();
    }
    let first = row * (players + 1);
    if UNIT_POS == 0 {
        for size in 0..players + 1 {
            totals[first + size] = 0.0;
        }
    }
    let mut best = Array::<u32>::new(HELD);
    let mut paid = Array::<f32>::new(HELD);
    for tile in 0..queries.div_ceil(comptime!(HELD * units)) {
        #[unroll]
        for i in 0..HELD {
            best[i] = 0;
            paid[i] = 0.0;
        }
        for step in 0..players {
            let bids = orders[row * players + step] as usize * queries;
            let mut part = 0.0f32;
            #[unroll]
            for i in 0..HELD {
                let query = (tile * HELD + i) * units + UNIT_POS as usize;
                if query < queries {
                    let rank = ranks[bids + query];
                    if rank > best[i] {
                        best[i] = rank;
                        paid[i] = payoffs[bids + query];
                    }
                }
                part += paid[i];
            }
            let total = cube_sum(part, units);
            if UNIT_POS == 0 {
                totals[first + step + 1] += total;
            }
        }
    }
}
