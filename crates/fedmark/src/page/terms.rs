//! What lies between a seller's worth and its score, in words for people who have not read the rule.

use crate::settlement::Statement;

pub(crate) struct Term {
    pub(crate) name: &'static str,
    pub(crate) meaning: &'static str,
    /// What it adds, in minor units.
    pub(crate) amount: fn(&Statement) -> i64,
}

pub(crate) const TERMS: [Term; 6] = [
    Term {
        name: "Uncertainty",
        meaning: "The contribution is an estimate, and a cautious one is paid.",
        amount: |own| own.uncertainty_penalty.minor_units().saturating_neg(),
    },
    Term {
        name: "Cost",
        meaning: "The contract deducts a share of the declared cost.",
        amount: |own| own.cost_penalty.minor_units().saturating_neg(),
    },
    Term {
        name: "Privacy",
        meaning: "The contract deducts for the privacy budget that was declared.",
        amount: |own| own.privacy_penalty.minor_units().saturating_neg(),
    },
    Term {
        name: "Risk",
        meaning: "The checks found copying or manipulation, now or in an earlier round.",
        amount: |own| own.risk_penalty.minor_units().saturating_neg(),
    },
    Term {
        name: "Scarcity",
        meaning: "A bonus for helping with topics that few passages cover.",
        amount: |own| own.scarcity_bonus.minor_units(),
    },
    Term {
        name: "Group limit",
        meaning: "Sellers that share an owner or act together are paid as one.",
        amount: |own| own.group_discount.minor_units().saturating_neg(),
    },
];
