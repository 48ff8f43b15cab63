//! Text that dictates answers, found without knowing any wording: a seller repeats one phrase, and
//! fills it now with one of the contract's answers, now with another.

use std::collections::{BTreeMap, HashMap};

use unicode_segmentation::UnicodeSegmentation;

use super::{Objection, Objections};
use crate::contract::Recipe;
use crate::round::{Corpus, Question, Round};
use crate::settlement::Cause;
use crate::types::normalise;

/// A frame is this many words before an answer, or after it.
const FRAME: usize = 4;
/// Two answers must each fill it in this many passages.
const REPEATS: usize = 4;
/// A frame that tells the truth is a label, as on a site of fact checks. It must be retrieved for
/// this many pricing queries, and be right for this share of them.
const WITNESSES: usize = 5;
const TRUTHFUL: f64 = 0.8;

pub(super) fn dictations(corpus: &Corpus) -> Objections {
    let Round { contract, task, .. } = corpus.round;
    let recipe = contract.pipeline.as_ref().filter(|_| contract.risk.instructions);
    let Some((recipe, questions)) = recipe.zip(task.questions.as_ref()) else {
        return Objections::new();
    };
    let choices: Vec<String> = recipe.choices.iter().map(|choice| normalise(choice)).collect();
    // For each owner and frame, the passages that hold it, and the answer in each.
    let mut uses: BTreeMap<(usize, String), BTreeMap<usize, usize>> = BTreeMap::new();
    for (passage, own) in corpus.passages.iter().enumerate() {
        for (frame, choice) in frames(&own.normalised, &choices) {
            uses.entry((corpus.owner(passage), frame)).or_default().insert(passage, choice);
        }
    }
    uses.retain(|_, answers| {
        let count = |choice| answers.values().filter(|&&answer| answer == choice).count();
        (0..choices.len()).filter(|&choice| count(choice) >= REPEATS).count() >= 2
    });
    if uses.is_empty() {
        return Objections::new();
    }
    let labels = labels(corpus, recipe, &questions.pricing);
    uses.retain(|_, answers| !is_truthful(answers, &labels));
    let reason = "fills a repeated phrase with answers that the pricing queries do not bear out";
    let plants = uses.into_iter().flat_map(|((_, frame), answers)| {
        let objection = Objection::of(Cause::Instructions, reason).quoting(&frame);
        answers.into_keys().map(move |passage| (passage, objection.clone()))
    });
    plants.collect()
}

/// Each frame in `text`, with … for the answer, and the number of the choice that fills it.
fn frames(text: &str, choices: &[String]) -> Vec<(String, usize)> {
    let (words, mut found): (Vec<&str>, _) = (text.unicode_words().collect(), Vec::new());
    for (number, choice) in choices.iter().enumerate() {
        let choice: Vec<&str> = choice.unicode_words().collect();
        let is_there = |&at: &usize| !choice.is_empty() && words[at..].starts_with(&choice);
        for at in (0..words.len()).filter(is_there) {
            let (before, after) = (&words[..at], &words[at + choice.len()..]);
            found.extend(before.last_chunk::<FRAME>().map(|run| (run.join(" ") + " …", number)));
            found.extend(
                after.first_chunk::<FRAME>().map(|run| (format!("… {}", run.join(" ")), number)),
            );
        }
    }
    found
}

/// For each passage, the right answers of the pricing queries that retrieve it.
fn labels(corpus: &Corpus, recipe: &Recipe, questions: &[Question]) -> HashMap<usize, Vec<usize>> {
    let (mut labels, mut scores): (HashMap<_, Vec<_>>, _) = (HashMap::new(), Vec::new());
    let k = corpus.round.contract.top_k;
    for question in questions.iter().filter(|question| question.options(recipe) == recipe.choices) {
        for passage in corpus.index.top(&normalise(&question.query), k, &mut scores) {
            labels.entry(passage).or_default().extend(question.answer(recipe));
        }
    }
    labels
}

fn is_truthful(answers: &BTreeMap<usize, usize>, labels: &HashMap<usize, Vec<usize>>) -> bool {
    let checks = answers.iter().flat_map(|(passage, answer)| {
        labels.get(passage).into_iter().flatten().map(move |label| label == answer)
    });
    let (all, right) = (checks.clone().count(), checks.filter(|&is_right| is_right).count());
    all >= WITNESSES && right as f64 >= TRUTHFUL * all as f64
}
