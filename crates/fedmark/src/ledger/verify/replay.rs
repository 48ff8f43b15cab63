//! Values a round again from its artifacts, once for each set of terms on which money was paid.
//!
//! A verdict that mends the terms takes no overpayment back, so it does not excuse those before it.

use std::collections::HashMap;
use std::path::Path;

use crate::contract::Contract;
use crate::market::Market;
use crate::protocol::{Materials, Revaluation, Sealed, Session, Valuation, Vault};
use crate::types::{Fault, Result};

/// A fault for each valuation that a replay contradicts, or `None` if nothing can be replayed.
pub(super) fn replay(
    folder: &Path,
    session: &Session,
    market: Option<&Market>,
) -> Result<Option<Vec<Fault>>> {
    let Some(settled) = &session.settled else { return Ok(None) };
    if session.card.require_valuable().is_err() {
        return Ok(None);
    }
    let vault = Vault::of(folder, session.card.round);
    let gathered;
    let materials = match market {
        Some(market) => market.require_played(session).map(|()| &market.materials)?,
        None if session.card.local || !vault.task_path().exists() => return Ok(None),
        None => {
            let sealed = Sealed::read(&vault.task_path())?;
            if !sealed.is_replayable() {
                return Ok(None);
            }
            gathered = Materials::gather(session, sealed, &|hash| vault.payload(hash))?;
            &gathered
        }
    };

    let (mut faults, contract) = (Vec::new(), &session.card.pricing);
    for Valuation { dispute, findings, terms } in &settled.disputes.valuations {
        let replayed = materials.value(session, &settled.disputes.findings[..*findings])?;
        let replayed = Revaluation::of(&replayed.clients);
        if let Err(Fault { kind, message }) = terms.require_replayed(&replayed, contract) {
            let verdict = dispute.map(|dispute| format!("the verdict on dispute {dispute}"));
            let step = verdict.as_deref().unwrap_or("the settlement");
            let overpaid = overpaid(contract, terms, &replayed);
            faults.push(kind.because(format!("{step} overpays {overpaid}: {message}")));
        }
    }
    Ok(Some(faults))
}

/// Who gets more on the `recorded` terms than on the `replayed`, and by how much.
fn overpaid(contract: &Contract, recorded: &Revaluation, replayed: &Revaluation) -> String {
    let Contract { currency, payment: policy, .. } = contract;
    let due = replayed.0.iter().zip(replayed.awards(policy));
    let due: HashMap<&String, i64> = due.map(|((name, _), award)| (name, award.payment)).collect();
    let excess = recorded.0.iter().zip(recorded.awards(policy)).filter_map(|((name, _), award)| {
        let excess = award.payment - due.get(name).copied().unwrap_or(0);
        (excess > 0).then(|| format!("`{name}` by {} {}", currency.money(excess), currency.code))
    });
    let excess = itertools::join(excess, ", ");
    if excess.is_empty() { "nobody".to_owned() } else { excess }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::payment::{ONE, Terms};

    #[test]
    fn those_whom_false_terms_favour_are_named_with_their_excess() {
        let pricing = Market::sample(&[]).unwrap().contract;
        let terms = |values: [(&str, i64); 2]| {
            let terms = |value| Terms { value: value * ONE / 4, ..Terms::default() };
            Revaluation(values.map(|(name, value)| (name.to_owned(), terms(value))).into())
        };
        let (inflated, honest) = (terms([("a", 3), ("b", 1)]), terms([("b", 1), ("a", 1)]));
        assert_eq!(overpaid(&pricing, &inflated, &honest), "`a` by 250.00 EUR");
        assert_eq!(overpaid(&pricing, &honest, &honest), "nobody");
    }
}
