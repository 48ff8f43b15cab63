//! The sample: pairs of complementary coalitions, drawn size by size without repeats.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use core_compute::Stream;

use crate::algebra::binomial;
use crate::coalition::{Distinct, complement, random_mask};
use crate::methods::{LayerGame, odd_part};
use crate::surrogate::Row;
use crate::{Coalitions, Error};

/// The pairs whose smaller side has one size.
pub(super) struct Stratum {
    pub(super) size: usize,
    /// How many such pairs exist. It may be infinite.
    pub(super) room: f64,
    /// The sizes that a pair stands for: 2, or 1 at n/2, where both sides are of the same size.
    pub(super) sides: f64,
    /// How many of the first pairs steered the allocation. They are no longer a random sample, so
    /// they stand for themselves alone.
    pub(super) pilot: usize,
    /// The odd part of the utility at each pair evaluated.
    pub(super) odd: Vec<f64>,
    players: usize,
    /// The smaller side of each pair drawn.
    drawn: Distinct,
    rng: Stream,
}

impl Stratum {
    pub(super) fn len(&self) -> usize {
        self.drawn.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.len() as f64 >= self.room
    }

    /// The pairs that stand for the ones not drawn.
    pub(super) fn counted(&self) -> usize {
        self.len() - self.pilot
    }

    /// `sides × a_i(S)` for a member of S and for another player.
    pub(super) fn weights(&self) -> (f64, f64) {
        (self.sides / self.size as f64, -self.sides / (self.players - self.size) as f64)
    }

    /// The mean over players of the square of that weight.
    pub(super) fn mean_square_weight(&self) -> f64 {
        let (member, other) = self.weights();
        -member * other
    }

    /// Each pair evaluated, and its odd part.
    pub(super) fn rows(&self) -> impl Iterator<Item = (Row<'_>, f64)> {
        let rows = self.drawn.rows().iter().map(|members| Row { members, size: self.size });
        rows.zip(self.odd.iter().copied())
    }

    fn draw(&mut self) {
        let before = self.len();
        while self.len() == before {
            let mut words = random_mask(self.players, self.size, &mut self.rng);
            if 2 * self.size == self.players && words[0] & 1 == 0 {
                complement(&mut words, self.players);
            }
            self.drawn.insert(&words);
        }
    }
}

/// The strata of sizes 2 to n/2. Each has its own random stream, so a sample that grows keeps
/// every pair that it had.
pub(super) struct Sample {
    pub(super) strata: Vec<Stratum>,
}

impl Sample {
    /// One pair of each size, the least that leaves no size unseen.
    pub(super) fn new(game: &LayerGame) -> Self {
        let players = game.players();
        let stratum = |size: usize| {
            let sides = if 2 * size == players { 1.0 } else { 2.0 };
            let mut stratum = Stratum {
                size,
                room: binomial(players, size) * sides / 2.0,
                sides,
                pilot: 0,
                odd: Vec::new(),
                players,
                drawn: Distinct::new(players),
                rng: game.seed.named("size").at(size as u64).stream(),
            };
            stratum.draw();
            stratum
        };
        Self { strata: (2..=players / 2).map(stratum).collect() }
    }

    pub(super) fn len(&self) -> usize {
        self.strata.iter().map(Stratum::len).sum()
    }

    /// Grows to `pairs` and evaluates them. Each new pair goes to the size that is furthest behind
    /// its part of `shares`, by the Sainte-Laguë rule.
    pub(super) fn grow(
        &mut self,
        game: &mut LayerGame,
        pairs: usize,
        shares: &[f64],
    ) -> Result<(), Error> {
        // Positive floats sort as their bits do.
        let turn =
            |at: usize, len: usize| Reverse((((len as f64 + 0.5) / shares[at]).to_bits(), at));
        let mut queue: BinaryHeap<_> =
            self.strata.iter().enumerate().map(|(at, stratum)| turn(at, stratum.len())).collect();
        let mut len = self.len();
        while len < pairs
            && let Some(Reverse((_, at))) = queue.pop()
        {
            let stratum = &mut self.strata[at];
            if !stratum.is_full() {
                stratum.draw();
                len += 1;
                queue.push(turn(at, stratum.len()));
            }
        }

        let mut fresh = Coalitions::new(game.players());
        for stratum in &self.strata {
            let rows = stratum.drawn.rows().iter().skip(stratum.odd.len());
            rows.for_each(|row| fresh.push_words(row.words()));
        }
        let answers = game.paired(&fresh)?;
        let mut odd = answers.iter().map(odd_part);
        for stratum in &mut self.strata {
            let missing = stratum.len() - stratum.odd.len();
            stratum.odd.extend(odd.by_ref().take(missing));
        }
        Ok(())
    }
}
