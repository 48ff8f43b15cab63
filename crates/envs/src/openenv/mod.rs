//! [OpenEnv](https://github.com/huggingface/OpenEnv)'s WebSocket protocol: its servers as
//! environments here and, with the `serve` feature, these environments as a server.

mod address;
mod connection;
mod episode;
mod fields;
#[cfg(test)]
mod fuzz;
mod probe;
#[cfg(feature = "serve")]
mod server;
#[cfg(feature = "serve")]
mod session;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use files::Row;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::address::Address;
use self::connection::Connection;
use self::episode::Episode;
use self::fields::Unseen;
use self::probe::Probe;
#[cfg(feature = "serve")]
pub use self::server::Server;
use crate::error::check_range;
use crate::questions::rows::{self, Split};
use crate::{Env, Error, Instance, Seed, Task};

/// Validation episode `i` is reset with the seed `i`, and training with seeds from here up to 2³¹,
/// which every generator takes.
const FIRST_TRAINING_SEED: u64 = 1 << 20;

/// Where a server is, and what its fields mean. A field is a path such as `metadata.won`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The server's `http`, `https`, `ws` or `wss` URL.
    pub url: String,
    /// Episodes open at once: 1 to 1,024. The server must allow as many sessions.
    pub connections: usize,
    /// Seconds to wait for one answer.
    pub timeout: f64,
    /// Records to train on, each giving the arguments of one `reset`. A table needs its header in
    /// the first row, and its cells are sent as text.
    pub data: Option<PathBuf>,
    /// Records to validate on. Without them, one row in eight is held out.
    pub validation_data: Option<PathBuf>,
    /// Extra arguments of every `reset`. A row overrides them.
    pub reset: Row,
    /// Extra arguments of `reset` in validation.
    pub validation_reset: Row,
    /// Reset arguments to accept unchecked. Others are refused as misspelt unless they change the
    /// first observation or the server's state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unchecked_keys: Vec<String>,
    /// Text shown before the first observation, unless `prompt.style` is `bare`.
    pub instructions: String,
    /// The observation fields that the model reads. By default, all but `metadata` and the success
    /// and metric fields.
    pub text_fields: Vec<String>,
    /// The field that marks a finished episode as a success, by being true or at least 1.
    pub success_field: Option<String>,
    /// Without `success_field`, the lowest final reward that counts as success.
    pub success_reward: f64,
    /// Fields whose last values are recorded as metrics.
    pub metric_fields: Vec<String>,
    /// The action's field that takes the model's text. If empty, the model writes the whole action
    /// as a JSON object.
    pub action_field: String,
    /// The action names, for `prompt.constrained` and random play.
    pub actions: Vec<String>,
    /// Asks the server for its tools, and sends each action as a `call_tool`.
    pub tools: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: String::new(),
            connections: 32,
            timeout: 60.0,
            data: None,
            validation_data: None,
            reset: Row::new(),
            validation_reset: Row::new(),
            unchecked_keys: Vec::new(),
            instructions: String::new(),
            text_fields: Vec::new(),
            success_field: None,
            success_reward: 1.0,
            metric_fields: Vec::new(),
            action_field: "action".into(),
            actions: Vec::new(),
            tools: false,
        }
    }
}

/// Connects to nothing, so that a run can be exported while its server is down.
pub(crate) fn build(settings: &Settings) -> Result<Box<dyn Task>, Error> {
    check_range("connections", settings.connections, 1..=1024)?;
    check_range("timeout", settings.timeout, 0.001..=86_400.0)?;
    check_range("success_reward", settings.success_reward, -1e9..=1e9)?;
    if settings.tools && !settings.actions.is_empty() {
        return Err(Error::setting("actions", "cannot be combined with `tools`; remove one"));
    }
    let address = Arc::new(Address::new(&settings.url)?);
    let read = |path: &Option<PathBuf>| {
        rows::read(path.as_deref(), &[], |mut row| {
            // An argument that a row lacks keeps its default on the server.
            row.retain(|_, value| !value.is_null());
            let mut content = Value::Object(row.clone());
            content.sort_all_objects();
            Ok((content.to_string(), row))
        })
    };
    let split = Split::new(read(&settings.data)?, read(&settings.validation_data)?);
    let settings = Arc::new(settings.clone());
    let (probe, doubts) = Default::default();
    Ok(Box::new(Remote { settings, address, split, probe, doubts }))
}

struct Remote {
    settings: Arc<Settings>,
    address: Arc<Address>,
    split: Option<Split<Row>>,
    probe: Probe,
    doubts: Arc<Doubts>,
}

/// What episodes have shown that fails none of them, but that the user should hear of.
#[derive(Default)]
struct Doubts {
    unseen: Unseen,
    /// About the first action that ended its session.
    fatal_action: OnceLock<String>,
}

impl Remote {
    fn connect(&self) -> Result<Connection, Error> {
        Connection::open(Arc::clone(&self.address), Duration::from_secs_f64(self.settings.timeout))
    }

    /// The seed, the settings' arguments and the row; the later overrides the earlier.
    fn reset_arguments(&self, instance: Instance) -> Row {
        let training_seeds = (1 << 31) - FIRST_TRAINING_SEED;
        let (seed, held_out) = match instance {
            Instance::Train(seed) => {
                (FIRST_TRAINING_SEED + seed.named("reset").bits() % training_seeds, None)
            }
            Instance::Validation(index) => (index as u64, Some(&self.settings.validation_reset)),
        };
        let row = self.split.as_ref().map(|split| &**split.get(instance));
        let given = [Some(&self.settings.reset), held_out, row].into_iter().flatten();
        [("seed".into(), seed.into())].into_iter().chain(given.flat_map(Row::clone)).collect()
    }
}

impl Task for Remote {
    fn start(&self, instance: Instance, _luck: Seed) -> Result<Box<dyn Env>, Error> {
        self.probe.check(self)?;
        let arguments = self.reset_arguments(instance);
        let (settings, doubts) = (Arc::clone(&self.settings), Arc::clone(&self.doubts));
        Ok(Box::new(Episode::reset(self.connect()?, settings, doubts, arguments)?))
    }

    fn caveat(&self, validation_episodes: usize) -> Option<String> {
        match &self.split {
            Some(split) => split.caveat(validation_episodes),
            None if !self.settings.validation_reset.is_empty() => None,
            None => Some(
                "validation differs from training only in its seeds, which may give the same \
                 problems; to hold some out, give `data` or `validation_reset`"
                    .into(),
            ),
        }
    }

    fn warning(&self) -> Option<String> {
        crate::split::joined([
            self.doubts.unseen.warning(),
            self.doubts.fatal_action.get().cloned(),
        ])
    }

    fn rows(&self) -> Option<usize> {
        crate::Problems::rows(self.split.as_ref()?)
    }

    fn words(&self) -> Vec<String> {
        self.settings.actions.clone()
    }

    fn concurrency(&self) -> Option<usize> {
        Some(self.settings.connections)
    }
}
