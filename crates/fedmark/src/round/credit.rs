//! From each query's values to each client's, with the error of having only a sample of queries.

use std::collections::BTreeMap;

use crate::retrieval::Asked;
use crate::settlement::PassageValue;

/// What one client adds, as a weighted mean over the queries.
#[derive(Clone, Debug, Default)]
pub(crate) struct Credit {
    /// With each layer valued after those before it. This is what is paid for.
    pub(crate) ordered: f64,
    /// The plain Shapley value, where it costs no further calls.
    pub(crate) unordered: Option<f64>,
    /// The standard error of `ordered` on these queries, which is 0 unless coalitions are sampled.
    pub(crate) sampling: f64,
    /// Of `ordered`, if the queries are a sample.
    pub(crate) std_error: f64,
    /// `ordered`, with each query weighted by the shortage of its slice.
    pub(crate) scarce: f64,
    /// The parts of `ordered` that come from named slices.
    pub(crate) slices: Vec<(String, f64)>,
    /// If its value is negative, how far it lowers the sum of the positive ones.
    pub(crate) harm: f64,
}

#[derive(Clone)]
pub(crate) struct Values {
    pub(crate) clients: Vec<Credit>,
    /// `None` if values come from whole sellers, so that no earnings can be shown.
    pub(crate) passages: Option<Vec<PassageValue>>,
}

/// What an account adds to one query.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Gain {
    pub(crate) ordered: f64,
    pub(crate) unordered: f64,
    /// Of `ordered`, from sampling coalitions.
    pub(crate) variance: f64,
}

/// Sums over some queries, for each account. Below, w is a query's weight and g a gain.
pub(crate) struct Sums<'a> {
    /// Of 1, w and w².
    queries: [f64; 3],
    /// Of wg, w × the unordered gain, wg × shortage, w²g, w²g² and w² × variance.
    accounts: Vec<[f64; 6]>,
    /// Of wg.
    slices: BTreeMap<(usize, &'a str), f64>,
}

impl<'a> Sums<'a> {
    pub(crate) fn new(accounts: usize) -> Self {
        Self { queries: [0.0; 3], accounts: vec![[0.0; 6]; accounts], slices: BTreeMap::new() }
    }

    /// Takes one query's `gains`, and leaves them zero.
    pub(crate) fn add(&mut self, &Asked { query, shortage, .. }: &Asked<'a>, gains: &mut [Gain]) {
        let w = query.weight();
        add(&mut self.queries, [1.0, w, w * w]);
        for (account, gain) in (0..).zip(gains).filter(|(_, gain)| **gain != Gain::default()) {
            let Gain { ordered, unordered, variance } = std::mem::take(gain);
            let wg = w * ordered;
            let terms = [wg, w * unordered, wg * shortage, w * wg, wg * wg, w * w * variance];
            add(&mut self.accounts[account], terms);
            if let Some(slice) = &query.slice {
                *self.slices.entry((account, slice)).or_default() += wg;
            }
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        add(&mut self.queries, other.queries);
        self.accounts.iter_mut().zip(other.accounts).for_each(|(own, other)| add(own, other));
        other.slices.into_iter().for_each(|(key, sum)| *self.slices.entry(key).or_default() += sum);
    }

    /// The sum of the weights, or 1 if there is no query.
    pub(crate) fn weight(&self) -> f64 {
        if self.queries[0] > 0.0 { self.queries[1] } else { 1.0 }
    }

    /// Of whoever has this `part` of an account.
    ///
    /// The variance over queries is a ratio estimator's, n/(n − 1) · Σ w²(g − mean)² / (Σ w)². Sampled
    /// gains bring their own noise into it, so the two errors are not added.
    pub(crate) fn credit(&self, account: usize, part: f64) -> Credit {
        let ([count, _, squares], weight) = (self.queries, self.weight());
        let [ordered, unordered, scarce, cross, square, noise] = self.accounts[account];
        let mean = ordered / weight;
        let spread = (square - 2.0 * mean * cross + mean * mean * squares).max(0.0);
        let spread = spread * count / (count - 1.0).max(1.0);
        let scaled = |sum: f64| part * (sum / weight);
        let slices = self.slices.range((account, "")..(account + 1, ""));
        Credit {
            harm: 0.0,
            ordered: scaled(ordered),
            unordered: Some(scaled(unordered)),
            sampling: scaled(noise.sqrt()),
            std_error: scaled(spread.max(noise).sqrt()),
            scarce: scaled(scarce),
            slices: slices.map(|(&(_, name), &sum)| (name.to_owned(), scaled(sum))).collect(),
        }
    }
}

fn add<const N: usize>(sums: &mut [f64; N], terms: [f64; N]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

#[cfg(test)]
mod tests {
    use core_compute::Seed;
    use rand::RngExt;

    use super::*;
    use crate::retrieval::Query;

    #[test]
    fn intervals_over_weighted_queries_cover_the_mean_of_those_to_come() {
        // Weights are 1 or 4, evenly, and gains uniform up to 1 or 1/2: the mean is 1.5 / 5.
        let queries = [1.0, 4.0].map(|weight| Query { weight: Some(weight), ..Query::default() });
        let mut random = Seed::new(1).stream();
        let covers = |_: &usize| {
            let mut sums = Sums::new(1);
            for _ in 0..200 {
                let query = &queries[random.random_range(0..2)];
                let ordered = random.random::<f64>() / query.weight().sqrt();
                let asked = Asked { query, golds: Vec::new(), shortage: 0.0 };
                sums.add(&asked, &mut [Gain { ordered, ..Gain::default() }]);
            }
            let Credit { ordered, std_error, .. } = sums.credit(0, 1.0);
            (ordered - 0.3).abs() < 1.96 * std_error
        };
        // Three standard errors either side of 95%.
        assert!((1870..=1930).contains(&(0..2000).filter(covers).count()));
    }
}
