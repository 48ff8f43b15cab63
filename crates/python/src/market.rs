//! Running and verifying a market.

use std::path::{Path, PathBuf};

use fedmark::ledger::{self, Checkpoint, Evidence, PublicKey, SecretKey};
use fedmark::{Error, Market};
use pyo3::prelude::*;
use serde_json::json;

use crate::{exception, interruptible};

fn raised(error: Error) -> PyErr {
    exception(error.is_input(), error)
}

fn open(py: Python, path: &Path, overrides: &[String]) -> PyResult<Market> {
    let overrides: Vec<&str> = overrides.iter().map(String::as_str).collect();
    let is_sample = path.as_os_str() == "sample";
    let open =
        || if is_sample { Market::sample(&overrides) } else { Market::open(path, &overrides) };
    py.detach(open).map_err(raised)
}

/// Gives what `fedmark run --json` prints, and the warnings. With no `out`, it is a dry run.
#[pyfunction]
pub(crate) fn run_market(
    py: Python,
    path: PathBuf,
    overrides: Vec<String>,
    out: Option<PathBuf>,
    key: Option<PathBuf>,
    round: usize,
) -> PyResult<(String, Vec<String>)> {
    let key = key.map(SecretKey::read).transpose().map_err(raised)?;
    let market = open(py, &path, &overrides)?;
    let job = || match out {
        None => market.plan().map(|plan| (json!(plan), None)),
        Some(out) => {
            market.play(out, round, key.as_ref()).map(|it| (json!(it), it.settlement.caveat()))
        }
    };
    let (result, caveat) = interruptible(py, job, || market.interrupt())?.map_err(raised)?;
    Ok((result.to_string(), market.warnings().iter().cloned().chain(caveat).collect()))
}

/// Gives what `fedmark verify --json` prints.
#[pyfunction]
pub(crate) fn verify(
    py: Python,
    folder: PathBuf,
    key: Option<PathBuf>,
    checkpoints: Vec<PathBuf>,
    market: Option<(PathBuf, Vec<String>)>,
    round: Option<usize>,
) -> PyResult<String> {
    let market = market.map(|(path, overrides)| open(py, &path, &overrides)).transpose()?;
    let job = || {
        let mut evidence = Evidence::default();
        evidence.key = key.map(PublicKey::read).transpose()?;
        evidence.checkpoints =
            checkpoints.iter().map(Checkpoint::read).collect::<Result<_, _>>()?;
        (evidence.market, evidence.round) = (market.as_ref(), round);
        ledger::verify(folder, &evidence)
    };
    let found = interruptible(py, job, || market.iter().for_each(Market::interrupt))?;
    Ok(json!(found.map_err(raised)?).to_string())
}
