//! Publishing a mean over a round's sellers.

use files::Decimal;

use super::Ledger;
use crate::privacy::{Function, PER_EPSILON, spendable};
use crate::protocol::{Attested, Event, Release, Signer, as_float};
use crate::types::{Result, SecretKey, require};

/// What to [release](Ledger::release).
#[derive(Clone, Debug)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
#[non_exhaustive]
pub struct Request {
    /// The statistic to publish
    pub function: Function,
    /// The round's number; by default the latest settled round
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub round: Option<usize>,
    /// The privacy budget ε to spend; by default 0.5
    #[cfg_attr(feature = "cli", arg(long, value_name = "EPSILON"))]
    pub epsilon: Option<Decimal>,
    /// The most that one seller's figure counts for; by default four times an even share
    #[cfg_attr(feature = "cli", arg(long, value_name = "AMOUNT"))]
    pub clip: Option<Decimal>,
    /// Add no noise, if the round's terms allow that
    #[cfg_attr(feature = "cli", arg(long, conflicts_with = "epsilon"))]
    pub exact: bool,
}

impl Request {
    /// One with every default.
    pub fn new(function: Function) -> Self {
        Self { function, round: None, epsilon: None, clip: None, exact: false }
    }
}

impl Ledger {
    /// Publishes a mean under the policy on its round's card, and signs it with the operator's `key`.
    /// The result is given only once the ledger holds its spend, and one that would overspend is
    /// refused.
    pub fn release(&mut self, key: &SecretKey, request: &Request) -> Result<Attested> {
        let epsilon = request.epsilon.map_or(Some(PER_EPSILON / 2), spendable);
        require!(epsilon.is_some(), Invalid, "choose an ε from 0.001 to 1000, to six decimals");
        let (clip, signer) = (request.clip.as_ref().map(as_float), Signer::new(key)?);
        let attested = self.append(key, |batch| {
            let session = batch.state().settled_round(request.round)?;
            let draft =
                session.draft(request.function, clip, epsilon.filter(|_| !request.exact))?;
            let release = Release { value: draft.mean(draft.noise()), ..draft.release.clone() };
            let attested = session.attest(&draft, release, &signer);
            batch.push(Event::Release(Box::new(attested.clone()))).map(|_| attested)
        })?;
        self.publish_head().map(|()| attested)
    }

    /// The releases about a round, by default the latest that is settled.
    pub fn releases(&self, round: Option<usize>) -> Result<Vec<Attested>> {
        let releases = self.state.settled_round(round)?.privacy.releases.iter();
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
                let draft = session.draft(Function::SharePaid, None, Some(100 * PER_EPSILON))?;
                let mut release = draft.release.clone();
                edit(&mut release);
                batch.push(Event::Release(session.attest(&draft, release, &signer).into()))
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
            let folder = tempfile::tempdir().unwrap();
            let mechanism = format!("privacy.release.mechanism={mechanism}");
            let market = Market::sample(&["privacy.release.max_epsilon=100", &mechanism]).unwrap();
            market.play(&folder, 1, None).unwrap();
            let ledger = Ledger::open(&folder).unwrap();
            let session = ledger.state.round(None).unwrap();
            let draft = session.draft(Function::SharePaid, None, Some(100 * PER_EPSILON)).unwrap();
            let Release { value, scale, .. } = draft.release;
            let square = |_| ((draft.mean(draft.noise()) - value) / scale).powi(2);
            // This noise cannot be seeded, so the tolerance is nine standard errors or more.
            assert!(((0..10_000).map(square).sum::<f64>() / 10_000.0 / variance - 1.0).abs() < 0.2);
        }
    }
}
