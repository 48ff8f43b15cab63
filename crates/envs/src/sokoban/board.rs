//! The rules of Sokoban: a room that never changes, and the position of what moves in it.

use crate::Seed;
use crate::grid::{Direction, Point};
use crate::split::Problem;

/// `row * columns + column`.
pub(super) type Cell = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Tile {
    Wall,
    Floor,
    Target,
}

/// Walls and targets. The border is all wall, so every other cell has four neighbours.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Room {
    pub columns: usize,
    pub tiles: Vec<Tile>,
}

impl Room {
    pub(super) fn rows(&self) -> usize {
        self.tiles.len() / self.columns
    }

    pub(super) fn tile(&self, cell: Cell) -> Tile {
        self.tiles[usize::from(cell)]
    }

    pub(super) fn is_wall(&self, cell: Cell) -> bool {
        self.tile(cell) == Tile::Wall
    }

    pub(super) fn is_target(&self, cell: Cell) -> bool {
        self.tile(cell) == Tile::Target
    }

    pub(super) fn cells(&self, tile: Tile) -> impl Iterator<Item = Cell> {
        (0..self.tiles.len() as Cell).filter(move |&cell| self.tile(cell) == tile)
    }

    /// The neighbour of a cell that is not a wall.
    pub(super) fn next(&self, cell: Cell, direction: Direction) -> Cell {
        let (down, right) = direction.offset();
        (i32::from(cell) + down * self.columns as i32 + right) as Cell
    }

    pub(super) fn coordinates(&self, cell: Cell) -> Point {
        let (cell, columns) = (i32::from(cell), self.columns as i32);
        (cell / columns, cell % columns)
    }

    pub(super) fn manhattan(&self, a: Cell, b: Cell) -> u32 {
        let (a, b) = (self.coordinates(a), self.coordinates(b));
        a.0.abs_diff(b.0) + a.1.abs_diff(b.1)
    }

    /// A hash of the content, the same on every platform.
    pub(super) fn fingerprint(&self) -> u64 {
        let start = Seed::new(self.columns as u64);
        self.tiles.iter().fold(start, |seed, &tile| seed.at(tile as u64)).bits()
    }

    /// A hash that is the same however much wall lies around the room.
    fn shape(&self) -> u64 {
        let open = (0..self.tiles.len() as Cell).filter(|&cell| !self.is_wall(cell));
        let (mut origin, mut seed) = (None, Seed::new(0));
        for cell in open {
            let (row, column) = self.coordinates(cell);
            let (top, left) = *origin.get_or_insert((row, column));
            seed =
                seed.at((row - top) as u64).at((column - left) as u64).at(self.tile(cell) as u64);
        }
        seed.bits()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Position {
    pub player: Cell,
    /// Ascending, so that equal positions compare equal.
    pub boxes: Vec<Cell>,
}

impl Position {
    pub(super) fn has_box(&self, cell: Cell) -> bool {
        self.boxes.binary_search(&cell).is_ok()
    }

    /// Pushes the box at `from` to `to`; the player takes its place.
    pub(super) fn push(&mut self, from: Cell, to: Cell) {
        self.player = from;
        self.boxes.retain(|&cell| cell != from);
        self.boxes.insert(self.boxes.partition_point(|&cell| cell < to), to);
    }
}

/// What a move would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Blocked,
    Walk { to: Cell },
    Push { from: Cell, to: Cell },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Level {
    pub room: Room,
    pub position: Position,
}

impl Level {
    pub(super) fn outcome(&self, direction: Direction) -> Outcome {
        let Self { room, position } = self;
        let ahead = room.next(position.player, direction);
        if room.is_wall(ahead) {
            return Outcome::Blocked;
        }
        if !position.has_box(ahead) {
            return Outcome::Walk { to: ahead };
        }
        let beyond = room.next(ahead, direction);
        if room.is_wall(beyond) || position.has_box(beyond) {
            return Outcome::Blocked;
        }
        Outcome::Push { from: ahead, to: beyond }
    }

    pub(super) fn play(&mut self, direction: Direction) -> Outcome {
        let outcome = self.outcome(direction);
        match outcome {
            Outcome::Blocked => {}
            Outcome::Walk { to } => self.position.player = to,
            Outcome::Push { from, to } => self.position.push(from, to),
        }
        outcome
    }

    pub(super) fn is_solved(&self) -> bool {
        self.position.boxes.iter().all(|&cell| self.room.is_target(cell))
    }

    /// One symbol a cell, in the order of [`SYMBOL_NAMES`], and a newline between rows.
    pub(super) fn render(&self, symbols: &[char; 7]) -> String {
        let [wall, floor, target, loose_box, placed_box, player, player_on_target] = *symbols;
        let mut grid = String::with_capacity(self.room.tiles.len() + self.room.rows());
        for (index, tile) in self.room.tiles.iter().enumerate() {
            if index > 0 && index.is_multiple_of(self.room.columns) {
                grid.push('\n');
            }
            let cell = index as Cell;
            grid.push(match tile {
                Tile::Wall => wall,
                Tile::Floor if cell == self.position.player => player,
                Tile::Target if cell == self.position.player => player_on_target,
                Tile::Floor if self.position.has_box(cell) => loose_box,
                Tile::Target if self.position.has_box(cell) => placed_box,
                Tile::Floor => floor,
                Tile::Target => target,
            });
        }
        grid
    }
}

impl Problem for Level {
    const KIND: &str = "sokoban";
    const NOUN: &str = "level";

    fn family(&self) -> u64 {
        self.room.fingerprint()
    }

    fn likeness(&self) -> u64 {
        self.room.shape()
    }
}

pub(super) const SYMBOL_NAMES: [&str; 7] =
    ["wall", "floor", "target", "box", "box on target", "player", "player on target"];
