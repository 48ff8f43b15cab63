//! A trainer's dealings with its run folder: taking it up, saving, and going back after a collapse.

use std::fs::File;
use std::path::Path;
use std::time::Instant;

use super::Trainer;
use super::journal::Journal;
use super::trainer::is_due;
use crate::monitor::{Expected, Monitor, OnCollapse};
use crate::run::best::Standing;
use crate::run::folder::{REPORT, Run};
use crate::run::log::Past;
use crate::{Error, StepRecord};

/// After this many returns to a good checkpoint, the next collapse stops the run.
const MOST_ROLLBACKS: usize = 3;
/// The report reads the whole log, so it is held to one part in this many of a run's time.
const REPORT_SHARE: u32 = 20;

impl Trainer<'_> {
    /// Opens the journal on the log so far, which is the parent's if this is a new branch.
    pub(super) fn take_up(&mut self, lock: Option<File>, parent: Option<Run>) -> Result<(), Error> {
        if lock.is_some() && self.run.marker()?.parent.is_some() {
            self.inherited = self.run.training_problems(self.job)?;
        }
        let read = |_| Past::read(&parent.as_ref().unwrap_or(&self.run).path, self.state.step);
        let mut past = lock.as_ref().map(read).transpose()?.unwrap_or_default();
        let last = past.records.last_mut().filter(|_| parent.is_none());
        // A stop or an outage may have cut the last step's validation short.
        let is_owed =
            self.is_milestone() && last.as_ref().is_some_and(|last| last.validation.is_empty());
        let late =
            ranks::from_first(|| Ok::<_, Error>(is_owed))?.then(|| self.validate()).transpose()?;
        if let Some(last) = last {
            last.validation = late.unwrap_or(std::mem::take(&mut last.validation));
            self.validation = last.validation.clone();
        }
        let open = |lock| {
            Journal::open((&self.run, lock), self.monitor(), (&mut past, &self.state), is_owed)
        };
        let (journal, collapsed) = lock.map(open).transpose()?.unzip();
        self.journal = journal;
        if ranks::from_first(|| Ok::<_, Error>(collapsed == Some(true)))? {
            self.state.collapsed_at = Some(self.state.step);
        }
        if parent.is_some() {
            // Like step 0, this is where the run returns to until it has a better place.
            self.state.last_good = Some(self.state.step);
            self.save()?;
        }
        Ok(())
    }

    fn monitor(&self) -> Monitor {
        let task = Expected {
            thoughts: self.config.prompt.thinks(),
            successes: !self.validator.lacks_solver(),
        };
        Monitor::new(&self.config.monitor, task)
    }

    /// Goes on, stops, or returns to the last good weights. After a return, steps go on being
    /// counted, so the episodes are new ones, and the learning rates are halved.
    pub(super) fn answer_collapse(&mut self) -> Result<(), Error> {
        let answer = self.config.monitor.on_collapse;
        let allowed = answer == OnCollapse::Rollback && self.state.rollbacks.len() < MOST_ROLLBACKS;
        let good = ranks::from_first(|| Ok::<_, Error>(self.state.last_good.filter(|_| allowed)))?;
        let stops = answer != OnCollapse::Warn && good.is_none();
        self.state.collapsed_at = stops.then_some(self.state.step);
        let Some(good) = good else { return Ok(()) };
        let (folder, then) = self.run.checkpoints.open(good)?;
        self.overlap.iter_mut().for_each(|overlap| overlap.clear());
        self.learner.load(&folder, &self.config)?;
        self.state.kl_coefficient = then.kl_coefficient;
        self.state.rollbacks.push(self.state.step);
        let monitor = self.monitor();
        if let Some(journal) = &mut self.journal {
            journal.monitor = monitor;
        }
        self.validation.clear();
        self.job
            .note(&format!("returning to the weights of step {good}, at half the learning rate"));
        Ok(())
    }

    /// Between steps the weights are whole, so an interrupt or an outage need lose nothing. Weights
    /// that have diverged must not push a sound checkpoint out.
    pub(super) fn save_before(&mut self, error: Error) -> Error {
        self.report_due = Instant::now();
        if matches!(error, Error::Diverged) { error } else { self.save().err().unwrap_or(error) }
    }

    /// Whether this step has validated better than any checkpoint so far, whose place it then takes.
    pub(super) fn is_best(&mut self, record: &StepRecord) -> Result<bool, Error> {
        let standing = Standing::of(record, &self.config)
            .filter(|_| self.state.rollbacks.last() != Some(&self.state.step));
        let beaten = self.journal.as_mut().filter(|journal| standing > journal.best);
        ranks::from_first(|| Ok(beaten.map(|journal| journal.best = standing).is_some()))
    }

    /// Takes a checkpoint, unless this step has one, and brings the report up to date if that is due.
    pub(super) fn save(&mut self) -> Result<(), Error> {
        let (config, checkpoints) = (&self.config, &self.run.checkpoints);
        let is_new = ranks::from_first(|| {
            checkpoints.steps().map(|steps| !steps.contains(&self.state.step))
        })?;
        let Some(Journal { log, monitor, best, .. }) = &self.journal else {
            // This rank hands its part of the weights to the first, and writes nothing.
            return if is_new { self.learner.save(Path::new("")) } else { Ok(()) };
        };
        if is_new {
            // Only planned checkpoints count, so that an interrupt cannot change where a run returns to.
            if monitor.healthy()
                && (self.state.step == 0 || is_due(self.state.step, config.checkpoint.every))
            {
                self.state.last_good = Some(self.state.step);
            }
            log.sync()?;
            checkpoints.save(&self.state, &self.learner)?;

            checkpoints.prune(
                config.checkpoint.keep,
                &[
                    self.state.last_good,
                    best.map(|best| best.step),
                    (config.warm_start.steps > 0).then_some(0),
                ],
            )?;
        }
        let began = Instant::now();
        if began >= self.report_due {
            files::write_atomic(self.run.path.join(REPORT), crate::report(&[&self.run.path])?)?;
            self.report_due = began + REPORT_SHARE * began.elapsed();
        }
        Ok(())
    }
}
