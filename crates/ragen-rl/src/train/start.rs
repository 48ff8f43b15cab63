//! From settings and a folder to weights that are ready to train: new, from the folder's own
//! checkpoint, or from another run's.

use std::fs::File;
use std::path::{Path, PathBuf};

use lm::Model;
use serde::{Deserialize, Serialize};

use crate::algorithm::loss::KlForm;
use crate::eval::validate::Validator;
use crate::job::{memory, shared};
use crate::rollout::tasks::Tasks;
use crate::run::checkpoint::State;
use crate::run::continuity::{Marker, Parent, data_hashes};
use crate::run::folder::Run;
use crate::settings::{Config, Estimator, KlPlace, Objective, SCRATCH};
use crate::train::learner::{self, Learner};
use crate::train::warm_start;
use crate::{Error, Job, Validations};

/// Where a run is written, and what it may start from.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub out: &'a Path,
    pub resume: bool,
    /// Another run, and the step of its checkpoint if not the latest.
    pub parent: Option<(&'a Path, Option<usize>)>,
}

pub(crate) struct Start {
    pub run: Run,
    /// On the folder. Only the first rank takes it.
    pub lock: Option<File>,
    /// The run whose checkpoint this is, if it is another.
    pub parent: Option<Run>,
    pub validator: Validator,
    pub learner: Learner,
    pub state: State,
}

/// What the first rank finds in the folders.
#[derive(Serialize, Deserialize)]
struct Found {
    marker: Marker,
    /// The folder's own last checkpoint.
    latest: Option<usize>,
    /// The parent, while the folder has no checkpoint to go on from in its place.
    branch: Option<Parent>,
}

impl Start {
    /// Nothing is written until all that can be checked has been, so a run that fails to start
    /// leaves no folder in the way of the next try.
    pub(crate) fn new(
        job: &Job,
        config: &Config,
        tasks: &Tasks,
        target: Target,
    ) -> Result<Self, Error> {
        check_trainable(job, config)?;
        let run = Run::at(target.out);
        let Found { mut marker, latest, branch } =
            ranks::from_first(|| find(config, tasks, target))?;
        let step = branch.as_ref().map(|parent| parent.step).or(latest);
        if let Some(step) = step.filter(|&step| step > config.steps) {
            let problem = format!("this run is already at step {step}; {}", further(config, step));
            return Err(Error::Input(problem));
        }
        job.note(&plan(config));
        let source = ranks::first_leads(|| marker.source(job, config))?;
        let teacher = ranks::first_leads(|| marker.teacher(job, config, &source))?;
        memory::fit(job, config, tasks, &source, teacher.as_ref())?;
        let mut policy = learner::initial_policy(job, config, &source)?;
        shared::shard(job, &mut policy)?;
        if config.base_bits().is_some() {
            job.note(&format!(
                "the quantised model and its adapter take {} MiB",
                policy.weight_bytes() >> 20
            ));
        }
        let load = |teacher| Model::load_frozen(&teacher, &job.device, config.memory.precision);
        let teacher = teacher.map(load).transpose()?;
        let validator = Validator::new(job, config, tasks)?;
        let parent = branch.map(|parent| Run::at(&parent.run));
        let claim = || {
            let earlier = parent.as_ref().or(latest.map(|_| &run));
            // A run that cannot say what it trained on can still be gone on with.
            let mut problems =
                earlier.and_then(|run| run.training_problems(job).ok()).unwrap_or_default();
            problems.extend(tasks.training_problems());
            run.claim(config, (&marker, problems), (target.resume, latest))
        };

        if let Some(step) = step {
            let (learner, mut state) =
                restore(config, parent.as_ref().unwrap_or(&run), (policy, teacher), step)?;
            let lock = ranks::is_first().then(claim).transpose()?;
            match &parent {
                None => job.note(&format!("resuming after step {step}")),
                Some(parent) => {
                    job.note(&format!("branching from step {step} of {}", parent.path.display()));
                    if step == config.steps {
                        job.note(&format!(
                            "warning: nothing is left to train; {}",
                            further(config, step + 1)
                        ));
                    }
                    state = inherited(state, config, parent, &marker)?;
                    if lock.is_some() && config.warm_start.steps > 0 && step > 0 && latest.is_none()
                    {
                        run.checkpoints.copy(&parent.checkpoints, 0)?;
                    }
                }
            }
            return Ok(Self { run, lock, parent, validator, learner, state });
        }
        let lessons =
            ranks::from_first(|| warm_start::lessons(job, config, tasks, source.tokenizer()))?;
        let measure = |when: &str, policy: &Model| {
            let (results, _) = validator.model(job, policy, None)?;
            results.iter().for_each(|(name, result)| job.note(&format!("{when}: {name} {result}")));
            Ok::<Validations, Error>(results)
        };
        let mut state = State { kl_coefficient: config.kl.coefficient, ..State::default() };
        for (name, result) in measure("step 0", &policy)? {
            state.reward_before.extend(result.reward.map(|reward| (name.clone(), reward)));
            state.before.insert(name, result.success);
        }
        let lock = ranks::is_first().then(claim).transpose()?;
        let policy = warm_start::train(job, config, policy, &lessons)?;
        if config.warm_start.steps > 0 {
            let results = measure("after the warm start", &policy)?;
            state.warmed =
                results.into_iter().map(|(name, result)| (name, result.success)).collect();
        }
        Ok(Self {
            run,
            lock,
            parent,
            validator,
            learner: Learner::new(policy, teacher, config),
            state,
        })
    }
}

fn find(config: &Config, tasks: &Tasks, target: Target) -> Result<Found, Error> {
    let (run, data) = (Run::at(target.out), data_hashes(config)?);
    let asked = target.parent.map(|(path, step)| {
        let parent = Run::open(path)?;
        let run: PathBuf = path.canonicalize().map_err(Error::io(path, "read"))?;
        Ok::<_, Error>((parent, run, step))
    });
    let asked = asked.transpose()?;
    let mut marker = if run.is_taken(target.resume)? {
        let marker = run.marker()?;
        let is_its = |own: &Parent, path: &PathBuf, step: Option<usize>| {
            own.run == *path && step.is_none_or(|step| step == own.step)
        };
        if asked.is_some_and(|(_, path, step)| {
            !marker.parent.as_ref().is_some_and(|own| is_its(own, &path, step))
        }) {
            let problem = "this holds another run than that branch; choose a new --out";
            return Err(files::Error::at(target.out, None, problem).into());
        }
        // Until a checkpoint is saved, nothing has been learnt from the files.
        let is_begun = !run.checkpoints.steps()?.is_empty();
        run.compare(config, |both| {
            both.check_resumable(&if is_begun { data.clone() } else { [].into() })
        })?;
        let model = marker.model.filter(|_| is_begun || marker.parent.is_some());
        Marker { model, teacher: marker.teacher.filter(|_| is_begun), ..marker }
    } else if let Some((parent, run, step)) = asked {
        parent.compare(config, |both| both.check_weights())?;
        Marker {
            parent: Some(Parent { run, step: parent.step(step)? }),
            teacher: None,
            ..parent.marker()?
        }
    } else {
        Marker { words: tasks.words(), ..Marker::default() }
    };
    marker.data = data;
    let latest = run.checkpoints.steps()?.pop();
    let branch = marker.parent.clone().filter(|parent| latest < Some(parent.step));
    Ok(Found { marker, latest, branch })
}

/// How to make a run last for so many steps.
fn further(config: &Config, steps: usize) -> String {
    match config.epochs {
        0.0 => format!("add steps=N, with N at least {steps}"),
        _ => format!("raise `epochs`, which count from step 0 and come to {} steps", config.steps),
    }
}

/// A line that says what the settings came to.
fn plan(config: &Config) -> String {
    let model = if config.model == SCRATCH { "a model from scratch" } else { &config.model };
    let adapter = if config.is_adapted() { "an adapter of " } else { "" };
    let Config { steps, rollout, optimiser, .. } = config;
    format!(
        "training {adapter}{model}: {steps} steps of {} × {} episodes, at a learning rate of {:e}",
        rollout.groups, rollout.group_size, optimiser.learning_rate
    )
}

fn check_trainable(job: &Job, config: &Config) -> Result<(), Error> {
    if config.endpoint.is_some() {
        return Err(Error::Input(
            "a model behind [endpoint] can be evaluated, not trained; remove that table".into(),
        ));
    }
    let is_own = matches!(config.advantage.estimator, Estimator::Own | Estimator::OwnWithCritic);
    let lacks_loss = config.loss.objective == Objective::Own && job.loss.is_none();
    for (key, is_lacking) in
        [("advantage.estimator", is_own && job.estimator.is_none()), ("loss.objective", lacks_loss)]
    {
        if is_lacking {
            return Err(Error::Input(format!(
                "`{key}` is a program's own, so only a program that supplies it can train this; or branch with a built-in one"
            )));
        }
    }
    let is_in_loss = config.kl.coefficient > 0.0 && config.kl.place == KlPlace::Loss;
    if is_in_loss && config.kl_form() == KlForm::K1 {
        job.note("warning: as a loss, k1 has an expected gradient of zero; set kl.form=k3 or kl.place=reward");
    }
    if config.rollout.temperature == 0.0 {
        job.note("warning: at rollout.temperature=0 a group's episodes differ only by chance events, so little is learnt");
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
    config: &Config,
    run: &Run,
    (mut policy, teacher): (Model, Option<Model>),
    step: usize,
) -> Result<(Learner, State), Error> {
    if config.warm_start.steps > 0 && config.kl.coefficient > 0.0 {
        // The reference is the policy as the warm start left it.
        policy.load_trained(&run.checkpoints.open(0)?.0.join(learner::POLICY))?;
    }
    let (mut learner, (folder, state)) =
        (Learner::new(policy, teacher, config), run.checkpoints.open(step)?);
    learner.load(&folder, config)?;
    Ok((learner, state))
}

/// A branch keeps what its own settings do not overrule. Its parent's rollbacks are not its own, so
/// its learning rates are those that it is given.
fn inherited(state: State, config: &Config, parent: &Run, marker: &Marker) -> Result<State, Error> {
    parent.compare(config, |both| {
        let same_kl = both.stored.kl == config.kl;
        let kl_coefficient = if same_kl { state.kl_coefficient } else { config.kl.coefficient };
        let own = State { step: state.step, kl_coefficient, ..State::default() };
        let State { before, reward_before, warmed, .. } = state;
        Ok(if both.validate_alike(&marker.data) {
            State { before, reward_before, warmed, ..own }
        } else {
            own
        })
    })
}
