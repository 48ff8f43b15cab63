//! Screening of the artifacts that are not passages: copies are dropped, as passages' are, and an
//! adapter that is nearly another's is valued after it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Corpus;
use super::payment::MILLION;
use crate::pipeline::{Good, Lot};
use crate::settlement::{Exhibit, Finding, Flag};

/// The cosine between two adapters' changes from which the later is a copy, and a near-copy.
/// Adapters trained apart on one task stay far below both.
const SAME: f64 = 0.999;
const NEAR: f64 = 0.9;

/// What remains, in the order of priority.
#[derive(Default)]
pub(super) struct Screened {
    pub(super) lots: Vec<Lot>,
    /// For each, whether it is valued after the others of its stage.
    pub(super) are_late: Vec<bool>,
    pub(super) findings: Vec<(usize, Finding)>,
}

pub(super) fn screen(corpus: &Corpus) -> Screened {
    let (round, owners) = (corpus.round, &corpus.owners);
    let mut offered: Vec<&Lot> = round.lots.iter().collect();
    offered.sort_by_key(|lot| !round.clients[lot.client].public);
    let (mut screened, mut sellers) = (Screened::default(), HashMap::new());
    let mut worst: BTreeMap<usize, Finding> = BTreeMap::new();
    for lot in offered {
        let (mut kept, mut sources) = (Vec::new(), Vec::new());
        for print in lot.good.fingerprints() {
            let earlier = sellers.get(&print).copied();
            sellers.entry(print).or_insert(lot.client);
            kept.push(earlier.is_none());
            sources.extend(earlier.filter(|&seller: &usize| owners[seller] != owners[lot.client]));
        }
        let mut share = sources.len() as f64 / kept.len() as f64;
        let (mut how, mut is_late) = (format!("{:.0}% of it is the same as", 100.0 * share), false);
        if let Some((cosine, seller)) = likest(lot, &screened.lots).filter(|it| it.0 >= NEAR) {
            (kept[0], is_late) = (cosine < SAME, true);
            if owners[seller] != owners[lot.client] {
                (share, sources) = (cosine.min(1.0), vec![seller]);
                how = format!("its change to the weights has a cosine of {cosine:.3} with");
            }
        }

        let tolerated = round.pricing.risk.overlap as f64 / MILLION as f64;
        if share > tolerated && worst.get(&lot.client).is_none_or(|found| found.risk < share) {
            let reason = format!("{how} what {} committed first", round.clients[sources[0]].id);
            let (file, text) = (lot.name.clone(), lot.good.kind().to_string());
            let exhibits = vec![Exhibit { file, line: 1, text, reason }];
            let summary = "An artifact repeats another seller's.".to_owned();
            worst.insert(
                lot.client,
                Finding { flag: Flag::Duplicate, risk: share, summary, exhibits },
            );
        }
        let is_whole = !kept.contains(&false);
        let good =
            if is_whole { Some(lot.good.clone()) } else { lot.good.only(&kept).map(Arc::new) };
        if let Some(good) = good {
            screened.lots.push(Lot { good, ..lot.clone() });
            screened.are_late.push(is_late);
        }
    }
    screened.findings = worst.into_iter().collect();
    screened
}

/// For an adapter, the highest cosine with an earlier one, and that one's client.
fn likest(lot: &Lot, earlier: &[Lot]) -> Option<(f64, usize)> {
    let cosine = |other: &Lot| match (&*lot.good, &*other.good) {
        (Good::Adapter(a), Good::Adapter(b)) => Some((a.lora.cosine(&b.lora), other.client)),
        _ => None,
    };
    earlier.iter().rev().filter_map(cosine).max_by(|a, b| a.0.total_cmp(&b.0))
}
