//! Refuses a run that cannot fit, before any weight is loaded.

use agent::Context;
use lm::{Shape, Source};

use crate::settings::{Config, Critic};
use crate::tasks::Tasks;
use crate::{Error, Job};

const GIB: f64 = (1 << 30) as f64;

/// The most logits in one of `log_prob::from_hidden`'s chunks on a GPU.
const LOGITS: f64 = (1 << 27) as f64;

/// The most that a run can need, in bytes: every reply is taken to reach its cap.
#[derive(Debug)]
struct Need {
    weights: f64,
    /// A wave's keys and values. Freed before the update, which needs `activations` instead.
    cache: f64,
    activations: f64,
}

impl Need {
    fn total(&self) -> f64 {
        self.weights + self.cache.max(self.activations)
    }
}

pub(crate) fn check(
    job: &Job,
    config: &Config,
    tasks: &Tasks,
    source: &Source,
) -> Result<(), Error> {
    let mut opening = [0; 2];
    for (_, task) in &tasks.all {
        let start = Tasks::validation(&**task, 1)[0];
        let tokens =
            agent::opening_tokens(source.tokenizer(), &config.rules(), &start)?.unwrap_or_default();
        opening = std::array::from_fn(|part| tokens[part].max(opening[part]));
    }
    let bytes = config.memory.precision.bytes(&job.device);
    let need = need(config, source.shape(), opening, bytes, job.device.is_cpu());
    let limit = (config.memory.limit_gib > 0.0).then_some(config.memory.limit_gib * GIB);
    let free = || *job.free_memory.get_or_init(|| free_memory(job));
    let Some(room) = limit.or_else(free).filter(|&room| need.total() > room) else {
        return Ok(());
    };
    let remedy = if need.weights > room && !config.is_adapted() {
        "train an adapter (lora.rank=64), drop the second model (advantage.critic=head) or choose a smaller model"
    } else if need.weights > room {
        "choose a smaller model or a lower lora.rank"
    } else if need.cache > need.activations {
        "lower memory.wave or prompt.reply_tokens"
    } else {
        "set memory.recompute=true, or lower memory.micro_batch_tokens or prompt.context_tokens"
    };
    let [total, room, weights, cache, activations] =
        [need.total(), room, need.weights, need.cache, need.activations].map(|bytes| bytes / GIB);
    Err(Error::Input(format!(
        "this run may need {total:.1} GiB and has {room:.1}: {weights:.1} for weights and optimisers, \
         with {cache:.1} to sample or {activations:.1} to train; {remedy} (memory.limit_gib=inf skips this check)"
    )))
}

fn free_memory(job: &Job) -> Option<f64> {
    if !job.device.is_cpu() {
        return job.device.memory().map(|bytes| bytes as f64);
    }
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // A container's own "free" figure counts its page cache as used, so take its ceiling.
    let ceiling = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    Some(system.available_memory().min(ceiling) as f64).filter(|&bytes| bytes > 0.0)
}

/// `opening` is the tokens of the first prompt and of one turn's message; `bytes` is the size of a
/// working weight, and so of an activation, except on the CPU, where those are f32.
fn need(
    config: &Config,
    shape: Shape,
    [first, message]: [usize; 2],
    bytes: usize,
    on_cpu: bool,
) -> Need {
    let Config { prompt, rollout, memory, .. } = config;
    let (all, bytes) = (shape.weights() as f64, bytes as f64);
    // An adapter from a folder has not been read yet: take the usual rank.
    let rank = if config.adapter.is_some() { 64 } else { config.lora.rank };
    let (frozen, trained) =
        if rank > 0 { (all, shape.adapter_weights(rank) as f64) } else { (0.0, all) };
    // A master and two moments, with a working copy unless that is the master. One model at a time
    // has gradients: the running sum, and a micro-batch's.
    let state = 12.0 + if bytes < 4.0 { bytes } else { 0.0 };
    let models = if config.critic() == Some(Critic::Separate) { 2.0 } else { 1.0 };
    let reference = if config.kl.coefficient > 0.0 { state - 8.0 } else { 0.0 };
    let weights = frozen * bytes + trained * (models * state + 4.0 + bytes + reference);
    let bytes = if on_cpu { 4.0 } else { bytes };

    let thought = if prompt.think || !prompt.constrained { prompt.reply_tokens } else { 0 };
    let reply = thought + 8 * rollout.actions_per_turn;
    let full = prompt.context == Context::Full;
    let shown = if full { rollout.turns } else { prompt.context_turns.min(rollout.turns) };
    let context =
        (first + reply + (shown - 1) * (message + reply)).min(prompt.context_tokens) as f64;
    let episode = context * if full { 1.0 } else { rollout.turns as f64 };
    let wave =
        memory.wave.min((rollout.groups * rollout.group_size).max(config.validation.episodes))
            as f64;
    let [layers, width, q, kv, mlp] = [
        shape.layers,
        shape.width,
        shape.heads * shape.head,
        shape.kv_heads * shape.head,
        shape.mlp,
    ]
    .map(|n| n as f64);
    // The cache grows by half when it is full.
    let cache = 1.5 * wave * episode * layers * 2.0 * kv * bytes;

    let minibatch = config.optimiser.minibatch.max(config.warm_start.batch) as f64;
    let tokens = (memory.micro_batch_tokens as f64).min(minibatch * episode).max(context);
    let layer = (4.0 * width + 3.0 * (q + kv + mlp)) * bytes;
    let kept = if memory.recompute { layers * width * bytes + layer } else { layers * layer };
    // A GPU holds one chunk of logits, and their gradient.
    let logits = if on_cpu { 0.0 } else { (tokens * shape.vocabulary as f64).min(LOGITS) };
    Need { weights, cache, activations: tokens * (kept + layer) + 2.0 * logits * bytes }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    #[test]
    fn the_papers_step_with_a_1_7b_model_is_within_80_gb() {
        // Qwen3-1.7B, with the separate critic and the reference model of the vanilla preset.
        let source = Source::scratch(&Default::default(), &[], core_compute::Seed::new(0)).unwrap();
        let mut shape = source.shape();
        (shape.layers, shape.width, shape.mlp, shape.vocabulary) = (28, 2048, 6144, 151_936);
        (shape.heads, shape.kv_heads, shape.head, shape.tied) = (16, 8, 128, true);
        assert_eq!(shape.weights() / 10_000_000, 172);
        let gigabytes = |overrides: &[&str]| {
            let settings = Settings::load("sokoban-vanilla", overrides).unwrap();
            need(&settings.0, shape, [400, 130], 2, false).total() / 1e9
        };
        assert!(gigabytes(&[]) > 80.0);
        let fitted = gigabytes(&["memory.wave=16"]);
        assert!(fitted < 80.0, "{fitted}");
    }
}
