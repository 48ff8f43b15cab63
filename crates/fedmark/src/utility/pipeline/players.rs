//! The players of a pipeline's game: an owner plays once in each layer in which it sells.

use std::collections::BTreeMap;

use shapley::Coalition;

use super::{Pipeline, Selection};
use crate::artifact::Artifact;
use crate::round::{Layer, Roster};
use crate::types::Passage;

/// Where a passage or another artifact is in the game.
#[derive(Clone, Copy)]
enum Place {
    /// It is public.
    Always,
    Player(usize),
}

pub(super) struct StagePlayers {
    /// A player's layer is twice its stage, and one more for what is valued late.
    pub(super) roster: Roster,
    /// For each client, its players and its part of each. An owner's clients share by their items.
    pub(super) parts: Vec<Vec<(usize, f64)>>,
    passages: Vec<Place>,
    artifacts: Vec<Place>,
}

impl StagePlayers {
    /// `are_late` is for the artifacts.
    pub(super) fn new(pipeline: &Pipeline, are_late: &[bool]) -> Self {
        let (corpus, mut roster, mut sizes) = (pipeline.corpus, Roster::default(), BTreeMap::new());
        let mut held = vec![BTreeMap::new(); corpus.owners.len()];
        let is_ordered = corpus.round.contract.pipeline.iter().all(|recipe| recipe.ordered);
        let mut place = |client: usize, stage: usize, is_late: bool| {
            if corpus.round.clients[client].public {
                return Place::Always;
            }
            let layer = 2 * stage * usize::from(is_ordered) + usize::from(is_late);
            let player = roster.enter(corpus.owners[client], layer);
            *sizes.entry(player).or_insert(0.0) += 1.0;
            *held[client].entry(player).or_insert(0.0) += 1.0;
            Place::Player(player)
        };
        let passage = |(own, &layer): (&&Passage, _)| place(own.client, 0, layer == Layer::Suspect);
        let passages = corpus.passages.iter().zip(&corpus.layers).map(passage).collect();
        let artifact =
            |(own, &late): (&Artifact, _)| place(own.client, own.content.kind().stage(), late);
        let artifacts = pipeline.artifacts.iter().zip(are_late).map(artifact).collect();
        let parts = |held: BTreeMap<usize, f64>| {
            held.into_iter().map(|(player, items)| (player, items / sizes[&player])).collect()
        };
        Self { parts: held.into_iter().map(parts).collect(), roster, passages, artifacts }
    }

    /// A client's ε and cost are spread evenly over its players.
    pub(super) fn selection(&self, pipeline: &Pipeline, coalition: Coalition) -> Selection {
        let is_present = |place: &Place| match *place {
            Place::Always => true,
            Place::Player(player) => coalition.contains(player),
        };
        let [passages, artifacts] =
            [&self.passages, &self.artifacts].map(|all| all.iter().map(is_present).collect());
        let share = |parts: &Vec<(usize, f64)>| {
            let present = parts.iter().filter(|(player, _)| coalition.contains(*player));
            present.count() as f64 / parts.len().max(1) as f64
        };
        Selection { passages, artifacts, ..pipeline.charges(self.parts.iter().map(share)) }
    }
}
