//! The operator's queries.

use std::collections::HashMap;
use std::path::Path;

use files::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::types::normalise;

/// A query, and the texts that answer it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Query {
    /// In a round, it is normalised, as are `evidence`, `slice` and `wrong`.
    #[serde(alias = "user_input")]
    pub(crate) query: String,
    #[serde(default, alias = "reference_contexts")]
    pub(crate) evidence: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) slice: Option<String>,
    /// Answers known to be wrong. Only hidden probes use them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) wrong: Vec<String>,
    /// How much it counts, such as how often it was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) weight: Option<f64>,
    /// Only where answers are graded.
    #[serde(default, rename = "graded_wording", skip_serializing_if = "Option::is_none")]
    pub(crate) wording: Option<Wording>,
    #[serde(skip)]
    pub(crate) written: Option<String>,
}

/// A query as a reader and a grader see it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Wording {
    pub(crate) text: String,
    /// Any of these is a right answer.
    pub(crate) references: Vec<String>,
}

impl Wording {
    pub(super) fn new(text: &str, references: Vec<String>) -> Self {
        let references = references.iter().map(|text| text.trim()).filter(|text| !text.is_empty());
        let text = text.trim().replace("\r\n", "\n");
        Self { text, references: references.map(str::to_owned).collect() }
    }
}

#[derive(Deserialize)]
struct References {
    #[serde(alias = "answers", alias = "reference")]
    answer: Option<Vec<String>>,
    label: Option<Vec<String>>,
}

impl Query {
    /// A passage that holds a piece of its `evidence`, by whole words, can answer it.
    pub fn new(text: &str, evidence: &[&str]) -> Self {
        let evidence = evidence.iter().map(ToString::to_string).collect();
        Self { query: text.into(), evidence, ..Self::default() }
    }

    /// Gives it reference answers, for `[answers]` or your own [`Utility`](crate::Utility).
    pub fn with_answers(self, answers: &[&str]) -> Self {
        let answers = answers.iter().map(ToString::to_string).collect();
        Self { wording: Some(Wording::new(&self.query, answers)), ..self }
    }

    /// Sets how much it counts, such as how often it was asked.
    pub fn with_weight(self, weight: f64) -> Self {
        Self { weight: Some(weight), ..self }
    }

    /// Puts it in a named slice, such as a topic.
    pub fn with_slice(self, slice: &str) -> Self {
        Self { slice: Some(slice.into()), ..self }
    }

    pub(crate) fn normalised(self) -> Self {
        let [evidence, wrong] = [self.evidence, self.wrong].map(|pieces| {
            pieces.iter().map(|piece| normalise(piece)).filter(|piece| !piece.is_empty()).collect()
        });
        let slice = self.slice.map(|name| normalise(&name)).filter(|name| !name.is_empty());
        let query = normalise(&self.query);
        Self { query, evidence, slice, wrong, written: Some(self.query), ..self }
    }

    /// How much it counts: by default 1.
    pub fn weight(&self) -> f64 {
        self.weight.unwrap_or(1.0)
    }

    /// As it was written.
    pub fn text(&self) -> &str {
        let worded = self.wording.as_ref().map(|wording| &wording.text);
        worded.or(self.written.as_ref()).unwrap_or(&self.query)
    }

    /// The texts that answer it. In a round they are in lower case, with single spaces.
    pub fn evidence(&self) -> &[String] {
        &self.evidence
    }

    /// The name of its slice, likewise.
    pub fn slice(&self) -> Option<&str> {
        self.slice.as_deref()
    }

    /// Its reference answers, any of which is right.
    pub fn answers(&self) -> &[String] {
        self.wording.as_ref().map_or(&[], |wording| &wording.references)
    }
}

pub(crate) fn check_weight(weight: Option<f64>) -> Result<(), String> {
    let remedy = "`weight` must be from 1e-12 to 1e12; remove a query that counts for nothing";
    let is_sound = weight.is_none_or(|weight| (1e-12..=1e12).contains(&weight));
    if is_sound { Ok(()) } else { Err(remedy.into()) }
}

/// What a query must have to be scored.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    Evidence,
    /// Something else is scored, so it is no fault if none has evidence.
    Optional,
    /// A reference answer.
    Reference,
    /// Nothing: its answers are graded with or without a reference.
    Wording,
}

impl Need {
    fn is_graded(self) -> bool {
        matches!(self, Self::Reference | Self::Wording)
    }
}

/// The queries of one file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Queries {
    /// Those that can be scored.
    pub(crate) used: Vec<Query>,
    /// Those with wrong answers.
    #[serde(default)]
    pub(crate) traps: Vec<Query>,
    pub(crate) without_evidence: usize,
}

impl Queries {
    pub(crate) fn read(path: &Path, need: Need) -> Result<Self> {
        let references = need.is_graded().then(|| files::read_records::<References>(path));
        let mut references = references.transpose()?.into_iter().flatten().map(|row| row.value);
        let row = |files::Record { line, value: mut query, .. }: files::Record<Query>| {
            query.wording = references.next().map(|References { answer, label }| {
                Wording::new(&query.query, answer.or(label).unwrap_or_default())
            });
            (line, query)
        };
        Self::of(path, files::read_records(path)?.into_iter().map(row).collect(), need)
    }

    /// From queries as they were written, each with its line in what errors call `path`.
    pub(crate) fn of(path: &Path, rows: Vec<(usize, Query)>, need: Need) -> Result<Self> {
        let mut queries = Self::default();
        for (line, mut query) in rows {
            let wording = query.wording.or_else(|| Some(Wording::new(&query.query, Vec::new())));
            query.wording = wording.filter(|_| need.is_graded());
            let query = query.normalised();
            if query.query.is_empty() {
                let message = "`query` is empty; write the question, or remove the record";
                return Err(Error::at(path, Some(line), message));
            }
            check_weight(query.weight).map_err(|message| Error::at(path, Some(line), message))?;
            queries.traps.extend((!query.wrong.is_empty()).then(|| query.clone()));
            let is_scored = match need {
                Need::Evidence | Need::Optional => !query.evidence.is_empty(),
                Need::Reference => !query.answers().is_empty(),
                Need::Wording => true,
            };
            queries.without_evidence += usize::from(!is_scored);
            queries.used.extend(is_scored.then_some(query));
        }
        let message = match need {
            _ if !queries.used.is_empty() => return Ok(queries),
            Need::Optional => return Ok(queries),
            Need::Evidence => {
                "no query has evidence; give records a `query`, and as `evidence` a list of the \
                 passages that answer it"
            }
            Need::Reference => "no query has an `answer` to compare with; add them, or use a judge",
            Need::Wording => "it has no query; give each record a `query`",
        };
        Err(Error::at(path, None, message))
    }

    /// Makes one of the records of a log that repeat a query, with the sum of their weights.
    pub(crate) fn merge_repeats(&mut self) {
        let mut numbers = HashMap::new();
        for query in std::mem::take(&mut self.used) {
            let key = (query.query.clone(), query.slice.clone(), query.answers().to_vec());
            let number = *numbers.entry(key).or_insert(self.used.len());
            match self.used.get_mut(number) {
                Some(first) => first.weight = Some(first.weight() + query.weight()),
                None => self.used.push(query),
            }
        }
    }
}
