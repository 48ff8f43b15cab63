//! Slices of the queries, and how short each is of passages.

use std::collections::{BTreeMap, BTreeSet};

use super::settle::means;
use crate::retrieval::Asked;
use crate::settlement::Slice;

/// The numbers of the queries in each named slice, and its shortage.
pub(super) struct Slices<'a>(BTreeMap<&'a str, (Vec<usize>, f64)>);

impl<'a> Slices<'a> {
    /// A shortage is how far a slice's count of gold passages falls below the mean over slices, as
    /// a share of that mean. It counts passages and not sellers, so no split or padding changes it.
    /// A slice that names no evidence is not short of any.
    pub(super) fn new(asked: &[Asked<'a>]) -> Self {
        let mut slices: BTreeMap<&str, (Vec<usize>, BTreeSet<usize>)> = BTreeMap::new();
        for (number, Asked { query, golds }) in asked.iter().enumerate() {
            if let Some(name) = &query.slice {
                let (queries, supply) = slices.entry(name).or_default();
                queries.push(number);
                supply.extend(golds);
            }
        }
        let total: usize = slices.values().map(|(_, supply)| supply.len()).sum();
        let needs =
            |queries: &[usize]| queries.iter().any(|&q| !asked[q].query.evidence.is_empty());
        let needy = slices.values().filter(|(queries, _)| needs(queries)).count();
        let mean = total.max(1) as f64 / needy as f64;
        let slice = |(name, (queries, golds)): (_, (Vec<usize>, BTreeSet<usize>))| {
            let shortage = (1.0 - golds.len() as f64 / mean).max(0.0);
            let shortage = if needs(&queries) { shortage } else { 0.0 };
            (name, (queries, shortage))
        };
        Self(slices.into_iter().map(slice).collect())
    }

    pub(super) fn shortage(&self, asked: &Asked) -> f64 {
        asked.query.slice.as_ref().map_or(0.0, |name| self.0[name.as_str()].1)
    }

    /// `scores` has each query's with all sellers, and with those served.
    pub(super) fn coverage(&self, asked: &[Asked], scores: &[[f64; 2]]) -> Vec<Slice> {
        let weight = |query: &usize| asked[*query].query.weight();
        let is_weighted = asked.iter().any(|it| it.query.weight.is_some());
        let whole: f64 = asked.iter().map(|it| it.query.weight()).sum();
        let slice = |(name, (queries, shortage)): (&&str, &(Vec<usize>, f64))| {
            let [all, selected] =
                means(queries.iter().map(|query| (weight(query), scores[*query])));
            Slice {
                name: name.to_string(),
                queries: queries.len(),
                weight: is_weighted.then(|| queries.iter().map(weight).sum::<f64>() / whole),
                shortage: *shortage,
                all,
                selected,
            }
        };
        self.0.iter().map(slice).collect()
    }
}
