//! What a game is, and the three ways to make one from a closure.

use rayon::prelude::*;

use crate::{Coalition, Coalitions};

/// Why a game could not answer. It comes back to the caller in [`Error::Game`](crate::Error::Game).
pub type GameError = Box<dyn std::error::Error + Send + Sync>;

/// A utility for every coalition.
///
/// Any `FnMut(Coalition) -> f64` is a game. [`parallel`] spreads one over threads, and [`batched`]
/// takes a closure that answers a batch at a time or can fail.
pub trait Game {
    /// The utility of each coalition, in order.
    ///
    /// Within one valuation no coalition is asked for twice, and a batch holds from 1 to
    /// [`Settings::batch`](crate::Settings::batch) of them. An error ends the valuation.
    fn utilities(&mut self, coalitions: &Coalitions) -> Result<Vec<f64>, GameError>;
}

impl<F: FnMut(Coalition<'_>) -> f64> Game for F {
    fn utilities(&mut self, coalitions: &Coalitions) -> Result<Vec<f64>, GameError> {
        Ok(coalitions.iter().map(self).collect())
    }
}

/// The game of a closure that answers a whole batch, or fails.
pub fn batched(utilities: impl FnMut(&Coalitions) -> Result<Vec<f64>, GameError>) -> impl Game {
    struct Batched<F>(F);

    impl<F: FnMut(&Coalitions) -> Result<Vec<f64>, GameError>> Game for Batched<F> {
        fn utilities(&mut self, coalitions: &Coalitions) -> Result<Vec<f64>, GameError> {
            (self.0)(coalitions)
        }
    }

    Batched(utilities)
}

/// The game of a closure that is called from the threads of the current rayon pool.
pub fn parallel(utility: impl Fn(Coalition<'_>) -> f64 + Sync) -> impl Game {
    batched(move |batch| {
        Ok((0..batch.len()).into_par_iter().map(|row| utility(batch.row(row))).collect())
    })
}
