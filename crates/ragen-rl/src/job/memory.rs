//! Sizes a GPU's batches from its free memory, and refuses a run that cannot fit before any weight
//! is loaded.

use agent::Context;
use core_compute::log_prob::CHUNK_LOGITS;
use lm::{Shape, Source};

use crate::job::batches::Batches;
use crate::rollout::tasks::Tasks;
use crate::settings::{Config, Critic, Objective};
use crate::{Error, Job};

const GIB: f64 = (1 << 30) as f64;

/// Larger batches keep a GPU no busier.
const LARGEST: Batches = Batches { wave: 1024, tokens: 1 << 15 };

/// The share of a GPU's spare memory that batches are sized for. The rest is lost between buffers.
const FILLED: f64 = 0.7;

/// A cache is pruned when it has grown by a quarter, and its buffers grow by half.
const CACHE_SLACK: f64 = 1.25 * 1.5;

/// The most that a run can need, in bytes: every reply is taken to reach its cap.
#[derive(Debug)]
struct Need {
    weights: f64,
    /// A wave's keys and values, and a GPU's copy of the weights for decoding. Freed before the update, which needs `activations` instead.
    cache: f64,
    activations: f64,
}

impl Need {
    fn total(&self) -> f64 {
        self.weights + self.cache.max(self.activations)
    }
}

/// Sets the job's batches for a training run, or says why it cannot fit.
pub(crate) fn fit(
    job: &Job,
    config: &Config,
    tasks: &Tasks,
    source: &Source,
    teacher: Option<&Source>,
) -> Result<(), Error> {
    let policy = estimator(job, config, tasks, source)?;
    let teacher = teacher.map_or(0, |teacher| {
        teacher.shape().weights() * config.memory.precision.bytes(&job.device, teacher.shape())
    });
    let need = |batches| {
        let need = policy(batches);
        Need { weights: need.weights + teacher as f64, ..need }
    };
    let limit = (config.memory.limit_gib > 0.0).then_some(config.memory.limit_gib * GIB);
    let free = *job.free_memory.get_or_init(|| free_memory(job));
    let usable = limit.into_iter().chain(free).reduce(f64::min).filter(|bytes| bytes.is_finite());
    let spare = usable.map(|bytes| bytes - need(LARGEST).weights);
    let need = need(size(job, config, spare, &need));
    let Some(room) = limit.or(free).filter(|&room| need.total() > room) else {
        return Ok(());
    };
    let remedy = if need.weights > room && !config.is_adapted() {
        "train an adapter (lora.rank=64), drop the second model (advantage.critic=head) or choose a smaller model"
    } else if need.weights > room {
        "quantise the model (lora.base_bits=4), or choose a smaller model or a lower lora.rank"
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

/// Sets the job's batches for a model that is loaded, and will only be sampled from.
pub(crate) fn fit_sampling(
    job: &Job,
    config: &Config,
    tasks: &Tasks,
    source: &Source,
) -> Result<(), Error> {
    let spare = job.device.memory().map(|bytes| bytes as f64);
    size(job, config, spare, &estimator(job, config, tasks, source)?);
    Ok(())
}

fn size(
    job: &Job,
    config: &Config,
    spare: Option<f64>,
    need: &impl Fn(Batches) -> Need,
) -> Batches {
    let fitting = spare.filter(|_| !job.device.is_cpu()).map(|spare| largest(FILLED * spare, need));
    let batches = fitting.unwrap_or(Batches::FIXED).unless_set(config);
    job.batches.set(Some(batches));
    batches
}

/// The largest powers of two whose cache and activations each fit in `spare` bytes.
fn largest(spare: f64, need: &impl Fn(Batches) -> Need) -> Batches {
    let mut batches = LARGEST;
    while batches.wave > 1 && need(batches).cache > spare {
        batches.wave /= 2;
    }
    while batches.tokens > 256 && need(batches).activations > spare {
        batches.tokens /= 2;
    }
    batches
}

fn estimator(
    job: &Job,
    config: &Config,
    tasks: &Tasks,
    source: &Source,
) -> Result<impl Fn(Batches) -> Need, Error> {
    let mut opening = [0; 2];
    for (_, task) in &tasks.all {
        let start = Tasks::validation(&**task, config.seed, 0, 0);
        let tokens =
            agent::opening_tokens(source.tokenizer(), &config.rules(), &start)?.unwrap_or_default();
        opening = std::array::from_fn(|part| tokens[part].max(opening[part]));
    }
    let (bytes, on_cpu) =
        (config.memory.precision.bytes(&job.device, source.shape()), job.device.is_cpu());
    let open = tasks
        .all
        .iter()
        .map(|(_, task)| task.concurrency().unwrap_or(usize::MAX))
        .max()
        .unwrap_or(1);
    Ok(move |batches: Batches| {
        need(
            config,
            Batches { wave: batches.wave.min(open), ..batches },
            source.shape(),
            opening,
            bytes,
            on_cpu,
        )
    })
}

/// How many contexts of so many tokens the memory that is free now can cache, if that is known.
pub fn contexts_that_fit(job: &Job, shape: Shape, tokens: usize) -> Option<usize> {
    let numbers = tokens.min(shape.positions) * shape.layers * 2 * shape.kv_heads * shape.head;
    let bytes = if job.device.supports_bf16() && !job.device.is_cpu() { 2.0 } else { 4.0 };
    Some((FILLED * free_memory(job)? / (CACHE_SLACK * bytes * numbers as f64)) as usize)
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
    batches: Batches,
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
    // Ranks share those by whole matrices, of which the embedding is the largest.
    let largest = if rank > 0 { 0.0 } else { (shape.vocabulary * shape.width) as f64 / all };
    let own = (1.0 / ranks::place().count as f64).max(largest);
    let copy = bytes + if bytes < 4.0 { 4.0 * own } else { 0.0 };
    let state = copy + 8.0 * own;
    let models = if config.critic() == Some(Critic::Separate) { 2.0 } else { 1.0 };
    let reference = if config.kl.coefficient > 0.0 { copy } else { 0.0 };
    // Overlapping rollouts keep two earlier policies, and run beside each other or an update.
    let (stale, together) = if rollout.overlap { (2.0 * copy, 2.0) } else { (0.0, 1.0) };
    let tables = shape.table_weights() as f64;
    let frozen = match config.base_bits() {
        Some(bits) => {
            (all - tables) * (f64::from(bits as u8) + 0.5) / 8.0
                + tables * if on_cpu { 2.0 } else { bytes }
        }
        None => frozen * bytes,
    };
    let weights = frozen + trained * (models * state + 4.0 + bytes + reference + stale);
    let bytes = if on_cpu { 4.0 } else { bytes };

    let thought = if prompt.think || !prompt.constrained { prompt.reply_tokens } else { 0 };
    let reply = thought + 8 * rollout.actions_per_turn;
    let full = prompt.context == Context::Full;
    let turns = config.most_turns();
    let shown = if full { turns } else { prompt.context_turns.min(turns) };
    let context =
        (first + reply + (shown - 1) * (message + reply)).min(prompt.context_tokens) as f64;
    let episode = context * if full { 1.0 } else { turns as f64 };
    let wave =
        batches.wave.min((rollout.groups * rollout.group_size).max(config.validation.episodes))
            as f64;
    let [layers, width, q, kv, mlp] = [
        shape.layers,
        shape.width,
        shape.heads * shape.head,
        shape.kv_heads * shape.head,
        // An expert also keeps a copy of its input and of its output.
        shape
            .experts
            .map_or(0, |experts| experts.active * (experts.mlp + shape.width))
            .max(shape.mlp),
    ]
    .map(|n| n as f64);
    // Decoding copies the projections that it stacks, or all
    // that it merges with an adapter, unless they are quantised or among experts. It keeps a row of f32 logits for each episode.
    let vocabulary = shape.vocabulary as f64;
    let copied = width * (q + 2.0 * (kv + mlp) + if rank > 0 { q + mlp } else { 0.0 });
    let copied = if config.base_bits().is_some() || shape.experts.is_some() { 0.0 } else { copied };
    let decoding = if on_cpu { 0.0 } else { layers * copied * bytes + 4.0 * wave * vocabulary };
    let cache = CACHE_SLACK * wave * episode * layers * 2.0 * kv * bytes + decoding;

    let minibatch = config.optimiser.minibatch.max(config.warm_start.batch) as f64;
    let is_tokenwise = matches!(config.loss.objective, Objective::Ppo | Objective::Cispo);
    let whole = if is_tokenwise { context } else { episode };
    let tokens = (batches.tokens as f64).min(minibatch * episode).max(whole);
    let layer = (4.0 * width + 3.0 * (q + kv + mlp)) * bytes;
    let kept = if memory.recompute { layers * width * bytes + layer } else { layers * layer };
    // A GPU holds a chunk of f32 logits and their gradient, and sums the output matrix's in f32.
    let logits = (tokens * vocabulary).min(CHUNK_LOGITS as f64) * (4.0 + bytes);
    let output = if rank > 0 { 0.0 } else { 4.0 * vocabulary * width };
    Need {
        weights,
        cache: together * cache,
        activations: together
            * (tokens * (kept + layer) + if on_cpu { 0.0 } else { logits + output }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    #[test]
    fn the_papers_step_with_a_1_7b_model_is_sized_to_fit_80_gib() {
        // Qwen3-1.7B, with the separate critic and the reference model of the vanilla preset.
        let source = Source::scratch(&Default::default(), &[], core_compute::Seed::new(0)).unwrap();
        let mut shape = source.shape();
        (shape.layers, shape.width, shape.mlp, shape.vocabulary) = (28, 2048, 6144, 151_936);
        (shape.heads, shape.kv_heads, shape.head, shape.tied) = (16, 8, 128, true);
        assert_eq!(shape.weights() / 10_000_000, 172);
        let settings = Settings::load("sokoban-vanilla", &[""; 0]).unwrap();
        let need = |batches| need(&settings.0, batches, shape, [400, 130], 2, false);
        let sized = |gib: f64| largest(FILLED * (gib * GIB - need(LARGEST).weights), &need);
        assert!(need(LARGEST).total() > 80.0 * GIB && need(sized(80.0)).total() < 80.0 * GIB);
        assert!(sized(80.0).wave < sized(140.0).wave && sized(80.0).tokens < sized(140.0).tokens);
    }
}
