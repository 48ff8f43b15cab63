//! The environments of a run, and the seeds of their episodes.

use agent::{Episode, Policy, Start};
use core_compute::Seed;
use envs::{Instance, Task};

use crate::settings::Config;
use crate::{Error, Job};

/// Every environment is validated on; the first `trained` are trained on as well.
pub(crate) struct Tasks {
    pub all: Vec<(String, Box<dyn Task>)>,
    pub trained: usize,
}

impl Tasks {
    pub(crate) fn build(config: &Config) -> Result<Self, Error> {
        let specs = config.env.0.iter().chain(&config.validation.env.0);
        let all = specs.map(|(name, spec)| match spec.build() {
            Ok(task) => Ok((name.clone(), task)),
            Err(error) => Err(Error::Input(format!("environment `{name}`: {error}"))),
        });
        Ok(Self { all: all.collect::<Result<_, _>>()?, trained: config.env.0.len() })
    }

    /// Environments take turns, from one step into the next.
    pub(crate) fn env_of(&self, config: &Config, step: usize, group: usize) -> usize {
        (step * config.rollout.groups + group) % self.trained
    }

    /// A step's episodes, group by group. Every seed derives from (run, step, group, member), so a
    /// resumed run meets the same instances. Members share the instance, but not their luck.
    pub(crate) fn training(&self, config: &Config, step: usize) -> Vec<Start<'_>> {
        let seed = Seed::new(config.seed).named("rollout").at(step as u64);
        let group = |group: usize| {
            let (task, seed) =
                (&*self.all[self.env_of(config, step, group)].1, seed.at(group as u64));
            let shared_luck = config.rollout.shared_luck.then(|| seed.named("luck"));
            (0..config.rollout.group_size).map(move |member| {
                let instance = Instance::Train(seed.named("instance"));
                let mut start = Start::new(task, instance, seed.at(member as u64));
                start.luck = shared_luck.unwrap_or(start.luck);
                start
            })
        };
        (0..config.rollout.groups).flat_map(group).collect()
    }

    /// The same for every run and seed, so that results can be compared.
    pub(crate) fn validation(task: &dyn Task, episodes: usize) -> Vec<Start<'_>> {
        let seed = Seed::new(0).named("validation");
        (0..episodes)
            .map(|i| Start::new(task, Instance::Validation(i), seed.at(i as u64)))
            .collect()
    }

    /// The words that a new tokenizer should know: the reply's tags and the actions.
    pub(crate) fn words(&self) -> Vec<String> {
        let mut actions: Vec<_> = self.all.iter().flat_map(|(_, task)| task.words()).collect();
        actions.sort();
        agent::TAGS.map(String::from).into_iter().chain(actions).collect()
    }
}

/// Plays `starts` in waves, each with a cache of its own, so that memory follows `memory.wave`.
///
/// A few faults are counted and left out. If most episodes have one, nothing sound can be said.
pub(crate) fn play(
    job: &Job,
    config: &Config,
    policy: &Policy,
    starts: &[Start],
) -> Result<Vec<Episode>, Error> {
    let (rules, mut episodes) = (config.rules(), Vec::new());
    for wave in starts.chunks(config.memory.wave) {
        job.check_stop()?;
        episodes.extend(agent::play(policy, &rules, wave)?);
    }
    check_faults(&episodes)?;
    Ok(episodes)
}

pub(crate) fn check_faults(episodes: &[Episode]) -> Result<(), Error> {
    let ends = || episodes.iter().map(|episode| &episode.end);
    let (faults, all) = (ends().filter(|end| end.is_fault()).count(), episodes.len());
    if let Some(agent::End::Fault { reason, detail }) =
        ends().find(|end| end.is_fault() && 2 * faults > all)
    {
        return Err(Error::Failed(format!(
            "{faults} of {all} episodes failed; the first, {reason}: {detail}"
        )));
    }
    if episodes.iter().all(|episode| episode.turns.is_empty()) {
        let problem = "no episode's first prompt fits the context; raise prompt.context_tokens";
        return Err(Error::Input(problem.into()));
    }
    Ok(())
}
