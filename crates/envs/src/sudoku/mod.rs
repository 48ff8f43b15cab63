//! Sudoku with RAGEN-2's actions and rewards.

mod board;

use std::collections::{HashMap, HashSet};

use core_compute::Stream;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use self::board::{Board, Puzzle};
use crate::error::check_range;
use crate::split::Split;
use crate::{Claims, Env, Error, Instance, Problems, Seed, Step, Task};

const RIGHT_REWARD: f64 = 1.0;
/// For a wrong digit that breaks no rule yet.
const LEGAL_REWARD: f64 = 0.5;
const ILLEGAL_REWARD: f64 = -0.1;
const SOLVED_REWARD: f64 = 10.0;

/// Each size, with the most blanks that its generator reaches readily.
const SIZES: [(usize, usize); 3] = [(4, 11), (6, 24), (9, 54)];

const FORMS: &str = "Your thoughts are checked against the solution. Say what belongs in a blank \
    cell as in \"(row, column) is 4\".";

/// Settings of Sudoku.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SudokuSettings {
    /// The side of the grid: 4, 6 or 9.
    pub size: usize,
    /// Empty cells, one action each: at most 11, 24 or 54 for sizes 4, 6 and 9.
    pub blanks: usize,
}

impl Default for SudokuSettings {
    fn default() -> Self {
        Self { size: 9, blanks: 10 }
    }
}

pub(crate) struct Sudoku(Split<Puzzle>);

impl Sudoku {
    pub(crate) fn new(settings: &SudokuSettings) -> Result<Self, Error> {
        let SudokuSettings { size, blanks } = *settings;
        let Some((_, most)) = SIZES.into_iter().find(|&(side, _)| side == size) else {
            return Err(Error::setting("size", format!("is {size}; it must be 4, 6 or 9")));
        };
        check_range("blanks", blanks, 1..=most)?;
        let draw = move |stream: &mut Stream, wanted: &dyn Fn(u64) -> bool| {
            Puzzle::draw(size, blanks, stream, wanted)
        };
        Split::generated(draw, None, true).map(Self)
    }
}

impl Task for Sudoku {
    fn start(&self, instance: Instance, _luck: Seed) -> Result<Box<dyn Env>, Error> {
        let puzzle = self.0.problem(instance)?;
        let (board, paid) = (puzzle.given.clone(), vec![0.0; puzzle.given.digits.len()]);
        Ok(Box::new(Game { puzzle, board, paid }))
    }

    fn problems(&self) -> Option<&dyn Problems> {
        Some(&self.0)
    }

    fn caveat(&self, validation_episodes: usize) -> Option<String> {
        self.0.caveat(validation_episodes)
    }
}

struct Game {
    puzzle: Puzzle,
    board: Board,
    /// What each cell has earned. It is paid only for doing better, or rewriting it would pay for ever.
    paid: Vec<f64>,
}

impl Game {
    /// The cell and the digit, from three numbers as text. Rows and columns count from 1.
    fn entry(&self, parts: &[&str]) -> Option<(usize, u8)> {
        let size = self.board.size;
        let number = |part: &&str| part.trim().parse().ok().filter(|&number| number <= size);
        match parts.iter().map(number).collect::<Option<Vec<usize>>>()?[..] {
            [row @ (1..), column @ (1..), digit] => {
                Some(((row - 1) * size + column - 1, digit as u8))
            }
            _ => None,
        }
    }

    fn place(&self, cell: usize) -> (usize, usize) {
        (cell / self.board.size + 1, cell % self.board.size + 1)
    }

    fn action(&self, cell: usize, digit: u8) -> String {
        let (row, column) = self.place(cell);
        format!("{row},{column},{digit}")
    }

    /// The cells that the player has filled.
    fn guesses(&self) -> impl Iterator<Item = usize> {
        self.puzzle.given.blanks().filter(|&cell| self.board.digits[cell] != 0)
    }

    /// Erases mistakes first, since they may forbid right digits.
    fn best_entry(&self) -> Option<(usize, u8)> {
        let solution = &self.puzzle.solution.digits;
        let mistake = self.guesses().find(|&cell| self.board.digits[cell] != solution[cell]);
        mistake
            .map(|cell| (cell, 0))
            .or_else(|| self.board.easiest().map(|cell| (cell, solution[cell])))
    }

    /// Each "(2, 3) is 4" or "(2, 3) must be 4" that is not part of a question or a supposition.
    fn statements(&self, thought: &str) -> HashSet<(usize, u8)> {
        let statement = |text: &str| {
            let (place, rest) = text.split_once(')')?;
            let (row, column) = place.split_once(',')?;
            let rest = ["is", "must be", "="]
                .iter()
                .find_map(|verb| rest.trim_start().strip_prefix(verb))?;
            let digit = rest.trim_start().split(|c: char| !c.is_alphanumeric()).next()?;
            self.entry(&[row, column, digit])
        };
        let is_asserted = |sentence: &&str| {
            let mut words = sentence.split(|c: char| !c.is_alphanumeric());
            !sentence.ends_with('?')
                && !words.any(|word| ["if", "or", "suppose", "maybe"].contains(&word))
        };
        let thought = thought.to_lowercase();
        let sentences = thought.split_inclusive(['.', '?', ';', '\n']).filter(is_asserted);
        sentences.flat_map(|sentence| sentence.split('(').skip(1)).filter_map(statement).collect()
    }
}

impl Env for Game {
    fn instructions(&self) -> String {
        let (size, (high, wide)) = (self.board.size, self.board.block());
        format!(
            "Solve the Sudoku: fill each blank (.) so that every row, column and {high}x{wide} block \
             has the digits 1 to {size} once. An action is row,column,digit, such as 1,2,3, counted \
             from 1 at the top left. The digit 0 erases one of yours."
        )
    }

    fn observation(&self) -> String {
        let mine: Vec<_> = self.guesses().map(|cell| format!("{:?}", self.place(cell))).collect();
        let mine =
            if mine.is_empty() { String::new() } else { format!("\nYours: {}", mine.join(", ")) };
        self.board.render() + &mine
    }

    fn step(&mut self, action: &str) -> Result<Step, Error> {
        if self.board == self.puzzle.solution {
            return Ok(Step::too_late(true));
        }
        let is_legal = |&(cell, digit): &(usize, u8)| {
            self.puzzle.given.digits[cell] == 0
                && self.board.digits[cell] != digit
                && (digit == 0 || self.board.allowed(cell) >> digit & 1 == 1)
        };
        let parts: Vec<_> = action.splitn(3, ',').collect();
        let Some((cell, digit)) = self.entry(&parts).filter(is_legal) else {
            return Ok(Step::running(ILLEGAL_REWARD, false));
        };
        self.board.digits[cell] = digit;
        let worth = match digit {
            0 => 0.0,
            _ if digit == self.puzzle.solution.digits[cell] => RIGHT_REWARD,
            _ => LEGAL_REWARD,
        };
        let reward = (worth - self.paid[cell]).max(0.0);
        self.paid[cell] += reward;
        Ok(if self.board == self.puzzle.solution {
            Step::ended(reward + SOLVED_REWARD, true)
        } else {
            Step::running(reward, true)
        })
    }

    /// Any digit in any blank, and the erasing of any guess. Which are legal is the player's task.
    fn choices(&self) -> Option<Vec<String>> {
        let digits = |cell| (1..=self.board.size as u8).map(move |digit| (cell, digit));
        let entries =
            self.board.blanks().flat_map(digits).chain(self.guesses().map(|cell| (cell, 0)));
        Some(entries.map(|(cell, digit)| self.action(cell, digit)).collect())
    }

    fn random_action(&self, seed: Seed) -> Option<String> {
        self.choices()?.choose(&mut seed.stream()).cloned()
    }

    fn best_action(&self) -> Option<String> {
        self.best_entry().map(|(cell, digit)| self.action(cell, digit))
    }

    fn has_solver(&self) -> bool {
        true
    }

    /// A true statement is right only of a blank, and only if nothing false is said of that cell.
    fn check(&self, thought: &str) -> Option<Claims> {
        let mut said = HashMap::<usize, (bool, usize)>::new();
        for (cell, digit) in self.statements(thought) {
            let (truth, errors) = said.entry(cell).or_default();
            *truth |= digit == self.puzzle.solution.digits[cell];
            *errors += usize::from(
                ![&self.puzzle.solution, &self.board].iter().any(|b| b.digits[cell] == digit),
            );
        }
        let right = self.board.blanks().filter(|cell| said.get(cell) == Some(&(true, 0))).count();
        Some(Claims::new(right, said.values().map(|(_, errors)| errors).sum()))
    }

    fn describe(&self) -> Option<String> {
        let cell = self.board.easiest()?;
        Some(format!("{:?} is {}.", self.place(cell), self.puzzle.solution.digits[cell]))
    }

    fn claim_forms(&self) -> Option<String> {
        Some(FORMS.into())
    }
}
