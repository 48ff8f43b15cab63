//! A settlement for people: one seller's account as text, and the whole round as a page.

mod explain;
mod pipeline;
mod report;

use crate::round::payment::{MILLION, Outcome};
use crate::settlement::Settlement;

impl Outcome {
    fn reason(self) -> &'static str {
        match self {
            Self::Paid => "it is bought",
            Self::Public => "it is the operator's or public, and is served without payment",
            Self::Barred => "it is barred, since some of its text is unsafe to serve",
            Self::NoValue => "the lower bound on its value is not above zero",
            Self::TooCostly => "its penalties take all that it is worth",
            Self::Capped => "the cap on its group leaves it nothing",
            Self::OverBudget => "its cost does not fit in what better offers left of the budget",
            Self::BelowReserve => "the payment would not cover its cost",
            Self::TooSmall => "the payment would be under one minor unit",
        }
    }
}

impl Settlement {
    /// What its quality is a share of: "queries" or "episodes".
    pub fn items(&self) -> &'static str {
        let has_agent =
            self.contract.pipeline.as_ref().is_some_and(|recipe| recipe.agent.is_some());
        if has_agent { "episodes" } else { "queries" }
    }
}

fn from_millionths(number: i64) -> f64 {
    number as f64 / MILLION as f64
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
