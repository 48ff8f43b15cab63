//! The first payment rule, by which the rounds that were signed under it are verified.

use super::select::{by_merit, share};
use super::{Award, Outcome, Policy, Terms, royalty};

/// Takes offers by score per unit of cost while their costs fit in the budget, and pays them. Ties
/// go to the earlier commitment.
pub(super) fn buy(policy: &Policy, terms: &[Terms], awards: &mut [Award]) {
    let budget = i128::from(policy.budget);
    let (mut costs, mut scores) = (0, 0);
    for (client, score, cost) in by_merit(terms, awards) {
        if costs + cost > budget {
            awards[client].outcome = Outcome::OverBudget;
        // The latest offer has the worst ratio, so if it covers its cost, all before it still do.
        } else if policy.reserve && share(budget, score, scores + score) < cost {
            awards[client].outcome = Outcome::BelowReserve;
        } else {
            (costs, scores) = (costs + cost, scores + score);
        }
    }
    // Nothing is served unpaid, so a payment that rounds to zero deselects.
    for award in awards.iter_mut().filter(|award| award.outcome == Outcome::Paid) {
        award.payment = share(budget, award.score.into(), scores) as i64;
        award.selected = award.payment > 0;
        if !award.selected {
            award.outcome = Outcome::TooSmall;
        }
    }
}

/// Where nobody had a score, all counted alike.
pub(super) fn share_pool(policy: &Policy, terms: &[Terms], awards: &mut [Award]) {
    royalty::pay_or(policy, terms, awards, 1);
}
