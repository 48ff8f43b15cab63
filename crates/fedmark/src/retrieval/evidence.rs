//! Gold evidence is matched by content: each piece belongs to the earliest passage that contains
//! it, so repeating it earns nothing.

use aho_corasick::{AhoCorasick, BuildError};

use super::export::Lists;
use super::{Asked, Query};

/// For each query, the passages that own its pieces of evidence. A piece that nobody sells has none.
pub(super) fn gold_passages(
    passages: &[&str],
    queries: &[Query],
) -> Result<Vec<Vec<usize>>, BuildError> {
    let pieces = AhoCorasick::new(queries.iter().flat_map(|query| &query.evidence))?;
    let mut owners = vec![None; pieces.patterns_len()];
    for (passage, text) in passages.iter().enumerate() {
        for found in pieces.find_overlapping_iter(text) {
            owners[found.pattern().as_usize()].get_or_insert(passage);
        }
    }
    let mut owners = owners.into_iter();
    Ok(queries.iter().map(|q| owners.by_ref().take(q.evidence.len()).flatten().collect()).collect())
}

/// With an export, a piece belongs to the earliest of the query's own candidates that holds it.
/// Chunks overlap, and the earliest of all may not be among them.
pub(crate) fn ask_among<'a>(passages: &[&str], lists: &Lists, query: &'a Query) -> Asked<'a> {
    let candidates = lists.get(&query.query).map_or(&[][..], Vec::as_slice);
    let owner =
        |piece: &String| candidates.iter().copied().filter(|&p| passages[p].contains(piece)).min();
    Asked { query, golds: query.evidence.iter().filter_map(owner).collect() }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_automaton_agrees_with_a_plain_search(
            passages in vec("[abé]{0,8}", 0..6),
            evidence in vec(vec("[abé]{1,3}", 1..4), 1..5),
        ) {
            let passages: Vec<&str> = passages.iter().map(String::as_str).collect();
            let earliest = |piece: &String| passages.iter().position(|text| text.contains(piece));
            let expected: Vec<Vec<usize>> =
                evidence.iter().map(|pieces| pieces.iter().filter_map(earliest).collect()).collect();
            let queries: Vec<Query> =
                evidence.into_iter().map(|evidence| Query { evidence, ..Query::default() }).collect();
            prop_assert_eq!(gold_passages(&passages, &queries).unwrap(), expected);
        }
    }
}
