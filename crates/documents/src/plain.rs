//! Text whose paragraphs stand between blank lines.

use itertools::Itertools;

use crate::{Blocks, Reading};

/// Whether `text` is prose that was wrapped to a width, and so not a list with an item on each line.
///
/// It is if it has blank lines between paragraphs, and a tenth of its lines, and three at least, are 50 to
/// 100 characters long and break off in the middle of a sentence.
pub fn is_wrapped(text: &str) -> bool {
    let runs_on = |(line, next): &(&str, &str)| {
        line.ends_with(|c: char| c.is_alphabetic() || c == ',')
            && next.trim_start().starts_with(char::is_lowercase)
            && (50..=100).contains(&line.chars().count())
    };
    let lines = || text.trim().lines().map(str::trim_end);
    let wrapped = lines().tuple_windows().filter(runs_on).count();
    lines().any(str::is_empty)
        && wrapped >= 3.max(lines().filter(|line| !line.is_empty()).count() / 10)
}

/// A heading is underlined, or starts with AsciiDoc's equals signs.
pub(crate) fn read(text: &str) -> Reading {
    let is_rule = |line: &str| {
        line.len() >= 3
            && line.starts_with(['=', '-', '~', '^', '*', '+', '#', '"'])
            && line.bytes().all_equal()
    };
    let (mut blocks, mut is_first) = (Blocks::default(), true);
    let lines = text.lines().chain([""]).map(str::trim_end);
    for ((line, next), number) in lines.tuple_windows().zip(1..) {
        let titled = line
            .split_once(' ')
            .filter(|own| !own.0.is_empty() && own.0.bytes().all(|byte| byte == b'='));
        let is_underlined = is_rule(next) && next.len().abs_diff(line.chars().count()) <= 3;
        blocks.is_heading = is_first && (is_underlined || titled.is_some());
        let is_blank = line.is_empty() || is_rule(line);
        if !is_blank {
            blocks.push(titled.filter(|_| is_first).map_or(line, |own| own.1), number);
            blocks.push(" ", number);
        }
        is_first = is_blank || blocks.is_heading;
        if is_first {
            blocks.close()?;
        }
    }
    blocks.finish()
}
