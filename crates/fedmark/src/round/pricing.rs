//! The settings that shape prices, as they are written and as they are checked and signed.

use files::{Decimal, Settings};
use serde::{Deserialize, Serialize};
use shapley::top_k::MAX_K;

use super::Outside;
use super::payment::{MILLION, Mode, ONE, Policy, Tolerance, Weights};
use crate::grading::Grading;
use crate::money::Currency;
use crate::pipeline::Recipe;

/// The keys of these tables that hold money, for [`Settings::keep_as_typed`].
pub(crate) const AMOUNT_KEYS: [&str; 3] =
    ["payment.utility_price", "payment.term_price", "payment.cost_floor"];

/// Checked settings. They hold no path, so their JSON is the same everywhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pricing {
    pub(crate) currency: Currency,
    pub(crate) top_k: usize,
    pub(crate) value: Valuing,
    pub(crate) payment: Policy,
    pub(crate) risk: Screening,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pipeline: Option<Box<Recipe>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) outside: Option<Outside>,
}

impl Pricing {
    /// How far a replay may be from the recorded terms. A model's arithmetic differs in its last bits
    /// between processors, which can turn an answer that was nearly a tie.
    pub(crate) fn tolerance(&self) -> Tolerance {
        let has_model = |recipe: &Recipe| recipe.has_reader() || recipe.embedder.is_some();
        match self.pipeline.as_deref().is_some_and(has_model) || self.has_command() {
            true => Tolerance { utility: ONE as u64 / 1000, share: MILLION as u64 / 100 },
            false => Tolerance { utility: 1000, share: 1 },
        }
    }

    pub(crate) fn is_royalty(&self) -> bool {
        self.payment.mode == Mode::Royalty
    }

    /// Whether the utility is a command's.
    pub(crate) fn has_command(&self) -> bool {
        matches!(self.outside, Some(Outside::Command { .. }))
    }

    pub(crate) fn grading(&self) -> Option<&Grading> {
        if let Some(Outside::Answers(grading)) = &self.outside { Some(grading) } else { None }
    }

    /// Whether passages keep their letter case, for a reader.
    pub(crate) fn keeps_case(&self) -> bool {
        self.grading().is_some() || self.pipeline.as_ref().is_some_and(|recipe| recipe.has_reader())
    }
}

/// `[value]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Valuing {
    /// Who plays. With `[answers]`, the default is `"clients"`.
    pub(crate) players: Players,
    /// What the payment's σ measures.
    pub(crate) uncertainty: Uncertainty,
}

/// Who plays the game whose values are paid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Players {
    /// A client's value is the sum over its passages, which no split into several clients changes.
    #[default]
    Passages,
    /// As in the FedMark-FM paper.
    Clients,
}

/// What the payment's σ measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Uncertainty {
    /// The error of the value on the contract's queries, which is 0 for the closed form.
    #[default]
    Estimate,
    /// The error of taking those queries as a sample of the ones to come.
    Queries,
}

/// `[risk]`, with shares in millionths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Screening {
    /// The similarity from which a passage is a near-copy.
    pub(crate) similarity: i64,
    /// The share of a client's passages that may repeat others', beyond the market's usual overlap.
    pub(crate) overlap: i64,
    pub(crate) instructions: bool,
    pub(crate) contradictions: bool,
    /// Clients that the operator knows to act together.
    pub(crate) rings: Vec<Vec<String>>,
    /// Clients whose flags an auditor has overturned.
    pub(crate) cleared: Vec<String>,
}

/// `[payment]` as written.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WrittenPayment {
    /// How the budget is spent.
    mode: Mode,
    /// `price`, as money. By default the budget over the sum of the sellers' positive values.
    #[cfg_attr(test, schemars(with = "Option<f64>"))]
    utility_price: Option<Decimal>,
    /// `unit`, as money. By default each seller's own worth.
    #[cfg_attr(test, schemars(with = "Option<f64>"))]
    term_price: Option<Decimal>,
    /// λ. By default the paper's 0.75, and 0 for royalties.
    #[cfg_attr(test, schemars(with = "Option<f64>"))]
    uncertainty_weight: Option<Decimal>,
    /// β. By default the paper's 0.28, and 0 for royalties.
    #[cfg_attr(test, schemars(with = "Option<f64>"))]
    cost_weight: Option<Decimal>,
    /// γ. By default the paper's 0.2, and 0 for royalties.
    #[cfg_attr(test, schemars(with = "Option<f64>"))]
    privacy_weight: Option<Decimal>,
    /// η. By default the paper's 0.75, and 0 for royalties.
    #[cfg_attr(test, schemars(with = "Option<f64>"))]
    risk_weight: Option<Decimal>,
    /// ρ. By default the paper's 0.25, and 0 for royalties.
    #[cfg_attr(test, schemars(with = "Option<f64>"))]
    scarcity_weight: Option<Decimal>,
    /// The ε at which the privacy term is full. By default 8.
    #[cfg_attr(test, schemars(with = "Option<f64>"))]
    privacy_scale: Option<Decimal>,
    /// The least that a seller's cost is taken to be. By default 0.
    #[cfg_attr(test, schemars(with = "Option<f64>"))]
    cost_floor: Option<Decimal>,
    /// The most that a ring is paid, as a share of the budget. By default 0.1.
    #[cfg_attr(test, schemars(with = "Option<f64>"))]
    ring_cap: Option<Decimal>,
    /// Leaves a seller out rather than pay it less than its cost.
    reserve: bool,
}

impl WrittenPayment {
    /// Royalties follow value alone unless a weight is set, and have no use for what buying needs.
    fn usual_weights(&self, settings: &Settings) -> files::Result<Weights> {
        if self.mode == Mode::Purchase {
            return Ok(Weights::PAPER);
        }
        let unused = [
            ("utility_price", self.utility_price.is_some()),
            ("term_price", self.term_price.is_some()),
            ("cost_weight", self.cost_weight.is_some()),
            ("cost_floor", self.cost_floor.is_some()),
            ("reserve", self.reserve),
        ];
        let message = "royalties share out the whole pool whatever things cost; remove this";
        match unused.iter().find(|(_, is_given)| *is_given) {
            Some((key, _)) => Err(settings.error(&format!("payment.{key}"), message)),
            None => Ok(Weights { uncertainty: 0, cost: 0, privacy: 0, risk: 0, scarcity: 0 }),
        }
    }
}

/// `[risk]` as written.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WrittenRisk {
    /// The similarity from which a passage is a near-copy, from 0.5 to 1. By default 0.65.
    #[cfg_attr(test, schemars(with = "Option<f64>"))]
    similarity: Option<Decimal>,
    /// How far from the market's usual share of copies towards 1 a seller's may go unflagged. By
    /// default 0.5.
    #[cfg_attr(test, schemars(with = "Option<f64>"))]
    overlap: Option<Decimal>,
    /// Whether passages are searched for text that addresses the model. By default they are.
    instructions: Option<bool>,
    /// Whether passages are searched for negations of others'. By default they are.
    contradictions: Option<bool>,
    /// Lists of clients that the operator knows to act together.
    rings: Vec<Vec<String>>,
    /// Clients whose flags are overturned.
    cleared: Vec<String>,
}

/// The parts of a market's file that shape prices.
pub(crate) struct WrittenPricing {
    pub(crate) budget: Decimal,
    pub(crate) currency: Option<String>,
    pub(crate) top_k: usize,
    pub(crate) value: Valuing,
    pub(crate) payment: WrittenPayment,
    pub(crate) risk: WrittenRisk,
}

impl WrittenPricing {
    /// Fills in the defaults. `settings` places each error.
    pub(crate) fn check(self, settings: &Settings) -> files::Result<Pricing> {
        let Self { budget, currency, top_k, value, payment, risk } = self;
        let currency = Currency::new(currency.as_deref().unwrap_or("EUR"));
        if currency.code.is_empty() || !currency.code.chars().all(char::is_alphanumeric) {
            return Err(settings.error("currency", "write a code such as \"EUR\""));
        }
        if !(1..=MAX_K).contains(&top_k) {
            return Err(settings.error("task.top_k", format!("choose from 1 to {MAX_K}")));
        }

        let money = |key, amount| currency.minor_units(amount).map_err(|m| settings.error(key, m));
        let price = |key, amount: Option<Decimal>| amount.map(|a| money(key, a)).transpose();
        let number = |key, written: Option<Decimal>, default, [least, most]: [i64; 2]| {
            let Some(written) = written else { return Ok(default) };
            millionths(written).filter(|number| (least..=most).contains(number)).ok_or_else(|| {
                let [least, most] = [least, most].map(|end| end as f64 / MILLION as f64);
                settings.error(key, format!("choose from {least} to {most}, to six decimals"))
            })
        };
        let weight = |key, written, default| number(key, written, default, [0, 1000 * MILLION]);
        let (unset, usual) = (payment.usual_weights(settings)?, Policy::DEFAULT);
        let weights = Weights {
            uncertainty: weight(
                "payment.uncertainty_weight",
                payment.uncertainty_weight,
                unset.uncertainty,
            )?,
            cost: weight("payment.cost_weight", payment.cost_weight, unset.cost)?,
            privacy: weight("payment.privacy_weight", payment.privacy_weight, unset.privacy)?,
            risk: weight("payment.risk_weight", payment.risk_weight, unset.risk)?,
            scarcity: weight("payment.scarcity_weight", payment.scarcity_weight, unset.scarcity)?,
        };
        let payment = Policy {
            mode: payment.mode,
            budget: money("budget", budget)?,
            utility_price: price("payment.utility_price", payment.utility_price)?,
            term_price: price("payment.term_price", payment.term_price)?,
            weights,
            privacy_scale: number(
                "payment.privacy_scale",
                payment.privacy_scale,
                usual.privacy_scale,
                [1, 1000 * MILLION],
            )?,
            cost_floor: price("payment.cost_floor", payment.cost_floor)?.unwrap_or(0),
            ring_cap: number("payment.ring_cap", payment.ring_cap, usual.ring_cap, [0, MILLION])?,
            reserve: payment.reserve,
        };
        let risk = Screening {
            // Below one half, the hashing would miss too many of the pairs that qualify.
            similarity: number("risk.similarity", risk.similarity, 650_000, [500_000, MILLION])?,
            overlap: number("risk.overlap", risk.overlap, 500_000, [0, MILLION])?,
            instructions: risk.instructions.unwrap_or(true),
            contradictions: risk.contradictions.unwrap_or(true),
            rings: risk.rings,
            cleared: risk.cleared,
        };
        Ok(Pricing { currency, top_k, value, payment, risk, pipeline: None, outside: None })
    }
}

/// A weight, a share or an ε in millionths, unless it is negative or has more than six decimals.
pub(crate) fn millionths(number: Decimal) -> Option<i64> {
    number.scaled(6).and_then(|scaled| i64::try_from(scaled).ok()).filter(|&scaled| scaled >= 0)
}
