//! Checks what a thought claims about a level.
//!
//! The count is meant to be paid for, so it must be hard to raise without reading the grid:
//! - Claims are grouped by the question that they answer. One false answer voids the true ones, so
//!   hedging and contradiction only lose.
//! - True answers to one question count once, however they are worded.
//! - What nearly always holds ("the box is not at (1, 1)", "(0, 0) is a wall") earns nothing.

mod grammar;
#[cfg(test)]
mod tests;
mod words;

use std::collections::HashSet;

use super::board::{Cell, Direction, Level, Outcome, Tile};
use crate::Claims;

pub(super) const FORMS: &str = "Your thoughts are checked against the grid. Say where things are, \
    as in \"The box is at (row, column)\", counted from 0 at the top left, or \"The target is left \
    of the box\", and what a move will do, as in \"Moving up is blocked\", \"Moving down is free\" \
    or \"Moving right pushes the box\".";

/// Row and column.
type Point = (i32, i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Thing {
    Wall,
    Target,
    Box,
    Player,
}

/// Where one thing lies, seen from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Relation {
    On,
    SameRow,
    SameColumn,
    /// On that side: by `distance` rows or columns if given, and in a straight line if `in_line`.
    Toward {
        direction: Direction,
        distance: Option<i32>,
        in_line: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Effect {
    Blocked,
    Pushes(Direction),
    PushesOntoTarget,
    Takes(Thing, Point),
}

/// With several boxes or targets, a fact holds if it does for any of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Fact {
    At(Thing, Point),
    Lies(Thing, Relation, Thing),
    Move(Direction, Effect),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Claim {
    fact: Fact,
    denied: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Question {
    Where(Thing),
    WhichRow(Thing, Thing),
    WhichColumn(Thing, Thing),
    WhatHappens(Direction),
}

pub(super) fn check(level: &Level, thought: &str) -> Claims {
    let claims: HashSet<Claim> = (grammar::claims(thought).into_iter())
        .map(|claim| Claim { fact: claim.fact.canonical(), ..claim })
        .collect();
    let (right, wrong): (Vec<Claim>, Vec<Claim>) =
        claims.into_iter().partition(|claim| claim.fact.holds(level) != claim.denied);
    let void: HashSet<Question> = wrong.iter().map(|claim| claim.fact.question()).collect();
    let answers: HashSet<_> = (right.iter())
        .filter(|claim| claim.is_informative(level) && !void.contains(&claim.fact.question()))
        .map(|claim| match claim.fact {
            Fact::At(Thing::Box | Thing::Target, point) => (claim.fact.question(), Some(point)),
            _ => (claim.fact.question(), None),
        })
        .collect();
    Claims::new(answers.len(), wrong.len())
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

impl Thing {
    fn points(self, level: &Level) -> Vec<Point> {
        let cells = match self {
            Self::Wall => level.room.cells(Tile::Wall).collect(),
            Self::Target => level.room.cells(Tile::Target).collect(),
            Self::Box => level.position.boxes.clone(),
            Self::Player => vec![level.position.player],
        };
        cells.into_iter().map(|cell| level.room.coordinates(cell)).collect()
    }
}

impl Relation {
    fn reversed(self) -> Self {
        match self {
            Self::Toward { direction, distance, in_line } => {
                Self::Toward { direction: direction.opposite(), distance, in_line }
            }
            symmetric => symmetric,
        }
    }

    fn holds(self, subject: Point, anchor: Point) -> bool {
        let (down, right) = (subject.0 - anchor.0, subject.1 - anchor.1);
        match self {
            Self::On => subject == anchor,
            Self::SameRow => down == 0 && right != 0,
            Self::SameColumn => right == 0 && down != 0,
            Self::Toward { direction, distance, in_line } => {
                let unit = direction.offset();
                let (along, across) =
                    (down * unit.0 + right * unit.1, down * unit.1 + right * unit.0);
                distance.map_or(along > 0, |distance| along == distance)
                    && (!in_line || across == 0)
            }
        }
    }
}

impl Fact {
    /// One form for "A is left of B" and "B is right of A".
    fn canonical(self) -> Self {
        match self {
            Self::Lies(a, relation, b) if a > b => {
                Self::Lies(b, relation.reversed(), a).canonical()
            }
            // There is some wall on every side, so the one meant is the next cell.
            Self::Lies(Thing::Wall, Relation::Toward { direction, distance, .. }, anchor) => {
                let distance = distance.or(Some(1));
                let relation = Relation::Toward { direction, distance, in_line: true };
                Self::Lies(Thing::Wall, relation, anchor)
            }
            fact => fact,
        }
    }

    fn holds(self, level: &Level) -> bool {
        let is_at = |cell, point| level.room.coordinates(cell) == point;
        match self {
            Self::At(thing, point) => thing.points(level).contains(&point),
            Self::Lies(subject, relation, anchor) => {
                let anchors = anchor.points(level);
                let lies = |point| anchors.iter().any(|&anchor| relation.holds(point, anchor));
                subject.points(level).into_iter().any(lies)
            }
            Self::Move(direction, effect) => match (effect, level.outcome(direction)) {
                (Effect::Blocked, Outcome::Blocked) => true,
                (Effect::Pushes(way), Outcome::Push { .. }) => way == direction,
                (Effect::PushesOntoTarget, Outcome::Push { to, .. }) => level.room.is_target(to),
                (Effect::Takes(Thing::Box, point), Outcome::Push { to, .. })
                | (Effect::Takes(Thing::Player, point), Outcome::Walk { to })
                | (Effect::Takes(Thing::Player, point), Outcome::Push { from: to, .. }) => {
                    is_at(to, point)
                }
                _ => false,
            },
        }
    }

    fn question(self) -> Question {
        match self {
            Self::At(thing, _) => Question::Where(thing),
            Self::Move(direction, _)
            | Self::Lies(Thing::Wall, Relation::Toward { direction, .. }, Thing::Player) => {
                Question::WhatHappens(direction)
            }
            Self::Lies(a, Relation::Toward { direction, .. }, b) if direction.is_vertical() => {
                Question::WhichRow(a, b)
            }
            Self::Lies(a, Relation::SameRow | Relation::On, b) => Question::WhichRow(a, b),
            Self::Lies(a, _, b) => Question::WhichColumn(a, b),
        }
    }
}

impl Claim {
    /// Whether a true claim says anything that a blind guess would often get wrong.
    fn is_informative(&self, level: &Level) -> bool {
        let (rows, columns) = (level.room.rows() as i32, level.room.columns as i32);
        match self.fact {
            Fact::Move(_, Effect::Blocked) => true,
            Fact::Lies(Thing::Wall, Relation::Toward { distance, .. }, _) => distance == Some(1),
            Fact::Lies(Thing::Wall, ..) => false,
            Fact::Lies(_, Relation::Toward { distance: None, in_line: false, .. }, _) => true,
            Fact::At(Thing::Wall, (row, column)) => {
                !self.denied && (1..rows - 1).contains(&row) && (1..columns - 1).contains(&column)
            }
            _ => !self.denied,
        }
    }
}
