//! Scripted runs. Episodes are drawn one by one, so the metrics are as noisy as a real batch's.

use core_compute::Seed;
use rand::RngExt;

use super::*;
use crate::run::records::{EnvRecord, Information, UpdateRecord, Validation};

const SEEDS: u64 = 100;
const PAPER: Expected = Expected { thoughts: true, successes: true };

/// The policy and the trainer at one step.
#[derive(Clone, Copy)]
struct Moment {
    groups: usize,
    members: usize,
    success: f64,
    /// The share of groups whose members all do the same.
    sameness: f64,
    /// Pays as the bandit does, or else as Sokoban.
    bandit: bool,
    drops_flat_groups: bool,
    gradient: f64,
    thought_length: Option<f64>,
    /// As a share of its limit.
    information: Option<f64>,
}

const STEADY: Moment = Moment {
    groups: 8,
    members: 16,
    success: 0.2,
    sameness: 0.3,
    bandit: false,
    drops_flat_groups: false,
    gradient: 1.0,
    thought_length: Some(200.0),
    information: Some(0.6),
};
const PAIRS: Moment =
    Moment { groups: 32, members: 2, thought_length: None, information: None, ..STEADY };
const BANDIT: Moment = Moment { bandit: true, sameness: 0.0, information: None, ..STEADY };

/// From `from` to `to` over these steps, and level outside them.
fn ramp(step: u64, steps: std::ops::Range<u64>, from: f64, to: f64) -> f64 {
    let share = (step as f64 - steps.start as f64) / (steps.end - steps.start) as f64;
    from + (to - from) * share.clamp(0.0, 1.0)
}

fn record(step: u64, moment: Moment, seed: u64) -> StepRecord {
    let mut stream = Seed::new(seed).at(step).stream();
    let (mut wins, mut total, mut stds) = (0.0, 0.0, Vec::new());
    for _ in 0..moment.groups {
        let shared =
            stream.random_bool(moment.sameness).then(|| stream.random_bool(moment.success));
        let mut play = |_| {
            let won = shared.unwrap_or_else(|| stream.random_bool(moment.success));
            wins += f64::from(won);
            match (moment.bandit, won) {
                (true, true) => f64::from(stream.random_bool(0.25)),
                (true, false) => 0.15,
                (false, true) => 10.5,
                (false, false) => -1.0,
            }
        };
        let returns: Vec<f64> = (0..moment.members).map(&mut play).collect();
        let mean = trace::mean(&returns);
        let squares: f64 = returns.iter().map(|value| (value - mean).powi(2)).sum();
        stds.push((squares / (moment.members - 1).max(1) as f64).sqrt());
        total += mean;
    }
    let episodes = moment.groups * moment.members;
    let groups_kept = stds.iter().filter(|&&std| std > 1e-9 || !moment.drops_flat_groups).count();
    let mut noisy = |value: f64, by: f64| value * (by * stream.random_range(-1.0..1.0f64)).exp();
    let update = UpdateRecord {
        gradient_norm: Some(noisy(moment.gradient, 1.2)),
        ..UpdateRecord::default()
    };
    let information = moment.information.filter(|_| step.is_multiple_of(5)).map(|share| {
        Information { prompts: 8, mutual: noisy(share, 0.4) * 8f64.ln(), ..Information::default() }
    });
    let validation = Validation { episodes: 256, success: moment.success, ..Validation::default() };
    let validation = step.is_multiple_of(10).then(|| ("env".into(), validation));
    StepRecord {
        step,
        success: wins / episodes as f64,
        reward: total / moment.groups as f64,
        reward_std: trace::mean(&stds),
        reward_std_max: stds.iter().copied().fold(0.0, f64::max),
        groups_kept,
        thought_length: moment.thought_length.map(|length| noisy(length, 0.3)),
        update: (groups_kept > 0).then_some(update),
        information,
        envs: [("env".into(), EnvRecord { episodes, ..EnvRecord::default() })].into(),
        validation: validation.into_iter().collect(),
        ..StepRecord::default()
    }
}

type Script = fn(u64) -> Moment;

/// The alarms of a run with their steps, and whether it ended healthy.
fn watch(steps: u64, script: Script, seed: u64) -> (Vec<(u64, Alarm)>, bool) {
    let mut monitor = Monitor::new(&MonitorSettings::default(), PAPER);
    let mut alarms = Vec::new();
    for step in 1..=steps {
        let raised = monitor.observe(&record(step, script(step), seed));
        alarms.extend(raised.into_iter().map(|alarm| (step, alarm)));
    }
    (alarms, monitor.healthy())
}

#[test]
fn healthy_runs_are_silent() {
    let scripts: [(&str, u64, Script); 9] = [
        ("level", 300, |_| STEADY),
        ("level, in pairs", 600, |_| PAIRS),
        ("rare successes", 300, |_| Moment { success: 0.04, ..PAIRS }),
        ("groups of one", 300, |_| Moment { members: 1, ..PAIRS }),
        ("slow learning that narrows the policy", 600, |step| Moment {
            success: ramp(step, 30..500, 0.17, 0.7),
            sameness: ramp(step, 30..500, 0.3, 0.85),
            gradient: ramp(step, 1..300, 0.2, 3.0),
            ..PAIRS
        }),
        ("a bandit solved in ten steps", 100, |step| Moment {
            success: ramp(step, 1..10, 0.05, 1.0),
            ..BANDIT
        }),
        ("a bandit solved late", 100, |step| Moment {
            success: ramp(step, 25..35, 0.05, 1.0),
            ..BANDIT
        }),
        ("solved, so that the filter keeps nothing", 150, |step| Moment {
            success: ramp(step, 10..60, 0.2, 1.0),
            drops_flat_groups: true,
            ..STEADY
        }),
        ("thoughts that halve", 200, |step| Moment {
            thought_length: Some(ramp(step, 20..100, 200.0, 100.0)),
            ..STEADY
        }),
    ];
    let mut noisy = Vec::new();
    for (name, steps, script) in scripts {
        let first_alarm = |seed| watch(steps, script, seed).0.into_iter().next();
        noisy.extend((0..SEEDS).filter_map(first_alarm).map(|alarm| (name, alarm)));
    }
    assert!(noisy.is_empty(), "{} runs: {noisy:#?}", noisy.len());
}

/// Each script goes wrong from step 60.
#[test]
fn each_sign_is_named_once_and_soon() {
    fn after(step: u64, from: f64, to: f64) -> f64 {
        ramp(step, 60..65, from, to)
    }
    let scripts: [(Sign, bool, u64, Script); 9] = [
        (Sign::StdDrop, true, 100, |step| Moment { sameness: after(step, 0.3, 1.0), ..PAIRS }),
        (Sign::ValidationDrop, false, 70, |step| Moment {
            success: after(step, 0.8, 0.55),
            ..PAIRS
        }),
        (Sign::ValidationDrop, true, 70, |step| Moment { success: after(step, 0.6, 0.1), ..PAIRS }),
        (Sign::RewardDrop, true, 85, |step| Moment { success: after(step, 0.6, 0.1), ..PAIRS }),
        (Sign::RewardDrop, true, 80, |step| Moment { success: after(step, 1.0, 0.0), ..BANDIT }),
        (Sign::GradientSpike, false, 65, |step| Moment {
            gradient: after(step, 1.0, 99.0),
            ..STEADY
        }),
        (Sign::NothingKept, true, 70, |step| Moment {
            sameness: after(step, 0.3, 1.0),
            drops_flat_groups: true,
            ..STEADY
        }),
        (Sign::TemplateCollapse, false, 80, |step| Moment {
            information: Some(after(step, 0.6, 0.03)),
            ..STEADY
        }),
        (Sign::ShrinkingThoughts, false, 75, |step| Moment {
            thought_length: Some(after(step, 200.0, 10.0)),
            ..STEADY
        }),
    ];
    let mut failures = Vec::new();
    for (sign, collapse, by_step, script) in scripts {
        for seed in 0..SEEDS {
            let (alarms, healthy) = watch(130, script, seed);
            let steps: Vec<u64> = (alarms.iter())
                .filter(|(_, alarm)| alarm.sign == sign && alarm.collapse == collapse)
                .map(|&(step, _)| step)
                .collect();
            let is_timely = matches!(steps[..], [step] if step > 60 && step <= by_step);
            let is_advised = alarms.iter().all(|(_, alarm)| alarm.message.contains('`'));
            let stops = alarms.iter().any(|(_, alarm)| alarm.collapse);
            if !is_timely || !is_advised || healthy || stops != collapse {
                failures.push((sign, seed, steps, healthy, stops));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:?}");
}

#[test]
fn validation_is_judged_from_the_start_and_against_its_own_problems() {
    let verdicts = |results: &[(f64, f64, f64)]| {
        let mut monitor = Monitor::new(&MonitorSettings::default(), PAPER);
        let observe = |(step, &(before, success, reward))| {
            let (before, reward) = (Some(before), Some(reward));
            let result =
                Validation { episodes: 256, before, success, reward, ..Validation::default() };
            let record = StepRecord {
                validation: [("env".into(), result)].into(),
                ..record(step, STEADY, 0)
            };
            monitor.observe(&record).iter().any(|alarm| alarm.collapse)
        };
        Vec::from_iter((1..).zip(results).map(observe))
    };
    assert_eq!(verdicts(&[(0.8, 0.2, 0.2)]), [true], "wrecked before the first validation");
    assert_eq!(verdicts(&[(0.1, 0.8, 0.8), (0.1, 0.2, 0.2)]), [false, true]);
    assert_eq!(
        verdicts(&[(0.1, 0.8, 0.8), (0.15, 0.2, 0.2)]),
        [false, false],
        "a branch's harder task"
    );
    assert_eq!(
        verdicts(&[(0.1, 0.8, 0.8), (0.1, 0.2, 5.0)]),
        [false, false],
        "paid to do otherwise"
    );
}

#[test]
fn a_reward_above_that_before_the_warm_start_excuses_nothing() {
    let (before, reward_before, warmed, reward) = (Some(0.0), Some(0.0), Some(0.5), Some(1.0));
    let fallen = Validation {
        episodes: 256,
        success: 0.1,
        before,
        reward_before,
        warmed,
        reward,
        ..Validation::default()
    };
    let record = StepRecord { validation: [("env".into(), fallen)].into(), ..record(1, STEADY, 0) };
    assert!(Monitor::new(&MonitorSettings::default(), PAPER).observe(&record)[0].collapse);
}

#[test]
fn an_environment_that_a_branch_drops_takes_its_decline_with_it() {
    let mut monitor = Monitor::new(&MonitorSettings::default(), PAPER);
    let fallen =
        Validation { episodes: 256, before: Some(0.8), success: 0.1, ..Validation::default() };
    let parent = StepRecord {
        envs: [("dropped".into(), EnvRecord::default())].into(),
        validation: [("dropped".into(), fallen)].into(),
        ..record(1, STEADY, 0)
    };
    assert!(monitor.observe(&parent)[0].collapse);
    (2..=20).for_each(|step| _ = monitor.observe(&record(step, STEADY, 0)));
    assert!(monitor.healthy());
}

#[test]
fn a_bandit_that_dies_at_once_has_collapsed() {
    for seed in 0..SEEDS {
        let script: Script = |step| Moment { success: ramp(step, 1..3, 0.2, 0.0), ..BANDIT };
        let (alarms, _) = watch(15, script, seed);
        assert!(alarms.iter().any(|(_, alarm)| alarm.sign == Sign::StdDrop && alarm.collapse));
    }
}

#[test]
fn constant_reward_and_empty_thoughts_are_named_from_the_start() {
    let signs = |script| -> Vec<_> {
        watch(30, script, 0).0.into_iter().map(|(step, alarm)| (step, alarm.sign)).collect()
    };
    assert_eq!(signs(|_| Moment { success: 0.0, ..STEADY }), [(5, Sign::ConstantReward)]);
    assert_eq!(
        signs(|_| Moment { success: 0.0, members: 1, ..STEADY }),
        [(5, Sign::ConstantReward)]
    );
    let empty: Script = |_| Moment { thought_length: Some(0.0), ..STEADY };
    assert_eq!(signs(empty), [(5, Sign::ShrinkingThoughts)]);
}

#[test]
fn a_sign_that_passes_is_reported_again_when_it_returns() {
    let mut monitor = Monitor::new(&MonitorSettings::default(), PAPER);
    let (mut alarms, mut unhealthy) = (Vec::new(), Vec::new());
    for step in 1..=50 {
        let mut record = record(step, STEADY, 0);
        if matches!(step, 3 | 5 | 40..) {
            let update = record.update.as_mut().unwrap();
            (update.skipped, update.gradient_norm) = (1, None);
        }
        alarms.extend(monitor.observe(&record).iter().map(|it| (step, it.sign, it.collapse)));
        unhealthy.extend((!monitor.healthy()).then_some(step));
    }
    let sign = Sign::NonFiniteGradient;
    assert_eq!(alarms, [(3, sign, false), (40, sign, false), (44, sign, true)]);
    assert_eq!(unhealthy, (3..15).chain(40..=50).collect::<Vec<_>>());
}

#[test]
fn settings_out_of_range_are_refused() {
    for text in ["window = 0", "std_floor = 2", "gradient_spike = nan"] {
        let error = toml::from_str::<MonitorSettings>(text).unwrap_err();
        assert!(error.message().contains("is not from"), "{error}");
    }
    let settings: MonitorSettings = toml::from_str("on_collapse = 'rollback'").unwrap();
    assert_eq!(settings.on_collapse, OnCollapse::Rollback);
}
