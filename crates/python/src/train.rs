//! Training on an environment that is written in Python.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use envs::{Env, Instance, Seed, Step, Task};
use pyo3::prelude::*;
use ragen_rl::advantage::{Batch, Estimates};
use ragen_rl::{AdvantageEstimator, Error, Event, Job, Settings};
use serde_json::json;

use crate::agent::Function;
use crate::{exception, interruptible, open_device};

/// The environment's name in the settings and the results.
const NAME: &str = "python";
/// Validation's seeds count from 0. Training's lie from here to 2³², which every library takes.
const FIRST_TRAINING_SEED: u64 = 1 << 31;

pub(crate) fn seed(instance: Instance) -> u64 {
    match instance {
        Instance::Train(seed) => FIRST_TRAINING_SEED + seed.bits() % FIRST_TRAINING_SEED,
        Instance::Validation(index) => index as u64,
    }
}

/// An exception in the user's code is a bug to show, not a fault to count: the first ends the job.
#[derive(Default)]
struct Alarm {
    stop: AtomicBool,
    first: OnceLock<PyErr>,
}

impl Alarm {
    fn call<T>(&self, body: impl FnOnce(Python) -> PyResult<T>) -> Result<T, envs::Error> {
        Python::attach(body).map_err(|error| {
            let _ = self.first.set(error);
            self.stop.store(true, Ordering::Relaxed);
            envs::Error::new("it raised an exception")
        })
    }
}

struct Factory {
    /// From a seed to an episode's `step`, instructions, first observation and actions.
    start: Py<PyAny>,
    rows: Option<usize>,
    threads: usize,
    alarm: Arc<Alarm>,
}

struct Episode {
    step: Py<PyAny>,
    instructions: String,
    observation: String,
    actions: Option<Vec<String>>,
    metrics: Vec<(String, f64)>,
    alarm: Arc<Alarm>,
}

impl Task for Factory {
    fn start(&self, instance: Instance, _luck: Seed) -> Result<Box<dyn Env>, envs::Error> {
        let (step, instructions, observation, actions) =
            self.alarm.call(|py| self.start.bind(py).call1((seed(instance),))?.extract())?;
        Ok(Box::new(Episode {
            step,
            instructions,
            observation,
            actions,
            metrics: Vec::new(),
            alarm: self.alarm.clone(),
        }))
    }

    fn rows(&self) -> Option<usize> {
        self.rows
    }

    /// Any step may wait on a tool, unless the user asked for one thread.
    fn concurrency(&self) -> Option<usize> {
        (self.threads != 1).then_some(usize::MAX)
    }
}

impl Env for Episode {
    fn instructions(&self) -> String {
        self.instructions.clone()
    }

    fn observation(&self) -> String {
        self.observation.clone()
    }

    fn actions(&self) -> Option<Vec<String>> {
        self.actions.clone()
    }

    fn step(&mut self, action: &str) -> Result<Step, envs::Error> {
        let ((observation, reward, done, success), metrics): ((String, f64, bool, bool), _) =
            self.alarm.call(|py| self.step.bind(py).call1((action,))?.extract())?;
        self.metrics = metrics;
        let effective = std::mem::replace(&mut self.observation, observation) != self.observation;
        Ok(if done { Step::ended(reward, success) } else { Step::running(reward, effective) })
    }

    fn metrics(&self) -> Vec<(String, f64)> {
        self.metrics.clone()
    }
}

/// From each episode's group and length, and each token's reward and log-probability, to advantages.
struct Estimator(Py<PyAny>, Arc<Alarm>);

impl AdvantageEstimator for Estimator {
    fn estimate(&self, batch: &Batch) -> Result<Estimates, Error> {
        let (groups, lengths): (Vec<_>, Vec<_>) =
            batch.episodes.iter().map(|episode| (episode.group, episode.tokens())).unzip();
        let lists = (groups, lengths, batch.token_rewards(), &batch.log_probs);
        let advantages = self.1.call(|py| self.0.bind(py).call1(lists)?.extract());
        advantages.map(Estimates::new).map_err(|error| Error::Failed(error.to_string()))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Options {
    preset: Option<String>,
    overrides: Vec<String>,
    out: PathBuf,
    resume: bool,
    device: String,
    threads: usize,
    rows: Option<usize>,
    estimator: Option<Py<PyAny>>,
    /// Told each step's line of the metrics.
    on_step: Option<Py<PyAny>>,
}

#[derive(FromPyObject)]
pub(crate) enum Own {
    Agent(Function),
    /// See [`Factory::start`].
    Env(Py<PyAny>),
}

/// `own` makes episodes, in place of the preset's environments, and `say` is told each note.
#[pyfunction]
pub(crate) fn train(py: Python, own: Own, say: Py<PyAny>, options: Options) -> PyResult<String> {
    let Options { preset, mut overrides, out, resume, device, threads, rows, estimator, on_step } =
        options;
    let raised = |error: Error| exception(matches!(error, Error::Input(_)), error);
    let kind = if matches!(own, Own::Agent(_)) { "agent" } else { "rust" };
    overrides.insert(0, format!("env={{ {NAME} = {{ kind = '{kind}' }} }}"));
    let settings = preset.map_or_else(
        || Settings::from_toml("", &overrides),
        |preset| Settings::load(&preset, &overrides),
    );
    let (settings, device) = (settings.map_err(raised)?, open_device(&device)?);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    let (pool, alarm) = (pool.map_err(|error| exception(false, error))?, Arc::<Alarm>::default());
    let run = || {
        let listener = |event: Event| {
            let (hear, line) = match (event, &on_step) {
                (Event::Note(line), _) => (&say, line.to_owned()),
                (Event::Step(record), Some(on_step)) => (on_step, json!(record).to_string()),
                _ => return,
            };
            let _ = alarm.call(|py| hear.call1(py, (line,)));
        };
        let mut job = match own {
            Own::Agent(function) => Job::new(device).with_task(NAME, function),
            Own::Env(start) => Job::new(device)
                .with_task(NAME, Factory { start, rows, threads, alarm: alarm.clone() }),
        };
        if let Some(estimator) = estimator {
            job = job.with_estimator(Estimator(estimator, alarm.clone()));
        }
        (job.listener, job.stop) = (&listener, &alarm.stop);
        ragen_rl::train(&job, &settings, &out, resume)
    };
    // Inside the pool, so that no short parallel loop waits for a worker to wake.
    let result = interruptible(
        py,
        std::sync::mpsc::channel(),
        || pool.install(run),
        || alarm.stop.store(true, Ordering::Relaxed),
    )?;
    if let Some(error) = alarm.first.get() {
        return Err(error.clone_ref(py));
    }
    let outcome = result.map_err(raised)?;
    Ok(json!({ "validation": outcome.validation[NAME], "collapsed_at": outcome.collapsed_at })
        .to_string())
}
