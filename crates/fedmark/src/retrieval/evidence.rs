//! Finds the passages that hold each piece of evidence, by whole tokens.
//!
//! Quotes, ligatures, inline markup and wrapped lines do not matter. A piece may run over a cut
//! between passages, and either of them then answers the query. A private corpus's passages are
//! matched only one by one.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use documents::Format;
use itertools::Itertools;
use rayon::prelude::*;

use super::{Query, denies};
use crate::types::{Passage, normalise, tokens};

/// Evidence of this many tokens or fewer turns up in unrelated passages by chance.
const SHORT: usize = 5;
/// How many of a piece's hyphens are tried as the ends of lines.
const MAX_HYPHENS: usize = 8;
/// The HTML that may stand in the middle of a sentence.
const INLINE: [&str; 12] =
    ["a", "b", "br", "code", "em", "i", "kbd", "span", "strong", "sub", "sup", "u"];

/// A query, and its gold passages.
#[derive(Clone)]
pub(crate) struct Asked<'a> {
    pub(crate) query: &'a Query,
    /// Ascending.
    pub(crate) golds: Vec<usize>,
    /// Of its slice, from 0 to 1.
    pub(crate) shortage: f64,
}

/// Where one piece of evidence is found.
#[derive(Default)]
pub(crate) struct Found {
    pub(crate) is_short: bool,
    /// In order. Each is one passage, or those in a row that the piece runs over.
    pub(crate) holders: Vec<Range<usize>>,
    /// The passages that hold it only to deny it.
    pub(crate) deniers: Vec<usize>,
}

/// Looks for `pieces` among `passages`, whose [`tokens`] are given beside them.
///
/// A PDF does not say whether a hyphen at the end of a line belongs to its word. So a piece that nothing
/// holds is tried there again without each of its hyphens.
pub(crate) fn find_evidence<'a>(
    passages: &[&Passage],
    tokenised: &[String],
    pieces: impl Iterator<Item = &'a String>,
) -> HashMap<&'a str, Found> {
    let mut found = find_exactly(passages, tokenised, pieces);
    let is_pdf = |passage: &Passage| {
        passage.section.is_some() && Format::of(&*passage.file) == Some(Format::Pdf)
    };
    let variants = |piece: &'a str| {
        let is_inner = move |&(at, _): &(usize, &str)| piece[..at].ends_with(char::is_alphabetic);
        piece
            .match_indices('-')
            .filter(is_inner)
            .take(MAX_HYPHENS)
            .map(move |(at, _)| (piece, [&piece[..at], &piece[at + 1..]].concat()))
    };
    let variants = found
        .iter()
        .filter(|own| own.1.holders.is_empty())
        .flat_map(|own| variants(own.0))
        .collect_vec();
    if !variants.is_empty() && passages.iter().any(|own| is_pdf(own)) {
        let again = find_exactly(passages, tokenised, variants.iter().map(|own| &own.1));
        for (piece, variant) in &variants {
            let holders = &mut found.entry(piece).or_default().holders;
            holders.extend(
                again[&**variant].holders.iter().filter(|own| is_pdf(passages[own.start])).cloned(),
            );
            holders.sort_by_key(|own| own.start);
        }
    }
    found
}

fn find_exactly<'a>(
    passages: &[&Passage],
    tokenised: &[String],
    pieces: impl Iterator<Item = &'a String>,
) -> HashMap<&'a str, Found> {
    let pieces = pieces.map(String::as_str).unique().collect_vec();
    let mut keyed: Vec<(String, &str)> =
        pieces.par_iter().map(|&own| (tokens(&unmarked(own)), own)).collect();
    keyed.par_sort_unstable();
    let finder = Finder::new(keyed.iter().map(|(key, _)| key.as_str()).collect());

    let numbers = Vec::from_iter(0..passages.len());
    let runs = numbers.par_chunk_by(|&a, &b| runs_on(passages[a], passages[b]));
    let search = |run: &[usize]| {
        let mut hits =
            finder.in_lines(run[0], run.iter().map(|&own| body(passages[own], &tokenised[own])));
        let texts = || run.iter().map(|&own| &*passages[own].normalised);
        if texts().any(|text| text.contains("](") || text.contains('<')) {
            let plain = texts().map(|own| tokens(&unmarked(own))).collect_vec();
            let bodies = run.iter().zip(&plain).map(|(&own, plain)| body(passages[own], plain));
            hits.extend(finder.in_lines(run[0], bodies));
        }
        hits.sort_unstable_by_key(|(piece, lines)| (lines.start, lines.end, *piece));
        hits.dedup();
        let judged = hits.into_iter().map(|(piece, lines)| {
            let text = passages[lines.clone()].iter().map(|own| &*own.normalised).join(" ");
            (piece, lines, denies(&text, finder.keys[piece]))
        });
        judged.collect_vec()
    };
    let is_short = |key: &str| key.split_ascii_whitespace().count() <= SHORT;
    let new = |(key, _): &(String, _)| Found { is_short: is_short(key), ..Found::default() };
    let mut found = keyed.iter().map(new).collect_vec();
    for (piece, lines, is_denied) in runs.flat_map_iter(search).collect::<Vec<_>>() {
        match is_denied {
            true => found[piece].deniers.extend(lines),
            false => found[piece].holders.push(lines),
        }
    }
    keyed.iter().map(|&(_, piece)| piece).zip(found).collect()
}

/// Whether `b` goes on where `a` ends: both are cut from one document, or are a text file's lines.
fn runs_on(a: &Passage, b: &Passage) -> bool {
    let is_next_line = || a.line + 1 == b.line && !files::is_record_file(&*a.file);
    a.client == b.client
        && a.file == b.file
        && !a.is_private()
        && (a.section.is_some() || is_next_line())
}

/// A passage's tokens without those of a heading that it only repeats.
fn body<'t>(passage: &Passage, tokenised: &'t str) -> &'t str {
    let heading = passage.title.as_ref().filter(|_| passage.section.is_some());
    let rest = heading.and_then(|own| tokenised.strip_prefix(tokens(&normalise(own)).trim_end()));
    rest.filter(|rest| rest.starts_with(' ')).unwrap_or(tokenised)
}

/// Without the targets of Markdown's links, and without inline tags.
fn unmarked(text: &str) -> String {
    let without = |text: &str, [open, close]: [&str; 2], is_markup: &dyn Fn(&str) -> bool| {
        let mut parts = text.split(open);
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |kept, part| match part.split_once(close) {
            Some((inner, rest)) if is_markup(inner) => kept + " " + rest,
            _ => kept + open + part,
        })
    };
    let is_inline = |tag: &str| {
        tag.trim_matches('/').split(' ').next().is_some_and(|name| INLINE.contains(&name))
    };
    without(&without(text, ["](", ")"], &|_| true), ["<", ">"], &is_inline)
}

/// Finds many strings of tokens at once, by bisection, so that it needs no memory beyond their own.
struct Finder<'a> {
    /// Sorted.
    keys: Vec<&'a str>,
    /// For each key, the last before it with which it starts.
    parents: Vec<Option<usize>>,
    /// The first two tokens of each, or its only one.
    openings: HashSet<&'a str>,
}

impl<'a> Finder<'a> {
    fn new(keys: Vec<&'a str>) -> Self {
        let openings = keys.iter().filter_map(|key| openings(key).last()).collect();
        let mut finder = Self { keys, parents: Vec::new(), openings };
        for number in 0..finder.keys.len() {
            let parent = finder.prefixes(finder.keys[number], number).next();
            finder.parents.push(parent);
        }
        finder
    }

    /// The keys with which `text` starts, given how many sort at or before it.
    fn prefixes(&self, text: &str, before: usize) -> impl Iterator<Item = usize> {
        let chain = std::iter::successors(before.checked_sub(1), |&key| self.parents[key]);
        chain.filter(move |&key| self.keys[key].len() > 1 && text.starts_with(self.keys[key]))
    }

    /// Each key in the joined `lines`, with the lines that it touches. Those are numbered from `first`.
    fn in_lines<'t>(
        &self,
        first: usize,
        lines: impl Iterator<Item = &'t str>,
    ) -> Vec<(usize, Range<usize>)> {
        let (mut text, mut starts, mut hits) = (" ".to_owned(), Vec::new(), Vec::new());
        for line in lines {
            starts.push(text.len());
            text += &line[1..];
        }
        let line_of = |at: usize| first + starts.partition_point(|&start| start <= at) - 1;
        for (at, rest) in text.match_indices(' ').map(|(at, _)| (at, &text[at..])) {
            if openings(rest).any(|opening| self.openings.contains(opening)) {
                for key in self.prefixes(rest, self.keys.partition_point(|&key| key <= rest)) {
                    hits.push((key, line_of(at + 1)..line_of(at + self.keys[key].len() - 1) + 1));
                }
            }
        }
        hits
    }
}

/// The first token of `text`, and its first two.
fn openings(text: &str) -> impl Iterator<Item = &str> {
    let spaces = text.bytes().enumerate().filter(|&(_, byte)| byte == b' ');
    spaces.skip(1).take(2).map(|(at, _)| &text[..at])
}

/// Pairs each query with its `golds`, and with the shortage of its slice.
///
/// A shortage is how far a slice's count of gold passages falls below the mean over slices, as a share
/// of that mean. It counts passages and not sellers, so no split or padding changes it. A slice that
/// names no evidence is not short of any.
pub(crate) fn with_golds(
    queries: &[Query],
    golds: impl Fn(&Query) -> Vec<usize> + Sync,
) -> Vec<Asked<'_>> {
    let ask = |query| Asked { query, golds: golds(query), shortage: 0.0 };
    let mut asked: Vec<Asked> = queries.par_iter().map(ask).collect();
    let mut slices: HashMap<_, BTreeSet<usize>> = HashMap::new();
    for Asked { query, golds, .. } in &asked {
        if query.slice.is_some() && !query.evidence.is_empty() {
            slices.entry(&query.slice).or_default().extend(golds);
        }
    }
    let all: usize = slices.values().map(BTreeSet::len).sum();
    let mean = all.max(1) as f64 / slices.len() as f64;
    let short = |golds: &BTreeSet<usize>| (1.0 - golds.len() as f64 / mean).max(0.0);
    asked.iter_mut().for_each(|one| one.shortage = slices.get(&one.query.slice).map_or(0.0, short));
    asked
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_in_a_pdf_may_a_hyphen_be_lost() {
        let cut = |file: &str| Passage {
            section: Some("".into()),
            ..Passage::read("A well-known tradeoff.", &file.into(), 1).unwrap()
        };
        let (passages, piece) = ([cut("a.md"), cut("b.pdf")], "well-known trade-off".to_owned());
        let tokenised = passages.each_ref().map(|own| tokens(&own.normalised));
        let found = find_evidence(&passages.each_ref(), &tokenised, [&piece].into_iter());
        assert_eq!(found[&*piece].holders.iter().cloned().flatten().collect_vec(), [1]);
    }

    proptest! {
        #[test]
        fn bisection_agrees_with_a_plain_search(
            texts in vec("[aé]{1,2}( [aé]{1,2}){0,5}", 0..6),
            pieces in vec("[aé]{1,2}(,? [aé]{1,2}){0,3}|!", 1..12),
        ) {
            let passages = texts.iter().map(|text| Passage::read(text, &"a.txt".into(), 1).unwrap()).collect_vec();
            let tokenised = texts.iter().map(|text| tokens(text)).collect_vec();
            let found = find_evidence(&passages.iter().collect_vec(), &tokenised, pieces.iter());
            for piece in &pieces {
                let holders = tokenised.iter().positions(|text| piece != "!" && text.contains(&tokens(piece)));
                prop_assert_eq!(&found[piece.as_str()].holders, &holders.map(|own| own..own + 1).collect_vec());
            }
        }
    }
}
