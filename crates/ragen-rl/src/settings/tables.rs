//! Every setting and its default. `docs/reference/settings.md` is made from these comments. These
//! defaults follow the RAGEN paper's StarPO-S; `defaults.rs` has those that follow the task.

use std::path::PathBuf;

use core_compute::advantage::Normalisation;
use endpoint::Endpoint;
use lm::Precision;
use serde::{Deserialize, Serialize};

use super::auto::OrAuto;
use super::envs::Envs;
use crate::algorithm::filter::Method;
use crate::algorithm::loss::{Aggregation, KlForm};
use crate::monitor::MonitorSettings;

/// Declares a table of settings with each default beside its key.
macro_rules! tables {
    ($($name:ident { $($(#[$note:meta])* $key:ident: $type:ty = $default:expr,)* })*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct $name { $($(#[$note])* pub $key: $type,)* }

        impl $name {
            #[allow(dead_code, reason = "only the outermost table's are asked for")]
            pub(crate) const KEYS: &[&str] = &[$(stringify!($key)),*];
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    )*};
}

tables! {
    Config {
        /// A Hugging Face name, a folder, or `"scratch"` for random weights.
        model: String = "Qwen/Qwen2.5-0.5B-Instruct".into(),
        /// A peft LoRA folder to evaluate or train further.
        adapter: Option<PathBuf> = None,
        /// The seed of initial weights, training problems and sampling.
        seed: u64 = 1,
        /// Training steps.
        steps: usize = 200,
        /// If above 0, the number of shuffled passes over the training data. It replaces `steps`.
        epochs: f64 = 0.0,
        /// One `[env.NAME]` table for each [environment](environments.md), by default Sokoban. Its
        /// `kind` defaults to `NAME`, or to `questions` for any other name with `data`. Each table
        /// may also set its own `turns` and `actions_per_episode`, and a `weight` for its share of
        /// the groups.
        #[cfg_attr(test, schemars(with = "serde_json::Map<String, serde_json::Value>"))]
        env: Envs = Envs::sokoban(),
        /// The model's shape when `model = "scratch"`.
        scratch: lm::Scratch = Default::default(),
        /// A new LoRA adapter.
        lora: Lora = Default::default(),
        /// The episodes played in each step. A group is a set of episodes on the same problem.
        rollout: Rollout = Default::default(),
        /// What the model is shown, and how it replies.
        prompt: agent::Prompting = Default::default(),
        /// Adjustments to the environment's reward.
        reward: Reward = Default::default(),
        /// Selects the groups to train on by the standard deviation (std) of their returns.
        filter: Filter = Default::default(),
        /// How rewards become [advantages](algorithms.md).
        advantage: Advantage = Default::default(),
        /// The [loss](algorithms.md) that training minimises.
        loss: Loss = Default::default(),
        /// A penalty on KL divergence from the initial policy.
        kl: Kl = Default::default(),
        /// A model to distil into the policy.
        teacher: Teacher = Default::default(),
        /// The AdamW optimiser.
        optimiser: Optimiser = Default::default(),
        /// Supervised training before reinforcement learning.
        warm_start: WarmStart = Default::default(),
        /// Memory use. These settings change results only by rounding.
        memory: Memory = Default::default(),
        /// Evaluation on held-out problems.
        validation: Validating = Default::default(),
        /// Saved weights.
        checkpoint: Checkpointing = Default::default(),
        /// Detection of [collapse](../concepts/collapse.md).
        monitor: MonitorSettings = Default::default(),
        /// An OpenAI-compatible server that grades episodes.
        judge: Option<Endpoint> = None,
        /// A served model that `ragen eval` evaluates instead of `model`.
        endpoint: Option<Endpoint> = None,
    }
    Lora {
        /// If above 0, an adapter of this rank is trained instead of the weights.
        rank: usize = 0,
        /// The adapter's output is scaled by `alpha / rank`.
        alpha: f64 = 64.0,
        /// The matrices to adapt, such as `["q_proj"]`. By default, all attention and MLP matrices
        /// except experts.
        target_modules: Vec<String> = Vec::new(),
        /// Set 4 or 8 to quantise the frozen model under a new or loaded adapter.
        base_bits: usize = 0,
    }
    Rollout {
        /// The number of groups, and so of problems, in a step.
        groups: usize = 8,
        /// The number of episodes in a group.
        group_size: usize = 16,
        /// The most replies per episode (32 by default for your own agent).
        turns: usize = 5,
        /// The most actions per reply.
        actions_per_turn: usize = 5,
        /// The most actions per episode.
        actions_per_episode: usize = 10,
        /// Used in sampling and in the loss. At 0, sampling is greedy and the loss uses 1. Top-k
        /// and top-p would bias the policy ratio, so neither is offered.
        temperature: f64 = 1.0,
        /// How many training steps use each rollout.
        reuse: usize = 1,
        /// Plays the next step's episodes during this step, with weights one update old.
        overlap: bool = false,
        /// Gives all episodes of a group the same environment seed ("luck"), so they meet the same
        /// chance events, as in RAGEN.
        shared_luck: bool = false,
    }
    Reward {
        /// Multiplies every reward that is trained on.
        scale: f64 = 1.0,
        /// The penalty for a turn with no action or an unknown one.
        format_penalty: f64 = 0.1,
        /// DAPO's penalty for a reply that reaches `prompt.reply_tokens`.
        overlong: f64 = 0.0,
        /// The final share of `reply_tokens` over which `overlong` rises from 0.
        overlong_share: f64 = 0.2,
        /// The most that true claims in a turn's thought can earn.
        reasoning: f64 = 0.0,
        /// The reward for the judge's top grade, paid on the last turn.
        judge: f64 = 0.0,
    }
    Filter {
        /// Which groups are trained on.
        method: Method = Method::Std,
        /// The share, count or threshold that `method` uses.
        keep: f64 = 0.25,
        /// Drops groups whose returns are all equal before `method` applies.
        drop_zero: bool = false,
        /// Replaces each group whose returns are all equal with a new one, up to this many times in
        /// a step, and drops any that remain (DAPO's dynamic sampling).
        resample: usize = 0,
    }
    Advantage {
        /// The advantage estimator.
        estimator: Estimator = Estimator::Gae,
        /// The critic of `gae` and `bi_level_gae`.
        critic: Critic = Critic::Separate,
        /// The discount per trained token.
        gamma: f64 = 1.0,
        /// The λ of generalised advantage estimation (GAE).
        lambda: f64 = 1.0,
        /// The discount per turn, in `bi_level_gae` and `gigpo`.
        turn_gamma: f64 = 0.95,
        /// Puts each reward at the end of its turn, not of the episode (`gae` and
        /// `reinforce_plus_plus`).
        turn_rewards: bool = false,
        /// How returns are normalised: `identity`, `mean`, `mean_std`, `asym_clip`,
        /// `leave_one_out`, or `auto` to follow the estimator.
        #[cfg_attr(test, schemars(with = "String"))]
        normalise: OrAuto<Normalisation> = OrAuto(None),
        /// Which kept episodes are normalised together.
        normalise_over: Peers = Peers::Group,
        /// The weight of GiGPO's turn-level term.
        step_weight: f64 = 1.0,
        /// Divides advantages by the episode's trained length relative to the mean.
        divide_by_length: bool = false,
    }
    Loss {
        /// The policy loss. It sets the defaults of the clips and `aggregation`.
        objective: Objective = Objective::Ppo,
        /// The policy ratio is clipped below at `1 − clip_low`.
        clip_low: f64 = 0.2,
        /// The policy ratio is clipped above at `1 + clip_high`.
        clip_high: f64 = 0.28,
        /// PPO's bound on the ratio for negative advantages; `inf` for none.
        dual_clip: f64 = 3.0,
        /// The weight of the entropy bonus.
        entropy: f64 = 0.001,
        /// The weight of the value loss `½(V − G)²`.
        value: f64 = 1.0,
        /// PPO's clip on the change in a predicted value; `inf` for none.
        value_clip: f64 = 0.5,
        /// How token losses are averaged.
        aggregation: Aggregation = Aggregation::TokenMean,
    }
    Kl {
        /// The weight of the KL penalty; 0 turns it off.
        coefficient: f64 = 0.0,
        /// Where the penalty is applied.
        place: KlPlace = KlPlace::Reward,
        /// The KL estimator: `k1`, `abs`, `k2` or `k3`. `auto` is `k1` in the reward and `k3` in
        /// the loss.
        #[cfg_attr(test, schemars(with = "String"))]
        form: OrAuto<KlForm> = OrAuto(None),
        /// If above 0, `coefficient` adapts to hold the KL at this value.
        target: f64 = 0.0,
    }
    Teacher {
        /// A Hugging Face name or a folder. It must have the policy's tokenizer.
        model: Option<String> = None,
        /// The weight of the teacher's term in the advantage.
        weight: f64 = 1.0,
    }
    Optimiser {
        /// The learning rate of the policy and a value head. The default
        /// [depends on the model and device](training.md).
        learning_rate: f64 = 1e-6,
        /// The learning rate of a separate critic. The default depends on the model.
        critic_learning_rate: f64 = 1e-5,
        /// Steps of learning-rate warm-up.
        warmup: usize = 0,
        /// The learning rate after warm-up.
        schedule: Schedule = Schedule::Constant,
        /// AdamW's β₁ and β₂.
        betas: [f64; 2] = [0.9, 0.999],
        /// The decay of every trained weight.
        weight_decay: f64 = 0.01,
        /// Gradients are clipped to this global norm.
        gradient_norm: f64 = 1.0,
        /// Episodes for each optimiser step.
        minibatch: usize = 32,
        /// Passes over the kept episodes in a step.
        epochs: usize = 1,
    }
    WarmStart {
        /// The number of supervised steps; 0 skips the warm start.
        steps: usize = 0,
        /// Records with `messages` and optional `tools`. By default, the environment's solver plays
        /// examples.
        transcripts: Option<PathBuf> = None,
        /// Problems that the solver plays.
        episodes: usize = 1000,
        /// Episodes in a supervised step.
        batch: usize = 32,
        /// The peak rate. It warms up for 20 steps and decays linearly to zero.
        learning_rate: f64 = 1e-4,
    }
    Memory {
        /// The rollout batch: episodes played at once, up to the environment's `connections` or
        /// `workers`. 0 means 32 on a CPU, or what fits on a GPU.
        wave: usize = 0,
        /// Distinct tokens per training pass. 0 means 2,048 on a CPU, or what fits on a GPU.
        micro_batch_tokens: usize = 0,
        /// Activation checkpointing: keeps one layer's activations at a time.
        recompute: bool = false,
        /// Computes a prefix that episodes share only once, in sampling and in training. Turn it
        /// off only for comparisons.
        share_prefixes: bool = true,
        /// The type of the working weights. Master weights, sums and CPU activations stay f32.
        precision: Precision = Precision::Auto,
        /// The GiB that a run must fit in; 0 for the free memory, `inf` for no check.
        limit_gib: f64 = 0.0,
    }
    Validating {
        /// Problems per environment. A longer file is cut, with a warning, and a shorter one is
        /// repeated.
        episodes: usize = 256,
        /// Episodes per problem, for pass@k.
        samples: usize = 1,
        /// Steps between validations; 0 for the first and last only.
        every: usize = 10,
        /// The sampling temperature, also for `ragen eval`; 0 is greedy.
        temperature: f64 = 0.5,
        /// `[validation.env.NAME]` tables add environments that are never trained on.
        #[cfg_attr(test, schemars(with = "serde_json::Map<String, serde_json::Value>"))]
        env: Envs = Envs::default(),
    }
    Checkpointing {
        /// Steps between checkpoints; 0 for the last and the best only.
        every: usize = 10,
        /// Recent checkpoints to keep, besides the best.
        keep: usize = 2,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Estimator {
    Gae,
    BiLevelGae,
    Grpo,
    DrGrpo,
    Rloo,
    Gigpo,
    ReinforcePlusPlus,
    /// Marks a run that used a custom estimator.
    Own,
    /// Marks a run that used a custom estimator with a critic.
    OwnWithCritic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Objective {
    Ppo,
    Gspo,
    Cispo,
    /// Marks a run with a custom loss.
    Own,
}

impl Filter {
    pub(crate) fn drops_flat_groups(&self) -> bool {
        self.drop_zero || self.resample > 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Critic {
    /// A second copy of the model.
    Separate,
    /// A value head on the policy.
    Head,
}

/// The episodes that a return is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Peers {
    Group,
    Env,
    Batch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum KlPlace {
    Reward,
    Loss,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Schedule {
    Constant,
    /// Falls linearly to zero.
    Linear,
    /// Falls to zero along a cosine.
    Cosine,
}
