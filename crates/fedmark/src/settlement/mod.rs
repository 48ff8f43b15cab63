//! What a round decided.

mod earnings;
mod findings;
mod tables;
mod utility;

use std::sync::Arc;

pub(crate) use earnings::{Document, EARNINGS_FILE, Earnings};
pub use findings::{Cause, Copies, Exhibit, Finding, Flag, Withheld};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use tables::COLUMNS;
pub(crate) use tables::{FILES, PASSAGES_FILE, PAYMENTS_FILE, SETTLEMENT_FILE};
pub use utility::{Utilities, UtilityTerms};

use crate::contract::Contract;
use crate::payment::{Award, Outcome, Terms, awards, fixed, utility_price};
use crate::types::{Currency, Digest, Money, is_default};

/// The version of `settlement.json`.
pub(crate) const SETTLEMENT_FORMAT: u32 = 1;

/// A settled round. It serialises as `settlement.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settlement {
    pub(crate) format: u32,
    /// The most that could be paid.
    pub budget: Money,
    /// The sum of the payments.
    pub paid: Money,
    /// The currency's code.
    pub currency: String,
    /// What one unit of utility was worth, to the nearest minor unit.
    pub utility_price: Money,
    /// Coalitions evaluated to find the values. The closed form needs none.
    pub calls: usize,
    /// On the queries that set the prices.
    pub quality: Quality,
    /// On the test queries, if the market has any.
    pub test: Option<Quality>,
    /// The utility's terms, unless it is retrieval's alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub utility: Option<Utilities>,
    /// The named slices of the queries that set the prices.
    pub slices: Vec<Slice>,
    pub(crate) seed: String,
    pub(crate) contract: Contract,
    /// One for each client, in the order of commitment.
    pub clients: Vec<Statement>,
    #[serde(skip)]
    pub(crate) details: Details,
}

/// What a valuation finds and the ledger does not hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Details {
    pub(crate) passages: Vec<PassageValue>,
    /// For each client, its [`Earnings`] as a line of JSON.
    pub(crate) earnings: Vec<String>,
    pub(crate) usage: Option<Usage>,
    pub(crate) served: Vec<Servable>,
    /// For each client, all of its own. There are none at all if the round was not valued here.
    pub(crate) withheld: Vec<Vec<Withheld>>,
    pub(crate) warnings: Vec<String>,
    pub(crate) doubt: Option<Doubt>,
}

/// Why a round should not be signed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Doubt {
    pub(crate) reason: String,
    /// Whether it holds only where the operator lists the sellers. Strangers may bring about the same.
    pub(crate) is_for_local_rounds: bool,
}

/// A passage that the operator may serve. It serialises as a line of `served.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Servable {
    /// Its seller.
    pub client: String,
    /// Its record's title, or the heading of the section that it goes on with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<Arc<str>>,
    /// As it was written.
    pub text: Arc<str>,
    /// The file or document that holds it.
    pub file: Arc<str>,
    /// Its line there: in a PDF its page, and in a Word file its paragraph.
    pub line: usize,
}

/// What one round has asked of its API, over all its runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// Every try, whether or not it was answered.
    pub requests: u64,
    /// As the server counts them. Where it gave no count, the most that the request could take.
    pub tokens: u64,
}

/// The share of queries that are answered right, or of episodes that succeed. With no reader, a
/// query is answered when a gold passage is in its top k. Graded answers give their mean score, and
/// a command its utility.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Quality {
    /// With every client's artifacts.
    pub all: f64,
    /// With the paid clients' artifacts only.
    pub selected: f64,
    /// What the shares are taken of.
    pub queries: Counts,
}

/// How the queries of one file were counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Queries that can be scored, or episodes.
    pub used: usize,
    /// Those of them whose evidence nobody sells.
    pub unsold: usize,
    /// Queries left out for having no evidence, or no reference to match an answer with.
    pub without_evidence: usize,
    /// Queries whose exported candidates end too soon for their values to be exact: above a piece of
    /// their evidence, or above `answers.depth`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shallow: usize,
    /// If `used` is a random sample of a log, how many queries the log has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled_from: Option<u64>,
}

/// How well the queries of one slice are answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Slice {
    /// As the queries give it.
    pub name: String,
    /// How many queries it has.
    pub queries: usize,
    /// Its share of the queries' weight, if they have weights.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
    /// How far its count of gold passages falls below the mean over slices, from 0 to 1.
    pub shortage: f64,
    /// The share answered with every client's passages.
    pub all: f64,
    /// The share answered with those that are served.
    pub selected: f64,
}

/// One client's value and payment, term by term.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SmartDefault)]
#[non_exhaustive]
pub struct Statement {
    /// The client's name.
    pub id: String,
    /// Its Shapley value in the pipeline's order, with near-copies valued after their originals.
    pub value: f64,
    /// The bound that is paid on. It equals `value` if that is exact, unless the contract charges
    /// for having only a sample of queries. Under royalties it is the low end of a 95% interval.
    pub lower: f64,
    /// The other end of the interval.
    pub upper: f64,
    /// Its plain Shapley value, unless that would have taken further calls.
    pub unordered: Option<f64>,
    /// The standard error of `value`, if the queries are a sample of those to come.
    pub std_error: f64,
    /// Whether its artifacts are served: under royalties always, and otherwise if it is paid.
    pub selected: bool,
    /// What it is paid.
    pub payment: Money,
    /// What the operator should know about it.
    pub flags: Vec<Flag>,
    /// The evidence for each flag.
    pub evidence: Vec<Finding>,
    /// Why it is paid or not.
    #[default(Outcome::NoValue)]
    pub outcome: Outcome,
    /// Its value at the price of utility.
    pub worth: Money,
    /// The cost that it declared.
    pub cost: Money,
    /// What that cost takes from its worth.
    pub cost_penalty: Money,
    /// What doubt about its value takes.
    pub uncertainty_penalty: Money,
    /// What its privacy budget takes.
    pub privacy_penalty: Money,
    /// What the larger of its duplicate and manipulation risks takes.
    pub risk_penalty: Money,
    /// What it gains for improving slices that few passages serve.
    pub scarcity_bonus: Money,
    /// What the caps on its groups take.
    pub group_discount: Money,
    /// Its worth and its bonus, less the penalties and the discount.
    pub score: Money,
    /// How many of its passages were valued.
    pub passages: usize,
    /// How often one of them was retrieved for a query, where that is known. A query counts by its weight.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uses: Option<u64>,
    /// How many of its passages were withheld.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withheld: usize,
    /// The first thousand of those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withholdings: Vec<Withheld>,
    /// Its passages that were dropped as copies.
    pub copies: Vec<Copies>,
    /// Its passages that closely resemble earlier ones, and own no evidence.
    pub near_copies: Vec<Copies>,
    pub(crate) terms: Terms,
    /// The hash of its [`Earnings`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) earnings: Option<Digest>,
}

impl Statement {
    pub(crate) const MAX_LISTED: usize = 1000;

    /// The same statement with the amounts of `award`.
    pub(crate) fn with_award(self, currency: &Currency, award: &Award) -> Self {
        Self {
            selected: award.selected,
            payment: currency.money(award.payment),
            outcome: award.outcome,
            worth: currency.money(award.worth),
            cost: currency.money(self.terms.cost),
            cost_penalty: currency.money(award.cost_penalty),
            uncertainty_penalty: currency.money(award.uncertainty_penalty),
            privacy_penalty: currency.money(award.privacy_penalty),
            risk_penalty: currency.money(award.risk_penalty),
            scarcity_bonus: currency.money(award.scarcity_bonus),
            group_discount: currency.money(award.group_discount),
            score: currency.money(award.score),
            ..self
        }
    }
}

impl Settlement {
    /// The passages that the operator may now serve: those of the sellers that are bought or public, less
    /// what is withheld, copied or private. A settlement that was read from a file has none.
    pub fn served(&self) -> &[Servable] {
        &self.details.served
    }

    /// Recomputes every amount from the recorded policy and terms, in integers, and describes each
    /// one that was recorded otherwise.
    pub fn miscalculations(&self) -> Vec<String> {
        let Contract { currency, payment: policy, .. } = &self.contract;
        let terms: Vec<Terms> = self.clients.iter().map(|client| client.terms).collect();
        let awards = awards(policy, &terms);
        let mut faults = Vec::new();
        let mut compare = |whose: &str, name: &str, recorded: String, due: String| {
            if recorded != due {
                faults.push(format!("{whose}: `{name}` is {recorded}, but the terms give {due}"));
            }
        };
        for (client, award) in self.clients.iter().zip(&awards) {
            let (id, due) = (&client.id, client.clone().with_award(currency, award));
            for (name, cell) in COLUMNS {
                compare(id, name, cell(client, self), cell(&due, self));
            }
            let value = fixed(client.value);
            compare(id, "value", format!("{value}e-12"), format!("{}e-12", client.terms.value));
        }
        let [budget, paid] = [policy.budget, awards.iter().map(|award| award.payment).sum()]
            .map(|amount| currency.money(amount).to_string());
        compare("the round", "budget", self.budget.to_string(), budget);
        compare("the round", "paid", self.paid.to_string(), paid);
        let price = currency.money(utility_price(policy, &terms)).to_string();
        compare("the round", "utility_price", self.utility_price.to_string(), price);
        compare("the round", "currency", self.currency.clone(), currency.code.clone());
        faults
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PassageValue {
    pub(crate) client: usize,
    pub(crate) file: Arc<str>,
    pub(crate) line: usize,
    /// As in [`Passage`](crate::Passage).
    pub(crate) section: Option<Arc<str>>,
    pub(crate) value: f64,
    /// Whether other sellers carry the passage too, and have parts of its value.
    pub(crate) is_shared: bool,
}
