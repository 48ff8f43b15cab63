//! Screening of the artifacts that are not passages: copies are dropped, as passages' are, and an
//! adapter that is nearly another's is valued after it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::artifact::Artifact;
use crate::payment::from_millionths;
use crate::round::Round;
use crate::settlement::{Exhibit, Finding, Flag};

/// The cosine between two adapters' changes from which the later is a copy, and a near-copy.
/// Adapters trained apart on one task stay far below both.
const SAME: f64 = 0.999;
const NEAR: f64 = 0.9;

/// What remains, in the order of priority.
#[derive(Default)]
pub(crate) struct ScreenedArtifacts {
    pub(crate) kept: Vec<Artifact>,
    /// For each, whether it is valued after the others of its stage.
    pub(crate) are_late: Vec<bool>,
    pub(crate) findings: Vec<(usize, Finding)>,
}

pub(crate) fn screen_artifacts(round: &Round, owners: &[usize]) -> ScreenedArtifacts {
    let mut offered: Vec<&Artifact> = round.artifacts.iter().collect();
    offered.sort_by_key(|artifact| round.clients[artifact.client].precedence());
    let (mut screened, mut sellers) = (ScreenedArtifacts::default(), HashMap::new());
    let mut worst: BTreeMap<usize, Finding> = BTreeMap::new();
    for artifact in offered {
        let (mut kept, mut sources) = (Vec::new(), Vec::new());
        for print in artifact.content.fingerprints() {
            let earlier: Option<usize> = sellers.get(&print).copied();
            sellers.entry(print).or_insert(artifact.client);
            kept.push(earlier.is_none());
            sources.extend(earlier.filter(|&seller| owners[seller] != owners[artifact.client]));
        }
        let mut share = sources.len() as f64 / kept.len() as f64;
        let (mut how, mut is_late) = (format!("{:.0}% of it is the same as", 100.0 * share), false);
        if let Some((cosine @ NEAR.., seller)) = likest(artifact, &screened.kept) {
            (kept[0], is_late) = (cosine < SAME, true);
            if owners[seller] != owners[artifact.client] {
                (share, sources) = (cosine.min(1.0), vec![seller]);
                how = format!("its change to the weights has a cosine of {cosine:.3} with");
            }
        }

        let tolerated = from_millionths(round.contract.risk.overlap);
        let is_copier = share > tolerated && !round.contract.rule().shares_copies;
        if is_copier && worst.get(&artifact.client).is_none_or(|found| found.risk < share) {
            let reason = format!("{how} what {} committed first", round.clients[sources[0]].id);
            let (file, text) = (artifact.name.clone(), artifact.content.kind().to_string());
            let exhibits = vec![Exhibit { file, line: 1, text, reason }];
            let summary = "An artifact repeats another seller's.".to_owned();
            let finding = Finding { flag: Flag::Duplicate, risk: share, summary, exhibits };
            worst.insert(artifact.client, finding);
        }
        let content = match kept.contains(&false) {
            true => artifact.content.only(&kept).map(Arc::new),
            false => Some(artifact.content.clone()),
        };
        if let Some(content) = content {
            screened.kept.push(Artifact { content, ..artifact.clone() });
            screened.are_late.push(is_late);
        }
    }
    screened.findings = worst.into_iter().collect();
    screened
}

/// For an adapter, the highest cosine with an earlier one, and that one's client.
fn likest(artifact: &Artifact, earlier: &[Artifact]) -> Option<(f64, usize)> {
    let cosine = |other: &Artifact| Some((artifact.content.cosine(&other.content)?, other.client));
    earlier.iter().rev().filter_map(cosine).max_by(|a, b| a.0.total_cmp(&b.0))
}
