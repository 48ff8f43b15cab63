//! The players of a pipeline's game: an owner has a seat in each layer in which it sells.

use std::collections::BTreeMap;

use super::corpus::{Corpus, Layer};
use super::serving::Serving;
use crate::pipeline::Supply;

/// Where a passage or a lot is in the game.
#[derive(Clone, Copy)]
enum Place {
    /// It is public.
    Always,
    /// Its seller is barred, so it would never be served.
    Never,
    Seat(usize),
}

pub(super) struct Seats {
    /// Each seat's layer: twice its stage, and one more for what is valued late.
    pub(super) layers: Vec<usize>,
    /// For each client, its seats and its part of each. An owner's clients share by their items.
    pub(super) parts: Vec<Vec<(usize, f64)>>,
    passages: Vec<Place>,
    lots: Vec<Place>,
}

impl Seats {
    /// `are_late` is for the lots, and `may_sell` for the clients.
    pub(super) fn new(
        corpus: &Corpus,
        serving: &Serving,
        are_late: &[bool],
        may_sell: &[bool],
    ) -> Self {
        let (mut numbers, mut layers, mut sizes) = (BTreeMap::new(), Vec::new(), Vec::new());
        let mut held = vec![BTreeMap::new(); may_sell.len()];
        let is_ordered = corpus.round.pricing.pipeline.as_ref().is_none_or(|it| it.ordered);
        let mut place = |client: usize, stage: usize, is_late: bool| {
            if corpus.round.clients[client].public {
                return Place::Always;
            } else if !may_sell[client] {
                return Place::Never;
            }
            let layer = 2 * stage * usize::from(is_ordered) + usize::from(is_late);
            let seat = *numbers.entry((corpus.owners[client], layer)).or_insert_with(|| {
                layers.push(layer);
                sizes.push(0.0);
                layers.len() - 1
            });
            sizes[seat] += 1.0;
            *held[client].entry(seat).or_insert(0.0) += 1.0;
            Place::Seat(seat)
        };
        let passages = corpus.passages.iter().zip(&corpus.layers);
        let passages =
            passages.map(|(it, &layer)| place(it.client, 0, layer == Layer::Suspect)).collect();
        let lots = serving.lots.iter().zip(are_late);
        let lots =
            lots.map(|(lot, &late)| place(lot.client, lot.good.kind().stage(), late)).collect();
        let parts = |held: BTreeMap<usize, f64>| {
            held.into_iter().map(|(seat, n)| (seat, n / sizes[seat])).collect()
        };
        Self { parts: held.into_iter().map(parts).collect(), layers, passages, lots }
    }

    /// A client's ε and cost are spread evenly over its seats.
    pub(super) fn supply(&self, serving: &Serving, is_taken: impl Fn(usize) -> bool) -> Supply {
        let is_present = |place: &Place| match *place {
            Place::Always => true,
            Place::Never => false,
            Place::Seat(seat) => is_taken(seat),
        };
        let [passages, lots] =
            [&self.passages, &self.lots].map(|all| all.iter().map(is_present).collect());
        let share = |seats: &Vec<(usize, f64)>| {
            seats.iter().filter(|(seat, _)| is_taken(*seat)).count() as f64
                / seats.len().max(1) as f64
        };
        serving.charged(passages, lots, self.parts.iter().map(share))
    }
}
