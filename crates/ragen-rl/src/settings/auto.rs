//! A choice that can be left to follow other settings.

use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const AUTO: &str = "auto";

/// One of `T`'s names, or `"auto"`. It is stored as that word, and not as what it came to, so that
/// it still follows when a stored run's settings are the base of another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct OrAuto<T>(pub Option<T>);

impl<T: Serialize> Serialize for OrAuto<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Some(choice) => choice.serialize(serializer),
            None => serializer.serialize_str(AUTO),
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for OrAuto<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        (name != AUTO).then(|| T::deserialize(name.into_deserializer())).transpose().map(Self)
    }
}
