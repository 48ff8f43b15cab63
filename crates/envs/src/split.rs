//! Which problems train and which validate.
//!
//! The split is by family, not by problem. Play moves a level's boxes, say, so two levels in one
//! room can reach the same position, and the room is what must be held out.
//!
//! The other families are a lake's holes and goal, the starting position of 2048 or the cube, a
//! Countdown puzzle's numbers and target, a Sudoku's solved grid, a WebShop instruction's wording,
//! and a question. Each table splits on its own. One with both a training and a validation file
//! holds out only that file, so it may train on what another table holds out by the hash.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};

use core_compute::Stream;

use crate::{Error, Instance, Problems, Seed};

/// One family in this many is held out.
const HELD_OUT: u64 = 8;
/// Distinct validation problems run out after this many repeats in a row, or at this many problems.
const REPEATS: usize = 2_000;
const MAX_DISTINCT: usize = 100_000;
/// Validation problems that are looked at to tell whether they repeat much.
const INSPECTED: usize = 2_000;
/// Draws that may be spent on finding a problem that a validation file lacks.
const PATIENCE: usize = 10_000;

/// What an episode poses.
pub(crate) trait Problem: Clone + Eq + Hash + Send + Sync {
    /// The environment's name, which seeds its validation problems.
    const KIND: &str;
    /// What one is called.
    const NOUN: &str;

    /// A hash of the content that validation must not share with training, the same on every
    /// platform.
    fn family(&self) -> u64;

    /// A hash by which a file's problems are kept from training. It may join several families.
    fn likeness(&self) -> u64 {
        self.family()
    }
}

/// Draws a problem of a family that is wanted, or gives up.
type Draw<T> = dyn Fn(&mut Stream, &dyn Fn(u64) -> bool) -> Result<T, Error> + Send + Sync;

/// A [`Draw`] that tries `any` until it gives a problem of a family that is wanted.
pub(crate) fn drawn_until<T: Problem>(
    any: impl Fn(&mut Stream) -> Option<T> + Clone,
) -> impl Fn(&mut Stream, &dyn Fn(u64) -> bool) -> Result<T, Error> + Clone {
    move |stream, wanted| {
        let found =
            (0..PATIENCE).find_map(|_| any(stream).filter(|problem| wanted(problem.family())));
        found.ok_or_else(|| Error::new(format!("these settings allow too few {}s", T::NOUN)))
    }
}

pub(crate) struct Split<T> {
    training: Side<T>,
    validation: Side<T>,
    /// Whether validation families are trained on, for want of any others.
    overlaps: bool,
    /// Whether validation has a file of its own.
    is_given: bool,
}

enum Side<T> {
    /// Each instance draws for itself, so common problems recur.
    Drawn(Box<Draw<T>>, Families),
    Distinct(Box<Draw<T>>, Families, Box<Mutex<Collected<T>>>),
    Listed(Vec<T>),
}

enum Families {
    All,
    HeldOut,
    NotHeldOut,
    /// Not held out, since other tables may validate on those, and with none of these likenesses.
    Outside(HashSet<u64>),
}

impl Families {
    fn has(&self, family: u64) -> bool {
        match self {
            Self::All => true,
            Self::HeldOut => family.is_multiple_of(HELD_OUT),
            Self::NotHeldOut | Self::Outside(_) => !family.is_multiple_of(HELD_OUT),
        }
    }

    fn draw<T: Problem>(&self, draw: &Draw<T>, stream: &mut Stream) -> Result<T, Error> {
        for _ in 0..PATIENCE {
            let problem = draw(stream, &|family| self.has(family))?;
            if !matches!(self, Self::Outside(held) if held.contains(&problem.likeness())) {
                return Ok(problem);
            }
        }
        Err(Error::new(format!("the validation file leaves almost no {} to train on", T::NOUN)))
    }
}

impl<T: Problem> Split<T> {
    /// Trains on generated problems, and validates on `held` or else on generated ones, which
    /// never repeat if `distinct`. Settings that yield no problem fail here, not in a rollout.
    pub(crate) fn generated(
        draw: impl Fn(&mut Stream, &dyn Fn(u64) -> bool) -> Result<T, Error>
        + Clone
        + Send
        + Sync
        + 'static,
        held: Option<Vec<T>>,
        distinct: bool,
    ) -> Result<Self, Error> {
        let first = |families: &Families| families.draw::<T>(&draw, &mut Seed::new(0).stream());
        first(&Families::All)?;
        let (mut trained, mut validated) = match &held {
            Some(held) => (Families::Outside(likenesses(held)), Families::All),
            None => (Families::NotHeldOut, Families::HeldOut),
        };
        let overlaps = first(&trained).is_err() || first(&validated).is_err();
        if overlaps {
            (trained, validated) = (Families::All, Families::All);
        }
        let training = Side::Drawn(Box::new(draw.clone()), trained);
        let is_given = held.is_some();
        let validation = match held {
            Some(held) => Side::Listed(without_repeats(held)),
            None if distinct => Side::Distinct(Box::new(draw), validated, Collected::new()),
            None => Side::Drawn(Box::new(draw), validated),
        };
        Ok(Self { training, validation, overlaps, is_given })
    }

    /// Trains on `problems`, and validates on `held` or else on some of them. Neither is empty.
    pub(crate) fn listed(mut problems: Vec<T>, held: Option<Vec<T>>) -> Self {
        let is_given = held.is_some();
        let held = without_repeats(held.unwrap_or_else(|| {
            let is_held = |problem: &&T| Families::HeldOut.has(problem.family());
            let held: Vec<_> = problems.iter().filter(is_held).cloned().collect();
            if held.is_empty() { problems.clone() } else { held }
        }));
        let taken = likenesses(&held);
        let overlaps = problems.iter().all(|problem| taken.contains(&problem.likeness()));
        problems.retain(|problem| overlaps || !taken.contains(&problem.likeness()));
        let (training, validation) = (Side::Listed(problems), Side::Listed(held));
        Self { training, validation, overlaps, is_given }
    }

    pub(crate) fn problem(&self, instance: Instance) -> Result<T, Error> {
        let (side, seed, index) = match instance {
            Instance::Train(seed) => (&self.training, seed, seed.bits()),
            Instance::Validation(index) => {
                (&self.validation, validation_seed::<T>().at(index as u64), index as u64)
            }
        };
        let pick = |problems: &[T]| problems[(index % problems.len() as u64) as usize].clone();
        match side {
            Side::Drawn(draw, families) => families.draw(&**draw, &mut seed.stream()),
            Side::Distinct(draw, families, collected) => {
                let mut collected = collected.lock().unwrap_or_else(PoisonError::into_inner);
                while collected.lacks(index) {
                    let problem = families.draw(&**draw, &mut collected.stream)?;
                    collected.add(problem);
                }
                Ok(pick(&collected.problems))
            }
            Side::Listed(problems) => Ok(pick(problems)),
        }
    }

    /// The training problems, if they are a list.
    pub(crate) fn listed_training(&self) -> &[T] {
        if let Side::Listed(problems) = &self.training { problems } else { &[] }
    }

    pub(crate) fn caveat(&self, episodes: usize) -> Option<String> {
        let overlap = self.overlaps.then(|| {
            format!(
                "validation plays {0}s whose content training also uses, since there is too little \
                 to hold any out; give more {0}s, or settings that allow more",
                T::NOUN
            )
        });
        let unplayed = match &self.validation {
            Side::Listed(held) if self.is_given => unplayed(episodes, held.len(), T::NOUN),
            _ => None,
        };
        joined([overlap.or_else(|| self.repeats(episodes)), unplayed])
    }

    fn repeats(&self, episodes: usize) -> Option<String> {
        // Independent draws are expected to repeat a little.
        let (episodes, enough) = match self.validation {
            Side::Drawn(..) => (episodes.min(INSPECTED), episodes.min(INSPECTED) / 4),
            _ => (episodes, episodes),
        };
        let played = (0..episodes).map(|index| self.problem(Instance::Validation(index)).ok());
        let count = played.collect::<Option<HashSet<_>>>()?.len();
        let problems = format!("{count} {}{}", T::NOUN, if count == 1 { "" } else { "s" });
        (count < enough)
            .then(|| format!("{episodes} validation episodes repeat the {problems} held out"))
    }
}

impl<T: Problem> Problems for Split<T> {
    fn validation(&self, index: usize) -> Option<u64> {
        self.problem(Instance::Validation(index)).ok().as_ref().map(T::family)
    }

    fn training(&self) -> HashSet<u64> {
        self.listed_training().iter().map(T::family).collect()
    }

    fn rows(&self) -> Option<usize> {
        Some(self.listed_training().len()).filter(|&rows| rows > 0)
    }
}

/// Says so if these episodes end before a validation file does.
pub(crate) fn unplayed(episodes: usize, in_file: usize, noun: &str) -> Option<String> {
    (1..in_file).contains(&episodes).then(|| {
        format!(
            "validation plays only the first {episodes} of the {in_file} {noun}s in its file; for \
             all, set validation.episodes={in_file}"
        )
    })
}

/// Several caveats as one.
pub(crate) fn joined(notes: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    notes.into_iter().flatten().reduce(|said, more| format!("{said}. Also, {more}"))
}

/// The distinct problems of one fixed stream, drawn when first asked for.
struct Collected<T> {
    stream: Stream,
    problems: Vec<T>,
    seen: HashSet<T>,
    repeats: usize,
}

impl<T: Problem> Collected<T> {
    fn new() -> Box<Mutex<Self>> {
        let stream = validation_seed::<T>().stream();
        Box::new(Mutex::new(Self {
            stream,
            problems: Vec::new(),
            seen: HashSet::new(),
            repeats: 0,
        }))
    }

    /// Whether the problem with this index is still to be drawn.
    fn lacks(&self, index: u64) -> bool {
        let count = self.problems.len();
        count as u64 <= index && count < MAX_DISTINCT && self.repeats < REPEATS
    }

    fn add(&mut self, problem: T) {
        self.repeats += 1;
        if self.seen.insert(problem.clone()) {
            self.problems.push(problem);
            self.repeats = 0;
        }
    }
}

fn validation_seed<T: Problem>() -> Seed {
    Seed::new(0).named(format!("{} validation", T::KIND))
}

fn likenesses<T: Problem>(problems: &[T]) -> HashSet<u64> {
    problems.iter().map(T::likeness).collect()
}

fn without_repeats<T: Problem>(problems: Vec<T>) -> Vec<T> {
    let mut seen = HashSet::new();
    problems.into_iter().filter(|problem| seen.insert(problem.clone())).collect()
}
