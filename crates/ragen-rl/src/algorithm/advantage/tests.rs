//! Worked examples of each estimator.

use super::*;
use crate::Settings;

fn trace<'a>(group: usize, turns: &[(&'a str, f64, usize)]) -> Trace<'a> {
    let turn = |&(observation, reward, tokens)| TurnTrace { observation, reward, tokens };
    Trace { env: group % 2, group, turns: turns.iter().map(turn).collect() }
}

fn run(settings: &str, traces: &[Trace], values: &[f32], cost: f32) -> Estimates {
    let overrides: Vec<_> = settings.split(' ').map(|s| format!("advantage.{s}")).collect();
    let config = Settings::load("sokoban-starpo-s", &overrides).unwrap().0;
    let penalties = vec![cost; traces.iter().map(Trace::tokens).sum()];
    let (episodes, values, device) = (traces.to_vec(), values.to_vec(), &Device::cpu());
    estimate(None, &config, &Batch { episodes, log_probs: Vec::new(), values, penalties, device })
        .unwrap()
}

#[track_caller]
fn assert_near(got: &[f32], want: &[f32]) {
    let near = got.iter().zip(want).all(|(got, want)| (got - want).abs() < 2e-4);
    assert!(near && got.len() == want.len(), "{got:?}");
}

#[test]
fn both_forms_of_gae_give_the_worked_examples() {
    let values = [0.1, 0.2, 0.3, 0.5];
    let episode = |first| [trace(0, &[("a", first, 2), ("b", 1.0, 2)])];
    let masked = run("gamma=0.9 lambda=0.8", &episode(0.0), &values, 0.0);
    assert_near(&masked.targets, &[0.4948, 0.6372, 0.81, 1.0]);
    assert_near(&masked.advantages, &[-1.2084, -0.4284, 0.9103, 0.7264]);

    let bi_level = run("estimator=bi_level_gae gamma=0.9 lambda=0.8", &episode(-0.1), &values, 0.0);
    assert_near(&bi_level.targets, &[0.5796, 0.755, 0.81, 1.0]);
    assert_near(&bi_level.advantages, &[-0.9905, 1.3766, -0.0361, -0.35]);
    let unpaid_turn = run("estimator=bi_level_gae", &episode(0.0), &values, 0.0);
    assert_near(&unpaid_turn.targets, &[0.95, 0.95, 1.0, 1.0]);
}

#[test]
fn rewards_and_costs_land_on_their_tokens() {
    let episode = [trace(0, &[("a", 4.0, 0), ("b", 2.0, 2), ("c", 8.0, 0), ("d", 1.0, 1)])];
    let targets = |settings| run(settings, &episode, &[0.0; 3], 0.25).targets;
    assert_near(&targets("gamma=0 turn_rewards=true"), &[3.75, 9.75, 0.75]);
    assert_near(&targets("gamma=0"), &[-0.25, -0.25, 14.75]);
    let pair = [trace(0, &[("a", 1.0, 3)]), trace(0, &[("a", 1.0, 1)])];
    assert_near(&run("estimator=dr_grpo", &pair, &[], 0.5).advantages, &[-0.5, -0.5, -0.5, 0.5]);
    let by_length = run("estimator=dr_grpo divide_by_length=true", &pair, &[], 0.75);
    assert_near(&by_length.advantages, &[-0.5, -0.5, -0.5, 1.5]);
}

#[test]
fn returns_are_compared_with_their_peers() {
    let groups = [[10.9, -0.5, -1.0, -1.0], [-1.0; 4], [10.9, 10.7, 10.8, 10.9]];
    let members = (0..12).map(|i| trace(i / 4, &[("a", groups[i / 4][i % 4], 1)]));
    let traces: Vec<_> = members.collect();
    let of = |settings| run(settings, &traces, &[], 0.0).advantages;
    let grpo = [[1.4988, -0.4428, -0.528, -0.528], [0.0; 4], [0.7833, -1.3056, -0.2611, 0.7833]];
    assert_near(&of("estimator=grpo"), grpo.as_flattened());
    assert_near(&of("estimator=grpo normalise=asym_clip")[8..], &[0.7833, -1.0, -0.2611, 0.7833]);
    assert_near(&of("estimator=dr_grpo")[..2], &[8.8, -2.6]);
    assert_near(&of("estimator=rloo")[..1], &[10.9 + 2.5 / 3.0]);
    assert_near(&of("estimator=dr_grpo normalise_over=env")[3..5], &[-7.4625, 0.0]);
    assert_near(&of("estimator=dr_grpo normalise_over=batch")[3..5], &[-4.975, -4.975]);
}

/// The expected push on the logit of Bandit's risky arm, which is the better one, from a group
/// of 16 that pulls it with this chance. Exact: every group is listed with its probability.
fn push_to_the_risky_arm(estimator: &str, chance: f64, shared_luck: bool) -> f64 {
    const SIZE: usize = 16;
    let binomial = |n: usize, k: usize, p: f64| {
        let ways: f64 = (0..k).map(|i| (n - i) as f64 / (i + 1) as f64).product();
        ways * p.powi(k as i32) * (1.0 - p).powi((n - k) as i32)
    };
    let (mut traces, mut weights) = (Vec::new(), Vec::new());
    let groups = (1..SIZE).flat_map(|pulls| (0..=pulls).map(move |wins| (pulls, wins)));
    for (group, (pulls, wins)) in groups.enumerate() {
        let luck = match shared_luck {
            false => binomial(pulls, wins, 0.25),
            true if wins == pulls => 0.25,
            true if wins == 0 => 0.75,
            true => 0.0,
        };
        for member in 0..SIZE {
            let is_risky = member < pulls;
            let reward = if is_risky { f64::from(member < wins) } else { 0.15 };
            traces.push(trace(group, &[("arms", reward, 1)]));
            weights.push(binomial(SIZE, pulls, chance) * luck * (f64::from(is_risky) - chance));
        }
    }
    let advantages = run(&format!("estimator={estimator}"), &traces, &[], 0.0).advantages;
    weights.iter().zip(advantages).map(|(weight, it)| weight * f64::from(it)).sum()
}

#[test]
fn dividing_by_the_std_favours_the_worse_arm_until_the_better_is_pulled_often() {
    for chance in [0.02, 0.1, 0.38, 0.4, 0.7, 0.98] {
        // Without the std, it is the true gradient times one less than the group's size.
        let true_push = 15.0 * chance * (1.0 - chance) * (0.25 - 0.15);
        for shared_luck in [false, true] {
            let push = push_to_the_risky_arm("dr_grpo", chance, shared_luck);
            assert!((push - true_push).abs() < 1e-5, "{chance}: {push}");
        }
        assert_eq!(push_to_the_risky_arm("grpo", chance, false) > 0.0, chance > 0.39);
        assert!(push_to_the_risky_arm("grpo", chance, true) < 0.0);
    }
}

#[test]
fn gigpo_compares_turns_that_met_the_same_state() {
    let traces = [
        trace(0, &[("start", 0.0, 1), ("start", 0.0, 1), ("door", 4.0, 2)]),
        trace(0, &[("start", 0.0, 1), ("pit", 0.0, 1)]),
        trace(1, &[("door", 0.0, 1)]),
    ];
    // From "start" the discounted returns are 1, 2 and 0; the episodes score +2 and −2.
    let got =
        run("estimator=gigpo normalise=mean turn_gamma=0.5 step_weight=0.5", &traces, &[], 0.0);
    assert_near(&got.advantages, &[2.0, 2.5, 2.0, 2.0, -2.5, -2.0, 0.0]);
}
