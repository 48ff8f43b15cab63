//! Shapley values of a Python function, and of training rows.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use pyo3::prelude::*;
use shapley::knn::Rows;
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
    beta: (f64, f64),
}

/// `ask` takes lists of players' numbers, and gives their utilities. It is called on the caller's
/// thread, and its exceptions pass through. The estimator then ends at its next question.
#[pyfunction]
pub(crate) fn value(ask: &Bound<PyAny>, players: usize, options: Options) -> PyResult<String> {
    let (py, mut settings) = (ask.py(), Settings::default());
    let Options { method, calls, seed, alpha, layers, empty_value, batch, beta } = options;
    settings.beta = beta;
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

/// The features as the bytes of 64-bit floats, and a class for each row.
type Labelled<'a> = (&'a [u8], Vec<usize>);

/// Gives each training row's value, and their sum.
#[pyfunction]
pub(crate) fn knn(
    py: Python,
    train: Labelled,
    valid: Labelled,
    k: usize,
) -> PyResult<(Vec<f64>, f64)> {
    let floats = |bytes: &[u8]| {
        Vec::from_iter(bytes.as_chunks().0.iter().map(|&own| f64::from_ne_bytes(own)))
    };
    let features = [floats(train.0), floats(valid.0)];
    let [train, valid] = [(&features[0], &train.1), (&features[1], &valid.1)]
        .map(|(features, labels)| Rows { features, labels });
    let found = py
        .detach(|| shapley::knn::value(train, valid, k))
        .map_err(|error| exception(true, error))?;
    Ok((found.values, found.full))
}
