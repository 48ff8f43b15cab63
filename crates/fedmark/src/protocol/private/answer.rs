//! The seller's side of a private corpus: answering an inquiry, within its own limit.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use rayon::prelude::*;
use serde::Serialize;

use super::inquiry::{
    Inquiry, Line, MAX_WORDS, TAG_BYTES, clue_hash, fingerprint, outline, proof, tag,
};
use super::{Certificate, Certified, Signer, claim};
use crate::privacy::PrivacyTerms;
use crate::protocol::{Manifest, Payload};
use crate::retrieval::denies;
use crate::round::addresses_the_model;
use crate::types::{Check, Digest, Passage, json_lines, require, tokens, words};

/// Unless its seller sets a limit, an answer gives away at most this share of a corpus's words,
const USUAL_SHARE: f64 = 0.5;
/// and this share of any one passage's.
const USUAL_PASSAGE_SHARE: f64 = 0.8;

/// How much of a private corpus a certificate tells the operator.
#[derive(Clone, Copy, Debug, Serialize, derive_more::Display)]
#[display("gives away {told} of {words} words ({:.1}%), nearly all of {exposed} of {passages} \
           passages, and shows evidence in {with_evidence}", 100.0 * self.share())]
#[non_exhaustive]
pub struct Disclosure {
    /// Its passages.
    pub passages: usize,
    /// Their words.
    pub words: u64,
    /// Those that are given away: some query has them, or they touch evidence that is shown.
    pub told: u64,
    /// The passages that are shown to hold a text that the operator already has.
    pub with_evidence: usize,
    /// The passages of which more than four fifths of the words are given away.
    pub exposed: usize,
}

impl Disclosure {
    fn share(&self) -> f64 {
        self.told as f64 / self.words.max(1) as f64
    }
}

/// What a private artifact's manifest commits to.
pub(crate) fn commit_private(card: Digest, passages: &[Passage]) -> Check<Digest> {
    let shape = |text: &str| (fingerprint(card, text), words(text).count() as u32);
    let shapes: Vec<_> = passages.par_iter().map(|passage| shape(&passage.normalised)).collect();
    let fits = shapes.iter().map(|&(_, length)| u64::from(length)).sum::<u64>() <= MAX_WORDS;
    require!(fits, TooLarge, "a private artifact has at most {MAX_WORDS} words; split it");
    Ok(outline(shapes.into_iter()))
}

/// A private artifact, on a machine that has its text.
pub(crate) struct Holding {
    pub(crate) manifest: Manifest,
    pub(crate) terms: PrivacyTerms,
    pub(crate) passages: Vec<Passage>,
}

impl Holding {
    /// Only the card's inquiry gets an answer, so that the operator cannot learn more by asking again.
    pub(super) fn answer(&self, inquiry: &Inquiry) -> Check<(Vec<Line>, Disclosure)> {
        let is_agreed = self.terms.inquiry == Some(inquiry.digest());
        require!(is_agreed, Card, "this is not the inquiry that the round's card commits to");
        let Manifest { card, client, .. } = &self.manifest;
        let places = HashMap::<&str, usize>::from_iter(inquiry.words.iter().map(|w| &**w).zip(0..));
        let finder = Finder::new(inquiry);

        let line = |Passage { normalised: text, .. }: &Passage| {
            let (tokens, mut holds) = (tokens(text), BTreeMap::new());
            let mut is_shown = vec![false; tokens.len()];
            for (clue, span) in finder.find(&tokens) {
                if !holds.contains_key(&clue) && !denies(text, &tokens[span.clone()]) {
                    holds.insert(clue, proof(*card, client, &tokens[span.clone()]));
                }
                if holds.contains_key(&clue) {
                    is_shown[span].fill(true);
                }
            }
            // Evidence counts as told, or a dictionary of clues would get round the seller's limit.
            let shown =
                tokens.match_indices(' ').filter(|(at, _)| is_shown.get(at + 1) == Some(&true));
            let shown: HashSet<&str> =
                shown.filter_map(|(at, _)| tokens[at + 1..].split(' ').next()).collect();
            let (mut length, mut told, mut counts) = (0, 0, BTreeMap::new());
            for word in words(text) {
                let place = places.get(word);
                if let Some(&place) = place {
                    *counts.entry(place).or_insert(0) += 1;
                }
                told += u64::from(place.is_some() || shown.contains(word.trim_end_matches("'s")));
                length += 1;
            }
            let (counts, holds) = (counts.into_iter().collect(), holds.into_iter().collect());
            let addresses_the_model = addresses_the_model(text).is_some();
            let fingerprint = fingerprint(*card, text);
            (Line { fingerprint, length, counts, holds, addresses_the_model }, told)
        };
        let (lines, told): (Vec<Line>, Vec<u64>) = self.passages.par_iter().map(line).unzip();
        let is_exposed = |&(line, &told): &(&Line, &u64)| {
            told as f64 > USUAL_PASSAGE_SHARE * f64::from(line.length)
        };
        let disclosure = Disclosure {
            exposed: lines.iter().zip(&told).filter(is_exposed).count(),
            passages: lines.len(),
            words: lines.iter().map(|line| u64::from(line.length)).sum(),
            told: told.iter().sum(),
            with_evidence: lines.iter().filter(|line| !line.holds.is_empty()).count(),
        };
        Ok((lines, disclosure))
    }

    pub(crate) fn disclosure(&self, inquiry: &Inquiry) -> Check<Disclosure> {
        Ok(self.answer(inquiry)?.1)
    }

    /// The number, from 1, of the first line of `certified` that is not the true answer.
    pub(crate) fn first_untruth(&self, inquiry: &Inquiry, certified: &str) -> Check<Option<usize>> {
        let mut certified = certified.lines().map(|json| serde_json::from_str::<Line>(json).ok());
        let truth = self.answer(inquiry)?.0.into_iter().map(|line| Some(Some(line)));
        Ok(truth.chain([None]).position(|line| line != certified.next()).map(|place| place + 1))
    }

    /// Signs the answer, unless it would give away more than `most`, a share of the corpus's words.
    /// With no such limit, single passages are protected too.
    pub(crate) fn certify(
        &self,
        inquiry: &Inquiry,
        most: Option<f64>,
        by: &Signer,
    ) -> Check<(Certified, Disclosure)> {
        let (lines, disclosure) = self.answer(inquiry)?;
        let usual = disclosure.share() <= USUAL_SHARE && disclosure.exposed == 0;
        let is_allowed = most.map_or(usual, |most| disclosure.share() <= most);
        let cause = match most {
            Some(most) => format!("nothing was sent, since that exceeds the --max-share of {most}"),
            None => {
                "nothing was sent; to allow it, give a --max-share of that share or more".into()
            }
        };
        require!(is_allowed, TooLarge, "the answer {disclosure}; {cause}");
        let Manifest { card, client, artifact, .. } = self.manifest.clone();
        let answer = Payload { salt: Digest::random(), passages: json_lines(&lines) };
        let evidence = by.attest(claim(&self.terms, &self.manifest, answer.commitment(&client))?);
        let certificate = Certificate { card, client, artifact, evidence };
        Ok((Certified { certificate, answer }, disclosure))
    }
}

/// Finds the texts behind an inquiry's clues, in time linear in the corpus.
struct Finder<'a> {
    inquiry: &'a Inquiry,
    /// How many bytes the tags cover. Only short pieces add to this.
    widths: BTreeSet<usize>,
    by_tag: HashMap<(usize, u32), Vec<usize>>,
}

impl<'a> Finder<'a> {
    fn new(inquiry: &'a Inquiry) -> Self {
        let mut by_tag: HashMap<_, Vec<_>> = HashMap::new();
        for (place, clue) in inquiry.clues.iter().enumerate() {
            by_tag.entry((clue.bytes.min(TAG_BYTES), clue.tag)).or_default().push(place);
        }
        Self { inquiry, widths: by_tag.keys().map(|&(width, _)| width).collect(), by_tag }
    }

    /// Each place in `text` that has a clue's text, with that clue.
    fn find(&self, text: &str) -> Vec<(usize, Range<usize>)> {
        let mut found = Vec::new();
        for (at, rest) in text.char_indices().map(|(at, _)| (at, &text[at..])) {
            let starts = self.widths.iter().map_while(|&width| rest.as_bytes().get(..width));
            let tagged = starts.filter_map(|start| self.by_tag.get(&(start.len(), tag(start))));
            for &place in tagged.flatten() {
                let clue = &self.inquiry.clues[place];
                let piece = rest.get(..clue.bytes);
                if piece.is_some_and(|piece| clue_hash(self.inquiry.salt, piece) == clue.hash) {
                    found.push((place, at..at + clue.bytes));
                }
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::private::inquiry::Clue;

    proptest! {
        #[test]
        fn clues_find_what_a_plain_search_finds(
            text in "[aaaaaaaaé]{0,40}", pieces in vec("[aaaaaaaaé]{1,20}", 1..12),
        ) {
            let salt = Digest::random();
            let clues = pieces.iter().map(|piece| Clue::of(salt, piece)).collect();
            let inquiry = Inquiry { salt, words: Vec::new(), clues };
            let all = pieces.iter().map(String::as_str).enumerate();
            let expected: BTreeMap<usize, &str> = all.filter(|(_, p)| text.contains(p)).collect();
            let found = Finder::new(&inquiry).find(&text).into_iter();
            let found: BTreeMap<usize, &str> = found.map(|(clue, span)| (clue, &text[span])).collect();
            prop_assert_eq!(found, expected);
        }
    }
}
