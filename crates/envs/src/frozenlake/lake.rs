//! A lake, how one is drawn, and the best play on it.

use core_compute::Stream;
use rand::RngExt;

use crate::claims::{Move, Scene, Thing};
use crate::grid::{Direction, Point};
use crate::split::Problem;
use crate::{Error, Seed};

/// Lakes that one draw may try before the settings are declared hopeless.
const PATIENCE: usize = 20_000;

/// Play is planned for at most this many moves.
pub(super) const HORIZON: usize = 200;
/// Of equally sure ways to the goal, this makes the shortest the best. It costs at most
/// `HORIZON` × 1e-9 of the chance of success.
const HASTE: f64 = 1.0 - 1e-9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Tile {
    Ice,
    Hole,
    Goal,
}

/// Cells are `row * size + column`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lake {
    pub size: usize,
    pub tiles: Vec<Tile>,
    pub player: usize,
}

impl Lake {
    /// Draws everything anew until the lake can be crossed and its family is `wanted`.
    pub(super) fn draw(
        size: usize,
        ice: f64,
        stream: &mut Stream,
        wanted: &dyn Fn(u64) -> bool,
    ) -> Result<Self, Error> {
        let cells = (size * size) as u32;
        let mut any = || {
            let tile = |_| if stream.random_bool(ice) { Tile::Ice } else { Tile::Hole };
            let mut tiles: Vec<_> = (0..cells).map(tile).collect();
            let player = stream.random_range(0..cells);
            let goal = (player + stream.random_range(1..cells)) % cells;
            (tiles[player as usize], tiles[goal as usize]) = (Tile::Ice, Tile::Goal);
            Self { size, tiles, player: player as usize }
        };
        let found = (0..PATIENCE).map(|_| any()).find(|l| l.can_be_crossed() && wanted(l.family()));
        found.ok_or_else(|| {
            Error::setting("ice", format!("is {ice}, and no lake was found; raise it"))
        })
    }

    fn can_be_crossed(&self) -> bool {
        let (mut seen, mut frontier) = (vec![false; self.tiles.len()], vec![self.player]);
        while let Some(cell) = frontier.pop() {
            match self.tiles[cell] {
                Tile::Goal => return true,
                Tile::Ice if !std::mem::replace(&mut seen[cell], true) => {
                    frontier.extend(Direction::ALL.map(|direction| self.next(cell, direction)));
                }
                _ => {}
            }
        }
        false
    }

    pub(super) fn underfoot(&self) -> Tile {
        self.tiles[self.player]
    }

    pub(super) fn point(&self, cell: usize) -> Point {
        ((cell / self.size) as i32, (cell % self.size) as i32)
    }

    /// The neighbour, or at an edge the cell itself.
    pub(super) fn next(&self, cell: usize, direction: Direction) -> usize {
        let ((row, column), (down, right)) = (self.point(cell), direction.offset());
        let clamp = |index: i32| index.clamp(0, self.size as i32 - 1) as usize;
        clamp(row + down) * self.size + clamp(column + right)
    }

    /// By backward induction: `plan[n][cell]` is the move most likely to reach the goal within
    /// `n + 1` moves, if any can.
    pub(super) fn plan(&self, grip: f64) -> Vec<Vec<Option<Direction>>> {
        let mut chance: Vec<f64> = self.tiles.iter().map(|&t| f64::from(t == Tile::Goal)).collect();
        let one_more_move = |_| {
            let later = chance.clone();
            let mut moves = vec![None; later.len()];
            for cell in (0..later.len()).filter(|&cell| self.tiles[cell] == Tile::Ice) {
                chance[cell] = 0.0;
                for aim in Direction::ALL {
                    let worth = slides(aim, grip).map(|(way, p)| p * later[self.next(cell, way)]);
                    let worth = HASTE * worth.iter().sum::<f64>();
                    if worth > chance[cell] {
                        (chance[cell], moves[cell]) = (worth, Some(aim));
                    }
                }
            }
            moves
        };
        (0..HORIZON).map(one_more_move).collect()
    }

    /// One symbol a cell, in the order of [`SYMBOL_NAMES`], and a newline between rows.
    pub(super) fn render(&self, symbols: &[char; 6]) -> String {
        let symbol =
            |cell: usize| symbols[self.tiles[cell] as usize + 3 * usize::from(cell == self.player)];
        let row = |row| (0..self.size).map(|column| symbol(row * self.size + column)).collect();
        (0..self.size).map(row).collect::<Vec<String>>().join("\n")
    }
}

pub(super) const SYMBOL_NAMES: [&str; 6] =
    ["ice", "hole", "goal", "player", "player in a hole", "player on the goal"];

/// The ways that a move may go, with their probabilities.
pub(super) fn slides(aim: Direction, grip: f64) -> [(Direction, f64); 3] {
    let side = if aim.is_vertical() { Direction::Left } else { Direction::Up };
    [(aim, grip), (side, (1.0 - grip) / 2.0), (side.opposite(), (1.0 - grip) / 2.0)]
}

impl Problem for Lake {
    const KIND: &str = "frozenlake";
    const NOUN: &str = "lake";

    fn family(&self) -> u64 {
        self.tiles.iter().fold(Seed::new(0), |seed, &tile| seed.at(tile as u64)).bits()
    }
}

impl Scene for Lake {
    fn points(&self, thing: Thing) -> Vec<Point> {
        let size = self.size as i32;
        let with = |tile| (0..self.tiles.len()).filter(move |&cell| self.tiles[cell] == tile);
        match thing {
            // The edge, as a ring around the grid.
            Thing::Wall => {
                (0..size).flat_map(|i| [(-1, i), (size, i), (i, -1), (i, size)]).collect()
            }
            Thing::Hole => with(Tile::Hole).map(|cell| self.point(cell)).collect(),
            Thing::Target => with(Tile::Goal).map(|cell| self.point(cell)).collect(),
            Thing::Box => Vec::new(),
            Thing::Player => vec![self.point(self.player)],
        }
    }

    fn is_inside(&self, (row, column): Point) -> bool {
        [row, column].iter().all(|index| (0..self.size as i32).contains(index))
    }

    /// A hole blocks the way as an edge does: nobody calls that move free.
    fn attempt(&self, direction: Direction) -> Move {
        match self.next(self.player, direction) {
            to if to == self.player || self.tiles[to] == Tile::Hole => Move::Blocked,
            to => Move::Walk { to: self.point(to) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The chance of success in `moves` moves, by walking the whole tree of outcomes.
    fn chance(
        lake: &Lake,
        cell: usize,
        moves: usize,
        aims: &dyn Fn(usize, usize) -> Vec<Direction>,
    ) -> f64 {
        if lake.tiles[cell] != Tile::Ice || moves == 0 {
            return f64::from(lake.tiles[cell] == Tile::Goal);
        }
        let after =
            |(way, p): (Direction, f64)| p * chance(lake, lake.next(cell, way), moves - 1, aims);
        let worth = |aim| slides(aim, 0.5).map(after).iter().sum();
        aims(cell, moves).into_iter().map(worth).fold(0.0, f64::max)
    }

    #[test]
    fn the_plan_does_as_well_as_trying_everything() {
        let mut hopeful = 0;
        for seed in 0..60 {
            let lake = Lake::draw(4, 0.7, &mut Seed::new(seed).stream(), &|_| true).unwrap();
            let (plan, moves) = (lake.plan(0.5), 1 + seed as usize % 5);
            let planned =
                chance(&lake, lake.player, moves, &|cell, n| Vec::from_iter(plan[n - 1][cell]));
            let best = chance(&lake, lake.player, moves, &|_, _| Direction::ALL.into());
            assert!((planned - best).abs() < 1e-7, "seed {seed}: {planned} against {best}");
            hopeful += usize::from(best > 0.0);
        }
        assert!(hopeful > 25, "{hopeful}");
    }
}
