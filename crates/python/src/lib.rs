//! The native part of the `starmark` package. `python/starmark` checks the arguments and shapes the
//! results, which cross as JSON.
//!
//! Python handles signals on its main thread alone. So each job runs on another, and the caller's
//! thread stays free to notice Ctrl-C.

mod agent;
mod market;
mod parts;
mod train;
mod value;

use std::fmt::Display;
use std::sync::mpsc::{Receiver, Sender};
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
    use super::value::{knn, value};
}

/// Work that a job hands to the caller's thread. `None` says that the job has ended.
type Errand = Option<Box<dyn FnOnce(Python) + Send>>;

/// Runs `job`, and the errands that it sends. On a signal it calls `stop`, lets the job wind down, and
/// raises the signal's exception.
fn interruptible<T: Send>(
    py: Python,
    (sender, errands): (Sender<Errand>, Receiver<Errand>),
    job: impl FnOnce() -> T + Send,
    stop: impl Fn() + Send,
) -> PyResult<T> {
    py.detach(move || {
        thread::scope(move |scope| {
            let worker = scope.spawn(move || (job(), sender.send(None).ok()).0);
            let mut signal = Ok(());
            while signal.is_ok() && !worker.is_finished() {
                match errands.recv_timeout(GLANCE) {
                    Ok(Some(errand)) => Python::attach(errand),
                    Ok(None) => break,
                    Err(_) => {}
                }
                signal = Python::attach(|py| py.check_signals()).inspect_err(|_| stop());
            }
            // Whoever still waits for an errand is released.
            drop(errands);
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
