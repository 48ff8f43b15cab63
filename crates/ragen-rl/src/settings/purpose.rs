//! Refuses an argument that would change nothing, since whoever typed it expects otherwise.

use agent::{Context, Form};

use super::{Config, Critic, EnvTable, Estimator, Objective, SCRATCH, Settings, is_under};
use crate::Error;
use crate::algorithm::filter::Method;

/// What settings are read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// `ragen train`.
    Train,
    /// `ragen eval`.
    Eval,
    /// `ragen play`.
    Play,
    /// `ragen serve`.
    Serve,
}

const OF_ENVS: &[&str] = &["env", "validation.env"];
const OF_EPISODES: &[&str] = &[
    "model",
    "scratch",
    "seed",
    "prompt",
    "rollout.turns",
    "rollout.actions_per_turn",
    "rollout.actions_per_episode",
];
/// An agent of the user's writes its own prompts, and reads the replies itself.
const OF_OUR_PROMPTS: &[&str] = &[
    "prompt.style",
    "prompt.system",
    "prompt.reply",
    "prompt.think",
    "prompt.claims",
    "prompt.constrained",
    "prompt.context",
    "prompt.context_turns",
    "prompt.stop",
    "rollout.actions_per_turn",
    "rollout.actions_per_episode",
    "reward.format_penalty",
];
const OF_EVALUATION: &[&str] = &[
    "adapter",
    "lora",
    "endpoint",
    "validation.episodes",
    "validation.samples",
    "validation.temperature",
    "memory.wave",
    "memory.micro_batch_tokens",
    "memory.share_prefixes",
    "memory.precision",
];

impl Settings {
    /// Checks the overrides that changed a setting. A file may hold settings for any purpose.
    #[doc(hidden)]
    pub fn used_for(self, purpose: Purpose) -> Result<Self, Error> {
        let (command, read): (_, &[&[&str]]) = match purpose {
            Purpose::Train => ("train", &[Config::KEYS]),
            Purpose::Eval => ("eval", &[OF_ENVS, OF_EPISODES, OF_EVALUATION]),
            Purpose::Play => ("play", &[OF_ENVS, OF_EPISODES]),
            Purpose::Serve => ("serve", &[OF_ENVS]),
        };
        let (leaves, rollout) = (self.0.leaves(), &self.0.rollout);
        let number = |key: &str| leaves.get(key).and_then(toml::Value::as_integer);
        let answers = |table: &str| {
            let limit =
                |key: &str, usual: usize| number(&format!("{table}.{key}")).unwrap_or(usual as i64);
            limit("turns", rollout.turns)
                .min(limit("actions_per_episode", rollout.actions_per_episode))
        };
        let is_unread =
            |key: &str| match key.strip_prefix("env.").and_then(|rest| rest.split_once('.')) {
                Some((_, "weight")) => purpose != Purpose::Train,
                Some((_, "turns" | "actions_per_episode")) => purpose == Purpose::Serve,
                _ => false,
            };
        for key in &self.1.overridden {
            let other = match key.as_str() {
                "rollout.temperature" if purpose == Purpose::Eval => {
                    ", or set validation.temperature"
                }
                _ => "",
            };
            let problem = match idle(&self.0).find(|(keys, ..)| is_under(key, keys)) {
                _ if !is_under(key, &read.concat()) || is_unread(key) => {
                    format!("`ragen {command}` makes no use of it; remove it{other}")
                }
                Some((_, _, needs)) => {
                    format!("it has no effect without {needs}; add that, or remove it")
                }
                None if purpose != Purpose::Serve
                    && key
                        .strip_suffix(".attempts")
                        .is_some_and(|table| number(key) > Some(answers(table))) =>
                {
                    "rollout.turns and rollout.actions_per_episode must be at least \
                     this large; raise them"
                        .into()
                }
                None => continue,
            };
            return Err(self.1.source.error(key, problem).into());
        }
        Ok(self)
    }
}

/// The settings that others have left without effect, and what they would need.
fn idle(c: &Config) -> impl Iterator<Item = (&'static [&'static str], bool, &'static str)> {
    let settings: [(&[&str], _, _); 16] = [
        (
            OF_OUR_PROMPTS,
            c.env.0.values().chain(c.validation.env.0.values()).all(EnvTable::is_agent),
            "an environment that is not an agent",
        ),
        (&["steps"], c.epochs > 0.0, "epochs=0"),
        (&["reward.overlong_share"], c.reward.overlong == 0.0, "reward.overlong"),
        (&["teacher.weight"], c.teacher.model.is_none(), "teacher.model"),
        (&["loss.dual_clip"], c.loss.objective != Objective::Ppo, "loss.objective=ppo"),
        (
            &["advantage.gamma"],
            c.critic().is_none() && c.advantage.estimator != Estimator::ReinforcePlusPlus,
            "advantage.estimator=gae",
        ),
        (&["lora.alpha", "lora.target_modules"], c.lora.rank == 0, "lora.rank"),
        (&["scratch"], c.model != SCRATCH, "model=scratch"),
        (&["filter.keep"], c.filter.method == Method::None, "a filter.method"),
        (&["kl.target", "kl.form", "kl.place"], c.kl.coefficient == 0.0, "kl.coefficient"),
        (
            &["warm_start.transcripts", "warm_start.learning_rate"],
            c.warm_start.steps == 0,
            "warm_start.steps",
        ),
        (
            &["prompt.context_turns"],
            c.prompt.context == Context::Full && c.prompt.context_turns < c.most_turns(),
            "another prompt.context",
        ),
        (
            &["advantage.critic", "advantage.lambda", "loss.value"],
            c.critic().is_none(),
            "advantage.estimator=gae",
        ),
        (&["adapter", "lora"], c.endpoint.is_some(), "a local model in place of [endpoint]"),
        (&["prompt.think"], c.prompt.think && c.prompt.reply != Form::Tags, "prompt.reply=tags"),
        (
            &["optimiser.critic_learning_rate"],
            c.critic() != Some(Critic::Separate),
            "a separate critic",
        ),
    ];
    settings.into_iter().filter(|&(_, is_idle, _)| is_idle)
}
