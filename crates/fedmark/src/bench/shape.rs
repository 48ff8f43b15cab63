//! The tracks, and the size of each one's markets.

use std::ops::Range;

use files::Settings;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::tracks::Attack;

/// A family of markets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Track {
    /// Retrieval of evidence for FEVER's claims
    Fever,
    /// The same claims, judged by a reader
    Rag,
    /// LoRA adapters trained on AG News
    Lora,
    /// Templates and demonstrations for AG News
    Prompts,
    /// HH-RLHF's preference pairs and XSTest's safety cases
    Safety,
    /// A useful and a useless artifact of each of the seven types
    Mixed,
}

const T5: &str = "reader = 'google/flan-t5-small'";
const DISTILBERT: &str = "reader = 'distilbert/distilbert-base-uncased'";
const MINILM: &str = "embedder = 'sentence-transformers/all-MiniLM-L6-v2'";

impl Track {
    /// Its usual settings, as lines of TOML.
    fn defaults(self) -> &'static [&'static str] {
        match self {
            Self::Fever => &["sellers = 200", "queries = 2000", "test = 1000", "money = 0.2"],
            Self::Rag => {
                &[T5, "sellers = 24", "queries = 150", "test = 300", "attacks = ['injection']"]
            }
            Self::Lora => &[DISTILBERT, "examples = 160", "queries = 200", "test = 300"],
            Self::Prompts => &[T5, MINILM, "examples = 100", "queries = 100", "test = 200"],
            Self::Safety => &[MINILM, "examples = 200", "queries = 400", "test = 400"],
            Self::Mixed => {
                &[T5, MINILM, "examples = 120", "queries = 120", "test = 100", "money = 0.6"]
            }
        }
    }

    /// What `quick=true` changes.
    fn quick(self) -> &'static [&'static str] {
        match self {
            Self::Fever => &["seeds=2", "sellers=50"],
            Self::Rag => &["seeds=2", "queries=30", "test=60"],
            Self::Lora => &["seeds=2", "examples=48", "queries=60", "test=60"],
            Self::Prompts => &["seeds=2", "queries=24", "test=48"],
            Self::Safety => &["seeds=2", "examples=40", "queries=80", "test=80"],
            Self::Mixed => &["seeds=2", "examples=24", "queries=16", "test=16"],
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Shape {
    quick: bool,
    #[default(5)]
    seeds: u32,
    #[default(1)]
    first_seed: u32,
    /// Only the tracks of corpora have a choice.
    pub(super) sellers: Option<usize>,
    pub(super) attacks: Option<Vec<Attack>>,
    /// How many records a seller holds, or trains on.
    pub(super) examples: Option<usize>,
    pub(super) queries: usize,
    pub(super) test: usize,
    /// The budget, as a share of all the sellers' true costs.
    #[default(0.5)]
    pub(super) money: f64,
    /// The cap on calls, for each seller.
    #[default(20)]
    pub(super) calls: usize,
    pub(super) reader: Option<String>,
    pub(super) embedder: Option<String>,
}

impl Shape {
    /// Also gives the overrides that are meant for the market.
    pub(super) fn new(track: Track, arguments: &[&str]) -> files::Result<(Self, Vec<String>)> {
        let (own, market) = split_overrides(arguments);
        let defaults = track.defaults().join("\n");
        let read = |before: &[&str], after: &[&str]| {
            let mut settings = Settings::from_toml("the track's defaults", &defaults)?;
            before.iter().chain(after).try_for_each(|argument| settings.set(argument))?;
            files::Result::Ok((settings.parse::<Self>()?, settings))
        };
        let (usual, is_quick) = (read(&[], &[])?.0, read(&[], &own)?.0.quick);
        let (shape, settings) = read(if is_quick { track.quick() } else { &[] }, &own)?;

        for (key, is_given, is_used) in [
            ("sellers", shape.sellers.is_some(), usual.sellers.is_some()),
            ("attacks", shape.attacks.is_some(), usual.sellers.is_some()),
            ("examples", shape.examples.is_some(), usual.examples.is_some()),
            ("reader", shape.reader.is_some(), usual.reader.is_some()),
        ] {
            settings.require(is_used || !is_given, key, "this track does not use it; remove it")?;
        }
        for (key, number, least, most) in [
            ("seeds", shape.seeds as f64, 1.0, 1000.0),
            ("sellers", shape.sellers.unwrap_or(10) as f64, 10.0, 2000.0),
            ("examples", shape.examples.unwrap_or(8) as f64, 8.0, 100_000.0),
            ("queries", shape.queries as f64, 1.0, 100_000.0),
            ("test", shape.test as f64, 1.0, 100_000.0),
            ("money", shape.money, 0.01, 100.0),
            ("calls", shape.calls as f64, 6.0, 1000.0),
        ] {
            settings.require_within(key, number, least..=most)?;
        }
        Ok((shape, market))
    }

    pub(super) fn seeds(&self) -> Range<u64> {
        self.first_seed.into()..u64::from(self.first_seed) + u64::from(self.seeds)
    }
}

/// A benchmark's own settings, and those that are meant for its markets.
pub(super) fn split_overrides<'a>(arguments: &[&'a str]) -> (Vec<&'a str>, Vec<String>) {
    let market = arguments.iter().filter_map(|argument| argument.strip_prefix("market."));
    let own = arguments.iter().copied().filter(|argument| !argument.starts_with("market."));
    (own.collect(), market.map(str::to_owned).collect())
}
