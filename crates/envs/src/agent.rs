//! Agents that run their own loop, and call the policy as they would call OpenAI.

use std::path::PathBuf;
use std::time::Duration;

use files::Row;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use crate::command::Verdict;
use crate::command::{AGENT, Scorer};
use crate::error::check_range;
use crate::questions::layout::PROMPTS;
use crate::questions::rows::{self, Split};
use crate::{Env, Error, Instance, Problems, Seed, Task};

/// Plays whole episodes, several at once. A [`Task`] offers one by [`Task::agent`].
pub trait Agent: Sync {
    /// Plays one episode, with any number of chat completions at `gateway`. The verdict's reward trains
    /// all of them. An error loses the episode, and is counted by its reason.
    fn play(&self, instance: Instance, gateway: &dyn Gateway) -> Result<Verdict, Error>;

    /// Options that the gateway drops from this agent's requests.
    fn ignored(&self) -> &[String] {
        &[]
    }
}

/// Where one episode reaches the policy.
pub trait Gateway: Sync {
    /// An OpenAI-compatible API's base, which ends in `/v1`.
    fn base_url(&self) -> &str;

    /// Valid there alone, and only during the episode.
    fn api_key(&self) -> &str;

    /// For how long the agent has not been waiting for the policy. `None` once the run has no more use
    /// for the episode, and the agent should give up.
    fn idle(&self) -> Option<Duration>;

    /// Whether the agent has made a request.
    fn is_used(&self) -> bool;
}

/// Settings of the `agent` environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The agent's program and arguments.
    pub command: Vec<String>,
    /// Records to train on. Each episode gets one as its `row`.
    pub data: Option<PathBuf>,
    /// Records to validate on, in order. Without them, one problem in eight is held out.
    pub validation_data: Option<PathBuf>,
    /// Copies of the agent that run at once, one episode each: 1 to 1,024.
    pub workers: usize,
    /// Seconds that the agent may go without calling the policy or answering, including start-up.
    pub timeout: f64,
    /// Request options to ignore, such as `top_p`.
    pub ignore: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let (command, data, validation_data, ignore) = Default::default();
        Self { command, data, validation_data, workers: 16, timeout: 300.0, ignore }
    }
}

/// What [`Task::start`] gives for a task that only its agent can play.
pub fn no_env() -> Error {
    Error::new("this environment can be played only by its own agent, with a local model")
}

pub(crate) fn build(settings: &Settings) -> Result<Box<dyn Task>, Error> {
    let Settings { command, workers, timeout, .. } = settings;
    check_range("workers", *workers, 1..=1024)?;
    check_range("timeout", *timeout, 0.001..=86_400.0)?;
    if command.is_empty() {
        return Err(Error::setting(
            "command",
            "is missing; give the agent's program and its arguments, such as [\"python3\", \"agent.py\"]",
        ));
    }
    // Rows that pose one prompt are one problem, whatever else they hold.
    let keyed = |row: Row| {
        let prompt = PROMPTS.iter().find_map(|name| files::field(&row, name)).map(rows::text);
        let mut whole = json!(row);
        whole.sort_all_objects();
        Ok((prompt.unwrap_or_else(|| whole.to_string()), row))
    };
    let read = |path: &Option<PathBuf>| rows::read(path.as_deref(), &[], keyed);
    let split =
        Split::new(read(&settings.data)?, read(&settings.validation_data)?).ok_or_else(|| {
            Error::setting("data", "is missing; name a file with a record for each problem")
        })?;
    let copies = Scorer::new(AGENT, command, *workers, Duration::from_secs_f64(*timeout))?;
    Ok(Box::new(Command { settings: settings.clone(), split, copies }))
}

struct Command {
    settings: Settings,
    split: Split<Row>,
    copies: Scorer,
}

impl Agent for Command {
    fn play(&self, instance: Instance, gateway: &dyn Gateway) -> Result<Verdict, Error> {
        let row = self.split.get(instance);
        let request =
            json!({"row": row, "base_url": gateway.base_url(), "api_key": gateway.api_key()});
        self.copies.score(&request, Some(gateway))
    }

    fn ignored(&self) -> &[String] {
        &self.settings.ignore
    }
}

impl Task for Command {
    fn start(&self, _: Instance, _: Seed) -> Result<Box<dyn Env>, Error> {
        Err(no_env())
    }

    fn agent(&self) -> Option<&dyn Agent> {
        Some(self)
    }

    fn problems(&self) -> Option<&dyn Problems> {
        Some(&self.split)
    }

    fn caveat(&self, validation_episodes: usize) -> Option<String> {
        self.split.caveat(validation_episodes)
    }

    fn concurrency(&self) -> Option<usize> {
        Some(self.settings.workers)
    }
}
