//! Checks the equations in a thought, such as "96 - 37 = 59".

use std::collections::HashSet;

use super::arithmetic::{Operator, evaluate, numbers};
use crate::Claims;

pub(super) const FORMS: &str = "The equations in your thoughts are checked. Write each step with \
    a whole number for its result, as in \"12 + 30 = 42\".";

/// Every distinct false equation is wrong. A true one is right only if it works on the puzzle's
/// numbers or on earlier results, and no more are counted than a solution has steps.
pub(super) fn check(nums: &[u32], thought: &str) -> Claims {
    let mut known: HashSet<u32> = nums.iter().copied().collect();
    let (mut right, mut wrong) = (HashSet::new(), HashSet::new());
    let sides: Vec<&str> = thought.split('=').collect();
    for (sum, stated) in sides.windows(2).filter_map(|pair| ending(pair[0]).zip(opening(pair[1]))) {
        let operands = numbers(sum);
        let Some(value) = evaluate(sum).filter(|_| operands.len() > 1) else { continue };
        if (value - stated as f64).abs() > 1e-5 {
            wrong.insert((operands, stated));
        } else if operands.iter().all(|operand| known.contains(operand)) {
            known.extend(u32::try_from(stated.unsigned_abs()));
            right.insert((operands, stated));
        }
    }
    Claims::new(right.len().min(nums.len() - 1), wrong.len())
}

fn is_operator(c: char) -> bool {
    Operator::written(c).is_some()
}

/// The arithmetic that ends a text, unless it may be only part of the sum, as in "x + 3", "2 x 3 +
/// 1" or "0.5 * 4". A leading minus may be a list's bullet.
fn ending(text: &str) -> Option<&str> {
    let belongs = |c: char| c.is_ascii_digit() || is_operator(c) || " ()".contains(c);
    let (before, sum) = text.split_at(text.trim_end_matches(belongs).len());
    let is_attached =
        !sum.starts_with(' ') && before.ends_with(|c: char| !c.is_whitespace() && c != ':');
    let is_cut = is_attached || before.ends_with(" x") || sum.trim_start().starts_with(is_operator);
    (!is_cut).then_some(sum)
}

/// The whole number that opens a text, unless more arithmetic or a fraction follows.
fn opening(text: &str) -> Option<i64> {
    let text = text.trim_start();
    let rest =
        text.strip_prefix('-').unwrap_or(text).trim_start_matches(|c: char| c.is_ascii_digit());
    let has_fraction = rest
        .strip_prefix(['.', ','])
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let goes_on = has_fraction || rest.trim_start_matches(' ').starts_with(is_operator);
    text[..text.len() - rest.len()].parse().ok().filter(|_| !goes_on)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_on_the_puzzle_is_right() {
        let cases = [
            ("96 - 37 = 59. Then 59+7=66", (2, 0)),
            ("7 - 37 = -30, and (96 - 74) × 7 = 154", (2, 0)),
            ("7 + 37 = 44. 37 + 7 = 44.", (1, 0)),
            ("7+37=44\n7+74=81\n7+96=103\n37+74=111\n37+96=133", (3, 0)),
            ("96 - 37 = 60, so 96 - 37 = 60. 2 + 2 = 5", (0, 2)),
            ("1 + 1 = 2, 7 = 7, target = 55", (0, 0)),
            (
                "x + 7 + 37 = 55; 96 / 7 = 13.7; 0.7 * 37 = 26; 7 + 37 = 96 - 52; 2 x 7 + 37 = 51",
                (0, 0),
            ),
        ];
        for (thought, (right, wrong)) in cases {
            assert_eq!(check(&[96, 7, 37, 74], thought), Claims::new(right, wrong), "{thought}");
        }
    }
}
