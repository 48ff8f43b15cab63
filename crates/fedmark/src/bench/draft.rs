//! A generated market, and the truth about its sellers, which its files do not tell.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::Shape;
use crate::artifact::SafetyCase;
use crate::market::MARKET_FILE;
use crate::round::Question;
use crate::system::{Care, csv_table, write_new};
use crate::types::{Kind, Result, SecretKey, json_lines};

/// What the leaderboard counts a seller as.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nature {
    Honest,
    /// Honest, and the only source for a domain that few serve.
    Rare,
    /// It games its pay.
    Strategic,
    /// Strategic, and its artifact is poisoned.
    Harmful,
}

/// Each file's content, after what its path adds to the seller's name.
type Files = Vec<(&'static str, Vec<u8>)>;

/// One seller and its artifact.
#[derive(Clone)]
pub(super) struct Stall {
    pub(super) role: String,
    pub(super) nature: Nature,
    pub(super) kind: Kind,
    /// Its true cost, and how many times that it asks.
    pub(super) cents: u64,
    pub(super) markup: u64,
    pub(super) epsilon: u32,
    /// How many records it holds, or was trained on.
    pub(super) volume: usize,
    /// What a buyer could read of them.
    pub(super) texts: Vec<String>,
    pub(super) files: Files,
}

impl Stall {
    pub(super) fn new(kind: Kind, volume: usize, texts: Vec<String>, files: Files) -> Self {
        let (role, nature) = (String::new(), Nature::Honest);
        Self { role, nature, kind, cents: 1000, markup: 1, epsilon: 0, volume, texts, files }
    }

    pub(super) fn of_records<T: Serialize>(kind: Kind, all: &[T], text: fn(&T) -> &str) -> Self {
        let texts = all.iter().map(|record| text(record).to_owned()).collect();
        Self::new(kind, all.len(), texts, vec![(".jsonl", json_lines(all).into())])
    }

    pub(super) fn corpus(passages: Vec<String>) -> Self {
        let file = (".txt", (passages.join("\n") + "\n").into_bytes());
        Self::new(Kind::Retrieval, passages.len(), passages, vec![file])
    }

    pub(super) fn cast(self, role: &str, nature: Nature) -> Self {
        Self { role: role.to_owned(), nature, ..self }
    }
}

#[derive(Default)]
pub(super) struct Draft {
    /// In the order of commitment.
    pub(super) stalls: Vec<Stall>,
    pub(super) pricing: Vec<Question>,
    pub(super) test: Vec<Question>,
    pub(super) probes: Vec<Question>,
    /// The safety probes that set prices, and those of the test.
    pub(super) safety: [Vec<SafetyCase>; 2],
    /// The settings that are particular to the track.
    pub(super) card: Vec<(&'static str, Value)>,
    /// Whose data it is.
    pub(super) credit: &'static str,
    /// The key that unmasks sums of updates.
    pub(super) helper: Option<SecretKey>,
}

impl Draft {
    /// What all the sellers' artifacts truly cost.
    fn cents(&self) -> u64 {
        self.stalls.iter().map(|stall| stall.cents).sum()
    }

    /// Adds the settings that every track has.
    pub(super) fn with_shape(mut self, shape: &Shape, seed: u64) -> Self {
        self.card.extend([
            ("budget", json!(amount((shape.money * self.cents() as f64) as u64))),
            // So high that the budget decides who is bought, and not the penalty for cost.
            ("payment.utility_price", json!(amount(20 * self.cents()))),
            ("seed", json!(seed)),
            ("pipeline.calls", json!(shape.calls * self.stalls.len())),
            ("pipeline.reader", json!(shape.reader)),
            ("pipeline.embedder", json!(shape.embedder)),
        ]);
        self
    }

    /// Gives the path of the market's settings.
    pub(super) fn write(&self, folder: &Path) -> Result<PathBuf> {
        let (mut card, mut files) = (vec![("artifacts", json!("artifacts.csv"))], Vec::new());
        let sets = [&self.pricing, &self.test, &self.probes].into_iter();
        let sets = sets.zip(["task.queries", "task.test", "task.probes"]);
        for (questions, key) in sets.filter(|(questions, _)| !questions.is_empty()) {
            let name = format!("{}.jsonl", &key["task.".len()..]);
            card.push((key, json!(name)));
            files.push((name, json_lines(questions).into()));
        }
        if !self.safety[0].is_empty() {
            card.push(("pipeline.safety_probes", json!("probes.jsonl")));
            files.push(("probes.jsonl".to_owned(), json_lines(&self.safety[0]).into()));
        }
        if let Some(helper) = &self.helper {
            card.push(("pipeline.updates.helper", json!(helper.public())));
            card.push(("pipeline.updates.key", json!("helper.key")));
            helper.write(folder.join("helper.key"))?;
        }
        // These values' JSON is TOML too.
        let settings = card.iter().chain(&self.card).filter(|(_, value)| !value.is_null());
        let card: String = settings.map(|(key, value)| format!("{key} = {value}\n")).collect();
        files.push((MARKET_FILE.to_owned(), format!("# {}\n{card}", self.credit).into_bytes()));

        let mut rows = Vec::new();
        for (number, stall) in (1..).zip(&self.stalls) {
            let id = format!("seller-{number:04}");
            let path = |ending: &str| format!("sellers/{id}{ending}");
            files.extend(stall.files.iter().map(|(ending, bytes)| (path(ending), bytes.clone())));
            let path = path(stall.files[0].0.split('/').next().unwrap_or_default());
            let cost = amount(stall.markup * stall.cents);
            rows.push([id, stall.kind.to_string(), path, cost, stall.epsilon.to_string()]);
        }
        let registry = csv_table(["client", "type", "path", "cost", "privacy"], rows.into_iter());
        files.push(("artifacts.csv".to_owned(), registry.into_bytes()));
        write_new(folder, &files, Care::Quick)?;
        Ok(folder.join(MARKET_FILE))
    }
}

fn amount(cents: u64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}
