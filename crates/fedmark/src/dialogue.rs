//! Talks to a user's command in lines of JSON.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

const MAX_LINE_BYTES: u64 = 64 << 20;

/// A running command, whose standard error is ours. Dropping it ends the command's input, and
/// kills its shell.
pub(crate) struct Dialogue {
    role: &'static str,
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Dialogue {
    /// Starts `command` in the system's shell. Errors call it `role`.
    pub(crate) fn start(role: &'static str, command: &str) -> Result<Self> {
        Self::start_in(Path::new("."), role, command)
    }

    pub(crate) fn start_in(folder: &Path, role: &'static str, command: &str) -> Result<Self> {
        let started = ranks::shell_command(command)
            .current_dir(folder)
            // Python would otherwise hold its answers back until its buffer filled.
            .env("PYTHONUNBUFFERED", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        let mut child =
            started.map_err(|error| Error::Service(format!("cannot start {role}: {error}")))?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(Self { role, child, output })
    }

    /// Sends one line, and reads one.
    pub(crate) fn ask<T: DeserializeOwned>(&mut self, message: &impl Serialize) -> Result<T> {
        let (role, input) = (self.role, self.child.stdin.as_mut().expect("it is piped"));
        // A command that has left is reported below, when it gives no answer.
        let _ = input.write_all((serde_json::json!(message).to_string() + "\n").as_bytes());
        let mut line = String::new();
        match self.output.by_ref().take(MAX_LINE_BYTES).read_line(&mut line) {
            Ok(1..) => serde_json::from_str(&line).map_err(|error| {
                Error::Service(format!(
                    "{role} wrote a line that is not the JSON expected: {error}"
                ))
            }),
            _ => Err(Error::Service(format!("{role} ended without an answer; check its command"))),
        }
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
