//! Dense retrieval: the cosine of unit vectors, where it is above zero.

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) type Vector = Arc<[f32]>;

/// Each passage's vector, and that of every query that will be asked.
pub(crate) struct Dense {
    pub(crate) passages: Vec<Vector>,
    pub(crate) queries: HashMap<String, Vector>,
}

impl Dense {
    pub(super) fn score(&self, query: &str, scores: &mut Vec<f64>) {
        let query = &self.queries[query];
        scores.extend(self.passages.iter().map(|passage| f64::from(dot(passage, query).max(0.0))));
    }
}

/// In eight running sums, which the compiler may vectorise without changing the result.
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}
