//! `report.html`: one run, several side by side, or a sweep.

mod curves;
mod falls;
mod held_out;
mod own_metrics;
mod summary;
#[cfg(test)]
mod tests;
mod transcripts;

use report::{Mark, Page, Text};

use crate::algorithm::mean;
use crate::eval::estimate::wilson;
use crate::run::records::{ReplyRecord, StepRecord, TranscriptRecord, Validation};

/// Characters of one run's settings that are shown.
const MAX_SETTINGS: usize = 6000;

/// What a run folder holds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Run {
    pub name: String,
    /// A sweep's cell. The runs of a group differ by seed.
    pub group: Option<String>,
    /// The run and the step that it branched from.
    pub parent: Option<(String, usize)>,
    /// The text of `config.toml`.
    pub settings: String,
    pub steps: Vec<StepRecord>,
    pub transcripts: Vec<TranscriptRecord>,
    /// From the last validation.
    pub replies: Vec<ReplyRecord>,
}

pub(crate) fn render(title: &str, runs: &[Run]) -> String {
    let mut page = Page::new(title);
    if let [run] = runs {
        summary::headline(page.introduction(), run);
    }
    summary::table(page.section("Summary"), runs);
    curves::results(page.section("Results"), runs);
    own_metrics::show(&mut page, runs);
    let signs = page.section("Collapse signs");
    falls::table(signs, runs);
    curves::collapse_signs(signs, runs);
    curves::training(page.section("Training"), runs);
    transcripts::validation(&mut page, runs);
    transcripts::sample(page.section("Transcripts"), runs);

    let section = page.section("Settings");
    for run in groups(runs).iter().map(|group| group[0]) {
        section.details(&run.name, |inside| {
            inside.preformatted(cut(&run.settings, MAX_SETTINGS));
        });
    }
    page.render()
}

impl Run {
    /// The runs of a group share a name in legends, and so a colour.
    fn label(&self) -> &str {
        self.group.as_deref().unwrap_or(&self.name)
    }

    fn last_step(&self) -> u64 {
        self.steps.last().map_or(0, |record| record.step)
    }

    fn validations(&self, env: &str) -> impl DoubleEndedIterator<Item = (u64, Validation)> {
        self.steps
            .iter()
            .filter_map(move |record| Some((record.step, record.validation.get(env)?.clone())))
    }

    /// (Step, success, problems) of each validation, from the policy that reinforcement began with.
    fn curve(&self, env: &str) -> Vec<(u64, f64, usize)> {
        let start =
            self.result(env).and_then(|it| Some((0, it.warmed.or(it.before)?, it.sample_size())));
        let later = self.validations(env).map(|(step, it)| (step, it.success, it.sample_size()));
        start.into_iter().chain(later).collect()
    }

    /// Whether the mean reward is its result in this environment.
    fn is_graded(&self, env: &str) -> bool {
        self.result(env).is_some_and(|result| result.is_graded())
    }

    /// Training episodes played. A step that reuses a rollout repeats its figures, and plays none.
    fn episodes(&self) -> usize {
        let fresh = self.steps.iter().filter(|record| record.phases.contains_key("rollout"));
        fresh.flat_map(|record| record.envs.values()).map(|env| env.episodes).sum()
    }

    /// The last validation, with `before` taken from whichever one has it.
    fn result(&self, env: &str) -> Option<Validation> {
        let before = self.validations(env).find_map(|(_, validation)| validation.before);
        self.validations(env).next_back().map(|(_, last)| Validation { before, ..last })
    }
}

/// In the order of their first runs. A run outside any group is its own.
fn groups(runs: &[Run]) -> Vec<Vec<&Run>> {
    let mut groups: Vec<Vec<&Run>> = Vec::new();
    for run in runs {
        match groups.iter_mut().find(|group| run.group.is_some() && group[0].group == run.group) {
            Some(group) => group.push(run),
            None => groups.push(vec![run]),
        }
    }
    groups
}

fn validated_envs<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Vec<&'a str> {
    let steps = runs.into_iter().flat_map(|run| &run.steps);
    let mut names: Vec<_> = steps.flat_map(|it| it.validation.keys()).map(String::as_str).collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// The first `limit` characters, and how many are left.
fn split(text: &str, limit: usize) -> (&str, usize) {
    let (shown, rest) = text.split_at(text.char_indices().nth(limit).map_or(text.len(), |it| it.0));
    (shown, rest.chars().count())
}

fn cut(text: &str, limit: usize) -> Text {
    match split(text, limit) {
        (shown, 0) => shown.into(),
        (shown, rest) => Text::from(shown).then(Mark::Muted, format!(" [{rest} more characters]")),
    }
}
