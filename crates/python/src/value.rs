//! Shapley values of a Python function.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use pyo3::prelude::*;
use shapley::{Coalitions, Settings};

use crate::{GLANCE, exception};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Options {
    method: String,
    calls: Option<usize>,
    seed: u64,
    alpha: f64,
    layers: Option<Vec<usize>>,
    empty_value: Option<f64>,
    batch: usize,
}

/// `ask` takes lists of players' numbers, and gives their utilities. It is called on the caller's
/// thread, and its exceptions pass through. The estimator then ends at its next question.
#[pyfunction]
pub(crate) fn value(ask: &Bound<PyAny>, players: usize, options: Options) -> PyResult<String> {
    let (py, mut settings) = (ask.py(), Settings::default());
    let Options { method, calls, seed, alpha, layers, empty_value, batch } = options;
    settings.method = method.parse().map_err(|error| exception(true, error))?;
    (settings.calls, settings.seed, settings.alpha) = (calls, seed, alpha);
    (settings.layers, settings.empty_value, settings.batch) = (layers, empty_value, batch);

    let ((asking, mut questions), (answering, answers)) = (mpsc::channel(), mpsc::channel());
    let estimator = thread::spawn(move || {
        let mut game = shapley::batched(|batch: &Coalitions| {
            let members: Vec<Vec<usize>> = batch.iter().map(|it| it.members().collect()).collect();
            asking.send(members)?;
            Ok(answers.recv()?)
        });
        shapley::value(&mut game, players, &settings)
    });
    loop {
        let waiting = &mut questions;
        match py.detach(move || waiting.recv_timeout(GLANCE)) {
            Ok(batch) => _ = answering.send(ask.call1((batch,))?.extract::<Vec<f64>>()?),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        py.check_signals()?;
    }
    let found = estimator.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    Ok(serde_json::json!(found.map_err(|error| exception(true, error))?).to_string())
}
