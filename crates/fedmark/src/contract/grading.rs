//! `[answers]`: who reads, who grades, and what may be spent.

use std::path::{Path, PathBuf};

use endpoint::Endpoint;
use files::{Result, Settings};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::Template;
use crate::retrieval::Need;
use crate::system::CAPS;

/// The store's name, beside a market's file or a served round's `task.json`.
pub(crate) const STORE_FILE: &str = "answers.sqlite";

const TEMPLATE: &str = "Answer briefly, using the passages.\n\n{context}\nQuestion: {query}";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SmartDefault)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Grading {
    /// The OpenAI-compatible server that answers. It is required.
    pub(crate) reader: Option<Endpoint>,
    /// The prompt, with `{context}` and `{query}`.
    #[cfg_attr(test, schemars(with = "String"))]
    #[default(TEMPLATE.to_owned().try_into().expect("it has a query"))]
    pub(crate) template: Template,
    /// The most tokens in a reader's or judge's reply, including thinking. By default 128, raised
    /// up to 8,192 when a reply is cut off. The temperature is 0.
    pub(crate) max_tokens: Option<usize>,
    /// How answers are graded. By default `"f1"`, unless `judge` or `command` is set.
    pub(crate) grade: Option<Metric>,
    /// The server that grades, by default the reader.
    pub(crate) judge: Option<Endpoint>,
    /// A sentence that tells the judge what earns 10 and what earns 0.
    pub(crate) rubric: Option<String>,
    /// A shell command that grades answers, run in the market's folder.
    pub(crate) command: Option<String>,
    /// How many of a query's top results the reader may be shown, at most 100. A query with fewer
    /// results is reported as `shallow`.
    #[default(10)]
    pub(crate) depth: usize,
    /// The most coalitions evaluated per query.
    #[default(64)]
    pub(crate) coalitions: usize,
    /// The most requests in a round, over all its runs.
    #[default(10_000)]
    pub(crate) requests: u32,
    /// The most tokens in a round, over all its runs.
    pub(crate) tokens: Option<u64>,
    /// The most requests per minute.
    pub(crate) per_minute: Option<u32>,
    /// Concurrent requests.
    #[default(4)]
    pub(crate) workers: usize,
    /// The file that caches replies. By default `answers.sqlite`.
    pub(crate) store: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Metric {
    Exact,
    F1,
    Command,
    Judge,
}

impl Grading {
    pub(crate) fn grade(&self) -> Metric {
        let usual = if self.judge.is_some() { Metric::Judge } else { Metric::F1 };
        self.grade.or(self.command.as_ref().map(|_| Metric::Command)).unwrap_or(usual)
    }

    /// The cap that a request begins with, by which it is also known in the store.
    pub(crate) fn first_cap(&self) -> usize {
        self.max_tokens.unwrap_or(CAPS[0])
    }

    /// How many queries with so many `contexts` the cap on requests is sure to cover, with a tenth to spare for
    /// retries. An interval needs two.
    pub(crate) fn affordable(&self, contexts: usize) -> usize {
        let coalitions = self.coalitions.min(1 << contexts.min(self.depth).min(16));
        let each = coalitions * if self.grade() == Metric::Judge { 2 } else { 1 };
        (self.requests as usize / 10 * 9 / each).max(2)
    }

    pub(crate) fn store(&self) -> &Path {
        self.store.as_deref().expect("checked settings have a store")
    }

    pub(crate) fn need(&self) -> Need {
        match self.grade() {
            Metric::Exact | Metric::F1 => Need::Reference,
            Metric::Command | Metric::Judge => Need::Wording,
        }
    }

    /// What the card says: all that shapes the scores, and nothing of addresses or spending.
    pub(crate) fn public(&self) -> Self {
        let name = |server: &Endpoint| Endpoint::new("", &server.model);
        let Self { template, rubric, depth, coalitions, reader, judge, .. } = self.clone();
        let ([reader, judge], grade) =
            ([reader, judge].map(|own| own.as_ref().map(name)), Some(self.grade()));
        // These are spelled out, so that a change of the defaults changes no card.
        let (requests, workers, max_tokens) = (0, 0, Some(self.first_cap()));
        let terms = Self { template, max_tokens, rubric, depth, coalitions, ..Self::default() };
        Self { reader, judge, grade, requests, workers, ..terms }
    }

    /// `folder` holds the market's file.
    pub(crate) fn check(
        mut self,
        settings: &Settings,
        folder: &Path,
        top_k: usize,
    ) -> Result<Self> {
        let require = |ok, key, message| settings.require(ok, &format!("answers.{key}"), message);
        require(self.reader.is_some(), "reader", "give the `url` and `model` that answer")?;
        require(self.template.text().contains("{context}"), "template", "it needs {context}")?;
        let (is_run, is_judged) = (self.grade() == Metric::Command, self.grade() == Metric::Judge);
        require(
            is_run == self.command.is_some(),
            "command",
            "this setting needs grade = \"command\"",
        )?;
        require(
            is_judged || self.judge.is_none(),
            "judge",
            "this setting needs grade = \"judge\"",
        )?;
        require(
            is_judged || self.rubric.is_none(),
            "rubric",
            "this setting needs grade = \"judge\"",
        )?;
        for (key, number, least, most) in [
            ("max_tokens", self.first_cap(), 1, 100_000),
            ("depth", self.depth, top_k, 100),
            ("coalitions", self.coalitions, 2, 1 << 16),
            ("per_minute", self.per_minute.map_or(1, |rate| rate as usize), 1, 1_000_000),
            ("workers", self.workers, 1, 256),
        ] {
            settings.require_within(&format!("answers.{key}"), number, least..=most)?;
        }
        self.store.get_or_insert_with(|| folder.join(STORE_FILE));
        Ok(self)
    }
}
