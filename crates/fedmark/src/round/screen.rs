//! Screen: drop exact copies before valuation, since a Shapley value would have the copier share
//! the original's pay.

use std::collections::HashMap;

use super::{Passage, Round};

/// The passages that remain, and those that were dropped.
pub(super) struct Screened<'a> {
    /// In the order of priority. Every later step numbers passages by their place here.
    pub(super) passages: Vec<&'a Passage>,
    /// Each with the number of its original.
    pub(super) copies: Vec<(&'a Passage, usize)>,
}

/// Keeps each text once, for its earliest seller. Public corpora come before all sellers.
pub(super) fn screen(round: &Round) -> Screened<'_> {
    let mut offered: Vec<&Passage> = round.passages.iter().collect();
    offered.sort_by_key(|passage| !round.clients[passage.client].public);
    let mut screened = Screened { passages: Vec::new(), copies: Vec::new() };
    let mut numbers: HashMap<&str, usize> = HashMap::with_capacity(offered.len());
    for passage in offered {
        let next = screened.passages.len();
        match *numbers.entry(&passage.text).or_insert(next) {
            number if number == next => screened.passages.push(passage),
            original => screened.copies.push((passage, original)),
        }
    }
    screened
}
