//! The user's reward command or agent: a line of JSON in, and a verdict out.

use std::collections::BTreeMap;
use std::io;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use worker::Worker;

use crate::Error;
use crate::agent::Gateway;
use crate::error::excerpt;

const MAX_METRICS: usize = 64;
/// A command that has never answered is asked no more after this many time-outs. Otherwise every
/// episode of a batch would wait its turn to time out.
const MOST_SILENCES: usize = 4;

/// What a command is for, as the reasons by which its failures are counted.
pub(crate) struct Role {
    silent: &'static str,
    ended: &'static str,
    nonsense: &'static str,
}

pub(crate) const REWARD: Role = Role {
    silent: "reward command timed out",
    ended: "reward command ended",
    nonsense: "reward command answered nonsense",
};
pub(crate) const AGENT: Role =
    Role { silent: "agent timed out", ended: "agent crashed", nonsense: "agent answered nonsense" };

/// What an answer, or an agent's episode, earned.
#[derive(Debug, Default, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The reward.
    pub reward: f64,
    /// By default, whether the reward is 1 or more.
    pub success: Option<bool>,
    /// What the model is told before another attempt at a question.
    pub feedback: Option<String>,
    /// Named figures, whose means a run records.
    #[serde(default, deserialize_with = "metrics")]
    pub metrics: Vec<(String, f64)>,
}

/// True and false count as 1 and 0, and `null` as not measured.
fn metrics<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<(String, f64)>, D::Error> {
    let named = Option::<BTreeMap<String, Value>>::deserialize(input)?.unwrap_or_default();
    let measured = named.into_iter().filter(|(_, value)| !value.is_null());
    let numbers: Option<Vec<_>> = measured
        .map(|(name, value)| Some((name, value.as_f64().or(value.as_bool().map(f64::from))?)))
        .collect();
    numbers.filter(|numbers| numbers.len() <= MAX_METRICS).ok_or_else(|| {
        serde::de::Error::custom(format_args!("`metrics` must name at most {MAX_METRICS} numbers"))
    })
}

/// Copies of the command, each started when it is first needed and kept until it fails.
pub(crate) struct Scorer {
    role: Role,
    command: Vec<String>,
    timeout: Duration,
    /// The places that are not in use, with their copy if one is running.
    idle: Mutex<Vec<Option<Worker>>>,
    freed: Condvar,
    has_answered: AtomicBool,
    silences: AtomicUsize,
}

impl Scorer {
    /// Starts one copy, so that a command that does not exist is a fault of the settings.
    pub(crate) fn new(
        role: Role,
        command: &[String],
        workers: usize,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let first = start(command, timeout).map_err(|error| {
            let problem = format!(
                "cannot start {:?}: {error}; give the program and each argument as one item, \
                 such as [\"python3\", \"reward.py\"]",
                command[0]
            );
            Error::setting("command", problem)
        })?;
        let idle = (1..workers).map(|_| None).chain([Some(first)]).collect();
        Ok(Self {
            role,
            command: command.to_vec(),
            timeout,
            idle: Mutex::new(idle),
            freed: Condvar::new(),
            has_answered: false.into(),
            silences: 0.into(),
        })
    }

    /// An agent's time at its `gateway` does not count towards the time-out.
    pub(crate) fn score(
        &self,
        request: &Value,
        gateway: Option<&dyn Gateway>,
    ) -> Result<Verdict, Error> {
        let role = &self.role;
        let counted = |waited: Duration| {
            gateway.map_or(waited, |gateway| {
                gateway.idle().map_or(Duration::MAX, |idle| idle.min(waited))
            })
        };
        let waited = self.freed.wait_while(self.idle(), |idle| idle.is_empty());
        let mut idle = waited.unwrap_or_else(PoisonError::into_inner);
        if !self.has_answered.load(Relaxed) && self.silences.load(Relaxed) >= MOST_SILENCES {
            self.freed.notify_one();
            return Err(role.failed(worker::Error::Silent(self.timeout)));
        }
        let running = idle.pop().flatten();
        drop(idle);
        let ask = |mut worker: Worker| {
            let line = worker.ask_while(request, &counted).map_err(|error| role.failed(error))?;
            Ok((serde_json::from_str(&line).map_err(|error| role.nonsense(&line, &error))?, worker))
        };
        // A copy may have left while it was idle, so a new one gets a request that it had not begun.
        let had_left =
            |error: &Error| error.reason() == role.ended && !gateway.is_some_and(Gateway::is_used);
        let result = running
            .map(ask)
            .filter(|result: &Result<_, Error>| !result.as_ref().is_err_and(had_left));
        let result = result.unwrap_or_else(|| {
            let failed =
                |error| Error::remote(role.ended, format!("it cannot start again: {error}"));
            start(&self.command, self.timeout).map_err(failed).and_then(ask)
        });
        let (verdict, worker) = match result {
            Ok((verdict, worker)) => (Ok(verdict), Some(worker)),
            Err(error) => (Err(error), None),
        };
        match &verdict {
            Ok(_) => self.has_answered.store(true, Relaxed),
            // An episode that the run gave up says nothing of the command.
            Err(_) if gateway.is_some_and(|gateway| gateway.idle().is_none()) => {}
            Err(error) => {
                _ = self.silences.fetch_add((error.reason() == role.silent).into(), Relaxed)
            }
        }
        self.idle().push(worker);
        self.freed.notify_one();
        verdict
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Option<Worker>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn start(words: &[String], timeout: Duration) -> io::Result<Worker> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    // A proxy could not reach a gateway on loopback, and would be sent its prompts and keys.
    let direct = std::env::var("no_proxy").or(std::env::var("NO_PROXY")).unwrap_or_default();
    if direct != "*" {
        let direct = format!("{direct},127.0.0.1");
        command.envs(["no_proxy", "NO_PROXY"].map(|name| (name, direct.trim_start_matches(','))));
    }
    Worker::start(command, timeout)
}

impl Role {
    fn failed(&self, error: worker::Error) -> Error {
        match error {
            worker::Error::Silent(_) => {
                Error::remote(self.silent, format!("it {error}, or raise `timeout`"))
            }
            worker::Error::Ended(_) => Error::remote(self.ended, format!("it {error}")),
            worker::Error::Stray(_) => Error::remote(self.nonsense, format!("it {error}")),
        }
    }

    fn nonsense(&self, line: &str, problem: &serde_json::Error) -> Error {
        let detail = format!(
            "it printed `{}`: {}; print one line such as {{\"reward\": 1, \"success\": true}} for each \
         line read, and anything else on standard error",
            excerpt(line),
            excerpt(&problem.to_string())
        );
        Error::remote(self.nonsense, detail)
    }
}
