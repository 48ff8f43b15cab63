//! When to look at the estimates, and whether they are good enough to stop.

use std::iter::successors;

use crate::plan::Budget;
use crate::{Method, PlayerValue, Settings, Stop};

/// One point at which estimates are made.
pub(crate) struct Look {
    /// The calls that each layer has had by then.
    pub(crate) shares: Vec<usize>,
    /// This look's part of alpha. The parts sum to at most alpha, so a distribution-free bound
    /// holds at all looks at once, and therefore at whichever one ends the run.
    pub(crate) miss: f64,
    pub(crate) is_last: bool,
}

/// The looks of a run. The last is at the cap.
pub(crate) fn looks(
    budget: &Budget,
    players: usize,
    settings: &Settings,
) -> impl Iterator<Item = Look> {
    let last = budget.shares(budget.cap);
    let sampled = !matches!(budget.method, Method::Exact | Method::LeaveOneOut);
    let first = (sampled && settings.stop != Stop::AtCap).then_some(10 * players);
    let mut all: Vec<_> = successors(first, |calls| Some(calls + calls / 2))
        .map(|calls| budget.shares(calls.min(budget.cap)))
        .take_while(|shares| *shares != last)
        .collect();
    all.push(last);
    let (count, alpha) = (all.len(), settings.alpha);
    (1..).zip(all).map(move |(k, shares)| Look {
        shares,
        miss: alpha / count as f64,
        is_last: k == count,
    })
}

/// The stopping rule, with what it remembers between looks.
pub(crate) struct Watch {
    stop: Stop,
    caution: f64,
    top: Vec<(usize, f64)>,
    stable: usize,
}

impl Watch {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self { stop: settings.stop, caution: settings.caution, top: Vec::new(), stable: 0 }
    }

    pub(crate) fn is_satisfied(&mut self, values: &[PlayerValue]) -> bool {
        match self.stop {
            Stop::AtCap => false,
            Stop::Width(width) => values.iter().all(|v| v.upper - v.lower <= width),
            Stop::StableTop { k, tolerance, checks } => {
                let top = top_shares(values, self.caution, k);
                let holds = |(new, old): (&(usize, f64), &(usize, f64))| {
                    new.0 == old.0 && (new.1 - old.1).abs() <= tolerance * old.1
                };
                // While nobody is paid, nothing has settled.
                let same = !top.is_empty()
                    && top.len() == self.top.len()
                    && top.iter().zip(&self.top).all(holds);
                self.stable = if same { self.stable + 1 } else { 0 };
                self.top = top;
                self.stable >= checks
            }
        }
    }
}

/// The `k` best-paid players, in player order, with their shares of the money.
fn top_shares(values: &[PlayerValue], caution: f64, k: usize) -> Vec<(usize, f64)> {
    let scores = values.iter().map(|v| v.value - caution * v.std_error);
    let mut paid: Vec<_> = scores.enumerate().filter(|&(_, score)| score > 0.0).collect();
    let total: f64 = paid.iter().map(|&(_, score)| score).sum();
    paid.sort_by(|a, b| b.1.total_cmp(&a.1));
    paid.truncate(k);
    paid.sort_by_key(|&(player, _)| player);
    paid.into_iter().map(|(player, score)| (player, score / total)).collect()
}
