//! Work that the ranks of a job share. Alone, a process does all of it.
//!
//! Every rank can run the whole model and learns of every episode, so the filter and the advantages
//! see the whole batch, and no result but rounding depends on the number of ranks.

use std::sync::Arc;

use core_compute::layers::Copies;
use lm::{Model, Ranks};
use ranks::Message;
use serde::{Deserialize, Serialize};

use crate::{Error, Job};

/// The results for all `items`, in order. Each rank works on a run of whole units of them.
///
/// A failure anywhere is every rank's, so that they answer it alike, and the first can save.
pub(crate) fn map<I, O: Message>(
    items: &[I],
    unit: usize,
    work: impl FnOnce(&[I]) -> Result<Vec<O>, Error>,
) -> Result<Vec<O>, Error> {
    let units = ranks::part(items.len() / unit);
    let parts = gather(work(&items[units.start * unit..units.end * unit]))?;
    Ok(parts.into_iter().flatten().collect())
}

fn gather<T: Message>(mine: Result<T, Error>) -> Result<Vec<T>, Error> {
    let named = |(rank, part): (usize, Result<T, Sent>)| {
        part.map_err(|Sent(error)| match error {
            Error::Failed(message) => Error::Failed(ranks::naming(rank, message)),
            error => error,
        })
    };
    ranks::gather(mine.map_err(Sent))?.into_iter().enumerate().map(named).collect()
}

/// This rank's result, unless any has failed. Saving takes every rank, so none may fail alone.
pub(crate) fn agreed<T>(mine: Result<T, Error>) -> Result<T, Error> {
    let mut kept = None;
    gather(mine.map(|mine| kept = Some(mine)))?;
    Ok(kept.expect("no rank has failed"))
}

/// Shares the model's master weights among the ranks, if there are several.
pub(crate) fn shard(job: &Job, model: &mut Model) -> Result<(), Error> {
    let ranks::Place { rank, count, .. } = ranks::place();
    if count > 1 && job.ranks.get().is_none() {
        let copies = Copies::join(&job.device, rank, ranks::gather)?;
        let add = |numbers: &mut [f32]| {
            ranks::sum(numbers).map_err(|error| lm::Error::Exchange(error.to_string()))
        };
        job.ranks.get_or_init(|| Ranks { rank, count, copies, add }.into());
    }
    job.ranks.get().into_iter().for_each(|ranks| model.shard(Arc::clone(ranks)));
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct Sent(#[serde(with = "Wire")] Error);

/// Lets an error travel, without making that a promise of the public type.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Error")]
enum Wire {
    Input(String),
    Failed(String),
    Diverged,
    Interrupted,
}
