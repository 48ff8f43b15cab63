//! From scored episodes to a result with its uncertainty.
//!
//! Episodes of one problem are not independent evidence, so intervals count problems.

use std::collections::BTreeMap;
use std::fmt;

use report::{counted, number};
use serde::{Deserialize, Serialize};

use crate::Validation;
use crate::algorithm::mean;

/// An episode that has a score.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub problem: u64,
    pub success: bool,
    pub reward: f64,
}

/// `None` for no trials.
pub(crate) fn of(trials: &[Trial]) -> Option<Validation> {
    let success = mean(trials.iter().map(|trial| trial.success.into()))?;
    let reward = mean(trials.iter().map(|trial| trial.reward))?;
    let mut problems = BTreeMap::<u64, Vec<&Trial>>::new();
    trials.iter().for_each(|trial| problems.entry(trial.problem).or_default().push(trial));

    // Each problem's pull on the mean, which is larger where it was played more often.
    let scale = problems.len() as f64 / trials.len() as f64;
    let pull =
        |tries: &Vec<&Trial>| scale * tries.iter().map(|trial| trial.reward - reward).sum::<f64>();
    let margin = report::margin(&Vec::from_iter(problems.values().map(pull)));

    let fewest = problems.values().map(Vec::len).min()?;
    let pass = |k: usize| {
        let wins = |tries: &[&Trial]| tries.iter().filter(|trial| trial.success).count();
        Some((k, mean(problems.values().map(|tries| pass_at(k, wins(tries), tries.len())))?))
    };
    let ks = (1..=fewest).filter(|&k| fewest > 1 && (k.is_power_of_two() || k == fewest));
    Some(Validation {
        episodes: trials.len(),
        problems: Some(problems.len()),
        success,
        interval: Some(wilson(success, problems.len()).into()),
        reward: Some(reward),
        reward_interval: margin.map(|margin| [reward - margin, reward + margin]),
        pass_at_k: ks.filter_map(pass).collect(),
        ..Validation::default()
    })
}

/// The chance that `k` of these tries, drawn without replacement, hold a win: 1 − C(n − c, k) /
/// C(n, k) (Chen et al., 2021, arXiv 2107.03374, equation 1).
fn pass_at(k: usize, wins: usize, tries: usize) -> f64 {
    let misses = |drawn| (tries - wins).saturating_sub(drawn) as f64 / (tries - drawn) as f64;
    1.0 - (0..k).map(misses).product::<f64>()
}

/// Wilson's 95% interval for a share of so many problems. Where a problem is played several times,
/// its share of successes varies no more than one play does, so the interval errs on the wide side.
pub(crate) fn wilson(share: f64, problems: usize) -> (f64, f64) {
    const Z: f64 = 1.959_963_984_540_054;
    let n = problems as f64;
    let centre = n * share + Z * Z / 2.0;
    let margin = Z * (n * share * (1.0 - share) + Z * Z / 4.0).sqrt();
    (((centre - margin) / (n + Z * Z)).max(0.0), ((centre + margin) / (n + Z * Z)).min(1.0))
}

impl Validation {
    /// Whether the mean reward is the result: some play was paid, though nothing was called a success
    /// and no solver shows that anything could be.
    pub fn is_graded(&self) -> bool {
        let is_zero =
            |figures: [Option<f64>; 3]| figures.into_iter().flatten().all(|figure| figure == 0.0);
        self.optimal.is_none()
            && is_zero([Some(self.success), self.before, self.random])
            && !is_zero([self.reward, self.reward_before, self.random_reward])
    }

    /// What its interval counts.
    pub(crate) fn sample_size(&self) -> usize {
        self.problems.unwrap_or(self.episodes)
    }
}

impl fmt::Display for Validation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let percent = |share: f64| format!("{:.1}%", 100.0 * share);
        let named = |name: &str, share: Option<f64>| Some(format!("{name} {}", percent(share?)));
        let joined =
            |parts: Vec<Option<String>>, by| Vec::from_iter(parts.into_iter().flatten()).join(by);
        let beside = |figure: String, others| match joined(others, ", ") {
            none if none.is_empty() => figure,
            others => format!("{figure} ({others})"),
        };
        let reward = self.reward.map(|reward| {
            let margin =
                self.reward_interval.map(|[_, upper]| format!(" ± {}", number(upper - reward)));
            let before = self.reward_before.map(|before| format!("before {}", number(before)));
            beside(
                format!("mean reward {}{}", number(reward), margin.unwrap_or_default()),
                vec![before],
            )
        });
        let (episodes, problems) = (self.episodes, self.sample_size());
        let problems = counted(problems, "problem");
        let mut parts = if self.is_graded() {
            vec![reward.map(|reward| format!("{reward} in {episodes} episodes of {problems}"))]
        } else {
            let others = vec![
                named("before", self.before),
                named("warm start", self.warmed),
                named("random", self.random),
                named("optimal", self.optimal),
                named("true claims", self.true_claims),
            ];
            let interval = self.interval.map(|ends| ends.map(percent).join(" to "));
            vec![
                Some(beside(format!("{} of {episodes} episodes", percent(self.success)), others)),
                interval.map(|interval| format!("95% interval {interval} over {problems}")),
                reward,
                self.pass_at_k
                    .last_key_value()
                    .and_then(|(k, &pass)| named(&format!("pass@{k}"), Some(pass))),
            ]
        };
        parts.push(named("replies cut off", self.cut_off.filter(|&share| share > 0.0)));
        f.write_str(&joined(parts, "; "))
    }
}

#[cfg(test)]
mod tests {
    use core_compute::Seed;
    use proptest::prelude::*;
    use rand::RngExt;

    use super::*;

    #[test]
    fn wilson_intervals_match_newcombe_s_examples() {
        // Statistics in Medicine 17 (1998), 857-872.
        let cases = [(81, 263, 0.2553, 0.3662), (15, 148, 0.0624, 0.1605), (0, 20, 0.0, 0.1611)];
        for (wins, count, lower, upper) in cases {
            let ends = wilson(f64::from(wins) / count as f64, count);
            assert!((ends.0 - lower).abs() < 1e-4 && (ends.1 - upper).abs() < 1e-4, "{ends:?}");
        }
    }

    #[test]
    fn intervals_cover_the_truth_when_a_few_problems_are_played_again_and_again() {
        let (mut stream, mut covered) = (Seed::new(1).stream(), [0; 2]);
        for _ in 0..1000 {
            let chances: [f64; 12] = std::array::from_fn(|_| stream.random());
            let trials = Vec::from_iter((0..256).map(|episode| {
                let success = stream.random_bool(chances[episode % 12]);
                Trial { problem: episode as u64 % 12, success, reward: success.into() }
            }));
            let result = of(&trials).unwrap();
            for (count, ends) in covered.iter_mut().zip([result.interval, result.reward_interval]) {
                *count +=
                    usize::from(ends.is_some_and(|[lower, upper]| lower < 0.5 && 0.5 < upper));
            }
        }
        assert!(covered[0] > 950 && (930..975).contains(&covered[1]), "{covered:?}");
    }

    proptest! {
        #[test]
        fn pass_at_k_is_the_share_of_subsets_with_a_win(tries in 1..10_usize, wins in 0..10_usize, k in 1..10_usize) {
            let (wins, k) = (wins.min(tries), k.min(tries));
            let subsets = (0..1_u32 << tries).filter(|subset| subset.count_ones() as usize == k);
            let share = mean(subsets.map(|subset| (subset % (1 << wins) > 0).into())).unwrap();
            prop_assert!((pass_at(k, wins, tries) - share).abs() < 1e-12);
        }
    }
}
