//! The three kinds of interval, and stopping on them.

use shapley::{Calibration, IntervalKind, Intervals, Stop};

use super::*;

fn coverage(results: &[Valuation], truth: &[f64]) -> f64 {
    let all = results.iter().flat_map(|result| result.players.iter().zip(truth));
    let covered = all.filter(|(player, truth)| (player.lower..=player.upper).contains(truth));
    covered.count() as f64 / (results.len() * truth.len()) as f64
}

/// The electoral college of Castro, Gómez and Tejada (2009). 270 votes win.
const VOTES: [usize; 51] = [
    45, 41, 27, 26, 26, 25, 21, 17, 17, 14, 13, 13, 12, 12, 12, 11, 10, 10, 10, 10, 9, 9, 9, 9, 8,
    8, 7, 7, 7, 7, 6, 6, 6, 6, 5, 4, 4, 4, 4, 4, 4, 4, 4, 4, 3, 3, 3, 3, 3, 3, 3,
];

/// The chance that a state tips the vote, from the number of sets of each size and total.
fn power(state: usize) -> f64 {
    let mut sets = vec![[0.0; 539]; 51];
    sets[0][0] = 1.0;
    for votes in (0..51).filter(|&other| other != state).map(|other| VOTES[other]) {
        for size in (1..51).rev() {
            (votes..539).for_each(|total| sets[size][total] += sets[size - 1][total - votes]);
        }
    }
    let tips = |row: &[f64; 539]| {
        row[270 - VOTES[state]..270].iter().sum::<f64>() / row.iter().sum::<f64>()
    };
    sets.iter().map(tips).sum::<f64>() / 51.0
}

#[test]
fn rare_large_marginals_are_not_mistaken_for_convergence() {
    let wins =
        |s: Coalition| f64::from(s.members().map(|state| VOTES[state]).sum::<usize>() >= 270);
    let truth: Vec<f64> = (0..51).map(power).collect();
    for method in [Method::S3Val, Method::Permutation] {
        let results: Vec<_> =
            (0..10).map(|seed| run(wins, 51, &settings(method, 510, seed))).collect();
        assert!(results.iter().flat_map(|r| &r.players).all(|p| p.upper - p.lower > 0.01));
        assert!(coverage(&results, &truth) >= 0.93, "{method}");

        let mut settings = settings(method, 1000, 0);
        settings.stop = Stop::Width(0.01);
        assert!(!run(wins, 51, &settings).stopped_early);
    }
}

#[test]
fn sampled_intervals_cover_and_follow_alpha() {
    let u = uniform(8, 1 << 12);
    let truth = exact(table(&u), 12);
    for method in [Method::S3Val, Method::Permutation, Method::KernelShap] {
        let [wide, narrow] = [0.05, 0.5].map(|alpha| {
            let result = |seed| {
                let mut settings = settings(method, 300, seed);
                settings.alpha = alpha;
                run(table(&u), 12, &settings)
            };
            coverage(&(0..40).map(result).collect::<Vec<_>>(), &truth)
        });
        assert!(wide >= 0.93 && (0.45..0.7).contains(&narrow), "{method}: {wide}, {narrow}");
    }
}

#[test]
fn a_target_width_stops_the_run_once_it_is_met() {
    let weights = uniform(9, 20);
    let mut settings = settings(Method::Permutation, 100_000, 0);
    settings.stop = Stop::Width(0.05);
    let result = run(saturating(&weights), 20, &settings);
    assert!(result.stopped_early && (300..10_000).contains(&result.calls), "{}", result.calls);
    assert!(result.players.iter().all(|player| player.upper - player.lower <= 0.05));
}

#[test]
fn stable_payments_stop_the_run_and_unstable_ones_do_not() {
    let mut settings = settings(Method::S3Val, 2000, 0);
    settings.stop = Stop::StableTop { k: 3, tolerance: 0.05, checks: 2 };
    let weights: Vec<f64> = (0..20).map(|i| 0.7_f64.powi(i)).collect();
    let steady = run(saturating(&weights), 20, &settings);
    assert!(steady.stopped_early && steady.calls >= 450);
    let noise = |s: Coalition| {
        (Seed::new(s.words()[0]).bits() % 100 * u64::from((3..18).contains(&s.len()))) as f64
    };
    assert!(!run(noise, 20, &settings).stopped_early);
}

#[test]
fn the_distribution_free_bound_covers_a_jackpot_that_the_sample_misses() {
    let jackpot = |s: Coalition| f64::from(s.words()[0] & 0xfff == 0x3f);
    let truth = [exact(jackpot, 12), vec![0.0; 4]].concat();
    let game = |s: Coalition| 0.99 * jackpot(s) + if s.contains(15) { 0.01 } else { 0.0 };
    let mut truth: Vec<f64> = truth.iter().map(|value| 0.99 * value).collect();
    truth[15] = 0.01;
    for method in [Method::S3Val, Method::Permutation] {
        let result = |seed| {
            let mut settings = settings(method, 20_000, seed);
            settings.intervals = Intervals::DistributionFree { low: 0.0, high: 1.0 };
            settings.stop = Stop::Width(0.7);
            run(game, 16, &settings)
        };
        let results: Vec<_> = (0..5).map(result).collect();
        assert!(
            results
                .iter()
                .all(|r| r.stopped_early && r.intervals == IntervalKind::DistributionFree)
        );
        assert_eq!(coverage(&results, &truth), 1.0);
    }
}

#[test]
fn the_distribution_free_bound_covers_the_noisiest_game_in_its_range() {
    let u: Vec<f64> = uniform(10, 1 << 12).iter().map(|x| x.round()).collect();
    for method in [Method::S3Val, Method::Permutation] {
        let mut settings = settings(method, 1600, 0);
        settings.intervals = Intervals::DistributionFree { low: 0.0, high: 1.0 };
        let result = run(table(&u), 12, &settings);
        assert!(
            result.players.iter().all(|p| p.upper - p.lower > 6.0 * p.std_error && p.upper < 1.0)
        );
        assert_eq!(coverage(&[result], &exact(table(&u), 12)), 1.0);
    }
}

#[test]
fn the_conformal_width_is_the_right_order_statistic_or_infinite() {
    let (mut overall, mut per_type) = (Calibration::overall(), Calibration::per_type());
    for error in (1..=39).rev() {
        overall.add(error % 2, 0.0, error as f64);
        per_type.add(error % 2, 0.0, error as f64);
    }
    assert_eq!(
        [0.05, 0.1, 0.02].map(|alpha| overall.half_width(7, alpha)),
        [38.0, 36.0, f64::INFINITY]
    );
    assert_eq!([0, 1, 2].map(|kind| per_type.half_width(kind, 0.05)), [38.0, 39.0, f64::INFINITY]);

    let mut settings = settings(Method::Permutation, 20, 0);
    (settings.intervals, settings.types) =
        (Intervals::Conformal(per_type), Some(vec![0, 1, 2, 0, 0]));
    let result = run(|s: Coalition| s.len() as f64, 5, &settings);
    assert_eq!([0, 1, 2].map(|i| result.players[i].lower), [-37.0, -38.0, f64::NEG_INFINITY]);
}

#[test]
fn conformal_intervals_cover_in_markets_like_those_of_the_calibration() {
    let (weights, mut settings) = (uniform(11, 400), settings(Method::Permutation, 60, 0));
    let mut calibration = Calibration::overall();
    let calls = calibration.add_sub_markets(&mut saturating(&weights), 400, &settings, 8, 60);
    assert!((60 * 240..=60 * 256).contains(&calls.unwrap()));

    settings.intervals = Intervals::Conformal(calibration);
    let covered = (0..).zip(weights.chunks(8)).map(|(seed, market)| {
        settings.seed = seed;
        coverage(&[run(saturating(market), 8, &settings)], &exact(saturating(market), 8))
    });
    let covered = covered.sum::<f64>() / 50.0;
    assert!((0.91..0.99).contains(&covered), "{covered}");
}
