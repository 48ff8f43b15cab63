//! The passages that screening leaves: indexed, matched with the evidence, and put in layers.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;

use super::screen_artifacts;
use super::{Holder, Likeness, Question, QuestionSets, Round, ScreenedArtifacts, Stock, Values};
use crate::contract::Players;
use crate::retrieval::{
    Asked, Found, Index, InvertedIndex, Query, Search, find_evidence, with_golds,
};
use crate::settlement::Withheld;
use crate::types::{Passage, Result, normalise};

/// Under royalties, short evidence is looked for in at least this many of a query's best passages.
const SHARED_RANKS: usize = 5;

/// Each layer is valued with those before it present and those after it absent, so a passage never
/// changes the credit of one in an earlier layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Layer {
    Public,
    Original,
    /// Near-copies.
    Suspect,
}

impl Layer {
    pub(crate) const COUNT: usize = 3;
}

/// A round's passages once they are screened: what a [`Utility`](crate::Utility) values.
pub struct Corpus<'a> {
    pub(crate) round: &'a Round,
    /// In the order of priority. Every later step numbers passages by their place here.
    pub(crate) passages: Vec<&'a Passage>,
    /// The exact copies that were dropped, each with the number of its original.
    pub(crate) copies: Vec<(&'a Passage, usize)>,
    /// For each passage, all who hold it. Empty unless the rule shares copies.
    pub(crate) shared: Vec<Vec<Holder<'a>>>,
    /// Each passage's [`tokens`].
    pub(super) tokenised: Vec<String>,
    words: Arc<InvertedIndex<'a>>,
    pub(crate) index: Index<'a>,
    /// The queries that set the prices.
    pub(crate) asked: Vec<Asked<'a>>,
    /// The pieces of their evidence that no passage holds.
    pub(crate) unmatched: Vec<&'a str>,
    /// For each client, the first client with the same owner.
    pub(crate) owners: Vec<usize>,
    /// For each client, how many of its passages remain.
    pub(crate) kept: Vec<usize>,
    /// For each passage, whether it owns evidence for a query that sets the prices.
    pub(crate) is_gold: Vec<bool>,
    pub(crate) likenesses: Vec<Option<Likeness>>,
    /// Each with its client.
    pub(crate) withheld: Vec<(usize, Withheld)>,
    pub(crate) layers: Vec<Layer>,
    pub(crate) artifacts: ScreenedArtifacts,
    /// These are worked out when they are first needed.
    pub(super) retrieval: OnceLock<Values>,
    pub(super) rankings: OnceLock<Vec<Vec<usize>>>,
}

impl<'a> Corpus<'a> {
    pub(super) fn new(round: &'a Round, stock: Stock<'a>) -> Result<Self> {
        let Stock { passages, tokenised, words, copies, likenesses, withheld } = stock;
        let owners = round.owners();
        let mut corpus = Self {
            round,
            index: round.parts.retriever.index(&search(round, &passages, words.clone()))?,
            artifacts: screen_artifacts(round, &owners),
            kept: vec![0; owners.len()],
            is_gold: vec![false; passages.len()],
            passages,
            copies,
            tokenised,
            words,
            likenesses,
            withheld,
            owners,
            asked: Vec::new(),
            unmatched: Vec::new(),
            shared: Vec::new(),
            layers: Vec::new(),
            retrieval: OnceLock::new(),
            rankings: OnceLock::new(),
        };
        (corpus.asked, corpus.unmatched) = corpus.matched(&round.task.queries.used);
        for &gold in corpus.asked.iter().flat_map(|query| &query.golds) {
            corpus.is_gold[gold] = true;
        }
        if round.contract.rule().shares_copies {
            corpus.shared = corpus.share_copies();
        }
        for passage in 0..corpus.passages.len() {
            corpus.layers.push(corpus.layer(passage));
            for (copy, _) in Vec::from_iter(corpus.holders(passage)) {
                corpus.kept[copy.client] += 1;
            }
        }
        Ok(corpus)
    }

    pub(super) fn into_stock(self) -> Stock<'a> {
        let Self { passages, tokenised, words, copies, likenesses, withheld, .. } = self;
        Stock { passages, tokenised, words, copies, likenesses, withheld }
    }

    /// Each text that is not withheld, once, for its earliest seller.
    pub fn passages(&self) -> &[&'a Passage] {
        &self.passages
    }

    /// The queries that set the prices.
    pub fn queries(&self) -> &'a [Query] {
        &self.round.task.queries.used
    }

    /// The retriever's ranking of the [`passages`](Self::passages).
    pub fn index(&self) -> &Index<'a> {
        &self.index
    }

    pub(crate) fn ask<'q>(&self, queries: &'q [Query]) -> Vec<Asked<'q>> {
        self.matched(queries).0
    }

    /// Also gives the pieces of evidence that no passage holds.
    fn matched<'q>(&self, queries: &'q [Query]) -> (Vec<Asked<'q>>, Vec<&'q str>) {
        let pieces = || queries.iter().flat_map(|query| &query.evidence);
        let found = find_evidence(&self.passages, &self.tokenised, pieces());
        let golds = |query: &Query| {
            let of_piece = |piece: &String| self.golds(query, piece, &found[piece.as_str()]);
            query.evidence.iter().flat_map(of_piece).flatten().sorted().dedup().collect()
        };
        let unmatched = pieces().map(String::as_str).filter(|own| found[own].holders.is_empty());
        (with_golds(queries, golds), unmatched.unique().collect())
    }

    /// In a purchase a piece belongs to its earliest holder, so that repeating it earns nothing. Under
    /// royalties every holder counts. Holders of a short piece that rank well come before the rest.
    fn golds(&self, query: &Query, piece: &str, found: &Found) -> Vec<Range<usize>> {
        let among = |holders: &[Range<usize>], passages: &[usize]| {
            let passages = HashSet::<&usize>::from_iter(passages);
            holders
                .iter()
                .filter(|lines| (*lines).clone().any(|own| passages.contains(&own)))
                .cloned()
                .collect_vec()
        };
        // An export's chunks overlap, and the earliest holder of all may not be among the query's own.
        let listed = self.index.listed(&query.query);
        let mut holders =
            listed.map_or_else(|| found.holders.clone(), |own| among(&found.holders, own));
        let (k, is_shared) = (self.round.contract.top_k, self.round.contract.rule().shares_copies);
        if found.is_short && holders.len() > 1 {
            let k = if is_shared { k.max(SHARED_RANKS) } else { k };
            let mut best = among(&holders, &self.index.top(&query.query, k, &mut Vec::new()));
            // A later passage takes nothing if it only echoes another, or the query and its answer.
            let is_echo = |own: usize| {
                self.likenesses[own].is_some()
                    || self.passages[own].words_beyond(&query.query)
                        <= crate::types::words(piece).count()
            };
            best.retain(|lines| is_shared || *lines == holders[0] || !is_echo(lines.start));
            if !best.is_empty() {
                holders = best;
            } else if is_shared {
                let held: HashSet<usize> = holders.iter().cloned().flatten().collect();
                let first =
                    self.index.ranked(&query.query).into_iter().find(|own| held.contains(own));
                holders = among(&holders, first.as_slice());
            }
        }
        holders.truncate(if is_shared { usize::MAX } else { 1 });
        holders
    }

    /// A passage that owns evidence offers what no earlier one does, however like one it is.
    /// Among licensed sellers, none comes before another.
    pub(crate) fn near_copy(&self, passage: usize) -> Option<Likeness> {
        self.likenesses[passage]
            .filter(|_| !self.is_gold[passage] && !self.round.contract.rule().shares_copies)
    }

    pub(crate) fn owner(&self, passage: usize) -> usize {
        self.owners[self.passages[passage].client]
    }

    /// Among passages a layer must not depend on whose they are, or a split could change values.
    fn layer(&self, passage: usize) -> Layer {
        let follows_another_player = self.near_copy(passage).is_some_and(|like| {
            self.who_plays() == Players::Passages
                || self.owner(like.original) != self.owner(passage)
        });
        if self.round.clients[self.passages[passage].client].public {
            Layer::Public
        } else if follows_another_player {
            Layer::Suspect
        } else {
            Layer::Original
        }
    }
}

fn search<'a>(
    round: &'a Round,
    passages: &[&'a Passage],
    words: Arc<InvertedIndex<'a>>,
) -> Search<'a> {
    let questions = round.task.questions.iter().flat_map(QuestionSets::all);
    let wordings = questions.flat_map(Question::wordings).map(|text| (text, normalise(text)));
    let all = round.task.all_queries().map(|query| (query.text(), query.query.clone()));
    let (queries, normalised) = all.chain(wordings).unique_by(|(_, key)| key.clone()).unzip();
    let stop = round.parts.stop.clone();
    Search { passages: passages.to_vec(), queries, normalised, words, stop }
}
