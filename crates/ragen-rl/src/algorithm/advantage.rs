//! From rewards to an advantage for each trained token.
//!
//! Everything here runs over trained tokens alone, through all the turns of an episode. Observations
//! are not in these lists, so they cannot discount a return.

use std::collections::BTreeMap;

use core_compute::advantage::{self as kernel, Episodes, Normalisation};
use core_compute::{Device, Error};

use crate::settings::{Config, Estimator, Peers};

/// What the estimators need of an episode. It has at least one trained token.
pub(crate) struct Trace<'a> {
    pub env: usize,
    pub group: usize,
    pub turns: Vec<TurnTrace<'a>>,
}

pub(crate) struct TurnTrace<'a> {
    pub observation: &'a str,
    pub reward: f64,
    /// Trained tokens.
    pub tokens: usize,
}

impl Trace<'_> {
    fn tokens(&self) -> usize {
        self.turns.iter().map(|turn| turn.tokens).sum()
    }
}

/// For each trained token of each episode in turn.
pub(crate) struct Estimates {
    pub advantages: Vec<f32>,
    /// What the critic should have said; empty without one.
    pub targets: Vec<f32>,
}

/// `values` are the critic's, and `costs` the KL penalty, of each trained token.
pub(crate) fn estimate(
    device: &Device,
    config: &Config,
    traces: &[Trace],
    values: &[f32],
    costs: &[f32],
) -> Result<Estimates, Error> {
    let offsets = offsets(traces.iter().map(Trace::tokens));
    let mut estimates = match config.critic() {
        Some(_) => from_critic(device, config, traces, &offsets, values, costs)?,
        None => from_peers(device, config, traces, &offsets, costs)?,
    };
    if config.advantage.divide_by_length {
        let mean_length = costs.len() as f32 / traces.len() as f32;
        for span in offsets.windows(2) {
            let relative = ((span[1] - span[0]) as f32 + 1e-6) / mean_length;
            estimates.advantages[span[0]..span[1]].iter_mut().for_each(|a| *a /= relative);
        }
    }
    Ok(estimates)
}

/// PPO: masked or bi-level GAE, whitened. Value targets are taken before the whitening.
fn from_critic(
    device: &Device,
    config: &Config,
    traces: &[Trace],
    offsets: &[usize],
    values: &[f32],
    costs: &[f32],
) -> Result<Estimates, Error> {
    let settings = &config.advantage;
    let bi_level = settings.estimator == Estimator::BiLevelGae;
    let mut rewards: Vec<f32> = costs.iter().map(|cost| -cost).collect();
    let mut turn_ends = vec![false; rewards.len()];
    if bi_level || settings.turn_rewards {
        for (trace, &start) in traces.iter().zip(offsets) {
            let mut end = start;
            for turn in &trace.turns {
                // A turn with no choice in it passes its reward to the nearest choice.
                end += turn.tokens;
                let last = end.max(start + 1) - 1;
                rewards[last] += turn.reward as f32;
                turn_ends[last] |= turn.tokens > 0;
            }
        }
    } else {
        let returns = traces.iter().map(|trace| trace.turns.iter().map(|turn| turn.reward).sum());
        for (score, end) in scores(device, config, traces, returns)?.into_iter().zip(&offsets[1..])
        {
            rewards[end - 1] += score;
        }
    }
    let mask = vec![true; rewards.len()];
    let episodes = Episodes { rewards: &rewards, values, mask: &mask, offsets };
    let (gamma, lambda) = (settings.gamma as f32, settings.lambda as f32);
    let raw = if bi_level {
        kernel::bi_level_gae(
            device,
            &episodes,
            &turn_ends,
            gamma,
            lambda,
            settings.turn_gamma as f32,
        )?
    } else {
        kernel::gae(device, &episodes, gamma, lambda)?
    };
    Ok(Estimates {
        advantages: kernel::whiten(device, &raw.advantages, &mask)?,
        targets: raw.targets,
    })
}

/// GRPO, Dr. GRPO and RLOO give every token its episode's normalised return. GiGPO adds a term for
/// each turn.
fn from_peers(
    device: &Device,
    config: &Config,
    traces: &[Trace],
    offsets: &[usize],
    costs: &[f32],
) -> Result<Estimates, Error> {
    let net = |(trace, &start): (&Trace, &usize)| -> Vec<f64> {
        let mut costs = costs[start..].iter().copied().map(f64::from);
        trace.turns.iter().map(|t| t.reward - costs.by_ref().take(t.tokens).sum::<f64>()).collect()
    };
    let rewards: Vec<_> = traces.iter().zip(offsets).map(net).collect();
    let scores = scores(device, config, traces, rewards.iter().map(|turns| turns.iter().sum()))?;
    let turns = traces
        .iter()
        .zip(scores)
        .flat_map(|(t, score)| t.turns.iter().map(move |turn| (turn, score)));
    let steps = match config.advantage.estimator {
        Estimator::Gigpo => step_scores(device, config, traces, &rewards)?,
        _ => vec![0.0; turns.clone().count()],
    };
    let weight = config.advantage.step_weight as f32;
    let spread =
        |((turn, score), step): ((&TurnTrace, f32), f32)| vec![score + weight * step; turn.tokens];
    Ok(Estimates { advantages: turns.zip(steps).flat_map(spread).collect(), targets: Vec::new() })
}

/// GiGPO (Feng et al., 2025): each turn's discounted return, normalised among the turns of its
/// group that answered the same observation. A turn with no such peer scores 0.
fn step_scores(
    device: &Device,
    config: &Config,
    traces: &[Trace],
    rewards: &[Vec<f64>],
) -> Result<Vec<f32>, Error> {
    let gamma = config.advantage.turn_gamma;
    let turns = traces.iter().zip(rewards).flat_map(|(trace, rewards)| {
        let to_go =
            move |from: usize| rewards[from..].iter().rfold(0.0, |later, r| r + gamma * later);
        trace
            .turns
            .iter()
            .enumerate()
            .map(move |(i, turn)| ((trace.group, turn.observation), to_go(i)))
    });
    normalise_by_key(device, turns, config.normalisation())
}

/// Each episode's return, normalised among its peers.
fn scores(
    device: &Device,
    config: &Config,
    traces: &[Trace],
    returns: impl Iterator<Item = f64>,
) -> Result<Vec<f32>, Error> {
    let keys = traces.iter().map(|trace| match config.advantage.normalise_over {
        Peers::Group => trace.group,
        Peers::Env => trace.env,
        Peers::Batch => 0,
    });
    normalise_by_key(device, keys.zip(returns), config.normalisation())
}

fn normalise_by_key<K: Ord>(
    device: &Device,
    values: impl Iterator<Item = (K, f64)>,
    method: Normalisation,
) -> Result<Vec<f32>, Error> {
    let mut sets: BTreeMap<K, Vec<(usize, f32)>> = BTreeMap::new();
    for (index, (key, value)) in values.enumerate() {
        sets.entry(key).or_default().push((index, value as f32));
    }
    let (indices, sorted): (Vec<_>, Vec<_>) = sets.values().flatten().copied().unzip();
    let normalised =
        kernel::normalise(device, &sorted, &offsets(sets.values().map(Vec::len)), method)?;
    let mut scores = vec![0.0; sorted.len()];
    indices.into_iter().zip(normalised).for_each(|(index, score)| scores[index] = score);
    Ok(scores)
}

/// Where each run of these lengths starts, and where the last one ends.
pub(crate) fn offsets(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let ends = lengths.scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    fn trace<'a>(group: usize, turns: &[(&'a str, f64, usize)]) -> Trace<'a> {
        let turn = |&(observation, reward, tokens)| TurnTrace { observation, reward, tokens };
        Trace { env: group % 2, group, turns: turns.iter().map(turn).collect() }
    }

    fn run(settings: &str, traces: &[Trace], values: &[f32], cost: f32) -> Estimates {
        let overrides: Vec<_> = settings.split(' ').map(|s| format!("advantage.{s}")).collect();
        let config = Settings::load("sokoban-starpo-s", &overrides).unwrap().0;
        let costs = vec![cost; traces.iter().map(Trace::tokens).sum()];
        estimate(&Device::cpu(), &config, traces, values, &costs).unwrap()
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

        let bi_level =
            run("estimator=bi_level_gae gamma=0.9 lambda=0.8", &episode(-0.1), &values, 0.0);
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
        assert_near(
            &run("estimator=dr_grpo", &pair, &[], 0.5).advantages,
            &[-0.5, -0.5, -0.5, 0.5],
        );
        let by_length = run("estimator=dr_grpo divide_by_length=true", &pair, &[], 0.75);
        assert_near(&by_length.advantages, &[-0.5, -0.5, -0.5, 1.5]);
    }

    #[test]
    fn returns_are_compared_with_their_peers() {
        let groups = [[10.9, -0.5, -1.0, -1.0], [-1.0; 4], [10.9, 10.7, 10.8, 10.9]];
        let members = (0..12).map(|i| trace(i / 4, &[("a", groups[i / 4][i % 4], 1)]));
        let traces: Vec<_> = members.collect();
        let of = |settings| run(settings, &traces, &[], 0.0).advantages;
        let grpo =
            [[1.4988, -0.4428, -0.528, -0.528], [0.0; 4], [0.7833, -1.3056, -0.2611, 0.7833]];
        assert_near(&of("estimator=grpo"), grpo.as_flattened());
        assert_near(
            &of("estimator=grpo normalise=asym_clip")[8..],
            &[0.7833, -1.0, -0.2611, 0.7833],
        );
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
}
