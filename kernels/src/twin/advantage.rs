//! Advantages, a token at a time.

use crate::batch::{Episodes, Normalisation};

/// The advantages and value targets of masked GAE.
pub fn gae(episodes: &Episodes, gamma: f64, lambda: f64) -> [Vec<f64>; 2] {
    let mut walk = Walk::new(episodes);
    for span in episodes.offsets.windows(2) {
        let tokens: Vec<_> = (span[0]..span[1]).filter(|&t| episodes.mask[t]).collect();
        walk.back_over(&tokens, gamma, lambda);
    }
    [walk.advantages, walk.targets]
}

/// The advantages and value targets of bi-level GAE.
pub fn bi_level_gae(
    episodes: &Episodes,
    turn_ends: &[bool],
    gamma: f64,
    lambda: f64,
    turn_gamma: f64,
) -> [Vec<f64>; 2] {
    let mut walk = Walk::new(episodes);
    for span in episodes.offsets.windows(2) {
        let tokens: Vec<_> = (span[0]..span[1]).filter(|&t| episodes.mask[t]).collect();
        let ends: Vec<_> = tokens.iter().copied().filter(|&t| turn_ends[t]).collect();
        walk.back_over(&ends, turn_gamma, lambda);
        for end in ends {
            walk.rewards[end] = walk.targets[end];
        }
        for turn in tokens.split_inclusive(|&t| turn_ends[t]) {
            walk.back_over(turn, gamma, lambda);
        }
    }
    [walk.advantages, walk.targets]
}

/// Each return against its group.
pub fn normalise(returns: &[f32], offsets: &[usize], method: Normalisation) -> Vec<f64> {
    let mut out = Vec::new();
    for span in offsets.windows(2) {
        let group: Vec<f64> = returns[span[0]..span[1]].iter().map(|&r| r.into()).collect();
        let ((mean, variance), others) = (mean_and_variance(&group), group.len() as f64 - 1.0);
        let (std, total) = (variance.sqrt(), group.iter().sum::<f64>());
        let score = |r: f64| if std <= 1e-6 { 0.0 } else { (r - mean) / (std + 1e-6) };
        out.extend(group.iter().map(|&r| match method {
            Normalisation::Identity => r,
            Normalisation::Mean => r - mean,
            Normalisation::MeanStd => score(r),
            Normalisation::AsymClip => score(r).clamp(-1.0, 3.0),
            Normalisation::LeaveOneOut if others == 0.0 => 0.0,
            Normalisation::LeaveOneOut => r - (total - r) / others,
        }));
    }
    out
}

/// The masked-in values with mean 0 and variance 1, and 0 for the others.
pub fn whiten(values: &[f32], mask: &[bool]) -> Vec<f64> {
    let all = || values.iter().map(|&x| f64::from(x)).zip(mask.iter().copied());
    let kept: Vec<f64> = all().filter_map(|(x, on)| on.then_some(x)).collect();
    let (mean, variance) = mean_and_variance(&kept);
    all().map(|(x, on)| if on { (x - mean) / (variance + 1e-8).sqrt() } else { 0.0 }).collect()
}

fn mean_and_variance(sample: &[f64]) -> (f64, f64) {
    let n = sample.len() as f64;
    let mean = sample.iter().sum::<f64>() / n;
    let squares: f64 = sample.iter().map(|x| (x - mean).powi(2)).sum();
    (mean, if n > 1.0 { squares / (n - 1.0) } else { 0.0 })
}

struct Walk<'a> {
    rewards: Vec<f64>,
    values: &'a [f32],
    advantages: Vec<f64>,
    targets: Vec<f64>,
}

impl<'a> Walk<'a> {
    fn new(episodes: &Episodes<'a>) -> Self {
        let rewards: Vec<f64> = episodes.rewards.iter().map(|&r| r.into()).collect();
        let zeros = vec![0.0; rewards.len()];
        Self { rewards, values: episodes.values, advantages: zeros.clone(), targets: zeros }
    }

    /// `A = r + γ V⁺ - V + γ λ A⁺`, with both 0 past the last of `tokens`.
    fn back_over(&mut self, tokens: &[usize], gamma: f64, lambda: f64) {
        let (mut next_value, mut advantage) = (0.0, 0.0);
        for &t in tokens.iter().rev() {
            let value = f64::from(self.values[t]);
            advantage = self.rewards[t] + gamma * next_value - value + gamma * lambda * advantage;
            (self.advantages[t], self.targets[t]) = (advantage, advantage + value);
            next_value = value;
        }
    }
}
