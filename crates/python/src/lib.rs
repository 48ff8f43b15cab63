//! The native part of the `starmark` package. `python/starmark` checks the arguments and shapes the
//! results, which cross as JSON.
//!
//! Python handles signals on its main thread alone. So each job runs on another, and the caller's
//! thread stays free to notice Ctrl-C.

mod market;
mod train;
mod value;

use std::fmt::Display;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use core_compute::{Device, DeviceChoice};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// How often a waiting thread looks for signals.
const GLANCE: Duration = Duration::from_millis(50);

#[pymodule]
mod _starmark {
    #[pymodule_export]
    use super::market::{run_market, verify};
    #[pymodule_export]
    use super::train::train;
    #[pymodule_export]
    use super::value::value;
}

/// Runs `job`. On a signal it calls `stop`, lets the job wind down, and raises the signal's exception.
fn interruptible<T: Send>(
    py: Python,
    job: impl FnOnce() -> T + Send,
    stop: impl Fn() + Send,
) -> PyResult<T> {
    py.detach(move || {
        thread::scope(|scope| {
            let (running, ended) = mpsc::channel::<()>();
            let worker = scope.spawn(move || (job(), running).0);
            let mut signal = Ok(());
            while signal.is_ok() && ended.recv_timeout(GLANCE) == Err(RecvTimeoutError::Timeout) {
                signal = Python::attach(|py| py.check_signals()).inspect_err(|_| stop());
            }
            let result = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            signal.map(|()| result)
        })
    })
}

/// Where the programs exit with 2, this is a `ValueError`, and otherwise a `RuntimeError`.
fn exception(is_input: bool, error: impl Display) -> PyErr {
    let message = error.to_string();
    if is_input { PyValueError::new_err(message) } else { PyRuntimeError::new_err(message) }
}

fn open_device(name: &str) -> PyResult<Device> {
    let choice: DeviceChoice = name.parse().map_err(|error| exception(true, error))?;
    choice.open().map_err(|error| exception(true, error))
}
