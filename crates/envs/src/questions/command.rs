//! The user's reward command: a line of JSON in, a line of JSON out.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::error::excerpt;

const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_METRICS: usize = 64;
/// A command that has never answered is asked no more after this many time-outs. Otherwise every
/// episode of a batch would wait its turn to time out.
const MOST_SILENCES: usize = 4;
const SILENT: &str = "reward command timed out";
const ENDED: &str = "reward command ended";
const NONSENSE: &str = "reward command answered nonsense";

/// What an answer earned.
#[derive(Debug, Default, Deserialize)]
pub(super) struct Verdict {
    pub reward: f64,
    pub success: Option<bool>,
    pub feedback: Option<String>,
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
pub(super) struct Scorer {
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
    pub(super) fn new(
        command: &[String],
        workers: usize,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let first = Worker::start(command).map_err(|error| {
            let problem = format!(
                "cannot start {:?}: {error}; give the program and each argument as one item, \
                 such as [\"python3\", \"reward.py\"]",
                command[0]
            );
            Error::setting("command", problem)
        })?;
        let idle = (1..workers).map(|_| None).chain([Some(first)]).collect();
        Ok(Self {
            command: command.to_vec(),
            timeout,
            idle: Mutex::new(idle),
            freed: Condvar::new(),
            has_answered: false.into(),
            silences: 0.into(),
        })
    }

    pub(super) fn score(&self, request: &Value) -> Result<Verdict, Error> {
        let waited = self.freed.wait_while(self.idle(), |idle| idle.is_empty());
        let mut idle = waited.unwrap_or_else(PoisonError::into_inner);
        if !self.has_answered.load(Relaxed) && self.silences.load(Relaxed) >= MOST_SILENCES {
            self.freed.notify_one();
            return Err(silence(self.timeout));
        }
        let running = idle.pop().flatten();
        drop(idle);
        let line = format!("{request}\n");
        let ask = |mut worker: Worker| Ok((worker.ask(&line, self.timeout)?, worker));
        let result: Result<_, Error> = match running.map(ask) {
            // A copy may have left while it was idle, so a new one gets the question.
            None | Some(Err(Error::Remote { reason: ENDED, .. })) => Worker::start(&self.command)
                .map_err(|error| Error::remote(ENDED, format!("it cannot start again: {error}")))
                .and_then(ask),
            Some(result) => result,
        };
        let (verdict, worker) = match result {
            Ok((verdict, worker)) => (Ok(verdict), Some(worker)),
            Err(error) => (Err(error), None),
        };
        match &verdict {
            Ok(_) => self.has_answered.store(true, Relaxed),
            Err(error) => _ = self.silences.fetch_add((error.reason() == SILENT).into(), Relaxed),
        }
        self.idle().push(worker);
        self.freed.notify_one();
        verdict
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Option<Worker>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A running copy. Threads serve its pipes, so that it cannot block the caller past the time-out.
struct Worker {
    child: Child,
    requests: Sender<String>,
    replies: Receiver<Vec<u8>>,
}

impl Worker {
    fn start(command: &[String]) -> io::Result<Self> {
        let mut child = Command::new(&command[0])
            .args(&command[1..])
            // Python would otherwise hold its answers back until its buffer filled.
            .env("PYTHONUNBUFFERED", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut input = child.stdin.take().expect("it is piped");
        let mut output = BufReader::new(child.stdout.take().expect("it is piped"));
        let ((requests, pending), (lines, replies)) =
            (mpsc::channel::<String>(), mpsc::sync_channel(1));
        let worker = Self { child, requests, replies };

        thread::Builder::new()
            .spawn(move || pending.iter().try_for_each(|line| input.write_all(line.as_bytes())))?;
        let mut next_line = move || {
            let mut line = Vec::new();
            let read = output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
            matches!(read, Ok(1..)).then_some(line)
        };
        thread::Builder::new().spawn(move || {
            let said = std::iter::from_fn(&mut next_line);
            said.filter(|line| !line.trim_ascii().is_empty()).try_for_each(|line| lines.send(line))
        })?;
        Ok(worker)
    }

    fn ask(&mut self, request: &str, timeout: Duration) -> Result<Verdict, Error> {
        // One line too many would give every later answer its neighbour's reward.
        if let Ok(line) = self.replies.try_recv() {
            return Err(nonsense(&line, "nothing had been asked"));
        }
        let _ = self.requests.send(request.into());
        match self.replies.recv_timeout(timeout) {
            Ok(line) => serde_json::from_slice(&line).map_err(|e| nonsense(&line, &e.to_string())),
            Err(RecvTimeoutError::Timeout) => Err(silence(timeout)),
            Err(RecvTimeoutError::Disconnected) => Err(Error::remote(
                ENDED,
                "it gave no answer; see what it printed on standard error",
            )),
        }
    }
}

fn silence(timeout: Duration) -> Error {
    let detail = format!(
        "no answer in {timeout:?}; it must print and flush a line for each line that it reads, or \
         else raise `timeout`"
    );
    Error::remote(SILENT, detail)
}

fn nonsense(line: &[u8], problem: &str) -> Error {
    let detail = format!(
        "it printed `{}`: {}; print one line such as {{\"reward\": 1, \"success\": true}} for each \
         line read, and anything else on standard error",
        excerpt(&String::from_utf8_lossy(line)),
        excerpt(problem)
    );
    Error::remote(NONSENSE, detail)
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
