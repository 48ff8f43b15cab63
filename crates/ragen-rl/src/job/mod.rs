//! What every long job needs from its caller: a device, a listener and a way to be stopped.

pub(crate) mod batches;
pub(crate) mod memory;
pub(crate) mod shared;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use core_compute::Device;
use envs::Task;

use crate::job::batches::Batches;
use crate::{AdvantageEstimator, PolicyLoss, StepRecord};

/// Where a job runs, and how it talks to its caller.
#[non_exhaustive]
pub struct Job<'a> {
    /// Where models compute.
    pub device: Device,
    /// Told of progress and warnings.
    pub listener: &'a dyn Fn(Event),
    /// Set this to end the job with [`Error::Interrupted`] at the next safe point.
    pub stop: &'a AtomicBool,
    pub(crate) tasks: BTreeMap<String, Arc<dyn Task>>,
    pub(crate) estimator: Option<Arc<dyn AdvantageEstimator>>,
    pub(crate) loss: Option<Arc<dyn PolicyLoss>>,
    /// The bytes that were free when the job's first run began. What the allocator keeps from that
    /// run no longer looks free, but the next run of a sweep can use it.
    pub(crate) free_memory: OnceCell<Option<f64>>,
    /// Set for each run, once its model is known.
    pub(crate) batches: Cell<Option<Batches>>,
    /// Set when several ranks first share a model.
    pub(crate) ranks: OnceCell<Arc<lm::Ranks>>,
    /// Set while a stop would leave weights that no unbroken run has.
    pub(crate) must_go_on: Cell<bool>,
    pub(crate) phase: RefCell<Phase>,
    pub(crate) activity_every: Duration,
}

pub(crate) struct Phase {
    name: String,
    tokens: usize,
    told: Instant,
}

/// Something that a job reports as it goes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A line worth keeping: a download, a validation, a warning.
    Note(&'a str),
    /// One more unit of work is done.
    Progress {
        /// What is being counted.
        label: &'a str,
        /// Units done.
        done: usize,
        /// Units in all.
        total: usize,
        /// The latest figures.
        status: &'a str,
    },
    /// A training step is done, with these figures: its line of `metrics.jsonl`.
    Step(&'a StepRecord),
    /// What is under way, told about twice a second.
    Activity {
        /// Such as `rollout` or `update`.
        phase: &'a str,
        /// Tokens computed in this phase so far.
        tokens: usize,
    },
}

impl Job<'_> {
    /// A silent job that nothing stops.
    pub fn new(device: Device) -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        let (tasks, estimator, loss, free_memory, batches, ranks, must_go_on) = Default::default();
        let phase = Phase { name: String::new(), tokens: 0, told: Instant::now() }.into();
        let (listener, stop, activity_every) = (&|_: Event| (), &NEVER, Duration::from_millis(500));
        Self {
            device,
            listener,
            stop,
            tasks,
            free_memory,
            batches,
            ranks,
            estimator,
            loss,
            must_go_on,
            phase,
            activity_every,
        }
    }

    /// Supplies the environment that settings name with `[env.NAME]` or `[validation.env.NAME]`
    /// and `kind = "rust"`. A task that has an [`Agent`](envs::agent::Agent) may stand in a table of
    /// `kind = "agent"` with no keys of its own, and then gets the defaults of that kind.
    #[must_use]
    pub fn with_task(mut self, name: &str, task: impl Task + 'static) -> Self {
        self.tasks.insert(name.into(), Arc::new(task));
        self
    }

    /// Trains with this estimator, whatever `advantage.estimator` says. The run records that it had
    /// one, and can be resumed only by a job that has one too.
    #[must_use]
    pub fn with_estimator(self, estimator: impl AdvantageEstimator + 'static) -> Self {
        Self { estimator: Some(Arc::new(estimator)), ..self }
    }

    /// Likewise for the loss, in place of `loss.objective`.
    #[must_use]
    pub fn with_loss(self, loss: impl PolicyLoss + 'static) -> Self {
        Self { loss: Some(Arc::new(loss)), ..self }
    }

    pub(crate) fn note(&self, line: &str) {
        (self.listener)(Event::Note(line));
    }

    pub(crate) fn progress(&self, label: &str, done: usize, total: usize, status: &str) {
        (self.listener)(Event::Progress { label, done, total, status });
    }

    pub(crate) fn begin(&self, name: impl Into<String>) {
        let mut phase = self.phase.borrow_mut();
        (phase.name, phase.tokens) = (name.into(), 0);
    }

    /// Unlike [`begin`](Self::begin), this goes on counting the phase's tokens.
    pub(crate) fn rename(&self, name: String) {
        self.phase.borrow_mut().name = name;
    }

    /// The job as an [`lm::Watch`].
    pub(crate) fn watch(&self, tokens: usize) -> Result<(), lm::Error> {
        let mut phase = self.phase.borrow_mut();
        phase.tokens += tokens;
        if phase.told.elapsed() >= self.activity_every {
            phase.told = Instant::now();
            (self.listener)(Event::Activity { phase: &phase.name, tokens: phase.tokens });
        }
        let stops = self.stop.load(Ordering::Relaxed) && !self.must_go_on.get();
        if stops { Err(lm::Error::Stopped) } else { Ok(()) }
    }
}
