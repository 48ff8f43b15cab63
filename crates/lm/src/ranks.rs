//! The processes that train one model together.
//!
//! Each has all the working weights, and a part of the master weights and of the optimiser's state
//! (ZeRO's first stage; Rajbhandari et al., 2020, arXiv 1910.02054). They must all sum gradients,
//! take steps and save in the same order.
//!
//! Gradients are summed in f32: by NCCL if every rank is on CUDA and has it, and otherwise through
//! main memory. Each rank then updates its own matrices, and sends them to the others by a second sum.
//! A checkpoint is gathered into the same files that one rank would write.

use std::sync::Arc;

use core_compute::layers::{self, Copies, Matrix};

use crate::weights::Master;
use crate::{Error, Model};

/// One process's way to the others.
pub struct Ranks {
    /// This one's number, from 0. The first alone writes files.
    pub rank: usize,
    /// How many there are.
    pub count: usize,
    /// Sums matrices over them.
    pub copies: Copies,
    /// Replaces each number with its sum over them.
    pub add: fn(&mut [f32]) -> Result<(), Error>,
}

impl Ranks {
    pub(crate) fn sum(&self, own: Matrix) -> Result<Matrix, Error> {
        // A GPU leaves out a sum whose matrix has failed, and NCCL would wait for ever for a process that
        // has gone. So all must be known to be ready before any begins.
        layers::check(std::slice::from_ref(&own))?;
        (self.add)(&mut [0.0])?;
        let sum = self.copies.sum(own, self.add)?;
        // This hands the sum to the GPU, before this process next waits for the others.
        Ok(layers::check(std::slice::from_ref(&sum)).map(|()| sum)?)
    }

    /// For each of `flags`, whether any process has it set.
    pub(crate) fn any(&self, flags: &[bool]) -> Result<Vec<bool>, Error> {
        let mut counts = Vec::from_iter(flags.iter().copied().map(f32::from));
        (self.add)(&mut counts)?;
        Ok(counts.into_iter().map(|count| count > 0.0).collect())
    }
}

impl Model {
    /// Keeps only this process's part of the master weights. The largest matrix goes first, and
    /// each to the process that has the least so far.
    #[doc(hidden)]
    pub fn shard(&mut self, ranks: Arc<Ranks>) {
        let weights = &mut self.weights;
        let size = |id: usize| weights.working[id].shape().num_elements();
        let mut trained = Vec::from_iter(weights.trained().map(|id| (size(id), id)));
        trained.sort_unstable();
        let mut loads = vec![0; ranks.count];
        for (size, id) in trained.into_iter().rev() {
            let owner = (0..ranks.count).min_by_key(|&rank| loads[rank]).unwrap_or_default();
            loads[owner] += size;
            if owner != ranks.rank {
                weights.masters[id] = Master::Elsewhere;
            }
        }
        weights.ranks = Some(ranks);
    }
}
