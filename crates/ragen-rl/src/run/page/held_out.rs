//! Plots of held-out success, each beside random and optimal play.

use report::{IntervalPlot, LinePlot, Series, margin};

use super::{Run, groups, mean, wilson};
use crate::run::records::Validation;

/// More lines than this are a crowd, whose intervals would hide each other.
pub(super) const CROWD: usize = 4;

type Baseline = fn(&Validation) -> Option<f64>;
const BASELINES: [(&str, Baseline); 2] =
    [("random play", |result| result.random), ("optimal play", |result| result.optimal)];

/// A success with its 95% interval.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub mean: f64,
    pub lower: f64,
    pub upper: f64,
}

impl Estimate {
    /// From each seed's (success, problems): Student's interval over seeds, or for one seed,
    /// Wilson's over its problems.
    pub(super) fn of(seeds: &[(f64, usize)]) -> Option<Self> {
        let shares: Vec<f64> = seeds.iter().map(|&(success, _)| success).collect();
        let mean = mean(shares.iter().copied())?;
        let (lower, upper) = match margin(&shares) {
            Some(margin) => ((mean - margin).max(0.0), (mean + margin).min(1.0)),
            None => wilson(mean, seeds[0].1),
        };
        Some(Self { mean, lower, upper })
    }

    /// At each run's last validation.
    pub(super) fn last(group: &[&Run], env: &str) -> Option<Self> {
        let results = group.iter().filter_map(|run| run.result(env));
        Self::of(&Vec::from_iter(results.map(|result| (result.success, result.sample_size()))))
    }
}

/// What [`Estimate`] means for these runs.
pub(super) fn method(runs: &[Run]) -> &'static str {
    if groups(runs).len() < runs.len() {
        "Means over seeds, with Student's 95% interval."
    } else {
        "With Wilson's 95% interval over the problems."
    }
}

/// A line for each group, through the steps at which all of its runs were validated.
pub(super) fn curves(runs: &[Run], env: &str) -> LinePlot {
    let groups = groups(runs);
    let has_bands = groups.len() <= CROWD;
    let mut plot = LinePlot::new(format!("Validation success on {env}"), "Step")
        .note(if has_bands { method(runs) } else { "Intervals are in the summary." })
        .percent()
        .include_x(0.0)
        .include(0.0)
        .include(1.0);
    for group in &groups {
        let curves: Vec<_> = group.iter().map(|run| run.curve(env)).collect();
        let at = |&(step, ..): &(u64, f64, usize)| {
            let seeds = curves.iter().map(|curve| {
                let (_, success, episodes) =
                    curve[curve.binary_search_by_key(&step, |it| it.0).ok()?];
                Some((success, episodes))
            });
            Some((step as f64, Estimate::of(&seeds.collect::<Option<Vec<_>>>()?)?))
        };
        let points: Vec<_> = curves[0].iter().filter_map(at).collect();
        let line = points.iter().map(|(step, it)| (*step, it.mean));
        let band =
            points.iter().filter(|_| has_bands).map(|(step, it)| (*step, it.lower, it.upper));
        plot = plot.series(Series::new(group[0].label(), line).band(band));
    }
    for (name, baseline) in BASELINES {
        let (mut label, levels) = (name.to_owned(), levels(runs, env, baseline));
        label += if levels.len() > 1 { ", by setting" } else { "" };
        for level in levels {
            plot = plot.reference(std::mem::take(&mut label), level);
        }
    }
    plot
}

/// A line for each run, with its interval unless there is a crowd. `None` if no run has a reward.
pub(super) fn reward_curves(runs: &[Run], env: &str) -> Option<LinePlot> {
    runs.iter().find_map(|run| run.result(env)?.reward)?;
    let line = |run: &Run| {
        let start = run.result(env).and_then(|result| Some((0.0, result.reward_before?)));
        let later =
            run.validations(env).filter_map(|(step, result)| Some((step as f64, result.reward?)));
        let band =
            run.validations(env).filter(|_| runs.len() <= CROWD).filter_map(|(step, result)| {
                result.reward_interval.map(|[lower, upper]| (step as f64, lower, upper))
            });
        Series::new(run.label(), start.into_iter().chain(later)).band(band)
    };
    let plot = LinePlot::new(format!("Validation reward on {env}"), "Step").include_x(0.0);
    let note =
        if runs.len() <= CROWD { "With Student's 95% interval over the problems." } else { "" };
    Some(runs.iter().map(line).fold(plot.note(note), LinePlot::series))
}

/// A row for each group. A baseline that differs between groups is marked on each row.
pub(super) fn intervals(runs: &[Run], env: &str) -> IntervalPlot {
    let (mut plot, mut note) = (
        IntervalPlot::new(format!("Last validation success on {env}, %")),
        method(runs).to_owned(),
    );
    let mut varying = Vec::new();
    for (name, baseline) in BASELINES {
        match levels(runs, env, baseline)[..] {
            [] => (),
            [level] => plot = plot.reference(name, 100.0 * level),
            _ => varying.push((name, baseline)),
        }
    }
    for group in groups(runs) {
        let Some(Estimate { mean, lower, upper }) = Estimate::last(&group, env) else { continue };
        plot = plot.row(group[0].label(), 100.0 * mean, 100.0 * lower, 100.0 * upper);
        let own = varying.iter().filter_map(|(_, baseline)| baseline(&group[0].result(env)?));
        plot = own.fold(plot, |plot, level| plot.row_reference(100.0 * level));
    }
    if !varying.is_empty() {
        let names = Vec::from_iter(varying.iter().map(|(name, _)| *name)).join(" and ");
        note += &format!(" Grey ticks are each row's own {names}.");
    }
    plot.note(note)
}

/// The values that a baseline takes, rising. It follows the budget of actions, so cells may differ.
fn levels(runs: &[Run], env: &str, baseline: Baseline) -> Vec<f64> {
    let mut levels: Vec<f64> = runs.iter().filter_map(|run| baseline(&run.result(env)?)).collect();
    levels.sort_by(f64::total_cmp);
    levels.dedup();
    levels
}
