//! The passages that remain: indexed, compared with earlier ones, and put in layers.

use std::collections::HashMap;

use core_compute::Seed;
use rayon::prelude::*;

use super::carriers::Carrier;
use super::near::{Likeness, near_copies};
use super::payment::MILLION;
use super::pricing::Players;
use super::risk::addresses_the_model;
use super::screen::{Screened, screen};
use super::{Passage, Round};
use crate::error::Result;
use crate::pipeline::Retriever;
use crate::retrieval::{Asked, Dense, Index, Query, ask, ask_among, normalise};

/// Each layer is valued with those before it present and those after it absent, so a passage never
/// changes the credit of one in an earlier layer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Layer {
    Public,
    Original,
    /// Near-copies, and text that addresses the model.
    Suspect,
}

impl Layer {
    pub(super) const COUNT: usize = 3;
}

/// What the steps after screening share.
pub(crate) struct Corpus<'a> {
    pub(super) round: &'a Round,
    pub(super) passages: Vec<&'a Passage>,
    /// The exact copies that were dropped, each with the number of its original.
    pub(super) copies: Vec<(&'a Passage, usize)>,
    /// For each passage, all who carry it. Empty unless royalties are paid.
    pub(super) shared: Vec<Vec<Carrier<'a>>>,
    pub(super) texts: Vec<&'a str>,
    pub(super) index: Index<'a>,
    /// The queries that set the prices.
    pub(super) asked: Vec<Asked<'a>>,
    /// For each client, the first client with the same owner.
    pub(super) owners: Vec<usize>,
    /// For each client, how many of its passages remain.
    pub(super) kept: Vec<usize>,
    /// For each passage, whether it owns evidence for a query that sets the prices.
    pub(super) is_gold: Vec<bool>,
    pub(super) likenesses: Vec<Option<Likeness>>,
    /// For each passage, the way in which it addresses the model, and the words that do.
    pub(super) instructions: Vec<Option<(&'static str, String)>>,
    pub(super) layers: Vec<Layer>,
}

impl<'a> Corpus<'a> {
    pub(crate) fn new(round: &'a Round) -> Result<Self> {
        let Screened { passages, copies } = screen(round);
        let texts: Vec<&str> = passages.iter().map(|passage| passage.text.as_str()).collect();
        let mut index = Index::with_tallies(&texts, |passage| passages[passage].tally.as_deref());
        index.dense = dense(round, &texts)?;
        index.exported = round.rankings.as_ref().map(|rankings| rankings.lists(&texts));
        let asked = find_gold(&index, &texts, &round.queries.used)?;

        let risk = &round.pricing.risk;
        let threshold = risk.similarity as f64 / MILLION as f64;
        let likenesses =
            near_copies(&texts, &index, threshold, Seed::new(round.seed).named("near-copies"));
        let instructions = (passages.par_iter())
            .map(|Passage { text, tally, .. }| match tally {
                _ if !risk.instructions => None,
                None => addresses_the_model(text),
                Some(tally) => (tally.addresses_the_model)
                    .then(|| ("is certified by its seller to address the model", String::new())),
            })
            .collect();

        let mut kept = vec![0; round.clients.len()];
        passages.iter().for_each(|passage| kept[passage.client] += 1);
        let mut is_gold = vec![false; passages.len()];
        asked.iter().flat_map(|query| &query.golds).for_each(|&gold| is_gold[gold] = true);
        let mut corpus = Self {
            round,
            passages,
            copies,
            shared: Vec::new(),
            texts,
            index,
            asked,
            owners: owners(round),
            kept,
            is_gold,
            likenesses,
            instructions,
            layers: Vec::new(),
        };
        corpus.layers = (0..corpus.passages.len()).map(|passage| corpus.layer(passage)).collect();
        if round.pricing.is_royalty() {
            corpus.shared = corpus.share_copies();
            for &(copy, _) in corpus.shared.iter().flat_map(|carriers| &carriers[1..]) {
                corpus.kept[copy.client] += 1;
            }
        }
        Ok(corpus)
    }

    pub(super) fn ask<'q>(&self, queries: &'q [Query]) -> Result<Vec<Asked<'q>>> {
        find_gold(&self.index, &self.texts, queries)
    }

    /// A passage that owns evidence offers what no earlier one does, however like one it is.
    /// Among licensed sellers, none comes before another.
    pub(super) fn near_copy(&self, passage: usize) -> Option<Likeness> {
        self.likenesses[passage]
            .filter(|_| !self.is_gold[passage] && !self.round.pricing.is_royalty())
    }

    pub(super) fn owner(&self, passage: usize) -> usize {
        self.owners[self.passages[passage].client]
    }

    /// Among passages a layer must not depend on whose they are, or a split could change values.
    fn layer(&self, passage: usize) -> Layer {
        let follows_another_player = self.near_copy(passage).is_some_and(|like| {
            self.round.pricing.value.players == Players::Passages
                || self.owner(like.original) != self.owner(passage)
        });
        if self.round.clients[self.passages[passage].client].public {
            Layer::Public
        } else if follows_another_player || self.instructions[passage].is_some() {
            Layer::Suspect
        } else {
            Layer::Original
        }
    }
}

fn find_gold<'q>(index: &Index, texts: &[&str], queries: &'q [Query]) -> Result<Vec<Asked<'q>>> {
    match &index.exported {
        Some(lists) => Ok(queries.iter().map(|query| ask_among(texts, lists, query)).collect()),
        None => Ok(ask(texts, queries)?),
    }
}

/// The vectors of `passages` and of all the round's queries, if it retrieves by them.
fn dense(round: &Round, passages: &[&str]) -> Result<Option<Dense>> {
    let Some(stack) = round.stack.as_ref().filter(|it| it.recipe.retriever == Retriever::Dense)
    else {
        return Ok(None);
    };
    let files = [&round.queries].into_iter().chain(&round.test).chain(&round.probes);
    let plain = files.flat_map(|file| file.used.iter().chain(&file.traps)).map(|it| &it.query);
    let worded =
        round.exams.iter().flat_map(|exams| exams.questions()).flat_map(|it| it.wordings());
    let queries: Vec<String> = plain.cloned().chain(worded.map(normalise)).collect();
    let vectors = stack.features.of(queries.iter().map(String::as_str))?;
    let passages = stack.features.of(passages.iter().copied())?;
    Ok(Some(Dense { passages, queries: queries.into_iter().zip(vectors).collect() }))
}

fn owners(round: &Round) -> Vec<usize> {
    let mut firsts = HashMap::new();
    let clients = round.clients.iter().enumerate();
    clients
        .map(|(number, client)| match &client.owner {
            Some(owner) if !client.public => *firsts.entry(owner).or_insert(number),
            _ => number,
        })
        .collect()
}
