//! Countdown: one answer, an expression that makes a target of the given numbers.

mod arithmetic;
mod equations;
mod puzzle;

use std::path::PathBuf;

use core_compute::Stream;
use serde::{Deserialize, Serialize};

use self::puzzle::{Expression, MAX_NUMBERS, Puzzle, operators, random_expression};
use crate::error::check_range;
use crate::split::{Split, joined};
use crate::{Claims, Env, Error, Instance, Problems, Seed, Step, Task};

/// For an answer that has the right numbers and misses the target.
const ATTEMPT_REWARD: f64 = 0.1;
const TOLERANCE: f64 = 1e-5;

/// Settings of Countdown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CountdownSettings {
    /// The most numbers in a generated puzzle: 2 to 6. Puzzles are solvable, and use at least three
    /// numbers if allowed, each up to 100.
    pub numbers: usize,
    /// Uses only puzzles that addition and subtraction can solve, as RAGEN does.
    pub signs_only: bool,
    /// Puzzles to play, solvable or not: records with `nums` (2 to 6 numbers) and `target`, each up
    /// to a million.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<PathBuf>,
    /// Records to validate on. Without them, one puzzle in eight is held out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_data: Option<PathBuf>,
}

impl Default for CountdownSettings {
    fn default() -> Self {
        Self { numbers: 4, signs_only: false, data: None, validation_data: None }
    }
}

pub(crate) struct Countdown {
    split: Split<Puzzle>,
    /// What was left out of the files.
    note: Option<String>,
    signs_only: bool,
}

impl Countdown {
    pub(crate) fn new(settings: &CountdownSettings) -> Result<Self, Error> {
        let CountdownSettings { numbers, signs_only, .. } = *settings;
        check_range("numbers", numbers, 2..=MAX_NUMBERS)?;
        let draw = move |stream: &mut Stream, wanted: &dyn Fn(u64) -> bool| {
            Puzzle::draw(numbers, operators(signs_only), stream, wanted)
        };
        let read = |path: &PathBuf| Puzzle::read(path, signs_only);
        let (trained, note) = settings.data.as_ref().map(read).transpose()?.unzip();
        let (held, held_note) = settings.validation_data.as_ref().map(read).transpose()?.unzip();
        let split = match trained {
            Some(puzzles) => Split::listed(puzzles, held),
            None => Split::generated(draw, held, true)?,
        };
        Ok(Self { split, note: joined([note.flatten(), held_note.flatten()]), signs_only })
    }
}

impl Task for Countdown {
    fn start(&self, instance: Instance, _luck: Seed) -> Result<Box<dyn Env>, Error> {
        let puzzle = self.split.problem(instance)?;
        Ok(Box::new(Round { puzzle, signs_only: self.signs_only, success: None }))
    }

    fn problems(&self) -> Option<&dyn Problems> {
        Some(&self.split)
    }

    fn caveat(&self, validation_episodes: usize) -> Option<String> {
        joined([self.note.clone(), self.split.caveat(validation_episodes)])
    }
}

struct Round {
    puzzle: Puzzle,
    signs_only: bool,
    /// Known once the answer has been given.
    success: Option<bool>,
}

impl Round {
    fn solution(&self) -> Option<Expression> {
        self.puzzle.solve(operators(self.signs_only))
    }
}

impl Env for Round {
    fn instructions(&self) -> String {
        "Make the target from the numbers, using each exactly once, with +, -, *, / and \
         parentheses. Answer with the expression alone, such as (1 + 2) * 3."
            .into()
    }

    fn observation(&self) -> String {
        format!("Target: {}, nums: {:?}", self.puzzle.target, self.puzzle.nums)
    }

    fn step(&mut self, action: &str) -> Result<Step, Error> {
        if let Some(success) = self.success {
            return Ok(Step::too_late(success));
        }
        let mut nums = self.puzzle.nums.clone();
        nums.sort_unstable();
        let hits = |value: f64| (value - f64::from(self.puzzle.target)).abs() < TOLERANCE;
        let step = if arithmetic::numbers(action) != nums {
            Step::ended(0.0, false)
        } else if arithmetic::evaluate(action).is_some_and(hits) {
            Step::ended(1.0, true)
        } else {
            Step::ended(ATTEMPT_REWARD, false)
        };
        self.success = Some(step.success);
        Ok(step)
    }

    fn random_action(&self, seed: Seed) -> Option<String> {
        let operators = operators(self.signs_only);
        Some(random_expression(&self.puzzle.nums, operators, &mut seed.stream()).text)
    }

    fn best_action(&self) -> Option<String> {
        self.success.is_none().then(|| Some(self.solution()?.text))?
    }

    fn has_solver(&self) -> bool {
        true
    }

    fn check(&self, thought: &str) -> Option<Claims> {
        Some(equations::check(&self.puzzle.nums, thought))
    }

    fn describe(&self) -> Option<String> {
        let equation = |(sum, value): (String, Option<f64>)| {
            let value = value.filter(|value| (value - value.round()).abs() < TOLERANCE)?;
            Some(format!("{sum} = {}.", value.round() as i64))
        };
        Some(self.solution()?.steps.into_iter().filter_map(equation).collect::<Vec<_>>().join(" "))
    }

    fn claim_forms(&self) -> Option<String> {
        Some(equations::FORMS.into())
    }
}
