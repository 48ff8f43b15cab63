//! The figures that an environment or a reward command names itself.

use std::collections::BTreeSet;

use report::{Page, Table, number};

use super::curves::{add_averaged, plot};
use super::{Run, split};
use crate::run::records::StepRecord;

const MAX_METRICS: usize = 64;
const MAX_PLOTS: usize = 12;
const MAX_NAME: usize = 80;

/// Adds no section if there are none.
pub(super) fn show(page: &mut Page, runs: &[Run]) {
    let mut names = BTreeSet::new();
    for record in runs.iter().flat_map(|run| &run.steps) {
        let trained = record.envs.iter().map(|(env, part)| (env, &part.metrics));
        let validated = record.validation.iter().map(|(env, result)| (env, &result.metrics));
        for (env, metrics) in trained.chain(validated) {
            names.extend(metrics.keys().map(|name| (env, name)));
        }
    }
    if names.is_empty() {
        return;
    }
    let section = page.section("Your metrics");
    let mut table =
        Table::new(["Run", "Environment", "Metric", "Last validation"]).align_right(3..);
    for run in runs {
        for (env, name) in names.iter().take(MAX_METRICS) {
            if let Some(&value) =
                run.result(env).as_ref().and_then(|result| result.metrics.get(*name))
            {
                table.row([&run.name, *env, split(name, MAX_NAME).0, &number(value)]);
            }
        }
    }
    section.table(&table);
    for &(env, name) in names.iter().take(MAX_PLOTS) {
        let value = |record: &StepRecord| record.envs.get(env)?.metrics.get(name).copied();
        add_averaged(
            section,
            runs,
            plot(split(name, MAX_NAME).0),
            &format!("In training on {env}."),
            value,
        );
    }
}
