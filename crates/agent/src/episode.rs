//! The record of an episode.

use core_compute::Seed;
use envs::{Claims, Env, Instance, Task};
use lm::Sample;
use serde::{Deserialize, Serialize};

/// Which episode to play.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Start<'a> {
    /// The environment.
    pub task: &'a dyn Task,
    /// Which of its instances.
    pub instance: Instance,
    /// Drives the environment's chance events.
    pub luck: Seed,
    /// Drives the policy's choices.
    pub choices: Seed,
}

impl<'a> Start<'a> {
    /// An episode whose luck and choices both derive from `seed`.
    pub fn new(task: &'a dyn Task, instance: Instance, seed: Seed) -> Self {
        Self { task, instance, luck: seed.named("luck"), choices: seed.named("choices") }
    }

    /// Whether the episode waits on something outside the machine's cores.
    pub(crate) fn waits(&self) -> bool {
        self.task.concurrency().is_some() || self.task.agent().is_some()
    }

    pub(crate) fn env(&self) -> Result<Box<dyn Env>, envs::Error> {
        self.task.start(self.instance, self.luck)
    }
}

/// One episode as it was played.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Episode {
    /// The turns that were completed.
    pub turns: Vec<Turn>,
    /// Why there are no more.
    pub end: End,
    /// The environment's own figures about it, by name.
    pub metrics: Vec<(String, f64)>,
}

impl Episode {
    /// One that ended before its first turn.
    pub(crate) fn unplayed(end: End) -> Self {
        Self { turns: Vec::new(), end, metrics: Vec::new() }
    }

    /// Only the environment's own flag makes a success, whatever the reward.
    pub fn success(&self) -> bool {
        self.end == End::Success
    }

    /// The sum of the environment's rewards.
    pub fn reward(&self) -> f64 {
        self.turns.iter().map(|turn| turn.reward).sum()
    }
}

/// One reply and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Turn {
    /// The state that the reply answered.
    pub observation: String,
    /// The reply's text, from its opening tag.
    pub reply: String,
    /// Whether the reply reached its limit of tokens before it ended.
    pub cut_off: bool,
    /// The text of its `<think>` block, if it has one or was asked for one; empty if a reply in
    /// tags was malformed.
    pub thought: Option<String>,
    /// What the environment made of that thought.
    pub claims: Option<Claims>,
    /// The actions that were executed.
    pub actions: Vec<String>,
    /// What each tool call was answered with, where replies are tool calls.
    pub results: Vec<String>,
    /// Whether the reply had an action, and none that the environment does not know.
    pub well_formed: bool,
    /// Whether the last action executed changed the state.
    pub effective: bool,
    /// The sum of the environment's rewards for those actions.
    pub reward: f64,
    /// The whole context and the reply as tokens, with this turn's choices as the targets. Empty
    /// for a policy behind an endpoint.
    pub sample: Sample,
    /// Where the reply begins in the sample, after its pre-filled opening tag.
    pub reply_start: usize,
}

/// Why an episode ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum End {
    /// The environment ended it, as a success.
    Success,
    /// The environment ended it otherwise.
    Failure,
    /// The turns or the actions ran out.
    Budget,
    /// The next prompt did not fit the context.
    TooLong,
    /// The person who was playing stopped.
    Left,
    /// Something other than the policy's choices broke. The episode has no score.
    Fault {
        /// A few words, the same for every fault of a kind.
        reason: String,
        /// What happened this time.
        detail: String,
    },
}

impl End {
    /// A [`Fault`](Self::Fault).
    pub fn fault(reason: &str, detail: impl ToString) -> Self {
        Self::Fault { reason: reason.into(), detail: detail.to_string() }
    }

    /// A few words, the same for every ending of a kind.
    pub fn reason(&self) -> &str {
        match self {
            Self::Success => "success",
            Self::Failure => "failure",
            Self::Budget => "out of budget",
            Self::TooLong => "prompt too long",
            Self::Left => "left unfinished",
            Self::Fault { reason, .. } => reason,
        }
    }

    /// Whether the episode must be left out of every score.
    pub fn is_fault(&self) -> bool {
        matches!(self, Self::Fault { .. })
    }
}

impl From<envs::Error> for End {
    fn from(error: envs::Error) -> Self {
        Self::fault(error.reason(), &error)
    }
}
