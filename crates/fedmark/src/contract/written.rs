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
    /// `price`, as money. By default the budget over the sum of the sellers' positive values,
    /// with what sellers of negative value take from that sum added back.
    utility_price: Option<Decimal>,
    /// `unit`, as money. By default each seller's own worth.
    term_price: Option<Decimal>,
    /// λ. By default the paper's 0.75, and 0 for royalties.
    uncertainty_weight: Option<Decimal>,
    /// β. By default the paper's 0.28, and 0 for royalties.
    cost_weight: Option<Decimal>,
    /// γ. By default the paper's 0.2, and 0 for royalties.
    privacy_weight: Option<Decimal>,
    /// η. By default the paper's 0.75, and 0 for royalties.
    risk_weight: Option<Decimal>,
    /// ρ. By default the paper's 0.25, and 0 for royalties.
    scarcity_weight: Option<Decimal>,
    /// The ε at which the privacy term is full. By default 8.
    privacy_scale: Option<Decimal>,
    /// The least that a seller's cost is taken to be. By default 0.
    cost_floor: Option<Decimal>,
    /// The most that a ring is paid, as a share of the budget. By default 0.1.
    ring_cap: Option<Decimal>,
    /// Leaves a seller out rather than pay it less than its cost. By default it does.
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
            let message = "royalties share out the whole pool whatever things cost; remove this";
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
    /// The similarity from which a passage is a near-copy, from 0.5 to 1. By default 0.65.
    similarity: Option<Decimal>,
    /// The share of a seller's passages that may repeat one other seller's with no flag. By default
    /// 0.5.
    overlap: Option<Decimal>,
    /// Whether passages that give the model orders, or look planted, are withheld. By default they are.
    instructions: Option<bool>,
    /// Whether multilingual MiniLM also [looks for orders](screening.md#orders-to-the-model).
    model: bool,
    /// Whether one of two passages that conflict is withheld. By default it is.
    contradictions: Option<bool>,
    /// Lists of clients that the operator knows to act together.
    rings: Vec<Vec<String>>,
    /// Clients that are never flagged, and of whose passages none is withheld.
    cleared: Vec<String>,
    /// Clients that own what they hold, whoever else has it.
    originals: Vec<String>,
    /// Clients that carry others' text, or have theirs carried, by agreement.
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
