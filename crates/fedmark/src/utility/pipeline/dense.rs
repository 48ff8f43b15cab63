//! Ranking by an embedder's vectors, alone or fused with BM25.

use std::collections::HashMap;

use core_compute::Device;
use itertools::Itertools;
use lm::Embedder;
use rayon::prelude::*;

use super::{Features, dot};
use crate::contract::{Ranking, RetrieverKind};
use crate::retrieval::{Bm25, Index, Retriever, Search};
use crate::system::say;
use crate::types::Result;

/// The constant of reciprocal rank fusion (Cormack et al., 2009), and how many of each side's best are fused.
const DAMPING: f64 = 60.0;
const FUSED: usize = 1000;
/// So many passages are embedded between two looks at whether the round was interrupted.
const BATCH: usize = 256;

pub(crate) struct Dense {
    features: Features,
    retriever: RetrieverKind,
}

impl Dense {
    pub(crate) fn load(Ranking { retriever, embedder }: &Ranking, device: &Device) -> Result<Self> {
        let embedder = Embedder::open_sentence_transformer(embedder, device, say)?;
        Ok(Self { features: Features::new(Some(embedder)), retriever: *retriever })
    }
}

impl Retriever for Dense {
    fn index<'a>(&self, search: &Search<'a>) -> Result<Index<'a>> {
        self.features.rank(search, self.retriever)
    }
}

impl Features {
    /// Alone, a passage is retrieved if its cosine is above zero.
    pub(super) fn rank<'a>(
        &self,
        search: &Search<'a>,
        retriever: RetrieverKind,
    ) -> Result<Index<'a>> {
        let embed = |texts: &[&str], roles: &[&str]| {
            let prompt = roles
                .iter()
                .find_map(|role| self.embedder.as_ref()?.prompt(role))
                .unwrap_or_default();
            let batch = |texts: &[&str]| {
                let texts = texts.iter().map(|text| format!("{prompt}{text}")).collect_vec();
                search.stop.check().and_then(|()| self.of(texts.iter().map(String::as_str)))
            };
            texts.chunks(BATCH).map(batch).flatten_ok().collect::<Result<Vec<_>>>()
        };
        let passages = embed(
            &search.passages.iter().map(|own| own.text()).collect_vec(),
            &["document", "passage"],
        )?;
        let queries: HashMap<_, _> =
            search.normalised.iter().cloned().zip(embed(&search.queries, &["query"])?).collect();
        let dense = Index::scored(passages.len(), move |query, first, scores| {
            let Some(query) = queries.get(query) else { return };
            let both = scores.iter_mut().zip(&passages[first..]);
            both.for_each(|(score, passage)| *score = dot(passage, query).max(0.0).into());
        });
        if retriever != RetrieverKind::Hybrid {
            return Ok(dense);
        }
        let sides = [Bm25.index(search)?, dense];
        let both = |query: &String| {
            fused(sides.each_ref().map(|side| side.top(query, FUSED, &mut Vec::new())))
        };
        Index::new(search, search.normalised.par_iter().map(both).collect())
    }
}

/// By the sum of 1 / (60 + rank). Ties go to the earlier passage.
fn fused(rankings: [Vec<usize>; 2]) -> Vec<usize> {
    let ranked = rankings.into_iter().flat_map(|ranking| ranking.into_iter().zip(1..));
    let scores = ranked
        .map(|(passage, rank)| (passage, 1.0 / (DAMPING + f64::from(rank))))
        .into_grouping_map()
        .sum();
    scores
        .into_iter()
        .sorted_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)))
        .map(|own| own.0)
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_passage_that_both_sides_find_passes_those_that_one_does() {
        assert_eq!(super::fused([vec![7, 3, 9], vec![5, 8, 9]]), [9, 5, 7, 3, 8]);
    }
}
