//! What is asked of the game: how much, in what batches, and on how many threads.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use shapley::{Allocation, Error, IntervalKind, batched, parallel, plan};

use super::*;

/// The result, and every coalition that was asked for.
fn watched(n: usize, settings: &Settings) -> (Valuation, HashSet<Vec<u64>>) {
    let (weights, mut asked) = (uniform(1, n), HashSet::new());
    let game = batched(|batch| {
        assert!((1..=settings.batch).contains(&batch.len()));
        assert!(batch.iter().all(|s| asked.insert(s.words().to_vec())), "asked twice");
        Ok(batch.iter().map(saturating(&weights)).collect())
    });
    (run(game, n, settings), asked)
}

#[test]
fn no_coalition_is_asked_twice_and_the_plan_holds() {
    for &method in Method::ALL {
        for (layers, empty) in [(1, None), (1, Some(0.0)), (3, None)] {
            let mut settings =
                settings(method, if method == Method::Exact { 5000 } else { 301 }, 1);
            let n = if method == Method::Exact { 12 } else { 25 };
            settings.layers = Some((0..n).map(|i| (i * i) % layers).collect());
            (settings.empty_value, settings.batch) = (empty, 7);
            let (planned, (result, asked)) = (plan(n, &settings).unwrap(), watched(n, &settings));
            assert_eq!((result.calls, result.method), (asked.len(), planned.method));
            assert!(result.calls <= planned.calls && Some(planned.calls) <= settings.calls);
            if matches!(result.method, Method::Exact | Method::S3Val | Method::LeaveOneOut) {
                assert_eq!(result.calls, planned.calls);
            }
            assert_eq!(asked.contains(&vec![0]), empty.is_none());
            settings.batch = 1000;
            assert_eq!(watched(n, &settings).0, result);
        }
    }
}

#[test]
fn a_larger_cap_asks_for_all_that_a_smaller_one_did() {
    let allocations = [Allocation::Fixed, Allocation::Adaptive].map(|a| (Method::S3Val, a));
    let others = SAMPLERS.into_iter().chain([Method::Banzhaf]).map(|m| (m, Allocation::Pilot));
    for (method, allocation) in others.chain(allocations) {
        let asked = [100, 333, 1500, 2800].map(|calls| {
            let mut settings = settings(method, calls, 2);
            settings.layers = Some((0..20).map(|i| usize::from(i < 4)).collect());
            settings.allocation = allocation;
            watched(20, &settings).1
        });
        assert!(asked.is_sorted_by(|a, b| a.is_subset(b) && a != b), "{method} {allocation:?}");
    }
}

#[test]
fn threads_change_neither_values_nor_calls_and_their_limit_holds() {
    let weights = uniform(2, 20);
    for method in SAMPLERS {
        let results = [1, 2, 8].map(|threads| {
            let [calls, running, most] = [0; 3].map(AtomicUsize::new);
            let utility = |s: Coalition| {
                calls.fetch_add(1, SeqCst);
                most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
                thread::sleep(Duration::from_micros(Seed::new(s.words()[0]).bits() % 100));
                running.fetch_sub(1, SeqCst);
                saturating(&weights)(s)
            };
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let result = pool.install(|| run(parallel(utility), 20, &settings(method, 400, 3)));
            assert_eq!(calls.into_inner(), result.calls);
            assert!(most.into_inner() <= threads);
            result
        });
        assert!(results.iter().all(|result| *result == results[0]));
        assert_ne!(run(saturating(&weights), 20, &settings(method, 400, 4)), results[0]);
    }
}

#[test]
fn nothing_is_remembered_from_one_valuation_to_the_next() {
    let (first, second, settings) =
        (uniform(1, 12), uniform(2, 12), settings(Method::Auto, 200, 0));
    let results = [&first, &second, &first].map(|weights| run(saturating(weights), 12, &settings));
    assert_ne!(results[0], results[1]);
    assert_eq!(results[0], results[2]);
}

#[test]
fn defaults_are_bounded_and_exact_states_its_cost() {
    let mut settings = Settings::default();
    let planned = |n, settings: &Settings| plan(n, settings).map(|plan| (plan.method, plan.calls));
    assert_eq!(planned(15, &settings).unwrap(), (Method::Exact, 32_768));
    assert_eq!(planned(42, &settings).unwrap(), (Method::S3Val, 4200));
    settings.method = Method::Exact;
    assert!(planned(42, &settings).unwrap_err().to_string().contains("4398046511104 calls"));
    settings.calls = Some(usize::MAX);
    for n in [42, 63, 64, 65, 2000] {
        assert!(planned(n, &settings).unwrap_err().is_usage());
    }
    assert_eq!(planned(3, &settings).unwrap(), (Method::Exact, 8));
}

#[test]
fn every_cap_gives_a_result_or_a_typed_error_and_a_full_one_is_exact() {
    for n in 1..=8 {
        let u = uniform(n as u64, 1 << n);
        let truth = exact(table(&u), n);
        for (&method, cap) in
            Method::ALL.iter().flat_map(|m| (0..=u.len() + 2).map(move |c| (m, c)))
        {
            match shapley::value(&mut table(&u), n, &settings(method, cap, 5)) {
                Ok(result) => {
                    assert!(result.calls <= cap);
                    for p in &result.players {
                        assert!(p.value.is_finite() && p.std_error >= 0.0, "{method} {n} {cap}");
                        assert!(p.lower <= p.value && p.value <= p.upper, "{method} {n} {cap}");
                    }
                    if cap >= u.len()
                        && !matches!(
                            method,
                            Method::Banzhaf | Method::BetaShapley | Method::LeaveOneOut
                        )
                    {
                        assert_eq!(result.intervals, IntervalKind::Exact);
                        assert_close(&values(&result), &truth, 1e-12);
                    }
                }
                Err(Error::TooFewCalls { needed, .. }) => {
                    assert!((cap as f64) < needed && needed <= u.len() as f64);
                }
                Err(other) => panic!("{method} {n} {cap}: {other}"),
            }
        }
    }
}
