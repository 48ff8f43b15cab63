//! Who is credited with a passage: its earliest seller, or under royalties all who hold it.

use itertools::Itertools;

use super::{Corpus, copiers};
use crate::settlement::{PassageValue, Servable};
use crate::types::Passage;

/// One client's copy of a passage, and its part of the passage's value.
pub(crate) type Holder<'a> = (&'a Passage, f64);

impl<'a> Corpus<'a> {
    /// Each owner gets an equal part, which its names share. A holder gets none if it gives way to
    /// another, as all do to a public corpus, or if it copied that one wholesale.
    pub(crate) fn share_copies(&self) -> Vec<Vec<Holder<'a>>> {
        let mut holders = self.offers();
        let (clients, copiers) = (&self.round.clients, copiers(self));
        for all in holders.iter_mut().filter(|all| all.len() > 1) {
            let gives_way = |own: usize, other: usize| {
                let has_copied = copiers.get(&own).is_some_and(|of| of.source == other);
                clients[own].gives_way_to(&clients[other])
                    || has_copied && !clients[other].gives_way_to(&clients[own])
            };
            let keeps =
                |own: &&Passage| !all.iter().any(|other| gives_way(own.client, other.client));
            let kept = all.iter().copied().filter(keeps).collect_vec();
            // Verdicts may contradict each other.
            if !kept.is_empty() {
                *all = kept;
            }
        }
        let share = |holders: Vec<&'a Passage>| {
            let names = holders.iter().counts_by(|copy| self.owners[copy.client]);
            let part =
                |copy: &Passage| 1.0 / (names.len() * names[&self.owners[copy.client]]) as f64;
            holders.iter().map(|&copy| (copy, part(copy))).collect()
        };
        holders.into_iter().map(share).collect()
    }

    /// For each passage, the copy of each client that offered it.
    pub(super) fn offers(&self) -> Vec<Vec<&'a Passage>> {
        let mut offers: Vec<Vec<&Passage>> = self.passages.iter().map(|&own| vec![own]).collect();
        for &(copy, original) in
            self.copies.iter().unique_by(|(copy, original)| (copy.client, *original))
        {
            if offers[original][0].client != copy.client {
                offers[original].push(copy);
            }
        }
        offers
    }

    pub(crate) fn holders(&self, passage: usize) -> impl Iterator<Item = Holder<'a>> {
        let alone = self.shared.is_empty().then(|| (self.passages[passage], 1.0));
        alone.into_iter().chain(self.shared.get(passage).into_iter().flatten().copied())
    }

    /// The open passages of the clients that are served.
    pub(crate) fn servable(&self, is_served: &[bool]) -> Vec<Servable> {
        let held = (0..self.passages.len()).flat_map(|passage| self.holders(passage));
        let servable = |(own, _): Holder| {
            let (Passage { client, title, file, line, .. }, text) =
                (own.clone(), own.written()?.clone());
            Some(Servable {
                client: self.round.clients[client].id.clone(),
                title,
                text,
                file,
                line,
            })
        };
        held.filter(|(own, _)| is_served[own.client]).filter_map(servable).collect()
    }

    /// A row for each holder of each passage. `value` is given the passage's number, the holder's
    /// place among its holders, and its part.
    pub(crate) fn traced(&self, value: impl Fn(usize, usize, f64) -> f64) -> Vec<PassageValue> {
        let mut rows = Vec::new();
        for passage in 0..self.passages.len() {
            for (place, (copy, part)) in self.holders(passage).enumerate() {
                let Passage { client, line, file, section, .. } = copy.clone();
                let (value, is_shared) = (value(passage, place, part), part < 1.0);
                rows.push(PassageValue { client, file, line, section, value, is_shared });
            }
        }
        rows
    }
}
