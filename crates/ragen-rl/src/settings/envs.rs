//! The `[env.NAME]` tables.

use std::collections::BTreeMap;
use std::fmt;

use envs::Spec;
use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// Environments by name. A table's `kind` defaults to its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Envs(pub BTreeMap<String, Spec>);

impl Envs {
    pub(super) fn sokoban() -> Self {
        Self([("sokoban".into(), Spec::Sokoban(Default::default()))].into())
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
    type Value = Spec;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Spec, D::Error> {
        let mut table = toml::Table::deserialize(deserializer)?;
        table.entry("kind").or_insert_with(|| self.0.into());
        table.try_into().map_err(|error: toml::de::Error| D::Error::custom(error.message()))
    }
}
