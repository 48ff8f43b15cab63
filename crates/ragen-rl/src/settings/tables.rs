//! Every setting and its default. `docs/settings.md` explains them. Defaults follow the RAGEN
//! paper's StarPO-S.

use std::path::PathBuf;

use core_compute::advantage::Normalisation;
use lm::Precision;
use lm::api::Endpoint;
use serde::{Deserialize, Serialize};

use super::auto::OrAuto;
use super::envs::Envs;
use crate::algorithm::filter::Method;
use crate::algorithm::loss::{Aggregation, KlForm};
use crate::monitor::MonitorSettings;

/// Declares a table of settings with each default beside its key.
macro_rules! tables {
    ($($name:ident { $($key:ident: $type:ty = $default:expr,)* })*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct $name { $(pub $key: $type,)* }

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
        model: String = "Qwen/Qwen2.5-0.5B-Instruct".into(),
        adapter: Option<PathBuf> = None,
        seed: u64 = 1,
        steps: usize = 200,
        env: Envs = Envs::sokoban(),
        scratch: lm::Scratch = Default::default(),
        lora: Lora = Default::default(),
        rollout: Rollout = Default::default(),
        prompt: agent::Prompting = Default::default(),
        reward: Reward = Default::default(),
        filter: Filter = Default::default(),
        advantage: Advantage = Default::default(),
        loss: Loss = Default::default(),
        kl: Kl = Default::default(),
        optimiser: Optimiser = Default::default(),
        warm_start: WarmStart = Default::default(),
        memory: Memory = Default::default(),
        validation: Validating = Default::default(),
        checkpoint: Checkpointing = Default::default(),
        monitor: MonitorSettings = Default::default(),
        judge: Option<Endpoint> = None,
        endpoint: Option<Endpoint> = None,
    }
    Lora {
        rank: usize = 0,
        alpha: f64 = 64.0,
    }
    Rollout {
        groups: usize = 8,
        group_size: usize = 16,
        turns: usize = 5,
        actions_per_turn: usize = 5,
        actions_per_episode: usize = 10,
        temperature: f64 = 1.0,
        reuse: usize = 1,
        shared_luck: bool = false,
    }
    Reward {
        scale: f64 = 1.0,
        format_penalty: f64 = 0.1,
        reasoning: f64 = 0.0,
        judge: f64 = 0.0,
    }
    Filter {
        method: Method = Method::Std,
        keep: f64 = 0.25,
        drop_zero: bool = false,
    }
    Advantage {
        estimator: Estimator = Estimator::Gae,
        critic: Critic = Critic::Separate,
        gamma: f64 = 1.0,
        lambda: f64 = 1.0,
        turn_gamma: f64 = 0.95,
        turn_rewards: bool = false,
        normalise: OrAuto<Normalisation> = OrAuto(None),
        normalise_over: Peers = Peers::Group,
        step_weight: f64 = 1.0,
        divide_by_length: bool = false,
    }
    Loss {
        clip_low: f64 = 0.2,
        clip_high: f64 = 0.28,
        dual_clip: f64 = 3.0,
        entropy: f64 = 0.001,
        value: f64 = 1.0,
        value_clip: f64 = 0.5,
        aggregation: Aggregation = Aggregation::TokenMean,
    }
    Kl {
        coefficient: f64 = 0.0,
        place: KlPlace = KlPlace::Reward,
        form: OrAuto<KlForm> = OrAuto(None),
        target: f64 = 0.0,
    }
    Optimiser {
        learning_rate: f64 = 1e-6,
        critic_learning_rate: f64 = 1e-5,
        warmup: usize = 0,
        schedule: Schedule = Schedule::Constant,
        betas: [f64; 2] = [0.9, 0.999],
        weight_decay: f64 = 0.01,
        gradient_norm: f64 = 1.0,
        minibatch: usize = 32,
        epochs: usize = 1,
    }
    WarmStart {
        steps: usize = 0,
        transcripts: Option<PathBuf> = None,
        episodes: usize = 1000,
        batch: usize = 32,
        learning_rate: f64 = 1e-4,
    }
    Memory {
        wave: usize = 32,
        micro_batch_tokens: usize = 2048,
        recompute: bool = false,
        share_prefixes: bool = true,
        precision: Precision = Precision::Auto,
        limit_gib: f64 = 0.0,
    }
    Validating {
        episodes: usize = 256,
        every: usize = 10,
        temperature: f64 = 0.5,
        env: Envs = Envs::default(),
    }
    Checkpointing {
        every: usize = 10,
        keep: usize = 2,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Estimator {
    Gae,
    BiLevelGae,
    Grpo,
    DrGrpo,
    Rloo,
    Gigpo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Critic {
    /// A second copy of the model.
    Separate,
    /// A value head on the policy's own trunk.
    Head,
}

/// The episodes that a return is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Peers {
    Group,
    Env,
    Batch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KlPlace {
    Reward,
    Loss,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Schedule {
    Constant,
    /// Down to zero at the last step.
    Linear,
}
