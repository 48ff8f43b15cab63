//! From an environment's table in the settings to its task.

use std::sync::Arc;

use envs::agent::Agent;
use envs::{Env, Instance, Limits, Problems, Seed, Spec, Task};

use crate::settings::{Config, EnvKind};
use crate::{Error, Job};

/// The environment in the table `name`, trained on or not.
pub(crate) fn build(job: &Job, config: &Config, name: &str) -> Result<Arc<dyn Task>, Error> {
    let refusal =
        |problem: &dyn std::fmt::Display| Error::Input(format!("environment `{name}`: {problem}"));
    let tables = || config.env.0.iter().chain(&config.validation.env.0);
    let (_, table) = tables().find(|(other, _)| *other == name).ok_or_else(|| {
        let names = Vec::from_iter(tables().map(|(name, _)| name.as_str())).join(", ");
        refusal(&format!("the settings have none of that name; choose among {names}"))
    })?;
    let task = match &table.kind {
        EnvKind::BuiltIn(spec)
            if let (Spec::Agent(settings), Some(own)) = (&**spec, job.tasks.get(name))
                && *settings == Default::default() => Arc::clone(own),
        EnvKind::BuiltIn(spec) => spec.build().map_err(|error| refusal(&error))?.into(),
        EnvKind::Rust { .. } => job.tasks.get(name).cloned().ok_or_else(|| {
            refusal(&"its kind is `rust`, so only a program that gives it to `Job::with_task` can play it")
        })?,
    };
    Ok(Arc::new(Limited(task, table.limits())))
}

/// A task, with its table's limits in place of its own.
struct Limited(Arc<dyn Task>, Limits);

#[deny(clippy::missing_trait_methods)]
impl Task for Limited {
    fn limits(&self) -> Limits {
        let mut limits = self.0.limits();
        limits.turns = self.1.turns.or(limits.turns);
        limits.actions_per_episode = self.1.actions_per_episode.or(limits.actions_per_episode);
        limits
    }

    fn start(&self, instance: Instance, luck: Seed) -> Result<Box<dyn Env>, envs::Error> {
        self.0.start(instance, luck)
    }

    fn caveat(&self, validation_episodes: usize) -> Option<String> {
        self.0.caveat(validation_episodes)
    }

    fn problems(&self) -> Option<&dyn Problems> {
        self.0.problems()
    }

    fn rows(&self) -> Option<usize> {
        self.0.rows()
    }

    fn warning(&self) -> Option<String> {
        self.0.warning()
    }

    fn words(&self) -> Vec<String> {
        self.0.words()
    }

    fn concurrency(&self) -> Option<usize> {
        self.0.concurrency()
    }

    fn agent(&self) -> Option<&dyn Agent> {
        self.0.agent()
    }
}
