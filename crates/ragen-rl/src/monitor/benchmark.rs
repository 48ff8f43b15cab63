//! Replays the real runs that `benchmarks/collapse/record.py` recorded. `docs/evidence/training.md`
//! reports these counts.

use files::Row;

use super::{Expected, Monitor, MonitorSettings};
use crate::run::records::{EnvRecord, Information, StepRecord, UpdateRecord, Validation};

const EPISODES: usize = 256;

fn number(row: &Row, key: &str) -> Option<f64> {
    row.get(key)?.as_str()?.parse().ok()
}

/// The runs were validated every five steps. The monitor sees every tenth, as it does by default.
fn record(row: &Row) -> Option<StepRecord> {
    let get = |key| number(row, key);
    let step = get("step")? as u64;
    let validation = get("validation").filter(|_| step.is_multiple_of(10)).map(|success| {
        let (before, optimal, reward) = (get("before"), get("optimal"), get("validation_reward"));
        (
            "env".into(),
            Validation {
                episodes: EPISODES,
                success,
                before,
                optimal,
                reward,
                ..Default::default()
            },
        )
    });
    let env = EnvRecord { episodes: get("episodes")? as usize, ..Default::default() };
    Some(StepRecord {
        step,
        success: get("success")?,
        reward: get("reward")?,
        reward_max: get("reward_max"),
        reward_std: get("reward_std")?,
        reward_std_max: get("reward_std_max")?,
        groups_kept: get("groups_kept")? as usize,
        thought_length: get("thought_length"),
        update: get("entropy")
            .map(|_| UpdateRecord { gradient_norm: get("gradient_norm"), ..Default::default() }),
        information: get("mutual").zip(get("prompts")).map(|(mutual, prompts)| Information {
            mutual,
            prompts: prompts as usize,
            ..Default::default()
        }),
        envs: [("env".into(), env)].into(),
        validation: validation.into_iter().collect(),
        ..Default::default()
    })
}

/// How many runs were warned in time, or warned at all, and how many there were.
#[derive(Debug, Default, PartialEq)]
struct Counts {
    /// Warned at least five steps ahead.
    collapsed: [usize; 2],
    /// These lost a quarter of their best success, but did not collapse.
    declined: [usize; 2],
    healthy: [usize; 2],
}

fn counts(rows: &[Row]) -> Counts {
    let mut counts = Counts::default();
    for run in rows.chunk_by(|a, b| a["task"] == b["task"] && a["seed"] == b["seed"]) {
        let column = |key| run.iter().filter_map(move |row| number(row, key));
        let expected = Expected {
            thoughts: column("thought_length").next().is_some(),
            successes: column("optimal").next().is_some(),
        };
        let mut monitor = Monitor::new(&MonitorSettings::default(), expected);
        let warned = run.iter().position(|row| !monitor.observe(&record(row).unwrap()).is_empty());
        let (count, is_warned) = match column("collapsed_at").next() {
            Some(at) => {
                (&mut counts.collapsed, warned.is_some_and(|row| row + 1 + 5 <= at as usize))
            }
            None if column("declined_at").next().is_some() => {
                (&mut counts.declined, warned.is_some())
            }
            None => (&mut counts.healthy, warned.is_some()),
        };
        *count = [count[0] + usize::from(is_warned), count[1] + 1];
    }
    counts
}

#[test]
fn recorded_runs_are_warned_as_the_manual_says() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../benchmarks/collapse/runs.csv.gz");
    let rows = files::read_rows(path, &["task"]).unwrap().into_iter().map(|record| record.value);
    let (fit, held_out): (Vec<_>, Vec<_>) = rows.partition(|row| row["fit"] == "True");
    assert_eq!(
        [counts(&fit), counts(&held_out)],
        [
            Counts { collapsed: [21, 34], declined: [8, 9], healthy: [2, 59] },
            Counts { collapsed: [15, 22], declined: [12, 15], healthy: [0, 59] },
        ]
    );
}
