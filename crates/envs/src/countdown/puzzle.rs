//! A puzzle, how one is drawn or read, and its solution.

use std::path::Path;

use core_compute::Stream;
use rand::RngExt;
use serde::Deserialize;

use super::arithmetic::Operator;
use crate::split::Problem;
use crate::{Error, Seed};

/// The solver tries about 20 million expressions of this many numbers.
pub(super) const MAX_NUMBERS: usize = 6;
const MAX_VALUE: u32 = 1_000_000;
/// Puzzles that one draw may try. About one in ten is good.
const PATIENCE: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(super) struct Puzzle {
    pub nums: Vec<u32>,
    pub target: u32,
}

impl Puzzle {
    /// Numbers from 1 to 100, and a target from 10 to 100 that a random expression of them gives.
    pub(super) fn draw(
        most: usize,
        operators: &[Operator],
        stream: &mut Stream,
        wanted: &dyn Fn(u64) -> bool,
    ) -> Result<Self, Error> {
        let count = stream.random_range(3.min(most as u32)..=most as u32);
        let mut any = || {
            let nums: Vec<u32> = (0..count).map(|_| stream.random_range(1..=100)).collect();
            let value = random_expression(&nums, operators, stream).value?;
            let fits = value.fract() == 0.0 && (10.0..=100.0).contains(&value);
            fits.then_some(Self { nums, target: value as u32 })
        };
        let found = (0..PATIENCE).filter_map(|_| any()).find(|puzzle| wanted(puzzle.family()));
        found.ok_or_else(|| Error::setting("numbers", "leaves no puzzle to train on; raise it"))
    }

    /// With `signs_only`, keeps the puzzles that adding and subtracting can solve, and says how
    /// many it leaves out.
    pub(super) fn read(
        path: &Path,
        signs_only: bool,
    ) -> Result<(Vec<Self>, Option<String>), Error> {
        let records = files::read_records::<Self>(path)?;
        let (all, mut puzzles) = (records.len(), Vec::new());
        for files::Record { line, value: puzzle, .. } in records {
            let too_large = puzzle.nums.iter().chain([&puzzle.target]).any(|&n| n > MAX_VALUE);
            if too_large || !(2..=MAX_NUMBERS).contains(&puzzle.nums.len()) {
                let rule = format!(
                    "`nums` must be a list of 2 to {MAX_NUMBERS} numbers, and they and `target` at \
                     most {MAX_VALUE}"
                );
                return Err(files::Error::at(path, Some(line), rule).into());
            }
            if !signs_only || puzzle.solve(operators(true)).is_some() {
                puzzles.push(puzzle);
            }
        }
        if puzzles.is_empty() {
            let which = if signs_only { " that `signs_only` allows" } else { "" };
            let problem =
                format!("there is no puzzle{which}; give records with `nums` and `target`");
            return Err(files::Error::at(path, None, problem).into());
        }
        let (dropped, file) = (all - puzzles.len(), path.display());
        let note = (dropped > 0)
            .then(|| format!("`signs_only` leaves out {dropped} of the {all} puzzles in {file}"));
        Ok((puzzles, note))
    }

    /// An expression that reaches the target, by trying them all.
    pub(super) fn solve(&self, operators: &[Operator]) -> Option<Expression> {
        let mut values: Vec<f64> = self.nums.iter().map(|&number| number.into()).collect();
        let joins = search(&mut values, self.target.into(), operators)?;
        Some(Expression::build(&self.nums, joins.into_iter().rev()))
    }
}

impl Problem for Puzzle {
    const KIND: &str = "countdown";
    const NOUN: &str = "puzzle";

    fn family(&self) -> u64 {
        let mut nums = self.nums.clone();
        nums.sort_unstable();
        nums.iter().fold(Seed::new(self.target.into()), |seed, &n| seed.at(n.into())).bits()
    }
}

pub(super) fn operators(signs_only: bool) -> &'static [Operator] {
    if signs_only { &Operator::ALL[..2] } else { &Operator::ALL }
}

/// Joins the parts at two places of a list. The result takes the earlier place, and the last part
/// takes the later one.
type Join = (usize, Operator, usize);

/// The joins that make `target` of all the values, last first.
fn search(values: &mut [f64], target: f64, operators: &[Operator]) -> Option<Vec<Join>> {
    let last = values.len() - 1;
    if last == 0 {
        return ((values[0] - target).abs() < 1e-9).then(Vec::new);
    }
    for (i, j) in (0..=last).flat_map(|i| (0..=last).map(move |j| (i, j))).filter(|(i, j)| i != j) {
        let (a, b) = (values[i], values[j]);
        for &operator in operators {
            let is_mirror = i > j && matches!(operator, Operator::Add | Operator::Multiply);
            let Some(value) = operator.apply(a, b).filter(|_| !is_mirror) else { continue };
            values[i.max(j)] = values[last];
            values[i.min(j)] = value;
            let found = search(&mut values[..last], target, operators);
            (values[i], values[j]) = (a, b);
            if let Some(mut joins) = found {
                joins.push((i, operator, j));
                return Some(joins);
            }
        }
    }
    None
}

pub(super) fn random_expression(
    nums: &[u32],
    operators: &[Operator],
    stream: &mut Stream,
) -> Expression {
    let join = |parts: u32| {
        let i = stream.random_range(0..parts);
        let j = (i + stream.random_range(1..parts)) % parts;
        (i as usize, operators[stream.random_range(0..operators.len() as u32) as usize], j as usize)
    };
    Expression::build(nums, (2..=nums.len() as u32).rev().map(join))
}

#[derive(Clone)]
pub(super) struct Expression {
    pub text: String,
    /// `None` after a division by zero.
    pub value: Option<f64>,
    /// The parts that were joined, in order, each with its value.
    pub steps: Vec<(String, Option<f64>)>,
}

impl Expression {
    fn build(nums: &[u32], joins: impl Iterator<Item = Join>) -> Self {
        let number =
            |&n: &u32| Self { text: n.to_string(), value: Some(n.into()), steps: Vec::new() };
        let mut parts: Vec<_> = nums.iter().map(number).collect();
        for (i, operator, j) in joins {
            let (a, b) = (&parts[i], &parts[j]);
            let text = format!("{} {} {}", a.as_operand(), operator.symbol(), b.as_operand());
            let value = a.value.zip(b.value).and_then(|(a, b)| operator.apply(a, b));
            let steps = [&a.steps[..], &b.steps, &[(text.clone(), value)]].concat();
            parts[i.min(j)] = Self { text, value, steps };
            parts.swap_remove(i.max(j));
        }
        parts.swap_remove(0)
    }

    fn as_operand(&self) -> String {
        if self.steps.is_empty() { self.text.clone() } else { format!("({})", self.text) }
    }
}
