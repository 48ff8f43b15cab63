//! One query's game. Its players are only those that reach its candidates; nobody else can change
//! its answer.

use std::collections::BTreeMap;

use core_compute::Seed;
use shapley::{Allocation, Coalition, Settings, Valuation};

use crate::error::{Error, Result};
use crate::grading::{Case, Grading};
use crate::retrieval::Query;
use crate::round::corpus::{Corpus, Layer};
use crate::round::pricing::Players;

/// The ranks of the candidates that the reader is shown.
pub(super) type Context = Vec<u8>;

/// One carrier's copy of a candidate.
pub(super) struct Stake {
    pub(super) passage: usize,
    /// Among the passage's carriers.
    pub(super) place: usize,
    pub(super) client: usize,
    /// `None` if it is public, and so always there.
    pub(super) seat: Option<usize>,
    /// Of its seat's value.
    pub(super) part: f64,
    rank: u8,
}

pub(super) struct Table<'a> {
    pub(super) query: &'a Query,
    /// By rank.
    pub(super) stakes: Vec<Stake>,
    texts: Vec<&'a str>,
    /// The texts that do not address the model.
    sources: Vec<&'a str>,
    top_k: usize,
    /// For each seat, whether it is valued after the others.
    layers: Vec<usize>,
    calls: usize,
    seed: u64,
}

impl<'a> Table<'a> {
    /// A seller's value is traced to its candidates in proportion to 1 / rank.
    pub(super) fn new(corpus: &Corpus<'a>, terms: &Grading, query: &'a Query) -> Self {
        let mut passages = corpus.index.ranked(&query.query, &mut Vec::new());
        passages.truncate(terms.depth);
        let (mut seats, mut layers, mut stakes) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (rank, &passage) in (0..).zip(&passages) {
            let layer = usize::from(corpus.layers[passage] == Layer::Suspect);
            for (place, (copy, share)) in corpus.carriers(passage).enumerate() {
                let player = match corpus.players() {
                    Players::Passages => passage,
                    Players::Clients => corpus.owners[copy.client],
                };
                let seat = (corpus.layers[passage] != Layer::Public).then(|| {
                    *seats.entry((player, layer)).or_insert_with(|| {
                        layers.push(layer);
                        layers.len() - 1
                    })
                });
                let part = share / f64::from(rank + 1);
                stakes.push(Stake { passage, place, client: copy.client, seat, part, rank });
            }
        }
        let mut wholes = BTreeMap::new();
        stakes.iter().for_each(|stake| *wholes.entry(stake.seat).or_insert(0.0) += stake.part);
        stakes.iter_mut().for_each(|stake| stake.part /= wholes[&stake.seat]);

        let text = |&passage: &usize| corpus.passages[passage].shown();
        let sources = passages.iter().filter(|&&it| corpus.instructions[it].is_none());
        Self {
            query,
            stakes,
            texts: passages.iter().map(text).collect(),
            sources: sources.map(text).collect(),
            top_k: corpus.round.pricing.top_k,
            layers,
            calls: terms.coalitions,
            // By its text, so that a query that comes again in a later round asks for the same answers.
            seed: Seed::new(corpus.round.seed).named(&query.query).bits(),
        }
    }

    /// What is public, and the best of what is present.
    pub(super) fn context(&self, is_present: impl Fn(&Stake) -> bool) -> Context {
        let present = self.stakes.iter().filter(|it| it.seat.is_none() || is_present(it));
        let mut ranks: Context = present.map(|stake| stake.rank).collect();
        ranks.dedup();
        ranks.truncate(self.top_k);
        ranks
    }

    pub(super) fn case(&self, context: &Context) -> Case<'_> {
        let context = context.iter().map(|&rank| self.texts[usize::from(rank)]).collect();
        Case { query: self.query, context, sources: &self.sources }
    }

    /// Which contexts `score` is asked for does not depend on what it answers.
    pub(super) fn value(&self, mut score: impl FnMut(Context) -> f64) -> Result<Option<Valuation>> {
        let players = self.layers.len();
        if players == 0 {
            return Ok(None);
        }
        let mut settings = Settings::default();
        (settings.calls, settings.seed) = (Some(self.calls), self.seed);
        (settings.layers, settings.allocation) = (Some(self.layers.clone()), Allocation::Fixed);
        let mut game = |coalition: Coalition| {
            score(self.context(|stake| stake.seat.is_some_and(|seat| coalition.contains(seat))))
        };
        match shapley::value(&mut game, players, &settings) {
            Ok(found) if found.players.iter().all(|it| it.std_error.is_finite()) => Ok(Some(found)),
            Err(error) if !error.is_usage() => Err(error.into()),
            _ => Err(Error::Calls(format!(
                "{} coalitions are too few for a query with {players} players; raise \
                 `answers.coalitions` to {}, or lower `answers.depth`",
                self.calls,
                (6 * players).max(2 * self.calls)
            ))),
        }
    }
}
