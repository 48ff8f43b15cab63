//! Metrics over the steps, with every run on the same axes.

use std::collections::BTreeMap;

use report::{LinePlot, Mark, Section, Series, Table, Text};

use super::held_out::{self, CROWD};
use super::{Run, mean, split, validated_envs};
use crate::run::records::{EnvRecord, StepRecord};

/// A noisy metric is averaged over stretches of steps, down to about this many points.
const POINTS: usize = 120;
const POINTS_IN_A_CROWD: usize = 40;
const MAX_WARNINGS: usize = 100;
const MAX_WARNING_LENGTH: usize = 500;
const MAX_MARKS: usize = 20;

type Metric = fn(&StepRecord) -> Option<f64>;

pub(super) fn results(section: &mut Section, runs: &[Run]) {
    let envs = validated_envs(runs);
    let is_graded = |env: &&str| runs.iter().all(|run| run.is_graded(env));
    for env in &envs {
        if !is_graded(env) {
            section.plot(&held_out::curves(runs, env));
        }
        held_out::reward_curves(runs, env).map(|plot| section.plot(&plot));
    }
    if envs.is_empty() || !envs.iter().all(is_graded) {
        let success = plot("Training success").percent().include(0.0).include(1.0);
        add_averaged(section, runs, success, "Before filtering.", |it| Some(it.success));
    }
}

pub(super) fn collapse_signs(section: &mut Section, runs: &[Run]) {
    let warnings: Vec<(&Run, u64, &String)> = (runs.iter())
        .flat_map(|run| run.steps.iter().map(move |record| (run, record)))
        .flat_map(|(run, record)| record.warnings.iter().map(move |text| (run, record.step, text)))
        .collect();
    list_warnings(section, &warnings, runs.len() > 1);
    let marked = |title| {
        let warnings = warnings.iter().take(MAX_MARKS);
        warnings.fold(plot(title), |plot, (run, step, message)| {
            let (opening, _) = split(message, 80);
            plot.mark(format!("{}, step {step}: {opening}…", run.name), *step as f64)
        })
    };

    let averaged: [(LinePlot, &str, Metric); 3] = [
        (
            marked("In-group reward std").include(0.0),
            "Near zero, there is little to learn from.",
            |it| Some(it.reward_std),
        ),
        (marked("Entropy").include(0.0), "How varied the model's choices are.", |it| {
            Some(it.update.as_ref()?.entropy)
        }),
        (marked("Mean reward"), "In training.", |it| Some(it.reward)),
    ];
    for (plot, note, metric) in averaged {
        add_averaged(section, runs, plot, note, metric);
    }
    // Averaging would flatten the spikes.
    let gradient = marked("Gradient norm").log_y().note("Measured before clipping.");
    add(section, runs, gradient, 1, |it| it.update.as_ref()?.gradient_norm);

    let thoughts: [(LinePlot, &str, Metric); 3] = [
        (marked("Thought length").include(0.0), "Characters per turn.", |it| it.thought_length),
        (
            marked("Mutual information of thought and prompt").include(0.0),
            "In nats. Template collapse: it falls while entropy holds.",
            |it| Some(it.information?.mutual),
        ),
        (
            marked("True claims").percent().include(0.0).include(1.0),
            "The share of checked claims that were true.",
            |it| it.true_claims,
        ),
    ];
    for (plot, note, metric) in thoughts {
        add_averaged(section, runs, plot, note, metric);
    }
}

pub(super) fn training(section: &mut Section, runs: &[Run]) {
    let shares = |title| plot(title).percent().include(0.0);
    let plots: [(LinePlot, &str, Metric); 9] = [
        (shares("Valid actions").include(1.0), "The share of turns with a valid action.", |it| {
            over_envs(it, |env| env.valid)
        }),
        (
            shares("Effective actions").include(1.0),
            "The share of turns that changed the state.",
            |it| over_envs(it, |env| env.effective),
        ),
        (plot("Policy loss"), "", |it| Some(it.update.as_ref()?.policy_loss)),
        (plot("Value loss").include(0.0), "", |it| it.update.as_ref()?.value_loss),
        (plot("KL from the reference").include(0.0), "", |it| it.update.as_ref()?.kl),
        (shares("Clipped tokens"), "", |it| Some(it.update.as_ref()?.clip_fraction)),
        (plot("Reply tokens").include(0.0), "For each episode.", |it| Some(it.reply_tokens)),
        (shares("Replies cut off"), "The share that reached prompt.reply_tokens.", |it| it.cut_off),
        (plot("Seconds per step").include(0.0), "", |it| Some(it.seconds)),
    ];
    for (plot, note, metric) in plots {
        add_averaged(section, runs, plot, note, metric);
    }

    let mut faults: BTreeMap<(&str, &str), usize> = BTreeMap::new();
    for run in runs {
        for (reason, count) in run.steps.iter().flat_map(|record| &record.faults) {
            *faults.entry((run.label(), reason)).or_default() += count;
        }
    }
    if !faults.is_empty() {
        let mut table = Table::new(["Run", "Reason", "Episodes"]).align_right(2..);
        for ((run, reason), count) in faults {
            table.row([run, reason, &count.to_string()]);
        }
        section.heading("Episodes that ended early or went unscored").table(&table);
    }
}

fn list_warnings(section: &mut Section, warnings: &[(&Run, u64, &String)], name_runs: bool) {
    if warnings.is_empty() {
        section.paragraph("The monitor gave no warning.");
        return;
    }
    let list = |section: &mut Section| {
        for (run, step, message) in warnings.iter().take(MAX_WARNINGS) {
            let place = if name_runs { format!("{}, step", run.name) } else { "Step".into() };
            let (message, _) = split(message, MAX_WARNING_LENGTH);
            // Messages put settings between backticks.
            let pieces = message.split('`').zip([Mark::Plain, Mark::Code].into_iter().cycle());
            let opening = Text::marked(Mark::Strong, format!("{place} {step}. "));
            section.warning(pieces.fold(opening, |text, (piece, mark)| text.then(mark, piece)));
        }
        if warnings.len() > MAX_WARNINGS {
            section
                .paragraph(format!("{} more are in metrics.jsonl.", warnings.len() - MAX_WARNINGS));
        }
    };
    match warnings.len() {
        ..=6 => list(section),
        count => _ = section.details(format!("{count} warnings"), list),
    }
}

pub(super) fn plot(title: &str) -> LinePlot {
    LinePlot::new(title, "Step").include_x(0.0)
}

pub(super) fn add_averaged(
    section: &mut Section,
    runs: &[Run],
    plot: LinePlot,
    note: &str,
    metric: impl Fn(&StepRecord) -> Option<f64> + Copy,
) {
    let longest = runs.iter().map(|run| run.steps.len()).max().unwrap_or(0);
    let points = if runs.len() > CROWD { POINTS_IN_A_CROWD } else { POINTS };
    let stretch = longest.div_ceil(points).max(1);
    let note = if stretch > 1 { &format!("{note} Means of {stretch} steps.") } else { note };
    add(section, runs, plot.note(note.trim()), stretch, metric);
}

/// Adds the plot with a line for each run, unless no run measured the metric.
fn add(
    section: &mut Section,
    runs: &[Run],
    plot: LinePlot,
    stretch: usize,
    metric: impl Fn(&StepRecord) -> Option<f64> + Copy,
) {
    if runs.iter().flat_map(|run| &run.steps).any(|record| metric(record).is_some()) {
        let line = |run: &Run| Series::new(run.label(), points(&run.steps, stretch, metric));
        let last_step = runs.iter().map(Run::last_step).max().unwrap_or(0);
        let plot = plot.include_x(last_step as f64);
        section.plot(&runs.iter().map(line).fold(plot, LinePlot::series));
    }
}

/// The mean of each stretch of steps. One with no measurement is a gap if it made no update;
/// otherwise the metric is only measured now and then, and the line goes on.
fn points(
    steps: &[StepRecord],
    stretch: usize,
    metric: impl Fn(&StepRecord) -> Option<f64> + Copy,
) -> Vec<(f64, f64)> {
    let point = |records: &[StepRecord]| {
        let measured = records.iter().filter(|record| metric(record).is_some());
        let step = mean(measured.map(|record| record.step as f64));
        let is_gap = records.iter().all(|record| record.update.is_none());
        let gap = is_gap.then_some((records[0].step as f64, f64::NAN));
        step.zip(mean(records.iter().filter_map(metric))).or(gap)
    };
    steps.chunks(stretch).filter_map(point).collect()
}

/// Weighted by episodes.
fn over_envs(record: &StepRecord, field: fn(&EnvRecord) -> f64) -> Option<f64> {
    let episodes: usize = record.envs.values().map(|env| env.episodes).sum();
    let sum: f64 = record.envs.values().map(|env| field(env) * env.episodes as f64).sum();
    (episodes > 0).then(|| sum / episodes as f64)
}
