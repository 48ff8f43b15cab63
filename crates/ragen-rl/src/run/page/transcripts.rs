//! A few whole episodes from each run, from its first steps to its last.

use report::{Mark, Page, Section, Text, number};

use super::{Run, split};
use crate::run::records::{Exchange, ReplyRecord, Span, TranscriptRecord, TurnRecord};

/// Transcripts on a page. A run shows at least one, its last, until there are this many runs.
const SHOWN: usize = 12;
const MAX_RUNS: usize = 40;
/// Limits for one transcript. Its characters are shared equally among its turns.
const MAX_TURNS: usize = 20;
const MAX_CHARACTERS: usize = 12_000;
const MAX_SPANS_PER_TURN: usize = 16;

/// Some episodes of each run's last validation, from the worst to the best. Adds no section if there
/// are none.
pub(super) fn validation(page: &mut Page, runs: &[Run]) {
    if runs.iter().all(|run| run.replies.is_empty()) {
        return;
    }
    let section = page.section("Validation replies");
    section.paragraph("From the lowest reward to the highest. All are in replies.jsonl.");
    for run in runs.iter().take(MAX_RUNS) {
        let mut scored = Vec::from_iter(run.replies.iter().filter_map(as_transcript));
        scored.sort_by(|a, b| a.reward.total_cmp(&b.reward));
        for episode in spread(&scored, (SHOWN / 2 / runs.len()).max(1)) {
            add(section, run, runs.len() > 1, episode);
        }
    }
}

fn as_transcript(record: &ReplyRecord) -> Option<TranscriptRecord> {
    let turn = |Exchange { observation, reply, actions, reward, .. }: &Exchange| {
        let spans = [(format!("{observation}\n\n"), false), (reply.clone(), true)];
        let spans = spans.map(|(text, trained)| Span { text, trained }).into();
        TurnRecord { spans, actions: actions.clone(), reward: *reward }
    };
    Some(TranscriptRecord {
        step: record.step? as u64,
        env: record.env.clone(),
        success: record.success?,
        reward: record.reward?,
        end: record.end.clone(),
        turns: record.turns.iter().map(turn).collect(),
    })
}

pub(super) fn sample(section: &mut Section, runs: &[Run]) {
    let saved: usize = runs.iter().map(|run| run.transcripts.len()).sum();
    if saved == 0 {
        section.paragraph("No transcript was saved.");
        return;
    }
    let share = (SHOWN / runs.len()).max(1);
    let chosen: Vec<_> = (runs.iter().filter(|run| !run.transcripts.is_empty()).take(MAX_RUNS))
        .flat_map(|run| spread(&run.transcripts, share).map(move |episode| (run, episode)))
        .collect();
    section.paragraph(
        Text::from(format!("{} of the {saved} in transcripts.jsonl. ", chosen.len()))
            .then(Mark::Highlight, "Marked text")
            .then(Mark::Plain, " is trained on; the rest is only context."),
    );
    for (run, episode) in chosen {
        add(section, run, runs.len() > 1, episode);
    }
}

fn add(section: &mut Section, run: &Run, is_named: bool, episode: &TranscriptRecord) {
    let place = if is_named { format!("{}, step", run.name) } else { "Step".into() };
    let TranscriptRecord { step, env, end, turns, .. } = episode;
    let count = if turns.len() == 1 { "1 turn".into() } else { format!("{} turns", turns.len()) };
    let (mark, outcome, end) = match episode.success {
        true => (Mark::Good, "success ", &**end),
        false if run.is_graded(env) => {
            (Mark::Plain, "", if end == "failure" { "graded" } else { end })
        }
        false => (Mark::Bad, "failure ", &**end),
    };
    let summary = Text::marked(Mark::Strong, format!("{place} {step} "))
        .then(mark, outcome)
        .then(Mark::Plain, format!("reward {}", number(episode.reward)))
        .then(Mark::Muted, format!(" · {env} · {count} · {}", split(end, 200).0));
    section.details(summary, |inside| show(inside, turns));
}

/// Up to `count` items, evenly spaced, with the last among them.
fn spread<T>(items: &[T], count: usize) -> impl Iterator<Item = &T> {
    let (count, last) = (count.min(items.len()), items.len().saturating_sub(1));
    (0..count).map(move |index| &items[(index * last).checked_div(count - 1).unwrap_or(last)])
}

fn show(section: &mut Section, turns: &[TurnRecord]) {
    let limit = MAX_CHARACTERS / turns.len().clamp(1, MAX_TURNS);
    for (index, turn) in turns.iter().take(MAX_TURNS).enumerate() {
        let actions = if turn.actions.is_empty() { "no action" } else { &turn.actions.join(", ") };
        let outcome = format!(" · {} · reward {}", split(actions, 200).0, number(turn.reward));
        section
            .paragraph(
                Text::marked(Mark::Strong, format!("Turn {}", index + 1))
                    .then(Mark::Muted, outcome),
            )
            .preformatted(marked(turn, limit));
    }
    if turns.len() > MAX_TURNS {
        section.paragraph(format!("{} more turns are in the file.", turns.len() - MAX_TURNS));
    }
}

/// A turn that is too long loses the ends of its longest spans, so a long prompt cannot crowd out
/// the reply.
fn marked(turn: &TurnRecord, limit: usize) -> Text {
    let spans = &turn.spans[..turn.spans.len().min(MAX_SPANS_PER_TURN)];
    let length: usize = spans.iter().map(|span| span.text.chars().count()).sum();
    let limit = if length <= limit { limit } else { limit / spans.len() };
    let mut text = Text::default();
    for span in spans {
        let (shown, rest) = split(&span.text, limit);
        text = text.then(if span.trained { Mark::Highlight } else { Mark::Plain }, shown);
        if rest > 0 {
            text = text.then(Mark::Muted, format!(" [{rest} more characters] "));
        }
    }
    if spans.len() < turn.spans.len() { text.then(Mark::Muted, " […]") } else { text }
}
