//! Serves a model to whoever asks.

use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use lm::{Error, Model, Passes, Sampler, Watch};

use crate::{Gateway, Scheduler, Settings};

/// How often an idle server calls its watch.
const IDLE: Duration = Duration::from_millis(100);

/// Serves `model` under `/v1`, computing on this thread, until `watch` gives an error or the device
/// fails. Returns that error. A batch that runs out of a GPU's memory fails alone.
pub fn host(model: &Model, listener: TcpListener, settings: &Settings, watch: &Watch) -> Error {
    let serve = || -> Result<std::convert::Infallible, Error> {
        let (sender, orders) = mpsc::channel();
        let _gateway =
            Gateway::public(listener, model.source(), settings, move |new| _ = sender.send(new))?;
        let mut sampler =
            Sampler::new(model, 1.0, Passes::default().tokens)?.keep_contexts(settings.batch);
        let mut scheduler = Scheduler::new(settings.batch);
        loop {
            watch(0)?;
            let awaited = scheduler.is_idle().then(|| orders.recv_timeout(IDLE).ok()).flatten();
            awaited.into_iter().chain(orders.try_iter()).for_each(|new| scheduler.push(new));
            match scheduler.step(&mut sampler, watch) {
                Ok(_) | Err(Error::OutOfMemory) => {}
                Err(error) => return Err(error),
            }
        }
    };
    let Err(error) = serve();
    error
}
