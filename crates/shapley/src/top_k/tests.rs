use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// A passage's owner, its score and whether it is gold. Few scores, so that ties are common.
type Passage = (usize, u8, bool);

/// The slow twin of the utility: rank what is present, with ties to the earlier passage.
fn utility(queries: &[Vec<Passage>], k: usize, mask: usize) -> f64 {
    let is_won = |passages: &&Vec<Passage>| {
        let mut present: Vec<_> = passages.iter().filter(|p| mask >> p.0 & 1 == 1).collect();
        present.sort_by_key(|&&(_, score, _)| std::cmp::Reverse(score));
        present.iter().take(k).any(|&&(_, _, is_gold)| is_gold)
    };
    queries.iter().filter(is_won).count() as f64 / queries.len() as f64
}

/// The slow twin of the values: Shapley's formula over every coalition.
fn enumerate(utilities: &[f64], players: usize) -> Vec<f64> {
    let factorial = |n: usize| (1..=n).product::<usize>() as f64;
    let value = |player: usize| {
        let without = (0..utilities.len()).filter(|mask| mask >> player & 1 == 0);
        let terms = without.map(|mask| {
            let size = mask.count_ones() as usize;
            let weight = factorial(size) * factorial(players - 1 - size) / factorial(players);
            weight * (utilities[mask | 1 << player] - utilities[mask])
        });
        terms.sum()
    };
    (0..players).map(value).collect()
}

fn check(queries: &[Vec<Passage>], players: usize, k: usize) {
    let rank = |passages: &Vec<Passage>| {
        let mut passages = passages.clone();
        passages.sort_by_key(|&(_, score, _)| std::cmp::Reverse(score));
        Ranking::new(passages.into_iter().map(|(owner, _, is_gold)| (owner, is_gold)))
    };
    let game = TopK::new(players, k, queries.iter().map(rank).collect()).unwrap();
    let utilities: Vec<f64> = (0..1 << players).map(|mask| utility(queries, k, mask)).collect();
    for (mask, &expected) in utilities.iter().enumerate() {
        assert_eq!(game.share_won(|player| mask >> player & 1 == 1), expected);
    }
    for (value, expected) in game.values().into_iter().zip(enumerate(&utilities, players)) {
        assert!((value - expected).abs() < 1e-14, "{value} is not {expected}");
    }
}

fn queries(players: usize, most: usize) -> impl Strategy<Value = Vec<Vec<Passage>>> {
    let passage = (0..players, 0..4_u8, prop::bool::weighted(0.2));
    prop::collection::vec(prop::collection::vec(passage, 0..=most), 1..4)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn values_of_sellers_equal_enumeration(
        (players, queries) in (1..=10_usize).prop_flat_map(|n| (Just(n), queries(n, 30))),
        k in 1..=9_usize,
    ) {
        check(&queries, players, k);
    }

    #[test]
    fn values_of_passages_equal_enumeration(mut queries in queries(1, 10), k in 1..=6_usize) {
        for passages in &mut queries {
            passages.iter_mut().enumerate().for_each(|(index, passage)| passage.0 = index);
        }
        check(&queries, 10, k);
    }

    #[test]
    fn ordered_values_equal_enumeration_within_each_layer(
        queries in queries(8, 16), layers in prop::collection::vec(0..3_usize, 8), k in 1..=6_usize,
    ) {
        let (mut valuer, mut values) = (Valuer::new(8, k).unwrap(), [0.0; 8]);
        for mut passages in queries.clone() {
            passages.sort_by_key(|&(_, score, _)| std::cmp::Reverse(score));
            let ranking = Ranking::new(passages.into_iter().map(|(owner, _, gold)| (owner, gold)));
            let add = |player: usize, part| values[player] += part / queries.len() as f64;
            valuer.credit(&ranking, |player| layers[player], add).unwrap();
        }
        let below = |layer| (0..8).filter(|&p| layers[p] < layer).map(|p| 1 << p).sum::<usize>();
        for (player, &layer) in layers.iter().enumerate() {
            let (present, allowed) = (below(layer), below(layer + 1));
            let utilities: Vec<f64> =
                (0..256).map(|mask| utility(&queries, k, (mask | present) & allowed)).collect();
            prop_assert!((values[player] - enumerate(&utilities, 8)[player]).abs() < 1e-14);
        }
    }
}

#[test]
fn the_largest_k_stays_exact_among_many_players() {
    // Gold counts when it comes among the first k of the M players that matter: k/M of all orders.
    let players = 200_000;
    let ranking = Ranking::new((0..players).map(|player| (player, player == players - 1)));
    let values = TopK::new(players, MAX_K, vec![ranking]).unwrap().values();
    let winner = MAX_K as f64 / players as f64;
    assert!((values[players - 1] / winner - 1.0).abs() < 1e-12);
    assert!((values[0] * (players - 1) as f64 / winner + 1.0).abs() < 1e-12);
}

#[test]
fn values_of_many_sellers_sum_to_the_utility_of_all() {
    for (k, won) in [(5, 0.0), (MAX_K, 1.0)] {
        let passages = (0..5000_usize).map(|rank| (rank * rank % 997, rank % 700 == 60));
        let values = TopK::new(997, k, vec![Ranking::new(passages)]).unwrap().values();
        assert!((values.iter().sum::<f64>() - won).abs() < 1e-12);
        assert!(values.iter().any(|&value| value > 0.01));
    }
}

#[test]
fn what_is_not_a_game_is_refused() {
    let rankings = || vec![Ranking::new([(2, true)])];
    assert!(matches!(TopK::new(3, 0, rankings()), Err(Error::K(0))));
    assert!(matches!(TopK::new(2, 1, rankings()), Err(Error::Owner { owner: 2, players: 2 })));
    assert!(matches!(TopK::new(3, 1, Vec::new()), Err(Error::NoQueries)));
}
