//! A round's whole output, with nothing signed.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Ledger, REPORT_FILE, lossy, report, require_empty};
use crate::log::LEDGER_FILE;
use crate::market::Market;
use crate::protocol::Rejection;
use crate::settlement::{FILES, Settlement, Usage};
use crate::types::Result;

/// Marks a folder whose files are a preview's, and so may be replaced.
const MARK_FILE: &str = "PREVIEW.txt";
const MARK: &str = "This is a preview. Nothing is signed, so pay and serve nothing from it.";

/// What the next round would be.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Preview {
    /// What it would decide.
    #[serde(flatten)]
    pub settlement: Settlement,
    /// Its number, from 1.
    pub round: usize,
    /// The artifacts that it would go on without.
    pub rejected: Vec<Rejection>,
    /// What looks wrong, but would not stop it.
    pub warnings: Vec<String>,
    /// Why it would not be signed, if it would not.
    pub stops: Option<String>,
    /// What it asked of its API. The round itself will not ask that again.
    pub api: Option<Usage>,
    /// The folder that holds its files.
    #[serde(serialize_with = "lossy")]
    pub out: PathBuf,
}

impl Market {
    /// Writes all that [`play`](Self::play) would for the next round in `folder`, but no ledger. If the
    /// folder has one, the files go to its `preview`. A later preview or round replaces them.
    pub fn preview(&self, folder: impl AsRef<Path>) -> Result<Preview> {
        let folder = folder.as_ref();
        let ledger = folder.join(LEDGER_FILE).exists().then(|| Ledger::open(folder)).transpose()?;
        let state = ledger.map(|ledger| ledger.state).unwrap_or_default();
        let (round, is_first) = (state.rounds.len() + 1, state.rounds.is_empty());
        let out = if is_first { folder.to_owned() } else { folder.join("preview") };
        require_empty(&out)?;

        let mut settlement = self.next_round(&state).settle()?;
        settlement.details.warnings.splice(..0, self.warnings().iter().cloned());
        let stops = self.require_unpaid(&state).err().map(|fault| fault.message);
        let stops = stops.or(settlement.details.doubt.clone().map(|doubt| doubt.reason));
        let warnings = settlement.details.warnings.clone();
        let rejected = self.materials.rejections(round);
        let mut page = report(&settlement, &rejected, &self.billing);
        page.introduction().warning(MARK);
        stops.iter().for_each(|why| {
            _ = page.introduction().warning(format!("The round would not be signed: {why}."))
        });

        remove_preview(&out)?;
        files::write_atomic(out.join(MARK_FILE), format!("{MARK}\n"))?;
        settlement.write(&out)?;
        files::write_atomic(out.join(REPORT_FILE), page.render())?;
        Ok(Preview {
            api: settlement.details.usage,
            settlement,
            round,
            rejected,
            warnings,
            stops,
            out,
        })
    }
}

pub(super) fn is_preview(folder: &Path) -> bool {
    folder.join(MARK_FILE).exists()
}

/// Removes a preview's files, if `folder` holds one. Its mark goes last.
pub(super) fn remove_preview(folder: &Path) -> Result<()> {
    let paths = FILES.into_iter().chain([REPORT_FILE, MARK_FILE]).map(|name| folder.join(name));
    for path in paths.filter(|path| is_preview(folder) && path.exists()) {
        fs::remove_file(&path).map_err(|error| files::Error::io(&path, "remove", &error))?;
    }
    Ok(())
}
