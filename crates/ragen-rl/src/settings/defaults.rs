//! The defaults that follow the task, the model and the device. `docs/reference/training.md` lists
//! them, and `docs/evidence/training.md` says what they were measured on.

use agent::{Form, Style};
use envs::{Spec, questions};
use toml::Value;

use super::{Config, EnvKind, EnvTable, Loss, Objective, SCRATCH};

/// Settings by their dotted keys.
type Defaults = Vec<(&'static str, Value)>;

/// `config` has the paper's values where `is_given` says that the user gave none. `on_cpu` is for
/// training there; an evaluation takes the same defaults on every device.
pub(super) fn fitting(config: &Config, is_given: &dyn Fn(&str) -> bool, on_cpu: bool) -> Defaults {
    // A CPU takes few steps, so they must be longer.
    let [rate, on_a_gpu] = match config {
        _ if config.model == SCRATCH => [1e-3, 1e-3],
        _ if config.is_adapted() => [2e-4, 2e-5],
        _ => [3e-5, 1e-6],
    };
    let mut defaults: Defaults = vec![
        ("optimiser.learning_rate", if on_cpu { rate } else { on_a_gpu }.into()),
        ("optimiser.critic_learning_rate", rate.into()),
    ];
    let is_slow = on_cpu && config.model != SCRATCH;
    let tables = config.env.0.values().chain(config.validation.env.0.values());
    let others = tables.filter(|table| !table.is_agent());
    if let Some(files) = others.map(questions).collect::<Option<Vec<_>>>() {
        // An agent writes its own prompts, so only their limits apply to it.
        let of_agents = [
            ("prompt.reply", "text".into()),
            ("prompt.think", false.into()),
            ("rollout.turns", 32.into()),
        ];
        defaults.extend(if files.is_empty() {
            of_agents.into()
        } else {
            prompt(config, is_given, &files, is_slow)
        });
        defaults.extend(training(config, is_given, is_slow));
    }
    // Of two defaults for a key, the later holds.
    defaults.extend(algorithm(config, is_given));
    defaults.retain(|(key, _)| !is_given(key));
    defaults
}

/// An objective's usual clips and average. CISPO's ratio ends at 5, as TRL advises.
pub(super) fn of_objective(objective: Objective) -> Defaults {
    let ppo = Loss::default();
    let (low, high, aggregation) = match objective {
        Objective::Gspo => (3e-4, 4e-4, "seq_mean_token_mean"),
        Objective::Cispo => (1.0, 4.0, "token_mean"),
        _ => (ppo.clip_low, ppo.clip_high, "token_mean"),
    };
    vec![
        ("loss.clip_low", low.into()),
        ("loss.clip_high", high.into()),
        ("loss.aggregation", aggregation.into()),
    ]
}

const OF_A_CRITIC: [&str; 5] = [
    "advantage.critic",
    "advantage.gamma",
    "advantage.lambda",
    "advantage.turn_rewards",
    "optimiser.critic_learning_rate",
];

/// A teacher teaches in every group, whatever its rewards, and dynamic sampling has filtered the groups
/// already.
fn algorithm(config: &Config, is_given: &dyn Fn(&str) -> bool) -> Defaults {
    let mut defaults = of_objective(config.loss.objective);
    if config.teacher.model.is_some() {
        let estimator =
            if config.rollout.group_size > 1 { "dr_grpo" } else { "reinforce_plus_plus" };
        defaults.push(("filter.drop_zero", false.into()));
        defaults.extend(
            (!OF_A_CRITIC.into_iter().any(is_given))
                .then(|| ("advantage.estimator", estimator.into())),
        );
    }
    let is_filtered = config.teacher.model.is_some() || config.filter.resample > 0;
    defaults.extend(
        (is_filtered && !is_given("filter.keep")).then(|| ("filter.method", "none".into())),
    );
    defaults
}

pub(super) fn questions(table: &EnvTable) -> Option<&questions::Settings> {
    let EnvKind::BuiltIn(spec) = &table.kind else { return None };
    let (Spec::Questions(settings) | Spec::Math(settings)) = &**spec else { return None };
    Some(settings)
}

/// The model sees the question, and its reply is the answer. Where the answers are listed, it
/// chooses among them. Settings that only make sense with tags bring the tags.
fn prompt(
    config: &Config,
    is_given: &dyn Fn(&str) -> bool,
    files: &[&questions::Settings],
    is_slow: bool,
) -> Defaults {
    let (prompt, is_served) = (&config.prompt, config.endpoint.is_some());
    let asks_for_tags = match is_given("prompt.reply") {
        true => prompt.reply == Form::Tags,
        false => {
            let is_paper = is_given("prompt.style") && prompt.style == Style::Paper;
            is_paper || is_given("prompt.think") && prompt.think || config.reward.reasoning > 0.0
        }
    };
    let is_listed = files.iter().all(|file| !file.actions.is_empty());
    let is_free = is_served || is_given("prompt.reply") || is_given("prompt.constrained");
    let chooses = is_listed && !is_free && !asks_for_tags;
    let attempts = files.iter().map(|file| file.attempts).max().unwrap_or(1).clamp(1, 1000) as i64;
    vec![
        (
            "prompt.reply",
            if asks_for_tags || chooses || prompt.constrained { "tags" } else { "text" }.into(),
        ),
        ("prompt.style", if asks_for_tags { "paper" } else { "plain" }.into()),
        ("prompt.think", asks_for_tags.into()),
        ("prompt.constrained", chooses.into()),
        ("prompt.system", "".into()),
        // A served model may be one that thinks at length.
        (
            "prompt.reply_tokens",
            if is_served {
                4096
            } else if is_slow {
                64
            } else {
                400
            }
            .into(),
        ),
        ("rollout.turns", attempts.into()),
        ("rollout.actions_per_turn", 1.into()),
        ("rollout.actions_per_episode", attempts.into()),
    ]
}

/// Dr. GRPO, with one optimiser step for each rollout, on the groups whose rewards vary. Its
/// advantages are on the scale of the reward, which no fixed entropy bonus would suit.
/// Settings that only make sense with a critic or a filter bring those.
fn training(config: &Config, is_given: &dyn Fn(&str) -> bool, is_slow: bool) -> Defaults {
    let size =
        |key, given: usize, slow: usize| if is_slow && !is_given(key) { slow } else { given };
    let groups = size("rollout.groups", config.rollout.groups, config.env.0.len().max(4));
    let group_size = size("rollout.group_size", config.rollout.group_size, 8);
    let wants_critic = group_size == 1 || OF_A_CRITIC.into_iter().any(is_given);
    let has_critic =
        if is_given("advantage.estimator") { config.critic().is_some() } else { wants_critic };
    // A model from scratch learns far faster from several small steps.
    let whole = groups.saturating_mul(group_size);
    let minibatch = if config.model == SCRATCH { config.optimiser.minibatch } else { whole };
    let count = |count: usize| Value::from(count.clamp(1, 1 << 20) as i64);
    vec![
        ("steps", if is_slow { 30 } else { 200 }.into()),
        ("rollout.groups", count(groups)),
        ("rollout.group_size", count(group_size)),
        ("advantage.estimator", if wants_critic { "gae" } else { "dr_grpo" }.into()),
        ("loss.entropy", 0.0.into()),
        ("filter.method", if is_given("filter.keep") { "std" } else { "none" }.into()),
        ("filter.drop_zero", (group_size > 1 && !has_critic && !is_given("filter.method")).into()),
        ("optimiser.minibatch", count(minibatch)),
        // Short passes let a run stop within seconds.
        ("memory.micro_batch_tokens", if is_slow { 512 } else { 0 }.into()),
        ("validation.episodes", if is_slow { 128 } else { 256 }.into()),
        ("validation.every", if is_slow { 15 } else { 10 }.into()),
    ]
}
