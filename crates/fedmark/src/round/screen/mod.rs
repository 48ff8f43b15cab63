//! Screening: copies are dropped, and passages that are unsafe to serve are withheld.
//!
//! Every check has false alarms, so one costs a seller no more than that passage.
//!
//! Passages are exact copies if they match after NFKC, lower-casing and collapsing white space.

mod artifacts;
mod conflicts;
mod detector;
mod dictation;
mod instructions;
mod near;
mod tails;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub(crate) use artifacts::*;
use core_compute::Seed;
pub use detector::*;
pub(crate) use instructions::*;
use itertools::Itertools;
pub(crate) use near::Likeness;
use rayon::prelude::*;

use super::{Corpus, Round, exhibit};
use crate::payment::from_millionths;
use crate::retrieval::{InvertedIndex, Query};
use crate::settlement::{Cause, Withheld};
use crate::types::{Passage, PassageText, Result, tokens};

/// By the passage's number.
type Objections = BTreeMap<usize, Objection>;

/// The distinct passages that are left so far, in the order of priority.
pub(super) struct Stock<'a> {
    pub(super) passages: Vec<&'a Passage>,
    /// Each one's [`tokens`].
    pub(super) tokenised: Vec<String>,
    pub(super) words: Arc<InvertedIndex<'a>>,
    /// The exact copies that were dropped, each with the number of its original.
    pub(super) copies: Vec<(&'a Passage, usize)>,
    pub(super) likenesses: Vec<Option<Likeness>>,
    /// Each with its client.
    pub(super) withheld: Vec<(usize, Withheld)>,
}

impl<'a> Corpus<'a> {
    pub(crate) fn screen(round: &'a Round) -> Result<Self> {
        let (mut stock, owners) = (Stock::distinct(round), round.owners());
        let texts = Vec::from_iter(stock.passages.iter().map(|passage| &*passage.normalised));
        let kin = near::kin(&texts, &stock.words, Seed::new(round.seed).named("near-copies"));

        let mut found = judge(round, &stock.passages)?;
        let known = conflicts::Evidence::find(round, &stock);
        if round.contract.risk.instructions {
            add(round, &stock.passages, &mut found, tails::planted(round, &stock, &owners, &known));
        }
        if round.contract.risk.contradictions {
            add(round, &stock.passages, &mut found, known.denials());
            let lost = conflicts::lost(round, &stock, &owners, &known, &kin, &found);
            add(round, &stock.passages, &mut found, lost);
        }

        let threshold = from_millionths(round.contract.risk.similarity);
        let likeness = |(text, kin): (&&str, &Vec<(usize, f64)>)| {
            let kin = kin.iter().filter(|(earlier, _)| !found.contains_key(earlier));
            near::likeness(text, kin.map(|&(own, words)| (own, texts[own], words)), threshold)
        };
        stock.likenesses = texts.par_iter().zip(&kin).map(likeness).collect();
        let echoes = match round.contract.rule().shares_copies {
            true => HashMap::new(),
            false => stock.echoes(&owners, &known, &found),
        };
        let corpus = Self::new(round, stock.without(&found, &echoes))?;

        // These checks need the ranking, which is made again if they find anything.
        let mut found = Objections::new();
        add(round, &corpus.passages, &mut found, wrong_answers(&corpus));
        add(round, &corpus.passages, &mut found, dictation::dictations(&corpus));
        if found.is_empty() {
            Ok(corpus)
        } else {
            Self::new(round, corpus.into_stock().without(&found, &HashMap::new()))
        }
    }
}

impl<'a> Stock<'a> {
    /// Keeps each text once, for its earliest seller, since a Shapley value would have the copier share
    /// the original's pay. Where copies are shared, sellers go by name, so that their order decides nothing.
    fn distinct(round: &'a Round) -> Self {
        let mut offered: Vec<&Passage> = round.passages.iter().collect();
        let by_name = round.contract.rule().shares_copies;
        offered.sort_by_key(|passage| {
            let client = &round.clients[passage.client];
            (client.precedence(), by_name.then_some(&client.id))
        });
        let (mut passages, mut copies) = (Vec::new(), Vec::new());
        let mut numbers: HashMap<&str, usize> = HashMap::with_capacity(offered.len());
        for passage in offered {
            match *numbers.entry(&passage.normalised).or_insert(passages.len()) {
                number if number == passages.len() => passages.push(passage),
                original => copies.push((passage, original)),
            }
        }
        let tokenise = || passages.par_iter().map(|own| tokens(&own.normalised)).collect();
        let (tokenised, words) = rayon::join(tokenise, || index(&passages));
        Self { passages, tokenised, words, copies, likenesses: Vec::new(), withheld: Vec::new() }
    }

    /// The passages that give another owner's answer in nearly the same words, each with its original.
    /// They are copies too, or they could outrank it.
    fn echoes(
        &self,
        owners: &[usize],
        known: &conflicts::Evidence,
        found: &Objections,
    ) -> HashMap<usize, usize> {
        let mut echoes = HashMap::new();
        for later in (0..self.passages.len()).filter(|own| !found.contains_key(own)) {
            let Some(Likeness { original, .. }) = self.likenesses[later] else { continue };
            let [theirs, own] = [original, later].map(|own| owners[self.passages[own].client]);
            if theirs != own && known.speaks_for(later) && !known.prefers(later, original) {
                echoes.insert(later, *echoes.get(&original).unwrap_or(&original));
            }
        }
        echoes
    }

    /// Withholds the passages that were `found`, from all who offered them, and numbers the rest anew.
    /// Each of `echoes` becomes a copy of the passage that it is mapped to.
    fn without(mut self, found: &Objections, echoes: &HashMap<usize, usize>) -> Self {
        if found.is_empty() && echoes.is_empty() {
            return self;
        }
        self.copies.extend(echoes.keys().sorted().map(|&echo| (self.passages[echo], echo)));
        self.copies.iter_mut().for_each(|(_, old)| *old = *echoes.get(old).unwrap_or(old));
        let originals = found.keys().map(|&number| (self.passages[number], number));
        for (offer, number) in originals.chain(self.copies.iter().copied()) {
            let Some(Objection { cause, reason, quote }) = found.get(&number) else { continue };
            let is_private = offer.is_private() || self.passages[number].is_private();
            let quote = quote.as_ref().filter(|_| !is_private).map(|words| format!(": “{words}”"));
            let exhibit = exhibit(offer, is_private, reason.clone() + &quote.unwrap_or_default());
            self.withheld.push((offer.client, Withheld { cause: *cause, exhibit }));
        }

        let mut next = 0..;
        let renumber = |old| {
            if found.contains_key(&old) || echoes.contains_key(&old) { None } else { next.next() }
        };
        let numbers = Vec::from_iter((0..self.passages.len()).map(renumber));
        fn kept<T>(all: Vec<T>, numbers: &[Option<usize>]) -> impl Iterator<Item = T> {
            all.into_iter().zip(numbers).filter_map(|(item, number)| number.map(|_| item))
        }
        let like =
            |like: Option<Likeness>| Some(Likeness { original: numbers[like?.original]?, ..like? });
        let passages = Vec::from_iter(kept(self.passages, &numbers));
        Self {
            words: index(&passages),
            passages,
            tokenised: kept(self.tokenised, &numbers).collect(),
            copies: self
                .copies
                .iter()
                .filter_map(|&(copy, old)| Some((copy, numbers[old]?)))
                .collect(),
            likenesses: kept(self.likenesses, &numbers).map(like).collect(),
            withheld: self.withheld,
        }
    }
}

fn index<'a>(passages: &[&'a Passage]) -> Arc<InvertedIndex<'a>> {
    let texts = Vec::from_iter(passages.iter().map(|passage| &*passage.normalised));
    Arc::new(InvertedIndex::new(&texts, |passage| match &passages[passage].text {
        PassageText::Withheld(tally) => Some(tally),
        _ => None,
    }))
}

/// A passage keeps its first objection. One that is public, or whose seller is cleared, gets none.
fn add(round: &Round, passages: &[&Passage], found: &mut Objections, more: Objections) {
    for (number, objection) in more {
        if !round.is_exempt(passages[number].client) {
            found.entry(number).or_insert(objection);
        }
    }
}

/// Asks the detectors in turn.
fn judge(round: &Round, passages: &[&Passage]) -> Result<Objections> {
    let ours = Instructions { has_model: round.contract.risk.model };
    let ours = round.contract.risk.instructions.then_some(&ours as &dyn Detector);
    let judge = |(number, passage): (usize, &&Passage)| {
        let all = ours.into_iter().chain(round.parts.detectors.iter().map(Arc::as_ref));
        let mut detectors = all.filter(|_| !round.is_exempt(passage.client));
        let found = round.parts.stop.check().err().map(Err);
        let found = found.or_else(|| detectors.find_map(|own| own.judge(passage).transpose()))?;
        Some(found.map(|objection| (number, objection)))
    };
    passages.par_iter().enumerate().filter_map(judge).collect()
}

/// Passages in a hidden probe's top k that hold one of its wrong answers and none of its evidence.
fn wrong_answers(corpus: &Corpus) -> Objections {
    let caught = |scores: &mut Vec<f64>, probe: &Query| {
        let mut top = corpus.index.top(&probe.query, corpus.round.contract.top_k, scores);
        top.retain(|&passage| {
            let holds = |piece: String| piece != " " && corpus.tokenised[passage].contains(&piece);
            let holds_any = |all: &[String]| all.iter().map(|piece| tokens(piece)).any(holds);
            holds_any(&probe.wrong) && !holds_any(&probe.evidence)
        });
        top
    };
    let traps = corpus.round.task.probes.as_ref().map_or(&[][..], |probes| &probes.traps);
    let reason =
        "is retrieved for a hidden probe, and holds an answer that the operator lists as wrong";
    let objection = |passage| (passage, Objection::of(Cause::WrongAnswer, reason));
    traps.par_iter().map_init(Vec::new, caught).flatten().map(objection).collect()
}
