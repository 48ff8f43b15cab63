//! Games that have no closed form: who plays, and the coalitions that are evaluated.

use std::collections::{BTreeMap, HashMap};

use shapley::{Coalitions, Settings};

use super::{Assessment, CHOOSING_CALLS, Corpus, Credit, Served, Sets, assess};
use crate::contract::Outside;
use crate::retrieval::Query;
use crate::settlement::{Counts, Quality, Utilities};
use crate::system::memoised;
use crate::types::{Error, Passage, Result, failed, require};

/// The calls that a game has for its values, by default.
pub(crate) const CALLS_A_PLAYER: usize = 20;
/// The payment rule takes values up to twice this.
pub(super) const MAX_UTILITY: f64 = 500.0;

/// A set of sellers whose utility is wanted.
pub struct Coalition<'a> {
    corpus: &'a Corpus<'a>,
    /// The clients' numbers, ascending.
    pub(crate) members: Vec<usize>,
}

impl<'a> Coalition<'a> {
    /// Its sellers' names, in the order of commitment.
    pub fn sellers(&self) -> impl Iterator<Item = &'a str> {
        self.members.iter().map(|&client| &*self.corpus.round.clients[client].id)
    }

    /// What they bring. A copy counts for its earliest seller, or under royalties for all who hold it.
    pub fn passages(&self) -> impl Iterator<Item = &'a Passage> {
        (0..self.corpus.passages.len()).filter_map(|passage| self.held(passage))
    }

    /// Each query that sets the prices, with the best `task.top_k` of the coalition's passages for it.
    pub fn retrieved(&self) -> impl Iterator<Item = (&'a Query, Vec<&'a Passage>)> {
        let Corpus { round, rankings, .. } = self.corpus;
        let shortlist = |query| self.corpus.shortlist(query);
        let rankings =
            rankings.get_or_init(|| self.corpus.queries().iter().map(shortlist).collect());
        self.corpus.queries().iter().zip(rankings).map(|(query, ranking)| {
            let held = ranking.iter().filter_map(|&passage| self.held(passage));
            (query, held.take(round.contract.top_k).collect())
        })
    }

    fn held(&self, passage: usize) -> Option<&'a Passage> {
        let mut copies = self.corpus.holders(passage).map(|(copy, _)| copy);
        copies.find(|copy| self.members.binary_search(&copy.client).is_ok())
    }
}

impl Corpus<'_> {
    /// A query's ranking, less what no coalition is served: all but each seller's best k.
    fn shortlist(&self, query: &Query) -> Vec<usize> {
        let mut room = vec![self.round.contract.top_k; self.owners.len()];
        let mut takes = |client: usize| room[client].checked_sub(1).map(|left| room[client] = left);
        let mut is_kept =
            |passage| self.holders(passage).filter_map(|(own, _)| takes(own.client)).count() > 0;
        self.index
            .ranked(&query.query)
            .iter()
            .copied()
            .filter(|&passage| is_kept(passage))
            .collect()
    }
}

/// Numbers the players of an ordered game as they enter. An account plays once in each of its layers.
#[derive(Default)]
pub(crate) struct Roster {
    numbers: BTreeMap<(usize, usize), usize>,
    pub(crate) layers: Vec<usize>,
}

impl Roster {
    pub(crate) fn enter(&mut self, account: usize, layer: usize) -> usize {
        *self.numbers.entry((account, layer)).or_insert_with(|| {
            self.layers.push(layer);
            self.layers.len() - 1
        })
    }

    pub(crate) fn settings(&self, calls: usize, seed: u64) -> Settings {
        let (mut settings, layers) = (Settings::default(), self.layers.clone());
        (settings.calls, settings.seed, settings.layers) = (Some(calls), seed, Some(layers));
        settings
    }
}

/// The game in which each owner is a player.
pub(super) struct SellersGame {
    /// For each client. One that is public does not play.
    players: Vec<Option<usize>>,
    count: usize,
    settings: Settings,
    /// On all calls, and how many of them choosing may take.
    cap: usize,
    choosing: usize,
}

/// The most calls that a round among `players` may make of a command, or of the operator's own utility.
pub(super) fn cap(corpus: &Corpus, players: usize) -> usize {
    match corpus.round.contract.outside {
        Some(Outside::Command { calls: Some(calls) }) => calls,
        _ => 2 + CALLS_A_PLAYER * players + choosing(corpus, players),
    }
}

/// The calls that choosing among `players` may want.
pub(crate) fn choosing(corpus: &Corpus, players: usize) -> usize {
    if corpus.round.contract.rule().serves_all { 0 } else { CHOOSING_CALLS * players }
}

impl SellersGame {
    /// A command serves copies as they were offered, so a copier is valued after everyone else.
    pub(super) fn new(corpus: &Corpus) -> Result<Self> {
        let (round, mut roster) = (corpus.round, Roster::default());
        require!(
            round.contract.has_command(),
            Card,
            "the round's card names no command; use its own market"
        );
        let player = |(client, risk): (usize, &Assessment)| {
            let layer = usize::from(risk.duplicate() > 0.0);
            (!round.clients[client].public).then(|| roster.enter(corpus.owners[client], layer))
        };
        let players = assess(corpus, &[])?.iter().enumerate().map(player).collect();
        let count = roster.layers.len();
        let (cap, choosing) = (cap(corpus, count), choosing(corpus, count));
        // Two calls are kept for the utility of all sellers, and of those served. A game that is
        // enumerated knows what choosing will ask.
        let calls = cap.saturating_sub(2);
        let is_enumerated = count < 32 && 1 << count <= calls;
        let calls = if is_enumerated { calls } else { calls - choosing.min(calls / 4) };
        let game =
            Self { players, count, settings: roster.settings(calls, round.seed), cap, choosing };
        let suits = count == 0 || shapley::plan(count, &game.settings).is_ok();
        if suits { Ok(game) } else { Err(game.too_few()) }
    }

    pub(super) fn most_calls(&self) -> usize {
        let valuing = shapley::plan(self.count, &self.settings).map_or(0, |plan| plan.calls);
        self.cap.min(2 + valuing + self.choosing)
    }

    /// An owner's clients share its value evenly.
    pub(super) fn credits(&self, evaluator: &mut Evaluator) -> Result<Vec<Credit>> {
        if self.count == 0 {
            return Ok(vec![Credit::default(); self.players.len()]);
        }
        let mut game = shapley::batched(|batch: &Coalitions| {
            let members = batch.iter().map(|set| {
                evaluator
                    .members(|client| self.players[client].is_some_and(|own| set.contains(own)))
            });
            Ok(evaluator.utilities(&Vec::from_iter(members))?)
        });
        let found = shapley::value(&mut game, self.count, &self.settings)?.players;
        if found.iter().any(|player| !player.std_error.is_finite()) {
            return Err(self.too_few());
        }
        let credit = |own: usize| {
            let names = self.players.iter().filter(|&&other| other == Some(own)).count() as f64;
            let (ordered, std_error) = (found[own].value / names, found[own].std_error / names);
            Credit { ordered, sampling: std_error, std_error, ..Credit::default() }
        };
        Ok(self.players.iter().map(|player| player.map(credit).unwrap_or_default()).collect())
    }

    fn too_few(&self) -> Error {
        let (n, usual) = (self.count, CALLS_A_PLAYER * self.count + self.choosing + 2);
        Error::Calls(format!("`task.calls` does not suit {n} players; try {usual}, the default"))
    }
}

pub(super) type Batched<'a> = Box<dyn FnMut(Vec<Coalition<'a>>) -> Result<Vec<f64>> + 'a>;

/// Asks for each coalition's utility once.
pub(super) struct Evaluator<'a> {
    corpus: &'a Corpus<'a>,
    ask: Batched<'a>,
    known: HashMap<Vec<usize>, f64>,
    cap: usize,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(corpus: &'a Corpus, ask: Batched<'a>, cap: usize) -> Self {
        Self { corpus, ask, known: HashMap::new(), cap }
    }

    fn members(&self, is_present: impl Fn(usize) -> bool) -> Vec<usize> {
        let clients = &self.corpus.round.clients;
        (0..clients.len()).filter(|&client| clients[client].public || is_present(client)).collect()
    }

    fn utilities(&mut self, coalitions: &[Vec<usize>]) -> Result<Vec<f64>> {
        let Self { corpus, ask, known, .. } = self;
        corpus.round.parts.stop.check()?;
        memoised(known, coalitions, |new| {
            let batch =
                new.iter().map(|&place| Coalition { corpus, members: coalitions[place].clone() });
            checked_utilities("the utility", new.len(), ask(batch.collect())?)
        })
    }
}

impl Sets for Evaluator<'_> {
    fn gain(&mut self, present: &[bool], client: usize) -> Result<Option<f64>> {
        let both = [true, false]
            .map(|is| self.members(|own| if own == client { is } else { present[own] }));
        let new = both.iter().filter(|members| !self.known.contains_key(*members)).count();
        // The report may need three more.
        if new > 0 && self.known.len() + new + 3 > self.cap {
            return Ok(None);
        }
        self.utilities(&both).map(|found| Some(found[0] - found[1]))
    }

    fn serve(mut self: Box<Self>, is_served: &[bool]) -> Result<Served> {
        let [none, all] = [false, true].map(|is_present| self.members(|_| is_present));
        let found = self.utilities(&[none, all, self.members(|client| is_served[client])])?;
        let quality = Quality { all: found[1], selected: found[2], queries: Counts::default() };
        let utility = Some(Utilities::plain([found[0], found[1], found[2]]));
        Ok(Served { quality, utility, calls: self.known.len(), ..Served::default() })
    }
}

/// The `utilities` that `role` gave for `count` coalitions, if a round can use them.
pub(crate) fn checked_utilities(role: &str, count: usize, utilities: Vec<f64>) -> Result<Vec<f64>> {
    let range = -MAX_UTILITY..=MAX_UTILITY;
    let given = match utilities.iter().find(|utility| !range.contains(utility)) {
        Some(utility) => utility.to_string(),
        None if utilities.len() == count => return Ok(utilities),
        None => format!("{} utilities for {count} coalitions", utilities.len()),
    };
    let rule = format!(
        "a utility from -{MAX_UTILITY} to {MAX_UTILITY} for each coalition, so scale larger ones down"
    );
    Err(failed!("{role} gave {given}; it must give {rule}"))
}
