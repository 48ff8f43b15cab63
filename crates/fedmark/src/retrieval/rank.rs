//! From scores to ranks. A score of zero is not retrieved, and ties go to the earlier passage.

use std::cmp::Ordering;

use super::{Asked, Index, Ranks};

/// Passages are scored in blocks of this many, so that a query can stop once its gold is too deep.
const BLOCK: usize = 2048;
/// How many ranks are looked at for all queries together, and the fewest for one.
const RANKS: usize = 10_000_000;
const LEAST_DEPTH: usize = 1000;

/// The rank below which gold counts as not retrieved. At rank r it could add only k / r of its query.
pub(crate) fn depth(queries: usize) -> usize {
    (RANKS / queries.max(1)).max(LEAST_DEPTH)
}

impl Index<'_> {
    /// The passages down to the last gold one within `depth`, each with whether it is gold.
    ///
    /// The order between one gold passage and the next changes no coalition's utility, so those
    /// passages are left unsorted, and the time is at most linear in the corpus.
    pub(crate) fn down_to_gold(&self, asked: &Asked, depth: usize) -> Vec<(usize, bool)> {
        let query = &asked.query.query;
        let Ranks::Scored(score) = &self.ranks else {
            let listed = self.listed(query).into_iter().flatten().take(depth);
            let mut ranked =
                Vec::from_iter(listed.map(|own| (*own, asked.golds.binary_search(own).is_ok())));
            ranked.truncate(ranked.iter().rposition(|own| own.1).map_or(0, |last| last + 1));
            return ranked;
        };
        let scored = |&gold: &usize| {
            let mut own = [0.0];
            score(query, gold, &mut own);
            (own[0] > 0.0).then_some((own[0], gold))
        };
        let mut golds = Vec::from_iter(asked.golds.iter().filter_map(scored));
        golds.sort_by(|&a, &b| by_rank(a, b));

        let mut above = vec![Vec::new(); golds.len()];
        for first in (0..self.passages).step_by(BLOCK) {
            let Some(&(floor, _)) = golds.last() else { break };
            let mut scores = vec![0.0; BLOCK.min(self.passages - first)];
            score(query, first, &mut scores);
            for own in scores.iter().copied().zip(first..).filter(|own| own.0 >= floor) {
                let place = golds.partition_point(|&gold| by_rank(gold, own).is_lt());
                if golds.get(place).is_some_and(|&gold| gold != own) {
                    above[place].push((own.1, false));
                }
            }
            let mut rank = 0;
            golds.truncate(
                above
                    .iter()
                    .take_while(|above| {
                        rank += above.len() + 1;
                        rank <= depth
                    })
                    .count(),
            );
            above.truncate(golds.len());
        }
        above.iter_mut().zip(golds).for_each(|(above, (_, gold))| above.push((gold, true)));
        above.concat()
    }

    /// The query's candidates, if an outside ranking lists them.
    pub(crate) fn listed(&self, query: &str) -> Option<&[usize]> {
        let Ranks::Listed(lists) = &self.ranks else { return None };
        Some(lists.get(query).map_or(&[], Vec::as_slice))
    }

    /// Every passage that is retrieved at all, the best first.
    pub(crate) fn ranked(&self, query: &str) -> Vec<usize> {
        self.top(query, usize::MAX, &mut Vec::new())
    }

    /// The best `k` passages, the best first. `scores` gets every passage's, unless they are listed.
    pub(crate) fn top(&self, query: &str, k: usize, scores: &mut Vec<f64>) -> Vec<usize> {
        let Ranks::Scored(score) = &self.ranks else {
            return self.listed(query).into_iter().flatten().copied().take(k).collect();
        };
        scores.clear();
        scores.resize(self.passages, 0.0);
        score(query, 0, scores);
        let mut found = Vec::from_iter(scores.iter().copied().zip(0..).filter(|own| own.0 > 0.0));
        if found.len() > k {
            found.select_nth_unstable_by(k, |&a, &b| by_rank(a, b));
            found.truncate(k);
        }
        found.sort_unstable_by(|&a, &b| by_rank(a, b));
        // Collected anew, since `found` has room for the whole corpus.
        found.iter().map(|own| own.1).collect()
    }
}

/// Of scores with their passages' numbers.
fn by_rank(a: (f64, usize), b: (f64, usize)) -> Ordering {
    b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;
    use crate::retrieval::{InvertedIndex, Query};

    proptest! {
        #[test]
        fn ranks_agree_with_a_full_sort(
            texts in vec("[abc]( [abc]){0,2}", 8), golds in btree_set(0..8_usize, 0..4),
            k in 1..9_usize, depth in 1..9_usize, spread in prop_oneof![Just(1), Just(BLOCK / 3)],
        ) {
            // Blank passages between them carry the eight over several blocks.
            let texts = Vec::from_iter((0..8 * spread).map(|p| if p % spread == 0 { &*texts[p / spread] } else { "" }));
            let golds = Vec::from_iter(golds.iter().map(|gold| gold * spread));
            let (index, mut scores) = (std::sync::Arc::new(InvertedIndex::new(&texts, |_| None)).ranker(), Vec::new());
            let top = index.top("a b", k, &mut scores);
            let mut sorted: Vec<usize> = (0..texts.len()).filter(|&p| scores[p] > 0.0).collect();
            sorted.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            prop_assert!(top.capacity() <= k);
            prop_assert_eq!(&index.ranked("a b"), &sorted);
            prop_assert_eq!(&top[..], &sorted[..k.min(sorted.len())]);

            let query = &Query { query: "a b".into(), ..Query::default() };
            let ranked = index.down_to_gold(&Asked { query, golds: golds.clone(), shortage: 0.0 }, depth);
            sorted.truncate(depth);
            prop_assert_eq!(ranked.len(), sorted.iter().rposition(|p| golds.contains(p)).map_or(0, |r| r + 1));
            for (rank, _) in ranked.iter().enumerate().filter(|(_, (_, gold))| *gold) {
                prop_assert!(ranked[rank].0 == sorted[rank] && golds.contains(&sorted[rank]));
                prop_assert!(ranked[..rank].iter().all(|(p, _)| sorted[..rank].contains(p)));
            }
        }
    }
}
