//! Success on held-out instances, beside random and optimal play.

use std::collections::BTreeMap;
use std::path::Path;

use agent::{Baseline, End, Policy, Start};
use envs::Task;

use crate::algorithm::mean;
use crate::run::folder::Run;
use crate::settings::Config;
use crate::tasks::{self, Tasks};
use crate::{Error, Job, Settings, Validation, judge, learner};

/// Random play is cheap, so it meets each instance several times: the floor that a result is held
/// against should not be lucky or unlucky itself.
const RANDOM_TRIES: u64 = 8;

/// Results by environment.
pub type Validations = BTreeMap<String, Validation>;

/// Who plays in an evaluation.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Player<'a> {
    /// The settings' `[endpoint]` if they have one, or else their `model`.
    Model,
    /// This run folder's checkpoint at this step, by default its latest.
    Trained(&'a Path, Option<usize>),
    /// Uniformly random actions.
    Random,
    /// The environment's solver.
    Optimal,
}

/// Plays the validation episodes of every environment in the settings.
pub fn evaluate(job: &Job, settings: &Settings, player: Player) -> Result<Validations, Error> {
    let (config, tasks) = (&settings.0, Tasks::build(job, &settings.0)?);
    let validator = Validator::new(job, config, &tasks)?;
    let temperature = config.validation.temperature as f32;
    let model = match (player, &config.endpoint) {
        (Player::Random, _) => return validator.baseline(|v| v.random, "offer random actions"),
        (Player::Optimal, _) => return validator.baseline(|v| v.optimal, "have a solver"),
        (_, Some(endpoint)) => {
            return validator
                .play(job, &Policy::endpoint(&judge::client("endpoint", endpoint)?, temperature));
        }
        (Player::Model, None) => learner::initial_policy(
            job,
            config,
            &learner::source(job, config, || Ok(tasks.words()))?,
        )?,
        (Player::Trained(folder, step), None) => Run::open(folder)?.policy(job, step)?,
    };
    validator.model(job, &model)
}

pub(crate) struct Validator<'a> {
    config: &'a Config,
    tasks: &'a Tasks,
    /// Played once, since they do not change.
    baselines: Validations,
}

impl<'a> Validator<'a> {
    pub(crate) fn new(job: &Job, config: &'a Config, tasks: &'a Tasks) -> Result<Self, Error> {
        let (episodes, mut baselines) = (config.validation.episodes, Validations::new());
        for (name, task) in &tasks.all {
            if let Some(caveat) = task.caveat(episodes) {
                job.note(&format!("{name}: {caveat}"));
            }
            let [random, optimal] =
                [Baseline::Random, Baseline::Optimal].map(|b| baseline(config, &**task, b));
            baselines.insert(
                name.clone(),
                Validation { episodes, random, optimal, ..Default::default() },
            );
        }
        Ok(Self { config, tasks, baselines })
    }

    pub(crate) fn model(&self, job: &Job, model: &lm::Model) -> Result<Validations, Error> {
        let mut passes = self.config.passes();
        passes.temperature = self.config.validation.temperature as f32;
        self.play(job, &Policy::model(model, passes))
    }

    fn play(&self, job: &Job, policy: &Policy) -> Result<Validations, Error> {
        let mut results = Validations::new();
        for (name, task) in &self.tasks.all {
            let starts = Tasks::validation(&**task, self.config.validation.episodes);
            let mut episodes = tasks::play(job, self.config, policy, &starts)?;
            let mut troubles = BTreeMap::<_, usize>::new();
            for end in episodes
                .iter()
                .map(|e| &e.end)
                .filter(|end| end.is_fault() || **end == End::TooLong)
            {
                *troubles.entry((end.reason(), end.is_fault())).or_default() += 1;
            }
            for ((reason, left_out), count) in troubles {
                let fate = if left_out { "are left out" } else { "count as failures" };
                job.note(&format!("warning: {name}: {count} validation episodes {fate}: {reason}"));
            }
            episodes.retain(|episode| !episode.end.is_fault());
            let success =
                episodes.iter().filter(|e| e.success()).count() as f64 / episodes.len() as f64;
            let (metrics, episodes) = (tasks::metrics(episodes.iter()), episodes.len());
            results.insert(
                name.clone(),
                Validation { episodes, success, metrics, ..self.baselines[name] },
            );
        }
        Ok(results)
    }

    fn baseline(
        &self,
        pick: fn(&Validation) -> Option<f64>,
        needs: &str,
    ) -> Result<Validations, Error> {
        let result = |(name, baselines): (&String, &Validation)| match pick(baselines) {
            Some(success) => Ok((name.clone(), Validation { success, ..baselines.clone() })),
            None => Err(Error::Input(format!("`{name}` does not {needs}; choose another policy"))),
        };
        self.baselines.iter().map(result).collect()
    }
}

/// The share of successes among the episodes that could be played. `None` as soon as a whole wave
/// gives no result, since the environment has no such play or its server is down.
fn baseline<'t>(config: &Config, task: &'t dyn Task, baseline: Baseline) -> Option<f64> {
    let (rules, instances) = (config.rules(), Tasks::validation(task, config.validation.episodes));
    let tries = if baseline == Baseline::Random { RANDOM_TRIES } else { 1 };
    let again =
        |start: &Start<'t>, attempt| Start::new(task, start.instance, start.choices.at(attempt));
    let more =
        instances.iter().flat_map(|start| (1..tries).map(move |attempt| again(start, attempt)));
    let starts: Vec<_> = instances.iter().copied().chain(more).collect();
    let mut outcomes = Vec::new();
    for wave in starts.chunks(tasks::wave(usize::MAX, &starts)) {
        let played = outcomes.len();
        outcomes.extend(baseline.play_all(&rules, wave).into_iter().flatten().flatten());
        if outcomes.len() == played {
            return None;
        }
    }
    mean(outcomes.iter().map(|outcome| outcome.success.into()))
}

impl std::fmt::Display for Validation {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:.1}% of {} episodes", 100.0 * self.success, self.episodes)?;
        let beside = [("before", self.before), ("random", self.random), ("optimal", self.optimal)];
        let beside = beside
            .iter()
            .filter_map(|(name, share)| Some(format!("{name} {:.1}%", 100.0 * (*share)?)));
        match beside.collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => Ok(()),
            beside => write!(f, " ({beside})"),
        }
    }
}
