//! The crate's error.

use std::fmt::Display;
use std::ops::RangeInclusive;

/// Why a task could not be built, or an episode could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting that cannot be used.
    #[error("`{key}` {problem}")]
    #[non_exhaustive]
    Setting {
        /// The key within the environment's table.
        key: &'static str,
        /// What is wrong, and what would be right.
        problem: String,
    },
    /// A data file that cannot be read or played.
    #[error(transparent)]
    File(#[from] files::Error),
    /// The environment failed.
    #[error("{0}")]
    Failed(String),
    /// A server or a command that the environment relies on failed, in a way worth counting.
    #[error("{detail}")]
    #[non_exhaustive]
    Remote {
        /// A few words, the same for every failure of a kind.
        reason: &'static str,
        /// What happened this time, and what to change.
        detail: String,
    },
}

impl Error {
    /// A failure of an environment of your own.
    pub fn new(message: impl Into<String>) -> Self {
        Self::Failed(message.into())
    }

    /// A few words to count failures by.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Remote { reason, .. } => reason,
            _ => "environment failed",
        }
    }

    /// A failure that is counted under `reason`.
    pub fn remote(reason: &'static str, detail: impl Into<String>) -> Self {
        Self::Remote { reason, detail: detail.into() }
    }

    pub(crate) fn setting(key: &'static str, problem: impl Into<String>) -> Self {
        Self::Setting { key, problem: problem.into() }
    }
}

/// Refuses a setting outside its range.
pub(crate) fn check_range<T: PartialOrd + Display>(
    key: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    Err(Error::setting(key, format!("is {value}; it must be from {least} to {most}")))
}

/// What another program said, cut to one line that is safe to print.
pub(crate) fn excerpt(text: &str) -> String {
    files::one_line(text, 200)
}
