//! shapiq's results, from `peers/shapley_peer.py`.

use std::collections::HashMap;
use std::env::var_os;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

use crate::Result;

const FOLDER: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Deserialize)]
pub(crate) struct Run {
    pub(crate) values: Vec<f64>,
    pub(crate) calls: usize,
    /// CPU time outside the utility.
    pub(crate) seconds: f64,
}

#[derive(Deserialize)]
pub(crate) struct Key {
    pub(crate) game: String,
    pub(crate) calls: usize,
    pub(crate) estimator: String,
    shapiq: String,
    seeds: u64,
}

#[derive(Deserialize)]
pub(crate) struct Cell {
    pub(crate) key: Key,
    pub(crate) runs: Vec<Run>,
}

fn ask(job: &str, data: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let remedy =
        "set SHAPIQ_PYTHON to a Python 3.12 with benchmarks/peers/shapley-requirements.txt";
    let mut python = Command::new(var_os("SHAPIQ_PYTHON").unwrap_or("python3".into()));
    python.arg(Path::new(FOLDER).join("peers/shapley_peer.py")).arg(job).arg(data.join("games"));
    match python.args(arguments).stderr(Stdio::inherit()).output() {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(output) => Err(format!("the peer ended with {}; {remedy}", output.status).into()),
        Err(error) => Err(format!("the peer did not start: {error}; {remedy}").into()),
    }
}

/// Every estimator's runs on every game. They take about twenty minutes, so they are kept.
pub(crate) fn cells(data: &Path, seeds: u64) -> Result<Vec<Cell>> {
    let default = || Path::new(FOLDER).join("../target/shapiq.jsonl");
    let cache = var_os("SHAPIQ_CACHE").map_or_else(default, PathBuf::from);
    ask("accuracy", data, &[&cache.to_string_lossy(), &seeds.to_string()])?;
    let mut cells = Vec::new();
    for line in files::read_text(&cache)?.lines() {
        cells.push(serde_json::from_str::<Cell>(line)?);
    }
    cells.retain(|cell| cell.key.seeds == seeds && cell.key.shapiq.starts_with("1.8."));
    Ok(cells)
}

/// Fresh runs of the permutation sampler and of RegressionMSR, by name.
pub(crate) fn timed(
    data: &Path,
    game: &str,
    calls: usize,
    seeds: u64,
) -> Result<HashMap<String, Vec<Run>>> {
    Ok(serde_json::from_slice(&ask(
        "speed",
        data,
        &[game, &calls.to_string(), &seeds.to_string()],
    )?)?)
}
