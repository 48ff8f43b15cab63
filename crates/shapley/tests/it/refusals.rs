//! Bad settings and failed utilities are errors, and never values.

use shapley::{Allocation, Calibration, Error, Intervals, Stop, batched, value};

use super::*;

#[test]
fn a_failed_utility_ends_the_valuation() {
    for &method in Method::ALL {
        let settings = settings(method, if method == Method::Exact { 1024 } else { 100 }, 0);
        for bad in [f64::NAN, f64::INFINITY, -1e300] {
            let mut calls = 0;
            let mut game = |_: Coalition| {
                calls += 1;
                if calls == 9 { bad } else { 1.0 }
            };
            assert!(matches!(value(&mut game, 10, &settings), Err(Error::BadUtility { .. })));
        }
        let error =
            value(&mut batched(|_| Err("out of memory".into())), 10, &settings).unwrap_err();
        assert!(error.to_string() == "out of memory" && !error.is_usage());
        let error = value(&mut batched(|_| Ok(vec![0.0])), 10, &settings).unwrap_err();
        assert!(matches!(error, Error::WrongCount { asked: 2, got: 1, .. }));
    }
}

#[test]
fn a_utility_outside_the_stated_range_is_named() {
    let mut settings = Settings::default();
    settings.intervals = Intervals::DistributionFree { low: 0.0, high: 1.0 };
    let error = value(&mut |s: Coalition| s.len() as f64, 2, &settings).unwrap_err();
    let expected = "the utility of coalition [0, 1] is 2.0; it must be a number from 0.0 to 1.0";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn a_bad_setting_is_named_before_any_call() {
    const FREE: Intervals = Intervals::DistributionFree { low: 0.0, high: 1.0 };
    type Change = fn(&mut Settings);
    let cases: [(&str, Change); 16] = [
        ("`alpha`", |s| s.alpha = 0.0),
        ("`alpha`", |s| s.alpha = f64::NAN),
        ("`batch`", |s| s.batch = 0),
        ("`caution`", |s| s.caution = -1.0),
        ("`empty_value`", |s| s.empty_value = Some(f64::INFINITY)),
        ("`layers` has 2 entries for 20", |s| s.layers = Some(vec![1, 2])),
        ("`types`", |s| s.types = Some(vec![])),
        ("`groups`", |s| s.groups = vec![vec![0; 21]]),
        ("`sketches`", |s| s.sketches = vec![vec![f64::NAN; 20]]),
        ("`stop`", |s| s.stop = Stop::Width(f64::NAN)),
        ("`stop`", |s| s.stop = Stop::StableTop { k: 0, tolerance: 0.1, checks: 1 }),
        ("`intervals`", |s| s.intervals = Intervals::DistributionFree { low: 1.0, high: 0.0 }),
        ("with kernel-shap", |s| (s.intervals, s.method) = (FREE, Method::KernelShap)),
        ("with adaptive", |s| (s.intervals, s.allocation) = (FREE, Allocation::Adaptive)),
        ("conformal with early stopping", |s| {
            (s.intervals, s.stop) = (Intervals::Conformal(Calibration::overall()), Stop::Width(1.0))
        }),
        ("needs 21 calls for 20 players and the cap is 19", |s| s.calls = Some(19)),
    ];
    let mut never = |_: Coalition| unreachable!();
    for (expected, change) in cases {
        let mut settings = Settings::default();
        change(&mut settings);
        let error = value(&mut never, 20, &settings).unwrap_err();
        assert!(error.is_usage() && error.to_string().contains(expected), "{error}");
    }
    for players in [0, usize::MAX] {
        assert!(value(&mut never, players, &Settings::default()).unwrap_err().is_usage());
    }
    let enumerating =
        Calibration::overall().add_sub_markets(&mut never, 20, &Settings::default(), 8, 3);
    assert!(enumerating.unwrap_err().to_string().contains("covers a whole sub-market"));
}

#[test]
fn methods_are_read_by_name() {
    assert!(Method::ALL.iter().all(|&method| method.to_string().parse().ok() == Some(method)));
    assert!("shap".parse::<Method>().unwrap_err().to_string().contains("auto, exact, s3val"));
}
