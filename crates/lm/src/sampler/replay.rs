//! A GPU's fast decoding: a step for a fixed set of replies, recorded once and replayed.

use core_compute::layers::Decoding;
use core_compute::layers::decoder::Slot;
use rand::RngExt;
use rayon::prelude::*;

use super::writer::{Drawn, Writer};
use super::{Sampler, Ticket};
use crate::Error;
use crate::models::Rope;

/// The most steps of one recording, for all of which the cache must have room beforehand.
const MOST_STEPS: usize = 256;
/// Recording takes as long as many steps, so new requests wait until it has served this many.
const FEWEST_STEPS: usize = 64;
/// Up to this many replies, a step takes about as long as for one.
const FEW: usize = 64;

pub(super) struct Replay {
    decoding: Decoding,
    /// Of each slot, in order.
    tickets: Vec<Ticket>,
    steps: usize,
}

impl Replay {
    /// Whether to go on with it, for these unfinished replies.
    pub(super) fn serves(&self, writers: &[Writer]) -> bool {
        let (size, last) = (self.tickets.len(), self.tickets.last().copied());
        let own = writers.partition_point(|writer| Some(writer.ticket) <= last);
        let is_emptied = own == 0 || (size > FEW && 4 * own <= size);
        !is_emptied && self.steps < if own < writers.len() { FEWEST_STEPS } else { MOST_STEPS }
    }
}

impl<'m> Sampler<'m> {
    /// The model's one rope, if its device and all the replies allow a recorded step.
    pub(super) fn replay_rope(&self) -> Option<&'m Rope> {
        let temperature = self.writers.first().filter(|_| !self.model.weights.on_cpu)?.temperature;
        let reach = self.writers.iter().map(|writer| writer.tokens().len() + MOST_STEPS).max()?;
        let rope = self.model.decoder.plain_rope(reach);
        rope.filter(|_| self.writers.iter().all(|writer| writer.is_plain(temperature)))
    }

    /// All the replies must be decoding.
    pub(super) fn record(&mut self, rope: &Rope) -> Replay {
        let Self { model, tree, writers, .. } = self;
        let steps = |writer: &Writer| writer.room().min(MOST_STEPS);
        let longest = writers.iter().map(|writer| writer.tokens().len()).max().unwrap_or(0);
        let positions = 0..(longest + writers.iter().map(steps).max().unwrap_or(0)) as u32;
        let turns = model.decoder.turns(rope, &model.weights, &Vec::from_iter(positions));
        let nodes = tree.len() + writers.iter().map(steps).sum::<usize>();
        let caches = Vec::from_iter(
            self.caches.iter_mut().filter_map(|cache| cache.reserve(nodes).cloned()),
        );
        let paths = Vec::from_iter(writers.iter().map(|writer| {
            let mut path = Vec::from_iter(writer.node.into_iter().flat_map(|node| tree.path(node)));
            path.reverse();
            path
        }));
        let stack = || model.decoder.stacked(&model.weights.working, model.value_head);
        let weights = self.stacked.get_or_insert_with(stack);
        let decoding = Decoding::new(weights, &caches, &paths, &turns, writers[0].temperature);
        Replay { decoding, tickets: writers.iter().map(|writer| writer.ticket).collect(), steps: 0 }
    }

    /// Draws a token for each of the recording's replies that is unfinished.
    pub(super) fn replay(&mut self, replay: &mut Replay) -> Result<(), Error> {
        let (tree, mut slots) = (&mut self.tree, vec![Slot::default(); replay.tickets.len()]);
        let (first, mut active) = (tree.len(), Vec::new());
        for writer in &mut self.writers {
            let Ok(slot) = replay.tickets.binary_search(&writer.ticket) else { break };
            let known = tree.len();
            writer.enter(tree, first, self.shares);
            let (row, writes, uniform) = (writer.query, tree.len() > known, writer.rng.random());
            let (token, position) = (tree.tokens[row as usize], tree.positions[row as usize]);
            slots[slot] = Slot { token, position, row, writes, uniform };
            active.push((slot, writer));
        }
        replay.steps += 1;
        let ((drawn, values), tokenizer) =
            (replay.decoding.step(&slots)?, self.model.source.tokenizer());
        active.into_par_iter().try_for_each(|(slot, writer)| {
            writer.write(
                Drawn::of(drawn[slot])?,
                values.as_ref().map(|values| values[slot]),
                tokenizer,
            )
        })
    }
}
