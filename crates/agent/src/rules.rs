//! How long an episode may be, and what the model is shown.

use std::borrow::Cow;

use envs::Task;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::reply::{ANSWER, THINK};

/// The terms on which episodes are played. The defaults are the RAGEN paper's.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rules {
    /// Replies in an episode.
    pub turns: usize,
    /// Actions taken from one reply. Further ones are ignored, without penalty.
    pub actions_per_turn: usize,
    /// Actions executed in an episode.
    pub actions_per_episode: usize,
    /// What the model is shown, and how it replies.
    pub prompt: Prompting,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            turns: 5,
            actions_per_turn: 5,
            actions_per_episode: 10,
            prompt: Prompting::default(),
        }
    }
}

impl Rules {
    /// The most that settings may give as `turns`.
    pub const MOST_TURNS: usize = 1000;

    /// These rules, under the task's own limits.
    pub fn for_task(&self, task: &dyn Task) -> Cow<'_, Self> {
        let (limits, mut rules) = (task.limits(), Cow::Borrowed(self));
        limits.turns.inspect(|&turns| rules.to_mut().turns = turns);
        limits.actions_per_episode.inspect(|&actions| rules.to_mut().actions_per_episode = actions);
        rules
    }

    /// The most actions in one reply. Raw text is always one.
    pub fn per_turn(&self) -> usize {
        if self.prompt.reply == Form::Text { 1 } else { self.actions_per_turn }
    }
}

/// What the model is shown, and how it replies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Prompting {
    /// The text around each observation.
    pub style: Style,
    /// The system message; none if empty.
    pub system: String,
    /// How a reply gives its actions.
    pub reply: Form,
    /// Extra chat-template variables, such as `enable_thinking`.
    pub template: Map<String, Value>,
    /// Whether a `tags` reply opens with `<think>`. `enable_thinking = false` in `template` also
    /// turns this off.
    pub think: bool,
    /// Tells the model which claims in its thought the environment can check.
    pub claims: bool,
    /// Limits a `tags` answer to the environment's listed actions, in sampling and in the loss.
    pub constrained: bool,
    /// Which earlier turns the model sees.
    pub context: Context,
    /// Turns shown, including the current one, unless `context` is `full`; -1 for all.
    #[serde(deserialize_with = "turns_or_all")]
    pub context_turns: usize,
    /// The most tokens in a free-form reply or thought.
    pub reply_tokens: usize,
    /// Strings that end a free-form reply or thought. A `text` reply omits the string; other forms
    /// keep it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stop: Vec<String>,
    /// An episode ends when its prompt reaches this length or the model's limit.
    pub context_tokens: usize,
}

impl Default for Prompting {
    fn default() -> Self {
        Self {
            style: Style::Paper,
            system: "You are a helpful assistant.".into(),
            reply: Form::Tags,
            template: Map::new(),
            think: true,
            claims: false,
            constrained: false,
            context: Context::Full,
            context_turns: 1,
            reply_tokens: 400,
            stop: Vec::new(),
            context_tokens: 3600,
        }
    }
}

impl Prompting {
    /// Whether replies are asked for a thought, in tags.
    pub fn thinks(&self) -> bool {
        let is_off = self.template.get("enable_thinking") == Some(&Value::Bool(false));
        self.reply == Form::Tags && self.think && !is_off
    }

    /// Ends `text` at its first stop string, and says whether it has one.
    pub(crate) fn cut_at_stop(&self, text: &mut String) -> bool {
        let found =
            self.stop.iter().filter_map(|stop| text.find(stop).map(|at| (at + stop.len(), at)));
        let end =
            found.min().map(|(end, start)| if self.reply == Form::Text { start } else { end });
        end.map(|end| text.truncate(end)).is_some()
    }

    /// What is written for the model at the start of its reply.
    pub(crate) fn opening(&self) -> &'static str {
        match self.reply {
            Form::Tags if self.thinks() => THINK,
            Form::Tags => ANSWER,
            _ => "",
        }
    }
}

fn turns_or_all<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    match i64::deserialize(deserializer)? {
        -1 => Ok(Rules::MOST_TURNS),
        turns => turns.try_into().map_err(|_| serde::de::Error::custom("must be 1 or more, or -1")),
    }
}

/// How a reply gives its actions. Outside tags, a model may still open with a thought of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Form {
    /// `<think>…</think><answer>Up || Left</answer>`, as in the paper.
    Tags,
    /// The reply is the action.
    Text,
    /// The model's native tool calls.
    Tools,
}

/// How much is said around each observation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Style {
    /// Rules, actions, action budget, last reward and reply format.
    Paper,
    /// The environment's instructions once, then its observations.
    Plain,
    /// Observations only, for a model trained from scratch.
    Bare,
}

/// Which earlier turns the model sees. The episode's record always keeps them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Context {
    /// All turns, exactly as sampled.
    Full,
    /// Recent turns, as chat messages.
    LimitedMultiTurn,
    /// Recent turns, in one user message.
    SingleTurn,
}
