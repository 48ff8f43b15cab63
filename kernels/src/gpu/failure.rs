//! Why a GPU gave no result.

use std::fmt;

use cubecl::server::ServerError;

/// Why a GPU gave no result.
#[derive(Clone, Debug)]
pub enum Failure {
    /// A buffer did not fit. Smaller work may.
    OutOfMemory,
    /// Anything else, in words.
    Other(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutOfMemory => f.write_str("it ran out of memory"),
            Self::Other(reason) => f.write_str(reason),
        }
    }
}

impl std::error::Error for Failure {}

impl From<ServerError> for Failure {
    fn from(error: ServerError) -> Self {
        error.to_string().into()
    }
}

/// burn hands on CubeCL's errors only as text.
impl From<String> for Failure {
    fn from(text: String) -> Self {
        let signs = ["out of device memory", "can't allocate buffer", "CUDA_ERROR_OUT_OF_MEMORY"];
        match signs.iter().any(|sign| text.contains(sign)) {
            true => Self::OutOfMemory,
            false => Self::Other(text.split_whitespace().collect::<Vec<_>>().join(" ")),
        }
    }
}
