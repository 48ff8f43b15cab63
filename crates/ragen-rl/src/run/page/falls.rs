//! Which runs fell, judged afterwards on validation alone, and whether the monitor saw it coming.

use report::{Mark, Section, Table, Text};

use super::{Run, groups, validated_envs};
use crate::monitor::first_collapse;

impl Run {
    /// The first validation, in any environment, that is under half of the best before it.
    pub(crate) fn fell_at(&self) -> Option<u64> {
        let fall = |env| {
            let curve = self.curve(env);
            let successes = curve.iter().map(|&(_, success, _)| success);
            Some(curve[first_collapse(successes, self.result(env)?.episodes)?].0)
        };
        validated_envs([self]).into_iter().filter_map(fall).min()
    }

    pub(crate) fn first_warning(&self) -> Option<u64> {
        self.steps.iter().find(|record| !record.warnings.is_empty()).map(|record| record.step)
    }
}

/// Says nothing if no run fell or was warned.
pub(super) fn table(section: &mut Section, runs: &[Run]) {
    if runs.iter().all(|run| run.fell_at().or(run.first_warning()).is_none()) {
        return;
    }
    let headings = ["Run", "Collapsed", "At step", "Steps of warning", "False alarms"];
    let mut table = Table::new(headings).align_right(1..);
    for group in groups(runs) {
        let each = group.iter().map(|run| (run.fell_at(), run.first_warning()));
        let falls: Vec<_> =
            each.clone().filter_map(|(fell, warned)| Some((fell?, warned))).collect();
        let needless = each.filter(|(fell, warned)| fell.is_none() && warned.is_some()).count();
        let list = |item: fn(&(u64, Option<u64>)) -> String| {
            falls.iter().map(item).collect::<Vec<_>>().join(", ")
        };
        table.row([
            group[0].label().to_owned(),
            format!("{} of {}", falls.len(), group.len()),
            list(|(fell, _)| fell.to_string()),
            list(|&(fell, warned)| {
                warned.map_or("none".into(), |warned| (fell as i64 - warned as i64).to_string())
            }),
            format!("{needless} of {}", group.len() - falls.len()),
        ]);
    }
    let note = "A run counts as collapsed at the first validation that is clearly under half of \
        its best so far. Steps of warning count from the monitor's first warning; a \
        negative number means that it came late.";
    section.table(&table).paragraph(Text::marked(Mark::Muted, note));
}
