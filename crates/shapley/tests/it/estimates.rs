//! Sampled values are unbiased, and accurate where the game has structure.

use shapley::Allocation;

use super::*;

/// Each player's mean error over `seeds`, in standard errors of that mean, is below 4. An unbiased
/// estimator fails that for one player in 15,000.
#[track_caller]
fn assert_unbiased(u: &[f64], mut settings: Settings, seeds: u64) {
    let n = u.len().ilog2() as usize;
    let mut whole = settings.clone();
    whole.calls = Some(u.len());
    let truth = values(&run(table(u), n, &whole));
    let mut sums = vec![(0.0, 0.0); n];
    for seed in 0..seeds {
        settings.seed = seed;
        for (i, value) in values(&run(table(u), n, &settings)).iter().enumerate() {
            sums[i] = (sums[i].0 + value - truth[i], sums[i].1 + (value - truth[i]).powi(2));
        }
    }
    let scores: Vec<f64> =
        sums.iter().map(|(sum, squares)| sum / (squares.sqrt() + 1e-9)).collect();
    assert!(scores.iter().all(|z| z.abs() < 4.0), "{scores:.1?}");
}

/// Noise with rare large values, which no surrogate can learn and a biased one would smooth away.
fn spiky(n: usize) -> Vec<f64> {
    uniform(3, 1 << n).iter().map(|x| x.powi(12)).collect()
}

#[test]
fn s3val_is_unbiased() {
    let votes = |mask: usize| (0..9).filter(|i| mask >> i & 1 == 1).map(|i| i + 1).sum::<usize>();
    let voting: Vec<f64> = (0..512).map(|mask| f64::from(votes(mask) > 22)).collect();
    assert_unbiased(&spiky(8), settings(Method::S3Val, 40, 0), 600);
    assert_unbiased(&spiky(8), settings(Method::S3Val, 200, 0), 200);
    assert_unbiased(&voting, settings(Method::S3Val, 90, 0), 200);
}

#[test]
fn a_pilot_layers_and_wrong_hints_leave_it_unbiased() {
    assert_unbiased(&spiky(11), settings(Method::S3Val, 1500, 0), 100);
    let mut settings = settings(Method::S3Val, 70, 0);
    settings.layers = Some(vec![1, 1, 1, 0, 1, 1, 0, 1, 1, 1]);
    (settings.groups, settings.sketches) =
        (vec![(0..10).map(|i| i % 2).collect()], vec![uniform(1, 10)]);
    assert_unbiased(&spiky(10), settings, 400);
}

#[test]
fn permutation_sampling_is_unbiased() {
    assert_unbiased(&spiky(5), settings(Method::Permutation, 22, 0), 3000);
}

#[test]
fn additive_games_are_recovered_at_every_width_of_mask() {
    for n in [63, 64, 65, 100, 129, 1100] {
        let weights = uniform(4, n);
        for method in SAMPLERS {
            let game = |s: Coalition| 7.0 + additive(&weights)(s);
            assert_close(&values(&run(game, n, &settings(method, 5 * n, 0))), &weights, 1e-6);
        }
    }
}

#[test]
fn clones_and_constants_give_numbers_and_wide_intervals() {
    for method in SAMPLERS {
        let any = run(|s: Coalition| f64::from(!s.is_empty()), 30, &settings(method, 130, 0));
        assert!(any.players.iter().all(|p| p.value.is_finite() && p.lower < p.upper), "{method}");
        let flat = run(|_: Coalition| 2.5, 30, &settings(method, 130, 0));
        assert!(flat.players.iter().all(|p| p.value == 0.0 && p.upper == f64::INFINITY));
    }
}

#[test]
fn degenerate_games_give_sane_numbers() {
    let hash = |s: Coalition| Seed::new(s.words()[0]).bits();
    let games: [&dyn Fn(Coalition) -> f64; 7] = [
        &|s| f64::from(hash(s) % 200 == 0),
        &|s| f64::from(s.len() == 3 && s.contains(0)),
        &|s| (s.len() % 2) as f64,
        &|s| 0.5_f64.powi((hash(s) % 900) as i32),
        &|s| 0.01_f64.powi(s.len() as i32) * (hash(s) % 2) as f64,
        &|s| 1.0 + 1e-15 * (hash(s) % 4) as f64,
        &|s| 1e-158 * (hash(s) % 9) as f64,
    ];
    for (at, game) in games.into_iter().enumerate() {
        for (n, calls) in [(4, 12), (5, 20), (6, 30), (9, 200), (12, 1400), (40, 120), (40, 400)] {
            let result = run(game, n, &settings(Method::S3Val, calls, at as u64));
            // No utility spans more than 1, so no value is larger.
            let sane = |p: &shapley::PlayerValue| p.value.abs() < 1.5 && p.lower <= p.upper;
            assert!(result.players.iter().all(sane), "game {at}, {n} players: {result:?}");
        }
    }
}

#[test]
fn the_unit_of_utility_changes_nothing() {
    let weights = uniform(5, 14);
    let plain = run(saturating(&weights), 14, &settings(Method::S3Val, 600, 0));
    for unit in [2f64.powi(-150), 2f64.powi(150)] {
        let scaled = run(
            |s: Coalition| unit * saturating(&weights)(s),
            14,
            &settings(Method::S3Val, 600, 0),
        );
        for (a, b) in plain.players.iter().zip(&scaled.players) {
            assert_close(&[a.value, a.upper], &[b.value / unit, b.upper / unit], 1e-6);
        }
    }
}

/// The root mean square error over four seeds.
fn error(game: impl Fn(Coalition) -> f64, truth: &[f64], settings: &Settings) -> f64 {
    let squared = |seed| {
        let mut settings = settings.clone();
        settings.seed = seed;
        distance(&values(&run(&game, truth.len(), &settings)), truth).powi(2)
    };
    ((0..4).map(squared).sum::<f64>() / 4.0).sqrt()
}

#[test]
fn s3val_beats_the_baselines_on_each_kind_of_game() {
    let weights = uniform(6, 16);
    let best = |s: Coalition| s.members().map(|i| weights[i].powi(6)).fold(0.0, f64::max);
    let voting =
        |s: Coalition| f64::from(additive(&weights)(s) > weights.iter().sum::<f64>() / 2.0);
    let teams = |s: Coalition| {
        (0..6).filter(|t| (0..4).all(|k| s.contains((3 * t + k * k) % 16))).count() as f64
    };
    let games: [&dyn Fn(Coalition) -> f64; 4] = [&saturating(&weights), &best, &voting, &teams];
    for (at, game) in games.into_iter().enumerate() {
        let truth = exact(game, 16);
        let [ours, others @ ..] =
            SAMPLERS.map(|method| error(game, &truth, &settings(method, 1200, 0)));
        assert!(others.iter().all(|other| ours < 0.6 * other), "game {at}: {ours} and {others:?}");
    }
}

#[test]
fn true_groups_lower_the_error() {
    // Ten clusters of six clones: one member of a cluster is as good as all.
    let covered =
        |s: Coalition| (0..10).filter(|c| (0..6).any(|k| s.contains(c + 10 * k))).count() as f64;
    let (truth, mut settings) = ([1.0 / 6.0; 60], settings(Method::S3Val, 600, 0));
    let without = error(covered, &truth, &settings);
    settings.groups = vec![(0..60).map(|i| i % 10).collect()];
    assert!(error(covered, &truth, &settings) < 0.5 * without);
}

#[test]
fn a_true_sketch_lowers_the_error() {
    // Effects show only at middling sizes, so the players alone tell nothing.
    let volume = uniform(7, 60);
    let game = |s: Coalition| {
        if (10..=50).contains(&s.len()) { additive(&volume)(s) - 0.5 * s.len() as f64 } else { 0.0 }
    };
    let mean = volume.iter().sum::<f64>() / 60.0;
    let truth: Vec<f64> = volume.iter().map(|v| (v - mean) * 41.0 / 59.0).collect();
    let mut settings = settings(Method::S3Val, 360, 0);
    let without = error(game, &truth, &settings);
    settings.sketches = vec![volume.clone()];
    assert!(error(game, &truth, &settings) < 0.8 * without);
}

#[test]
fn adaptive_batches_go_to_the_sizes_that_matter() {
    let noisy =
        |s: Coalition| if s.len() == 9 { (Seed::new(s.words()[0]).bits() % 2) as f64 } else { 0.0 };
    let [fixed, pilot, adaptive] = [Allocation::Fixed, Allocation::Pilot, Allocation::Adaptive]
        .map(|allocation| {
            let (mut settings, mut count) = (settings(Method::S3Val, 5000, 0), 0);
            settings.allocation = allocation;
            let counted = |s: Coalition| {
                count += usize::from(s.len() == 9);
                noisy(s)
            };
            run(counted, 30, &settings);
            count
        });
    assert!(2 * pilot > 3 * fixed && 2 * adaptive > 3 * fixed, "{fixed} {pilot} {adaptive}");
}
