//! The identity that S3Val's unbiasedness rests on, against enumeration.

use core_compute::Seed;
use rand::RngExt;

use super::*;
use crate::oracle::Layer;
use crate::{Coalitions, Settings};

/// Fits on two thirds of the pairs, checks the values and gives the surrogate to `inspect`.
fn check(n: usize, utility: impl Fn(u64) -> f64, inspect: impl Fn(&Surrogate) -> bool) {
    let everyone = (1 << n) - 1;
    let ends: Vec<_> = (0..n).map(|i| [utility(1 << i), utility(everyone ^ 1 << i)]).collect();
    let hints = Hints::new(&ends, &Layer::all(n, None)[0], &Settings::default());
    let mut all = Coalitions::new(n);
    for size in 2..=n as u32 / 2 {
        let masks = (0..everyone).filter(|mask| mask.count_ones() == size);
        masks.for_each(|mask| all.push_words(&[mask]));
    }
    let all: Vec<Row> = all.iter().map(|members| Row { members, size: members.len() }).collect();
    let mask = |row: &Row| row.members.words()[0];

    let mut rng = Seed::new(n as u64).stream();
    let rows: Vec<Row> = all.iter().copied().filter(|_| rng.random_ratio(2, 3)).collect();
    let odd = rows.iter().map(|row| (utility(mask(row)) - utility(everyone ^ mask(row))) / 2.0);
    let surrogate = Surrogate::fit(&hints, &rows, &odd.collect::<Vec<_>>());
    assert!(inspect(&surrogate), "the part under test was not used");

    let shares: Vec<f64> = (0..=n / 2).map(|s| if s < 2 { 0.0 } else { rng.random() }).collect();
    let mut expected = vec![0.0; n];
    for same in all.chunk_by(|a, b| a.size == b.size) {
        let s = same[0].size;
        for &row in same {
            let term = shares[s] * surrogate.predict(row) / same.len() as f64;
            expected.iter_mut().for_each(|value| *value -= term / (n - s) as f64);
            row.add_to(&mut expected, term / (n - s) as f64 + term / s as f64);
            if 2 * s == n {
                let other = [everyone ^ mask(&row)];
                let other = Row { members: Coalition::new(&other), size: s };
                assert!((surrogate.predict(row) + surrogate.predict(other)).abs() < 1e-12);
            }
        }
    }
    for (value, expected) in surrogate.values(&shares).iter().zip(expected) {
        assert!((value - expected).abs() < 1e-12, "{value} is not {expected}");
    }
}

fn volume(mask: u64) -> f64 {
    (0..64).filter(|i| mask >> i & 1 == 1).map(|i| f64::from(i * i + 1)).sum()
}

#[test]
fn linear_and_curved_terms_match_enumeration() {
    let curved = |model: &Surrogate| {
        let row = Row { members: Coalition::new(&[0b11]), size: 2 };
        model.weight_left() > 0.5 && model.curvature.predict(&model.linear, row).abs() > 1e-6
    };
    for n in [7, 8, 9, 10] {
        check(n, |mask| (volume(mask) / 100.0).sqrt(), curved);
    }
}

#[test]
fn teams_match_enumeration() {
    let game =
        |mask| f64::from(mask & 0b1011 == 0b1011) + 0.7 * f64::from(mask & 0b1_1111_0000 != 0);
    let nobody = Row { members: Coalition::new(&[0]), size: 0 };
    for n in [9, 10] {
        check(n, game, |model| (model.teams.predict(nobody) + 0.85).abs() < 0.05);
    }
}

#[test]
fn thresholds_match_enumeration() {
    for n in [9, 10] {
        let wins = |mask| ((volume(mask) - volume((1 << n) - 1) / 2.0) / 30.0).tanh();
        check(n, wins, |model| !model.thresholds.is_empty());
    }
}
