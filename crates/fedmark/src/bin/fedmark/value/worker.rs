//! One running copy of the user's command.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc::{self, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// The longest line that is read from a command.
const MAX_LINE_BYTES: u64 = 16 << 20;

/// A line from the worker with this number, or `None` once its output has ended.
pub(super) type Event = (usize, Option<String>);

/// Its pipes are served by threads of their own, so a command that stops reading or writing
/// cannot block the caller. Dropping it kills the command.
pub(super) struct Worker {
    child: Child,
    requests: Option<Sender<String>>,
}

impl Worker {
    /// Starts `command` in the system's shell. Its standard error is ours. `first` counts the
    /// workers of earlier ranks.
    pub(super) fn start(
        command: &str,
        (first, number): (usize, usize),
        events: SyncSender<Event>,
    ) -> io::Result<Self> {
        let mut child = ranks::shell_command(command)
            .env("FEDMARK_WORKER", (first + number).to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut input = child.stdin.take().expect("it is piped");
        let mut output = BufReader::new(child.stdout.take().expect("it is piped"));
        let (requests, pending) = mpsc::channel::<String>();
        let worker = Self { child, requests: Some(requests) };

        // A failed write needs no report: the command's exit or its silence will be noticed.
        thread::Builder::new()
            .spawn(move || pending.iter().try_for_each(|line| input.write_all(line.as_bytes())))?;
        thread::Builder::new().spawn(move || {
            let mut line = Vec::new();
            while let Ok(1..) = output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
                if !line.trim_ascii().is_empty() {
                    events.send((number, Some(String::from_utf8_lossy(&line).into_owned())))?;
                }
                line.clear();
            }
            events.send((number, None))
        })?;
        Ok(worker)
    }

    pub(super) fn send(&self, line: String) {
        if let Some(requests) = &self.requests {
            let _ = requests.send(line + "\n");
        }
    }

    /// Ends the command's input, which asks it to leave.
    pub(super) fn close(&mut self) {
        self.requests = None;
    }

    /// How the command ended, if it does by `deadline`.
    pub(super) fn wait_until(&mut self, deadline: Instant) -> Option<ExitStatus> {
        loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => thread::sleep(Duration::from_millis(2)),
                status => return status.ok().flatten(),
            }
        }
    }

    /// Kills the shell and all that it started. They share our process group, so that Ctrl-C
    /// reaches them, and must therefore be found by descent.
    pub(super) fn kill(&mut self) {
        if !matches!(self.child.try_wait(), Ok(None)) {
            return;
        }
        let mut system = System::new();
        let ids_only = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, ids_only);
        let _ = self.child.kill();
        let mut parents = vec![Pid::from_u32(self.child.id())];
        while let Some(parent) = parents.pop() {
            for process in
                system.processes().values().filter(|process| process.parent() == Some(parent))
            {
                process.kill();
                parents.push(process.pid());
            }
        }
        let _ = self.child.wait();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}
