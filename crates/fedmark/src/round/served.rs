//! How well the task is done with all sellers, and with those that are served.

use std::collections::BTreeMap;

use super::{Corpus, Task};
use crate::retrieval::Asked;
use crate::settlement::{Counts, Quality, Slice, Usage, Utilities};
use crate::types::Result;

/// Each query's, with all sellers and with those served, unless it is left out.
type Scores = Vec<Option<[f64; 2]>>;

/// What a utility reports once it is told who is served.
#[derive(Default)]
pub(crate) struct Served {
    pub(crate) quality: Quality,
    pub(crate) test: Option<Quality>,
    pub(crate) utility: Option<Utilities>,
    pub(crate) slices: Vec<Slice>,
    pub(crate) calls: usize,
    pub(crate) usage: Option<Usage>,
    pub(crate) warnings: Vec<String>,
}

impl Served {
    pub(crate) fn new(asked: &[Asked], scores: &[[f64; 2]], without_evidence: usize) -> Self {
        let weights = asked.iter().map(|asked| asked.query.weight()).chain(std::iter::repeat(1.0));
        let [all, selected] = means(weights.zip(scores.iter().copied()));
        let is_unsold = |asked: &&Asked| asked.golds.is_empty() && !asked.query.evidence.is_empty();
        let (used, unsold) = (scores.len(), asked.iter().filter(is_unsold).count());
        let queries = Counts { used, unsold, without_evidence, ..Counts::default() };
        let quality = Quality { all, selected, queries };
        Self { quality, slices: slices(asked, scores), ..Self::default() }
    }
}

impl Corpus<'_> {
    /// For a utility that scores each query alone, as [`Served::new`] takes the scores.
    pub(crate) fn served(&self, score: impl Fn(&[Asked]) -> Result<Scores>) -> Result<Served> {
        let Task { queries, test, log, .. } = &*self.round.task;
        let of = |asked: &[Asked], without_evidence: usize| {
            let scored = asked
                .iter()
                .zip(score(asked)?)
                .filter_map(|(own, score)| Some((own.clone(), score?)));
            let (asked, scores): (Vec<_>, Vec<_>) = scored.unzip();
            Result::<_>::Ok(Served::new(&asked, &scores, without_evidence))
        };
        let mut served = of(&self.asked, queries.without_evidence)?;
        served.quality.queries.shallow = self.shallow();
        served.quality.queries.sampled_from =
            log.as_ref().filter(|log| log.is_sampled).map(|log| log.queries);
        if let Some(test) = test {
            let quality = of(&self.ask(&test.used), test.without_evidence)?.quality;
            served.test = (quality.queries.used > 0).then_some(quality);
        }
        Ok(served)
    }

    /// How many queries' exported candidates end too soon for their values to be exact: above a piece
    /// of their evidence, or, where answers are graded, above `answers.depth`.
    pub(super) fn shallow(&self) -> usize {
        let is_shallow = |Asked { query, golds, .. }: &&Asked| match self.round.contract.grading() {
            Some(grading) => self.index.ranked(&query.query).len() < grading.depth,
            None => golds.len() < query.evidence.len(),
        };
        let is_exported = self.round.task.candidates.is_some();
        if is_exported { self.asked.iter().filter(is_shallow).count() } else { 0 }
    }
}

fn slices(asked: &[Asked], scores: &[[f64; 2]]) -> Vec<Slice> {
    let mut slices: BTreeMap<&String, (f64, Vec<_>)> = BTreeMap::new();
    for (Asked { query, shortage, .. }, &score) in asked.iter().zip(scores) {
        if let Some(name) = &query.slice {
            slices.entry(name).or_insert((*shortage, Vec::new())).1.push((query.weight(), score));
        }
    }
    let is_weighted = asked.iter().any(|asked| asked.query.weight.is_some());
    let whole: f64 = asked.iter().map(|asked| asked.query.weight()).sum();
    let slice = |(name, (shortage, scores)): (&String, (f64, Vec<(f64, _)>))| {
        let weight = is_weighted.then(|| scores.iter().map(|(w, _)| w).sum::<f64>() / whole);
        let (queries, [all, selected]) = (scores.len(), means(scores.into_iter()));
        Slice { name: name.clone(), queries, weight, shortage, all, selected }
    };
    slices.into_iter().map(slice).collect()
}

/// Of each side, by the weights.
pub(crate) fn means<const N: usize>(scores: impl Iterator<Item = (f64, [f64; N])>) -> [f64; N] {
    let (weight, sums) = scores.fold((0.0, [0.0; N]), |(whole, sums), (weight, scores)| {
        (whole + weight, std::array::from_fn(|side| sums[side] + weight * scores[side]))
    });
    sums.map(|sum| sum / weight)
}
