//! Success on held-out instances, beside random and optimal play.

use std::collections::BTreeMap;
use std::path::Path;

use agent::{Baseline, End, Policy, Start};
use envs::Task;
use serde::{Deserialize, Serialize};

use crate::algorithm::mean;
use crate::run::folder::Run;
use crate::settings::Config;
use crate::tasks::{self, Tasks};
use crate::{Error, Job, Settings, Validation, judge, leaks, learner, memory, metrics, shared};

/// Random play is cheap, so it meets each instance several times: the floor that a result is held
/// against should not be lucky or unlucky itself.
const RANDOM_TRIES: usize = 8;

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
    job.batches.set(None);
    let validator = Validator::new(job, config, &tasks)?;
    let temperature = config.validation.temperature as f32;
    let model = match (player, &config.endpoint) {
        (Player::Random, _) => return validator.baseline(|all| all.random, "offer random actions"),
        (Player::Optimal, _) => return validator.baseline(|all| all.optimal, "have a solver"),
        (_, Some(endpoint)) => {
            let client = judge::client("endpoint", endpoint)?;
            return validator.play(job, &|_| Policy::endpoint(&client, temperature));
        }
        (Player::Model, None) => {
            learner::initial_policy(job, config, &learner::source(job, config, &tasks.words())?)?
        }
        (Player::Trained(folder, step), None) => Run::open(folder)?.policy(job, step)?,
    };
    if !job.device.is_cpu() {
        memory::fit_sampling(job, config, &tasks, model.source())?;
    }
    validator.model(job, &model)
}

pub(crate) struct Validator<'a> {
    config: &'a Config,
    tasks: &'a Tasks,
    /// Played once, since they do not change.
    baselines: BTreeMap<String, Baselines>,
}

/// `None` where an environment has no such play.
struct Baselines {
    random: Option<Score>,
    optimal: Option<Score>,
}

impl Baselines {
    fn beside(&self, Score { success, episodes }: Score) -> Validation {
        let [random, optimal] = [self.random, self.optimal].map(|score| Some(score?.success));
        Validation { episodes, success, random, optimal, ..Default::default() }
    }
}

/// The share of successes among the episodes that were played to an end.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Score {
    success: f64,
    episodes: usize,
}

impl<'a> Validator<'a> {
    pub(crate) fn new(job: &Job, config: &'a Config, tasks: &'a Tasks) -> Result<Self, Error> {
        let (episodes, mut baselines) = (config.validation.episodes, BTreeMap::new());
        leaks::warnings(config).iter().for_each(|line| job.note(&format!("warning: {line}")));
        for (name, task) in &tasks.all {
            if let Some(caveat) = task.caveat(episodes) {
                job.note(&format!("{name}: {caveat}"));
            }
            let score = |play| ranks::from_first(|| baseline(job, config, name, &**task, play));
            let (random, optimal) = (score(Baseline::Random)?, score(Baseline::Optimal)?);
            baselines.insert(name.clone(), Baselines { random, optimal });
        }
        Ok(Self { config, tasks, baselines })
    }

    pub(crate) fn model(&self, job: &Job, model: &lm::Model) -> Result<Validations, Error> {
        self.play(job, &|mut passes| {
            passes.temperature = self.config.validation.temperature as f32;
            Policy::model(model, passes)
        })
    }

    fn play<'p>(
        &self,
        job: &Job,
        policy: &dyn Fn(lm::Passes) -> Policy<'p>,
    ) -> Result<Validations, Error> {
        let mut results = Validations::new();
        for (name, task) in &self.tasks.all {
            let starts = Tasks::validation(&**task, self.config.validation.episodes);
            let play = |mine: &[Start]| tasks::play(job, self.config, policy, (mine, starts.len()));
            let mut episodes = shared::map(&starts, 1, play)?;
            tasks::check_faults(&episodes)?;
            note_troubles(job, name, "validation", episodes.iter().map(|episode| &episode.end));
            if let Some(warning) = task.warning() {
                job.note(&format!("warning: {name}: {warning}"));
            }
            episodes.retain(|episode| !episode.end.is_fault());
            let success =
                episodes.iter().filter(|e| e.success()).count() as f64 / episodes.len() as f64;
            let result = self.baselines[name].beside(Score { success, episodes: episodes.len() });
            let turns = || episodes.iter().flat_map(|episode| &episode.turns);
            let result = Validation {
                thought_length: metrics::thought_length(turns()),
                true_claims: metrics::true_claims(turns()),
                metrics: tasks::metrics(episodes.iter()),
                ..result
            };
            results.insert(name.clone(), result);
        }
        Ok(results)
    }

    fn baseline(
        &self,
        pick: fn(&Baselines) -> Option<Score>,
        needs: &str,
    ) -> Result<Validations, Error> {
        let result = |(name, baselines): (&String, &Baselines)| match pick(baselines) {
            Some(score) => Ok((name.clone(), baselines.beside(score))),
            None => Err(Error::Input(format!("`{name}` does not {needs}; choose another policy"))),
        };
        self.baselines.iter().map(result).collect()
    }
}

fn note_troubles<'a>(job: &Job, name: &str, play: &str, ends: impl Iterator<Item = &'a End>) {
    let mut troubles = BTreeMap::<_, usize>::new();
    for end in ends.filter(|end| end.is_fault() || **end == End::TooLong) {
        *troubles.entry((end.reason(), end.is_fault())).or_default() += 1;
    }
    for ((reason, left_out), count) in troubles {
        let fate = if left_out { "are left out" } else { "count as failures" };
        job.note(&format!("warning: {name}: {count} {play} episodes {fate}: {reason}"));
    }
}

/// `None` if the environment has no such play. Failures are treated as a model's are, and judged
/// in each pass over the instances, so that a server that hangs is not waited for in all of them.
fn baseline(
    job: &Job,
    config: &Config,
    name: &str,
    task: &dyn Task,
    baseline: Baseline,
) -> Result<Option<Score>, Error> {
    let (rules, instances) = (config.rules(), Tasks::validation(task, config.validation.episodes));
    let (play, tries) =
        if baseline == Baseline::Random { ("random", RANDOM_TRIES) } else { ("optimal", 1) };
    let (mut successes, mut faults) = (Vec::<f64>::new(), Vec::new());
    for pass in 0..tries {
        let starts = instances.iter().map(|start| match pass {
            0 => *start,
            _ => Start::new(task, start.instance, start.choices.at(pass as u64)),
        });
        let starts: Vec<_> = starts.collect();
        for wave in starts.chunks(tasks::wave(usize::MAX, &starts)) {
            let mut is_unable = false;
            for result in baseline.play_all(&rules, wave) {
                match result {
                    Ok(Some(outcome)) => successes.push(outcome.success.into()),
                    Ok(None) => is_unable = true,
                    Err(error) => faults.push(End::from(error)),
                }
            }
            if is_unable && successes.is_empty() {
                return Ok(None);
            }
            tasks::check_ends(faults.iter(), (pass + 1) * starts.len())
                .map_err(|error| Error::Failed(format!("{name}, {play} play: {error}")))?;
        }
    }
    note_troubles(job, name, play, faults.iter());
    let episodes = successes.len().div_ceil(tries);
    Ok(mean(successes).map(|success| Score { success, episodes }))
}

impl std::fmt::Display for Validation {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:.1}% of {} episodes", 100.0 * self.success, self.episodes)?;
        let beside = [
            ("before", self.before),
            ("warm start", self.warmed),
            ("random", self.random),
            ("optimal", self.optimal),
            ("true claims", self.true_claims),
        ];
        let beside = beside
            .iter()
            .filter_map(|(name, share)| Some(format!("{name} {:.1}%", 100.0 * (*share)?)));
        match beside.collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => Ok(()),
            beside => write!(f, " ({beside})"),
        }
    }
}
