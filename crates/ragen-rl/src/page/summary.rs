//! Where each run ended.

use report::{IntervalPlot, Mark, Section, Table, Text};

use super::{Run, groups, mean, validated_envs, wilson};
use crate::records::Validation;

pub(super) fn headline(section: &mut Section, run: &Run) {
    let mut figures = Vec::new();
    for env in validated_envs([run]) {
        let Some(result) = run.result(env) else { continue };
        let before = result.before.map(|before| format!(" from {}", percent(Some(before))));
        let value =
            Text::from(percent(Some(result.success))).then(Mark::Muted, before.unwrap_or_default());
        figures.push((format!("Validation success, {env}"), value));
    }
    let episodes = run.steps.iter().flat_map(|it| it.envs.values()).map(|env| env.episodes);
    let seconds = run.steps.iter().fold(0.0, |sum, record| sum + record.seconds);
    figures.extend([
        ("Steps".into(), run.last_step().to_string().into()),
        ("Training episodes".into(), episodes.sum::<usize>().to_string().into()),
        ("Time".into(), duration(seconds).into()),
    ]);
    section.figures(figures);
}

pub(super) fn table(section: &mut Section, runs: &[Run]) {
    let groups = groups(runs);
    let has_seeds = groups.iter().any(|group| group.len() > 1);
    let spread = if has_seeds { "Each seed" } else { "95% interval" };
    let headings = [
        "Run",
        "Environment",
        "Steps",
        "Before",
        "Success",
        spread,
        "Random",
        "Optimal",
        "Monitor",
    ];
    let mut table = Table::new(headings).align_right(2..);
    for group in &groups {
        let envs = validated_envs(group.iter().copied());
        for env in if envs.is_empty() { vec!["not validated yet"] } else { envs } {
            table.row(row(group, env, has_seeds));
        }
    }
    section.table(&table);
    let note = if has_seeds {
        "Success is at each run's last validation: the mean over seeds ± their standard deviation."
    } else {
        "Success is at the last validation, with Wilson's interval over its episodes."
    };
    section.paragraph(Text::marked(Mark::Muted, note));

    for env in validated_envs(runs).into_iter().filter(|_| runs.len() > 1) {
        section.intervals(&intervals(&groups.concat(), env));
    }
}

fn row(group: &[&Run], env: &str, has_seeds: bool) -> [Text; 9] {
    let results: Vec<Validation> = group.iter().filter_map(|run| run.result(env)).collect();
    let over_seeds = |field: fn(&Validation) -> Option<f64>| mean(results.iter().filter_map(field));

    let average = over_seeds(|result| Some(result.success));
    let mut success = Text::marked(Mark::Strong, percent(average));
    if let (Some(average), [_, _, ..]) = (average, &results[..]) {
        let squares: f64 = results.iter().map(|result| (result.success - average).powi(2)).sum();
        let std = (squares / (results.len() - 1) as f64).sqrt();
        success = success.then(Mark::Plain, format!(" ± {:.1}", 100.0 * std));
    }
    let spread = match &results[..] {
        _ if has_seeds => {
            let each = group.iter().map(|run| percent(run.result(env).map(|it| it.success)));
            each.collect::<Vec<_>>().join(", ").replace('%', "")
        }
        [result] => {
            let (lower, upper) = wilson(result.success, result.episodes);
            format!("{:.1} to {:.1}%", 100.0 * lower, 100.0 * upper)
        }
        _ => percent(None),
    };
    let lengths = group.iter().map(|run| run.last_step());
    let steps = match (lengths.clone().min().unwrap_or(0), lengths.max().unwrap_or(0)) {
        (least, most) if least == most => most.to_string(),
        (least, most) => format!("{least} to {most}"),
    };
    let monitor = match group.iter().flat_map(|run| &run.steps).flat_map(|it| &it.warnings).count()
    {
        0 => Text::marked(Mark::Good, "quiet"),
        1 => Text::marked(Mark::Bad, "1 warning"),
        count => Text::marked(Mark::Bad, format!("{count} warnings")),
    };
    [
        group[0].label().into(),
        env.into(),
        steps.into(),
        percent(over_seeds(|result| result.before)).into(),
        success,
        spread.into(),
        percent(over_seeds(|result| result.random)).into(),
        percent(over_seeds(|result| result.optimal)).into(),
        monitor,
    ]
}

fn intervals(runs: &[&Run], env: &str) -> IntervalPlot {
    let mut plot = IntervalPlot::new(format!("Last validation success on {env}, %"))
        .note("With Wilson's 95% interval over the episodes.");
    for run in runs {
        let Some(result) = run.result(env) else { continue };
        let (lower, upper) = wilson(result.success, result.episodes);
        plot = plot.row(&run.name, 100.0 * result.success, 100.0 * lower, 100.0 * upper);
    }
    let baselines = baselines(runs.iter().copied(), env);
    baselines.fold(plot, |plot, (name, share)| plot.reference(name, 100.0 * share))
}

/// Random and optimal play, averaged over the runs that measured them.
pub(super) fn baselines<'a>(
    runs: impl IntoIterator<Item = &'a Run>,
    env: &str,
) -> impl Iterator<Item = (&'static str, f64)> {
    let results: Vec<_> = runs.into_iter().filter_map(|run| run.result(env)).collect();
    let random = mean(results.iter().filter_map(|result| result.random));
    let optimal = mean(results.iter().filter_map(|result| result.optimal));
    let named = [("random play", random), ("optimal play", optimal)];
    named.into_iter().filter_map(|(name, share)| Some((name, share?)))
}

fn percent(share: Option<f64>) -> String {
    share.map_or("–".into(), |share| format!("{:.1}%", 100.0 * share))
}

fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        whole @ ..60 => format!("{whole} s"),
        whole @ 60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}
