//! The environments of a run, and the seeds of their episodes.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agent::{Batching, End, Episode, Policy, Start};
use core_compute::Seed;
use envs::{Instance, Task};
use lm::Passes;

use super::order::Order;
pub(crate) use super::table::build;
use crate::algorithm::mean;
use crate::settings::{Config, MOST_STEPS};
use crate::{Error, Job};

/// Every environment is validated on; the first `trained` are trained on as well.
pub(crate) struct Tasks {
    pub all: Vec<(String, Arc<dyn Task>)>,
    pub trained: usize,
    order: Order,
}

/// One problem of a step, which a group of episodes will be posed.
#[derive(Clone, Copy)]
pub(crate) struct Group {
    pub env: usize,
    instance: Seed,
    seed: Seed,
}

impl Group {
    /// Another problem of the same environment, drawn at random.
    pub(crate) fn redrawn(self) -> Self {
        let seed = self.seed.named("redrawn");
        Self { instance: seed.named("instance"), seed, ..self }
    }
}

impl Tasks {
    pub(crate) fn build(job: &Job, config: &Config) -> Result<Self, Error> {
        let names = config.env.0.keys().chain(config.validation.env.0.keys());
        let all = names.map(|name| Ok((name.clone(), build(job, config, name)?)));
        Ok(Self::new(all.collect::<Result<_, Error>>()?, config))
    }

    pub(crate) fn new(all: Vec<(String, Arc<dyn Task>)>, config: &Config) -> Self {
        let weights =
            Vec::from_iter(config.env.0.values().map(|table| table.weight.unwrap_or(1.0)));
        Self { all, trained: weights.len(), order: Order::new(&weights) }
    }

    /// The settings' `steps`, or those that it takes for every environment to have its `epochs`.
    pub(crate) fn steps(&self, config: &Config) -> Result<usize, Error> {
        let groups = |(env, (name, task)): (usize, &(String, Arc<dyn Task>))| {
            let rows = task.rows().filter(|&rows| rows > 0).ok_or_else(|| {
                Error::Input(format!("`epochs`: `{name}` has no list of training rows; give it `data`, or set `steps` in place of `epochs`"))
            })?;
            Ok::<_, Error>(
                self.order.groups_until(env, (config.epochs * rows as f64).ceil() as usize),
            )
        };
        if config.epochs == 0.0 {
            return Ok(config.steps);
        }
        let most = self.all[..self.trained]
            .iter()
            .enumerate()
            .map(groups)
            .try_fold(0, |most, groups| groups.map(|groups| groups.max(most)))?;
        let steps = most.div_ceil(config.rollout.groups).saturating_mul(config.rollout.reuse);
        if steps > MOST_STEPS {
            return Err(Error::Input(format!(
                "`epochs`: that is {steps} steps, past the limit of {MOST_STEPS}; lower it"
            )));
        }
        Ok(steps)
    }

    /// A step's problems. Environments take turns, from one step into the next. Every seed derives from
    /// the run's, the step and the group, so a resumed run meets the same instances.
    pub(crate) fn groups(&self, config: &Config, step: usize) -> Vec<Group> {
        let (root, has_epochs) = (Seed::new(config.seed), config.epochs > 0.0);
        let batch = if has_epochs { step / config.rollout.reuse } else { step };
        let group = |group: usize| {
            let seed = root.named("rollout").at(step as u64).at(group as u64);
            let (place @ (env, _), mut instance) =
                (self.order.env(batch * config.rollout.groups + group), seed.named("instance"));
            if let Some(rows) = self.all[env].1.rows().filter(|_| has_epochs) {
                instance = instance.with_remainder(
                    self.order.row(place, rows, root.named("epochs")) as u64,
                    rows as u64,
                );
            }
            Group { env, instance, seed }
        };
        (0..config.rollout.groups).map(group).collect()
    }

    /// The episodes of these groups in turn. A group's members share the instance, but each draws its
    /// own chance events.
    pub(crate) fn training(&self, config: &Config, groups: &[Group]) -> Vec<Start<'_>> {
        let members = |&Group { env, instance, seed }: &Group| {
            let shared_luck = config.rollout.shared_luck.then(|| seed.named("luck"));
            (0..config.rollout.group_size).map(move |member| {
                let mut start = Start::new(
                    &*self.all[env].1,
                    Instance::Train(instance),
                    seed.at(member as u64),
                );
                start.luck = shared_luck.unwrap_or(start.luck);
                start
            })
        };
        groups.iter().flat_map(members).collect()
    }

    /// The `sample`th play of a held-out instance. The instance and its luck are the same for every
    /// `seed`, so that results can be compared; the policy's choices follow it.
    pub(crate) fn validation(task: &dyn Task, seed: u64, index: usize, sample: usize) -> Start<'_> {
        let start = |root| {
            let first = Seed::new(root).named("validation").at(index as u64);
            let seed = if sample == 0 { first } else { first.named("choices").at(sample as u64) };
            Start::new(task, Instance::Validation(index), seed)
        };
        let mut own = start(seed.wrapping_sub(1));
        own.luck = start(0).luck;
        own
    }

    /// The problems that training draws from, as far as the environments list them.
    pub(crate) fn training_problems(&self) -> BTreeSet<u64> {
        let trained = self.all[..self.trained].iter().filter_map(|(_, task)| task.problems());
        trained.flat_map(|problems| problems.training()).collect()
    }

    /// The words that a new tokenizer should know: the reply's tags and the actions.
    pub(crate) fn words(&self) -> Vec<String> {
        let mut actions: Vec<_> = self.all.iter().flat_map(|(_, task)| task.words()).collect();
        actions.sort();
        agent::TAGS.map(String::from).into_iter().chain(actions).collect()
    }
}

/// How many of these episodes to play together: `most`, unless a task allows fewer.
pub(crate) fn wave(most: usize, starts: &[Start]) -> usize {
    starts.iter().filter_map(|start| start.task.concurrency()).fold(most, usize::min).max(1)
}

/// The mean of each of the environment's own figures, over the episodes that have it.
pub(crate) fn metrics<'a>(episodes: impl Iterator<Item = &'a Episode>) -> BTreeMap<String, f64> {
    let mut named = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in episodes.flat_map(|episode| &episode.metrics) {
        named.entry(name).or_default().push(*value);
    }
    let mean = |(name, values): (&String, Vec<f64>)| Some((name.clone(), mean(values)?));
    named.into_iter().filter_map(mean).filter(|(_, mean)| mean.is_finite()).collect()
}

/// Plays `starts`, which are some of a batch of `all`. At most `memory.wave` are open at once.
pub(crate) fn play<'a>(
    job: &Job,
    config: &Config,
    (phase, policy): (&str, &dyn Fn(Passes) -> Policy<'a>),
    (starts, all): (&[Start], usize),
) -> Result<Vec<Episode>, Error> {
    let faults = RefCell::new(Vec::new());
    let played = job.in_waves(config, starts.len(), |wave, passes| {
        let ended = Cell::new(0);
        let name = || format!("{phase}, {} of {} episodes done", ended.get(), starts.len());
        let on_end = |episode: &Episode| {
            ended.update(|ended| ended + 1);
            job.rename(name());
            faults.borrow_mut().extend(episode.end.is_fault().then(|| episode.end.clone()));
            // Each further episode might wait out a whole time-out.
            if 2 * faults.borrow().len() > all { Err(lm::Error::Stopped) } else { Ok(()) }
        };
        let (mut batching, watch) = (Batching::default(), |tokens| job.watch(tokens));
        (batching.batch, batching.watch, batching.on_end) = (wave, &watch, &on_end);
        batching.calls = if config.rollout.overlap { 2 } else { 1 };
        faults.take();
        job.begin(name());
        agent::play_batched(&policy(passes), &config.rules(), starts, &batching)
    });
    check_ends(faults.take().iter(), all).and(played)
}

/// Fails, with the first cause, if more than half of `all` episodes are known to have failed.
pub(crate) fn check_ends<'a>(ends: impl Iterator<Item = &'a End>, all: usize) -> Result<(), Error> {
    let faults: Vec<_> = ends.filter(|end| end.is_fault()).collect();
    match (faults.len(), faults.first()) {
        (count, Some(End::Fault { reason, detail })) if 2 * count > all => Err(Error::Failed(
            format!("at least {count} of {all} episodes failed; the first, {reason}: {detail}"),
        )),
        _ => Ok(()),
    }
}

/// A few faults in a batch are counted and left out. If most have one, nothing sound can be said.
pub(crate) fn check_faults(episodes: &[Episode]) -> Result<(), Error> {
    check_ends(episodes.iter().map(|episode| &episode.end), episodes.len())?;
    if episodes.iter().all(|episode| episode.turns.is_empty()) {
        let problem = "no episode's first prompt fits the context; raise prompt.context_tokens, or a \
                       server's own limit";
        return Err(Error::Input(problem.into()));
    }
    let is_unasked = |turn: &agent::Turn| {
        turn.sample.tokens.is_empty() && turn.observation.is_empty() && turn.reply.is_empty()
    };
    if episodes.iter().flat_map(|episode| &episode.turns).all(is_unasked) {
        let problem = "the agent never called the policy; give its client each episode's `base_url` and `api_key`";
        return Err(Error::Input(problem.into()));
    }
    Ok(())
}
