//! Policy losses. They are plain arithmetic: each gives its value and its derivative, and the model
//! does the rest of the chain rule.

mod terms;
#[cfg(test)]
mod tests;

pub(crate) use terms::*;

use crate::settings::{Loss, Objective};

/// What the policy minimises. Give one to [`Job::with_loss`](crate::Job::with_loss). The run averages
/// its terms as `loss.aggregation` says, and adds the entropy bonus and the KL term.
pub trait PolicyLoss: Send + Sync {
    /// A term for each trained token of one episode, through all its turns.
    fn terms(&self, episode: &[Token]) -> Vec<Term>;

    /// Whether each term depends on its own token alone. [`terms`](Self::terms) is then given a turn
    /// at a time, and an episode need not fit in memory whole.
    fn is_tokenwise(&self) -> bool {
        false
    }
}

/// What a loss knows of one trained token.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Token {
    /// Under the weights that are being updated.
    pub log_prob: f64,
    /// From the sampler. These are the probabilities that the token was really drawn with, so the
    /// ratio also corrects for any rounding between sampling and training, and a pass is saved.
    /// Under `rollout.overlap` it is from the weights at the start of the step, and `advantage` carries
    /// the ratio of those to the sampler's.
    pub old_log_prob: f64,
    /// From the estimator, and the teacher if there is one.
    pub advantage: f64,
    /// Its log-probability under the first policy, where `kl.coefficient` is above 0.
    pub reference: Option<f64>,
    /// Its log-probability under `teacher.model`.
    pub teacher: Option<f64>,
    pub(crate) old_value: f64,
    pub(crate) value_target: f64,
}

impl Token {
    /// `log π − log π_old`.
    pub fn log_ratio(&self) -> f64 {
        self.log_prob - self.old_log_prob
    }
}

/// One token's part of a loss.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Term {
    /// Its value.
    pub loss: f64,
    /// The derivative of the sum of the episode's terms in this token's `log_prob`.
    pub slope: f64,
    /// Whether it counts towards the metric `clip_fraction`.
    pub clipped: bool,
}

impl Term {
    /// A term that is not clipped.
    pub fn new(loss: f64, slope: f64) -> Self {
        Self { loss, slope, clipped: false }
    }
}

/// The range that a ratio `ρ = π / π_old` is held to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clip {
    /// It starts at 1 minus this.
    pub low: f64,
    /// And ends at 1 plus this.
    pub high: f64,
}

/// PPO's clipped loss with a higher upper clip (DAPO) and the dual clip (Ye et al., 2020):
/// `max(−Aρ, −A·clip(ρ))`, at most `−dual·A` where `A < 0`. Its slope is 0 exactly where a clip acts.
pub fn ppo(log_ratio: f64, advantage: f64, clip: Clip, dual: f64) -> Term {
    let ratio = log_ratio.exp();
    let bounded = if advantage >= 0.0 {
        ratio.min(1.0 + clip.high)
    } else {
        ratio.clamp(1.0 - clip.low, dual)
    };
    // A NaN counts as unclipped, so that it reaches the gradient and the step is skipped.
    let clipped = (bounded - ratio).abs() > 0.0 && advantage != 0.0;
    Term {
        loss: -advantage * bounded,
        slope: if clipped { 0.0 } else { -advantage * ratio },
        clipped,
    }
}

/// GSPO (Zheng et al., 2025, arXiv 2507.18071): PPO's loss, on the geometric mean of the episode's
/// ratios. Where advantages differ within an episode, this is that paper's GSPO-token.
pub fn gspo(episode: &[Token], clip: Clip) -> Vec<Term> {
    let log_ratio = episode.iter().map(Token::log_ratio).sum::<f64>() / episode.len() as f64;
    episode.iter().map(|token| ppo(log_ratio, token.advantage, clip, f64::INFINITY)).collect()
}

/// CISPO (MiniMax, 2025, arXiv 2506.13585): `−clip(ρ)·A·log π`, with no gradient through the ratio.
/// So a clipped token still teaches.
pub fn cispo(token: &Token, clip: Clip) -> Term {
    let ratio = token.log_ratio().exp();
    let weight = ratio.clamp(1.0 - clip.low, 1.0 + clip.high);
    let slope = -weight * token.advantage;
    Term { loss: slope * token.log_prob, slope, clipped: weight != ratio }
}

/// The loss that the settings name.
impl PolicyLoss for Loss {
    fn terms(&self, episode: &[Token]) -> Vec<Term> {
        let (clip, tokens) = (Clip { low: self.clip_low, high: self.clip_high }, episode.iter());
        match self.objective {
            Objective::Gspo => gspo(episode, clip),
            Objective::Cispo => tokens.map(|token| cispo(token, clip)).collect(),
            _ => tokens
                .map(|token| ppo(token.log_ratio(), token.advantage, clip, self.dual_clip))
                .collect(),
        }
    }

    fn is_tokenwise(&self) -> bool {
        self.objective != Objective::Gspo
    }
}
