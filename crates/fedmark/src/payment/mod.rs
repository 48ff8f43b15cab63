//! Score, cap, select and pay, in integers only, so that recorded terms replay exactly on any machine.
//!
//! ```text
//! score = price·(value − λ·σ) − β·cost − unit·(γ·privacy + η·max(duplicate, manipulation) − ρ·scarcity)
//! pay   = min(score, budget · score / (score + the most in rivals' scores that the budget could buy))
//! ```
//!
//! This is the paper's rule with every term in money. The paper's `price` and `unit` are 1, which in
//! a large market lets the penalties swamp every value; here `unit` is by default the client's own
//! worth. Utility counts in units of 10⁻¹², money in minor units, and weights and shares in millionths.

mod first;
mod royalty;
mod rule;
mod score;
mod select;
#[cfg(test)]
mod tests;

use derive_more::Display;
pub(crate) use rule::{Mode, Rule};
pub(crate) use select::groups;
use serde::{Deserialize, Serialize};
use serde_with::{As, DisplayFromStr};

use crate::types::is_default;

/// One unit of utility in fixed point.
pub(crate) const ONE: i64 = 1_000_000_000_000;
/// A weight or a share of 1.
pub(crate) const MILLION: i64 = 1_000_000;

/// The card's payment terms.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Policy {
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) mode: Mode,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) version: Version,
    #[serde(with = "As::<DisplayFromStr>")]
    pub(crate) budget: i64,
    /// Of one unit of utility. Without it, the positive values together are worth the budget.
    #[serde(with = "As::<Option<DisplayFromStr>>")]
    pub(crate) utility_price: Option<i64>,
    /// Of one unit of privacy, risk or scarcity. Without it, each client's own worth.
    #[serde(with = "As::<Option<DisplayFromStr>>")]
    pub(crate) term_price: Option<i64>,
    pub(crate) weights: Weights,
    /// The ε at which the privacy term reaches 1, and stays.
    pub(crate) privacy_scale: i64,
    /// The least that a client's cost is taken to be.
    #[serde(with = "As::<DisplayFromStr>")]
    pub(crate) cost_floor: i64,
    /// The most that a ring is paid, as a share of the budget.
    pub(crate) ring_cap: i64,
    /// Whether a client is left out rather than paid less than its cost.
    pub(crate) reserve: bool,
}

impl Policy {
    pub(crate) const DEFAULT: Self = Self {
        mode: Mode::Purchase,
        version: Version::Second,
        budget: 0,
        utility_price: None,
        term_price: None,
        weights: Weights::PAPER,
        privacy_scale: 8 * MILLION,
        cost_floor: 0,
        ring_cap: 100_000,
        reserve: true,
    };
}

/// The rule that a card is bound to, which also gives it as a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Version {
    /// No new round has it, but those that were signed under it must verify for good.
    #[default]
    First = 1,
    Second = 2,
}

/// λ, β, γ, η and ρ.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Weights {
    pub(crate) uncertainty: i64,
    pub(crate) cost: i64,
    pub(crate) privacy: i64,
    pub(crate) risk: i64,
    pub(crate) scarcity: i64,
}

impl Weights {
    pub(crate) const PAPER: Self = Self::of([750_000, 280_000, 200_000, 750_000, 250_000]);

    pub(crate) const fn of([uncertainty, cost, privacy, risk, scarcity]: [i64; 5]) -> Self {
        Self { uncertainty, cost, privacy, risk, scarcity }
    }

    pub(crate) fn all(self) -> [i64; 5] {
        [self.uncertainty, self.cost, self.privacy, self.risk, self.scarcity]
    }
}

/// All that one client brings to the payment rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Terms {
    #[serde(with = "As::<DisplayFromStr>")]
    pub(crate) value: i64,
    #[serde(with = "As::<DisplayFromStr>")]
    pub(crate) sigma: i64,
    /// How far it lowers others' values. The default price of utility is as if it did not.
    #[serde(default, with = "As::<DisplayFromStr>", skip_serializing_if = "is_default")]
    pub(crate) harm: i64,
    #[serde(with = "As::<DisplayFromStr>")]
    pub(crate) cost: i64,
    #[serde(default, with = "As::<DisplayFromStr>", skip_serializing_if = "is_default")]
    pub(crate) minimum: i64,
    /// ε.
    #[serde(with = "As::<DisplayFromStr>")]
    pub(crate) privacy: i64,
    pub(crate) duplicate: i64,
    pub(crate) manipulation: i64,
    pub(crate) scarcity: i64,
    pub(crate) standing: Standing,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) choice: Choice,
    /// Each of these names a group by the number of its first member.
    pub(crate) owner: Option<usize>,
    pub(crate) sybils: Option<usize>,
    pub(crate) ring: Option<usize>,
}

/// In the units of [`Terms`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tolerance {
    pub(crate) utility: u64,
    pub(crate) share: u64,
}

impl Terms {
    /// Whether a replay gave these terms.
    pub(crate) fn agrees_with(&self, other: &Self, tolerance: Tolerance) -> bool {
        let Self { value, sigma, harm, manipulation, scarcity, .. } = *other;
        let share = self.manipulation.abs_diff(manipulation).max(self.scarcity.abs_diff(scarcity));
        self.value.abs_diff(value).max(self.sigma.abs_diff(sigma)).max(self.harm.abs_diff(harm))
            <= tolerance.utility
            && share <= tolerance.share
            && Self { value, sigma, harm, manipulation, scarcity, ..*self } == *other
    }
}

/// Whether a client can be bought at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    #[default]
    ForSale,
    /// Only under the first rule.
    Barred,
    Public,
}

/// Whether a client that could be paid was also worth buying beside the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Choice {
    #[default]
    Wanted,
    AddsNothing,
    NoRoom,
}

/// A utility in fixed point.
pub(crate) fn fixed(utility: f64) -> i64 {
    (utility * ONE as f64).round() as i64
}

/// Whether a client was bought, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// It is selected and paid.
    Paid,
    /// Its share of the royalties is below its contract's minimum, which it is paid instead.
    Minimum,
    /// It is the operator's own corpus or a public one, which is served without payment.
    Public,
    /// It offered text that is unsafe to serve. Only rounds under the first payment rule have this.
    Barred,
    /// Its lower bound is not above zero.
    NoValue,
    /// Its cost and its other penalties take all that it is worth.
    TooCostly,
    /// Its group's cap leaves it nothing.
    Capped,
    /// It has value, but those that are bought do as well without it.
    AddsNothing,
    /// Its cost does not fit in what better offers left of the budget.
    OverBudget,
    /// Its payment would not cover its cost.
    BelowReserve,
    /// Its payment would be less than one minor unit.
    TooSmall,
}

/// One client's result, in minor units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Award {
    /// Its value at the price of utility, which may be negative.
    pub(crate) worth: i64,
    pub(crate) uncertainty_penalty: i64,
    pub(crate) cost_penalty: i64,
    pub(crate) privacy_penalty: i64,
    pub(crate) risk_penalty: i64,
    pub(crate) scarcity_bonus: i64,
    /// What its groups' caps take.
    pub(crate) group_discount: i64,
    /// The worth and the bonus, less the penalties and the discount.
    pub(crate) score: i64,
    pub(crate) outcome: Outcome,
    pub(crate) selected: bool,
    pub(crate) payment: i64,
}

/// Each client's award, in the order of `terms`. The numbers may come from a stranger's record, so
/// any outside their range count as its nearest end.
pub(crate) fn awards(policy: &Policy, terms: &[Terms]) -> Vec<Award> {
    allocated(
        policy,
        terms,
        match policy.version {
            Version::First => policy.mode.rule().first,
            Version::Second => policy.mode.rule().allocate,
        },
    )
}

/// For each client that can be bought, what that takes of the budget for costs.
pub(crate) fn offers(policy: &Policy, terms: &[Terms]) -> Vec<Option<i64>> {
    let offers = allocated(policy, terms, select::offer).into_iter().zip(terms);
    let cost = |terms: &Terms| terms.cost.max(policy.cost_floor);
    offers.map(|(award, terms)| (award.outcome == Outcome::Paid).then(|| cost(terms))).collect()
}

fn allocated(policy: &Policy, terms: &[Terms], allocate: rule::Allocate) -> Vec<Award> {
    let policy = &score::bounded_policy(policy);
    let terms: Vec<Terms> = terms.iter().map(|terms| score::bounded(policy, terms)).collect();
    let mut awards = scores(policy, &terms);
    allocate(policy, &terms, &mut awards);
    awards
}

fn scores(policy: &Policy, terms: &[Terms]) -> Vec<Award> {
    let mut awards = score::score(policy, terms);
    select::cap_groups(policy, terms, &mut awards);
    awards
}

/// A weight, a share or an ε that is counted in millionths.
pub(crate) fn from_millionths(number: i64) -> f64 {
    number as f64 / MILLION as f64
}

/// What one unit of utility is worth in this round, in minor units.
pub(crate) fn utility_price(policy: &Policy, terms: &[Terms]) -> i64 {
    score::price(&score::bounded_policy(policy), terms)(ONE)
}
