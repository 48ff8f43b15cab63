//! Results as text for people and as JSON for programs, and progress on standard error.

use std::cell::RefCell;
use std::path::Path;

use files::cli::{self, Progress};
use ragen_rl::{Event, SweepRun, Validation, Validations};
use serde_json::{Value, json};

use crate::score::Row;

pub(crate) struct Output {
    pub text: String,
    pub json: Value,
}

impl Output {
    pub(crate) fn validation(results: &Validations) -> Self {
        let text = results.iter().map(|(name, result)| format!("{name}: {result}\n")).collect();
        Self { text, json: json!({"validation": results}) }
    }

    pub(crate) fn scores(rows: &[Row]) -> Self {
        let line = |(row, number): (&Row, usize)| {
            let total = row.logprobs.iter().fold(0.0, |total, &x| total + f64::from(x));
            format!("text {number}: {} tokens, log-probability {total:.4}\n", row.tokens.len())
        };
        Self { text: rows.iter().zip(1..).map(line).collect(), json: json!({"rows": rows}) }
    }

    /// A line for each cell and environment, with each seed's success, or its reward if that is graded.
    pub(crate) fn sweep(runs: &[SweepRun]) -> Self {
        let mut cells = std::collections::BTreeMap::<_, Vec<_>>::new();
        for run in runs {
            let place = runs.iter().position(|first| first.cell == run.cell);
            for (env, result) in &run.validation {
                cells.entry((place, &run.cell, env)).or_default().push((result, run.fell_at));
            }
        }
        let width = runs.iter().map(|run| run.cell.chars().count()).max().unwrap_or(0);
        let lines = cells.iter().map(|((_, cell, env), results)| {
            let is_graded = results.iter().all(|(result, _)| result.is_graded());
            let (name, digits, unit) = if is_graded { ("mean reward ", 3, "") } else { ("", 1, "%") };
            let figure = |result: &Validation| result.reward.filter(|_| is_graded).unwrap_or(100.0 * result.success);
            let each: Vec<_> = results.iter().map(|(result, _)| figure(result)).collect();
            let mean = each.iter().sum::<f64>() / each.len() as f64;
            let seeds = Vec::from_iter(each.iter().map(|share| format!("{share:.digits$}"))).join(", ");
            let fell = results.iter().filter(|(_, fell_at)| fell_at.is_some()).count();
            let [margin, random, fell] = [
                report::margin(&each).map(|margin| format!(" ± {margin:.digits$}")),
                results[0].0.random.filter(|_| !is_graded).map(|share| format!("; random {:.1}%", 100.0 * share)),
                (fell > 0).then(|| format!("; {fell} collapsed")),
            ]
            .map(Option::unwrap_or_default);
            format!("{cell:width$}  {env}: {name}{mean:.digits$}{margin}{unit} (seeds {seeds}{random}{fell})\n")
        });
        Self { text: lines.collect(), json: json!({"runs": runs}) }
    }

    /// Adds that `path` was written.
    pub(crate) fn wrote(mut self, key: &str, path: &Path) -> Self {
        self.text += &format!("{key}: {}\n", path.display());
        self.json[key] = path.to_string_lossy().into();
        self
    }

    pub(crate) fn empty() -> Self {
        Self { text: String::new(), json: json!({}) }
    }
}

/// Shows a job's events: one bar at a time, with notes above it.
#[derive(Default)]
pub(crate) struct Screen(RefCell<Option<Shown>>);

struct Shown {
    bar: Progress,
    /// Empty for work that is not counted.
    label: String,
    /// The latest figures, which stay beside what is under way.
    status: String,
}

impl Screen {
    pub(crate) fn show(&self, event: Event) {
        let mut shown = self.0.borrow_mut();
        let new = |total, label: &str| Shown {
            bar: Progress::new(total, label),
            label: label.into(),
            status: String::new(),
        };
        match (event, &*shown) {
            (Event::Note(line), Some(shown)) => shown.bar.note(line),
            (Event::Note(line), None) => cli::note(line),
            (Event::Progress { label, done, total, status }, _) => {
                shown.take_if(|shown| shown.label != label || done == total);
                if done < total {
                    let shown = shown.get_or_insert_with(|| new(total, label));
                    shown.status = status.into();
                    shown.bar.set(done, status);
                }
            }
            (Event::Activity { phase, tokens }, _) => {
                let Shown { bar, status, .. } = shown.get_or_insert_with(|| new(0, ""));
                let tokens = if tokens > 0 { format!(": {tokens} tokens") } else { String::new() };
                let last = if status.is_empty() {
                    String::new()
                } else {
                    format!(" (last step: {status})")
                };
                bar.tell(format_args!("{phase}{tokens}{last}"));
            }
            _ => (),
        }
    }

    pub(crate) fn clear(&self) {
        self.0.take();
    }
}
