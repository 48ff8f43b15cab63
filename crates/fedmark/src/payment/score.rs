//! Each term in money.

use super::{Award, MILLION, ONE, Outcome, Policy, Standing, Terms, Weights};
use crate::types::MAX_MINOR_UNITS;

/// No term passes this, so that a score, which adds six, fits in 64 bits.
const MAX_TERM: i128 = 1_000_000_000_000_000_000;

pub(super) fn bounded_policy(policy: &Policy) -> Policy {
    let money = |amount: i64| amount.clamp(0, MAX_MINOR_UNITS);
    let weight = |weight: i64| weight.clamp(0, 1000 * MILLION);
    Policy {
        budget: money(policy.budget),
        utility_price: policy.utility_price.map(money),
        term_price: policy.term_price.map(money),
        weights: Weights::of(policy.weights.all().map(weight)),
        privacy_scale: weight(policy.privacy_scale).max(1),
        cost_floor: money(policy.cost_floor),
        ring_cap: policy.ring_cap.clamp(0, MILLION),
        ..*policy
    }
}

/// This also applies the floor on cost and the ceiling on ε.
pub(super) fn bounded(policy: &Policy, terms: &Terms) -> Terms {
    Terms {
        value: terms.value.clamp(-1000 * ONE, 1000 * ONE),
        sigma: terms.sigma.clamp(0, 1000 * ONE),
        harm: terms.harm.clamp(0, 1000 * ONE),
        cost: terms.cost.max(policy.cost_floor),
        minimum: terms.minimum.clamp(0, MAX_MINOR_UNITS),
        privacy: terms.privacy.clamp(0, policy.privacy_scale),
        duplicate: terms.duplicate.clamp(0, MILLION),
        manipulation: terms.manipulation.clamp(0, MILLION),
        scarcity: terms.scarcity.clamp(0, MILLION),
        ..*terms
    }
}

/// Prices every term. Those who come out ahead are provisionally `Paid`.
pub(super) fn score(policy: &Policy, terms: &[Terms]) -> Vec<Award> {
    let price = price(policy, terms);
    terms.iter().map(|terms| award(policy, terms, &price)).collect()
}

/// From utility to money. It is kept as a fraction, so that rounding it costs nobody a minor unit.
pub(super) fn price(policy: &Policy, terms: &[Terms]) -> impl Fn(i64) -> i64 + use<> {
    let sellers = terms.iter().filter(|terms| terms.standing != Standing::Public);
    let (money, per_utility) = match policy.utility_price {
        Some(price) => (price, ONE.into()),
        None => (
            policy.budget,
            sellers.map(|terms| i128::from(terms.value.max(0)) + i128::from(terms.harm)).sum(),
        ),
    };
    move |utility| if per_utility == 0 { 0 } else { scaled(utility, money, per_utility) }
}

fn award(policy: &Policy, terms: &Terms, price: impl Fn(i64) -> i64) -> Award {
    let Policy { weights, term_price, privacy_scale, .. } = *policy;
    let million = i128::from(MILLION);
    let lower = terms.value - scaled(terms.sigma, weights.uncertainty, million);
    let (worth, assured) = (price(terms.value), price(lower));
    let unit = term_price.unwrap_or(assured.max(0));
    let term =
        |weight: i64, share: i64, of: i64| scaled(unit, weight * share, million * of as i128);

    let cost_penalty = scaled(terms.cost, weights.cost, million);
    let privacy_penalty = term(weights.privacy, terms.privacy, privacy_scale);
    let risk_penalty = term(weights.risk, terms.duplicate.max(terms.manipulation), MILLION);
    let scarcity_bonus = term(weights.scarcity, terms.scarcity, MILLION);
    let penalties = cost_penalty + privacy_penalty + risk_penalty;
    let score = assured - penalties + scarcity_bonus;
    Award {
        worth,
        uncertainty_penalty: worth - assured,
        cost_penalty,
        privacy_penalty,
        risk_penalty,
        scarcity_bonus,
        group_discount: 0,
        score,
        outcome: match terms.standing {
            Standing::Public => Outcome::Public,
            Standing::Barred => Outcome::Barred,
            Standing::ForSale if lower <= 0 => Outcome::NoValue,
            Standing::ForSale if score > 0 => Outcome::Paid,
            Standing::ForSale if penalties > 0 => Outcome::TooCostly,
            Standing::ForSale => Outcome::TooSmall,
        },
        selected: false,
        payment: 0,
    }
}

/// `amount · numerator / denominator` to the nearest whole number, halves up.
fn scaled(amount: i64, numerator: i64, denominator: i128) -> i64 {
    let product = i128::from(amount) * i128::from(numerator);
    (product + denominator / 2).div_euclid(denominator).clamp(-MAX_TERM, MAX_TERM) as i64
}
