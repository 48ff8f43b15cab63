//! What can go wrong in a valuation.

use crate::{GameError, Method};

/// A valuation that could not start or finish. No failure is ever turned into a value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range, or does not fit the game.
    #[error("`{name}` {problem}")]
    #[non_exhaustive]
    Setting {
        /// The setting's name.
        name: &'static str,
        /// What is wrong, and what is expected.
        problem: String,
    },
    /// The cap is below the least that the method can work with.
    #[error(
        "{method} needs {} calls for {players} players and the cap is {cap}; raise `calls`{}",
        count(*needed),
        if *method == Method::Exact { " or use the method `auto`, which samples" } else { "" }
    )]
    #[non_exhaustive]
    TooFewCalls {
        /// The method that was tried.
        method: Method,
        /// The players in the game.
        players: usize,
        /// The least cap that would do. It can pass any integer type.
        needed: f64,
        /// The cap in force.
        cap: usize,
    },
    /// The game returned an error.
    #[error(transparent)]
    Game(GameError),
    /// The game answered with too many or too few utilities.
    #[error("the game was asked for {asked} utilities and gave {got}; it must give one each")]
    #[non_exhaustive]
    WrongCount {
        /// Coalitions in the batch.
        asked: usize,
        /// Utilities in the answer.
        got: usize,
    },
    /// A utility is NaN, infinite or outside the stated range.
    #[error(
        "the utility of coalition {} is {utility:?}; it must be a number from {low:?} to {high:?}",
        brief(coalition)
    )]
    #[non_exhaustive]
    BadUtility {
        /// The coalition's members.
        coalition: Vec<usize>,
        /// What the game answered.
        utility: f64,
        /// The least utility allowed.
        low: f64,
        /// The greatest utility allowed.
        high: f64,
    },
    /// A kernel or its device failed.
    #[error(transparent)]
    Compute(#[from] core_compute::Error),
}

impl Error {
    /// Whether the settings were at fault, so that the game was never called.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Setting { .. } | Self::TooFewCalls { .. })
    }

    pub(crate) fn setting(name: &'static str, problem: impl Into<String>) -> Self {
        Self::Setting { name, problem: problem.into() }
    }
}

fn count(calls: f64) -> String {
    if calls < 1e18 { format!("{calls}") } else { "more than 10^18".into() }
}

fn brief(members: &[usize]) -> String {
    const SHOWN: usize = 12;
    match members.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{first:?} and {} more", rest.len()),
        _ => format!("{members:?}"),
    }
}
