//! 2048, with RAGEN-2's rewards.
//!
//! An episode ends when a tile reaches the goal, whereas RAGEN-2 plays on until the board is stuck.
//! The prompt is our own.

use core_compute::Stream;
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use crate::error::check_range;
use crate::grid::Direction;
use crate::split::{Problem, Split, drawn_until};
use crate::{Env, Error, Instance, Problems, Seed, Step, Task};

/// Settings of 2048. The defaults are RAGEN-2's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Game2048Settings {
    /// The side of the board: 2 to 8.
    pub size: usize,
    /// The probability that a new tile is a 2, and not a 4.
    pub twos: f64,
    /// The tile that wins: a power of two, from 8 to 65,536.
    pub goal: u32,
}

impl Default for Game2048Settings {
    fn default() -> Self {
        Self { size: 4, twos: 0.9, goal: 2048 }
    }
}

/// The tiles, row by row, with 0 for an empty cell.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Board(Vec<u32>);

impl Problem for Board {
    const KIND: &str = "game2048";
    const NOUN: &str = "board";

    fn family(&self) -> u64 {
        self.0.iter().fold(Seed::new(0), |seed, &tile| seed.at(tile.into())).bits()
    }
}

impl Board {
    fn add_tile(&mut self, twos: f64, stream: &mut Stream) {
        let empty = Vec::from_iter((0..self.0.len()).filter(|&cell| self.0[cell] == 0));
        if let Some(&cell) = empty.choose(stream) {
            self.0[cell] = if stream.random_bool(twos) { 2 } else { 4 };
        }
    }

    /// The board after a move, and the sum of the tiles that merging made. Pairs merge from the far
    /// edge back, and no tile merges twice.
    fn slid(&self, way: Direction) -> (Self, u32) {
        let (size, mut board, mut merged) = (self.0.len().isqrt(), Self(vec![0; self.0.len()]), 0);
        for line in 0..size {
            let cell = |from_edge: usize| {
                let along = if matches!(way, Direction::Up | Direction::Left) {
                    from_edge
                } else {
                    size - 1 - from_edge
                };
                if way.is_vertical() { along * size + line } else { line * size + along }
            };
            let mut tiles =
                (0..size).map(|at| self.0[cell(at)]).filter(|&tile| tile > 0).peekable();
            for at in 0..size {
                let Some(tile) = tiles.next() else { break };
                let twin = tiles.next_if_eq(&tile).unwrap_or(0);
                (board.0[cell(at)], merged) = (tile + twin, merged + 2 * twin);
            }
        }
        (board, merged)
    }

    /// Those that change it.
    fn moves(&self) -> impl Iterator<Item = Direction> {
        Direction::ALL.into_iter().filter(|&way| self.slid(way).0 != *self)
    }
}

fn reward(merged: u32) -> f64 {
    0.1 * f64::from(1 + merged).log2()
}

pub(crate) struct Game2048 {
    settings: Game2048Settings,
    split: Split<Board>,
}

impl Game2048 {
    pub(crate) fn new(settings: &Game2048Settings) -> Result<Self, Error> {
        let Game2048Settings { size, twos, goal } = *settings;
        check_range("size", size, 2..=8)?;
        check_range("twos", twos, 0.0..=1.0)?;
        check_range("goal", goal, 8..=1 << 16)?;
        if !goal.is_power_of_two() {
            return Err(Error::setting("goal", format!("is {goal}; it must be a power of two")));
        }
        let draw = move |stream: &mut Stream| {
            let mut board = Board(vec![0; size * size]);
            (0..2).for_each(|_| board.add_tile(twos, stream));
            Some(board)
        };
        Ok(Self {
            settings: settings.clone(),
            split: Split::generated(drawn_until(draw), None, false)?,
        })
    }
}

impl Task for Game2048 {
    fn start(&self, instance: Instance, luck: Seed) -> Result<Box<dyn Env>, Error> {
        let (settings, board) = (self.settings.clone(), self.split.problem(instance)?);
        Ok(Box::new(Play { settings, board, luck: luck.stream(), score: 0 }))
    }

    fn problems(&self) -> Option<&dyn Problems> {
        Some(&self.split)
    }

    fn caveat(&self, validation_episodes: usize) -> Option<String> {
        self.split.caveat(validation_episodes)
    }

    fn words(&self) -> Vec<String> {
        let tiles = (1..=self.settings.goal.ilog2()).map(|power| format!(" {}", 1 << power));
        tiles.chain([" 0".into()]).chain(Direction::ALL.map(|way| way.name().into())).collect()
    }
}

struct Play {
    settings: Game2048Settings,
    board: Board,
    luck: Stream,
    score: u32,
}

impl Play {
    fn largest(&self) -> u32 {
        self.board.0.iter().copied().max().unwrap_or(0)
    }

    /// Whether it was won, once it is over.
    fn ending(&self) -> Option<bool> {
        let is_won = self.largest() >= self.settings.goal;
        (is_won || self.board.moves().next().is_none()).then_some(is_won)
    }
}

impl Env for Play {
    fn instructions(&self) -> String {
        format!(
            "You play 2048. A move slides every tile that way, and two equal tiles that meet become \
             their sum. A new tile then appears. Empty cells are 0. Make a tile of {} before the \
             board is stuck.",
            self.settings.goal
        )
    }

    fn observation(&self) -> String {
        let row = |tiles: &[u32]| tiles.iter().map(|tile| format!(" {tile}")).collect::<String>();
        Vec::from_iter(self.board.0.chunks(self.settings.size).map(row)).join("\n")
    }

    fn step(&mut self, action: &str) -> Result<Step, Error> {
        if let Some(success) = self.ending() {
            return Ok(Step::too_late(success));
        }
        let slid = Direction::named(action).map(|way| self.board.slid(way));
        let Some((board, merged)) = slid.filter(|(board, _)| *board != self.board) else {
            return Ok(Step::running(0.0, false));
        };
        (self.board, self.score) = (board, self.score + merged);
        self.board.add_tile(self.settings.twos, &mut self.luck);
        Ok(self.ending().map_or(Step::running(reward(merged), true), |success| {
            Step::ended(reward(merged), success)
        }))
    }

    fn actions(&self) -> Option<Vec<String>> {
        Some(Direction::ALL.map(|way| way.name().into()).into())
    }

    fn choices(&self) -> Option<Vec<String>> {
        Some(self.board.moves().map(|way| way.name().into()).collect())
    }

    fn random_action(&self, seed: Seed) -> Option<String> {
        self.choices()?.choose(&mut seed.stream()).cloned()
    }

    fn metrics(&self) -> Vec<(String, f64)> {
        vec![("score".into(), self.score.into()), ("largest_tile".into(), self.largest().into())]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn play(tiles: &[u32], goal: u32) -> Play {
        let settings = Game2048Settings { size: tiles.len().isqrt(), twos: 1.0, goal };
        Play { settings, board: Board(tiles.into()), luck: Seed::new(0).stream(), score: 0 }
    }

    #[test]
    fn pairs_merge_once_from_the_far_edge() {
        let board = Board(vec![2, 2, 2, 0, 4, 4, 8, 0, 2, 2, 2, 2, 2, 0, 0, 2]);
        for (way, tiles, merged) in [
            (Direction::Left, [4, 2, 0, 0, 8, 8, 0, 0, 4, 4, 0, 0, 4, 0, 0, 0], 24),
            (Direction::Right, [0, 0, 2, 4, 0, 0, 8, 8, 0, 0, 4, 4, 0, 0, 0, 4], 24),
            (Direction::Up, [2, 2, 2, 4, 4, 4, 8, 0, 4, 2, 2, 0, 0, 0, 0, 0], 8),
            (Direction::Down, [0, 0, 0, 0, 2, 2, 2, 0, 4, 4, 8, 0, 4, 2, 2, 4], 8),
        ] {
            assert_eq!(board.slid(way), (Board(tiles.into()), merged), "{way:?}");
        }
    }

    #[test]
    fn a_move_pays_a_tenth_of_the_logarithm_of_what_it_merged() {
        let mut game = play(&[4, 4, 2, 2], 2048);
        assert_eq!(
            (game.step("Up").unwrap(), &*game.board.0),
            (Step::running(0.0, false), &[4, 4, 2, 2][..])
        );
        let step = game.step("left").unwrap();
        assert!((step.reward - 0.370_043_971_814).abs() < 1e-9 && !step.done);
        assert_eq!(game.board.0.iter().sum::<u32>(), 14);
        assert_eq!(play(&[4, 8, 0, 16], 2048).step("Left").unwrap(), Step::ended(0.0, false));
        assert!(play(&[4, 4, 0, 0], 8).step("Left").unwrap().success);
    }
}
