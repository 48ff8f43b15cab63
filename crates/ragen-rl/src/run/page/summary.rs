//! Where each run ended.

use report::{Mark, Section, Table, Text, margin, number};

use super::held_out::{self, Estimate};
use super::{Run, groups, mean, validated_envs};
use crate::run::records::Validation;

pub(super) fn headline(section: &mut Section, run: &Run) {
    let mut figures = Vec::new();
    for env in validated_envs([run]) {
        let Some(result) = run.result(env) else { continue };
        if let Some(reward) = result.reward {
            let before = result.reward_before.map(|before| format!(" from {}", number(before)));
            let value = Text::from(number(reward)).then(Mark::Muted, before.unwrap_or_default());
            figures.push((format!("Validation reward, {env}"), value));
        }
        if result.is_graded() {
            continue;
        }
        let before = result.before.map(|before| format!(" from {}", percent(Some(before))));
        let value =
            Text::from(percent(Some(result.success))).then(Mark::Muted, before.unwrap_or_default());
        figures.insert(
            figures.len() - result.reward.iter().len(),
            (format!("Validation success, {env}"), value),
        );
    }
    let seconds = run.steps.iter().fold(0.0, |sum, record| sum + record.seconds);
    figures.extend([
        ("Steps".into(), run.last_step().to_string().into()),
        ("Training episodes".into(), run.episodes().to_string().into()),
        ("Time".into(), duration(seconds).into()),
    ]);
    section.figures(figures);
    if let Some((parent, step)) = &run.parent {
        section.paragraph(format!("A branch of {parent}, whose steps up to {step} are shown too."));
    }
}

pub(super) fn table(section: &mut Section, runs: &[Run]) {
    let groups = groups(runs);
    let has_seeds = groups.len() < runs.len();
    let mut rows = Vec::new();
    for group in &groups {
        let envs = validated_envs(group.iter().copied());
        let envs = if envs.is_empty() { vec!["not validated yet"] } else { envs };
        rows.extend(envs.into_iter().map(|env| row(group, env, has_seeds)));
    }
    // A column that no run has a figure for is left out.
    let headings = rows.first().into_iter().flatten().map(|(heading, _)| *heading).enumerate();
    let is_used = |&(column, _): &(usize, &str)| rows.iter().any(|row| row[column].1.is_some());
    let (columns, headings): (Vec<_>, Vec<_>) = headings.filter(is_used).unzip();
    let mut table = Table::new(headings).align_right(2..);
    for row in &rows {
        table.row(columns.iter().map(|&column| row[column].1.clone().unwrap_or("–".into())));
    }
    let note = format!("Figures are from each run's last validation. {}", held_out::method(runs));
    section.table(&table).paragraph(Text::marked(Mark::Muted, note));

    for env in validated_envs(runs)
        .into_iter()
        .filter(|env| runs.len() > 1 && !runs.iter().all(|run| run.is_graded(env)))
    {
        section.intervals(&held_out::intervals(runs, env));
    }
}

/// Each column's heading, and this group's entry if it has one.
fn row(group: &[&Run], env: &str, has_seeds: bool) -> [(&'static str, Option<Text>); 16] {
    let results: Vec<Validation> = group.iter().filter_map(|run| run.result(env)).collect();
    let over_seeds = |mark: Mark, unit: &str, field: fn(&Validation) -> Option<f64>| {
        let scale = if unit == "%" { 100.0 } else { 1.0 };
        let each: Vec<f64> = results.iter().filter_map(field).map(|it| scale * it).collect();
        let text = Text::marked(mark, format!("{:.1}{unit}", mean(each.iter().copied())?));
        let margin = margin(&each).filter(|&margin| margin >= 0.05);
        Some(text.then(Mark::Muted, margin.map_or(String::new(), |it| format!(" ± {it:.1}"))))
    };
    let counts_success = !results.iter().all(Validation::is_graded);
    let share = |field| over_seeds(Mark::Plain, "%", field).filter(|_| counts_success);
    let rewards = Vec::from_iter(results.iter().filter_map(|result| result.reward));
    let reward = mean(rewards.iter().copied()).map(|reward| {
        let own = || results[0].reward_interval.map(|[_, upper]| upper - reward);
        let margin = margin(&rewards).or_else(own).map(|margin| format!(" ± {}", number(margin)));
        Text::marked(Mark::Strong, number(reward)).then(Mark::Muted, margin.unwrap_or_default())
    });
    let pass = results
        .first()
        .filter(|_| counts_success && !has_seeds)
        .and_then(|result| result.pass_at_k.last_key_value());
    let spread = if has_seeds {
        let each = group.iter().map(|run| percent(run.result(env).map(|it| it.success)));
        ("Each seed", Some(each.collect::<Vec<_>>().join(", ").replace('%', "").into()))
    } else {
        let ends = |it: Estimate| format!("{:.1} to {:.1}%", 100.0 * it.lower, 100.0 * it.upper);
        ("95% interval", Estimate::last(group, env).map(|it| ends(it).into()))
    };
    let range = |count: fn(&Run) -> u64| {
        let counts = group.iter().map(|run| count(run));
        Some(match (counts.clone().min()?, counts.max()?) {
            (least, most) if least == most => most.to_string().into(),
            (least, most) => format!("{least} to {most}").into(),
        })
    };
    let monitor = match group.iter().flat_map(|run| &run.steps).flat_map(|it| &it.warnings).count()
    {
        0 => Text::marked(Mark::Good, "quiet"),
        1 => Text::marked(Mark::Bad, "1 warning"),
        count => Text::marked(Mark::Bad, format!("{count} warnings")),
    };
    [
        ("Run", Some(group[0].label().into())),
        ("Environment", Some(env.into())),
        ("Steps", range(Run::last_step)),
        ("Episodes", range(|run| run.episodes() as u64)),
        ("Before", share(|it| it.before)),
        ("Warm start", share(|it| it.warmed)),
        (
            "Success",
            over_seeds(Mark::Strong, "%", |it| Some(it.success)).filter(|_| counts_success),
        ),
        (spread.0, spread.1.filter(|_| counts_success)),
        ("Mean reward", reward),
        ("Pass@k", pass.map(|(k, &pass)| format!("{} at {k}", percent(Some(pass))).into())),
        (
            "Cut off",
            over_seeds(Mark::Plain, "%", |it| it.cut_off)
                .filter(|_| results.iter().any(|it| it.cut_off > Some(0.0))),
        ),
        ("Random", share(|it| it.random)),
        ("Optimal", share(|it| it.optimal)),
        ("Thought length", over_seeds(Mark::Plain, "", |it| it.thought_length)),
        ("True claims", share(|it| it.true_claims)),
        ("Monitor", Some(monitor)),
    ]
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
