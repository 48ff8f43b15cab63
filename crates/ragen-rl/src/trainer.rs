//! The StarPO loop: roll out, filter, estimate advantages, update, validate, record.

use std::path::Path;

use crate::algorithm::loss::adapted_kl_coefficient;
use crate::clock::Clock;
use crate::journal::Journal;
use crate::judge::Judge;
use crate::learner::Learner;
use crate::mini_batch::Token;
use crate::monitor::{Monitor, OnCollapse};
use crate::records::StepRecord;
use crate::rollouts::{Rollout, Rollouts};
use crate::run::checkpoint::State;
use crate::run::folder::{REPORT, Run};
use crate::settings::Config;
use crate::start::Start;
use crate::tasks::Tasks;
use crate::update::{self, Pace};
use crate::validate::{Validations, Validator};
use crate::{Error, Job, Settings, metrics};

/// Steps between measurements of template collapse.
const INFORMATION_EVERY: usize = 5;
/// After this many returns to a good checkpoint, the next collapse stops the run.
const MOST_ROLLBACKS: usize = 3;

/// How a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The final policy's results.
    pub validation: Validations,
    /// The step at which the monitor stopped the run, if it did.
    pub collapsed_at: Option<usize>,
}

/// Trains in the run folder `out`, which must be new or empty unless `resume` is set.
///
/// On the CPU, a resumed run ends with the weights of an unbroken one, wherever it was killed.
pub fn train(job: &Job, settings: &Settings, out: &Path, resume: bool) -> Result<Outcome, Error> {
    train_on(job, &settings.0, &Tasks::build(job, &settings.0)?, out, resume)
}

pub(crate) fn train_on(
    job: &Job,
    config: &Config,
    tasks: &Tasks,
    out: &Path,
    resume: bool,
) -> Result<Outcome, Error> {
    let judge = config.judge.as_ref().map(Judge::new).transpose()?;
    let Start { run, lock, validator, learner, state } =
        Start::new(job, config, tasks, (out, resume))?;
    let opened = lock.map(|lock| Journal::open(config, (&run, lock), &state));
    let (journal, validation) = opened.transpose()?.unzip();
    let (validation, trouble) = (validation.unwrap_or_default(), None);
    Trainer {
        job,
        config,
        tasks,
        judge,
        validator,
        run,
        journal,
        learner,
        state,
        validation,
        trouble,
    }
    .run()
}

struct Trainer<'a> {
    job: &'a Job<'a>,
    config: &'a Config,
    tasks: &'a Tasks,
    judge: Option<Judge>,
    validator: Validator<'a>,
    run: Run,
    /// Only the first rank has one. It alone writes, and tells the others what its monitor sees.
    journal: Option<Journal>,
    learner: Learner,
    state: State,
    /// Of the current weights; empty if they have not been validated.
    validation: Validations,
    /// Why the last validation failed. The run ends once that step is recorded and saved.
    trouble: Option<Error>,
}

impl Trainer<'_> {
    fn run(mut self) -> Result<Outcome, Error> {
        let config = self.config;
        if config.warm_start.steps > 0 || config.monitor.on_collapse == OnCollapse::Rollback {
            self.save()?;
        }
        // A run that was stopped stays so, unless it is resumed with another answer to collapse.
        if self.state.collapsed_at.is_some() {
            self.answer_collapse()?;
        }
        while self.state.step < config.steps && self.state.collapsed_at.is_none() {
            let clock = Clock::start();
            let at = (&self.learner.policy.model, self.state.step);
            let rollouts = Rollouts::collect(self.job, config, self.tasks, self.judge.as_ref(), at);
            let rollouts = rollouts.map_err(|error| self.save_before(error))?;
            if self.learn_from(&rollouts, clock)? {
                self.answer_collapse()?;
            }
            if let Some(error) = self.trouble.take() {
                return Err(self.save_before(error));
            }
            if is_due(self.state.step, config.checkpoint.every) {
                self.save()?;
            }
        }
        self.save()?;
        if ranks::from_first(|| Ok::<_, Error>(self.validation.is_empty()))? {
            self.validation = self.validate()?;
        }
        Ok(Outcome { validation: self.validation, collapsed_at: self.state.collapsed_at })
    }

    /// Takes `rollout.reuse` steps on these episodes. Returns whether they saw a collapse.
    fn learn_from(&mut self, rollouts: &Rollouts, mut clock: Clock) -> Result<bool, Error> {
        let config = self.config;
        let (summary, kept) = (metrics::of_rollouts(rollouts, self.tasks), rollouts.kept());
        let mut record = summary.clone();
        clock.lap("rollout", &mut record);
        if config.prompt.think
            && self.journal.is_some()
            && self.state.step.is_multiple_of(INFORMATION_EVERY)
        {
            record.information =
                metrics::information(self.job, config, &self.learner.policy.model, rollouts)?;
            clock.lap("information", &mut record);
        }
        let tokens =
            update::prepare(self.job, config, &self.learner, &kept, self.state.kl_coefficient)?;
        clock.lap("advantages", &mut record);

        let mut collapsed = false;
        for round in 0..config.rollout.reuse.min(config.steps - self.state.step) {
            if !kept.is_empty() {
                self.update((&kept, &tokens), round == 0, &mut record)?;
            }
            self.state.step += 1;
            clock.lap("update", &mut record);
            collapsed |= self.finish_step(
                std::mem::replace(&mut record, summary.clone()),
                rollouts,
                &mut clock,
            )?;
        }
        Ok(collapsed)
    }

    fn update(
        &mut self,
        batch: (&[&Rollout], &[Token]),
        fresh: bool,
        record: &mut StepRecord,
    ) -> Result<(), Error> {
        let (config, state) = (self.config, &mut self.state);
        let rate = update::schedule(
            state.step,
            config.steps,
            config.optimiser.warmup,
            config.optimiser.schedule,
        );
        let pace = Pace {
            rate: rate * 0.5_f64.powi(state.rollbacks.len() as i32),
            kl_coefficient: state.kl_coefficient,
        };
        let update = update::update(self.job, config, &mut self.learner, batch, pace, fresh)?;
        if update.skipped > 0 {
            record.faults.insert("gradient not finite".into(), update.skipped);
        }
        record.update = Some(update).filter(|update| update.is_finite());
        if let Some(kl) =
            record.update.as_ref().and_then(|update| update.kl).filter(|_| config.kl.target > 0.0)
        {
            state.kl_coefficient =
                adapted_kl_coefficient(state.kl_coefficient, kl, config.kl.target, batch.0.len());
        }
        Ok(())
    }

    /// Validates if that is due, consults the monitor and writes the step's lines. Returns whether
    /// the monitor saw a collapse.
    fn finish_step(
        &mut self,
        mut record: StepRecord,
        rollouts: &Rollouts,
        clock: &mut Clock,
    ) -> Result<bool, Error> {
        let (config, step) = (self.config, self.state.step);
        let milestone = is_due(step, config.validation.every) || step == config.steps;
        self.validation.clear();
        if milestone {
            match self.validate() {
                Ok(validation) => self.validation = validation,
                Err(error) => self.trouble = Some(error),
            }
            clock.lap("validation", &mut record);
        }
        (record.step, record.seconds, record.validation) =
            (step as u64, clock.restart(), self.validation.clone());

        let tokenizer = self.learner.policy.model.source().tokenizer();
        let enter = |journal: &mut Journal| {
            let shown = (milestone || step == 1)
                .then(|| metrics::transcripts(record.step, rollouts, self.tasks, tokenizer));
            journal.enter((self.job, config), record, &shown.transpose()?.unwrap_or_default())
        };
        ranks::from_first(|| self.journal.as_mut().map_or(Ok(false), enter))
    }

    /// Not interrupted, so that the monitor of a resumed run has seen what an unbroken one has.
    fn validate(&self) -> Result<Validations, Error> {
        let steady = Job {
            listener: self.job.listener,
            batches: self.job.batches.clone(),
            ..Job::new(self.job.device.clone())
        };
        let mut results = self.validator.model(&steady, &self.learner.policy.model)?;
        for (name, result) in &mut results {
            result.before = self.state.before.get(name).copied();
            result.warmed = self.state.warmed.get(name).copied();
        }
        Ok(results)
    }

    /// Goes on, stops, or returns to the last good weights. After a return, steps go on being
    /// counted, so the episodes are new ones, and the learning rates are halved.
    fn answer_collapse(&mut self) -> Result<(), Error> {
        let answer = self.config.monitor.on_collapse;
        let allowed = answer == OnCollapse::Rollback && self.state.rollbacks.len() < MOST_ROLLBACKS;
        let good = ranks::from_first(|| Ok::<_, Error>(self.state.last_good.filter(|_| allowed)))?;
        let stops = answer != OnCollapse::Warn && good.is_none();
        self.state.collapsed_at = stops.then_some(self.state.step);
        let Some(good) = good else { return Ok(()) };
        let (folder, then) = self.run.checkpoints.open(good)?;
        self.learner.load(&folder)?;
        self.state.kl_coefficient = then.kl_coefficient;
        self.state.rollbacks.push(self.state.step);
        if let Some(journal) = &mut self.journal {
            journal.monitor = Monitor::new(&self.config.monitor);
        }
        self.validation.clear();
        self.job
            .note(&format!("returning to the weights of step {good}, at half the learning rate"));
        Ok(())
    }

    /// Between steps the weights are whole, so an interrupt or an outage need lose nothing. Weights
    /// that have diverged must not push a sound checkpoint out.
    fn save_before(&mut self, error: Error) -> Error {
        if matches!(error, Error::Diverged) { error } else { self.save().err().unwrap_or(error) }
    }

    /// Takes a checkpoint, unless this step has one, and brings the report up to date.
    fn save(&mut self) -> Result<(), Error> {
        let Some(Journal { log, monitor, .. }) = &self.journal else { return Ok(()) };
        let (config, checkpoints) = (self.config, &self.run.checkpoints);
        if !checkpoints.steps()?.contains(&self.state.step) {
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
                &[self.state.last_good, (config.warm_start.steps > 0).then_some(0)],
            )?;
        }
        Ok(files::write_atomic(self.run.path.join(REPORT), crate::report(&[&self.run.path])?)?)
    }
}

/// An interval of 0 means never.
fn is_due(step: usize, every: usize) -> bool {
    every > 0 && step.is_multiple_of(every)
}
