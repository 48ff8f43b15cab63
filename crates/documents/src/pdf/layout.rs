//! From lines to paragraphs and headings.

use std::collections::HashSet;

use itertools::Itertools;

use super::glyphs::Line;
use crate::{Blocks, Reading};

/// A line is a heading if its font is this much larger than the body's.
const HEADING: f64 = 1.15;
/// A paragraph ends where the step to the next line is this much more than the usual one.
const GAP: f64 = 1.2;
/// A running head or a page number stands on at least this many pages.
const REPEATS: usize = 3;

pub(super) fn blocks(mut pages: Vec<Vec<Line>>) -> Reading {
    let sizes = pages.iter().flatten().map(|line| (line.size, line.text.len()));
    let body = commonest(sizes);
    let steps =
        pages.iter().flat_map(|page| page.iter().tuple_windows().map(|(a, b)| (b.y - a.y, 1)));
    let step = commonest(steps.filter(|own| own.0 > 0.0)).clamp(body, 2.5 * body);
    drop_margins(&mut pages, body, step);

    let words = pages.iter().flatten().flat_map(|line| line.text.split(|c| !is_in_word(c)));
    let words = HashSet::<String>::from_iter(words.map(str::to_lowercase));
    let lines = Vec::from_iter(
        pages.iter().zip(1..).flat_map(|(lines, page)| lines.iter().map(move |line| (line, page))),
    );
    let mut blocks = Blocks::default();
    for (at, &(line, page)) in lines.iter().enumerate() {
        blocks.is_heading = line.size > HEADING * body
            && line.text.len() < 200
            && line.text.contains(char::is_alphabetic);
        let next = lines
            .get(at + 1)
            .map(|own| own.0)
            .filter(|next| (next.size / line.size - 1.0).abs() < HEADING - 1.0);
        let is_below = |next: &Line| {
            (0.0..GAP * step * (line.size / body).max(1.0)).contains(&(next.y - line.y))
        };
        // A sentence may go on in the next column, or on the next page.
        let next = next.filter(|next| {
            is_below(next) || next.y < line.y && next.text.starts_with(char::is_lowercase)
        });
        match next.and_then(|next| hyphenated(&line.text, &next.text, &words)) {
            Some(joined) => blocks.push(joined, page),
            None => blocks.push(&format!("{} ", line.text), page),
        }
        if next.is_none() {
            blocks.close()?;
        }
    }
    blocks.finish()
}

/// The value, to a half, with the most weight.
fn commonest(weighted: impl Iterator<Item = (f64, usize)>) -> f64 {
    let weights = weighted
        .map(|(value, weight)| ((2.0 * value).round() as i64, weight))
        .into_grouping_map()
        .sum();
    weights.into_iter().max_by_key(|&(value, weight)| (weight, value)).map_or(1, |own| own.0.max(1))
        as f64
        / 2.0
}

/// Drops each page's highest and lowest lines if they are small or stand apart from its text, and other pages have the
/// same there but for the digits. Where half the pages do, all lines at that height go.
fn drop_margins(pages: &mut [Vec<Line>], body: f64, step: f64) {
    let margins = |page: &[Line]| {
        let heights = page.iter().map(|line| line.y.round() as i64).sorted().dedup().collect_vec();
        let is_small =
            |y: i64| page.iter().all(|line| line.y.round() as i64 != y || line.size < 0.9 * body);
        let is_apart = |a: i64, b: i64| a.abs_diff(b) as f64 > 1.5 * step || is_small(a);
        let top = heights.iter().tuple_windows().next().filter(|(a, b)| is_apart(**a, **b));
        let bottom =
            heights.iter().rev().tuple_windows().next().filter(|(a, b)| is_apart(**a, **b));
        top.into_iter().chain(bottom).map(|own| *own.0).collect_vec()
    };
    let key = |line: &Line, margins: &[i64]| {
        let y = line.y.round() as i64;
        let is_marginal = margins.contains(&y) && line.size <= HEADING * body;
        is_marginal.then(|| (y, line.text.replace(|c: char| c.is_numeric() || c == ' ', "")))
    };
    let margins = pages.iter().map(|page| margins(page)).collect_vec();
    let keys = pages
        .iter()
        .zip(&margins)
        .flat_map(|(page, margins)| page.iter().filter_map(|line| key(line, margins)));
    let mut repeated = keys.counts();
    repeated.retain(|_, count| *count >= REPEATS.min(pages.len()).max(2));
    let heights = repeated.iter().map(|((y, _), &count)| (*y, count)).into_grouping_map().sum();
    let half = pages.len() / 2;
    for (page, margins) in pages.iter_mut().zip(&margins) {
        let runs = |key: (i64, String)| {
            heights.get(&key.0).is_some_and(|&count| count > half) || repeated.contains_key(&key)
        };
        page.retain(|line| !key(line, margins).is_some_and(runs));
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '-'
}

/// `line` as it joins `next` with no space, if it breaks off in a word. The hyphen stays where the
/// document's other `words` show that it belongs to the word.
fn hyphenated<'a>(line: &'a str, next: &str, words: &HashSet<String>) -> Option<&'a str> {
    let stem = line
        .strip_suffix(['-', '\u{ad}', '\u{2010}'])
        .filter(|stem| stem.ends_with(char::is_alphanumeric))?;
    let (head, tail) =
        (stem.rsplit(|c| !is_in_word(c)).next()?, next.split(|c| !is_in_word(c)).next()?);
    let has = |word: String| words.contains(&word.to_lowercase());
    let is_compound = has(format!("{head}-{tail}"))
        || head.contains('-')
        || tail.contains('-')
        || !head.ends_with(char::is_alphabetic)
        || !tail.starts_with(char::is_lowercase)
        || head.len() > 2 && has(head.into());
    Some(if is_compound && !has(format!("{head}{tail}")) { line } else { stem })
}
