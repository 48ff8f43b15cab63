//! Why a market cannot be opened, settled or recorded.

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a market cannot be opened, settled or recorded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or a setting is at fault.
    #[error(transparent)]
    File(#[from] files::Error),
    /// The queries and passages do not make a game.
    #[error(transparent)]
    Game(#[from] shapley::top_k::Error),
}

impl Error {
    /// Whether the input is at fault, as opposed to the machine.
    pub fn is_input(&self) -> bool {
        match self {
            Self::File(error) => error.is_input(),
            Self::Game(_) => true,
        }
    }
}

#[cfg(feature = "cli")]
impl From<Error> for files::cli::Failure {
    fn from(error: Error) -> Self {
        if error.is_input() { Self::input(error) } else { Self::other(error) }
    }
}
