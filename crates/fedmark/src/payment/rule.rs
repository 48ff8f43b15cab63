//! The two ways to spend a budget, and all that a round does differently under each.

use serde::{Deserialize, Serialize};

use super::{Award, Policy, Terms, Weights, first, royalty, select};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    /// Buys and serves only the sellers that add most.
    #[default]
    Purchase,
    /// Serves all sellers, and shares the whole budget among them.
    Royalty,
}

/// Turns scores into payments.
pub(super) type Allocate = fn(&Policy, &[Terms], &mut [Award]);

pub(crate) struct Rule {
    pub(super) allocate: Allocate,
    /// As the first version did.
    pub(super) first: Allocate,
    /// What `allocate` does, in a sentence, for the report.
    pub(crate) summary: &'static str,
    /// Unless the contract sets others.
    pub(crate) weights: Weights,
    /// Standard errors on each side of a statement's value, unless that is the bound that is paid on.
    pub(crate) interval: Option<f64>,
    /// Whether all are served whatever they cost, so that none is chosen and each may have a minimum.
    pub(crate) serves_all: bool,
    /// Whether all who hold a passage share its value. Otherwise it is the earliest seller's.
    pub(crate) shares_copies: bool,
}

const PURCHASE: Rule = Rule {
    allocate: select::buy,
    first: first::buy,
    summary: "The sellers that add most are bought. Each is paid its worth with the deductions and bonuses shown, and less if the budget is short.",
    weights: Weights::PAPER,
    interval: None,
    serves_all: false,
    shares_copies: false,
};

const ROYALTY: Rule = Rule {
    allocate: royalty::pay,
    first: first::share_pool,
    summary: "The whole pool is shared in proportion to what each seller contributed, with nobody below its minimum.",
    weights: Weights::of([0; 5]),
    interval: Some(1.96),
    serves_all: true,
    shares_copies: true,
};

impl Mode {
    pub(crate) fn rule(self) -> &'static Rule {
        match self {
            Self::Purchase => &PURCHASE,
            Self::Royalty => &ROYALTY,
        }
    }
}
