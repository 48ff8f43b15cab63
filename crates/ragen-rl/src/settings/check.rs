//! The limits of each setting, and the combinations that make no sense.

use agent::{Form, Rules};
use core_compute::advantage::Normalisation;

use super::{Config, Estimator, MOST_STEPS, SCRATCH};
use crate::algorithm::filter::Method;

/// The most episodes in a step, a validation or a warm start.
const MOST_EPISODES: usize = 1 << 20;

/// The first key that is wrong, and why.
pub(super) fn check(c: &Config) -> Result<(), (&'static str, String)> {
    counts(c)?;
    numbers(c)?;
    match conflicts(c).into_iter().find(|&(_, wrong, _)| wrong) {
        Some((key, _, problem)) => Err((key, problem.into())),
        None => Ok(()),
    }
}

fn counts(c: &Config) -> Result<(), (&'static str, String)> {
    let limits = [
        ("steps", c.steps, 0..=MOST_STEPS),
        ("lora.rank", c.lora.rank, 0..=4096),
        ("rollout.groups", c.rollout.groups, 1..=MOST_EPISODES),
        ("rollout.group_size", c.rollout.group_size, 1..=MOST_EPISODES / c.rollout.groups.max(1)),
        ("rollout.turns", c.rollout.turns, 1..=Rules::MOST_TURNS),
        ("rollout.actions_per_turn", c.rollout.actions_per_turn, 1..=1000),
        ("rollout.actions_per_episode", c.rollout.actions_per_episode, 1..=100_000),
        ("rollout.reuse", c.rollout.reuse, 1..=1000),
        ("filter.resample", c.filter.resample, 0..=100),
        ("prompt.context_turns", c.prompt.context_turns, 1..=Rules::MOST_TURNS),
        ("prompt.reply_tokens", c.prompt.reply_tokens, 1..=1 << 20),
        ("prompt.context_tokens", c.prompt.context_tokens, 2..=1 << 20),
        ("optimiser.minibatch", c.optimiser.minibatch, 1..=MOST_EPISODES),
        ("optimiser.epochs", c.optimiser.epochs, 1..=1000),
        ("warm_start.steps", c.warm_start.steps, 0..=MOST_STEPS),
        ("warm_start.episodes", c.warm_start.episodes, 1..=MOST_EPISODES),
        ("warm_start.batch", c.warm_start.batch, 1..=MOST_EPISODES),
        ("memory.wave", c.memory.wave, 0..=MOST_EPISODES),
        ("memory.micro_batch_tokens", c.memory.micro_batch_tokens, 0..=1 << 24),
        ("validation.episodes", c.validation.episodes, 1..=MOST_EPISODES),
        (
            "validation.samples",
            c.validation.samples,
            1..=MOST_EPISODES / c.validation.episodes.max(1),
        ),
        ("checkpoint.keep", c.checkpoint.keep, 1..=1_000_000),
    ];
    match limits.into_iter().find(|(_, value, range)| !range.contains(value)) {
        Some((key, _, range)) => {
            Err((key, format!("must be from {} to {}", range.start(), range.end())))
        }
        None => Ok(()),
    }
}

fn numbers(c: &Config) -> Result<(), (&'static str, String)> {
    let (share, size, unbounded) = (0.0..=1.0, 0.0..=1e6, 0.0..=f64::INFINITY);
    let (temperature, beta) = (0.0..=100.0, 0.0..=0.999_999);
    let keep = if c.filter.method == Method::TopCount { 1.0..=1e6 } else { share.clone() };
    let limits = [
        ("epochs", c.epochs, &size),
        ("lora.alpha", c.lora.alpha, &size),
        ("rollout.temperature", c.rollout.temperature, &temperature),
        ("reward.scale", c.reward.scale, &size),
        ("reward.format_penalty", c.reward.format_penalty, &size),
        ("reward.overlong", c.reward.overlong, &size),
        ("reward.overlong_share", c.reward.overlong_share, &(1e-6..=1.0)),
        ("reward.reasoning", c.reward.reasoning, &size),
        ("teacher.weight", c.teacher.weight, &size),
        ("reward.judge", c.reward.judge, &size),
        ("filter.keep", c.filter.keep, &keep),
        ("advantage.gamma", c.advantage.gamma, &share),
        ("advantage.lambda", c.advantage.lambda, &share),
        ("advantage.turn_gamma", c.advantage.turn_gamma, &share),
        ("advantage.step_weight", c.advantage.step_weight, &size),
        ("loss.clip_low", c.loss.clip_low, &share),
        ("loss.clip_high", c.loss.clip_high, &unbounded),
        ("loss.dual_clip", c.loss.dual_clip, &(1.0..=f64::INFINITY)),
        ("loss.entropy", c.loss.entropy, &size),
        ("loss.value", c.loss.value, &size),
        ("loss.value_clip", c.loss.value_clip, &unbounded),
        ("kl.coefficient", c.kl.coefficient, &size),
        ("kl.target", c.kl.target, &size),
        ("optimiser.learning_rate", c.optimiser.learning_rate, &share),
        ("optimiser.critic_learning_rate", c.optimiser.critic_learning_rate, &share),
        ("optimiser.betas", c.optimiser.betas[0], &beta),
        ("optimiser.betas", c.optimiser.betas[1], &beta),
        ("optimiser.weight_decay", c.optimiser.weight_decay, &share),
        ("optimiser.gradient_norm", c.optimiser.gradient_norm, &(1e-6..=f64::INFINITY)),
        ("warm_start.learning_rate", c.warm_start.learning_rate, &share),
        ("memory.limit_gib", c.memory.limit_gib, &unbounded),
        ("validation.temperature", c.validation.temperature, &temperature),
    ];
    match limits.into_iter().find(|(_, value, range)| !range.contains(value)) {
        Some((key, _, range)) => {
            Err((key, format!("must be from {} to {}", range.start(), range.end())))
        }
        None => Ok(()),
    }
}

fn conflicts(c: &Config) -> [(&'static str, bool, &'static str); 23] {
    let by_turn = c.advantage.turn_rewards
        && matches!(c.advantage.estimator, Estimator::Gae | Estimator::ReinforcePlusPlus)
        || c.advantage.estimator == Estimator::BiLevelGae;
    let alone = c.rollout.group_size == 1;
    let compares_in_group = c.advantage.estimator == Estimator::Gigpo
        || c.advantage.normalise_over == super::Peers::Group
            && c.normalisation() != Normalisation::Identity;

    [
        ("env", c.env.0.is_empty(), "name at least one environment, such as [env.sokoban]"),
        ("seed", i64::try_from(c.seed).is_err(), "must be below 2^63"),
        (
            "validation.env",
            c.validation.env.0.keys().any(|name| c.env.0.contains_key(name)),
            "has the name of a training environment; rename it and set its `kind`",
        ),
        (
            "rollout.groups",
            c.rollout.groups < c.env.0.len(),
            "must be at least the number of environments",
        ),
        (
            "model",
            c.model == SCRATCH && c.is_adapted(),
            "a model from scratch cannot have an adapter",
        ),
        (
            "scratch.words",
            c.scratch.words.len() > 10_000 || !c.scratch.words.iter().all(|word| word.is_ascii()),
            "may hold up to 10,000 words, in ASCII; remove the others, which are then spelled out",
        ),
        (
            "lora.rank",
            c.lora.rank > 0 && c.adapter.is_some(),
            "would add a second adapter; set it to 0 to go on training `adapter`",
        ),
        (
            "lora.base_bits",
            c.lora.base_bits > 0 && c.base_bits().is_none(),
            "must be 4 or 8, or 0 for none",
        ),
        (
            "lora.base_bits",
            c.lora.base_bits > 0 && !c.is_adapted(),
            "quantised weights cannot be trained; add an adapter, such as lora.rank=16",
        ),
        (
            "validation.env",
            c.validation.env.0.values().any(|table| table.weight.is_some()),
            "is never trained on, so it has no `weight`; remove that",
        ),
        (
            "prompt.stop",
            c.prompt.stop.len() > 64
                || c.prompt.stop.iter().any(|stop| !(1..=256).contains(&stop.len())),
            "may hold up to 64 strings, of 1 to 256 bytes each",
        ),
        (
            "reward.scale",
            c.reward.scale == 0.0 && c.teacher.model.is_some() && c.filter.drops_flat_groups(),
            "at 0 all returns in a group are equal, so the filter drops every group; \
             set filter.drop_zero=false and filter.resample=0",
        ),
        (
            "reward.scale",
            c.reward.scale == 0.0 && c.teacher.model.is_some() && c.critic().is_some(),
            "at 0 a critic would add only noise to the teacher; set advantage.estimator=dr_grpo",
        ),
        (
            "advantage.normalise",
            by_turn && c.normalisation() != Normalisation::Identity,
            "applies to an episode's return, and here each turn keeps its own reward; remove it",
        ),
        (
            "rollout.group_size",
            alone && compares_in_group,
            "a group of one episode has no baseline to compare with; raise it, or use \
             the gae estimator",
        ),
        (
            "rollout.group_size",
            alone && (c.filter.method != Method::None || c.filter.drops_flat_groups()),
            "a group of one has no spread to filter by; raise it, or set filter.method=none",
        ),
        (
            "reward.reasoning",
            c.reward.reasoning > 0.0 && !c.prompt.think,
            "needs thoughts to check; set prompt.think=true",
        ),
        (
            "prompt.constrained",
            c.prompt.constrained && c.prompt.reply != Form::Tags,
            "applies only to answers in tags; set it to false, or prompt.reply=tags",
        ),
        (
            "prompt.template",
            ["messages", "tools", "add_generation_prompt"]
                .iter()
                .any(|&key| c.prompt.template.contains_key(key)),
            "`messages`, `tools` and `add_generation_prompt` are set by the run; remove them",
        ),
        (
            "warm_start.steps",
            c.warm_start.steps > 0
                && c.warm_start.transcripts.is_none()
                && c.prompt.reply == Form::Tools,
            "a solver cannot write this model's tool calls; give warm_start.transcripts",
        ),
        (
            "reward.judge",
            (c.reward.judge > 0.0) != c.judge.is_some(),
            "needs both a weight above 0 and a [judge] table with `url` and `model`",
        ),
        (
            "rollout.overlap",
            c.rollout.overlap && c.rollout.reuse > 1,
            "episodes would be more than one step stale; set rollout.reuse=1",
        ),
        (
            "checkpoint.every",
            !c.checkpoint.every.is_multiple_of(c.rollout.reuse),
            "must be a multiple of rollout.reuse, since rollouts are not saved",
        ),
    ]
}
