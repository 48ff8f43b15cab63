//! How the learning rate moves during a run.

use std::f64::consts::PI;

use crate::settings::Schedule;

/// The share of the full learning rate at `step` of `steps`, counted from 0. The cosine is half a
/// wave (Loshchilov and Hutter, 2017, arXiv 1608.03983).
pub(crate) fn share(step: usize, steps: usize, warmup: usize, shape: Schedule) -> f64 {
    let rising = ((step + 1) as f64 / warmup.max(1) as f64).min(1.0);
    let done = step as f64 / steps as f64;
    rising
        * match shape {
            Schedule::Constant => 1.0,
            Schedule::Linear => 1.0 - done,
            Schedule::Cosine => 0.5 * (1.0 + (PI * done).cos()),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cosine_starts_whole_and_halves_in_the_middle() {
        let shares = [0, 1, 2, 3].map(|step| share(step, 6, 0, Schedule::Cosine));
        assert_eq!(shares.map(|share| (1000.0 * share).round()), [1000.0, 933.0, 750.0, 500.0]);
        assert_eq!(share(0, 6, 4, Schedule::Cosine), 0.25);
    }
}
