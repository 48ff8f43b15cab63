//! `[payment]` and `[risk]` as they are written, and their checks.

use files::{Decimal, Result, Settings};
use serde::Deserialize;

use super::Screening;
use crate::payment::{MILLION, Mode, Policy, Weights, from_millionths};
use crate::types::Currency;

/// `[payment]` as written.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WrittenPayment {
    /// How the budget is spent.
    mode: Mode,
    /// The rule's `price`: money per unit of utility. By default, the budget divided by the sum of
    /// the positive values, after adding back what sellers of negative value take from that sum.
    utility_price: Option<Decimal>,
    /// The rule's `unit`: money per unit of privacy, risk or scarcity. By default, each seller's
    /// own worth.
    term_price: Option<Decimal>,
    /// The weight λ of a value's error. By default 0.75.
    uncertainty_weight: Option<Decimal>,
    /// The weight β of the declared cost. By default 0.28.
    cost_weight: Option<Decimal>,
    /// The weight γ of the privacy penalty. By default 0.2.
    privacy_weight: Option<Decimal>,
    /// The weight η of the risk penalty. By default 0.75.
    risk_weight: Option<Decimal>,
    /// The weight ρ of the scarcity bonus. By default 0.25.
    scarcity_weight: Option<Decimal>,
    /// The ε that incurs the full privacy penalty. By default 8.
    privacy_scale: Option<Decimal>,
    /// A lower declared cost is raised to this amount. By default 0.
    cost_floor: Option<Decimal>,
    /// The largest share of the budget for a group in `risk.rings`. By default 0.1.
    ring_cap: Option<Decimal>,
    /// Drops a seller rather than paying less than its cost. On by default.
    reserve: Option<bool>,
}

impl WrittenPayment {
    /// Fills in the defaults. `settings` places each error.
    pub(crate) fn check(
        self,
        settings: &Settings,
        unit: &Currency,
        budget: Decimal,
    ) -> Result<Policy> {
        let (rule, usual) = (self.mode.rule(), Policy::DEFAULT);
        for (key, is_given) in [
            ("payment.utility_price", self.utility_price.is_some()),
            ("payment.term_price", self.term_price.is_some()),
            ("payment.cost_weight", self.cost_weight.is_some()),
            ("payment.cost_floor", self.cost_floor.is_some()),
            ("payment.reserve", self.reserve == Some(true)),
        ] {
            let message = "royalties share out the whole budget regardless of costs; remove this";
            settings.require(!(is_given && rule.serves_all), key, message)?;
        }
        let money = |key, amount| unit.minor_units(amount).map_err(|why| settings.error(key, why));
        let price = |key, amount: Option<Decimal>| amount.map(|a| money(key, a)).transpose();
        let share = |key, written, usual, ends| {
            number(written, usual, ends)
                .map_err(|why| settings.error(&format!("payment.{key}"), why))
        };
        let weight = |name, written, usual| share(name, written, usual, [0, 1000 * MILLION]);
        let Weights { uncertainty, cost, privacy, risk, scarcity } = rule.weights;
        let scales = [1, 1000 * MILLION];
        Ok(Policy {
            weights: Weights {
                uncertainty: weight("uncertainty_weight", self.uncertainty_weight, uncertainty)?,
                cost: weight("cost_weight", self.cost_weight, cost)?,
                privacy: weight("privacy_weight", self.privacy_weight, privacy)?,
                risk: weight("risk_weight", self.risk_weight, risk)?,
                scarcity: weight("scarcity_weight", self.scarcity_weight, scarcity)?,
            },
            mode: self.mode,
            version: usual.version,
            budget: money("budget", budget)?,
            utility_price: price("payment.utility_price", self.utility_price)?,
            term_price: price("payment.term_price", self.term_price)?,
            privacy_scale: share("privacy_scale", self.privacy_scale, usual.privacy_scale, scales)?,
            cost_floor: price("payment.cost_floor", self.cost_floor)?.unwrap_or(0),
            ring_cap: share("ring_cap", self.ring_cap, usual.ring_cap, [0, MILLION])?,
            reserve: self.reserve.unwrap_or(!rule.serves_all),
        })
    }
}

/// `[risk]` as written.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WrittenRisk {
    /// The similarity at which a passage is a near-copy: 0.5 to 1, by default 0.65.
    similarity: Option<Decimal>,
    /// The share of a seller's passages that may repeat another seller's before it is flagged. By
    /// default 0.5.
    overlap: Option<Decimal>,
    /// Withholds prompt injections and passages that look planted. On by default.
    instructions: Option<bool>,
    /// Also looks for prompt injections with multilingual MiniLM.
    model: bool,
    /// Withholds one of two passages that conflict. On by default.
    contradictions: Option<bool>,
    /// Lists of sellers known to collude.
    rings: Vec<Vec<String>>,
    /// Sellers that are never flagged and have no passage withheld.
    cleared: Vec<String>,
    /// Sellers that own their passages, even if others offer them too.
    originals: Vec<String>,
    /// Sellers that share text with others by agreement.
    syndicated: Vec<String>,
}

impl WrittenRisk {
    pub(crate) fn check(self, settings: &Settings) -> Result<Screening> {
        let Self { similarity, overlap, instructions, contradictions, model, .. } = self;
        let Self { rings, cleared, originals, syndicated, .. } = self;
        // Below one half, the hashing would miss too many of the pairs that qualify.
        let similarity = number(similarity, 650_000, [500_000, MILLION]);
        let similarity = similarity.map_err(|why| settings.error("risk.similarity", why))?;
        let overlap = number(overlap, 500_000, [0, MILLION]);
        let overlap = overlap.map_err(|why| settings.error("risk.overlap", why))?;
        let (instructions, contradictions) =
            (instructions != Some(false), contradictions != Some(false));
        Ok(Screening {
            similarity,
            overlap,
            instructions,
            contradictions,
            model,
            rings,
            cleared,
            originals,
            syndicated,
        })
    }
}

/// A setting in millionths, which must lie between the `ends`.
fn number(written: Option<Decimal>, usual: i64, ends: [i64; 2]) -> Result<i64, String> {
    let ([least, most], number) =
        (ends.map(from_millionths), written.map_or(Some(usual), millionths));
    let number = number.filter(|number| (ends[0]..=ends[1]).contains(number));
    number.ok_or_else(|| format!("choose from {least} to {most}, to six decimals"))
}

/// A weight, a share or an ε in millionths, unless it is negative or has more than six decimals.
pub(crate) fn millionths(number: Decimal) -> Option<i64> {
    number.scaled(6).and_then(|scaled| i64::try_from(scaled).ok()).filter(|&scaled| scaled >= 0)
}
