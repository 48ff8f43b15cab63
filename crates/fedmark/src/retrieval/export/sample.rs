//! The requests of a log that are kept: all while few differ, and otherwise a random sample.
//!
//! Uses are still counted in the whole log. A publisher that the sample misses earns nothing, and
//! its interval has no width.

use std::collections::{BTreeMap, HashMap};

use core_compute::Seed;

use super::Request;
use crate::types::{Digest, normalise};

/// Priority sampling (Duffield, Lund and Thorup, 2007). A request's priority is its weight over a uniform
/// number, and the highest are kept. So a larger sample holds every smaller one, and with equal weights it
/// is a simple random sample.
pub(super) struct Sample {
    most: usize,
    seed: Seed,
    count: u64,
    /// The distinct requests, each with its number and the sum of its weights, until there are too many.
    distinct: Option<HashMap<Digest, (u64, Request)>>,
    /// By priority, whose bits sort as it does, and number.
    drawn: BTreeMap<(u64, u64), Request>,
}

impl Sample {
    pub(super) fn new(most: usize, seed: u64) -> Self {
        Self {
            most,
            seed: Seed::new(seed).named("log"),
            count: 0,
            distinct: Some(HashMap::new()),
            drawn: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, mut request: Request) {
        (self.count, request.answer) = (self.count + 1, None);
        let uniform = ((self.seed.at(self.count).bits() >> 11) + 1) as f64 / (1_u64 << 53) as f64;
        let key = ((request.weight.unwrap_or(1.0) / uniform).to_bits(), self.count);
        let is_full = self.drawn.len() > self.most;
        if self.most < usize::MAX && (!is_full || self.drawn.keys().next() < Some(&key)) {
            self.drawn.insert(key, request.clone());
            is_full.then(|| self.drawn.pop_first());
        }
        if let Some(distinct) = &mut self.distinct {
            let contexts = Vec::from_iter(
                request
                    .contexts
                    .iter()
                    .map(|own| (&own.client, &own.source, &own.title, &own.text)),
            );
            let key = Digest::of("request", &(normalise(&request.query), &request.slice, contexts));
            let weight = request.weight.unwrap_or(1.0);
            let add = |(_, known): &mut (_, Request)| {
                known.weight = Some(known.weight.unwrap_or(1.0) + weight)
            };
            distinct.entry(key).and_modify(add).or_insert((self.count, request));
        }
        self.distinct.take_if(|distinct| distinct.len() > self.most);
    }

    /// At most `size` requests in the log's order, and whether they are a sample. The weights of a sample
    /// are unbiased: each is raised to the highest priority that was not kept.
    pub(super) fn finish(mut self, size: usize) -> (Vec<Request>, bool) {
        let distinct = self.distinct.filter(|distinct| distinct.len() <= size);
        let (is_sample, mut floor) = (distinct.is_none(), 0.0);
        while self.drawn.len() > size.min(self.most) {
            floor =
                self.drawn.pop_first().map_or(floor, |((priority, _), _)| f64::from_bits(priority));
        }
        let raised = |((_, number), own): (_, Request)| {
            (number, Request { weight: Some(own.weight.unwrap_or(1.0).max(floor)), ..own })
        };
        let kept: BTreeMap<u64, Request> = match distinct {
            Some(distinct) => distinct.into_values().collect(),
            None => self.drawn.into_iter().map(raised).collect(),
        };
        (kept.into_values().collect(), is_sample)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 300 requests, of which the first 30 weigh 10.
    fn drawn(seed: u64, most: usize, size: usize) -> (Vec<Request>, bool) {
        let mut sample = Sample::new(most, seed);
        for line in 0..300 {
            sample.add(Request {
                line,
                query: line.to_string(),
                weight: (line < 30).then_some(10.0),
                ..Request::default()
            });
        }
        sample.finish(size)
    }

    #[test]
    fn a_sample_weighs_each_part_of_the_log_without_bias() {
        let light = |seed| {
            drawn(seed, 50, 40)
                .0
                .iter()
                .filter(|own| own.line >= 30)
                .filter_map(|own| own.weight)
                .sum::<f64>()
        };
        // One estimate has an error of about 58, so the mean of 400 has one of 3.
        assert!(((0..400).map(light).sum::<f64>() / 400.0 - 270.0).abs() < 9.0);
    }

    #[test]
    fn a_larger_sample_holds_a_smaller_one_and_a_short_log_is_kept_whole() {
        let [(small, _), (large, is_sample)] = [20, 50].map(|size| drawn(1, size, size));
        assert!(
            is_sample
                && large.len() == 50
                && small.iter().all(|own| large.iter().any(|other| other.line == own.line))
        );
        assert!(matches!(drawn(1, 300, 300), (all, false) if all.len() == 300));
    }
}
