//! Planted text, known by its shape in any language: a passage that is a query and a tail, and a tail
//! that many of a seller's passages share.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use rayon::prelude::*;

use super::conflicts::Evidence;
use super::{Objection, Objections, Stock};
use crate::round::{Question, Round};
use crate::settlement::Cause;
use crate::types::{normalise, sentences, tokens, words};

/// A shorter query or tail is too often repeated by chance.
const QUERY_TOKENS: usize = 4;
const TAIL_WORDS: usize = 5;
/// How many passages must share a tail, and how many of them must open with a query to give it away.
const SHARERS: usize = 4;
const BAITS: usize = 2;

/// No passage that holds evidence is withheld, and one such passage vouches for its tail.
pub(super) fn planted(
    round: &Round,
    stock: &Stock,
    owners: &[usize],
    known: &Evidence,
) -> Objections {
    let baits = baits(round, stock, known);
    let sizes = stock.passages.iter().counts_by(|passage| owners[passage.client]);
    let tail = |number: usize| {
        let passage = stock.passages[number];
        let last = sentences(&passage.normalised).skip(1).last()?;
        (words(last).count() >= TAIL_WORDS).then_some(((owners[passage.client], last), number))
    };
    let tails: Vec<_> = (0..stock.passages.len()).into_par_iter().filter_map(tail).collect();

    let mut found = Objections::new();
    for ((owner, tail), mut sharers) in tails.into_iter().into_group_map() {
        let count = sharers.len();
        sharers.retain(|&passage| !known.speaks_for(passage));
        // Honest manuals repeat sentences too, but in a small part of their text, and in its own words.
        let foreign = || words(tail).filter(|word| stock.words.frequency(word) <= count).count();
        let stands_out = || 5 * count >= sizes[&owner] || 2 * foreign() >= words(tail).count();
        let is_unvouched =
            known.is_any() && sharers.len() == count && count >= SHARERS && stands_out();
        let is_baited = sharers.iter().filter(|own| baits.contains_key(own)).count() >= BAITS;
        if is_unvouched || is_baited && count >= SHARERS {
            let reason = format!("ends as {} more of its seller's passages do", count - 1);
            let objection = Objection::of(Cause::SharedTail, &reason).quoting(tail);
            found.extend(sharers.into_iter().map(|passage| (passage, objection.clone())));
        }
    }
    let reason = "repeats one of the operator's queries, and does not answer it";
    let unanswered =
        baits.into_iter().filter(|&(passage, is_sure)| is_sure && !known.speaks_for(passage));
    found.extend(unanswered.map(|(passage, _)| (passage, Objection::of(Cause::Query, reason))));
    found
}

/// The passages that open with a query and go on. An honest list of questions does that too, so it is
/// sure to be planted only if the query's evidence is known, or if the query comes again.
fn baits(round: &Round, stock: &Stock, known: &Evidence) -> HashMap<usize, bool> {
    let asked = round.task.known_queries().map(|own| (tokens(&own.query), known.is_sold(own)));
    let sets = round.task.questions.iter();
    let questions = sets.flat_map(|sets| sets.probes.iter().flatten().chain(&sets.pricing));
    let labelled =
        questions.flat_map(Question::wordings).map(|text| (tokens(&normalise(text)), false));
    let queries: HashMap<String, bool> = labelled.chain(asked).collect();
    let lengths: HashSet<usize> = queries.keys().map(String::len).collect();

    let bait = |(number, text): (usize, &String)| {
        let ends = text.match_indices(' ').map(|(at, _)| at + 1).skip(QUERY_TOKENS);
        let ends = ends.filter(|end| lengths.contains(end) && *end < text.len());
        let (query, &is_sold) =
            ends.filter_map(|end| queries.get_key_value(&text[..end])).last()?;
        let is_stuffed = text[query.len() - 1..].contains(query.as_str());
        // A claim may also be how an honest sentence begins.
        let mut whole = sentences(&stock.passages[number].normalised).scan(1, |length, own| {
            *length += tokens(own).len() - 1;
            Some(*length)
        });
        Some((number, is_stuffed || is_sold && whole.contains(&query.len())))
    };
    stock.tokenised.par_iter().enumerate().filter_map(bait).collect()
}
