//! Validation outside training: of a model, a run's checkpoint, a served model or a baseline.

pub(crate) mod estimate;
pub(crate) mod leaks;
pub(crate) mod play;
pub(crate) mod validate;

use std::path::Path;

use agent::{Baseline, Policy};

use crate::eval::validate::{Validations, Validator};
use crate::job::memory;
use crate::rollout::judge;
use crate::rollout::tasks::Tasks;
use crate::run::folder::Run;
use crate::run::log;
use crate::train::learner;
use crate::{Error, Job, Settings};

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
    evaluate_with_replies(job, settings, player, None)
}

/// Like [`evaluate`], and writes each episode's replies and reward to a JSON Lines file.
pub fn evaluate_with_replies(
    job: &Job,
    settings: &Settings,
    player: Player,
    file: Option<&Path>,
) -> Result<Validations, Error> {
    let (config, refuse) = (&settings.0, |problem: &str| Err(Error::Input(problem.into())));
    let folder = file.and_then(Path::parent).filter(|folder| *folder != Path::new(""));
    if file.is_some_and(Path::is_dir) || folder.is_some_and(|folder| !folder.is_dir()) {
        return refuse("--replies must name a file in a folder that exists");
    }
    let tasks = Tasks::build(job, config)?;
    let validator = || Validator::new(job, config, &tasks);
    let play = |validator: &Validator, model: &lm::Model, step| {
        if !job.device.is_cpu() {
            memory::fit_sampling(job, config, &tasks, model.source())?;
        }
        validator.model(job, model, step)
    };
    job.batches.set(None);
    let (results, replies) = match (player, &config.endpoint) {
        (Player::Random | Player::Optimal, _) if file.is_some() => {
            return refuse("only a model has replies to write; remove --replies");
        }
        (Player::Random, _) => return validator()?.baseline(job, Baseline::Random),
        (Player::Optimal, _) => return validator()?.baseline(job, Baseline::Optimal),
        (Player::Trained(_, Some(_)), Some(_)) => {
            return refuse(
                "[endpoint] is evaluated instead of a checkpoint; remove either it or --step",
            );
        }
        (_, Some(endpoint)) => {
            let client = judge::client("endpoint", endpoint)?;
            let temperature = config.validation.temperature as f32;
            let played = validator()?.play(job, &|_| Policy::endpoint(&client, temperature), None);
            for name in client.dropped() {
                job.note(&format!(
                    "warning: the server does not accept `{name}`, so it used its own default"
                ));
            }
            played?
        }
        (Player::Model, None) => {
            let (validator, source) =
                (validator()?, learner::source(job, config, &tasks.words(), None)?);
            play(&validator, &learner::initial_policy(job, config, &source)?, None)?
        }
        (Player::Trained(folder, step), None) => {
            let run = Run::open(folder)?;
            let step = run.step(step)?;
            let (model, validator) = (run.policy(job, config, step)?, validator()?);
            let (mut results, replies) = play(&validator, &model, Some(step))?;
            match run.training_problems(job) {
                Ok(trained) => validator.mark_trained(job, &trained, &mut results),
                Err(error) => {
                    job.note(&format!("warning: cannot tell what the run trained on: {error}"))
                }
            }
            (results, replies)
        }
    };
    file.map_or(Ok(()), |file| log::write(file, &replies)).map(|()| results)
}
