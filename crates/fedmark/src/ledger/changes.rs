//! Why a seller's payment differs from an earlier round's.
//!
//! Its worth is value × price. The change in value is taken at the old price, and the change in price
//! on the new value, so the causes sum to the whole change.

use std::collections::BTreeMap;

use super::Period;

/// The causes that moved any money, each with its amount in minor units.
pub(super) fn causes(before: &Period, now: &Period) -> Vec<(&'static str, i64)> {
    let [old, new] = [before, now].map(|period| &period.account.statement);
    let [old_round, new_round] = [before, now].map(|period| &period.account.settlement);
    let price = old_round.utility_price.minor_units() as f64;
    let [old_pool, new_pool] = [old_round, new_round].map(|of| of.budget.minor_units() as f64);
    let follows_pool = new_round.contract.payment.utility_price.is_none() && old_pool > 0.0;
    let growth = if follows_pool { new_pool / old_pool - 1.0 } else { 0.0 };

    let mix = mix(before, now);
    let steps = [mix * price, (new.value - old.value - mix) * price, new.value * price * growth];
    let [mix, own, pool] = steps.map(|amount| amount.round() as i64);
    let change = |old: i64, new: i64| new.saturating_sub(old);
    let worth = change(old.worth.minor_units(), new.worth.minor_units());
    let payment = change(old.payment.minor_units(), new.payment.minor_units());
    let market = [mix, own, pool].into_iter().fold(worth, i64::saturating_sub);
    let mut causes = vec![
        ("The queries moved to other topics", mix),
        ("Your part in the answers changed", own),
        ("The budget changed", pool),
        ("What the other sellers contributed changed, and rounding", market),
        ("Minimums, deductions and fitting the budget", change(worth, payment)),
    ];
    causes.retain(|&(_, amount)| amount != 0);
    causes
}

/// The change in value had the seller done as well as before in each slice, at the slices' new sizes.
fn mix(before: &Period, now: &Period) -> f64 {
    let [old, new] = [before, now].map(Period::shares);
    let moved = |(name, value): &(String, f64)| {
        let old = old.get(&**name).filter(|_| !new.is_empty())?;
        Some(value * (new.get(&**name).unwrap_or(&0.0) / old - 1.0))
    };
    before.earnings.slices.iter().filter_map(moved).sum()
}

impl Period {
    /// Each named slice's share of the queries.
    pub(super) fn shares(&self) -> BTreeMap<&str, f64> {
        let round = &self.account.settlement;
        let counted = |queries: usize| queries as f64 / round.quality.queries.used as f64;
        let slices = round.slices.iter();
        slices.map(|slice| (&*slice.name, slice.weight.unwrap_or(counted(slice.queries)))).collect()
    }
}
