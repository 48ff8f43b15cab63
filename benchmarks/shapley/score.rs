//! The metrics, each defined once.

use shapley::{Coalition, Settings, Valuation};

use crate::games::Known;

/// One valuation for each of the seeds from 0.
pub(crate) fn runs(game: &Known, settings: &Settings, calls: usize, seeds: u64) -> Vec<Valuation> {
    let run = |seed| {
        let mut settings = settings.clone();
        (settings.seed, settings.calls) = (seed, Some(calls));
        let mut utility = |coalition: Coalition| (game.utility)(coalition);
        shapley::value(&mut utility, game.players(), &settings).expect("a finite game")
    };
    (0..seeds).map(run).collect()
}

pub(crate) fn mean(list: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = list.into_iter().fold((0.0, 0.0), |(sum, count), x| (sum + x, count + 1.0));
    sum / count
}

pub(crate) fn geometric_mean(list: impl IntoIterator<Item = f64>) -> f64 {
    mean(list.into_iter().map(f64::ln)).exp()
}

/// The mean of a list, and its standard error.
pub(crate) fn mean_and_error(list: &[f64]) -> (f64, f64) {
    let centre = mean(list.iter().copied());
    let variance = mean(list.iter().map(|x| (x - centre).powi(2)));
    (centre, (variance / (list.len() as f64 - 1.0)).sqrt())
}

/// ‖estimate − truth‖ / ‖truth‖.
pub(crate) fn relative_error(estimate: impl IntoIterator<Item = f64>, truth: &[f64]) -> f64 {
    let missed = mean(estimate.into_iter().zip(truth).map(|(e, t)| (e - t).powi(2)));
    (missed / mean(truth.iter().map(|t| t * t))).sqrt()
}

pub(crate) struct Score {
    /// The mean relative error over runs, and the standard error of that mean.
    pub(crate) error: (f64, f64),
    /// The share of true values inside their intervals.
    pub(crate) coverage: f64,
    /// The mean of `upper − lower`.
    pub(crate) width: f64,
    /// That over the mean width of ±1.96 times each player's root mean square error.
    pub(crate) width_ratio: f64,
}

impl Score {
    pub(crate) fn of(runs: &[Valuation], truth: &[f64]) -> Self {
        let error = |run: &Valuation| relative_error(run.players.iter().map(|p| p.value), truth);
        let all = || runs.iter().flat_map(|run| run.players.iter().zip(truth));
        let width = mean(all().map(|(p, _)| p.upper - p.lower));
        let rms = |i: usize| {
            mean(runs.iter().map(|run| (run.players[i].value - truth[i]).powi(2))).sqrt()
        };
        Self {
            error: mean_and_error(&runs.iter().map(error).collect::<Vec<_>>()),
            coverage: mean(all().map(|(p, t)| f64::from((p.lower..=p.upper).contains(t)))),
            width,
            width_ratio: width / (2.0 * 1.96 * mean((0..truth.len()).map(rms))),
        }
    }
}
