//! Checks what a thought claims about a grid.
//!
//! The count is meant to be paid for, so it must be hard to raise without reading the grid:
//! - Claims are grouped by the question that they answer. One false answer voids the true ones, so
//!   hedging and contradiction only lose.
//! - True answers to one question count once, however they are worded.
//! - What nearly always holds ("the box is not at (1, 1)", "(0, 0) is a wall") earns nothing.
//!
//! Claims are checked against the grid at the start of the turn. "Left of" means in any column to
//! the left; "directly" adds the same row, and "immediately" the next cell. A fixed guess such as
//! "up is free" is right on many levels, so a reward must charge for wrong claims.

mod grammar;
mod words;

use std::collections::HashSet;

use crate::Claims;
use crate::grid::{Direction, Point};

/// A grid that claims can be about.
pub(crate) trait Scene {
    fn points(&self, thing: Thing) -> Vec<Point>;

    /// Whether a point is within the outer walls.
    fn is_inside(&self, point: Point) -> bool;

    /// What a move would do if it went as intended.
    fn attempt(&self, direction: Direction) -> Move;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Move {
    Blocked,
    Walk { to: Point },
    Push { from: Point, to: Point },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Thing {
    Wall,
    Hole,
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

pub(crate) fn check(scene: &dyn Scene, thought: &str) -> Claims {
    let claims: HashSet<Claim> = (grammar::claims(thought).into_iter())
        .map(|claim| Claim { fact: claim.fact.canonical(), ..claim })
        .collect();
    let (right, wrong): (Vec<Claim>, Vec<Claim>) =
        claims.into_iter().partition(|claim| claim.fact.holds(scene) != claim.denied);
    let void: HashSet<Question> = wrong.iter().map(|claim| claim.fact.question()).collect();
    let answers: HashSet<_> = (right.iter())
        .filter(|claim| claim.is_informative(scene) && !void.contains(&claim.fact.question()))
        .map(|claim| match claim.fact {
            Fact::At(Thing::Box | Thing::Target | Thing::Hole, point) => {
                (claim.fact.question(), Some(point))
            }
            _ => (claim.fact.question(), None),
        })
        .collect();
    Claims::new(answers.len(), wrong.len())
}

impl Thing {
    /// Obstacles are many, so claims about them mean the next cell.
    fn is_obstacle(self) -> bool {
        matches!(self, Self::Wall | Self::Hole)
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
            Self::Lies(thing, Relation::Toward { direction, distance, .. }, anchor)
                if thing.is_obstacle() =>
            {
                let distance = distance.or(Some(1));
                let relation = Relation::Toward { direction, distance, in_line: true };
                Self::Lies(thing, relation, anchor)
            }
            fact => fact,
        }
    }

    fn holds(self, scene: &dyn Scene) -> bool {
        match self {
            Self::At(thing, point) => scene.points(thing).contains(&point),
            Self::Lies(subject, relation, anchor) => {
                let anchors = scene.points(anchor);
                let lies = |point| anchors.iter().any(|&anchor| relation.holds(point, anchor));
                scene.points(subject).into_iter().any(lies)
            }
            Self::Move(direction, effect) => match (effect, scene.attempt(direction)) {
                (Effect::Blocked, Move::Blocked) => true,
                (Effect::Pushes(way), Move::Push { .. }) => way == direction,
                (Effect::PushesOntoTarget, Move::Push { to, .. }) => {
                    scene.points(Thing::Target).contains(&to)
                }
                (Effect::Takes(Thing::Box, point), Move::Push { to, .. })
                | (Effect::Takes(Thing::Player, point), Move::Walk { to })
                | (Effect::Takes(Thing::Player, point), Move::Push { from: to, .. }) => to == point,
                _ => false,
            },
        }
    }

    fn question(self) -> Question {
        match self {
            Self::At(thing, _) => Question::Where(thing),
            Self::Move(direction, _)
            | Self::Lies(
                Thing::Wall | Thing::Hole,
                Relation::Toward { direction, .. },
                Thing::Player,
            ) => Question::WhatHappens(direction),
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
    fn is_informative(&self, scene: &dyn Scene) -> bool {
        match self.fact {
            Fact::Move(_, Effect::Blocked) => true,
            Fact::Lies(a, _, b) if scene.points(a).is_empty() || scene.points(b).is_empty() => {
                false
            }
            Fact::Lies(thing, relation, _) if thing.is_obstacle() => {
                matches!(relation, Relation::Toward { distance: Some(1), .. })
            }
            Fact::Lies(_, Relation::Toward { distance: None, in_line: false, .. }, _) => true,
            Fact::At(Thing::Wall, point) => !self.denied && scene.is_inside(point),
            _ => !self.denied,
        }
    }
}
