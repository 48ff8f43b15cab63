//! Advantage estimation: one cube an episode or a group.
//!
//! GAE composes the affine maps derived in [`crate::cpu::advantage`]. Normalising and whitening
//! sum on the GPU, derive the rescaling on the host in f64, and apply it on the GPU.

use cubecl::prelude::*;

use super::buffer::Buffer;
use super::{Failure, cube_sum, grid, units_for};
use crate::batch::{Episodes, Estimates, Normalisation};
use crate::spread::{Rescale, Spread};

/// The bits of a token's flags.
const MASKED_IN: u32 = 1;
const TURN_END: u32 = 2;

/// Whitening sums this many values to a cube.
const BLOCK: usize = 1 << 12;

/// Generalised advantage estimation over the masked-in tokens.
pub fn gae(
    client: &Client,
    episodes: &Episodes,
    gamma: f32,
    lambda: f32,
) -> Result<Estimates, Failure> {
    let flags = episodes.mask.iter().map(|&on| on.into());
    estimate(client, episodes, flags, lambda, &[Pass { over: MASKED_IN, terminal: 0, gamma }])
}

/// GAE over the ends of turns, then within each turn with that target as its last reward.
pub fn bi_level_gae(
    client: &Client,
    episodes: &Episodes,
    turn_ends: &[bool],
    gamma: f32,
    lambda: f32,
    turn_gamma: f32,
) -> Result<Estimates, Failure> {
    let flag = |(&on, &end)| u8::from(on) | (u8::from(end) * TURN_END as u8);
    let passes = [
        Pass { over: TURN_END, terminal: 0, gamma: turn_gamma },
        Pass { over: MASKED_IN, terminal: TURN_END, gamma },
    ];
    estimate(client, episodes, episodes.mask.iter().zip(turn_ends).map(flag), lambda, &passes)
}

/// Sets each return against its group, `offsets[i]..offsets[i + 1]`.
pub fn normalise(
    client: &Client,
    returns: &[f32],
    offsets: &[usize],
    method: Normalisation,
) -> Result<Vec<f32>, Failure> {
    standardise(client, returns, &vec![true; returns.len()], offsets, |groups| {
        groups.iter().map(|group| group.normalising(method)).collect()
    })
}

/// Gives the masked-in values mean 0 and sample variance 1, and sets the others to 0.
pub fn whiten(client: &Client, values: &[f32], mask: &[bool]) -> Result<Vec<f32>, Failure> {
    let offsets: Vec<_> = (0..values.len()).step_by(BLOCK).chain([values.len()]).collect();
    standardise(client, values, mask, &offsets, |blocks| {
        let all = blocks.iter().copied().fold(Spread::default(), Spread::merge);
        vec![all.whitening(); blocks.len()]
    })
}

/// One scan. It visits the tokens that have the flag `over`. Those that have `terminal` take
/// nothing from later tokens, and take the target of the pass before as their reward.
struct Pass {
    over: u32,
    terminal: u32,
    gamma: f32,
}

fn estimate(
    client: &Client,
    episodes: &Episodes,
    flags: impl Iterator<Item = u8>,
    lambda: f32,
    passes: &[Pass],
) -> Result<Estimates, Failure> {
    let len = episodes.rewards.len();
    if len == 0 {
        return Ok(Estimates::default());
    }
    let rewards = Buffer::new(client, episodes.rewards)?;
    let values = Buffer::new(client, episodes.values)?;
    let (flags, offsets) = (pack(client, flags)?, Buffer::offsets(client, episodes.offsets)?);
    let (advantages, targets) = (Buffer::empty(client, len)?, Buffer::empty(client, len)?);
    let cubes = episodes.offsets.len() - 1;
    let units = units_for(len / cubes);
    for pass in passes {
        let (count, dim) = grid(client, cubes, units);
        scan::launch(
            client,
            count,
            dim,
            rewards.arg(),
            values.arg(),
            flags.arg(),
            offsets.arg(),
            advantages.arg(),
            targets.arg(),
            pass.over,
            pass.terminal,
            pass.gamma * lambda,
            pass.gamma * (1.0 - lambda),
            units,
        );
    }
    Ok(Estimates { advantages: advantages.read(client)?, targets: targets.read(client)? })
}

/// Maps each group's masked-in values by the rescaling that `plan` derives from all the spreads.
fn standardise(
    client: &Client,
    values: &[f32],
    mask: &[bool],
    offsets: &[usize],
    plan: impl FnOnce(&[Spread]) -> Vec<Rescale>,
) -> Result<Vec<f32>, Failure> {
    if values.is_empty() {
        return Ok(Vec::new());
    }
    let (len, groups) = (values.len(), offsets.len() - 1);
    let (values, offsets) = (Buffer::new(client, values)?, Buffer::offsets(client, offsets)?);
    let flags = pack(client, mask.iter().map(|&on| on.into()))?;
    let (sums, out) = (Buffer::empty(client, 4 * groups)?, Buffer::empty(client, len)?);
    let units = units_for(len / groups);

    let (count, dim) = grid(client, groups, units);
    let inputs = || (values.arg(), flags.arg(), offsets.arg());
    let (x, on, spans) = inputs();
    deviations::launch(client, count.clone(), dim, x, on, spans, sums.arg(), units);
    let spreads: Vec<_> = sums.read(client)?.as_chunks().0.iter().map(corrected).collect();

    // The centre travels as two f32s, since values may differ in their last digits alone.
    let words = |Rescale { centre, scale, low, high }| {
        [centre as f32, (centre - f64::from(centre as f32)) as f32, scale as f32, low, high]
    };
    let maps: Vec<f32> = plan(&spreads).into_iter().flat_map(words).collect();
    let (x, on, spans) = inputs();
    rescale::launch(client, count, dim, x, on, spans, Buffer::new(client, &maps)?.arg(), out.arg());
    out.read(client)
}

/// The sum of deviations from a rounded mean is the rounding error, so it can be taken back out.
fn corrected(sums: &[f32; 4]) -> Spread {
    let [count, rough_mean, drift, squares] = sums.map(f64::from);
    let error = drift / count.max(1.0);
    Spread { count, mean: rough_mean + error, squares: (squares - drift * error).abs() }
}

/// A byte of flags for each token, four to a word: WGSL has no smaller type.
fn pack(client: &Client, flags: impl Iterator<Item = u8>) -> Result<Buffer, Failure> {
    let mut bytes: Vec<u8> = flags.collect();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    Buffer::new(client, &bytes)
}

#[cube]
fn has(flags: &[u32], token: usize, flag: u32) -> bool {
    ((flags[token / 4] >> (8 * (token % 4)) as u32) & flag) != 0
}

/// A token that the pass visits turns `S` into `decay * target + trust * value`.
#[cube(launch)]
fn scan(
    rewards: &[f32],
    values: &[f32],
    flags: &[u32],
    offsets: &[u32],
    advantages: &mut [f32],
    targets: &mut [f32],
    over: u32,
    terminal: u32,
    decay: f32,
    trust: f32,
    #[comptime] units: usize,
) {
    if CUBE_POS + 1 >= offsets.len() {
        terminate!();
    }
    let unit = UNIT_POS as usize;
    let first = offsets[CUBE_POS] as usize;
    let last = offsets[CUBE_POS + 1] as usize;
    let share = (last - first).div_ceil(units);
    let start = min(first + unit * share, last);
    let end = min(start + share, last);

    // 1. Each unit composes the maps of its own run of tokens.
    let mut gain = 1.0f32;
    let mut offset = 0.0f32;
    for back in 0..end - start {
        let t = end - 1 - back;
        if has(flags, t, over) {
            let cut = has(flags, t, terminal);
            let target = select(cut, targets[t], rewards[t] + offset);
            offset = decay * target + trust * values[t];
            gain = select(cut, 0.0f32, decay * gain);
        }
    }

    // 2. Each composes with all the units after it.
    let mut gains = Shared::<[f32]>::new_slice(units);
    let mut states = Shared::<[f32]>::new_slice(units);
    #[unroll]
    for round in 0..comptime!(units.ilog2() as usize) {
        let later = unit + comptime!(1usize << round);
        gains[unit] = gain;
        states[unit] = offset;
        sync_cube();
        if later < units {
            offset += gain * states[later];
            gain *= gains[later];
        }
        sync_cube();
    }
    states[unit] = offset;
    sync_cube();

    // 3. Each walks its run again, from the next unit's state.
    let mut state = 0.0f32;
    if unit + 1 < units {
        state = states[unit + 1];
    }
    for back in 0..end - start {
        let t = end - 1 - back;
        if has(flags, t, over) {
            let target = select(has(flags, t, terminal), targets[t], rewards[t] + state);
            state = decay * target + trust * values[t];
            advantages[t] = target - values[t];
            targets[t] = target;
        } else {
            advantages[t] = 0.0;
            targets[t] = 0.0;
        }
    }
}

/// Each group's count and mean, and the sums of the deviations from that mean and of their squares.
#[cube(launch)]
fn deviations(
    values: &[f32],
    flags: &[u32],
    offsets: &[u32],
    sums: &mut [f32],
    #[comptime] units: usize,
) {
    let group = CUBE_POS;
    if group + 1 >= offsets.len() {
        terminate!();
    }
    let start = (offsets[group] + UNIT_POS) as usize;
    let end = offsets[group + 1] as usize;
    let mut seen = 0.0f32;
    let mut total = 0.0f32;
    for i in range_stepped(start, end, units) {
        if has(flags, i, MASKED_IN) {
            seen += 1.0;
            total += values[i];
        }
    }
    let count = cube_sum(seen, units);
    let mean = cube_sum(total, units) / max(count, 1.0f32);

    let mut drift = 0.0f32;
    let mut squares = 0.0f32;
    for i in range_stepped(start, end, units) {
        if has(flags, i, MASKED_IN) {
            let deviation = values[i] - mean;
            drift += deviation;
            squares += deviation * deviation;
        }
    }
    let all_drift = cube_sum(drift, units);
    let all_squares = cube_sum(squares, units);
    if UNIT_POS == 0 {
        sums[4 * group] = count;
        sums[4 * group + 1] = mean;
        sums[4 * group + 2] = all_drift;
        sums[4 * group + 3] = all_squares;
    }
}

#[cube(launch)]
fn rescale(values: &[f32], flags: &[u32], offsets: &[u32], maps: &[f32], out: &mut [f32]) {
    let group = CUBE_POS;
    if group + 1 >= offsets.len() {
        terminate!();
    }
    let start = (offsets[group] + UNIT_POS) as usize;
    let low = maps[5 * group + 3];
    let high = maps[5 * group + 4];
    for i in range_stepped(start, offsets[group + 1] as usize, CUBE_DIM as usize) {
        let y = (values[i] - maps[5 * group] - maps[5 * group + 1]) * maps[5 * group + 2];
        // Unlike `clamp`, this lets a NaN through.
        let clamped = select(y < low, low, select(y > high, high, y));
        out[i] = select(has(flags, i, MASKED_IN), clamped, 0.0f32);
    }
}
