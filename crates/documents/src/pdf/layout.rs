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

/// Drops each page's highest and lowest lines if they are small or stand apart from its text, and other pages
/// have the same there but for the page's number. Where half the pages do, all lines at that height go.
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
    let margins = pages.iter().map(|page| margins(page)).collect_vec();
    let keys = |page: usize, line: &Line| {
        let y = line.y.round() as i64;
        let is_marginal =
            margins[page].contains(&y) && line.size <= HEADING * body && line.is_near_edge;
        Vec::from_iter(
            is_marginal
                .then(|| wordings(&line.text, page))
                .into_iter()
                .flatten()
                .map(|own| (y, own)),
        )
    };
    let lines = || {
        pages
            .iter()
            .enumerate()
            .flat_map(|(page, lines)| lines.iter().map(move |line| (page, line)))
    };
    let mut repeated = lines().flat_map(|(page, line)| keys(page, line)).counts();
    repeated.retain(|_, count| *count >= REPEATS.min(pages.len()).max(2));
    let repeats = lines().filter_map(|(page, line)| {
        Some((keys(page, line).into_iter().find(|key| repeated.contains_key(key))?.0, page))
    });
    let (heights, half) = (repeats.unique().counts_by(|own| own.0), pages.len() / 2);
    let runs = |key: &(i64, String)| {
        heights.get(&key.0).is_some_and(|&count| count > half) || repeated.contains_key(key)
    };
    for (page, lines) in pages.iter_mut().enumerate() {
        lines.retain(|line| !keys(page, line).iter().any(runs));
    }
}

/// A line as it stands, and with each of its numbers in turn counted from the `page`'s.
fn wordings(text: &str, page: usize) -> Vec<String> {
    let runs = Vec::from_iter(
        text.as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
            .map(String::from_utf8_lossy),
    );
    let counted = |at: usize| {
        let offset = runs[at].parse::<u32>().ok().map(|number| i64::from(number) - page as i64)?;
        Some(format!("{}\0{offset}\0{}", runs[..at].concat(), runs[at + 1..].concat()))
    };
    (0..runs.len()).filter_map(counted).chain([text.to_owned()]).collect()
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
