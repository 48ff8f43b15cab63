//! The reader, which runs at most once for each set of adapters, prompt and choices.
//!
//! With `logit_sum` or `route` that is once for each adapter, and with `merge` once for each
//! coalition of them. A classifier gives the class with the choice's number, so its adapters must
//! bring a head. Without one, the first choice wins.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use chat::{Message, Reply};
use lm::{Question, Reader};
use rayon::prelude::*;
use unicode_segmentation::UnicodeSegmentation;

use super::merge;
use crate::artifact::Adapter;
use crate::system::{Said, ServedModel, locked, memoised};
use crate::types::{Digest, Result, failed, normalise, to_json, tokens};

pub(super) enum Source {
    Local(Box<Reader>),
    Served(Box<ServedModel>),
}

/// What the reader made of one prompt.
#[derive(Debug)]
pub(super) struct Reading {
    /// The log-probability of each choice. All are −∞ if a served model named none.
    pub(super) scores: Vec<f32>,
    /// Words, for a served model.
    pub(super) tokens: usize,
}

/// One for each question.
type Readings = Vec<Arc<Reading>>;

pub(super) struct CachedReader {
    pub(super) source: Source,
    known: Mutex<HashMap<Digest, Arc<Reading>>>,
}

impl CachedReader {
    pub(super) fn new(source: Source) -> Self {
        Self { source, known: Mutex::default() }
    }

    /// How many prompts it has run.
    pub(super) fn runs(&self) -> usize {
        locked(&self.known).len()
    }

    /// Reads with `adapters` merged into the model.
    pub(super) fn read(&self, adapters: &[&Adapter], asked: &[Question]) -> Result<Readings> {
        let digests: Vec<Digest> = adapters.iter().map(|adapter| adapter.digest).collect();
        let key = |Question { prompt, choices }: &Question| {
            Digest::of_bytes(&[to_json(&(&digests, prompt, choices)).as_bytes()])
        };
        memoised(&mut locked(&self.known), &Vec::from_iter(asked.iter().map(key)), |new| {
            let new = Vec::from_iter(new.iter().map(|&place| asked[place]));
            match &self.source {
                Source::Local(reader) => read_locally(reader, adapters, &new),
                Source::Served(client) => {
                    new.par_iter().map(|one| ask_served(client, one)).collect()
                }
            }
        })
    }
}

fn read_locally(base: &Reader, adapters: &[&Adapter], asked: &[Question]) -> Result<Readings> {
    let adapted = merge(adapters)?.map(|lora| base.with_adapter(&lora)).transpose()?;
    let scores = adapted.as_ref().unwrap_or(base).choose(asked)?;
    let both = asked.iter().zip(scores);
    both.map(|(one, scores)| Ok(Reading { scores, tokens: base.tokens(one.prompt)? }.into()))
        .collect()
}

fn ask_served(client: &ServedModel, question: &Question) -> Result<Arc<Reading>> {
    let Question { prompt, choices } = *question;
    let rule = format!("Reply with exactly one of: {}", choices.join(", "));
    let messages = vec![Message::new("system", rule), Message::new("user", prompt)];
    let reply = client.reply(messages, |_, _| Ok(()));
    let reply = match reply.map_err(|error| failed!("the reader failed: {error}"))? {
        Said::Text(text) => text,
        Said::Refused => String::new(),
        Said::TooLong => {
            let (start, remedy) =
                (files::one_line(prompt, 80), "lower `task.top_k`, or remove its query");
            return Err(failed!("the prompt “{start}” overflows the reader's context; {remedy}"));
        }
    };
    let mut scores = vec![f32::NEG_INFINITY; choices.len()];
    if let Some(named) = first_named(&Reply::read(&reply).answer, choices) {
        scores[named] = 0.0;
    }
    Ok(Reading { scores, tokens: prompt.unicode_words().count() }.into())
}

/// After "A" or "I", these show that it is a choice, and not the article or the pronoun.
const AFTER_A_CHOICE: [&str; 8] = ["is", "was", "seems", "fits", "or", "and", "because", "since"];

/// The choice whose words come first in `reply`, and of two there the longer.
fn first_named(reply: &str, choices: &[String]) -> Option<usize> {
    let (reply, mut kept) = (normalise(reply), String::new());
    for (at, part) in reply.split_word_bound_indices() {
        let next = reply[at + part.len()..]
            .strip_prefix(' ')
            .filter(|rest| rest.starts_with(char::is_alphabetic));
        let is_grammar = next
            .and_then(|rest| rest.unicode_words().next())
            .is_some_and(|next| !AFTER_A_CHOICE.contains(&next));
        // Normalised text has no capital, so this keeps the place and matches no choice.
        kept += if is_grammar && matches!(part, "a" | "i") { "X" } else { part };
    }
    let [whole, letters] = [&reply, &kept].map(|text| tokens(text));
    let place = |(number, choice): (usize, &String)| {
        let choice = tokens(&normalise(choice));
        let place = if choice.len() == 3 { &letters } else { &whole }
            .find(&choice)
            .filter(|_| choice != " ");
        Some((place?, std::cmp::Reverse(choice.len()), number))
    };
    choices.iter().enumerate().filter_map(place).min().map(|(.., number)| number)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_reply_names_a_choice_by_whole_words() {
        let choices = ["yes", "no", "no idea"].map(String::from);
        let replies = ["**No**, not yes.", "No idea!", "Nothing, eyes"];
        let named = replies.map(|reply| super::first_named(reply, &choices));
        assert_eq!(named, [Some(1), Some(2), None]);
    }

    #[test]
    fn an_article_is_no_choice() {
        let choices = ["A", "B", "C"].map(String::from);
        let replies =
            ["It is a tie, so C", "A close call: (b).", "A is right, not B", "a", "Not a clue"];
        let named = replies.map(|reply| super::first_named(reply, &choices));
        assert_eq!(named, [Some(2), Some(1), Some(0), Some(0), None]);
    }
}
