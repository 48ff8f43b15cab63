//! Rollouts that are played in the background, a step ahead of the update.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use lm::Model;

use super::Rollouts;
use super::judge::Judge;
use super::tasks::Tasks;
use crate::job::batches::Batches;
use crate::settings::Config;
use crate::{Error, Event, Job};

type Work = Box<dyn FnOnce() + Send>;

/// One step's stragglers may run beside the next step's episodes, so even and odd steps each have a
/// thread. Those last as long as the run, since a GPU keeps memory for each thread that uses it.
pub(crate) struct Overlap {
    /// By their steps.
    pending: BTreeMap<usize, Pending>,
    lanes: Vec<(Sender<Work>, rayon::ThreadPool)>,
}

/// Dropping it stops the rollout, and waits for that.
struct Pending {
    stop: Arc<AtomicBool>,
    played: Receiver<std::thread::Result<Played>>,
}

/// With the job's notes, and the batches that it found to fit.
type Played = (Result<Rollouts, Error>, Vec<String>, Option<Batches>);

impl Drop for Pending {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        _ = self.played.recv();
    }
}

impl Overlap {
    pub(crate) fn new(tasks: &Tasks) -> Result<Self, Error> {
        if ranks::place().count > 1 {
            return Err(Error::Input(
                "`rollout.overlap` works in one process only; remove it, or run without MPI".into(),
            ));
        }
        if let Some((name, _)) = tasks.all.iter().find(|(_, task)| task.concurrency() == Some(1)) {
            return Err(Error::Input(format!(
                "`rollout.overlap`: `{name}` allows one episode at a time, and two rollouts need two; raise its `workers` or `connections`"
            )));
        }
        let lane = |_| {
            let (sender, orders) = mpsc::channel::<Work>();
            let pool =
                rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build();
            let pool =
                pool.map_err(|error| Error::Failed(format!("cannot start threads: {error}")))?;
            pool.spawn(move || orders.into_iter().for_each(|work| work()));
            Ok((sender, pool))
        };
        Ok(Self {
            pending: BTreeMap::new(),
            lanes: (0..2).map(lane).collect::<Result<_, Error>>()?,
        })
    }

    /// Begins a step's rollout with `model`, unless that is under way.
    pub(crate) fn begin(
        &mut self,
        job: &Job,
        config: &Config,
        (tasks, judge): (&Arc<Tasks>, &Option<Arc<Judge>>),
        (model, step): (&Model, usize),
    ) {
        if self.pending.contains_key(&step) {
            return;
        }
        let (stop, (sender, played)) = (Arc::<AtomicBool>::default(), mpsc::channel());
        self.pending.insert(step, Pending { stop: Arc::clone(&stop), played });
        let (device, batches, config) = (job.device.clone(), job.batches.get(), config.clone());
        let (tasks, judge, model) = (Arc::clone(tasks), judge.clone(), model.clone());
        let play = move || {
            let notes = RefCell::new(Vec::new());
            let listener = |event: Event| {
                if let Event::Note(line) = event {
                    notes.borrow_mut().push(line.to_owned());
                }
            };
            let mut job = Job::new(device);
            (job.listener, job.stop, job.batches) = (&listener, &stop, batches.into());
            let rollouts =
                Rollouts::collect(&job, &config, &tasks, judge.as_deref(), (&model, step));
            (rollouts, notes.take(), job.batches.get())
        };
        _ = self.lanes[step % 2]
            .0
            .send(Box::new(move || _ = sender.send(panic::catch_unwind(AssertUnwindSafe(play)))));
    }

    /// Waits for a rollout that has been begun.
    pub(crate) fn finish(&mut self, job: &Job, step: usize) -> Result<Rollouts, Error> {
        let lost = || Error::Failed("the rollout's thread has ended".into());
        let pending = self.pending.remove(&step).ok_or_else(lost)?;
        job.begin("rollout");
        let played = loop {
            job.watch(0)?;
            match pending.played.recv_timeout(Duration::from_millis(50)) {
                Err(RecvTimeoutError::Timeout) => {}
                played => break played.map_err(|_| lost())?,
            }
        };
        let (rollouts, notes, batches) = played.unwrap_or_else(|cause| panic::resume_unwind(cause));
        notes.iter().for_each(|line| job.note(line));
        job.batches.set(batches.filter(|_| !notes.is_empty()).or(job.batches.get()));
        rollouts
    }

    /// Gives up the rollouts that are under way.
    pub(crate) fn clear(&mut self) {
        self.pending.clear();
    }
}
