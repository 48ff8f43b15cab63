//! Score, select and pay, in integers only, so that recorded terms replay exactly on any machine.
//!
//! ```text
//! score = price · lower bound − β · cost
//! pay   = score, or budget · score / Σ score if the selected scores pass the budget
//! ```
//!
//! This is the paper's rule with every term in money. Utility counts in units of 10⁻¹², money in
//! minor units.

use serde::Serialize;

/// One unit of utility in fixed point.
const ONE: i64 = 1_000_000_000_000;
pub(crate) const COST_WEIGHT_DECIMALS: u32 = 6;

/// The card's payment terms.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Policy {
    pub(crate) budget: i64,
    /// Of one unit of utility. Without it, the positive values together are worth the budget.
    pub(crate) utility_price: Option<i64>,
    /// β, in millionths.
    pub(crate) cost_weight: i64,
    /// Whether a client is left out rather than paid less than its cost.
    pub(crate) reserve: bool,
}

/// All that one client's payment depends on.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Terms {
    pub(crate) value: i64,
    pub(crate) lower: i64,
    pub(crate) cost: i64,
}

/// A utility in fixed point.
pub(crate) fn fixed(utility: f64) -> i64 {
    (utility * ONE as f64).round() as i64
}

/// Whether a client was bought, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// It is selected and paid.
    Paid,
    /// Its lower bound is not above zero.
    NoValue,
    /// Its weighted cost takes all that it is worth.
    TooCostly,
    /// Its cost does not fit in what better offers left of the budget.
    OverBudget,
    /// Its payment would not cover its cost, and the reserve check is on.
    BelowReserve,
    /// Its payment would be less than one minor unit.
    TooSmall,
}

/// One client's result, in minor units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Award {
    pub(crate) worth: i64,
    pub(crate) cost_penalty: i64,
    pub(crate) outcome: Outcome,
    pub(crate) payment: i64,
}

impl Award {
    fn score(&self) -> i128 {
        i128::from(self.worth) - i128::from(self.cost_penalty)
    }
}

/// Each client's award, in the order of `terms`.
pub(crate) fn awards(policy: &Policy, terms: &[Terms]) -> Vec<Award> {
    let mut awards = score(policy, terms);
    select(policy, terms, &mut awards);
    pay(policy.budget, &mut awards);
    awards
}

/// Prices each lower bound and each cost. Those who come out ahead are provisionally `Paid`.
fn score(policy: &Policy, terms: &[Terms]) -> Vec<Award> {
    // Kept as a fraction, so that rounding the price cannot cost anyone a minor unit.
    let (money, per_utility) = match policy.utility_price {
        Some(price) => (price, ONE),
        None => (policy.budget, terms.iter().map(|terms| terms.value.max(0)).sum::<i64>().max(1)),
    };
    let award = |terms: &Terms| {
        let worth = scale_rounded(terms.lower.max(0), money, per_utility);
        let cost_penalty =
            scale_rounded(terms.cost, policy.cost_weight, 10_i64.pow(COST_WEIGHT_DECIMALS));
        let outcome = match worth {
            _ if terms.lower <= 0 => Outcome::NoValue,
            _ if worth > cost_penalty => Outcome::Paid,
            _ if cost_penalty > 0 => Outcome::TooCostly,
            _ => Outcome::TooSmall,
        };
        Award { worth, cost_penalty, outcome, payment: 0 }
    };
    terms.iter().map(award).collect()
}

/// Takes offers by score per unit of cost while their costs fit in the budget. Ties go to the
/// earlier commitment.
fn select(policy: &Policy, terms: &[Terms], awards: &mut [Award]) {
    let cost = |client: usize| i128::from(terms[client].cost);
    let mut offers: Vec<usize> =
        (0..terms.len()).filter(|&i| awards[i].outcome == Outcome::Paid).collect();
    offers.sort_by(|&a, &b| (awards[b].score() * cost(a)).cmp(&(awards[a].score() * cost(b))));

    let (mut costs, mut scores) = (0, 0);
    for client in offers {
        let score = awards[client].score();
        if costs + cost(client) > policy.budget.into() {
            awards[client].outcome = Outcome::OverBudget;
        // The latest offer has the worst ratio, so if it covers its cost, all before it still do.
        } else if policy.reserve && share(policy.budget, score, scores + score) < cost(client) {
            awards[client].outcome = Outcome::BelowReserve;
        } else {
            costs += cost(client);
            scores += score;
        }
    }
}

/// Pays the selected. Nothing is served unpaid, so a payment that rounds to zero deselects.
fn pay(budget: i64, awards: &mut [Award]) {
    let scores =
        awards.iter().filter(|award| award.outcome == Outcome::Paid).map(Award::score).sum();
    for award in awards.iter_mut().filter(|award| award.outcome == Outcome::Paid) {
        award.payment = share(budget, award.score(), scores) as i64;
        if award.payment == 0 {
            award.outcome = Outcome::TooSmall;
        }
    }
}

/// Rounds down, so that the shares never pass the budget and equal scores get equal pay.
fn share(budget: i64, score: i128, scores: i128) -> i128 {
    score.min(i128::from(budget) * score / scores)
}

/// `amount · numerator / denominator` to the nearest whole number, for arguments that are not negative.
fn scale_rounded(amount: i64, numerator: i64, denominator: i64) -> i64 {
    let (product, denominator) =
        (i128::from(amount) * i128::from(numerator), i128::from(denominator));
    i64::try_from((product + denominator / 2) / denominator).unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const POLICY: Policy =
        Policy { budget: 10_000, utility_price: None, cost_weight: 280_000, reserve: false };

    fn settle(policy: Policy, offers: &[(f64, i64)]) -> Vec<(Outcome, i64)> {
        let terms = |&(value, cost)| Terms { value: fixed(value), lower: fixed(value), cost };
        let terms: Vec<Terms> = offers.iter().map(terms).collect();
        awards(&policy, &terms).iter().map(|award| (award.outcome, award.payment)).collect()
    }

    #[test]
    fn payments_match_the_rule_worked_by_hand() {
        use Outcome::*;
        let offers = [(0.3, 1000), (0.15, 0), (-0.1, 0), (0.05, 4000)];
        assert_eq!(
            settle(POLICY, &offers),
            [(Paid, 5720), (Paid, 3000), (NoValue, 0), (TooCostly, 0)]
        );

        // Scores of 29,720, 15,000 and 3,880 share the budget; the last then gets less than it costs.
        let dear = Policy { utility_price: Some(100_000), ..POLICY };
        assert_eq!(settle(dear, &offers), [(Paid, 6115), (Paid, 3086), (NoValue, 0), (Paid, 798)]);
        let reserved = settle(Policy { reserve: true, ..dear }, &offers);
        assert_eq!(reserved, [(Paid, 6645), (Paid, 3354), (NoValue, 0), (BelowReserve, 0)]);

        let tight = settle(POLICY, &[(0.4, 6000), (0.5, 6000), (0.1, 2000), (1e-9, 0)]);
        assert_eq!(tight, [(OverBudget, 0), (Paid, 3320), (Paid, 440), (TooSmall, 0)]);
    }

    #[test]
    fn thirds_lose_no_minor_unit_to_fixed_point() {
        let paid = settle(POLICY, &[(1.0 / 12.0, 0), (3.0 / 12.0, 0)]);
        assert_eq!(paid, [(Outcome::Paid, 2500), (Outcome::Paid, 7500)]);
    }

    fn amount() -> impl Strategy<Value = i64> {
        (0..=15_u32).prop_flat_map(|digits| 0..=10_i64.pow(digits))
    }

    fn terms() -> impl Strategy<Value = Vec<Terms>> {
        let terms = (-ONE..=ONE, 0..ONE / 10, amount());
        let terms =
            terms.prop_map(|(value, doubt, cost)| Terms { value, lower: value - doubt, cost });
        prop::collection::vec(terms, 1..30)
    }

    fn policy() -> impl Strategy<Value = Policy> {
        (amount(), prop::option::of(amount()), 0..=2_000_000_i64, any::<bool>()).prop_map(
            |(budget, utility_price, cost_weight, reserve)| Policy {
                budget,
                utility_price,
                cost_weight,
                reserve,
            },
        )
    }

    proptest! {
        #[test]
        fn the_budget_holds_and_the_selected_are_the_paid(policy in policy(), terms in terms()) {
            let awards = awards(&policy, &terms);
            prop_assert!(awards.iter().map(|award| award.payment).sum::<i64>() <= policy.budget);
            let mut costs = 0;
            for (award, terms) in awards.iter().zip(&terms) {
                prop_assert!(award.payment >= 0);
                prop_assert_eq!(award.payment > 0, award.outcome == Outcome::Paid);
                if award.payment > 0 {
                    prop_assert!(terms.lower > 0 && (!policy.reserve || award.payment >= terms.cost));
                    costs += terms.cost;
                }
            }
            prop_assert!(costs <= policy.budget);
        }

        #[test]
        fn a_higher_lower_bound_never_pays_less_while_all_costs_fit(policy in policy(), mut terms in terms()) {
            let policy = Policy { reserve: false, ..policy };
            terms.iter_mut().for_each(|terms| terms.cost = terms.cost.min(policy.budget / 30));
            let before = awards(&policy, &terms)[0].payment;
            terms[0].lower = terms[0].value;
            prop_assert!(awards(&policy, &terms)[0].payment >= before);
        }
    }
}
