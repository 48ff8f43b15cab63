//! The gradients of one mini-batch's losses.

use lm::{Gradients, Model, Passes, Sample, Score};
use serde::{Deserialize, Serialize};

use crate::loss::{self, PolicyLoss, Token};
use crate::rollout::Rollout;
use crate::settings::{Config, Critic, KlPlace, Objective};
use crate::{Error, Job};

pub(crate) fn samples<'a>(rollouts: &[&'a Rollout]) -> Vec<&'a Sample> {
    rollouts.iter().flat_map(|rollout| rollout.samples()).collect()
}

pub(crate) fn critic_passes(mut passes: Passes) -> Passes {
    passes.values_only = true;
    passes
}

/// A mini-batch's losses under the aggregation's weights, and its other figures as token means.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub policy_loss: f64,
    pub value_loss: f64,
    pub entropy: f64,
    pub kl: f64,
    pub clipped: f64,
    pub drift: f64,
    pub largest_drift: f64,
    pub distinct_tokens: usize,
}

impl Tally {
    /// Of two ranks' parts of one mini-batch.
    pub(crate) fn merged(self, other: Self) -> Self {
        Self {
            policy_loss: self.policy_loss + other.policy_loss,
            value_loss: self.value_loss + other.value_loss,
            entropy: self.entropy + other.entropy,
            kl: self.kl + other.kl,
            clipped: self.clipped + other.clipped,
            drift: self.drift + other.drift,
            largest_drift: self.largest_drift.max(other.largest_drift),
            distinct_tokens: self.distinct_tokens + other.distinct_tokens,
        }
    }
}

/// This rank's part of a mini-batch, weighted as in the whole. Its gradients are those of the whole.
pub(crate) struct MiniBatch<'a> {
    job: &'a Job<'a>,
    config: &'a Config,
    samples: Vec<&'a Sample>,
    /// The number of those in each episode.
    turns: Vec<usize>,
    tokens: &'a [Token],
    weights: Vec<f64>,
    /// One token's share of the whole.
    share: f64,
}

impl<'a> MiniBatch<'a> {
    pub(crate) fn new(
        job: &'a Job,
        config: &'a Config,
        episodes: &[&'a Rollout],
        tokens: &'a [Token],
    ) -> Self {
        let lengths: Vec<_> = episodes.iter().map(|rollout| rollout.tokens()).collect();
        let longest = config.env.most_turns(&config.rollout) * config.prompt.reply_tokens;
        let weights = loss::weights(config.loss.aggregation, &lengths, longest);
        let (mine, share) = (ranks::part(episodes.len()), 1.0 / tokens.len() as f64);
        let [start, end] = [mine.start, mine.end].map(|at| lengths[..at].iter().sum());
        let (tokens, weights) = (&tokens[start..end], weights[start..end].to_vec());
        let turns =
            episodes[mine.clone()].iter().map(|rollout| rollout.episode.turns.len()).collect();
        Self { job, config, turns, samples: samples(&episodes[mine]), tokens, weights, share }
    }

    /// Of `policy − entropy · H + β · KL`, and of the value loss too if the critic is a head.
    /// `is_fresh` says that `model` is still the one that sampled.
    pub(crate) fn policy_gradients(
        &self,
        (model, is_fresh): (&Model, bool),
        beta: f64,
        tally: &mut Tally,
    ) -> Result<Gradients, Error> {
        let (config, share) = (self.config, self.share);
        let beta = if config.kl.place == KlPlace::Loss { beta } else { 0.0 };
        let objective: &dyn PolicyLoss = self.job.loss.as_deref().unwrap_or(&config.loss);
        let slopes = |first: usize, scores: &[Score], tally: &mut Tally| {
            let now = |(token, score): (&Token, &Score)| Token {
                log_prob: score.log_prob.into(),
                ..*token
            };
            let tokens = Vec::from_iter(self.tokens[first..].iter().zip(scores).map(now));
            // The ratio is then 1 but for rounding, which in bf16 would pass GSPO's narrow clips.
            let exact = |token: &Token| Token { old_log_prob: token.log_prob, ..*token };
            let terms = match is_fresh && config.loss.objective == Objective::Gspo {
                true => objective.terms(&Vec::from_iter(tokens.iter().map(exact))),
                false => objective.terms(&tokens),
            };
            if terms.len() != tokens.len() {
                let (given, count) = (terms.len(), tokens.len());
                return Err(lm::Error::Request(format!(
                    "the loss gave {given} terms for {count} tokens; give one for each"
                )));
            }
            let slope = |i: usize| {
                let (token, policy, score, weight) =
                    (tokens[i], terms[i], scores[i], self.weights[first + i]);
                let kl = loss::kl(
                    config.kl_form(),
                    token.reference.map_or(0.0, |reference| token.log_prob - reference),
                );

                tally.policy_loss += weight * policy.loss;
                tally.entropy += share * f64::from(score.entropy);
                tally.kl += share * kl.loss;
                tally.clipped += if policy.clipped { share } else { 0.0 };
                tally.drift -= share * token.log_ratio();
                tally.largest_drift = tally.largest_drift.max(token.log_ratio().abs());

                let mut slope = Score::default();
                slope.log_prob = (weight * (policy.slope + beta * kl.slope)) as f32;
                slope.entropy = (-weight * config.loss.entropy) as f32;
                if config.critic() == Some(Critic::Head) {
                    slope.value = self.value_slope(first + i, score, tally);
                }
                slope
            };
            Ok((0..tokens.len()).map(slope).collect())
        };
        self.gradients((model, |passes| passes), objective.is_tokenwise(), tally, slopes)
    }

    pub(crate) fn critic_gradients(
        &self,
        model: &Model,
        tally: &mut Tally,
    ) -> Result<Gradients, Error> {
        let slopes = |first: usize, scores: &[Score], tally: &mut Tally| {
            let slope = |(index, &score)| {
                let mut slope = Score::default();
                slope.value = self.value_slope(index, score, tally);
                slope
            };
            Ok((first..).zip(scores).map(slope).collect())
        };
        self.gradients((model, critic_passes), true, tally, slopes)
    }

    /// `slopes` gets the scores of an episode or, if `by_turn`, of a turn, and the number of their first
    /// token. A try that runs out of memory leaves nothing in the tally.
    fn gradients(
        &self,
        (model, adjust): (&Model, fn(Passes) -> Passes),
        by_turn: bool,
        tally: &mut Tally,
        slopes: impl Fn(usize, &[Score], &mut Tally) -> Result<Vec<Score>, lm::Error>,
    ) -> Result<Gradients, Error> {
        let (before, mut rest) = (*tally, &self.samples[..]);
        let parts: Vec<_> = match by_turn {
            true => rest.chunks(1).collect(),
            false => self.turns.iter().map_while(|&turns| rest.split_off(..turns)).collect(),
        };
        self.job.gradients(self.config, model, |passes, watch| {
            *tally = before;
            let mut done = 0;
            model.episode_gradients(&parts, &adjust(passes), watch, |_, scores| {
                done += scores.len();
                slopes(done - scores.len(), scores, tally)
            })
        })
    }

    fn value_slope(&self, index: usize, score: Score, tally: &mut Tally) -> f32 {
        let (token, weight, settings) =
            (self.tokens[index], self.weights[index], &self.config.loss);
        let term = loss::value(
            score.value.into(),
            token.old_value,
            token.value_target,
            settings.value_clip,
        );
        tally.value_loss += weight * term.loss;
        (weight * settings.value * term.slope) as f32
    }
}
