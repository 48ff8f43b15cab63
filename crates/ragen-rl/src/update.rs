//! From kept episodes to new weights: score, estimate advantages, then descend in mini-batches.

use core_compute::Device;
use lm::{Gradients, Model, Sample, Score};

use crate::Error;
use crate::algorithm::advantage::{self, Estimates};
use crate::algorithm::{loss, mean};
use crate::learner::Learner;
use crate::records::UpdateRecord;
use crate::rollouts::Rollout;
use crate::settings::{Config, Critic, KlPlace, Schedule};

/// What the loss needs to know of one trained token.
#[derive(Clone, Copy)]
pub(crate) struct Token {
    /// From the sampler. These are the probabilities that the token was really drawn with, so the
    /// ratio also corrects for any rounding between sampling and training, and a pass is saved.
    old_log_prob: f64,
    old_value: f64,
    /// Under the reference model, if there is one.
    reference: Option<f64>,
    advantage: f64,
    value_target: f64,
}

/// The weights of one step's loss and update that change during a run.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    /// Multiplies the learning rates.
    pub rate: f64,
    pub kl_coefficient: f64,
}

/// The share of the full learning rate at `step` of `steps`, counted from 0.
pub(crate) fn schedule(step: usize, steps: usize, warmup: usize, shape: Schedule) -> f64 {
    let rising = ((step + 1) as f64 / warmup.max(1) as f64).min(1.0);
    rising * if shape == Schedule::Linear { 1.0 - step as f64 / steps as f64 } else { 1.0 }
}

fn samples<'a>(rollouts: &[&'a Rollout]) -> Vec<&'a Sample> {
    rollouts.iter().flat_map(|rollout| rollout.samples()).collect()
}

fn critic_passes(config: &Config) -> lm::Passes {
    let mut passes = config.passes();
    passes.values_only = true;
    passes
}

/// Every trained token of `kept`, in order, with its advantage.
pub(crate) fn prepare(
    device: &Device,
    config: &Config,
    learner: &Learner,
    kept: &[&Rollout],
    kl_coefficient: f64,
) -> Result<Vec<Token>, Error> {
    let samples = samples(kept);
    let targets = || samples.iter().flat_map(|sample| &sample.targets);
    let old: Vec<f64> = targets().filter_map(|target| target.log_prob).map(f64::from).collect();
    let values: Vec<f32> = match &learner.critic {
        Some(critic) => {
            critic.model.score(&samples, &critic_passes(config))?.iter().map(|s| s.value).collect()
        }
        None => targets().map(|target| target.value.unwrap_or_default()).collect(),
    };
    let reference = learner.reference.as_ref().map(|model| model.score(&samples, &config.passes()));
    let reference = reference.transpose()?;
    let reference =
        |index: usize| reference.as_ref().map(|scores| f64::from(scores[index].log_prob));
    let cost = |(index, old): (usize, &f64)| match reference(index) {
        Some(reference) if config.kl.place == KlPlace::Reward => {
            (kl_coefficient * loss::kl(config.kl_form(), old - reference).loss) as f32
        }
        _ => 0.0,
    };
    let costs: Vec<_> = old.iter().enumerate().map(cost).collect();
    let traces: Vec<_> = kept.iter().map(|rollout| rollout.trace()).collect();
    let Estimates { advantages, targets } =
        advantage::estimate(device, config, &traces, &values, &costs)?;
    let token = |index: usize| Token {
        old_log_prob: old[index],
        old_value: values[index].into(),
        reference: reference(index),
        advantage: advantages[index].into(),
        value_target: targets.get(index).copied().unwrap_or_default().into(),
    };
    Ok((0..old.len()).map(token).collect())
}

/// Trains the critic and the policy on each mini-batch. `fresh` says that the weights are still the
/// ones that sampled these tokens.
pub(crate) fn update(
    config: &Config,
    learner: &mut Learner,
    (kept, tokens): (&[&Rollout], &[Token]),
    pace: Pace,
    fresh: bool,
) -> Result<UpdateRecord, Error> {
    let settings = &config.optimiser;
    let mut record =
        UpdateRecord { learning_rate: settings.learning_rate * pace.rate, ..Default::default() };
    let (mut tallies, mut norms) = (Vec::new(), Vec::new());
    for _ in 0..settings.epochs {
        let mut rest = tokens;
        for episodes in kept.chunks(settings.minibatch) {
            let (tokens, later) = rest.split_at(episodes.iter().map(|r| r.tokens()).sum());
            rest = later;
            let (batch, mut tally) = (MiniBatch::new(config, episodes, tokens), Tally::default());
            if let Some(critic) = &mut learner.critic {
                let gradients = batch.critic_gradients(&critic.model, &mut tally)?;
                let rate = settings.critic_learning_rate * pace.rate;
                record.skipped += usize::from(
                    critic.optimiser.step(&mut critic.model, gradients, rate)?.is_none(),
                );
            }
            let policy = &mut learner.policy;
            let gradients =
                batch.policy_gradients(&policy.model, pace.kl_coefficient, &mut tally)?;
            record.distinct_tokens += gradients.tokens();
            record.tokens += episodes.iter().map(|rollout| unshared_tokens(rollout)).sum::<usize>();
            let norm = policy.optimiser.step(&mut policy.model, gradients, record.learning_rate)?;
            record.skipped += usize::from(norm.is_none());
            norms.extend(norm);
            tallies.push(tally);
        }
    }
    let average = |part: fn(&Tally) -> f64| mean(tallies.iter().map(part)).unwrap_or(f64::NAN);
    Ok(UpdateRecord {
        entropy: average(|tally| tally.entropy),
        gradient_norm: mean(norms),
        policy_loss: average(|tally| tally.policy_loss),
        value_loss: config.critic().map(|_| average(|tally| tally.value_loss)),
        kl: learner.reference.as_ref().map(|_| average(|tally| tally.kl)),
        clip_fraction: average(|tally| tally.clipped),
        drift: average(|tally| tally.drift),
        sampler_gap: tallies.first().filter(|_| fresh).map(|tally| tally.largest_drift),
        ..record
    })
}

/// What a trainer that pads nothing and shares nothing would compute: a row for each context that
/// the next turn does not extend, up to its last trained token.
fn unshared_tokens(rollout: &Rollout) -> usize {
    let samples: Vec<_> = rollout.samples().collect();
    let extended = |i: usize| {
        samples.get(i + 1).is_some_and(|next| next.tokens.starts_with(&samples[i].tokens))
    };
    let rows = (0..samples.len()).filter(|&i| !extended(i));
    rows.filter_map(|i| Some(samples[i].targets.last()?.position)).sum()
}

/// A mini-batch's losses under the aggregation's weights, and its other figures as token means.
#[derive(Default)]
pub(crate) struct Tally {
    policy_loss: f64,
    value_loss: f64,
    entropy: f64,
    kl: f64,
    clipped: f64,
    drift: f64,
    largest_drift: f64,
}

pub(crate) struct MiniBatch<'a> {
    config: &'a Config,
    samples: Vec<&'a Sample>,
    tokens: &'a [Token],
    weights: Vec<f64>,
}

impl<'a> MiniBatch<'a> {
    pub(crate) fn new(config: &'a Config, episodes: &[&'a Rollout], tokens: &'a [Token]) -> Self {
        let lengths: Vec<_> = episodes.iter().map(|rollout| rollout.tokens()).collect();
        let longest = config.rollout.turns * config.prompt.reply_tokens;
        let weights = loss::weights(config.loss.aggregation, &lengths, longest);
        Self { config, samples: samples(episodes), tokens, weights }
    }

    /// Of `policy − entropy · H + β · KL`, and of the value loss too if the critic is a head.
    pub(crate) fn policy_gradients(
        &self,
        model: &Model,
        beta: f64,
        tally: &mut Tally,
    ) -> Result<Gradients, Error> {
        let (config, share) = (self.config, 1.0 / self.tokens.len() as f64);
        let beta = if config.kl.place == KlPlace::Loss { beta } else { 0.0 };
        let slope = |index: usize, score: Score| {
            let (token, weight, log_prob) =
                (self.tokens[index], self.weights[index], f64::from(score.log_prob));
            let log_ratio = log_prob - token.old_log_prob;
            let policy = loss::policy(log_ratio, token.advantage, &config.loss);
            let kl = loss::kl(
                config.kl_form(),
                token.reference.map_or(0.0, |reference| log_prob - reference),
            );

            tally.policy_loss += weight * policy.loss;
            tally.entropy += share * f64::from(score.entropy);
            tally.kl += share * kl.loss;
            tally.clipped += if policy.slope == 0.0 && policy.loss != 0.0 { share } else { 0.0 };
            tally.drift -= share * log_ratio;
            tally.largest_drift = tally.largest_drift.max(log_ratio.abs());

            let mut slope = Score::default();
            slope.log_prob = (weight * (policy.slope + beta * kl.slope)) as f32;
            slope.entropy = (-weight * config.loss.entropy) as f32;
            if config.critic() == Some(Critic::Head) {
                slope.value = self.value_slope(index, score, tally);
            }
            slope
        };
        Ok(model.gradients(&self.samples, &config.passes(), slope)?)
    }

    pub(crate) fn critic_gradients(
        &self,
        model: &Model,
        tally: &mut Tally,
    ) -> Result<Gradients, Error> {
        let slope = |index, score| {
            let mut slope = Score::default();
            slope.value = self.value_slope(index, score, tally);
            slope
        };
        Ok(model.gradients(&self.samples, &critic_passes(self.config), slope)?)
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
