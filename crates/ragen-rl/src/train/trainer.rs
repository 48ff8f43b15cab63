//! The steps of the loop.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::advantages::{self, Advantages};
use super::clock::Clock;
use super::journal::Journal;
use super::learner::Learner;
use super::start::{Start, Target};
use super::update::{self, Pace};
use crate::algorithm::loss::adapted_kl_coefficient;
use crate::algorithm::schedule;
use crate::eval::validate::Validator;
use crate::job::shared;
use crate::monitor::OnCollapse;
use crate::rollout::judge::Judge;
use crate::rollout::metrics;
use crate::rollout::overlap::Overlap;
use crate::rollout::tasks::Tasks;
use crate::run::checkpoint::State;
use crate::run::folder::Run;
use crate::run::log;
use crate::settings::Config;
use crate::{Error, Job, Outcome, Rollouts, Settings, StepRecord, Validations};

/// Steps between measurements of template collapse.
const INFORMATION_EVERY: usize = 5;

/// A training run, one step at a time. [`train`](crate::train) is this loop:
///
/// ```
/// # use ragen_rl::{Device, Job, Settings, Trainer};
/// # let (job, out) = (Job::new(Device::cpu()), tempfile::tempdir()?);
/// # let settings = Settings::load("sokoban-tiny", &["steps=2", "validation.episodes=8"])?;
/// let mut trainer = Trainer::new(&job, &settings, out.path(), false)?;
/// while !trainer.is_done() {
///     let rollouts = trainer.collect()?;
///     let advantages = trainer.advantages(&rollouts)?;
///     trainer.update(&advantages)?;
/// }
/// let outcome = trainer.finish()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// It keeps the run folder as `train` does. After an error, drop it, and resume the run with a new one.
pub struct Trainer<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) config: Config,
    pub(super) overlap: Option<Overlap>,
    tasks: Arc<Tasks>,
    judge: Option<Arc<Judge>>,
    pub(super) validator: Validator,
    pub(super) run: Run,
    /// Only the first rank has one. It alone writes, and tells the others what its monitor sees.
    pub(super) journal: Option<Journal>,
    pub(super) learner: Learner,
    pub(super) state: State,
    /// Of the current weights; empty if they have not been validated.
    pub(super) validation: Validations,
    /// Why the last validation failed. The run ends once that step is recorded and saved.
    trouble: Option<Error>,
    pub(super) report_due: Instant,
    /// In a branch, the problems that it or its ancestors trained on, which its own split may not hold out.
    pub(super) inherited: BTreeSet<u64>,
    clock: Clock,
}

impl Drop for Trainer<'_> {
    fn drop(&mut self) {
        self.job.must_go_on.set(false);
    }
}

impl<'a> Trainer<'a> {
    /// Starts a run in the folder `out`, or with `resume` goes on with the one there. A new run is
    /// validated first, and takes its warm start.
    pub fn new(job: &'a Job, settings: &Settings, out: &Path, resume: bool) -> Result<Self, Error> {
        Self::open(job, settings, Target { out, resume, parent: None })
    }

    pub(super) fn open(job: &'a Job, settings: &Settings, target: Target) -> Result<Self, Error> {
        let earlier = [target.resume.then_some(target.out), target.parent.map(|(path, _)| path)];
        let stored = earlier.into_iter().flatten().find_map(|path| Run::at(path).config().ok());
        let mut config = settings.for_training(job, stored.as_ref())?;
        let tasks = Arc::new(Tasks::build(job, &config)?);
        config.steps = tasks.steps(&config)?;
        let judge = config.judge.as_ref().map(Judge::new).transpose()?.map(Arc::new);
        let overlap = config.rollout.overlap.then(|| Overlap::new(&tasks)).transpose()?;
        let Start { run, lock, parent, validator, learner, state } =
            Start::new(job, &config, &tasks, target)?;
        let (journal, validation, trouble, inherited) = Default::default();
        let (report_due, clock) = (Instant::now(), Clock::start());
        let mut trainer = Self {
            job,
            config,
            overlap,
            tasks,
            judge,
            validator,
            run,
            journal,
            learner,
            state,
            validation,
            trouble,
            report_due,
            inherited,
            clock,
        };
        trainer.take_up(lock, parent)?;
        if trainer.config.warm_start.steps > 0
            || trainer.config.monitor.on_collapse == OnCollapse::Rollback
        {
            trainer.save()?;
        }
        // A run that was stopped stays so, unless it is resumed with another answer to collapse.
        if trainer.state.collapsed_at.is_some() {
            trainer.answer_collapse()?;
        }
        job.progress("step", trainer.state.step, trainer.config.steps, "");
        Ok(trainer)
    }

    /// The steps that the run has taken.
    pub fn step(&self) -> usize {
        self.state.step
    }

    /// Whether it has taken them all, or the monitor has stopped it.
    pub fn is_done(&self) -> bool {
        self.state.step >= self.config.steps || self.state.collapsed_at.is_some()
    }

    /// The model as it is now.
    pub fn policy(&self) -> &lm::Model {
        &self.learner.policy.model
    }

    /// Plays this step's episodes, rewards them and filters their groups. They follow from the seed
    /// and the step, so they are the same until the next [`update`](Self::update). With
    /// `rollout.overlap`, the next step's begin now, and go on in the background.
    pub fn collect(&mut self) -> Result<Rollouts, Error> {
        self.job.must_go_on.set(false);
        self.clock = Clock::start();
        let (job, config, step) = (self.job, &self.config, self.state.step);
        let (policy, parts) = (&self.learner.policy.model, (&self.tasks, &self.judge));
        let rollouts = match &mut self.overlap {
            None => {
                Rollouts::collect(job, config, &self.tasks, self.judge.as_deref(), (policy, step))
            }
            Some(overlap) => {
                overlap.begin(
                    job,
                    config,
                    parts,
                    (self.learner.behaviour.as_ref().unwrap_or(policy), step),
                );
                if step + 1 < config.steps {
                    overlap.begin(job, config, parts, (policy, step + 1));
                }
                overlap.finish(job, step)
            }
        };
        self.clock.lap("rollout");
        rollouts.map_err(|error| self.save_before(error))
    }

    /// Gives each trained token of the groups that are kept its advantage.
    pub fn advantages<'r>(&mut self, rollouts: &'r Rollouts) -> Result<Advantages<'r>, Error> {
        let (job, config, mut information) = (self.job, &self.config, Ok(None));
        if config.prompt.thinks() && self.state.step.is_multiple_of(INFORMATION_EVERY) {
            let measured = self
                .journal
                .as_ref()
                .map(|_| metrics::information(job, config, self.policy(), rollouts));
            information = shared::agreed(measured.unwrap_or(Ok(None)));
            self.clock.lap("information");
        }
        let advantages = information.and_then(|information| {
            let tokens = advantages::tokens(
                job,
                config,
                &self.learner,
                &rollouts.kept(),
                self.state.kl_coefficient,
            )?;
            Ok(Advantages { rollouts, tokens, information })
        });
        self.clock.lap("advantages");
        advantages.map_err(|error| self.save_before(error))
    }

    /// Takes a step on these episodes, or `rollout.reuse` steps. Each is logged and shown to the
    /// monitor, and validated and saved if that is due. Returns the figures of the last.
    pub fn update(&mut self, advantages: &Advantages) -> Result<StepRecord, Error> {
        if self.is_done() {
            return Err(Error::Input(
                "this run has ended; resume it with more `steps` or `epochs`".into(),
            ));
        }
        let summary = metrics::of_rollouts(advantages.rollouts, &self.tasks);
        let rounds = self.config.rollout.reuse.min(self.config.steps - self.state.step);
        let (mut record, mut collapsed) = (StepRecord::default(), false);
        for round in 0..rounds {
            record = StepRecord {
                information: advantages.information.filter(|_| round == 0),
                ..summary.clone()
            };
            let behaviour = self.overlap.as_ref().map(|_| self.policy().clone());
            match self.descend(advantages, &mut record) {
                // A stop is heeded only while the weights are as the last step left them.
                Err(Error::Interrupted) => return Err(self.save_before(Error::Interrupted)),
                other => other?,
            }
            (self.state.step, self.learner.behaviour) = (self.state.step + 1, behaviour);
            self.clock.lap("update");
            // Rollouts are not saved, and a monitor that acts must have seen every validation.
            self.job
                .must_go_on
                .set(round + 1 < rounds || self.config.monitor.on_collapse != OnCollapse::Warn);
            collapsed |= self.finish_step(&mut record, advantages.rollouts)?;
        }
        if collapsed {
            self.answer_collapse()?;
        }
        if let Some(error) = self.trouble.take() {
            return Err(self.save_before(error));
        }
        if self.is_milestone() && self.is_best(&record)?
            || is_due(self.state.step, self.config.checkpoint.every)
        {
            self.save()?;
        }
        Ok(record)
    }

    /// Saves the run, and validates its last weights unless they have been.
    pub fn finish(mut self) -> Result<Outcome, Error> {
        self.report_due = Instant::now();
        self.save()?;
        if ranks::from_first(|| Ok::<_, Error>(self.validation.is_empty()))? {
            self.validation = self.validate()?;
        }
        Ok(Outcome { validation: self.validation.clone(), collapsed_at: self.state.collapsed_at })
    }

    pub(super) fn is_milestone(&self) -> bool {
        is_due(self.state.step, self.config.validation.every)
            || self.state.step == self.config.steps
    }

    fn descend(&mut self, advantages: &Advantages, record: &mut StepRecord) -> Result<(), Error> {
        let (config, state, kept) = (&self.config, &mut self.state, advantages.rollouts.kept());
        if kept.is_empty() {
            return Ok(());
        }
        let rate = schedule::share(
            state.step,
            config.steps,
            config.optimiser.warmup,
            config.optimiser.schedule,
        );
        let pace = Pace {
            rate: rate * 0.5_f64.powi(state.rollbacks.len() as i32),
            kl_coefficient: state.kl_coefficient,
        };
        let (batch, fresh) =
            ((&kept[..], &advantages.tokens[..]), advantages.rollouts.step == state.step);
        let update = update::update(self.job, config, &mut self.learner, batch, pace, fresh)?;
        if update.skipped > 0 {
            record.faults.insert("gradient not finite".into(), update.skipped);
        }
        record.update = Some(update).filter(|update| update.is_finite());
        if let Some(kl) =
            record.update.as_ref().and_then(|update| update.kl).filter(|_| config.kl.target > 0.0)
        {
            state.kl_coefficient =
                adapted_kl_coefficient(state.kl_coefficient, kl, config.kl.target, kept.len());
        }
        Ok(())
    }

    /// Validates if that is due, consults the monitor and writes the step's lines. Returns whether
    /// the monitor saw a collapse.
    fn finish_step(&mut self, record: &mut StepRecord, rollouts: &Rollouts) -> Result<bool, Error> {
        let (config, step) = (&self.config, self.state.step);
        let milestone = self.is_milestone();
        self.validation.clear();
        if milestone {
            match self.validate() {
                Ok(validation) => self.validation = validation,
                Err(error) => self.trouble = Some(error),
            }
            self.clock.lap("validation");
        }
        (record.step, record.validation) = (step as u64, self.validation.clone());
        (record.seconds, record.phases) = self.clock.restart();

        let tokenizer = self.learner.policy.model.source().tokenizer();
        let enter = |journal: &mut Journal| {
            let shown = (milestone || step == 1)
                .then(|| metrics::transcripts(record.step, rollouts, &self.tasks, tokenizer));
            journal.enter((self.job, config), record, &shown.transpose()?.unwrap_or_default())
        };
        ranks::from_first(|| self.journal.as_mut().map_or(Ok(false), enter))
    }

    pub(super) fn validate(&self) -> Result<Validations, Error> {
        let (model, step) = (&self.learner.policy.model, Some(self.state.step));
        let (mut results, replies) = self.validator.model(self.job, model, step)?;
        let file = self.run.path.join(log::REPLIES);
        shared::agreed(if ranks::is_first() { log::write(&file, &replies) } else { Ok(()) })?;
        self.validator.mark_trained(self.job, &self.inherited, &mut results);
        for (name, result) in &mut results {
            result.before = self.state.before.get(name).copied();
            result.reward_before = self.state.reward_before.get(name).copied();
            result.warmed = self.state.warmed.get(name).copied();
        }
        Ok(results)
    }
}

/// An interval of 0 means never.
pub(super) fn is_due(step: usize, every: usize) -> bool {
    every > 0 && step.is_multiple_of(every)
}
