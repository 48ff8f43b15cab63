//! The 2 × 2 Rubik's cube, with RAGEN-2's moves and reward.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use core_compute::Stream;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::error::check_range;
use crate::split::{Problem, Split, drawn_until};
use crate::{Env, Error, Instance, Problems, Seed, Step, Task};

/// Settings of the cube. The default is RAGEN-2's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CubeSettings {
    /// Random scrambling moves: 1 to 100. Some may undo others.
    pub scramble: usize,
}

impl Default for CubeSettings {
    fn default() -> Self {
        Self { scramble: 5 }
    }
}

type Vector = [i32; 3];

/// Each face's name and colour, and the ways out of it, to its right and to its bottom. The axes point
/// right, up and to the front.
const FACES: [(char, char, [Vector; 3]); 6] = [
    ('U', 'W', [[0, 1, 0], [1, 0, 0], [0, 0, 1]]),
    ('L', 'O', [[-1, 0, 0], [0, 0, 1], [0, -1, 0]]),
    ('F', 'G', [[0, 0, 1], [1, 0, 0], [0, -1, 0]]),
    ('R', 'R', [[1, 0, 0], [0, 0, -1], [0, -1, 0]]),
    ('B', 'B', [[0, 0, -1], [-1, 0, 0], [0, -1, 0]]),
    ('D', 'Y', [[0, -1, 0], [1, 0, 0], [0, 0, -1]]),
];
const OPPOSITE: [u8; 6] = [5, 3, 4, 1, 2, 0];
/// Two for each face: a quarter turn clockwise, and one back.
const MOVES: [&str; 12] = ["U", "U'", "L", "L'", "F", "F'", "R", "R'", "B", "B'", "D", "D'"];
/// A face's turn is its opposite's, with the whole cube turned. So the solver needs only the moves of U, F
/// and R, which leave one corner's stickers in place.
const SOLVERS_MOVES: [usize; 6] = [0, 1, 4, 5, 6, 7];
const FIXED_CORNER: [usize; 3] = [6, 19, 22];
/// No position needs more than twice this many quarter turns.
const HALF_WAY: usize = 7;

/// For each move and each sticker's place, the place that it comes from.
static SOURCES: LazyLock<[[usize; 24]; 12]> = LazyLock::new(|| {
    let points: [Vector; 24] = std::array::from_fn(|place| {
        let ([out, right, down], [row, column]) =
            (FACES[place / 4].2, [place / 2, place].map(|n| 2 * (n as i32 % 2) - 1));
        std::array::from_fn(|axis| 2 * out[axis] + column * right[axis] + row * down[axis])
    });
    std::array::from_fn(|turn| {
        let (out, sign) = (FACES[turn / 2].2[0], if turn % 2 == 0 { 1 } else { -1 });
        points.map(|point| {
            let height: i32 = (0..3).map(|axis| out[axis] * point[axis]).sum();
            let cross = |axis: usize| {
                out[(axis + 1) % 3] * point[(axis + 2) % 3]
                    - out[(axis + 2) % 3] * point[(axis + 1) % 3]
            };
            let source = if height > 0 {
                std::array::from_fn(|axis| height * out[axis] + sign * cross(axis))
            } else {
                point
            };
            points.iter().position(|&other| other == source).expect("a turn keeps the cube's shape")
        })
    })
});

/// The first move of a shortest solution, for each position that is at most half way from solved.
static NEAR: LazyLock<HashMap<Stickers, usize>> = LazyLock::new(|| {
    let (mut near, mut edge) = (HashMap::from([(Stickers::solved(), 0)]), vec![Stickers::solved()]);
    for _ in 0..HALF_WAY {
        let next =
            edge.iter().flat_map(|cube| SOLVERS_MOVES.map(|turn| (cube.turned(turn), turn ^ 1)));
        edge = next
            .filter(|&(cube, back)| !near.contains_key(&cube) && near.insert(cube, back).is_none())
            .map(|(cube, _)| cube)
            .collect();
    }
    near
});

/// Face by face and row by row, each as the number of the face that has its colour at first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Stickers([u8; 24]);

impl Problem for Stickers {
    const KIND: &str = "cube";
    const NOUN: &str = "scramble";

    fn family(&self) -> u64 {
        Seed::new(0).named(self.0).bits()
    }
}

impl Stickers {
    fn solved() -> Self {
        Self(std::array::from_fn(|place| place as u8 / 4))
    }

    fn turned(self, turn: usize) -> Self {
        Self(SOURCES[turn].map(|source| self.0[source]))
    }

    /// Whichever way it faces.
    fn is_solved(self) -> bool {
        self.0.chunks(4).all(|face| face.iter().all(|&colour| colour == face[0]))
    }

    /// The same puzzle, in the colours that put the fixed corner at home.
    fn recoloured(self) -> Self {
        let mut colours = [0; 6];
        for place in FIXED_CORNER {
            let (colour, face) = (usize::from(self.0[place]), place / 4);
            (colours[colour], colours[usize::from(OPPOSITE[colour])]) =
                (face as u8, OPPOSITE[face]);
        }
        Self(self.0.map(|colour| colours[usize::from(colour)]))
    }

    /// The first move of a shortest solution: a breadth-first search as far as [`NEAR`].
    fn best_move(self) -> Option<usize> {
        let start = Some(self).filter(|cube| !cube.is_solved())?.recoloured();
        let (mut seen, mut edge) = (HashSet::from([start]), vec![(start, None)]);
        for _ in 0..=HALF_WAY {
            if let Some(best) = edge
                .iter()
                .find_map(|(cube, first)| NEAR.get(cube).map(|&next| first.unwrap_or(next)))
            {
                return Some(best);
            }
            let next = edge.iter().flat_map(|&(cube, first)| {
                SOLVERS_MOVES.map(|turn| (cube.turned(turn), first.or(Some(turn))))
            });
            edge = next.filter(|&(cube, _)| seen.insert(cube)).collect();
        }
        None
    }
}

pub(crate) struct Cube(Split<Stickers>);

impl Cube {
    pub(crate) fn new(&CubeSettings { scramble }: &CubeSettings) -> Result<Self, Error> {
        check_range("scramble", scramble, 1..=100)?;
        let draw = move |stream: &mut Stream| {
            let cube = (0..scramble).fold(Stickers::solved(), |cube, _| {
                cube.turned(stream.random_range(0..MOVES.len()))
            });
            Some(cube).filter(|cube| !cube.is_solved())
        };
        Ok(Self(Split::generated(drawn_until(draw), None, false)?))
    }
}

impl Task for Cube {
    fn start(&self, instance: Instance, _luck: Seed) -> Result<Box<dyn Env>, Error> {
        Ok(Box::new(self.0.problem(instance)?))
    }

    fn problems(&self) -> Option<&dyn Problems> {
        Some(&self.0)
    }

    fn caveat(&self, validation_episodes: usize) -> Option<String> {
        self.0.caveat(validation_episodes)
    }
}

impl Env for Stickers {
    fn instructions(&self) -> String {
        "Solve the 2x2 Rubik's cube, so that each face has one colour. Its faces are Up, Left, Front, \
         Right, Back and Down, and each line gives one's stickers row by row. A face's letter turns it \
         a quarter clockwise, and with ' counter-clockwise."
            .into()
    }

    fn observation(&self) -> String {
        let line = |(face, stickers): (usize, &[u8])| {
            format!(
                "{}:{}",
                FACES[face].0,
                String::from_iter(stickers.iter().map(|&colour| FACES[usize::from(colour)].1))
            )
        };
        Vec::from_iter(self.0.chunks(4).enumerate().map(line)).join("\n")
    }

    fn step(&mut self, action: &str) -> Result<Step, Error> {
        if self.is_solved() {
            return Ok(Step::too_late(true));
        }
        let Some(turn) = MOVES.iter().position(|name| name.eq_ignore_ascii_case(action.trim()))
        else {
            return Ok(Step::running(0.0, false));
        };
        *self = self.turned(turn);
        Ok(if self.is_solved() { Step::ended(1.0, true) } else { Step::running(0.0, true) })
    }

    fn actions(&self) -> Option<Vec<String>> {
        Some(MOVES.map(String::from).into())
    }

    fn best_action(&self) -> Option<String> {
        self.best_move().map(|turn| MOVES[turn].into())
    }

    fn has_solver(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In RAGEN-2, each of these places gets the sticker of the next one.
    #[test]
    fn each_move_carries_the_stickers_that_ragen_s_does() {
        for (face, sides) in [
            [[8, 12, 16, 4], [9, 13, 17, 5]],
            [[0, 19, 20, 8], [2, 17, 22, 10]],
            [[2, 7, 21, 12], [3, 5, 20, 14]],
            [[1, 9, 21, 18], [3, 11, 23, 16]],
            [[0, 13, 23, 6], [1, 15, 22, 4]],
            [[10, 6, 18, 14], [11, 7, 19, 15]],
        ]
        .into_iter()
        .enumerate()
        {
            let mut sources: [usize; 24] = std::array::from_fn(|place| place);
            for cycle in sides.into_iter().chain([[0, 2, 3, 1].map(|place| 4 * face + place)]) {
                (0..4).for_each(|at| sources[cycle[at]] = cycle[(at + 1) % 4]);
            }
            assert_eq!(SOURCES[2 * face], sources, "{}", MOVES[2 * face]);
            assert!(
                SOURCES[2 * face + 1]
                    .iter()
                    .enumerate()
                    .all(|(place, &source)| sources[source] == place)
            );
        }
    }

    #[test]
    fn the_solver_knows_the_published_counts_of_positions_and_takes_no_detour() {
        assert_eq!(NEAR.len(), 1 + 6 + 27 + 120 + 534 + 2256 + 8969 + 33_058);
        for (scramble, index) in [1, 2, 5, 9, 100]
            .into_iter()
            .flat_map(|scramble| (0..8).map(move |index| (scramble, index)))
        {
            let mut cube = Cube::new(&CubeSettings { scramble })
                .unwrap()
                .0
                .problem(Instance::Train(Seed::new(index)))
                .unwrap();
            let rewards = Vec::from_iter(
                std::iter::from_fn(|| Some(cube.step(&cube.best_action()?).unwrap().reward))
                    .take(15),
            );
            assert!(
                rewards.len() <= scramble.min(14)
                    && rewards.last() == Some(&1.0)
                    && rewards.iter().sum::<f64>() == 1.0
            );
        }
    }
}
