//! A user's command, which stays running and answers each line of JSON with one line. This crate
//! serves `ragen` and `fedmark`, and is not a supported interface.

mod guard;
#[cfg(all(test, unix))]
mod tests;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::guard::Guard;

const MAX_LINE_BYTES: u64 = 64 << 20;
/// How long a command may take to leave once its input or output has ended.
const GRACE: Duration = Duration::from_secs(5);
/// The wait for a second line after the first answer. A command that answers everything twice would
/// otherwise race the next request, and could have its spare line taken for the answer.
const SECOND_LINE: Duration = Duration::from_millis(50);
/// How often a wait looks at its clock.
const POLL: Duration = Duration::from_millis(100);
/// An answer left over may still be in the making, so it is awaited for this many slowest requests.
const LEFTOVER_PATIENCE: u32 = 3;

/// Why a command gave no answer that can be trusted. Each message follows the command's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It took longer than this.
    #[error("timed out: no answer in {} s; make it end each answer with a newline and flush it", .0.as_secs_f64())]
    Silent(Duration),
    /// It left, or only closed its output.
    #[error(
        "{} before the work was done; it must answer every line until its input ends",
        .0.map_or("closed its output".into(), |status| format!("ended ({status})"))
    )]
    Ended(Option<ExitStatus>),
    /// It printed a line too many, so its answers may belong to other requests.
    #[error("printed {:?} unasked; it must print exactly one line for each line it reads", format!("{:.100}", .0.trim()))]
    Stray(String),
}

/// A command line for the system's shell.
pub fn shell(line: &str) -> Command {
    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let mut command = Command::new(shell);
    command.args([flag, line]);
    command
}

/// A running command, whose standard error is ours. Threads serve its pipes, so it cannot block its
/// caller past the time-out. It and all that it started end when this is dropped, or this process ends.
pub struct Worker {
    child: Child,
    requests: Option<Sender<String>>,
    replies: Receiver<String>,
    timeout: Duration,
    /// `None` until it has answered.
    slowest: Option<Duration>,
    _guard: Guard,
}

impl Worker {
    /// Starts `command`, which has `timeout` for each answer.
    pub fn start(mut command: Command, timeout: Duration) -> io::Result<Self> {
        // By an MPI launcher's variables, the command would take itself for a rank.
        for (name, _) in std::env::vars_os() {
            if ["OMPI_", "PMIX_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        // Python would otherwise hold its answers back until its buffer filled, and read our lines in
        // the locale's encoding.
        command.envs([("PYTHONUNBUFFERED", "1"), ("PYTHONIOENCODING", "utf-8")]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let _guard = Guard::over(&mut command)?;
        let mut child = command.spawn()?;
        let mut input = child.stdin.take().expect("it is piped");
        let mut output = BufReader::new(child.stdout.take().expect("it is piped"));
        let ((requests, pending), (lines, replies)) = (mpsc::channel(), mpsc::sync_channel(1));
        let worker =
            Self { child, requests: Some(requests), replies, timeout, slowest: None, _guard };

        // A failed write needs no report: the command's exit or its silence will be noticed.
        thread::Builder::new()
            .spawn(move || pending.iter().try_for_each(|line| input.write_all(line.as_bytes())))?;
        let next_line = move || {
            let mut line = Vec::new();
            let read = output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
            matches!(read, Ok(1..)).then(|| String::from_utf8_lossy(&line).into_owned())
        };
        let mut said = std::iter::from_fn(next_line).filter(|line| !line.trim().is_empty());
        thread::Builder::new().spawn(move || said.try_for_each(|line| lines.send(line)))?;
        Ok(worker)
    }

    /// Sends one line, and reads one. After an error, the worker must not be asked again.
    pub fn ask(&mut self, request: &Value) -> Result<String, Error> {
        self.ask_while(request, &|waited| waited)
    }

    /// [`ask`](Self::ask), for a command that may itself be waiting for us. `counted` says how much of
    /// the time so far counts towards the time-out.
    pub fn ask_while(
        &mut self,
        request: &Value,
        counted: &dyn Fn(Duration) -> Duration,
    ) -> Result<String, Error> {
        self.expect_silence(Duration::ZERO)?;
        let sent = Instant::now();
        self.requests.iter().for_each(|requests| _ = requests.send(format!("{request}\n")));
        let answer = loop {
            let left = self.timeout.saturating_sub(counted(sent.elapsed()));
            match self.replies.recv_timeout(left.min(POLL)) {
                Ok(answer) => break answer,
                Err(RecvTimeoutError::Timeout) if left.is_zero() => {
                    return Err(Error::Silent(self.timeout));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::Ended(self.exit_by(Instant::now() + GRACE)));
                }
            }
        };
        let before = self.slowest.replace(sent.elapsed().max(self.slowest.unwrap_or_default()));
        // A line that is no answer at all is the caller's to explain.
        if before.is_none() && serde_json::from_str::<Value>(&answer).is_ok() {
            self.expect_silence(SECOND_LINE)?;
        }
        Ok(answer)
    }

    fn expect_silence(&self, wait: Duration) -> Result<(), Error> {
        self.replies.recv_timeout(wait).map_or(Ok(()), |line| Err(Error::Stray(line)))
    }

    /// Ends the input of these commands, and lets them leave. A line left over that `is_answer`
    /// shows that the earlier ones were out of step.
    pub fn finish(workers: &mut [Self], is_answer: fn(&str) -> bool) -> Result<(), Error> {
        workers.iter_mut().for_each(|worker| worker.requests = None);
        let closed = Instant::now();
        for worker in workers {
            let patience = LEFTOVER_PATIENCE * worker.slowest.unwrap_or_default();
            let deadline = closed + GRACE + patience.min(worker.timeout);
            let left = || deadline.saturating_duration_since(Instant::now());
            while let Ok(line) = worker.replies.recv_timeout(left()) {
                if is_answer(&line) {
                    return Err(Error::Stray(line));
                } else if left().is_zero() {
                    break;
                }
            }
            worker.exit_by(deadline);
        }
        Ok(())
    }

    /// How the command ended, if it does by `deadline`.
    fn exit_by(&mut self, deadline: Instant) -> Option<ExitStatus> {
        loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => thread::sleep(Duration::from_millis(2)),
                status => return status.ok().flatten(),
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
