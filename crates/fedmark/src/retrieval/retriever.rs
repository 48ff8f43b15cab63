//! The seam at which a search system joins a round.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::InvertedIndex;
use crate::system::Stop;
use crate::types::{Error, Passage, Result, normalise};

/// Ranks a round's passages for its queries, once. A coalition is served the best of its own passages
/// in that ranking.
///
/// A closure is one, if it takes a query and the passages, and gives the indexes, from 0, of those that
/// it retrieves, best first.
pub trait Retriever: Send + Sync {
    /// Ranks the passages of `search` for each of its queries.
    fn index<'a>(&self, search: &Search<'a>) -> Result<Index<'a>>;
}

impl<F: Fn(&str, &[&Passage]) -> Result<Vec<usize>> + Send + Sync> Retriever for F {
    fn index<'a>(&self, search: &Search<'a>) -> Result<Index<'a>> {
        let rank = |query: &&str| search.stop.check().and_then(|()| self(query, &search.passages));
        Index::new(search, search.queries.iter().map(rank).collect::<Result<_>>()?)
    }
}

/// What a [`Retriever`] is given.
pub struct Search<'a> {
    /// Each text once, for its earliest seller.
    pub passages: Vec<&'a Passage>,
    /// Every query that the round will ask, once, test queries and hidden probes included.
    pub queries: Vec<&'a str>,
    /// The same queries, as they are looked up.
    pub(crate) normalised: Vec<String>,
    pub(crate) words: Arc<InvertedIndex<'a>>,
    pub(crate) stop: Stop,
}

/// A ranking of the passages for each query.
pub struct Index<'a> {
    pub(super) passages: usize,
    pub(super) ranks: Ranks<'a>,
}

/// Sets a query's scores for a run of passages, from the given number on. Those that it does not
/// retrieve keep their 0.
type Score<'a> = Box<dyn Fn(&str, usize, &mut [f64]) + Sync + 'a>;

pub(super) enum Ranks<'a> {
    Listed(HashMap<String, Vec<usize>>),
    /// Worked out when asked for, so that memory does not grow with queries × passages.
    Scored(Score<'a>),
}

impl<'a> Index<'a> {
    /// From a list for each of the search's queries, with the numbers of the passages retrieved, best
    /// first. A passage that is not listed is never served for that query.
    pub fn new(search: &Search, rankings: Vec<Vec<usize>>) -> Result<Self> {
        let (queries, passages) = (search.queries.len(), search.passages.len());
        let is_sound =
            |list: &Vec<_>| list.iter().all(|&p| p < passages) && list.iter().all_unique();
        if rankings.len() != queries || !rankings.iter().all(is_sound) {
            return Err(Error::custom(format!(
                "the retriever must give each of the {queries} queries a list of passages' numbers, \
                 each below {passages} and none twice"
            )));
        }
        let lists = search.normalised.iter().cloned().zip(rankings).collect();
        Ok(Self { passages, ranks: Ranks::Listed(lists) })
    }

    pub(crate) fn scored(
        passages: usize,
        score: impl Fn(&str, usize, &mut [f64]) + Sync + 'a,
    ) -> Self {
        Self { passages, ranks: Ranks::Scored(Box::new(score)) }
    }

    /// The numbers of the passages that are retrieved for one of the search's queries, best first.
    pub fn ranking(&self, query: &str) -> Vec<usize> {
        self.ranked(&normalise(query))
    }
}
