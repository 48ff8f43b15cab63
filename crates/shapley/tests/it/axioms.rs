//! Exact values obey the axioms, with and without pipeline order.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// A table of utilities, and a layer for each player.
fn games() -> impl Strategy<Value = (Vec<f64>, Vec<usize>)> {
    let game = |(n, depth): (usize, usize)| (vec(-1.0..1.0, 1 << n), vec(0..depth, n));
    (1..=7_usize, 1..=3_usize).prop_flat_map(game)
}

fn ordered(game: impl Game, layers: &[usize]) -> Vec<f64> {
    let mut settings = Settings::default();
    settings.layers = Some(layers.to_vec());
    values(&run(game, layers.len(), &settings))
}

/// The definition: the mean marginal over the orders that keep to the layers.
fn by_orders(table: &[f64], layers: &[usize], present: usize) -> Vec<f64> {
    let absent = (0..layers.len()).filter(|i| present >> i & 1 == 0);
    let layer = absent.clone().map(|i| layers[i]).min();
    let next: Vec<usize> = absent.filter(|&i| Some(layers[i]) == layer).collect();
    let mut values = vec![0.0; layers.len()];
    for &i in &next {
        let mut later = by_orders(table, layers, present | 1 << i);
        later[i] = table[present | 1 << i] - table[present];
        values.iter_mut().zip(later).for_each(|(value, v)| *value += v / next.len() as f64);
    }
    values
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn values_are_mean_marginals((u, layers) in games()) {
        assert_close(&ordered(table(&u), &layers), &by_orders(&u, &layers, 0), 1e-12);
    }

    #[test]
    fn efficiency((u, layers) in games()) {
        let total: f64 = ordered(table(&u), &layers).iter().sum();
        assert_close(&[total], &[u[u.len() - 1] - u[0]], 1e-12);
    }

    #[test]
    fn symmetry_within_a_layer((u, mut layers) in games()) {
        let last = layers.len() - 1;
        layers[last] = layers[0];
        let swapped = |m: usize| if (m ^ m >> last) & 1 == 1 { m ^ 1 ^ 1 << last } else { m };
        let symmetric: Vec<f64> = (0..u.len()).map(|mask| u[mask] + u[swapped(mask)]).collect();
        let values = ordered(table(&symmetric), &layers);
        assert_close(&[values[0]], &[values[last]], 1e-12);
    }

    #[test]
    fn a_null_player_gets_nothing((u, layers) in games()) {
        let ignoring: Vec<f64> = (0..u.len()).map(|mask| u[mask & !1]).collect();
        assert_close(&ordered(table(&ignoring), &layers)[..1], &[0.0], 1e-12);
    }

    #[test]
    fn linearity((u, layers) in games(), scale in -3.0..3.0, seed: u64) {
        let v = uniform(seed, u.len());
        let mix = |u: &[f64], v: &[f64]| -> Vec<f64> {
            u.iter().zip(v).map(|(u, v)| scale * u + v).collect()
        };
        let parts = mix(&ordered(table(&u), &layers), &ordered(table(&v), &layers));
        assert_close(&ordered(table(&mix(&u, &v)), &layers), &parts, 1e-12);
    }

    #[test]
    fn downstream_realisation((_, layers) in games(), team: u8) {
        let team: Vec<usize> = (0..layers.len()).filter(|i| (team | 1) >> i & 1 == 1).collect();
        let deepest = team.iter().map(|&i| layers[i]).max();
        let earns = |i: usize| f64::from(team.contains(&i) && Some(layers[i]) == deepest);
        let earners: f64 = (0..layers.len()).map(earns).sum();
        let shares: Vec<f64> = (0..layers.len()).map(|i| earns(i) / earners).collect();
        let unanimity = |s: Coalition| f64::from(team.iter().all(|&i| s.contains(i)));
        assert_close(&ordered(unanimity, &layers), &shares, 1e-12);
    }

    #[test]
    fn estimates_are_efficient(
        n in 4..40_usize, each in 5..30_usize, depth in 1..=3_usize, seed: u64,
    ) {
        let noise = |s: Coalition| Seed::new(seed).at(s.words()[0]).bits() as f64 / u64::MAX as f64;
        for method in [Method::S3Val, Method::Permutation, Method::KernelShap] {
            let mut settings = settings(method, each * n, seed);
            settings.layers = Some((0..n).map(|i| i % depth).collect());
            let result = run(noise, n, &settings);
            assert_close(&[values(&result).iter().sum()], &[result.full - result.empty], 1e-12);
        }
    }
}

#[test]
fn two_corpora_and_an_adapter() {
    let u = [0.0, 2.0, 2.0, 3.0, 0.0, 5.0, 5.0, 6.0];
    assert_close(&ordered(table(&u), &[1, 1, 1]), &[2.0, 2.0, 2.0], 1e-12);
    assert_close(&ordered(table(&u), &[1, 1, 2]), &[1.5, 1.5, 3.0], 1e-12);
}

#[test]
fn beta_shapley_agrees_with_a_closed_form_and_with_shapley() {
    let by = |game: &dyn Fn(Coalition) -> f64, n, calls, beta| {
        let mut settings = settings(Method::BetaShapley, calls, 0);
        settings.beta = beta;
        run(game, n, &settings)
    };
    // Player 0 adds 1 when players 1 and 2 are there, so its value is E[p²] under Beta(1, 4), which is 1/15.
    let trio = |s: Coalition| f64::from((0..3).all(|player| s.contains(player)));
    assert_close(
        &values(&by(&trio, 5, 32, (4.0, 1.0))),
        &[1.0 / 15.0, 1.0 / 15.0, 1.0 / 15.0, 0.0, 0.0],
        1e-12,
    );
    let sampled = by(&trio, 70, 71 * 2000, (4.0, 1.0));
    // The standard error is 0.0056.
    assert_close(&values(&sampled)[..4], &[1.0 / 15.0, 1.0 / 15.0, 1.0 / 15.0, 0.0], 0.017);

    let utilities = uniform(1, 64);
    assert_close(
        &values(&by(&table(&utilities), 6, 64, (1.0, 1.0))),
        &exact(table(&utilities), 6),
        1e-12,
    );
}

#[test]
fn banzhaf_and_leave_one_out_follow_their_own_definitions() {
    // Player 0 holds the only left glove.
    let gloves = |s: Coalition| f64::from(s.contains(0) && s.len() > 1);
    let by = |method, n, calls| values(&run(gloves, n, &settings(method, calls, 0)));
    assert_eq!(by(Method::Banzhaf, 3, 8), [0.75, 0.25, 0.25]);
    assert_eq!(by(Method::LeaveOneOut, 3, 8), [1.0, 0.0, 0.0]);
    // Each sampled value has a standard error of 0.016.
    assert_close(&by(Method::Banzhaf, 13, 8000), &by(Method::Banzhaf, 13, 8192), 0.1);
}
