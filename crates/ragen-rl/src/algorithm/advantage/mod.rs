//! From rewards to an advantage for each trained token.
//!
//! Everything here runs over trained tokens alone, through all the turns of an episode. Observations
//! are not in these lists, so they cannot discount a return. At γ = λ = 1, GAE then gives every turn the
//! episode's return, as RAGEN does.

mod estimators;
#[cfg(test)]
mod tests;

use std::ops::Range;

use core_compute::Device;
pub(crate) use estimators::{distilled, estimate};

use crate::Error;

/// Says how much better than expected each trained token was. Give one to
/// [`Job::with_estimator`](crate::Job::with_estimator).
pub trait AdvantageEstimator: Send + Sync {
    /// The estimates for one step's episodes. Of several ranks, each is given the whole batch.
    fn estimate(&self, batch: &Batch) -> Result<Estimates, Error>;

    /// Whether a critic is trained. It then fills [`Batch::values`], and needs [`Estimates::targets`].
    fn has_critic(&self) -> bool {
        false
    }
}

/// The episodes of a step that passed the filter. Each list of numbers has one for each trained token
/// of each episode in turn.
#[non_exhaustive]
pub struct Batch<'a> {
    /// Group by group.
    pub episodes: Vec<Trace<'a>>,
    /// Under the policy that sampled them.
    pub log_probs: Vec<f32>,
    /// The critic's, or zeros.
    pub values: Vec<f32>,
    /// The KL penalty where `kl.place` is `reward`, or zeros.
    pub penalties: Vec<f32>,
    /// Where the job computes.
    pub device: &'a Device,
}

/// One episode. It has at least one trained token.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trace<'a> {
    /// Its environment's place among the settings' tables, in the order of their names.
    pub env: usize,
    /// The same for episodes that were posed one problem.
    pub group: usize,
    /// In order.
    pub turns: Vec<TurnTrace<'a>>,
}

/// One reply.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TurnTrace<'a> {
    /// What it answered.
    pub observation: &'a str,
    /// What it earned, with the run's bonuses and penalties.
    pub reward: f64,
    /// Its trained tokens.
    pub tokens: usize,
}

impl Trace<'_> {
    /// Its trained tokens.
    pub fn tokens(&self) -> usize {
        self.turns.iter().map(|turn| turn.tokens).sum()
    }
}

impl Batch<'_> {
    /// Where each episode's tokens lie in the lists.
    pub fn spans(&self) -> Vec<Range<usize>> {
        self.offsets().array_windows().map(|&[start, end]| start..end).collect()
    }

    fn offsets(&self) -> Vec<usize> {
        offsets(self.episodes.iter().map(Trace::tokens))
    }

    /// For each episode, each turn's reward less the penalties of its tokens.
    pub fn turn_rewards(&self) -> Vec<Vec<f64>> {
        let mut penalties = self.penalties.iter().copied().map(f64::from);
        let mut net =
            |turn: &TurnTrace| turn.reward - penalties.by_ref().take(turn.tokens).sum::<f64>();
        self.episodes.iter().map(|episode| episode.turns.iter().map(&mut net).collect()).collect()
    }

    /// Each episode's sum of those.
    pub fn returns(&self) -> Vec<f64> {
        self.turn_rewards().iter().map(|turns| turns.iter().sum()).collect()
    }

    /// Minus each token's penalty, with each turn's reward added on its last token.
    pub fn token_rewards(&self) -> Vec<f32> {
        let mut rewards = Vec::from_iter(self.penalties.iter().map(|penalty| -penalty));
        self.turn_ends().for_each(|(last, turn)| rewards[last] += turn.reward as f32);
        rewards
    }

    /// Each turn, with its last token. One with no choice in it gets the nearest choice.
    fn turn_ends(&self) -> impl Iterator<Item = (usize, &TurnTrace<'_>)> {
        self.episodes.iter().zip(self.offsets()).flat_map(|(episode, start)| {
            episode.turns.iter().scan(start, move |end, turn| {
                *end += turn.tokens;
                Some(((*end).max(start + 1) - 1, turn))
            })
        })
    }

    /// Estimates that give every token its episode's score.
    pub fn spread(&self, scores: impl IntoIterator<Item = f64>) -> Estimates {
        let each = self.episodes.iter().zip(scores);
        Estimates::new(
            each.flat_map(|(episode, score)| vec![score as f32; episode.tokens()]).collect(),
        )
    }
}

/// What an estimator finds, for each trained token of each episode in turn.
#[non_exhaustive]
pub struct Estimates {
    /// What the loss weighs the token by.
    pub advantages: Vec<f32>,
    /// What the critic should have said; empty without one.
    pub targets: Vec<f32>,
}

impl Estimates {
    /// With no targets for a critic.
    pub fn new(advantages: Vec<f32>) -> Self {
        Self { advantages, targets: Vec::new() }
    }
}

/// Where each run of these lengths starts, and where the last one ends.
fn offsets(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let ends = lengths.scan(0, |end, length| {
        *end += length;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}
