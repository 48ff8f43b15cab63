//! Every setting and its default. `docs/settings.md` is made from these comments. These defaults
//! follow the RAGEN paper's StarPO-S; `defaults.rs` has those that follow the task.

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
        /// A peft LoRA folder to evaluate or to go on training.
        adapter: Option<PathBuf> = None,
        /// Decides initial weights, training instances and all sampling.
        seed: u64 = 1,
        /// Training steps.
        steps: usize = 200,
        /// Above 0, goes through each environment's training rows [this many
        /// times](training.md#several-environments-and-epochs), shuffled each time. `steps` then follows from it.
        epochs: f64 = 0.0,
        /// A table `[env.NAME]` for each [environment](environments.md), by default Sokoban. Its
        /// `kind` defaults to `NAME`, or to `questions` where `NAME` is no kind and it has `data`. Each kind's keys are at the end of this page. Groups take
        /// turns among them. Any table may have a `weight`, `turns` and `actions_per_episode` [of its
        /// own](training.md#several-environments-and-epochs).
        #[cfg_attr(test, schemars(with = "serde_json::Map<String, serde_json::Value>"))]
        env: Envs = Envs::sokoban(),
        /// The model, if it is `"scratch"`.
        scratch: lm::Scratch = Default::default(),
        /// A new adapter.
        lora: Lora = Default::default(),
        /// A step's episodes.
        rollout: Rollout = Default::default(),
        /// What the model is shown, and [how it replies](own-tasks.md#reply-forms).
        prompt: agent::Prompting = Default::default(),
        /// What a turn earns.
        reward: Reward = Default::default(),
        /// The choice of groups, by the std of their returns.
        filter: Filter = Default::default(),
        /// From rewards to advantages.
        advantage: Advantage = Default::default(),
        /// What the policy minimises.
        loss: Loss = Default::default(),
        /// The divergence from the first policy.
        kl: Kl = Default::default(),
        /// A model to [distil](algorithms.md#distillation) into the policy.
        teacher: Teacher = Default::default(),
        /// AdamW.
        optimiser: Optimiser = Default::default(),
        /// [Supervised steps](training.md#warm-start) before reinforcement learning.
        warm_start: WarmStart = Default::default(),
        /// [What a run holds at once](training.md#memory). These change results only by rounding.
        memory: Memory = Default::default(),
        /// Play on held-out instances.
        validation: Validating = Default::default(),
        /// Saved weights.
        checkpoint: Checkpointing = Default::default(),
        /// The watch for [collapse](collapse.md).
        monitor: MonitorSettings = Default::default(),
        /// A served model that [grades episodes](training.md#rewards-for-reasoning).
        judge: Option<Endpoint> = None,
        /// A served model that `ragen eval` plays in place of `model`.
        endpoint: Option<Endpoint> = None,
    }
    Lora {
        /// Above 0, trains an adapter in place of the weights.
        rank: usize = 0,
        /// The adapter's output is scaled by `alpha / rank`.
        alpha: f64 = 64.0,
        /// The matrices that it changes, such as `["q_proj", "v_proj"]`. By default, all those of
        /// attention and of the MLPs, but no experts.
        target_modules: Vec<String> = Vec::new(),
        /// 4 or 8 [quantises](models.md#quantised-bases) the frozen model under this adapter, or
        /// under `adapter`.
        base_bits: usize = 0,
    }
    Rollout {
        /// Instances in a step.
        groups: usize = 8,
        /// Episodes on each.
        group_size: usize = 16,
        /// Replies in an episode. For an agent of your own, the default is 32.
        turns: usize = 5,
        /// Actions taken from one reply.
        actions_per_turn: usize = 5,
        /// Actions executed in an episode.
        actions_per_episode: usize = 10,
        /// For sampling and for the loss alike. There is no top-k or top-p: either would bias the
        /// ratio. At 0, sampling is greedy and the loss uses 1.
        temperature: f64 = 1.0,
        /// Steps taken on one rollout.
        reuse: usize = 1,
        /// Plays the next step's episodes [during this step](training.md#overlap), with weights that are one
        /// update old.
        overlap: bool = false,
        /// Gives a group's members the same chance events, as RAGEN does.
        shared_luck: bool = false,
    }
    Reward {
        /// Multiplies every reward that is trained on.
        scale: f64 = 1.0,
        /// Taken from a turn with no action, or with an unknown one.
        format_penalty: f64 = 0.1,
        /// Taken from a reply that uses all of `prompt.reply_tokens`, as in DAPO.
        overlong: f64 = 0.0,
        /// That penalty rises from 0 over this last share of those tokens.
        overlong_share: f64 = 0.2,
        /// The most that a turn's true claims can earn.
        reasoning: f64 = 0.0,
        /// What the judge's top grade earns, on the last turn.
        judge: f64 = 0.0,
    }
    Filter {
        /// Which groups are trained on.
        method: Method = Method::Std,
        /// The share, count or p of that method.
        keep: f64 = 0.25,
        /// First drops groups whose returns are all equal.
        drop_zero: bool = false,
        /// Drops those groups too, and draws a new one for each, up to this many times in a step
        /// (DAPO's dynamic sampling).
        resample: usize = 0,
    }
    Advantage {
        /// What gives a token's advantage; see [Algorithms](algorithms.md#estimators).
        estimator: Estimator = Estimator::Gae,
        /// For both forms of GAE.
        critic: Critic = Critic::Separate,
        /// Discount for each trained token.
        gamma: f64 = 1.0,
        /// GAE's λ.
        lambda: f64 = 1.0,
        /// Discount for each turn, in `bi_level_gae` and `gigpo`.
        turn_gamma: f64 = 0.95,
        /// For `gae` and `reinforce_plus_plus`: each turn's reward sits on its own last token, not the episode's.
        turn_rewards: bool = false,
        /// `identity`, `mean`, `mean_std`, `asym_clip` or `leave_one_out`. `auto` is the
        /// estimator's own.
        #[cfg_attr(test, schemars(with = "String"))]
        normalise: OrAuto<Normalisation> = OrAuto(None),
        /// Among which kept episodes.
        normalise_over: Peers = Peers::Group,
        /// The weight of GiGPO's turn-level term.
        step_weight: f64 = 1.0,
        /// Divides by an episode's trained tokens over the mean.
        divide_by_length: bool = false,
    }
    Loss {
        /// See [Algorithms](algorithms.md#losses). The defaults of the clips and of `aggregation` follow it.
        objective: Objective = Objective::Ppo,
        /// The ratio is clipped at 1 minus this.
        clip_low: f64 = 0.2,
        /// And at 1 plus this.
        clip_high: f64 = 0.28,
        /// For `ppo`: bounds the ratio where the advantage is negative; `inf` for no bound.
        dual_clip: f64 = 3.0,
        /// The entropy bonus.
        entropy: f64 = 0.001,
        /// The weight of the value loss `½(V − G)²`.
        value: f64 = 1.0,
        /// `inf` for no clip.
        value_clip: f64 = 0.5,
        /// How tokens' losses are weighted. The longest episode is taken to be `turns ×
        /// reply_tokens`.
        aggregation: Aggregation = Aggregation::TokenMean,
    }
    Kl {
        /// Above 0, holds the policy near its start.
        coefficient: f64 = 0.0,
        /// Where the divergence is charged.
        place: KlPlace = KlPlace::Reward,
        /// `k1`, `abs`, `k2` or `k3`. `auto` is `k1` in the reward and `k3` in the loss.
        #[cfg_attr(test, schemars(with = "String"))]
        form: OrAuto<KlForm> = OrAuto(None),
        /// Above 0, the coefficient adapts to hold the divergence here.
        target: f64 = 0.0,
    }
    Teacher {
        /// A Hugging Face name or a folder. It must have the policy's tokenizer.
        model: Option<String> = None,
        /// Of its term in each token's advantage.
        weight: f64 = 1.0,
    }
    Optimiser {
        /// AdamW's, for the policy and a value head. The default
        /// [follows the model and the device](training.md#defaults).
        learning_rate: f64 = 1e-6,
        /// For a separate critic. The default follows the model too.
        critic_learning_rate: f64 = 1e-5,
        /// Steps over which the rates rise.
        warmup: usize = 0,
        /// How the rates go on after that.
        schedule: Schedule = Schedule::Constant,
        /// AdamW's.
        betas: [f64; 2] = [0.9, 0.999],
        /// On every trained weight.
        weight_decay: f64 = 0.01,
        /// The clip on the global norm.
        gradient_norm: f64 = 1.0,
        /// Episodes for each optimiser step.
        minibatch: usize = 32,
        /// Passes over the kept episodes in a step.
        epochs: usize = 1,
    }
    WarmStart {
        /// Supervised steps before reinforcement learning.
        steps: usize = 0,
        /// Records with `messages`, and optionally `tools`. Without it, the solver's play.
        transcripts: Option<PathBuf> = None,
        /// Training instances that the solver plays.
        episodes: usize = 1000,
        /// Episodes in a supervised step.
        batch: usize = 32,
        /// Reached after 20 steps, on a line down to zero.
        learning_rate: f64 = 1e-4,
    }
    Memory {
        /// Episodes that are open at once, and at most a server's `connections` or an agent's `workers`.
        /// 0 is 32 on the CPU, and on a GPU what its free memory holds.
        wave: usize = 0,
        /// Distinct tokens in one pass. 0 is 2,048 on the CPU, and on a GPU what its free memory
        /// holds.
        micro_batch_tokens: usize = 0,
        /// Activation checkpointing: keeps one layer's activations at a time.
        recompute: bool = false,
        /// Off, episodes share no prefix with each other, in sampling or in training; for
        /// comparisons.
        share_prefixes: bool = true,
        /// Of the working weights. Master weights, sums and, on the CPU, activations are always
        /// f32.
        precision: Precision = Precision::Auto,
        /// The memory that a run must fit; 0 for what is free, `inf` for no check.
        limit_gib: f64 = 0.0,
    }
    Validating {
        /// Instances played in each environment. A longer validation file is cut here, with a
        /// warning, and a shorter one is repeated.
        episodes: usize = 256,
        /// Episodes on each instance, for [pass@k](evaluation.md#passk).
        samples: usize = 1,
        /// Steps between validations; 0 for the first and last only.
        every: usize = 10,
        /// For validation and `ragen eval`; 0 is greedy.
        temperature: f64 = 0.5,
        /// Tables `[validation.env.NAME]` of environments that are never trained on.
        #[cfg_attr(test, schemars(with = "serde_json::Map<String, serde_json::Value>"))]
        env: Envs = Envs::default(),
    }
    Checkpointing {
        /// Steps between checkpoints; 0 for the last and the best only.
        every: usize = 10,
        /// The latest ones kept, beside the best.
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
    /// Recorded by a run whose program [supplied one](algorithms.md#your-own).
    Own,
    /// The same, where that one has a critic.
    OwnWithCritic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Objective {
    Ppo,
    Gspo,
    Cispo,
    /// Recorded by a run whose program [supplied one](algorithms.md#your-own).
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
    /// A value head on the policy's own trunk.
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
    /// Down to zero at the last step.
    Linear,
    /// The same, along half a cosine wave.
    Cosine,
}
