//! Running and verifying a market.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};

use fedmark::ledger::{self, Checkpoint, Evidence, PublicKey, SecretKey};
use fedmark::{Error, Market};
use pyo3::prelude::*;
use serde_json::json;

use crate::parts::Parts;
use crate::{Errand, exception, interruptible};

/// A market's file or `sample`, its overrides, and the user's own parts.
type Source = (PathBuf, Vec<String>, Parts);

/// An exception in the user's own part comes back as it was raised.
fn raised(error: Error) -> PyErr {
    match error {
        Error::Custom(own) => {
            own.downcast().map_or_else(|other| exception(false, other), |own| *own)
        }
        error => exception(error.is_input(), error),
    }
}

fn open(
    py: Python,
    (path, overrides, parts): Source,
    errands: &Sender<Errand>,
) -> PyResult<Market> {
    let market = parts.install(Market::builder().settings(&overrides), errands);
    let market = if path == Path::new("sample") { market.sample() } else { market.file(path) };
    py.detach(|| market.build()).map_err(raised)
}

/// Gives what `fedmark run --json` prints, and the warnings. With no `out`, it is a dry run.
#[pyfunction]
pub(crate) fn run_market(
    py: Python,
    market: Source,
    out: Option<PathBuf>,
    key: Option<PathBuf>,
    round: usize,
) -> PyResult<(String, Vec<String>)> {
    let key = key.map(SecretKey::read).transpose().map_err(raised)?;
    let errands = mpsc::channel();
    let market = open(py, market, &errands.0)?;
    let job = || match out {
        None => {
            market.plan().map(|plan| (json!(plan), [market.warnings(), &plan.warnings].concat()))
        }
        Some(out) => market.play(out, round, key.as_ref()).map(|own| {
            (json!(own), own.warnings.into_iter().chain(own.settlement.caveat()).collect())
        }),
    };
    let (result, warnings) =
        interruptible(py, errands, job, || market.interrupt())?.map_err(raised)?;
    Ok((result.to_string(), warnings))
}

/// Gives what `fedmark verify --json` prints.
#[pyfunction]
pub(crate) fn verify(
    py: Python,
    folder: PathBuf,
    key: Option<PathBuf>,
    checkpoints: Vec<PathBuf>,
    market: Option<Source>,
    round: Option<usize>,
) -> PyResult<String> {
    let errands = mpsc::channel();
    let market = market.map(|market| open(py, market, &errands.0)).transpose()?;
    let job = || {
        let mut evidence = Evidence::default();
        evidence.key = key.map(PublicKey::read).transpose()?;
        evidence.checkpoints =
            checkpoints.iter().map(Checkpoint::read).collect::<Result<_, _>>()?;
        (evidence.market, evidence.round) = (market.as_ref(), round);
        ledger::verify(folder, &evidence)
    };
    let found = interruptible(py, errands, job, || market.iter().for_each(Market::interrupt))?;
    Ok(json!(found.map_err(raised)?).to_string())
}
