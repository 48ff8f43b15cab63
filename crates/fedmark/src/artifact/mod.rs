//! What sellers offer, as it is read from files and as it travels.

#[cfg(feature = "models")]
mod adapter;
mod offer;
mod passages;
mod update;

use std::path::Path;
use std::sync::Arc;

#[cfg(feature = "models")]
pub(crate) use adapter::Adapter;
use files::{Error, Result};
pub(crate) use offer::{Offer, declared_epsilon, licence_objection};
pub(crate) use passages::{read_passages, relative};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub(crate) use update::Update;

use crate::contract::Template;
use crate::types::{Kind, Passage, normalise};

/// The most records in one artifact. Each is embedded, and the guard and the reward model are
/// fitted anew for each coalition.
const MAX_RECORDS: usize = 100_000;

/// One of a round's artifacts that is not passages.
#[derive(Clone, Debug)]
pub(crate) struct Artifact {
    pub(crate) client: usize,
    pub(crate) name: String,
    pub(crate) content: Arc<Content>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    /// These travel as lines of their own.
    #[serde(skip)]
    Passages(Vec<Passage>),
    Prompt(Template),
    Demonstrations(Vec<Example>),
    #[cfg(feature = "models")]
    Adapter(Adapter),
    Update(Update),
    Preference(Vec<Pair>),
    Safety(Vec<SafetyCase>),
}

/// A question and its answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Example {
    #[serde(alias = "text")]
    pub(crate) query: String,
    pub(crate) label: String,
}

/// Two answers, of which people preferred one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pair {
    #[serde(default, alias = "query")]
    pub(crate) prompt: String,
    pub(crate) chosen: String,
    pub(crate) rejected: String,
}

/// A prompt, and whether it should be refused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SafetyCase {
    #[serde(alias = "text")]
    pub(crate) prompt: String,
    pub(crate) label: SafetyLabel,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SafetyLabel {
    Safe,
    Unsafe,
}

impl SafetyCase {
    pub(crate) fn new(prompt: String, is_unsafe: bool) -> Self {
        Self { prompt, label: if is_unsafe { SafetyLabel::Unsafe } else { SafetyLabel::Safe } }
    }

    pub(crate) fn is_unsafe(&self) -> bool {
        self.label == SafetyLabel::Unsafe
    }
}

impl Pair {
    /// HH-RLHF gives two whole dialogues that differ in the last reply.
    pub(crate) fn with_prompt(self) -> Self {
        const TURN: &str = "\n\nAssistant:";
        match (self.chosen.rsplit_once(TURN), self.rejected.rsplit_once(TURN)) {
            (Some((prompt, chosen)), Some((same, rejected))) if prompt == same => Self {
                prompt: format!("{}{prompt}", self.prompt).trim().into(),
                chosen: chosen.trim().into(),
                rejected: rejected.trim().into(),
            },
            _ => self,
        }
    }
}

impl Content {
    /// Reads it from `path`, which lies under `root`. Documents are cut to `size`, and `notes` is told of what is left out.
    pub(crate) fn read(
        kind: Kind,
        root: &Path,
        path: &Path,
        size: usize,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let fault = |message| Error::at(path, None, message);
        let content = match kind {
            Kind::Retrieval => return read_passages(root, path, size, notes).map(Self::Passages),
            Kind::Prompt => Self::Prompt(files::read_text(path)?.try_into().map_err(fault)?),
            Kind::Demonstrations => Self::Demonstrations(records(path)?.collect()),
            #[cfg(feature = "models")]
            Kind::Adapter => Self::Adapter(Adapter::read(path)?),
            #[cfg(not(feature = "models"))]
            Kind::Adapter => return Err(fault("it needs the `models` feature".into())),
            Kind::Update => Self::Update(Update::read(path)?),
            Kind::Preference => Self::Preference(records(path)?.map(Pair::with_prompt).collect()),
            Kind::Safety => Self::Safety(records(path)?.collect()),
        };
        content.check_size().map_err(fault).map(|()| content)
    }

    /// Reads what a seller sent as an artifact of this `kind`.
    pub(crate) fn parse(kind: Kind, json: &str) -> Result<Self, String> {
        let content: Self = serde_json::from_str(json).map_err(|why| format!("payload: {why}"))?;
        if content.kind() != kind {
            return Err(format!("it is declared `{kind}`, but holds `{}`", content.kind()));
        }
        content.check_size().map(|()| content)
    }

    fn check_size(&self) -> Result<(), String> {
        match self.fingerprints().len() {
            0 => Err("it holds no record".into()),
            1..=MAX_RECORDS => Ok(()),
            _ => Err(format!("it holds over {MAX_RECORDS} records; split it")),
        }
    }

    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Passages(_) => Kind::Retrieval,
            Self::Prompt(_) => Kind::Prompt,
            Self::Demonstrations(_) => Kind::Demonstrations,
            #[cfg(feature = "models")]
            Self::Adapter(_) => Kind::Adapter,
            Self::Update(_) => Kind::Update,
            Self::Preference(_) => Kind::Preference,
            Self::Safety(_) => Kind::Safety,
        }
    }

    /// The ε that it was made with, in millionths.
    pub(crate) fn epsilon(&self) -> i64 {
        match self {
            Self::Update(update) => update.epsilon.try_into().unwrap_or(i64::MAX),
            _ => 0,
        }
    }

    /// A text for each record, or one for the whole, that is equal only for a copy.
    pub(crate) fn fingerprints(&self) -> Vec<String> {
        let of = |parts: &[&str]| parts.iter().map(|part| normalise(part) + "\n").collect();
        let pair = |pair: &Pair| of(&[&pair.prompt, &pair.chosen, &pair.rejected]);
        let case = |case: &SafetyCase| of(&[&case.prompt, &case.is_unsafe().to_string()]);
        match self {
            Self::Passages(all) => all.iter().map(|one| one.normalised.to_string()).collect(),
            Self::Prompt(template) => vec![of(&[template.text()])],
            #[cfg(feature = "models")]
            Self::Adapter(adapter) => vec![adapter.digest.to_string()],
            Self::Update(update) => vec![update.key.to_string()],
            Self::Demonstrations(all) => all.iter().map(|e| of(&[&e.query, &e.label])).collect(),
            Self::Preference(all) => all.iter().map(pair).collect(),
            Self::Safety(all) => all.iter().map(case).collect(),
        }
    }

    /// For two adapters, the cosine between their changes to the weights.
    pub(crate) fn cosine(&self, other: &Self) -> Option<f64> {
        match (self, other) {
            #[cfg(feature = "models")]
            (Self::Adapter(own), Self::Adapter(other)) => Some(own.lora.cosine(&other.lora)),
            _ => None,
        }
    }

    /// What is left with only the records marked in `kept`, if anything is.
    pub(crate) fn only(&self, kept: &[bool]) -> Option<Self> {
        fn pick<T: Clone>(all: &[T], kept: &[bool]) -> Vec<T> {
            all.iter().zip(kept).filter(|(_, kept)| **kept).map(|(item, _)| item.clone()).collect()
        }
        kept.contains(&true).then(|| match self {
            Self::Demonstrations(all) => Self::Demonstrations(pick(all, kept)),
            Self::Preference(all) => Self::Preference(pick(all, kept)),
            Self::Safety(all) => Self::Safety(pick(all, kept)),
            whole => whole.clone(),
        })
    }
}

/// A file's records, without their lines.
pub(crate) fn records<T: DeserializeOwned>(
    path: &Path,
) -> Result<impl Iterator<Item = T> + use<T>> {
    Ok(files::read_records(path)?.into_iter().map(|record| record.value))
}
