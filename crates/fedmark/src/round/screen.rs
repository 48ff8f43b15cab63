//! Screen: drop exact copies before valuation, since a Shapley value would have the copier share
//! the original's pay.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use super::Passage;

/// The passages that remain, and what was dropped.
#[derive(Clone, Debug)]
pub(crate) struct Screened {
    pub(crate) passages: Vec<Passage>,
    pub(crate) tallies: Vec<Tally>,
}

/// What became of one client's passages.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) kept: usize,
    /// How many were dropped as copies of each client's, its own included.
    pub(crate) copies_of: BTreeMap<usize, usize>,
}

impl Tally {
    /// Whether more of `client`'s passages were other clients' than its own.
    pub(crate) fn is_mostly_copied(&self, client: usize) -> bool {
        let of_others = self.copies_of.iter().filter(|&(&original, _)| original != client);
        of_others.map(|(_, count)| count).sum::<usize>() > self.kept
    }
}

/// Keeps each text once, for its earliest seller.
pub(crate) fn screen(passages: Vec<Passage>, clients: usize) -> Screened {
    let mut tallies = vec![Tally::default(); clients];
    let mut owners: HashMap<&str, usize> = HashMap::new();
    let mut is_original = Vec::with_capacity(passages.len());
    for Passage { client, text, .. } in &passages {
        let entry = owners.entry(text);
        is_original.push(matches!(entry, Entry::Vacant(_)));
        match entry {
            Entry::Occupied(owner) => {
                *tallies[*client].copies_of.entry(*owner.get()).or_default() += 1
            }
            Entry::Vacant(owner) => {
                owner.insert(*client);
                tallies[*client].kept += 1;
            }
        }
    }
    let originals = passages.into_iter().zip(is_original).filter(|&(_, is_original)| is_original);
    Screened { passages: originals.map(|(passage, _)| passage).collect(), tallies }
}
