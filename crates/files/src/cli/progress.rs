//! Progress on standard error: a bar on a terminal, and now and then a plain line in a log.

use std::fmt::Display;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const PLAIN_LINE_EVERY: Duration = Duration::from_secs(10);

/// How far a job of known size has come. It may be shared between threads.
#[derive(Debug)]
pub struct Progress {
    bar: ProgressBar,
    last_line: Mutex<Instant>,
}

impl Progress {
    /// Starts a job of `total` steps.
    pub fn new(total: usize, label: &str) -> Self {
        let style =
            ProgressStyle::with_template("{prefix} {bar:24} {pos}/{len}, {eta} left {wide_msg}")
                .expect("the template is valid");
        let screen = if super::is_mute() {
            ProgressDrawTarget::hidden()
        } else {
            ProgressDrawTarget::stderr()
        };
        let bar = ProgressBar::with_draw_target(Some(total as u64), screen)
            .with_style(style)
            .with_prefix(label.to_owned())
            .with_finish(ProgressFinish::AndClear);
        Self { bar, last_line: Mutex::new(Instant::now()) }
    }

    /// Reports that `done` steps are complete in all.
    pub fn set(&self, done: usize, message: impl Display) {
        self.bar.set_message(message.to_string());
        self.bar.set_position(done as u64);
        if self.bar.is_hidden()
            && let Ok(mut last_line) = self.last_line.lock()
            && last_line.elapsed() >= PLAIN_LINE_EVERY
        {
            *last_line = Instant::now();
            let (label, total) = (self.bar.prefix(), self.bar.length().unwrap_or_default());
            let left = HumanDuration(self.bar.eta());
            super::note(format!("{label} {done}/{total}, {left} left  {message}").trim_end());
        }
    }

    /// Prints a line that stays, above the bar.
    pub fn note(&self, line: impl Display) {
        self.bar.suspend(|| super::note(line));
    }

    /// Removes the bar. Dropping does the same.
    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}
