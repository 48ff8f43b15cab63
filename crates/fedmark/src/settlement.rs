//! What a round decided.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::card::Players;
use crate::money::Money;
use crate::round::payment::{Outcome, Policy, Terms};

/// The version of `settlement.json`.
pub(crate) const FORMAT: u32 = 1;

/// A settled round. It serialises as `settlement.json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Settlement {
    pub(crate) format: u32,
    /// The most that could be paid.
    pub budget: Money,
    /// The sum of the payments.
    pub paid: Money,
    /// The currency's code.
    pub currency: String,
    /// Coalitions evaluated to find the values. The closed form needs none.
    pub calls: usize,
    /// On the queries that set the prices.
    pub quality: Quality,
    /// On the test queries, if the market has any.
    pub test: Option<Quality>,
    pub(crate) contract: Contract,
    /// One for each client, in the order of commitment.
    pub clients: Vec<Statement>,
    #[serde(skip)]
    pub(crate) passages: Vec<PassageValue>,
}

/// The settings that shaped the result.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Contract {
    pub(crate) seed: String,
    pub(crate) top_k: usize,
    pub(crate) players: Players,
    pub(crate) payment: Policy,
}

/// The share of queries with a gold passage in the top k. With no seller it is 0.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Quality {
    /// With every client's passages.
    pub all: f64,
    /// With the paid clients' passages only.
    pub selected: f64,
    /// What the shares are taken of.
    pub queries: Counts,
}

/// How the queries of one file were counted.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Queries with evidence.
    pub used: usize,
    /// Those of them whose evidence nobody sells, which are always missed.
    pub unsold: usize,
    /// Queries left out for having no evidence.
    pub without_evidence: usize,
}

/// One client's value and payment, term by term.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Statement {
    /// The client's name.
    pub id: String,
    /// Its Shapley value, as a share of queries.
    pub value: f64,
    /// The bound that is paid on. It equals `value` when that is exact.
    pub lower: f64,
    /// The other end of the interval.
    pub upper: f64,
    /// Whether its passages are served, which is whether it is paid.
    pub selected: bool,
    /// What it is paid.
    pub payment: Money,
    /// What the operator should know about it.
    pub flags: Vec<Flag>,
    /// Why it is paid or not.
    pub outcome: Outcome,
    /// Its lower bound at the price of utility.
    pub worth: Money,
    /// The cost that it declared.
    pub cost: Money,
    /// What that cost takes from its worth.
    pub cost_penalty: Money,
    /// How many of its passages were valued.
    pub passages: usize,
    /// Its passages that were dropped as copies.
    pub copies: Vec<Copies>,
    pub(crate) terms: Terms,
}

/// Passages dropped because an earlier commitment has the same text.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Copies {
    /// The client that committed them first, which may be the same one.
    pub of: String,
    /// How many.
    pub passages: usize,
}

/// A finding about a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Flag {
    /// More of its passages are copies of other clients' than are its own.
    Duplicate,
    /// It offered no passage.
    Empty,
}

#[derive(Clone, Debug)]
pub(crate) struct PassageValue {
    pub(crate) client: usize,
    pub(crate) file: Arc<str>,
    pub(crate) line: usize,
    pub(crate) value: f64,
}

/// The same word as in `settlement.json`.
impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The same word as in `settlement.json`.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
