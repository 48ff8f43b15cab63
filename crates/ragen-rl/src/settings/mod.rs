//! Settings: where they come from, and what follows from them.

mod auto;
mod check;
mod defaults;
mod envs;
mod presets;
mod purpose;
mod tables;

use std::collections::BTreeMap;
use std::path::Path;

use core_compute::advantage::Normalisation;
pub(crate) use envs::{EnvKind, EnvTable};
pub use presets::PRESETS;
pub use purpose::Purpose;
pub(crate) use tables::*;

use crate::algorithm::loss::KlForm;
use crate::run::folder::CONFIG;
use crate::{Error, Job};

/// The `model` that is not a name or a folder, but random weights of the `[scratch]` sizes.
pub(crate) const SCRATCH: &str = "scratch";

pub(crate) const MOST_STEPS: usize = 10_000_000;

/// Checked settings for training and evaluation.
#[derive(Clone, Debug)]
pub struct Settings(pub(crate) Config, Given);

/// What the user wrote, without the defaults.
#[derive(Clone, Debug)]
struct Given {
    source: files::Settings,
    /// The keys whose values an override changed.
    overridden: Vec<String>,
}

impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Settings {
    /// Reads a preset, a TOML file or a run folder's settings, and applies `key.path=value`
    /// overrides.
    pub fn load(name: &str, overrides: &[impl AsRef<str>]) -> Result<Self, Error> {
        Self::resolve(source(name)?, overrides)
    }

    /// Reads TOML text, whose paths are relative to the working folder, and applies overrides.
    pub fn from_toml(text: &str, overrides: &[impl AsRef<str>]) -> Result<Self, Error> {
        Self::resolve(files::Settings::from_toml("the settings", text)?, overrides)
    }

    /// The settings for playing or serving one environment, and its name: `env`, or else the
    /// first. `name` may also be a kind of environment, and an override whose key is not a run's
    /// setting goes to the environment's table.
    #[doc(hidden)]
    pub fn for_env(
        name: &str,
        env: Option<&str>,
        overrides: &[impl AsRef<str>],
    ) -> Result<(Self, String), Error> {
        let source = match source(name) {
            Err(_) if ::envs::Spec::KINDS.contains(&name) => {
                files::Settings::from_toml(name, &format!("[env.{name}]"))?
            }
            source => source?,
        };
        let first = || source.table().get("env")?.as_table()?.keys().min().map(String::as_str);
        let env = env.or_else(first).unwrap_or("sokoban").to_owned();
        let is_held_out = || source.table().get("validation")?.get("env")?.get(&env);
        let table = if is_held_out().is_some() { "validation.env" } else { "env" };
        let placed = |argument: &str| match argument.split(['.', '=']).next() {
            Some(key) if !Config::KEYS.contains(&key.trim()) => format!("{table}.{env}.{argument}"),
            _ => argument.to_owned(),
        };
        let overrides: Vec<_> = overrides.iter().map(|it| placed(it.as_ref())).collect();
        Ok((Self::resolve(source, &overrides)?, env))
    }

    fn resolve(mut source: files::Settings, overrides: &[impl AsRef<str>]) -> Result<Self, Error> {
        let before = leaves(source.table());
        overrides.iter().try_for_each(|argument| source.set(argument.as_ref()))?;
        let changed = leaves(source.table()).into_iter().filter(|entry| !before.contains(entry));
        let overridden: Vec<_> = changed.map(|(key, _)| key).collect();
        // The clips of a preset or a run were meant for its own objective.
        if overridden.iter().any(|key| key == "loss.objective") {
            for (key, value) in defaults::of_objective(source.parse::<Config>()?.loss.objective) {
                let mut typed = overrides
                    .iter()
                    .map(AsRef::as_ref)
                    .chain(overridden.iter().map(String::as_str));
                if !typed.any(|argument| argument.starts_with(key)) {
                    source.set(&format!("{key}={value}"))?;
                }
            }
        }
        resolve_paths(&mut source, "", "");
        let given = Given { source, overridden };
        Ok(Self(given.completed(false, None)?, given))
    }

    /// With the job's own estimator and loss, and the defaults for its device, except that a `stored`
    /// run keeps those it began with.
    pub(crate) fn for_training(&self, job: &Job, stored: Option<&Config>) -> Result<Config, Error> {
        let mut given = self.1.clone();
        if let Some(estimator) = &job.estimator {
            given.source.set(if estimator.has_critic() {
                "advantage.estimator=own_with_critic"
            } else {
                "advantage.estimator=own"
            })?;
        }
        if job.loss.is_some() {
            given.source.set("loss.objective=own")?;
        }
        given.completed(job.device.is_cpu(), stored)
    }
}

impl Given {
    fn completed(&self, on_cpu: bool, stored: Option<&Config>) -> Result<Config, Error> {
        let (mut source, given) = (self.source.clone(), leaves(self.source.table()));
        let is_given = |key: &str| given.iter().any(|(other, _)| other == key);
        let stored = stored.map(Config::leaves).unwrap_or_default();
        for (key, value) in defaults::fitting(&source.parse()?, &is_given, on_cpu) {
            source.set(&format!("{key}={}", stored.get(key).unwrap_or(&value)))?;
        }
        let config: Config = source.parse()?;
        check::check(&config).map_err(|(key, problem)| self.source.error(key, problem))?;
        Ok(config)
    }
}

fn source(name: &str) -> Result<files::Settings, Error> {
    let path = Path::new(name);
    Ok(match PRESETS.iter().find(|(preset, _)| *preset == name) {
        Some((_, text)) => files::Settings::from_toml(name, text)?,
        None if path.is_dir() => files::Settings::from_file(path.join(CONFIG))?,
        None if path.exists() => files::Settings::from_file(path)?,
        None => {
            let names: Vec<_> = PRESETS.iter().map(|(name, _)| *name).collect();
            let names = names.join(", ");
            return Err(Error::Input(format!("`{name}` is not a file or a preset ({names})")));
        }
    })
}

/// Makes absolute the settings that are paths, where they lie between `prefix` and `suffix`.
pub(crate) fn resolve_paths(source: &mut files::Settings, prefix: &str, suffix: &str) {
    let in_envs = ::envs::Spec::PATH_KEYS
        .iter()
        .flat_map(|key| ["env", "validation.env"].map(|table| format!("{table}.*.{key}")));
    for key in in_envs.chain(["adapter", "warm_start.transcripts"].map(String::from)) {
        source.resolve_paths(&[&format!("{prefix}{key}{suffix}")]);
    }
    // A command's program and arguments are paths where they name a file.
    for table in ["env", "validation.env"] {
        for key in ["command", "rewards.*.command"] {
            source.resolve_if_exists(&[&format!("{prefix}{table}.*.{key}{suffix}.*")]);
        }
    }
    source.resolve_if_exists(&[&format!("{prefix}teacher.model{suffix}")]);
    // A folder that happens to be called "scratch" is given as "./scratch".
    if source.table().get("model").and_then(toml::Value::as_str) != Some(SCRATCH) {
        source.resolve_if_exists(&[&format!("{prefix}model{suffix}")]);
    }
}

impl Config {
    pub(crate) fn rules(&self) -> agent::Rules {
        let mut rules = agent::Rules::default();
        rules.turns = self.rollout.turns;
        rules.actions_per_turn = self.rollout.actions_per_turn;
        rules.actions_per_episode = self.rollout.actions_per_episode;
        rules.prompt = self.prompt.clone();
        rules
    }

    pub(crate) fn base_bits(&self) -> Option<lm::Bits> {
        [lm::Bits::Four, lm::Bits::Eight]
            .into_iter()
            .find(|&bits| bits as usize == self.lora.base_bits)
    }

    pub(crate) fn passes(&self, tokens: usize) -> lm::Passes {
        let mut passes = lm::Passes::default();
        if self.rollout.temperature > 0.0 {
            passes.temperature = self.rollout.temperature as f32;
        }
        passes.tokens = tokens;
        passes.recompute = self.memory.recompute;
        passes.share_prefixes = self.memory.share_prefixes;
        passes
    }

    /// Whether the environment `name` may be scored by the user's own reward function.
    pub(crate) fn has_own_reward(&self, name: &str) -> bool {
        self.env.0.get(name).or(self.validation.env.0.get(name)).is_some_and(|table| {
            matches!(table.kind, EnvKind::Rust { .. })
                || table.is_agent()
                || defaults::questions(table).is_some()
        })
    }

    /// The most turns that any episode may have, in training or in validation.
    pub(crate) fn most_turns(&self) -> usize {
        self.env.most_turns(&self.rollout).max(self.validation.env.most_turns(&self.rollout))
    }

    pub(crate) fn is_adapted(&self) -> bool {
        self.lora.rank > 0 || self.adapter.is_some()
    }

    pub(crate) fn critic(&self) -> Option<Critic> {
        let has_one = matches!(
            self.advantage.estimator,
            Estimator::Gae | Estimator::BiLevelGae | Estimator::OwnWithCritic
        );
        has_one.then_some(self.advantage.critic)
    }

    /// Returns are normalised once: as the estimator's name says, unless a setting says otherwise.
    pub(crate) fn normalisation(&self) -> Normalisation {
        self.advantage.normalise.0.unwrap_or(match self.advantage.estimator {
            Estimator::Grpo | Estimator::Gigpo => Normalisation::MeanStd,
            Estimator::DrGrpo => Normalisation::Mean,
            Estimator::Rloo => Normalisation::LeaveOneOut,
            _ => Normalisation::Identity,
        })
    }

    /// As a loss, k1 has an expected gradient of zero, so the default there is k3.
    pub(crate) fn kl_form(&self) -> KlForm {
        self.kl.form.0.unwrap_or(if self.kl.place == KlPlace::Loss {
            KlForm::K3
        } else {
            KlForm::K1
        })
    }

    /// Every value, by its dotted key.
    pub(crate) fn leaves(&self) -> BTreeMap<String, toml::Value> {
        toml::Table::try_from(self).iter().flat_map(leaves).collect()
    }

    pub(crate) fn to_toml(&self) -> Result<String, Error> {
        toml::to_string(self)
            .map_err(|e| Error::Input(format!("the settings cannot be saved: {e}")))
    }
}

/// Whether a dotted `key` is one of `keys`, or lies in a table that is.
pub(crate) fn is_under(key: &str, keys: &[&str]) -> bool {
    let rests = keys.iter().filter_map(|outer| key.strip_prefix(outer));
    rests.into_iter().any(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Every value in `table`, by its dotted key. An empty table counts as a value.
pub(crate) fn leaves(table: &toml::Table) -> Vec<(String, toml::Value)> {
    let within = |(key, value): (&String, &toml::Value)| match value
        .as_table()
        .filter(|inner| !inner.is_empty())
    {
        Some(inner) => leaves(inner).into_iter().map(|(k, v)| (format!("{key}.{k}"), v)).collect(),
        None => vec![(key.clone(), value.clone())],
    };
    table.iter().flat_map(within).collect()
}
