//! From scores to payments: groups' caps, and the budget.

use itertools::Itertools;

use super::{Award, Choice, MILLION, Outcome, Policy, Terms};
use crate::types::MAX_MINOR_UNITS;

/// Holds each group's scores to its cap. No payment passes its score, so payments keep to it too.
pub(super) fn cap_groups(policy: &Policy, terms: &[Terms], awards: &mut [Award]) {
    // One owner's names get what one name would: their losses count against their gains.
    cap(groups(terms.iter().map(|terms| terms.owner)), awards, |scores| scores.iter().sum());
    // Sybils get what the best of them would get alone.
    let best = |scores: &[i128]| scores.iter().copied().max().unwrap_or(0);
    cap(groups(terms.iter().map(|terms| terms.sybils)), awards, best);
    let ring_cap = i128::from(policy.budget) * i128::from(policy.ring_cap) / i128::from(MILLION);
    cap(groups(terms.iter().map(|terms| terms.ring)), awards, |_| ring_cap);
}

/// The sets of clients that have the same key. They are disjoint, and come in no order.
pub(crate) fn groups(keys: impl Iterator<Item = Option<usize>>) -> Vec<Vec<usize>> {
    let keyed = keys.enumerate().filter_map(|(client, key)| Some((key?, client)));
    keyed.into_group_map().into_values().collect()
}

fn cap(groups: Vec<Vec<usize>>, awards: &mut [Award], limit: impl Fn(&[i128]) -> i128) {
    for mut members in groups {
        members.retain(|&i| awards[i].outcome != Outcome::Public);
        let scores: Vec<i128> = members.iter().map(|&i| awards[i].score.into()).collect();
        let limit = limit(&scores).max(0);
        members.retain(|&i| awards[i].outcome == Outcome::Paid);
        let total: i128 = members.iter().map(|&i| i128::from(awards[i].score)).sum();
        for member in members.into_iter().filter(|_| total > limit) {
            let award = &mut awards[member];
            // The second bound keeps the product within 128 bits. It is a thousand largest budgets.
            let limit = limit.min(1000 * i128::from(MAX_MINOR_UNITS));
            let kept = share(limit, award.score.into(), total) as i64;
            award.group_discount += award.score - kept;
            award.score = kept;
            if kept == 0 {
                award.outcome = Outcome::Capped;
            }
        }
    }
}

/// Those who came out ahead, each with its score and cost, by score per unit of cost. Ties go to the
/// earlier commitment.
pub(super) fn by_merit(terms: &[Terms], awards: &[Award]) -> Vec<(usize, i128, i128)> {
    let ahead = (0..terms.len()).filter(|&i| awards[i].outcome == Outcome::Paid);
    let offers = ahead.map(|i| (i, i128::from(awards[i].score), i128::from(terms[i].cost)));
    offers.sorted_by(|(_, a, cost_a), (_, b, cost_b)| (b * cost_a).cmp(&(a * cost_b))).collect()
}

/// What each would be paid if it were bought: its score, scaled as if the budget bought it and the most
/// of its rivals' scores that it can.
///
/// That leaves room for any set whose costs fit. It depends neither on who is bought, so that dropping one
/// raises nobody's pay, nor on the room that its own cost takes, so that overstating that gains nothing.
pub(super) fn offer(policy: &Policy, terms: &[Terms], awards: &mut [Award]) {
    let budget = i128::from(policy.budget);
    let (offers, dear): (Vec<_>, Vec<_>) =
        by_merit(terms, awards).into_iter().partition(|own| own.2 <= budget);
    dear.iter().for_each(|&(client, ..)| awards[client].outcome = Outcome::OverBudget);
    let mut sums = vec![(0, 0)];
    for (place, (_, score, cost)) in offers.iter().enumerate() {
        sums.push((sums[place].0 + score, sums[place].1 + cost));
    }
    // The fractional knapsack: how many offers fit whole, and the scores with a part of the next.
    let most = |room: i128| {
        let whole = sums.partition_point(|sum| sum.1 <= room) - 1;
        let part = |&(_, score, cost): &(_, i128, i128)| {
            (score * (room - sums[whole].1) + cost - 1) / cost
        };
        (whole, sums[whole].0 + offers.get(whole).map_or(0, part))
    };
    let (whole, best) = most(budget);
    for (place, &(client, score, cost)) in offers.iter().enumerate() {
        let payment =
            share(budget, score, if place <= whole { most(budget + cost).1 } else { best + score });
        match payment {
            _ if policy.reserve && payment < cost => awards[client].outcome = Outcome::BelowReserve,
            // Nothing is served unpaid.
            0 => awards[client].outcome = Outcome::TooSmall,
            _ => awards[client].payment = payment as i64,
        }
    }
}

/// Pays the offers that were chosen. A stranger's record may have chosen more than the budget holds.
pub(super) fn buy(policy: &Policy, terms: &[Terms], awards: &mut [Award]) {
    offer(policy, terms, awards);
    let mut left = policy.budget;
    for (award, terms) in
        awards.iter_mut().zip(terms).filter(|(own, _)| own.outcome == Outcome::Paid)
    {
        match terms.choice {
            Choice::Wanted if terms.cost <= left => {
                (award.selected, left) = (true, left - terms.cost)
            }
            Choice::AddsNothing => (award.outcome, award.payment) = (Outcome::AddsNothing, 0),
            _ => (award.outcome, award.payment) = (Outcome::OverBudget, 0),
        }
    }
}

/// Rounds down, so that the shares never pass the limit and equal scores get equal pay.
pub(super) fn share(limit: i128, score: i128, scores: i128) -> i128 {
    score.min(limit * score / scores)
}
