//! The games on which S3Val's design was chosen. None is among those it is scored on.

use std::path::Path;

use core_compute::{Seed, Stream};
use rand::RngExt;
use rand::seq::index::sample;
use shapley::{Allocation, Settings};

use crate::accuracy::PER_PLAYER;
use crate::games::Known;
use crate::score::{Score, geometric_mean, runs};
use crate::{Result, header};

/// The error of each allocation over that of the fixed one. Large games get fewer seeds, as each
/// run averages over more players.
pub(crate) fn allocations(_: &Path) -> Result<()> {
    let games = games();
    header(&["Calls", "Pilot", "Adaptive"]);
    for per_player in PER_PLAYER {
        let errors = |allocation| {
            let mut settings = Settings::default();
            settings.allocation = allocation;
            let error = |game: &Known| {
                let seeds = (120 / game.players()).max(1) as u64;
                let runs = runs(game, &settings, per_player * game.players(), seeds);
                Score::of(&runs, &game.values).error.0
            };
            geometric_mean(games.iter().map(error))
        };
        let [fixed, pilot, adaptive] =
            [Allocation::Fixed, Allocation::Pilot, Allocation::Adaptive].map(errors);
        println!("| {per_player}n | {:.2} | {:.2} |", pilot / fixed, adaptive / fixed);
    }
    Ok(())
}

fn games() -> Vec<Known> {
    let rng = &mut Seed::new(7).named("design").stream();
    let mut weights = |n: usize, most: f64| -> Vec<usize> {
        (0..n).map(|_| most.powf(rng.random()).round() as usize).collect()
    };
    let (votes, sizes, claims) = (weights(36, 30.0), weights(40, 20.0), weights(24, 12.0));
    let total = |weights: &[usize]| weights.iter().sum::<usize>() as f64;
    let (quota, half, estate) = (0.6 * total(&votes), 0.1 * total(&sizes), 0.65 * total(&claims));
    vec![
        Known::of_total("majority36", votes, move |t| f64::from(t >= quota)),
        Known::of_total("saturating40", sizes, move |t| t / (t + half)),
        Known::of_total("bankruptcy24", claims, move |t| (t - estate).max(0.0)),
        Known::teams("cover60", 60, teams(rng, 60, 150, 1..=14, 0.0), true),
        Known::teams("cover200", 200, teams(rng, 200, 800, 1..=8, 0.0), true),
        Known::teams("large-teams30", 30, teams(rng, 30, 40, 1..=15, -1.0), false),
        Known::teams("small-teams64", 64, teams(rng, 64, 60, 1..=4, -0.5), false),
        Known::facility("stars40", stars(rng, 40, 4)),
        Known::facility("nearest80", nearest(rng, 80, 40)),
        Known::facility("nearest300", nearest(rng, 300, 30)),
        Known::table("neighbours12", neighbours(rng, 12, 1)),
        Known::table("neighbours11", neighbours(rng, 11, 8)),
        Known::table("regression13", regression(rng, 13)),
    ]
}

/// Random teams with dividends from `least` to 1.
fn teams(
    rng: &mut Stream,
    n: usize,
    count: usize,
    sizes: std::ops::RangeInclusive<usize>,
    least: f64,
) -> Vec<(Vec<usize>, f64)> {
    let team = |_| {
        let size = rng.random_range(sizes.clone());
        (sample(rng, n, size).into_vec(), rng.random_range(least..1.0))
    };
    (0..count).map(team).collect()
}

/// Scores in which a few players are far ahead in most columns.
fn stars(rng: &mut Stream, n: usize, columns: usize) -> Vec<Vec<f64>> {
    let row = |_| {
        let talent = rng.random_range(0.01..1.0_f64).powf(-0.7);
        (0..columns).map(|_| talent * rng.random_range(0.4..1.0)).collect()
    };
    (0..n).map(row).collect()
}

fn point(rng: &mut Stream) -> [f64; 3] {
    [rng.random(), rng.random(), rng.random()]
}

fn distance(a: &[f64; 3], b: &[f64; 3]) -> f64 {
    (0..3).map(|k| (a[k] - b[k]).powi(2)).sum::<f64>().sqrt()
}

/// How near each player is to each query, in a cube.
pub(crate) fn nearest(rng: &mut Stream, n: usize, queries: usize) -> Vec<Vec<f64>> {
    let queries: Vec<_> = (0..queries).map(|_| point(rng)).collect();
    let row =
        |player| queries.iter().map(|query| (-4.0 * distance(&player, query)).exp()).collect();
    (0..n).map(|_| point(rng)).map(row).collect()
}

/// The accuracy of a vote among three nearest neighbours, when each player owns `each` points.
fn neighbours(rng: &mut Stream, n: usize, each: usize) -> Vec<f64> {
    let mut labelled = |_| {
        let at = point(rng);
        (at, at[0] + at[1] + rng.random_range(-0.4..0.4) > 1.0)
    };
    let owned: Vec<_> = (0..n * each).map(&mut labelled).collect();
    let tests = (0..200).map(labelled).map(|(at, label)| {
        let mut order: Vec<usize> = (0..owned.len()).collect();
        order.sort_by(|&a, &b| distance(&owned[a].0, &at).total_cmp(&distance(&owned[b].0, &at)));
        order.iter().map(|&i| (i / each, if owned[i].1 == label { 1 } else { -1 })).collect()
    });
    let tests: Vec<Vec<(usize, i32)>> = tests.collect();
    let accuracy = |mask: usize| {
        let votes = tests.iter().map(|order| {
            let present = order.iter().filter(|(owner, _)| mask >> owner & 1 == 1);
            present.take(3).map(|(_, vote)| vote).sum::<i32>()
        });
        votes.filter(|&vote| vote > 0).count() as f64 / tests.len() as f64
    };
    (0..1 << n).map(accuracy).collect()
}

/// The fit of a pooled mean to its target, with noise such as retraining adds. Players differ in
/// volume and in bias.
fn regression(rng: &mut Stream, n: usize) -> Vec<f64> {
    let means: Vec<_> = (0..n).map(|_| (rng.random_range(1.0..6.0), point(rng))).collect();
    let fit = |mask: usize| {
        let present = || (0..n).filter(|i| mask >> i & 1 == 1).map(|i| means[i]);
        let volume = 1.0 + present().map(|(volume, _)| volume).sum::<f64>();
        let pooled =
            [0, 1, 2].map(|k| present().map(|(v, mean)| v * mean[k]).sum::<f64>() / volume);
        1.0 - distance(&pooled, &[0.5; 3]) + rng.random_range(-0.03..0.03)
    };
    (0..1 << n).map(fit).collect()
}
