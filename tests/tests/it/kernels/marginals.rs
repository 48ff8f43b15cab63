use ::kernels::twin::marginals as twin;
use core_compute::marginals::{BestScore, Masks, Orders, Sums, Weights, from_masks, from_orders};
use core_compute::{Device, Seed, Stream};
use proptest::prelude::*;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::{assert_close, assert_refused, assert_same_on_any_threads, for_all};

on_every_backend!(
    sums_match_the_twin,
    best_score_utilities_match_the_twin,
    more_rows_than_a_grid_axis,
    both_sums_give_the_glove_game_its_values,
    an_empty_batch_gives_zeros,
);

fn tolerance(device: &Device) -> f64 {
    if device.is_cpu() { 1e-12 } else { 2e-5 }
}

fn numbers(rng: &mut Stream, len: usize) -> Vec<f64> {
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// Random orders, and a random prefix of each as a coalition.
struct Sample {
    players: usize,
    orders: Vec<u32>,
    sizes: Vec<usize>,
    words: Vec<u64>,
}

impl Sample {
    fn new(rng: &mut Stream, rows: usize, players: usize) -> Self {
        let mut sample = Self { players, orders: vec![], sizes: vec![], words: vec![] };
        let mut order: Vec<_> = (0..players as u32).collect();
        for _ in 0..rows {
            order.shuffle(rng);
            let (size, mut words) = (rng.random_range(0..=players), vec![0; players.div_ceil(64)]);
            order[..size].iter().for_each(|&p| words[p as usize / 64] |= 1 << (p % 64));
            sample.orders.extend(&order);
            sample.sizes.push(size);
            sample.words.extend(words);
        }
        sample
    }

    fn batches(&self) -> (Orders<'_>, Masks<'_>) {
        let players = self.players;
        (Orders { players, orders: &self.orders }, Masks { players, words: &self.words })
    }

    fn check_sums(&self, device: &Device, rng: &mut Stream) -> [Sums; 2] {
        let ((orders, masks), rows) = (self.batches(), self.sizes.len());
        let prefixes = numbers(rng, rows * (self.players + 1));
        let [utilities, members, others] = [(); 3].map(|()| numbers(rng, rows));
        let weights = Weights { members: &members, others: &others };
        let found = [
            from_orders(device, &orders, &prefixes).unwrap(),
            from_masks(device, &masks, &utilities, &weights).unwrap(),
        ];
        let twins =
            [twin::from_orders(&orders, &prefixes), twin::from_masks(&masks, &utilities, &weights)];
        for (found, twin) in found.iter().zip(twins) {
            assert_close("sum", &found.sum, &twin.sum, tolerance(device));
            assert_close("squares", &found.squares, &twin.squares, tolerance(device));
        }
        found
    }

    fn check_utilities(&self, device: &Device, rng: &mut Stream, queries: usize) {
        // Many ties, two of them between zeros, and a gap that f32 cannot hold.
        let levels = [f64::NEG_INFINITY, -1.0, -0.0, 0.0, 1.0, 1.0 + 1e-12];
        let cells = self.players * queries;
        let scores: Vec<_> = (0..cells).map(|_| levels[rng.random_range(0..6)]).collect();
        let payoffs = numbers(rng, cells);
        let utility = |members| twin::best_score_utility(queries, &scores, &payoffs, members);
        let game = BestScore::new(queries, &scores, &payoffs).unwrap();
        let ((orders, masks), n) = (self.batches(), self.players);

        let prefixes = game.prefix_utilities(device, &orders).unwrap();
        let members = self.orders.chunks(n).flat_map(|order| (0..=n).map(|size| &order[..size]));
        let expected: Vec<_> = members.map(utility).collect();
        assert_close("prefixes", &prefixes, &expected, tolerance(device));

        let pick = |all: &[f64]| -> Vec<f64> {
            all.chunks(n + 1).zip(&self.sizes).map(|(row, &size)| row[size]).collect()
        };
        let coalitions = game.utilities(device, &masks).unwrap();
        assert_close("coalitions", &coalitions, &pick(&expected), tolerance(device));
        if device.is_cpu() {
            assert_eq!(coalitions, pick(&prefixes), "one coalition, two utilities");
        }
    }
}

fn players() -> impl Strategy<Value = usize> {
    prop_oneof![1..10_usize, 62..67_usize, 1..200_usize]
}

fn sums_match_the_twin(device: &Device) {
    for_all(device, (0..400_usize, players()), |(rows, players), rng| {
        Sample::new(rng, rows, players).check_sums(device, rng);
    });
}

fn best_score_utilities_match_the_twin(device: &Device) {
    for_all(device, (0..4_usize, players(), 1..70_usize), |(rows, players, queries), rng| {
        Sample::new(rng, rows, players).check_utilities(device, rng, queries);
    });
    // More queries than a GPU's cube holds at once.
    let rng = &mut Seed::new(1).stream();
    Sample::new(rng, 3, 9).check_utilities(device, rng, 4099);
}

fn more_rows_than_a_grid_axis(device: &Device) {
    let rng = &mut Seed::new(2).stream();
    let sample = Sample::new(rng, 65_539, 2);
    sample.check_sums(device, rng);
    sample.check_utilities(device, rng, 2);
}

/// Player 0 has a left glove and the others a right one each; a pair is worth 1.
fn both_sums_give_the_glove_game_its_values(device: &Device) {
    let utility = |mask: u64| f64::from(mask & 1 == 1 && mask > 1);
    let values = [2.0 / 3.0, 1.0 / 6.0, 1.0 / 6.0];

    let words: Vec<u64> = (0..8).collect();
    let by_size = |of: [f64; 4]| words.iter().map(|w| of[w.count_ones() as usize] / 6.0).collect();
    let [members, others]: [Vec<f64>; 2] =
        [[0.0, 2.0, 1.0, 2.0], [-2.0, -1.0, -2.0, 0.0]].map(by_size);
    let utilities: Vec<_> = words.iter().copied().map(utility).collect();
    let weights = Weights { members: &members, others: &others };
    let sums = from_masks(device, &Masks { players: 3, words: &words }, &utilities, &weights);
    assert_close("from masks", &sums.unwrap().sum, &values, tolerance(device));

    let mut total = Sums::zeros(3);
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let prefixes = [0, 1, 2, 3].map(|size| utility(order[..size].iter().map(|p| 1 << p).sum()));
        total.add(&from_orders(device, &Orders { players: 3, orders: &order }, &prefixes).unwrap());
    }
    assert_eq!((total.sum, total.squares), (vec![4.0, 1.0, 1.0], vec![4.0, 1.0, 1.0]));
}

fn an_empty_batch_gives_zeros(device: &Device) {
    let rng = &mut Seed::new(3).stream();
    let sample = Sample::new(rng, 0, 5);
    assert_eq!(sample.check_sums(device, rng), [Sums::zeros(5), Sums::zeros(5)]);
    sample.check_utilities(device, rng, 3);
}

#[test]
fn bad_input_is_an_error() {
    let cpu = &Device::cpu();
    let ordered =
        |players, orders, utilities| from_orders(cpu, &Orders { players, orders }, utilities);
    assert_refused(ordered(2, &[0, 1, 1, 1], &[0.0; 6]), "order 1 is not a permutation of 0..2");
    assert_refused(ordered(2, &[0, 9], &[0.0; 3]), "order 0 is not a permutation");
    assert_refused(ordered(2, &[0], &[]), "1 entries do not make orders of 2 players");
    assert_refused(ordered(0, &[], &[]), "orders of 0 players");
    assert_refused(ordered(2, &[0, 1], &[0.0; 2]), "utilities has 2 entries; expected 3");
    assert_refused(ordered(2, &[0, 1], &[0.0, f64::NAN, 0.0]), "utilities[1] is NaN");

    let weights = Weights { members: &[1.0], others: &[0.0] };
    let masked = |players, words, u| from_masks(cpu, &Masks { players, words }, &[u], &weights);
    assert_refused(masked(3, &[8], 0.0), "mask 0 has a bit set beyond its 3 players");
    assert_refused(masked(65, &[0], 0.0), "1 words do not make masks of 65 players");
    assert_refused(masked(3, &[1, 2], 0.0), "utilities has 1 entries; expected 2");
    assert_refused(masked(3, &[0], f64::INFINITY), "utilities[0] is inf");

    assert_refused(BestScore::new(0, &[1.0], &[1.0]), "rows of 0 queries");
    assert_refused(BestScore::new(1, &[f64::NAN], &[1.0]), "scores[0] is NaN");
    let game = BestScore::new(1, &[1.0], &[1.0]).unwrap();
    assert_refused(game.utilities(cpu, &Masks { players: 2, words: &[0] }), "the game has 1");
}

#[test]
fn threads_change_no_bit() {
    assert_same_on_any_threads(|| {
        let rng = &mut Seed::new(4).stream();
        Sample::new(rng, 3000, 70).check_sums(&Device::cpu(), rng)
    });
}

#[test]
fn a_repeated_or_unknown_player_is_found_anywhere_in_a_long_order() {
    for at in 0..19 {
        for wrong in [(at + 1) % 19, 19, u32::MAX] {
            let mut orders: Vec<u32> = (0..19).chain(0..19).collect();
            orders[19 + at as usize] = wrong;
            let orders = Orders { players: 19, orders: &orders };
            assert_refused(from_orders(&Device::cpu(), &orders, &[0.0; 40]), "order 1 is not");
        }
    }
}
