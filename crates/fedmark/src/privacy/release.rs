//! Publishing a mean over a round's sellers: clip each row, round it to whole steps, add discrete
//! noise to the sum, and record the result with its spend before anyone sees it.

use std::fmt;
use std::str::FromStr;

use files::Decimal;
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use super::accountant::{Accountant, Charge, MILLION, Mechanism, STEPS, Spend};
use super::attest::{Attestation, Claim, Signer};
use super::{noise, terms};
use crate::error::Result;
use crate::ledger::canonical::Digest;
use crate::ledger::keys::Signed;
use crate::ledger::{Fault, FaultKind, Ledger, SecretKey, require};
use crate::money::Money;
use crate::protocol::entry::Event;
use crate::protocol::session::Session;
use crate::protocol::state::State;
use crate::settlement::{Settlement, Statement};

/// Honest noise passes this many times its scale less than once in 10²⁷ releases.
const MAX_SCALES: f64 = 64.0;

/// A mean over the statements of a round's sellers, as they were settled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Function {
    /// Of their declared costs.
    MeanCost,
    /// Of their payments.
    MeanPayment,
    /// Of their values.
    MeanValue,
    /// Of 1 for each that is paid.
    SharePaid,
    /// Of 1 for each that is flagged.
    ShareFlagged,
}

impl Function {
    pub(super) const ALL: [Self; 5] =
        [Self::MeanCost, Self::MeanPayment, Self::MeanValue, Self::SharePaid, Self::ShareFlagged];

    fn row(self, statement: &Statement) -> f64 {
        match self {
            Self::MeanCost => amount(statement.cost),
            Self::MeanPayment => amount(statement.payment),
            Self::MeanValue => statement.value,
            Self::SharePaid => (statement.payment.minor_units() > 0).into(),
            Self::ShareFlagged => (!statement.flags.is_empty()).into(),
        }
    }

    /// Four times an even share of all there is. It must not depend on any row.
    fn default_clip(self, settlement: &Settlement, n: usize) -> f64 {
        let share = (4.0 / n as f64).min(1.0);
        match self {
            Self::MeanCost | Self::MeanPayment => share * amount(settlement.budget).max(1.0),
            Self::MeanValue => share,
            Self::SharePaid | Self::ShareFlagged => 1.0,
        }
    }
}

fn amount(money: Money) -> f64 {
    number(&money)
}

fn number(decimal: &impl ToString) -> f64 {
    decimal.to_string().parse().expect("it prints as a decimal number")
}

/// The same word as in JSON.
impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Function {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.into_deserializer())
    }
}

/// What to [release](Ledger::release).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// Which mean.
    pub function: Function,
    /// By default the latest that is settled.
    pub round: Option<usize>,
    /// What to spend; by default 0.5.
    pub epsilon: Option<Decimal>,
    /// The most that one seller's row counts for. Choose it without looking at the rows.
    pub clip: Option<Decimal>,
    /// Add no noise, if the card allows that.
    pub exact: bool,
}

impl Request {
    /// One with every default.
    pub fn new(function: Function) -> Self {
        Self { function, round: None, epsilon: None, clip: None, exact: false }
    }
}

/// A published mean. Amounts of money are in the card's currency.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Release {
    /// The round's number, from 1.
    pub round: usize,
    /// Which mean it is.
    pub function: Function,
    /// The mean with its noise, brought back into the range from 0 to `clip`.
    pub value: f64,
    /// How many sellers it is over.
    pub n: usize,
    /// Each row counts as at least 0, and at most this.
    pub clip: f64,
    /// The most by which one row can move the mean.
    pub sensitivity: f64,
    /// None if there is no noise.
    pub mechanism: Option<Mechanism>,
    /// The noise on the mean: Laplace's b, or Gauss's σ.
    pub scale: f64,
    /// What this release cost; none if it has no noise.
    pub spend: Option<Spend>,
    /// What the round's releases have cost so far; none once one of them has had no noise.
    pub total: Option<Spend>,
}

/// A release, with the evidence that the operator's software signer gave for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Attested {
    /// What was published.
    pub release: Release,
    evidence: Signed<Attestation>,
}

impl fmt::Display for Attested {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Release { round, function, value, n, clip, mechanism, scale, spend, total, .. } =
            &self.release;
        writeln!(
            f,
            "Round {round}: {function} is {value:.4}, over {n} sellers clipped to {clip:.4}."
        )?;
        match mechanism.zip(*spend) {
            Some((noise, Spend { epsilon, .. })) => {
                write!(f, "It has {noise} noise of scale {scale:.4}, for ε = {epsilon}. ")?;
            }
            None => write!(f, "It has no noise. ")?,
        }
        match total {
            Some(Spend { epsilon, delta, .. }) => {
                writeln!(f, "The round has spent ε = {epsilon}, δ = {delta}.")?;
            }
            None => writeln!(f, "The round's releases guarantee no privacy.")?,
        }
        write!(f, "Its evidence is signed by software, and is not attested by hardware.")
    }
}

/// All of a release that follows from the ledger: everything but its noise.
struct Draft {
    /// With the true mean as its value.
    release: Release,
    steps: Vec<u64>,
    charge: Option<Charge>,
    /// After this release.
    accountant: Accountant,
}

impl Draft {
    fn mean(&self, noise: i128) -> f64 {
        let most = self.steps.len() as u64 * STEPS;
        let sum = (i128::from(self.steps.iter().sum::<u64>()) + noise).clamp(0, most.into());
        sum as f64 / most as f64 * self.release.clip
    }

    /// The operating system draws it, never the round's seed.
    fn noise(&self) -> i128 {
        let random = &mut UnwrapErr(SysRng);
        match self.release.mechanism.zip(self.charge) {
            Some((Mechanism::Laplace, charge)) => noise::laplace(random, charge.scale),
            Some((Mechanism::Gaussian, charge)) => noise::gaussian(random, charge.scale),
            None => 0,
        }
    }
}

impl Session {
    /// Applies the card's policy to a release at `epsilon`, or without one to an exact release.
    fn draft(
        &self,
        function: Function,
        clip: Option<f64>,
        epsilon: Option<u64>,
    ) -> Result<Draft, Fault> {
        let (settlement, policy) = (&self.settled()?.settlement, &self.card.privacy.release);
        policy.allow(function)?;
        let sellers = settlement.clients.iter().filter(|s| !self.card.public.contains(&s.id));
        let (n, round) = (sellers.clone().count(), self.card.round);
        require!(n > 0, Unknown, "round {round} had no seller, so it has no mean");
        let clip = clip.unwrap_or(function.default_clip(settlement, n));
        require!((1e-12..=1e15).contains(&clip), Invalid, "choose a clip from 1e-12 to 1e15");
        let is_share = matches!(function, Function::SharePaid | Function::ShareFlagged);
        require!(!is_share || clip == 1.0, Invalid, "a share takes no clip");

        let mut accountant = self.privacy.accountant;
        let charge = epsilon.map(|epsilon| accountant.charge(policy, epsilon)).transpose()?;
        if charge.is_none() {
            require!(policy.exact, Invalid, "the round's card allows no release without noise");
            accountant.forgo();
        }
        let sensitivity = clip / n as f64;
        let release = Release {
            round,
            function,
            value: 0.0,
            n,
            clip,
            sensitivity,
            mechanism: charge.map(|_| policy.mechanism),
            scale: charge.map_or(0.0, |charge| charge.scale as f64 / STEPS as f64 * sensitivity),
            spend: charge.map(|charge| charge.spend),
            total: accountant.total(policy),
        };
        let step = |row: f64| ((row / clip).clamp(0.0, 1.0) * STEPS as f64).round() as u64;
        let steps = sellers.map(|statement| step(function.row(statement))).collect();
        let mut draft = Draft { release, steps, charge, accountant };
        draft.release.value = draft.mean(0);
        Ok(draft)
    }

    /// Each commitment holds a seller's secret salt. Without them, the input's hash would let a
    /// reader test guesses at the rows.
    fn claim(&self, draft: &Draft, release: &Release) -> Claim {
        let commitments: Vec<Digest> = self.manifests.iter().map(|m| m.commitment).collect();
        Claim {
            policy_hash: Digest::of("policy", &self.card.privacy),
            input_hash: Digest::of("rows", &(commitments, &draft.steps)),
            output_hash: Digest::of("release", release),
            nonce: Digest::of("nonce", &(self.id, self.privacy.releases.len())),
            spent: release.total,
        }
    }
}

impl State {
    /// The rule for a release's entry.
    pub(crate) fn release(&mut self, attested: Attested, index: usize) -> Result<(), Fault> {
        let Attested { release, evidence } = &attested;
        self.require_operator(evidence.key)?;
        let session = self.round(Some(release.round))?;
        let epsilon = release.spend.map(|spend| (spend.epsilon * MILLION as f64).round() as u64);
        let draft = session.draft(release.function, Some(release.clip), epsilon)?;
        let Release { value: truth, scale, .. } = draft.release;
        let is_due = *release == Release { value: release.value, ..draft.release.clone() };
        require!(is_due, Invalid, "its noise or its spend is not what the card's policy gives");
        let is_near = (release.value - truth).abs() <= MAX_SCALES * scale;
        require!(is_near, Invalid, "its value is further from the true mean than noise can be");
        evidence.require_claim(&session.claim(&draft, release))?;

        let book = &mut self.rounds[release.round - 1].privacy;
        book.accountant = draft.accountant;
        book.releases.push((index, attested));
        Ok(())
    }
}

impl Ledger {
    /// Publishes a mean under the policy on its round's card, and signs it with the operator's `key`.
    /// The result is given only once the ledger holds its spend, and one that would overspend is
    /// refused.
    pub fn release(&mut self, key: &SecretKey, request: &Request) -> Result<Attested> {
        let epsilon =
            request.epsilon.map_or(Some(MILLION / 2), terms::epsilon).ok_or_else(|| {
                FaultKind::Invalid.because("choose an ε from 0.001 to 1000, to six decimals")
            })?;
        let (clip, signer) = (request.clip.as_ref().map(number), Signer::new(key)?);
        let attested = self.append(key, |batch| {
            let session = batch.state().settled_round(request.round)?;
            let draft =
                session.draft(request.function, clip, (!request.exact).then_some(epsilon))?;
            let release = Release { value: draft.mean(draft.noise()), ..draft.release.clone() };
            let evidence = signer.attest(session.claim(&draft, &release));
            let attested = Attested { release, evidence };
            batch.push(Event::Release(Box::new(attested.clone()))).map(|_| attested)
        })?;
        self.publish_head().map(|()| attested)
    }

    /// The releases about a round, by default the latest that is settled.
    pub fn releases(&self, round: Option<usize>) -> Result<Vec<Attested>> {
        let releases = self.state().settled_round(round)?.privacy.releases.iter();
        Ok(releases.map(|(_, attested)| attested.clone()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Market;

    /// An operator signs whatever it likes, so the rules must stand on their own.
    #[test]
    fn a_release_that_the_operator_made_up_is_refused_though_it_is_signed() {
        let (folder, key) = (tempfile::tempdir().unwrap(), SecretKey::generate());
        let market = Market::sample(&["privacy.release.max_epsilon=1000"]).unwrap();
        market.play(&folder, 1, Some(&key)).unwrap();
        let (mut ledger, signer) = (Ledger::open(&folder).unwrap(), Signer::new(&key).unwrap());
        let mut offer = |edit: fn(&mut Release)| {
            let result = ledger.append(&key, |batch| {
                let session = batch.state().round(None)?;
                let draft = session.draft(Function::SharePaid, None, Some(100 * MILLION))?;
                let mut release = draft.release.clone();
                edit(&mut release);
                let evidence = signer.attest(session.claim(&draft, &release));
                batch.push(Event::Release(Box::new(Attested { release, evidence })))
            });
            result.map_or_else(|error| error.to_string(), |_| "taken".to_owned())
        };
        assert_eq!(offer(|_| {}), "taken");
        assert!(offer(|release| release.total = release.spend).contains("spend"));
        assert!(offer(|release| release.scale /= 2.0).contains("noise"));
        assert!(offer(|release| release.value += 0.2).contains("true mean"));
        assert!(offer(|release| release.spend = None).contains("without noise"));
        assert!(offer(|r| r.spend.as_mut().unwrap().epsilon = 901.0).contains("overspend"));
    }

    #[test]
    fn the_noise_on_a_mean_has_the_scale_that_is_recorded() {
        for (mechanism, variance) in [("laplace", 2.0), ("gaussian", 1.0)] {
            let (folder, mechanism) =
                (tempfile::tempdir().unwrap(), format!("privacy.release.mechanism={mechanism}"));
            let market = Market::sample(&["privacy.release.max_epsilon=100", &mechanism]).unwrap();
            market.play(&folder, 1, None).unwrap();
            let ledger = Ledger::open(&folder).unwrap();
            let session = ledger.state().round(None).unwrap();
            let draft = session.draft(Function::SharePaid, None, Some(100 * MILLION)).unwrap();
            let Release { value, scale, .. } = draft.release;
            let squares =
                (0..10_000).map(|_| ((draft.mean(draft.noise()) - value) / scale).powi(2));
            // This noise cannot be seeded, so the tolerance is nine standard errors or more.
            assert!((squares.sum::<f64>() / 10_000.0 / variance - 1.0).abs() < 0.2);
        }
    }
}
