//! The lines of a run folder's `metrics.jsonl`, `transcripts.jsonl` and `replies.jsonl`. The manual
//! defines each field. A figure that was not measured is absent, never zero.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One line of `metrics.jsonl`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepRecord {
    /// Counted from 1.
    pub step: u64,
    /// The share of successes. Figures about episodes are taken before filtering.
    pub success: f64,
    /// The mean of the environment's reward.
    pub reward: f64,
    /// Of the best episode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reward_max: Option<f64>,
    /// The time that the step took.
    pub seconds: f64,
    /// The mean in-group std of returns, over all groups.
    pub reward_std: f64,
    /// The largest.
    pub reward_std_max: f64,
    /// The share of groups whose returns are all equal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flat_groups: Option<f64>,
    /// The mean in-group std of the groups that the filter kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_reward_std: Option<f64>,
    /// How many it kept.
    pub groups_kept: usize,
    /// Reply tokens per episode.
    pub reply_tokens: f64,
    /// The share of replies that ran out of tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_off: Option<f64>,
    /// Characters of thought per turn, when the model is asked to think.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thought_length: Option<f64>,
    /// The share of checkable claims in thoughts that were true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub true_claims: Option<f64>,
    /// Absent when the filter kept nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update: Option<UpdateRecord>,
    /// Measured every few steps, when the model is asked to think.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub information: Option<Information>,
    /// By environment.
    pub envs: BTreeMap<String, EnvRecord>,
    /// Episodes that ended early or went unscored, by reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub faults: BTreeMap<String, usize>,
    /// Where the step's seconds went.
    pub phases: BTreeMap<String, f64>,
    /// By environment; empty unless this step was validated.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub validation: BTreeMap<String, Validation>,
    /// What the monitor said at this step.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Means over the optimiser steps of one training step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UpdateRecord {
    /// The policy's.
    pub learning_rate: f64,
    /// Of a trained token's choice.
    pub entropy: f64,
    /// Before clipping. Absent if every gradient was non-finite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gradient_norm: Option<f64>,
    /// Optimiser steps skipped for a non-finite gradient.
    pub skipped: usize,
    /// Without the entropy bonus and the KL term.
    pub policy_loss: f64,
    /// Of the critic, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_loss: Option<f64>,
    /// From the reference model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kl: Option<f64>,
    /// The reverse KL divergence from the teacher, for each token, as sampled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub teacher_kl: Option<f64>,
    /// The share of tokens that the loss clipped.
    pub clip_fraction: f64,
    /// The mean of old minus new log-probabilities.
    pub drift: f64,
    /// The largest gap between the sampler's and the trainer's log-probability, before any update.
    /// Absent on reused rollouts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampler_gap: Option<f64>,
    /// Tokens in the trained samples.
    pub tokens: usize,
    /// Those left to compute once prefixes are shared.
    pub distinct_tokens: usize,
}

/// How much thoughts depend on their prompts, in nats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Information {
    /// Distinct prompts: `mutual` is at most the logarithm of this.
    pub prompts: usize,
    /// Between a thought and its prompt.
    pub mutual: f64,
    /// Of a thought, given its prompt.
    pub conditional_entropy: f64,
    /// How often a thought is likeliest under its own prompt.
    pub retrieval_accuracy: f64,
}

/// One environment's share of a step, before filtering.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EnvRecord {
    /// Those that have a score.
    pub episodes: usize,
    /// The share that succeeded.
    pub success: f64,
    /// The share of groups with a success.
    pub pass_at_n: f64,
    /// Actions executed per episode.
    pub actions: f64,
    /// The share of turns without a format penalty.
    pub valid: f64,
    /// The share of turns whose last action changed the state.
    pub effective: f64,
    /// The environment's own figures, each a mean over the episodes that have it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
}

/// How held-out episodes went. Shares are from 0 to 1. The records of runs in format 1 may lack any
/// figure that is optional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Validation {
    /// Episodes played to an end.
    pub episodes: usize,
    /// The distinct problems among them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problems: Option<usize>,
    /// The share that succeeded.
    pub success: f64,
    /// Its 95% interval over the problems.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<[f64; 2]>,
    /// The mean of the environment's reward.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reward: Option<f64>,
    /// Its 95% interval over the problems, if there are several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reward_interval: Option<[f64; 2]>,
    /// The mean reward before training.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reward_before: Option<f64>,
    /// By k, the chance that one of k tries succeeds, where every problem was played that often.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pass_at_k: BTreeMap<usize, f64>,
    /// The share of replies that ran out of tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_off: Option<f64>,
    /// How many of the problems were in the run's training data, if any were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trained_on: Option<usize>,
    /// Success before training.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<f64>,
    /// Success after the warm start, if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warmed: Option<f64>,
    /// Success by random actions, where the environment offers them.
    pub random: Option<f64>,
    /// Their mean reward.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub random_reward: Option<f64>,
    /// Success by the solver, where there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub optimal: Option<f64>,
    /// Characters of thought per turn, when the model is asked to think.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thought_length: Option<f64>,
    /// The share of checkable claims in thoughts that were true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub true_claims: Option<f64>,
    /// The environment's own figures about the policy's episodes, as means.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
}

/// One line of `replies.jsonl`: a validation episode. One that a fault ended has no score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReplyRecord {
    /// Of the weights, if they are a run's.
    pub step: Option<usize>,
    pub env: String,
    /// Both count from 0.
    pub instance: usize,
    pub sample: usize,
    pub success: Option<bool>,
    pub reward: Option<f64>,
    /// Why the episode ended.
    pub end: String,
    pub turns: Vec<Exchange>,
    pub metrics: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Exchange {
    pub observation: String,
    pub reply: String,
    pub cut_off: bool,
    pub actions: Vec<String>,
    pub reward: f64,
}

/// One line of `transcripts.jsonl`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TranscriptRecord {
    pub step: u64,
    pub env: String,
    pub success: bool,
    pub reward: f64,
    /// Why the episode ended.
    pub end: String,
    pub turns: Vec<TurnRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TurnRecord {
    /// The text that this turn added to the model's context, decoded from its tokens.
    pub spans: Vec<Span>,
    pub actions: Vec<String>,
    pub reward: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Span {
    pub text: String,
    /// Whether the loss covers these tokens.
    pub trained: bool,
}

impl UpdateRecord {
    /// JSON has no NaN, and a failed measurement is not a number.
    pub(crate) fn is_finite(&self) -> bool {
        let optional =
            [self.value_loss, self.kl, self.teacher_kl, self.sampler_gap].into_iter().flatten();
        optional.chain([self.entropy, self.policy_loss, self.drift]).all(f64::is_finite)
    }
}
