//! What an agent needs of an environment.

use std::collections::HashSet;

use rand::seq::IndexedRandom;
use serde_json::Value;

use crate::agent::Agent;
use crate::{Error, Message, Seed};

/// Which problem an episode poses. The members of a group share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Instance {
    /// A training problem, drawn by this seed.
    Train(Seed),
    /// The held-out problem with this index, the same in every run.
    Validation(usize),
}

/// A family of problems, split into training and validation.
pub trait Task: Send + Sync {
    /// Starts an episode. `luck` drives the dynamics, such as payouts, so that the members of a
    /// group face one problem with different fortunes.
    fn start(&self, instance: Instance, luck: Seed) -> Result<Box<dyn Env>, Error>;

    /// What the user should know about the split when this many validation episodes are played:
    /// that they overlap training, say, or repeat. With 0, only what holds for any number.
    fn caveat(&self, validation_episodes: usize) -> Option<String> {
        let _ = validation_episodes;
        None
    }

    /// Tells its problems apart. Without this, each validation instance counts as a problem of its own.
    fn problems(&self) -> Option<&dyn Problems> {
        None
    }

    /// The number of training problems, if they are a list from which `Instance::Train(seed)` takes
    /// number `seed.bits() % rows`. A run can then go through them in epochs.
    fn rows(&self) -> Option<usize> {
        self.problems()?.rows()
    }

    /// Limits on this task's episodes, in place of the run's.
    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// What the episodes played so far suggest is wrong with the settings.
    fn warning(&self) -> Option<String> {
        None
    }

    /// The words that a model from scratch gets a token for: by default, the first validation
    /// episode's actions.
    fn words(&self) -> Vec<String> {
        let first = self.start(Instance::Validation(0), Seed::new(0));
        first.ok().and_then(|env| env.actions()).unwrap_or_default()
    }

    /// For a task whose episodes wait on another process: how many may be open at once. Each then
    /// gets a thread of its own, however few cores there are, and holds up no other.
    fn concurrency(&self) -> Option<usize> {
        None
    }

    /// The agent that plays this task's episodes by itself, in place of an [`Env`].
    fn agent(&self) -> Option<&dyn Agent> {
        None
    }
}

/// Numbers for a task's problems, which are equal where the content is, in any task of that kind and
/// in any run.
pub trait Problems {
    /// The problem that this validation instance poses.
    fn validation(&self, index: usize) -> Option<u64>;

    /// Those that training draws from, if they are a list.
    fn training(&self) -> HashSet<u64>;

    /// See [`Task::rows`].
    fn rows(&self) -> Option<usize> {
        None
    }
}

/// How long one task's episodes may be. What is `None` is left to the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Replies in an episode.
    pub turns: Option<usize>,
    /// Actions executed in an episode.
    pub actions_per_episode: Option<usize>,
}

/// One episode.
pub trait Env: Send {
    /// The rules and the legend in force. The agent adds the reply format and the budgets.
    fn instructions(&self) -> String;

    /// The current state as text.
    fn observation(&self) -> String;

    /// Takes one action, which may be slow. An action that makes no sense is an ineffective
    /// [`Step`]; an error means that the environment itself failed.
    fn step(&mut self, action: &str) -> Result<Step, Error>;

    /// A discrete environment's action names. The agent matches them case-insensitively and
    /// skips any others.
    fn actions(&self) -> Option<Vec<String>> {
        None
    }

    /// What a constrained answer may say in the current state. `None` leaves this turn free.
    fn choices(&self) -> Option<Vec<String>> {
        self.actions()
    }

    /// What random play does next: by default, one of [`actions`](Self::actions). An environment
    /// that takes free text makes one up, or gives `None` to have no random baseline.
    fn random_action(&self, seed: Seed) -> Option<String> {
        self.actions()?.choose(&mut seed.stream()).cloned()
    }

    /// The solver's next action, unless the episode is over or it finds no way to succeed.
    fn best_action(&self) -> Option<String> {
        None
    }

    /// The solver's next action when at most `actions` are left, for play that depends on it.
    fn best_action_within(&self, actions: usize) -> Option<String> {
        let _ = actions;
        self.best_action()
    }

    /// Whether [`best_action`](Self::best_action) is implemented.
    fn has_solver(&self) -> bool {
        false
    }

    /// Checks what a thought claims against the current state. `None` if this environment
    /// cannot check claims at all.
    fn check(&self, thought: &str) -> Option<Claims> {
        let _ = thought;
        None
    }

    /// A short true thought that [`check`](Self::check) understands, for warm starts.
    fn describe(&self) -> Option<String> {
        None
    }

    /// A sentence for the prompt that tells the model which claims can be checked.
    fn claim_forms(&self) -> Option<String> {
        None
    }

    /// What a model that replies with tool calls may call. Each call reaches [`step`](Self::step)
    /// as `{"name": …, "arguments": {…}}`. Without tools of its own, an environment is offered as
    /// one tool that takes an action.
    fn tools(&self) -> Vec<Tool> {
        Vec::new()
    }

    /// Messages that come before the first observation: a system message, which replaces the run's,
    /// or worked examples. If the last is the user's and has no text, the observation fills it.
    fn preamble(&self) -> Vec<Message> {
        Vec::new()
    }

    /// Shows the environment a whole reply, thought included, before its actions are taken.
    fn hear(&mut self, reply: &str) {
        let _ = reply;
    }

    /// Named figures about the episode so far. A run records their means over episodes.
    fn metrics(&self) -> Vec<(String, f64)> {
        Vec::new()
    }
}

/// A function that a model may call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tool {
    /// The name that calls use.
    pub name: String,
    /// What it does, for the model to read.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

impl Tool {
    /// A tool whose arguments follow the JSON Schema `parameters`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }
}

/// What one action did.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The reward for this action alone.
    pub reward: f64,
    /// Whether the episode is over.
    pub done: bool,
    /// Whether it ended in success.
    pub success: bool,
    /// Whether the action changed the state.
    pub effective: bool,
}

impl Step {
    /// An action after which the episode goes on.
    pub fn running(reward: f64, effective: bool) -> Self {
        Self { reward, done: false, success: false, effective }
    }

    /// An action that ends the episode.
    pub fn ended(reward: f64, success: bool) -> Self {
        Self { reward, done: true, success, effective: true }
    }

    /// An action taken when the episode was already over.
    pub(crate) fn too_late(success: bool) -> Self {
        Self { effective: false, ..Self::ended(0.0, success) }
    }
}

/// The distinct claims of a thought: saying one twice, or in other words, counts once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Claims {
    /// Claims that hold.
    pub right: usize,
    /// Claims that do not.
    pub wrong: usize,
}

impl Claims {
    /// So many true claims and so many false ones.
    pub fn new(right: usize, wrong: usize) -> Self {
        Self { right, wrong }
    }
}
