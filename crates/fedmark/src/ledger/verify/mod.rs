//! Checking a ledger's folder without trusting whoever wrote it.

mod entries;
mod lists;
mod replay;

use std::path::Path;

use entries::Log;
use replay::replay;
use serde::Serialize;

use super::CHECKPOINT_FILE;
use crate::log::{Checkpoint, Store};
use crate::market::Market;
use crate::protocol::Amendment;
use crate::types::{Error, Fault, FaultKind, Money, PublicKey, Result, fault};

/// What a verifier brings from outside the folder.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Evidence<'a> {
    /// One of the operator's keys. Without it, anyone could have written the ledger.
    pub key: Option<PublicKey>,
    /// Earlier checkpoints. Without one, the operator could have rewritten it.
    pub checkpoints: Vec<Checkpoint>,
    /// The files from which a local round was played, to replay its utilities.
    pub market: Option<&'a Market>,
    /// Which round that was; by default the latest local one.
    pub round: Option<usize>,
}

/// What [`verify`] found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// Whether there is no fault.
    pub ok: bool,
    /// Each broken rule, causes before their effects.
    pub faults: Vec<Fault>,
    /// How many entries the ledger has.
    pub entries: usize,
    /// The key that signs it.
    pub operator: Option<PublicKey>,
    /// Its rounds, as far as they are sound.
    pub rounds: Vec<Summary>,
}

/// One round of a [`Verification`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Its number, from 1.
    pub round: usize,
    /// Whether the operator played every role.
    pub local: bool,
    /// How many sellers submitted.
    pub sellers: usize,
    /// The sum of its payments before corrections, once it is settled.
    pub paid: Option<Money>,
    /// The sum of its corrections.
    pub corrected: Money,
    /// How far its payments and corrections together pass its budget. That much is owed on top.
    pub beyond_budget: Money,
    /// Whether the operator has voided it.
    pub void: bool,
    /// The operator's credits, debits and voiding, with their reasons.
    pub amendments: Vec<Amendment>,
    /// How many disputes were raised.
    pub disputes: usize,
    /// Those with no final verdict yet.
    pub open_disputes: usize,
    /// How many artifacts stayed with their sellers, so that a replay rests on their certificates.
    pub certificates: usize,
    /// How many means were published.
    pub releases: usize,
    /// Whether its utilities were computed again from the artifacts, and agree.
    pub replayed: bool,
    /// Whether it was valued under other rules than this program's, which therefore cannot replay it.
    pub other_rules: bool,
}

/// Checks the ledger in `folder`: its hashes, signatures and commitments, every payment from its
/// terms, and the lists of payments beside it. Where a round's artifacts are at hand, in `evidence`
/// or in the operator's `private` folder, its utilities are replayed too.
///
/// A ledger with faults is not an error; one that cannot be read is.
pub fn verify(folder: impl AsRef<Path>, evidence: &Evidence) -> Result<Verification> {
    let folder = folder.as_ref();
    // Read first, so that it is no newer than the entries.
    let beside = Some(folder.join(CHECKPOINT_FILE)).filter(|path| path.exists());
    let beside = beside.map(Checkpoint::read);
    let store = Store::open(folder, false)?;
    store.file.execute("BEGIN")?;
    let mut log = Log::read(&store)?;
    store.file.execute("COMMIT")?;
    let mut faults = std::mem::take(&mut log.faults);

    let keys = &log.state.operators;
    let stranger = evidence.key.filter(|key| !keys.is_empty() && !keys.contains(key));
    faults.extend(stranger.map(|key| fault!(Forged, "the ledger is not signed by the key {key}")));
    if faults.is_empty() {
        let kept = evidence.checkpoints.iter();
        faults.extend(kept.filter_map(|c| log.require_extends(c, "your checkpoint").err()));
        faults.extend(match beside {
            Some(Ok(checkpoint)) => log.require_extends(&checkpoint, CHECKPOINT_FILE).err(),
            Some(Err(error)) => Some(FaultKind::Changed.because(error)),
            None => None,
        });
        faults.extend(lists::check(folder, &log.state));
    }

    let local = log.state.rounds.iter().rfind(|session| session.card.local);
    let played = evidence.round.or(local.map(|session| session.card.round));
    if evidence.market.is_some() && faults.is_empty() {
        log.state.settled_round(played)?;
    }
    let mut rounds = Vec::new();
    for session in &log.state.rounds {
        let is_played = played.unwrap_or(log.state.rounds.len()) == session.card.round;
        let found = match replay(folder, session, evidence.market.filter(|_| is_played)) {
            Ok(found) => found,
            Err(Error::Refused(fault)) => Some(vec![fault]),
            Err(error) if error.is_input() => Some(vec![FaultKind::Changed.because(error)]),
            Err(error) => return Err(error),
        };
        let replayed = found.as_ref().is_some_and(Vec::is_empty);
        faults.extend(found.into_iter().flatten().map(|Fault { kind, message }| {
            kind.because(format!("replay of round {}: {message}", session.card.round))
        }));
        let cases = session.settled.iter().flat_map(|settled| settled.disputes.cases.values());
        let [corrected, beyond_budget] = session.corrected();
        rounds.push(Summary {
            round: session.card.round,
            local: session.card.local,
            sellers: session.members.len(),
            paid: session.settled.as_ref().map(|settled| settled.settlement.paid),
            corrected,
            beyond_budget,
            void: session.is_void(),
            amendments: session.amendments.values().cloned().collect(),
            other_rules: session.card.require_valuable().is_err(),
            disputes: cases.clone().count(),
            open_disputes: cases.filter(|case| case.is_open()).count(),
            certificates: session.privacy.answers.len(),
            releases: session.privacy.releases.len(),
            replayed,
        });
    }
    let (entries, operator) = (log.tree.len(), log.state.operator());
    Ok(Verification { ok: faults.is_empty(), faults, entries, operator, rounds })
}
