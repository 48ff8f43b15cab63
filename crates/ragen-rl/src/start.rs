//! From settings and a folder to weights that are ready to train: new, or from a checkpoint.

use std::fs::File;
use std::path::Path;

use lm::Model;

use crate::algorithm::loss::KlForm;
use crate::learner::{self, Learner};
use crate::run::checkpoint::State;
use crate::run::folder::Run;
use crate::settings::{Config, KlPlace};
use crate::tasks::Tasks;
use crate::validate::Validator;
use crate::{Error, Job, Validation, memory, warm_start};

pub(crate) struct Start<'a> {
    pub run: Run,
    /// On the folder. Only the first rank takes it.
    pub lock: Option<File>,
    pub validator: Validator<'a>,
    pub learner: Learner,
    pub state: State,
}

impl<'a> Start<'a> {
    /// Nothing is written until all that can be checked has been.
    pub(crate) fn new(
        job: &Job,
        config: &'a Config,
        tasks: &'a Tasks,
        (out, resume): (&Path, bool),
    ) -> Result<Self, Error> {
        check_trainable(job, config)?;
        let run = Run::at(out);
        let (latest, words) = ranks::from_first(|| {
            let words = run.choose(config, resume)?.unwrap_or_else(|| tasks.words());
            Ok::<_, Error>((run.checkpoints.steps()?.pop(), words))
        })?;
        if let Some(step) = latest.filter(|&step| step > config.steps) {
            let problem =
                format!("this run is already at step {step}; set `steps` to that or more");
            return Err(Error::Input(problem));
        }
        let source = ranks::first_leads(|| learner::source(job, config, &words))?;
        memory::fit(job, config, tasks, &source)?;
        let policy = learner::initial_policy(job, config, &source)?;
        let validator = Validator::new(job, config, tasks)?;
        let claim =
            || ranks::is_first().then(|| run.claim(config, &words, resume, latest)).transpose();

        if let Some(step) = latest {
            let lock = claim()?;
            let (learner, state) = restore(job, config, &run, policy, step)?;
            return Ok(Self { run, lock, validator, learner, state });
        }
        let lessons =
            ranks::from_first(|| warm_start::lessons(job, config, tasks, source.tokenizer()))?;
        let measure = |when: &str, policy: &Model| {
            let noted = |(name, result): (String, Validation)| {
                job.note(&format!("{when}: {name} {result}"));
                (name, result.success)
            };
            validator.model(job, policy).map(|all| all.into_iter().map(noted).collect())
        };
        let mut state = State { kl_coefficient: config.kl.coefficient, ..State::default() };
        state.before = measure("step 0", &policy)?;
        let lock = claim()?;
        let policy = warm_start::train(job, config, policy, &lessons)?;
        if config.warm_start.steps > 0 {
            state.warmed = measure("after the warm start", &policy)?;
        }
        Ok(Self { run, lock, validator, learner: Learner::new(policy, config), state })
    }
}

fn check_trainable(job: &Job, config: &Config) -> Result<(), Error> {
    if config.endpoint.is_some() {
        return Err(Error::Input(
            "a model behind [endpoint] can be evaluated, not trained; remove that table".into(),
        ));
    }
    let is_in_loss = config.kl.coefficient > 0.0 && config.kl.place == KlPlace::Loss;
    if is_in_loss && config.kl_form() == KlForm::K1 {
        job.note("warning: as a loss, k1 has an expected gradient of zero; set kl.form=k3 or kl.place=reward");
    }
    let (count, most) =
        (ranks::place().count, config.rollout.groups.min(config.optimiser.minibatch));
    if count > most {
        job.note(&format!(
            "warning: some of the {count} ranks will wait; raise rollout.groups and optimiser.minibatch to {count}"
        ));
    }
    Ok(())
}

fn restore(
    job: &Job,
    config: &Config,
    run: &Run,
    mut policy: Model,
    step: usize,
) -> Result<(Learner, State), Error> {
    if config.warm_start.steps > 0 && config.kl.coefficient > 0.0 {
        // The reference is the policy as the warm start left it.
        policy.load_trained(&run.checkpoints.open(0)?.0.join(learner::POLICY))?;
    }
    let (mut learner, (folder, state)) =
        (Learner::new(policy, config), run.checkpoints.open(step)?);
    learner.load(&folder)?;
    job.note(&format!("resuming after step {step}"));
    Ok((learner, state))
}
