//! One query's game. Its players are only those that reach its candidates; nobody else can change
//! its answer.

use std::collections::{BTreeMap, HashSet};

use core_compute::Seed;
use itertools::Itertools;
use shapley::{Allocation, Coalition, Settings, Valuation};

use super::Case;
use crate::contract::{Grading, Players};
use crate::retrieval::Query;
use crate::round::{Corpus, Layer, Roster};
use crate::types::{Error, Result};

/// The ranks of the candidates that the reader is shown.
pub(super) type Context = Vec<u8>;

/// One holder's copy of a candidate.
pub(super) struct Stake {
    pub(super) passage: usize,
    /// Among the passage's holders.
    pub(super) place: usize,
    pub(super) client: usize,
    /// `None` if it is public, and so always there.
    pub(super) player: Option<usize>,
    /// Of its player's value.
    pub(super) part: f64,
    rank: u8,
}

pub(super) struct Table<'a> {
    pub(super) query: &'a Query,
    /// By rank.
    pub(super) stakes: Vec<Stake>,
    texts: Vec<&'a str>,
    top_k: usize,
    roster: Roster,
    settings: Settings,
}

impl<'a> Table<'a> {
    /// A seller's value is traced to its candidates in proportion to 1 / rank.
    pub(super) fn new(corpus: &Corpus<'a>, terms: &Grading, query: &'a Query) -> Self {
        let mut passages = corpus.index.ranked(&query.query);
        passages.truncate(terms.depth);
        let (mut roster, mut stakes) = (Roster::default(), Vec::new());
        for (rank, &passage) in (0..).zip(&passages) {
            let (layer, is_public) =
                (corpus.layers[passage], corpus.layers[passage] == Layer::Public);
            for (place, (copy, share)) in corpus.holders(passage).enumerate() {
                let account = match corpus.who_plays() {
                    Players::Passages => passage,
                    Players::Clients => corpus.owners[copy.client],
                };
                let player =
                    (!is_public).then(|| roster.enter(account, (layer == Layer::Suspect).into()));
                let part = share / f64::from(rank + 1);
                stakes.push(Stake { passage, place, client: copy.client, player, part, rank });
            }
        }
        let mut wholes = BTreeMap::new();
        stakes.iter().for_each(|stake| *wholes.entry(stake.player).or_insert(0.0) += stake.part);
        stakes.iter_mut().for_each(|stake| stake.part /= wholes[&stake.player]);

        let text = |&passage: &usize| corpus.passages[passage].text();
        let texts = passages.iter().map(text).collect();
        // By its text, so that a query that comes again in a later round asks for the same answers.
        let seed = Seed::new(corpus.round.seed).named(&query.query).bits();
        let mut settings = roster.settings(terms.coalitions, seed);
        settings.allocation = Allocation::Fixed;
        Self { query, stakes, texts, top_k: corpus.round.contract.top_k, roster, settings }
    }

    /// What is public, and the best of what is present.
    pub(super) fn context(&self, is_present: impl Fn(&Stake) -> bool) -> Context {
        let present =
            self.stakes.iter().filter(|stake| stake.player.is_none() || is_present(stake));
        let mut ranks: Context = present.map(|stake| stake.rank).collect();
        ranks.dedup();
        ranks.truncate(self.top_k);
        ranks
    }

    /// How many contexts choosing what to buy may add to those of its game. An enumerated game has them all.
    pub(super) fn spare(&self) -> usize {
        let (players, calls) = (&self.roster.layers, self.settings.calls.unwrap_or_default());
        let clients = self
            .stakes
            .iter()
            .filter(|own| own.player.is_some())
            .unique_by(|own| own.client)
            .count();
        let by_player = self
            .stakes
            .iter()
            .filter(|own| own.player.is_some())
            .unique_by(|own| (own.player, own.client));
        let is_enumerated =
            players.len() < 32 && 1 << players.len() <= calls && players.iter().all_equal();
        if is_enumerated && by_player.count() == players.len() { 0 } else { 2 * clients }
    }

    pub(super) fn case(&self, context: &Context) -> Case<'_> {
        let context = context.iter().map(|&rank| self.texts[usize::from(rank)]).collect();
        Case { query: self.query, context, sources: &self.texts }
    }

    /// Which contexts `score` is asked for does not depend on what it answers.
    pub(super) fn value(&self, mut score: impl FnMut(Context) -> f64) -> Result<Option<Valuation>> {
        let (players, calls) = (self.roster.layers.len(), self.settings.calls.unwrap_or_default());
        if players == 0 {
            return Ok(None);
        }
        let mut seen = HashSet::new();
        let mut game = |set: Coalition| {
            let score = score(
                self.context(|stake| stake.player.is_some_and(|player| set.contains(player))),
            );
            seen.insert(score.to_bits());
            score
        };
        match shapley::value(&mut game, players, &self.settings) {
            // A query that every context answers alike is credited to nobody.
            Ok(mut found) if seen.len() == 1 => {
                found.players.iter_mut().for_each(|own| own.std_error = 0.0);
                Ok(Some(found))
            }
            Ok(found) if found.players.iter().all(|own| own.std_error.is_finite()) => {
                Ok(Some(found))
            }
            Err(error) if !error.is_usage() => Err(error.into()),
            _ => Err(Error::Calls(format!(
                "{calls} coalitions are too few for a query with {players} players; raise \
                 `answers.coalitions` to {}, or lower `answers.depth`",
                (6 * players).max(2 * calls)
            ))),
        }
    }
}
