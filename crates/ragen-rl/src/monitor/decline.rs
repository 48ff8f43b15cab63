//! How far validation success is below its best so far. Of the signs that `benchmarks/collapse`
//! compares, this one warns earliest. Every validation poses the same problems, so chance enters
//! only through the episodes, and they are the sample.

use crate::eval::estimate::wilson;
use crate::run::records::Validation;

/// The share of the best success whose loss is a warning, if it is also this many standard errors.
/// Both were chosen on the benchmark's fitting tasks.
const WARNING_LOSS: f64 = 0.25;
const WARNING_ERRORS: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decline {
    Warning,
    /// Under half of the best, with 95% intervals that do not overlap.
    Collapse,
}

/// The best of one environment's validations.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Best {
    pub success: f64,
    /// The highest lower end of an interval.
    at_least: f64,
}

impl Best {
    /// Judges a validation against the earlier ones, and then counts it among them.
    pub(crate) fn observe(&mut self, success: f64, episodes: usize) -> Option<Decline> {
        let Self { success: best, at_least } = *self;
        let (lower, upper) = wilson(success, episodes);
        *self = Self { success: best.max(success), at_least: at_least.max(lower) };
        if success < best / 2.0 && upper < at_least {
            return Some(Decline::Collapse);
        }
        let error = ((best * (1.0 - best) + success * (1.0 - success)) / episodes as f64).sqrt();
        (best - success > (WARNING_LOSS * best).max(WARNING_ERRORS * error))
            .then_some(Decline::Warning)
    }
}

/// One environment's validations so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Validated {
    /// Success when reinforcement began, and random play's. They change if a branch validates on other problems.
    baselines: [Option<f64>; 2],
    pub best: Best,
    /// The mean reward that came with the best success. It is unknown after a warm start.
    reward_at_best: Option<f64>,
    /// With the latest success. It stands until the next validation.
    pub decline: Option<(Decline, f64)>,
}

impl Validated {
    pub(super) fn observe(&mut self, result: &Validation) {
        let start = result.warmed.or(result.before);
        let baselines = [start, result.random];
        if baselines != self.baselines {
            let reward_at_best = result.reward_before.filter(|_| result.warmed.is_none());
            *self = Self { baselines, reward_at_best, ..Self::default() };
            self.best.observe(start.unwrap_or_default(), result.episodes);
        }
        if result.success >= self.best.success {
            self.reward_at_best = result.reward;
        }
        // Training raises the reward. If that has risen, the model is paid to succeed less often.
        let pays_more = self.reward_at_best.is_some() && result.reward > self.reward_at_best;
        let decline = self.best.observe(result.success, result.episodes).filter(|_| !pays_more);
        self.decline = decline.map(|decline| (decline, result.success));
    }
}

/// The index of the first of these successes that is a collapse.
pub(crate) fn first_collapse(
    successes: impl IntoIterator<Item = f64>,
    episodes: usize,
) -> Option<usize> {
    let mut best = Best::default();
    successes
        .into_iter()
        .position(|success| best.observe(success, episodes) == Some(Decline::Collapse))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_collapse_loses_half_and_more_than_chance_explains() {
        assert_eq!(first_collapse([0.2, 0.6, 0.4, 0.31, 0.29, 0.1, 0.7], 1000), Some(4));
        assert_eq!(first_collapse([0.1, 0.6, 0.35, 0.5], 1000), None);
        assert_eq!(first_collapse([0.5, 0.2], 10), None);
        assert_eq!(first_collapse([0.004, 0.0], 1000), None);
    }

    #[test]
    fn a_warning_loses_a_quarter_and_more_than_chance_explains() {
        let after = |best, success, episodes| {
            let mut so_far = Best::default();
            assert_eq!(so_far.observe(best, episodes), None);
            so_far.observe(success, episodes)
        };
        assert_eq!(after(0.8, 0.59, 256), Some(Decline::Warning));
        assert_eq!([after(0.8, 0.61, 256), after(0.8, 0.59, 16)], [None, None]);
    }
}
