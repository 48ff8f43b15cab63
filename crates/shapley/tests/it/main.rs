//! The crate as a user meets it.

mod axioms;
mod calls;
mod estimates;
mod intervals;
mod refusals;

use core_compute::Seed;
use rand::RngExt;
use shapley::{Coalition, Game, Method, Settings, Valuation};

/// The methods that sample and estimate the Shapley value.
const SAMPLERS: [Method; 4] =
    [Method::S3Val, Method::Permutation, Method::KernelShap, Method::ShapleyUcb];

fn settings(method: Method, calls: usize, seed: u64) -> Settings {
    let mut settings = Settings::default();
    (settings.method, settings.calls, settings.seed) = (method, Some(calls), seed);
    settings
}

fn run(mut game: impl Game, players: usize, settings: &Settings) -> Valuation {
    shapley::value(&mut game, players, settings).unwrap()
}

fn values(result: &Valuation) -> Vec<f64> {
    result.players.iter().map(|player| player.value).collect()
}

fn exact(game: impl Game, players: usize) -> Vec<f64> {
    values(&run(game, players, &settings(Method::Exact, 1 << players, 0)))
}

fn uniform(seed: u64, len: usize) -> Vec<f64> {
    let mut rng = Seed::new(seed).stream();
    (0..len).map(|_| rng.random()).collect()
}

fn table(utilities: &[f64]) -> impl Fn(Coalition) -> f64 + Copy {
    move |coalition| utilities[coalition.words()[0] as usize]
}

fn additive(weights: &[f64]) -> impl Fn(Coalition) -> f64 + Copy + Sync {
    move |coalition| coalition.members().map(|player| weights[player]).sum()
}

/// Diminishing returns in a weighted sum, between 0 and 1.
fn saturating(weights: &[f64]) -> impl Fn(Coalition) -> f64 + Copy + Sync {
    move |coalition| 1.0 - (-additive(weights)(coalition) / 2.0).exp()
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

#[track_caller]
fn assert_close(a: &[f64], b: &[f64], tolerance: f64) {
    assert!(distance(a, b) <= tolerance, "{a:?}\nis not\n{b:?}");
}
