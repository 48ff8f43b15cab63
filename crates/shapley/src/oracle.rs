//! The one door to the game: it remembers, batches, counts and checks.

use crate::coalition::{Distinct, mask, set};
use crate::{Coalitions, Error, Game, Settings};

/// The game with a memory, so that no coalition is evaluated twice.
pub(crate) struct Oracle<'a> {
    game: &'a mut dyn Game,
    settings: &'a Settings,
    seen: Distinct,
    /// The utility of each row of `seen`.
    known: Vec<f64>,
}

impl<'a> Oracle<'a> {
    pub(crate) fn new(game: &'a mut dyn Game, players: usize, settings: &'a Settings) -> Self {
        let mut seen = Distinct::new(players);
        if settings.empty_value.is_some() {
            seen.insert(&mask(players, []));
        }
        Self { game, settings, seen, known: settings.empty_value.into_iter().collect() }
    }

    /// Coalitions that the game has answered.
    pub(crate) fn calls(&self) -> usize {
        self.known.len() - usize::from(self.settings.empty_value.is_some())
    }

    /// The greatest utility seen, less the least.
    pub(crate) fn spread(&self) -> f64 {
        let fold = |pick: fn(f64, f64) -> f64| self.known.iter().copied().fold(f64::NAN, pick);
        fold(f64::max) - fold(f64::min)
    }

    pub(crate) fn utilities(&mut self, coalitions: &Coalitions) -> Result<Vec<f64>, Error> {
        let rows: Vec<usize> = coalitions.iter().map(|s| self.seen.insert(s.words())).collect();
        while self.known.len() < self.seen.len() {
            let mut batch = Coalitions::new(coalitions.players());
            for row in (self.known.len()..self.seen.len()).take(self.settings.batch) {
                batch.push_words(self.seen.rows().row(row).words());
            }
            let answer = self.game.utilities(&batch).map_err(Error::Game)?;
            check(&batch, &answer, self.settings.utility_range())?;
            self.known.extend(answer);
        }
        Ok(rows.into_iter().map(|row| self.known[row]).collect())
    }

    /// Utilities in a layer's own game, whose players are numbered from 0.
    pub(crate) fn within(&mut self, layer: &Layer, local: &Coalitions) -> Result<Vec<f64>, Error> {
        let players = self.seen.rows().players();
        if layer.members.len() == players {
            return self.utilities(local);
        }
        let (mut whole, mut words) = (Coalitions::new(players), layer.present.clone());
        for coalition in local.iter() {
            words.copy_from_slice(&layer.present);
            coalition.members().for_each(|member| set(&mut words, layer.members[member]));
            whole.push_words(&words);
        }
        self.utilities(&whole)
    }
}

fn check(batch: &Coalitions, answer: &[f64], (low, high): (f64, f64)) -> Result<(), Error> {
    if answer.len() != batch.len() {
        return Err(Error::WrongCount { asked: batch.len(), got: answer.len() });
    }
    match answer.iter().position(|utility| !(low..=high).contains(utility)) {
        Some(row) => {
            let coalition = batch.row(row).members().collect();
            Err(Error::BadUtility { coalition, utility: answer[row], low, high })
        }
        None => Ok(()),
    }
}

/// Some players who play among themselves while others are always present.
pub(crate) struct Layer {
    /// The players, in rising order.
    pub(crate) members: Vec<usize>,
    /// The mask of those who are always present.
    pub(crate) present: Vec<u64>,
}

impl Layer {
    /// The layers of a pipeline, earliest first.
    pub(crate) fn all(players: usize, labels: Option<&[usize]>) -> Vec<Self> {
        let mut present = mask(players, []);
        let layer = |members: Vec<usize>| {
            let layer = Self { present: present.clone(), members };
            layer.members.iter().for_each(|&member| set(&mut present, member));
            layer
        };
        let parts = labels.map_or_else(|| vec![(0..players).collect()], classes);
        parts.into_iter().map(layer).collect()
    }

    /// The members' entries of a list that has one for every player.
    pub(crate) fn select<T: Copy>(&self, list: &[T]) -> Vec<T> {
        self.members.iter().map(|&member| list[member]).collect()
    }
}

/// The players with each label, by rising label.
pub(crate) fn classes(labels: &[usize]) -> Vec<Vec<usize>> {
    let mut players: Vec<usize> = (0..labels.len()).collect();
    players.sort_by_key(|&player| labels[player]);
    players.chunk_by(|&a, &b| labels[a] == labels[b]).map(<[usize]>::to_vec).collect()
}
