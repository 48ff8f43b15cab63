//! Value: exact Shapley values of retrieval quality, with passages or clients as the players.

use shapley::top_k::TopK;

use super::pricing::Players;
use super::screen::Screened;
use crate::error::Result;
use crate::retrieval::{Index, Query, gold_passages, rankings};

/// The passages that remain, ready to be ranked for any queries.
pub(crate) struct Corpus<'a> {
    screened: &'a Screened,
    texts: Vec<&'a str>,
    index: Index<'a>,
}

impl<'a> Corpus<'a> {
    pub(crate) fn new(screened: &'a Screened) -> Self {
        let texts: Vec<&str> = screened.passages.iter().map(|p| p.text.as_str()).collect();
        Self { screened, index: Index::new(&texts), texts }
    }

    /// The game of answering `queries`.
    pub(crate) fn game(&self, queries: &[Query], players: Players, top_k: usize) -> Result<Game> {
        let golds = gold_passages(&self.texts, queries).map_err(|error| {
            files::Error::at(
                "the queries",
                None,
                format!("too much evidence ({error}); use fewer queries"),
            )
        })?;
        let Screened { passages, tallies } = self.screened;
        let client_of: Vec<usize> = match players {
            Players::Passages => passages.iter().map(|passage| passage.client).collect(),
            Players::Clients => (0..tallies.len()).collect(),
        };
        let rankings = rankings(&self.index, queries, &golds, |passage| match players {
            Players::Passages => passage,
            Players::Clients => passages[passage].client,
        });
        Ok(Game {
            top_k: TopK::new(client_of.len(), top_k, rankings)?,
            client_of,
            clients: tallies.len(),
            unsold: golds.iter().filter(|golds| golds.is_empty()).count(),
        })
    }
}

/// A game, and the client that each of its players belongs to.
pub(crate) struct Game {
    pub(crate) top_k: TopK,
    client_of: Vec<usize>,
    clients: usize,
    /// Queries whose evidence nobody sells.
    pub(crate) unsold: usize,
}

impl Game {
    /// The share of queries with a gold passage in the top k, when `is_served` clients are.
    pub(crate) fn quality(&self, is_served: impl Fn(usize) -> bool) -> f64 {
        self.top_k.share_won(|player| is_served(self.client_of[player]))
    }

    /// Each client's sum of its players' `values`.
    pub(crate) fn by_client(&self, values: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.clients];
        self.client_of.iter().zip(values).for_each(|(&client, value)| sums[client] += value);
        sums
    }
}
