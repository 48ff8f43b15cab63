//! Changes to the distribution that a token is drawn from, as chat APIs offer them.

use std::collections::BTreeMap;

/// By default, a token is drawn from the model's own distribution. A loss knows nothing of any other,
/// so do not train on samples that were drawn with a cut, a penalty or a bias.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Sampling {
    /// Only so many of the likeliest tokens are kept.
    pub top_k: Option<usize>,
    /// Only the fewest likeliest tokens that hold this share of the probability are kept.
    pub top_p: Option<f32>,
    /// Only tokens with at least this share of the likeliest one's probability are kept.
    pub min_p: Option<f32>,
    /// Taken from the logit of each token that the reply has.
    pub presence_penalty: f32,
    /// Taken from it again for each time that the reply has it.
    pub frequency_penalty: f32,
    /// Added to these tokens' logits.
    pub logit_bias: BTreeMap<u32, f32>,
    /// Each target records so many [`alternatives`](crate::Target::alternatives). This changes no draw.
    pub alternatives: Option<usize>,
}

impl Sampling {
    /// Applies the biases and penalties. `place` says which of `logits` is a token's, if any is.
    pub(super) fn bias(
        &self,
        logits: &mut [f32],
        reply: &[u32],
        place: impl Fn(u32) -> Option<usize>,
    ) {
        let mut changes = self.logit_bias.clone();
        if self.presence_penalty != 0.0 || self.frequency_penalty != 0.0 {
            let mut tokens = reply.to_vec();
            tokens.sort_unstable();
            for same in tokens.chunk_by(u32::eq) {
                *changes.entry(same[0]).or_default() -=
                    self.presence_penalty + self.frequency_penalty * same.len() as f32;
            }
        }
        for (token, change) in changes {
            place(token).inspect(|&place| logits[place] += change);
        }
    }

    /// Hides the options that `top_k`, then `top_p` and `min_p` leave out. Equal ones share a fate.
    pub(super) fn cut(&self, logits: &mut [f32], temperature: f32) {
        let Self { top_k, top_p, min_p, .. } = *self;
        if top_k.is_none() && top_p.is_none() && min_p.is_none() {
            return;
        }
        let peak = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let weight = |logit: f32| f64::from(((logit - peak) / temperature).exp());
        let last = top_k.and_then(|count| likeliest(logits, count).pop());
        let mut least = last.map_or(f32::NEG_INFINITY, |place| logits[place]);
        if let Some(share) = top_p.map(f64::from) {
            let mut kept = Vec::from_iter(logits.iter().copied().filter(|&logit| logit >= least));
            let mut wanted = share * kept.iter().copied().map(weight).sum::<f64>();
            // All the options below this together hold less than is cut, so they need no sorting.
            let floor = peak + temperature * ((1.0 - share) / kept.len() as f64).ln() as f32;
            kept.retain(|&logit| logit >= floor);
            kept.sort_unstable_by(|a, b| b.total_cmp(a));
            for logit in kept {
                (least, wanted) = (logit, wanted - weight(logit));
                if wanted <= 0.0 {
                    break;
                }
            }
        }
        least = min_p.map_or(least, |share| least.max(peak + temperature * share.ln()));
        logits
            .iter_mut()
            .filter(|logit| **logit < least)
            .for_each(|logit| *logit = f32::NEG_INFINITY);
    }
}

/// The places of the `count` largest logits, from the largest down.
pub(super) fn likeliest(logits: &[f32], count: usize) -> Vec<usize> {
    let mut places = Vec::from_iter(0..logits.len());
    let order = |&a: &usize, &b: &usize| logits[b].total_cmp(&logits[a]).then(a.cmp(&b));
    if count < places.len() {
        places.select_nth_unstable_by(count, order);
        places.truncate(count);
    }
    places.sort_unstable_by(order);
    places
}

/// What is taken from a logit to give its log-probability.
pub(super) fn log_sum_exp(logits: &[f32]) -> f32 {
    let peak = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    peak + logits.iter().map(|logit| f64::from((logit - peak).exp())).sum::<f64>().ln() as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cut_keeps_the_likeliest_options() {
        let cuts = |top_k, top_p, min_p| Sampling { top_k, top_p, min_p, ..Sampling::default() };
        for (sampling, temperature, expected) in [
            (cuts(Some(3), None, None), 1.0, vec![0, 1, 3]),
            (cuts(None, Some(0.0), None), 1.0, vec![1]),
            (cuts(None, Some(0.79), None), 1.0, vec![1, 3]),
            (cuts(None, Some(0.81), None), 1.0, vec![0, 1, 3]),
            (cuts(None, Some(0.81), None), 0.5, vec![1, 3]),
            (cuts(Some(2), Some(0.6), None), 1.0, vec![1]),
            (cuts(None, None, Some(0.29)), 1.0, vec![0, 1, 3]),
            (cuts(Some(9), Some(1.0), Some(0.0)), 1.0, vec![0, 1, 2, 3]),
        ] {
            let mut logits = [0.15, 0.5, 0.05, 0.3].map(f32::ln);
            sampling.cut(&mut logits, temperature);
            let kept = Vec::from_iter((0..4).filter(|&place| logits[place].is_finite()));
            assert_eq!(kept, expected, "{sampling:?}");
        }
    }

    #[test]
    fn penalties_count_the_reply_s_tokens() {
        let (logit_bias, mut logits) = ([(0, 4.0), (9, 1.0)].into(), [0.0; 3]);
        Sampling {
            presence_penalty: 1.0,
            frequency_penalty: 0.25,
            logit_bias,
            ..Sampling::default()
        }
        .bias(&mut logits, &[1, 0, 1], |token| (token < 3).then_some(token as usize));
        assert_eq!(logits, [2.75, -1.5, 0.0]);
    }
}
