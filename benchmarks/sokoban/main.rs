//! Times the Sokoban generator beside the same one in plain Python, and prints the table of
//! `docs/evidence/environments.md`. Time is CPU time on one thread, which other work disturbs less
//! than it does the clock.

use std::hint::black_box;
use std::process::{Command, ExitCode, Stdio};
use std::{env, iter};

use benchmarks::usage;
use envs::{Instance, Seed, SokobanSettings, Spec, Task};

// As in `ragen`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// RAGEN's variants: the name, the size, the boxes and the search depth.
const VARIANTS: [(&str, usize, usize, usize); 2] = [("Simple", 6, 1, 300), ("Larger", 8, 2, 10)];
/// The sides take turns this many times, on fresh seeds.
const ROUNDS: u64 = 9;
/// Levels in a round. We make more, so that both sides run about as long.
const THEIR_LEVELS: u64 = 2_000;
const OUR_LEVELS: u64 = 200_000;
/// How far the two sides' mean [`features`] may differ, as a share. Chance gives up to 1%.
const TOLERANCE: f64 = 0.03;

fn main() -> ExitCode {
    run().inspect_err(|e| eprintln!("error: {e}")).map_or(ExitCode::FAILURE, |()| 0.into())
}

fn run() -> Result<()> {
    println!("| Variant | Ours, levels/s | Python, levels/s | Ratio |\n|---|---|---|---|");
    for (name, size, boxes, search_depth) in VARIANTS {
        let mut settings = SokobanSettings::default();
        (settings.size, settings.boxes, settings.search_depth) = (size, boxes, search_depth);
        let task = Spec::Sokoban(settings.clone()).build()?;
        let (mut rates, mut their_grids) = (Vec::new(), Vec::new());
        for round in 0..ROUNDS {
            let (their_rate, grids) = theirs(&settings, round)?;
            rates.push([ours(&*task, round)?, their_rate]);
            their_grids.extend(grids);
        }
        check_agreement(&*task, &their_grids, size)?;
        let [ours, theirs] = [0, 1].map(|side| spread(rates.iter().map(|rates| rates[side]))[1]);
        let [least, median, most] = spread(rates.iter().map(|[ours, theirs]| ours / theirs));
        println!("| {name} | {ours:.0} | {theirs:.0} | {median:.0} ({least:.0} to {most:.0}) |");
    }
    Ok(())
}

/// Levels a second, by the call that a rollout makes.
fn ours(task: &dyn Task, round: u64) -> Result<f64> {
    let start = usage().0;
    for seed in round * OUR_LEVELS..(round + 1) * OUR_LEVELS {
        black_box(task.start(Instance::Train(Seed::new(seed)), Seed::new(0))?);
    }
    Ok(OUR_LEVELS as f64 / (usage().0 - start))
}

/// Levels a second, and the levels.
fn theirs(settings: &SokobanSettings, round: u64) -> Result<(f64, Vec<String>)> {
    let remedy = "set STARMARK_PYTHON to Python 3.11 or later";
    let output = Command::new(env::var_os("STARMARK_PYTHON").unwrap_or("python3".into()))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/peers/sokoban_peer.py"))
        .args([settings.size, settings.boxes, settings.search_depth].map(|n| n.to_string()))
        .args([round * THEIR_LEVELS, THEIR_LEVELS].map(|n| n.to_string()))
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| format!("the peer did not start: {error}; {remedy}"))?;
    if !output.status.success() {
        return Err(format!("the peer ended with {}; {remedy}", output.status).into());
    }
    let (seconds, grids): (f64, _) = serde_json::from_slice(&output.stdout)?;
    Ok((THEIR_LEVELS as f64 / seconds, grids))
}

/// The sides have different random streams, so their levels can agree only on average.
fn check_agreement(task: &dyn Task, their_grids: &[String], size: usize) -> Result<()> {
    let (mut ours, mut theirs) = ([0.0; 3], [0.0; 3]);
    for (seed, their_grid) in (0..).zip(their_grids) {
        let env = task.start(Instance::Train(Seed::new(seed)), Seed::new(0))?;
        let our_grid = env.observation().replace('\n', "");
        for (sums, grid) in [(&mut ours, &our_grid), (&mut theirs, their_grid)] {
            iter::zip(sums, features(grid, size)).for_each(|(sum, value)| *sum += value as f64);
        }
    }
    if iter::zip(ours, theirs).all(|(ours, theirs)| (ours / theirs - 1.0).abs() < TOLERANCE) {
        return Ok(());
    }
    Err(format!("the sides make different levels: features sum to {ours:?} and {theirs:?}").into())
}

/// The free cells, and the summed distances from boxes to targets and from boxes to the player.
fn features(grid: &str, size: usize) -> [usize; 3] {
    let cells = |symbol| grid.match_indices(symbol).map(|(cell, _)| (cell / size, cell % size));
    let distances = |symbol| {
        let pairs = cells('X').flat_map(|a| cells(symbol).map(move |b| (a, b)));
        pairs.map(|(a, b)| a.0.abs_diff(b.0) + a.1.abs_diff(b.1)).sum()
    };
    [cells('_').count(), distances('O'), distances('P')]
}

/// The least, the median and the greatest.
fn spread(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    [values[0], values[values.len() / 2], values[values.len() - 1]]
}
