//! The crate's error.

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
}

impl Error {
    /// A failure of an environment of your own.
    pub fn new(message: impl Into<String>) -> Self {
        Self::Failed(message.into())
    }

    pub(crate) fn setting(key: &'static str, problem: impl Into<String>) -> Self {
        Self::Setting { key, problem: problem.into() }
    }
}
