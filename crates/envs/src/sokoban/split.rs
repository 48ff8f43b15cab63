//! Which levels train and which validate.
//!
//! The split is by room (walls and targets), not by level: play moves the boxes and the player, so
//! two levels in one room can reach the same position.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use core_compute::Stream;

use super::board::{Level, Room};
use super::generate::Generator;
use crate::{Error, Instance, Seed};

/// One room in this many is held out.
const HELD_OUT: u64 = 8;
/// Generated validation levels run out after this many repeats in a row, or at this many levels.
const REPEATS: usize = 2_000;
const MAX_VALIDATION_LEVELS: usize = 100_000;

pub(super) struct Split {
    training: Training,
    validation: Validation,
    /// Whether validation rooms are trained on, for want of any others.
    overlaps: bool,
}

enum Training {
    /// Levels whose room is not held out.
    Generated(Generator),
    /// Levels whose room is not among these.
    GeneratedOutside(Generator, HashSet<Room>),
    Listed(Vec<Level>),
}

enum Validation {
    Generated(Box<Mutex<Drawn>>),
    Listed(Vec<Level>),
}

impl Split {
    /// The lists, where given, are not empty.
    pub(super) fn new(
        generator: Generator,
        levels: Option<Vec<Level>>,
        validation_levels: Option<Vec<Level>>,
    ) -> Self {
        let (training, validation) = match (levels, validation_levels.map(distinct)) {
            (None, None) => {
                let drawn = Box::new(Mutex::new(Drawn::new(generator)));
                (Training::Generated(generator), Validation::Generated(drawn))
            }
            (None, Some(held)) => {
                (Training::GeneratedOutside(generator, rooms(&held)), Validation::Listed(held))
            }
            (Some(levels), held) => return Self::listed(levels, held),
        };
        Self { training, validation, overlaps: false }
    }

    fn listed(mut levels: Vec<Level>, held: Option<Vec<Level>>) -> Self {
        let held = held.unwrap_or_else(|| {
            let held = distinct(levels.iter().filter(|level| is_held_out(&level.room)).cloned());
            if held.is_empty() { distinct(levels.iter().cloned()) } else { held }
        });
        let held_rooms = rooms(&held);
        let overlaps = levels.iter().all(|level| held_rooms.contains(&level.room));
        levels.retain(|level| overlaps || !held_rooms.contains(&level.room));
        Self { training: Training::Listed(levels), validation: Validation::Listed(held), overlaps }
    }

    pub(super) fn level(&self, instance: Instance) -> Result<Level, Error> {
        match instance {
            Instance::Train(seed) => match &self.training {
                Training::Generated(generator) => {
                    generator.draw(&mut seed.stream(), |room| !is_held_out(room))
                }
                Training::GeneratedOutside(generator, held) => {
                    generator.draw(&mut seed.stream(), |room| !held.contains(room))
                }
                Training::Listed(levels) => {
                    Ok(levels[(seed.bits() % levels.len() as u64) as usize].clone())
                }
            },
            Instance::Validation(index) => self
                .with_validation(index.saturating_add(1), |held| held[index % held.len()].clone()),
        }
    }

    pub(super) fn caveat(&self, episodes: usize) -> Option<String> {
        let count = self.with_validation(episodes, <[Level]>::len).ok()?;
        let levels = if count == 1 { "1 level".into() } else { format!("{count} levels") };
        if self.overlaps {
            return Some(format!(
                "validation plays {levels} in rooms that training also uses, since the files \
                 leave none to hold out; add levels, or name other ones in `validation_levels`"
            ));
        }
        (count < episodes).then(|| {
            format!(
                "{episodes} validation episodes repeat the {levels} held out, so success is less \
                 certain than its interval shows"
            )
        })
    }

    /// Lends at least `count` validation levels, or all that there are.
    fn with_validation<T>(&self, count: usize, f: impl FnOnce(&[Level]) -> T) -> Result<T, Error> {
        match &self.validation {
            Validation::Listed(levels) => Ok(f(levels)),
            Validation::Generated(drawn) => {
                let mut drawn = drawn.lock().unwrap_or_else(PoisonError::into_inner);
                drawn.extend_to(count)?;
                Ok(f(&drawn.levels))
            }
        }
    }
}

/// The distinct held-out levels of one fixed stream, drawn when first asked for.
struct Drawn {
    generator: Generator,
    stream: Stream,
    levels: Vec<Level>,
    seen: HashSet<Level>,
    repeats: usize,
}

impl Drawn {
    fn new(generator: Generator) -> Self {
        let stream = Seed::new(0).named("sokoban validation").stream();
        Self { generator, stream, levels: Vec::new(), seen: HashSet::new(), repeats: 0 }
    }

    fn extend_to(&mut self, count: usize) -> Result<(), Error> {
        while self.levels.len() < count.min(MAX_VALIDATION_LEVELS) && self.repeats < REPEATS {
            let level = self.generator.draw(&mut self.stream, is_held_out)?;
            self.repeats += 1;
            if self.seen.insert(level.clone()) {
                self.levels.push(level);
                self.repeats = 0;
            }
        }
        Ok(())
    }
}

fn is_held_out(room: &Room) -> bool {
    room.fingerprint().is_multiple_of(HELD_OUT)
}

fn rooms(levels: &[Level]) -> HashSet<Room> {
    levels.iter().map(|level| level.room.clone()).collect()
}

fn distinct(levels: impl IntoIterator<Item = Level>) -> Vec<Level> {
    let mut seen = HashSet::new();
    levels.into_iter().filter(|level| seen.insert(level.clone())).collect()
}
