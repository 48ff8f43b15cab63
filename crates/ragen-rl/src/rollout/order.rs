//! Which environment each group plays, and which of its rows.

use std::sync::{Mutex, PoisonError};

use core_compute::Seed;
use rand::seq::SliceRandom;

/// A cycle has this many groups for each environment, so weights are met to a thousandth.
const CYCLE: usize = 1000;

/// Groups are numbered through the whole run, and everything here follows from that number, so a
/// resumed run needs no position in the data.
pub(super) struct Order {
    /// The environment of each group of a cycle, and how many of its groups came before in the cycle.
    cycle: Vec<(usize, usize)>,
    /// Each environment's groups in a cycle.
    counts: Vec<usize>,
    /// Each environment's latest epoch, and the order of its rows in that.
    shuffled: Vec<Mutex<(usize, Vec<usize>)>>,
}

impl Order {
    /// Each group goes to the environment that has had the fewest for its weight.
    pub(super) fn new(weights: &[f64]) -> Self {
        let (mut counts, mut cycle) = (vec![0; weights.len()], Vec::new());
        for _ in 0..CYCLE * weights.len() {
            let had = |env: usize| counts[env] as f64 / weights[env];
            let env =
                (0..weights.len()).min_by(|&a, &b| had(a).total_cmp(&had(b))).unwrap_or_default();
            cycle.push((env, counts[env]));
            counts[env] += 1;
        }
        Self { cycle, counts, shuffled: weights.iter().map(|_| Mutex::default()).collect() }
    }

    /// The environment of the run's `group`th group, and how many of its groups came before.
    pub(super) fn env(&self, group: usize) -> (usize, usize) {
        let (env, before) = self.cycle[group % self.cycle.len()];
        (env, group / self.cycle.len() * self.counts[env] + before)
    }

    /// The groups that the run needs for `env` to have had `own` of them, which is at least 1.
    pub(super) fn groups_until(&self, env: usize, own: usize) -> usize {
        let (cycles, last) = ((own - 1) / self.counts[env], (own - 1) % self.counts[env]);
        let place = self.cycle.iter().position(|&entry| entry == (env, last)).unwrap_or_default();
        cycles.saturating_mul(self.cycle.len()).saturating_add(place + 1)
    }

    /// The row of `env`'s group after `before` others, where every epoch shuffles its `rows` anew.
    pub(super) fn row(&self, (env, before): (usize, usize), rows: usize, seed: Seed) -> usize {
        let (epoch, mut latest) =
            (before / rows, self.shuffled[env].lock().unwrap_or_else(PoisonError::into_inner));
        if latest.0 != epoch || latest.1.is_empty() {
            *latest = (epoch, Vec::from_iter(0..rows));
            latest.1.shuffle(&mut seed.at(env as u64).at(epoch as u64).stream());
        }
        latest.1[before % rows]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn environments_take_turns_by_their_weights() {
        let equal = Order::new(&[1.0; 3]);
        assert!((0..7000).all(|group| equal.env(group) == (group % 3, group / 3)));
        let order = Order::new(&[0.75, 0.25]);
        assert_eq!(
            [0, 1, 2, 3, 4, 5, 6, 7].map(|group| order.env(group).0),
            [0, 1, 0, 0, 0, 1, 0, 0]
        );
        for own in [1, 2, 500, 501, 1234] {
            assert_eq!(order.env(order.groups_until(1, own) - 1), (1, own - 1));
        }
    }
}
