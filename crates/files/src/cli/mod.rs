//! What the two programs share: common flags, exit codes, output and progress.

mod progress;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

pub use clap_complete::Shell;
pub use progress::Progress;

static IS_MUTE: AtomicBool = AtomicBool::new(false);

/// The flags that every command takes.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct Common {
    /// The device to compute on: auto, cpu, cuda[:N] or wgpu
    #[arg(long, global = true, default_value = "auto", display_order = 900)]
    #[allow(rustdoc::broken_intra_doc_links)]
    pub device: String,
    /// How many threads to use; one per core by default
    #[arg(long, global = true, value_name = "N", display_order = 901)]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=1024))]
    pub threads: Option<usize>,
    /// Print one JSON object on standard output, and nothing else there
    #[arg(long, global = true, display_order = 902)]
    pub json: bool,
}

impl Common {
    /// Sizes the global thread pool. Call it once, before any parallel work.
    pub fn apply_threads(&self) -> Result<(), Failure> {
        let Some(threads) = self.threads else { return Ok(()) };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
        pool.build_global()
            .map_err(|e| Failure::other(format!("cannot start {threads} threads: {e}")))
    }
}

/// Why a program stops: a message and an exit code.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    message: String,
    code: u8,
}

impl Failure {
    /// One that exits with `code`.
    pub fn new(code: u8, error: impl Display) -> Self {
        Self { message: error.to_string(), code }
    }

    /// Bad usage or input, which exits with 2.
    pub fn input(error: impl Display) -> Self {
        Self::new(2, error)
    }

    /// Any other failure, which exits with 1.
    pub fn other(error: impl Display) -> Self {
        Self::new(1, error)
    }

    /// Its exit code.
    pub fn code(&self) -> u8 {
        self.code
    }
}

impl From<crate::Error> for Failure {
    fn from(error: crate::Error) -> Self {
        if error.is_input() { Self::input(error) } else { Self::other(error) }
    }
}

/// Runs a program's body, prints its failure on standard error, and gives the exit code.
pub fn run(body: impl FnOnce() -> Result<(), Failure>) -> ExitCode {
    crate::unwind::silence_caught();
    match body() {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            note(format_args!("error: {failure}"));
            ExitCode::from(failure.code)
        }
    }
}

/// Prints `text` on standard output, ending its last line. A reader that has left, as `head`
/// does, is no failure; a full disk is.
pub fn print(text: impl Display) -> Result<(), Failure> {
    if is_mute() {
        return Ok(());
    }
    let text = inert(text);
    match writeln!(io::stdout(), "{}", text.strip_suffix('\n').unwrap_or(&text)) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::other(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints a line on standard error. If that is closed, there is nowhere left to say so.
pub fn note(line: impl Display) {
    if !is_mute() {
        let _ = writeln!(io::stderr(), "{}", inert(line));
    }
}

/// Spells out what would steer a terminal or reorder the text around it, in a form that JSON has too.
fn inert(text: impl Display) -> String {
    let mut shown = String::new();
    for character in text.to_string().replace("\r\n", "\n").chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match reorders || character.is_control() && !matches!(character, '\n' | '\t') {
            true => shown += &format!("\\u{:04x}", u32::from(character)),
            false => shown.push(character),
        }
    }
    shown
}

/// Stops or resumes all output of this process, so that a job of many speaks with one voice.
pub fn mute(is_mute: bool) {
    IS_MUTE.store(is_mute, Ordering::Relaxed);
}

fn is_mute() -> bool {
    IS_MUTE.load(Ordering::Relaxed)
}

/// The script that teaches `shell` to complete the command line `T`.
pub fn completions<T: clap::CommandFactory>(shell: Shell) -> String {
    let (mut command, mut script) = (T::command(), Vec::new());
    let name = command.get_name().to_owned();
    clap_complete::generate(shell, &mut command, name, &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_is_printed_cannot_steer_a_terminal() {
        let shown = super::inert("a\u{1b}[2J\u{9b}\r\u{202e}\té\r\n");
        assert_eq!(shown, "a\\u001b[2J\\u009b\\u000d\\u202e\té\n");
    }
}
