//! What can go wrong with a model.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// An error from loading, running or saving a model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A model's file is missing, damaged or describes something unsupported.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it, and what to do.
        problem: String,
    },
    /// The caller asked for something that this model cannot do.
    #[error("{0}")]
    Request(String),
    /// A model could not be fetched, though it may exist.
    #[error("{0}")]
    Download(String),
    /// A file could not be written.
    #[error("cannot write {}: {problem}; check that the disk has room", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        problem: String,
    },
    /// The model produced NaN or infinity where a token or a choice was to be scored.
    #[error("the model's logits are not finite; its weights are damaged or training diverged")]
    NonFinite,
    /// A GPU has no room for this work. Fewer requests, or passes of fewer tokens, may fit.
    #[error("the GPU ran out of memory; free some of it, or use a smaller model or shorter texts")]
    OutOfMemory,
    /// The caller's [`Watch`](crate::Watch) ended the work.
    #[error("stopped")]
    Stopped,
    /// The processes that share a model could not exchange its weights.
    #[error("{0}")]
    Exchange(String),
    /// The system refused what a server needs, such as a socket or a thread.
    #[error("cannot serve the model: {0}")]
    Serve(String),
    /// The device failed.
    #[error("the device failed: {0}")]
    Device(String),
}

impl Error {
    /// Whether the cause is what the caller gave, and not the machine or the network.
    pub fn is_input(&self) -> bool {
        matches!(self, Self::File { .. } | Self::Request(_))
    }

    pub(crate) fn file(path: &Path, problem: impl Display) -> Self {
        Self::File { path: path.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn write(path: &Path, problem: impl Display) -> Self {
        Self::Write { path: path.to_owned(), problem: problem.to_string() }
    }
}

impl From<core_compute::Error> for Error {
    fn from(error: core_compute::Error) -> Self {
        match error {
            core_compute::Error::OutOfMemory => Self::OutOfMemory,
            core_compute::Error::Gpu(reason) => Self::Device(reason),
            _ => Self::Request(error.to_string()),
        }
    }
}
