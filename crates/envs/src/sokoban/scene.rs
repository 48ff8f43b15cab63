//! A level as the claim checker sees it.

use super::board::{Cell, Level, Outcome, Tile};
use crate::claims::{Move, Scene, Thing};
use crate::grid::{Direction, Point};

pub(super) const FORMS: &str = "Your thoughts are checked against the grid. Say where things are, \
    as in \"The box is at (row, column)\", counted from 0 at the top left, or \"The target is left \
    of the box\", and what a move will do, as in \"Moving up is blocked\", \"Moving down is free\" \
    or \"Moving right pushes the box\".";

impl Scene for Level {
    fn points(&self, thing: Thing) -> Vec<Point> {
        let cells = match thing {
            Thing::Wall => self.room.cells(Tile::Wall).collect(),
            Thing::Hole => Vec::new(),
            Thing::Target => self.room.cells(Tile::Target).collect(),
            Thing::Box => self.position.boxes.clone(),
            Thing::Player => vec![self.position.player],
        };
        cells.into_iter().map(|cell| self.room.coordinates(cell)).collect()
    }

    fn is_inside(&self, (row, column): Point) -> bool {
        let (rows, columns) = (self.room.rows() as i32, self.room.columns as i32);
        (1..rows - 1).contains(&row) && (1..columns - 1).contains(&column)
    }

    fn attempt(&self, direction: Direction) -> Move {
        let point = |cell| self.room.coordinates(cell);
        match self.outcome(direction) {
            Outcome::Blocked => Move::Blocked,
            Outcome::Walk { to } => Move::Walk { to: point(to) },
            Outcome::Push { from, to } => Move::Push { from: point(from), to: point(to) },
        }
    }
}

/// Where the player, the nearest loose box and the nearest free target are, and what `next` does.
pub(super) fn describe(level: &Level, next: Option<Direction>) -> String {
    let Level { room, position } = level;
    let distance = |cell: &Cell| room.manhattan(*cell, position.player);
    let loose = position.boxes.iter().copied().filter(|&cell| !room.is_target(cell));
    let free = room.cells(Tile::Target).filter(|&cell| !position.has_box(cell));
    let article = if position.boxes.len() == 1 { "The" } else { "A" };

    let mut text = format!("I am at {:?}.", room.coordinates(position.player));
    let nearest = [("box", loose.min_by_key(distance)), ("target", free.min_by_key(distance))];
    for (name, cell) in nearest {
        if let Some(cell) = cell {
            text += &format!(" {article} {name} is at {:?}.", room.coordinates(cell));
        }
    }
    if let Some(direction) = next {
        let effect = match level.outcome(direction) {
            Outcome::Blocked => "is blocked",
            Outcome::Walk { .. } => "is free",
            Outcome::Push { to, .. } if room.is_target(to) => "pushes the box onto the target",
            Outcome::Push { .. } => "pushes the box",
        };
        text += &format!(" Moving {} {effect}.", direction.name().to_lowercase());
    }
    text
}
