//! The crate's one error type.

use crate::DeviceChoice;

/// Why a device could not be opened or an operation could not run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Text that names no device.
    #[error("`{0}` is not a device; use auto, cpu, cuda, cuda:N or wgpu")]
    UnknownDevice(String),
    /// A device that is absent, or that this build leaves out.
    #[error("cannot use device `{choice}`: {reason}")]
    Unavailable {
        /// What was asked for.
        choice: DeviceChoice,
        /// What is missing, and what to do about it.
        reason: String,
    },
    /// Arguments that do not fit together.
    #[error("{operation}: {problem}")]
    Input {
        /// The function that was called.
        operation: &'static str,
        /// The bad value, and what was expected.
        problem: String,
    },
    /// A GPU could not do work that was valid.
    #[error("the GPU failed: {0}")]
    Gpu(String),
    /// A GPU has no room for this work. Smaller batches may fit.
    #[error("the GPU ran out of memory")]
    OutOfMemory,
}

#[cfg(feature = "gpu")]
impl From<kernels::gpu::Failure> for Error {
    fn from(failure: kernels::gpu::Failure) -> Self {
        match failure {
            kernels::gpu::Failure::OutOfMemory => Self::OutOfMemory,
            kernels::gpu::Failure::Other(reason) => Self::Gpu(reason),
        }
    }
}

/// Checks the arguments of the operation that it names.
#[derive(Clone, Copy)]
pub(crate) struct Check(pub(crate) &'static str);

impl Check {
    pub(crate) fn fail<T>(self, problem: String) -> Result<T, Error> {
        Err(Error::Input { operation: self.0, problem })
    }

    pub(crate) fn that(self, holds: bool, problem: impl FnOnce() -> String) -> Result<(), Error> {
        if holds { Ok(()) } else { self.fail(problem()) }
    }

    pub(crate) fn length(self, name: &str, found: usize, expected: usize) -> Result<(), Error> {
        self.that(found == expected, || format!("{name} has {found} entries; expected {expected}"))
    }

    pub(crate) fn finite<T: Copy + Into<f64>>(self, name: &str, all: &[T]) -> Result<(), Error> {
        match all.iter().map(|&x| x.into()).enumerate().find(|(_, x)| !x.is_finite()) {
            Some((at, x)) => self.fail(format!("{name}[{at}] is {x}; expected a finite number")),
            None => Ok(()),
        }
    }
}
