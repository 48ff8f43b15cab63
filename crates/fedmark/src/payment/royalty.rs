//! Royalties: the whole pool, in proportion to the scores, with nobody below its minimum.
//!
//! ```text
//! pay = max(minimum, t · score),  with t such that the payments sum to the pool
//! ```

use std::cmp::Reverse;

use super::{Award, Outcome, Policy, Terms, scores};
use crate::types::MAX_MINOR_UNITS;

/// If nobody has a score, only the minimums are paid.
pub(super) fn pay(policy: &Policy, terms: &[Terms], awards: &mut [Award]) {
    pay_or(policy, terms, awards, 0);
}

/// If nobody has a score, each counts for `otherwise`.
pub(super) fn pay_or(policy: &Policy, terms: &[Terms], awards: &mut [Award], otherwise: i128) {
    // Scored as if the pool were the largest, so that only the payments are rounded.
    let fine = scores(&Policy { budget: MAX_MINOR_UNITS, ..*policy }, terms);
    let sellers = Vec::from_iter((0..terms.len()).filter(|&i| fine[i].outcome != Outcome::Public));
    let weight = |&seller: &usize| match fine[seller].outcome {
        Outcome::Paid => fine[seller].score.min(10 * MAX_MINOR_UNITS).into(),
        _ => 0,
    };
    let minimums: Vec<i128> = sellers.iter().map(|&seller| terms[seller].minimum.into()).collect();
    let mut weights: Vec<i128> = sellers.iter().map(weight).collect();
    if weights.iter().all(|&weight| weight == 0) {
        weights.fill(otherwise);
    }
    let shares = share(policy.budget.into(), weights, &minimums);
    for (seller, (payment, is_floored)) in sellers.into_iter().zip(shares) {
        (awards[seller].selected, awards[seller].payment) = (true, payment as i64);
        awards[seller].outcome = match fine[seller].outcome {
            _ if is_floored => Outcome::Minimum,
            _ if payment > 0 => Outcome::Paid,
            Outcome::Paid => Outcome::TooSmall,
            other => other,
        };
    }
}

/// Each payment, and whether the minimum set it.
fn share(pool: i128, mut weights: Vec<i128>, minimums: &[i128]) -> Vec<(i128, bool)> {
    if minimums.iter().sum::<i128>() > pool {
        // A market is refused before it comes to this, but a stranger's record may not have been.
        return apportion(pool, minimums).into_iter().map(|payment| (payment, true)).collect();
    } else if weights.iter().all(|&weight| weight == 0) {
        return minimums.iter().map(|&least| (least, least > 0)).collect();
    }
    // Raising one seller to its minimum leaves less for the rest, so none is ever lowered again.
    let (mut floored, mut rest) = (vec![false; weights.len()], pool);
    loop {
        let total: i128 = weights.iter().sum();
        let falls_short = |&i: &usize| minimums[i].saturating_mul(total) > rest * weights[i];
        let short = Vec::from_iter((0..weights.len()).filter(|i| !floored[*i] && falls_short(i)));
        if short.is_empty() {
            break;
        }
        for seller in short {
            (floored[seller], weights[seller], rest) = (true, 0, rest - minimums[seller]);
        }
    }
    let shares = apportion(rest, &weights);
    let payment = |seller: usize| if floored[seller] { minimums[seller] } else { shares[seller] };
    (0..weights.len()).map(|seller| (payment(seller), floored[seller])).collect()
}

/// Shares rounded down, with the units left over going to the largest remainders, and among equal
/// ones to the earlier.
fn apportion(pool: i128, weights: &[i128]) -> Vec<i128> {
    let total = weights.iter().sum::<i128>().max(1);
    let mut shares: Vec<i128> = weights.iter().map(|weight| pool * weight / total).collect();
    let mut order: Vec<usize> = (0..weights.len()).collect();
    order.sort_by_key(|&seller| Reverse(pool * weights[seller] % total));
    let left = pool - shares.iter().sum::<i128>();
    order.into_iter().take(left as usize).for_each(|seller| shares[seller] += 1);
    shares
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn minimums_and_odd_cents_agree_with_pools_worked_by_hand() {
        // The third's minimum leaves 70, of which the second's share, 17.5, is below its own.
        assert_eq!(share(100, vec![3, 1, 0], &[0, 20, 30]), [(50, false), (20, true), (30, true)]);
        assert_eq!(share(100, vec![1, 1, 1], &[0; 3]), [(34, false), (33, false), (33, false)]);
        assert_eq!(share(100, vec![0, 0], &[0, 5]), [(0, false), (5, true)]);
        assert_eq!(share(10, vec![1, 1], &[30, 20]), [(6, true), (4, true)]);
    }

    proptest! {
        #[test]
        fn the_pool_is_paid_to_the_cent_at_the_rate_that_bisection_finds(
            sellers in vec((0..1000_i128, prop_oneof![Just(0), 0..500_i128]), 1..12),
            spare in 0..5000_i128,
        ) {
            let (weights, minimums): (Vec<i128>, Vec<i128>) = sellers.iter().copied().unzip();
            prop_assume!(weights.iter().any(|&weight| weight > 0));
            let pool = minimums.iter().sum::<i128>() + spare;
            let paid: Vec<i128> = share(pool, weights, &minimums).iter().map(|(paid, _)| *paid).collect();
            prop_assert_eq!(paid.iter().sum::<i128>(), pool);

            let due = |rate: f64| sellers.iter().map(move |&(w, least)| (rate * w as f64).max(least as f64));
            let [rate, _] = (0..80).fold([0.0, 2e4], |[low, high], _| {
                let middle = (low + high) / 2.0;
                if due(middle).sum::<f64>() <= pool as f64 { [middle, high] } else { [low, middle] }
            });
            for ((&paid, due), least) in paid.iter().zip(due(rate)).zip(minimums) {
                prop_assert!(paid >= least && (paid as f64 - due).abs() < 1.0 + 1e-6);
            }
        }
    }
}
