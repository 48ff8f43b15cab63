//! The `[env.NAME]` tables.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use envs::{Limits, Spec};
use serde::de::{DeserializeOwned, DeserializeSeed, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// Environments by name. A table's `kind` defaults to its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Envs(pub BTreeMap<String, EnvTable>);

const RUST: &str = "rust";

/// The keys of one kind of environment, and those that every kind has.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct EnvTable {
    #[serde(flatten)]
    pub kind: EnvKind,
    /// Its share of the groups, relative to the others'. By default 1.
    pub weight: Option<f64>,
    pub turns: Option<usize>,
    pub actions_per_episode: Option<usize>,
}

impl EnvTable {
    pub(crate) fn is_agent(&self) -> bool {
        matches!(&self.kind, EnvKind::BuiltIn(spec) if matches!(**spec, Spec::Agent(_)))
    }

    pub(crate) fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        (limits.turns, limits.actions_per_episode) = (self.turns, self.actions_per_episode);
        limits
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum EnvKind {
    BuiltIn(Box<Spec>),
    /// Stands for a task that the calling program supplies.
    Rust {
        kind: &'static str,
    },
}

impl Envs {
    /// The most turns that an episode of any of these may have.
    pub(crate) fn most_turns(&self, rollout: &super::Rollout) -> usize {
        self.0.values().map(|table| table.turns.unwrap_or(rollout.turns)).max().unwrap_or(0)
    }

    pub(super) fn sokoban() -> Self {
        let kind = EnvKind::BuiltIn(Spec::Sokoban(Default::default()).into());
        let table = EnvTable { kind, weight: None, turns: None, actions_per_episode: None };
        Self([("sokoban".into(), table)].into())
    }
}

impl<'de> Deserialize<'de> for Envs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Envs {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table for each environment, such as [env.sokoban]")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut tables: A) -> Result<Self, A::Error> {
        while let Some(name) = tables.next_key::<String>()? {
            let spec = tables.next_value_seed(Named(&name))?;
            self.0.insert(name, spec);
        }
        Ok(self)
    }
}

struct Named<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for Named<'_> {
    type Value = EnvTable;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<EnvTable, D::Error> {
        let mut table = toml::Table::deserialize(deserializer)?;
        let is_own_file =
            table.keys().any(|key| key.ends_with("data")) && !Spec::KINDS.contains(&self.0);
        let kind = if is_own_file { "questions" } else { self.0 };
        let weight = take(&mut table, "weight", 0.001..=1000.0)?;
        let turns = take(&mut table, "turns", 1..=agent::Rules::MOST_TURNS)?;
        let actions_per_episode = take(&mut table, "actions_per_episode", 1..=100_000)?;
        let kind = if table.entry("kind").or_insert_with(|| kind.into()).as_str() == Some(RUST) {
            if let Some(key) = table.keys().find(|key| *key != "kind") {
                return Err(D::Error::unknown_field(
                    key,
                    &["kind", "weight", "turns", "actions_per_episode"],
                ));
            }
            EnvKind::Rust { kind: RUST }
        } else {
            let spec = table.try_into().map(EnvKind::BuiltIn);
            spec.map_err(|error: toml::de::Error| D::Error::custom(error.message()))?
        };
        Ok(EnvTable { kind, weight, turns, actions_per_episode })
    }
}

/// Removes a number from the table, if it has one under `key`.
fn take<T: DeserializeOwned + PartialOrd + fmt::Display, E: Error>(
    table: &mut toml::Table,
    key: &str,
    range: RangeInclusive<T>,
) -> Result<Option<T>, E> {
    let refusal =
        || E::custom(format!("`{key}` must be from {} to {}", range.start(), range.end()));
    let checked = |value: toml::Value| {
        value.try_into().ok().filter(|number| range.contains(number)).ok_or_else(refusal)
    };
    table.remove(key).map(checked).transpose()
}
