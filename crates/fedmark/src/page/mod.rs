//! A settlement for people: one seller's account as text, and the whole round as a page.

mod explain;
mod pipeline;
mod report;
mod terms;

use ::report::{Mark, Section, Table, Text};
pub(crate) use terms::TERMS;

use crate::contract::Outside;
use crate::payment::Outcome;
use crate::settlement::{Counts, Exhibit, Settlement, Statement};
use crate::types::place_in;

impl Outcome {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::Paid => "it is bought",
            Self::Minimum => "its contract's minimum, which is more than its share",
            Self::Public => "it is the operator's or public, and is served without payment",
            Self::Barred => "it is barred, since some of its text is unsafe to serve",
            Self::NoValue => "it does not clearly improve the answers",
            Self::TooCostly => "its penalties take all that it is worth",
            Self::Capped => "the cap on its group leaves it nothing",
            Self::AddsNothing => "the sellers that are bought do as well without it",
            Self::OverBudget => "its cost does not fit in what better offers left of the budget",
            Self::BelowReserve => "the payment would not cover its cost",
            Self::TooSmall => "the payment would be under one minor unit",
        }
    }
}

impl Exhibit {
    pub(crate) fn shown(&self) -> Text {
        let Self { file, line, text, reason } = self;
        Text::marked(Mark::Code, text)
            .then(Mark::Muted, format!(" — {file}, {}: {reason}", place_in(file, *line)))
    }
}

impl Settlement {
    /// What its quality is a share of: "queries" or "episodes".
    pub fn items(&self) -> &'static str {
        let agent = self.contract.pipeline.as_ref().and_then(|recipe| recipe.agent.as_ref());
        if agent.is_some() { "episodes" } else { "queries" }
    }

    /// Whether its values come from how much of each logged answer the passages support.
    pub fn credits_logged_answers(&self) -> bool {
        self.contract.is_of_support()
    }

    /// A value in the unit that suits it: percentage points, unless the utility is no share.
    pub(crate) fn points(&self, value: f64) -> String {
        ::report::number(if self.is_a_share() { 100.0 * value } else { value })
    }

    pub(crate) fn is_a_share(&self) -> bool {
        !self.contract.has_command() && (self.contract.outside.is_some() || self.utility.is_none())
    }

    /// What a `client`'s uses are a count of, if it has one.
    pub(crate) fn meaning_of_uses(&self, client: &Statement) -> Option<String> {
        client.uses.map(|_| match self.contract.is_of_support() {
            true => "A use is one passage shown to the model for one query.".into(),
            false => format!(
                "A use is one passage among the best {} that were found for one query.",
                self.contract.top_k
            ),
        })
    }

    /// What to tell of a log that was sampled.
    pub(crate) fn sampling(&self) -> Option<String> {
        let Counts { used, sampled_from, .. } = self.quality.queries;
        sampled_from.map(|all| format!("Values come from a random sample of {used} of the log's {all} queries. Uses are counted in all of them."))
    }

    /// What to tell of queries whose exported candidates end too soon, if there are any.
    pub fn caveat(&self) -> Option<String> {
        let Counts { used, shallow, .. } = self.quality.queries;
        let k = self.contract.top_k;
        (shallow > 0).then(|| match self.contract.grading() {
            Some(grading) => format!(
                "The export is too shallow for exact values: {shallow} of {used} queries have fewer \
                 than {} candidates, so nothing takes the place of an absent seller's passage as it \
                 would in service. Export more, or lower `answers.depth`.",
                grading.depth
            ),
            None => format!(
                "The export may be too shallow for exact values: {shallow} of {used} queries have \
                 evidence that is not among their candidates. If a seller has it at rank r, it misses \
                 up to {k}/r of that query. Export more candidates."
            ),
        })
    }

    /// What a value is a part of.
    pub(crate) fn measure(&self) -> String {
        let (count, items) = (self.quality.queries.used, self.items());
        match (&self.contract.outside, &self.utility) {
            (Some(Outside::Command { .. }), _) => "the utility of the operator's pipeline".into(),
            (Some(Outside::Support), _) => {
                format!("the share of {count} logged answers that passages support")
            }
            (Some(_), _) => format!("the mean grade of answers to {count} queries"),
            (None, Some(_)) => format!("the pipeline's utility on {count} {items}"),
            (None, None) => format!("the share of {count} queries answered"),
        }
    }
}

/// A figure, and what it is of.
pub(crate) fn figure(figure: impl ToString, rest: String) -> Text {
    Text::from(figure.to_string() + " ").then(Mark::Muted, rest)
}

/// A listing of so many `rows`, which starts folded if it is long.
pub(crate) fn folded<'a>(section: &'a mut Section, table: &Table, rows: usize) -> &'a mut Section {
    match rows {
        ..=20 => section.listing(table),
        _ => section.details(format!("Show all {rows}"), |section| _ = section.listing(table)),
    }
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
