//! Which runs fell, judged afterwards on validation alone, and whether the monitor saw it coming.

use report::{Mark, Section, Table, Text};

use super::{Run, groups, validated_envs, wilson};

impl Run {
    /// The first validation, in any environment, that is under half of the best before it.
    pub(crate) fn fell_at(&self) -> Option<u64> {
        validated_envs([self]).into_iter().filter_map(|env| fall(&self.curve(env))).min()
    }

    pub(crate) fn first_warning(&self) -> Option<u64> {
        self.steps.iter().find(|record| !record.warnings.is_empty()).map(|record| record.step)
    }
}

/// Of (step, success, episodes). The two intervals must be apart too, so that luck makes no fall.
fn fall(curve: &[(u64, f64, usize)]) -> Option<u64> {
    let (mut best, mut surely) = (0.0_f64, 0.0_f64);
    for &(step, success, episodes) in curve {
        let (lower, upper) = wilson(success, episodes);
        if success < best / 2.0 && upper < surely {
            return Some(step);
        }
        (best, surely) = (best.max(success), surely.max(lower));
    }
    None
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fall_is_by_half_and_beyond_luck() {
        let fell = |episodes, shares: &[f64]| {
            fall(&Vec::from_iter((0..).zip(shares).map(|(step, &share)| (step, share, episodes))))
        };
        assert_eq!(fell(1000, &[0.2, 0.6, 0.4, 0.31, 0.29, 0.1, 0.7]), Some(4));
        assert_eq!(fell(1000, &[0.1, 0.6, 0.35, 0.5]), None);
        assert_eq!(fell(10, &[0.5, 0.2]), None);
        assert_eq!(fell(1000, &[0.004, 0.0]), None);
    }
}
