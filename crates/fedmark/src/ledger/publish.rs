//! The files beside the ledger. Each is written after the entries that it shows.

use std::path::{Path, PathBuf};

use files::csv_text;
use report::{Page, Table};
use serde::Serialize;

use super::{Ledger, is_preview};
use crate::page::folded;
use crate::protocol::{Billing, Card, Correction, Rejection, Session, State};
use crate::settlement::{Earnings, Settlement, Usage};
use crate::settlement::{FILES, PASSAGES_FILE};
use crate::system::{Care, csv_table, write_new};
use crate::types::{Error, PublicKey, Result};

pub(super) const CHECKPOINT_FILE: &str = "checkpoint.txt";
const KEY_FILE: &str = "operator.pub";
pub(super) const REPORT_FILE: &str = "report.html";

/// A round that is settled and in the ledger.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Record {
    /// What the round decided.
    #[serde(flatten)]
    pub settlement: Settlement,
    /// Its number, from 1.
    pub round: usize,
    /// Whether the operator played every role.
    pub local: bool,
    /// The artifacts that it went on without.
    pub rejected: Vec<Rejection>,
    /// What looked wrong, but did not stop it.
    pub warnings: Vec<String>,
    /// False if the ledger had it before, so that its payments may have been made already.
    pub new: bool,
    /// What it asked of its API, if its answers were graded.
    pub api: Option<Usage>,
    /// The key that signs the ledger.
    pub operator: PublicKey,
    /// The folder that holds its `payments.csv`.
    #[serde(serialize_with = "lossy")]
    pub out: PathBuf,
}

pub(crate) fn lossy<S: serde::Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&path.display())
}

/// Where a round's files lie. They are never replaced, so each round has its own folder, but for a
/// first round that is played locally.
pub(super) fn round_folder(folder: &Path, round: usize, local: bool) -> PathBuf {
    if local && round == 1 { folder.to_owned() } else { folder.join(format!("round-{round}")) }
}

/// Checks that a new round's files would replace none but a preview's.
pub(super) fn require_empty(folder: &Path) -> Result<()> {
    let names = FILES.into_iter().chain([REPORT_FILE]).filter(|_| !is_preview(folder));
    let names = names.chain([CHECKPOINT_FILE]);
    let taken = names.map(|name| folder.join(name)).find(|path| path.exists());
    taken.map_or(Ok(()), |path| Err(foreign(path)))
}

/// Checks that a ledger's first checkpoint and its `key` would replace no other's files.
pub(crate) fn require_head_room(folder: &Path, state: &State, key: PublicKey) -> Result<()> {
    let [note, own] = [CHECKPOINT_FILE, KEY_FILE].map(|name| folder.join(name));
    match state.operator() {
        None if note.exists() => Err(foreign(note)),
        None if own.exists() && PublicKey::read(&own).ok() != Some(key) => Err(foreign(own)),
        _ => Ok(()),
    }
}

fn foreign(path: PathBuf) -> Error {
    let remedy = "choose another folder, or move it away";
    Error::at(path, format!("it is not from this ledger, so nothing was written; {remedy}"))
}

pub(super) fn report(settlement: &Settlement, rejections: &[Rejection], billing: &Billing) -> Page {
    let mut page = settlement.report();
    if !rejections.is_empty() {
        let mut table = Table::new(["Seller", "Artifact", "Reason"]);
        for Rejection { client, artifact, reason, .. } in rejections.iter().cloned() {
            table.row([client, artifact, reason]);
        }
        page.section("Rejected artifacts").listing(&table);
    }
    if !settlement.details.warnings.is_empty() {
        let mut table = Table::new(["Warning"]);
        settlement.details.warnings.iter().for_each(|warning| _ = table.row([warning]));
        let section = page
            .section("To check")
            .paragraph("These looked wrong in the input, or were left out of it.");
        folded(section, &table, settlement.details.warnings.len());
    }
    let (payer, period) = (&billing.payer, billing.days());
    let facts = payer
        .iter()
        .map(|payer| format!("The payer is {payer}."))
        .chain(period.map(|days| format!("The period is {days}.")));
    facts
        .reduce(|payer, period| format!("{payer} {period}"))
        .into_iter()
        .for_each(|facts| _ = page.introduction().paragraph(facts));
    page
}

impl Session {
    /// Where its files lie, in the ledger's `folder`.
    pub(super) fn folder(&self, folder: &Path) -> PathBuf {
        round_folder(folder, self.card.round, self.card.local)
    }

    /// The name and content of a file for each dispute or amendment that moved money.
    pub(super) fn correction_files(&self) -> Vec<(String, String)> {
        let corrections = self.settled.as_ref().map_or(&[][..], |s| &s.disputes.corrections);
        let file = |corrections: &[Correction]| {
            let rows = corrections.iter().map(|Correction { client, amount, total, .. }| {
                let code = self.card.pricing.currency.code.clone();
                [csv_text(client).into_owned(), amount.to_string(), code, total.to_string()]
            });
            let table = csv_table(["client", "payment", "currency", "round_total"], rows);
            (format!("corrections-{}.csv", corrections[0].dispute), table)
        };
        corrections.chunk_by(|a, b| a.dispute == b.dispute).map(file).collect()
    }

    fn report(&self, settlement: &Settlement, operator: PublicKey) -> Page {
        let mut page = report(settlement, &self.rejections, &self.card.billing);
        if !self.privacy.answers.is_empty() {
            let mut table = Table::new(["Seller", "Artifact"]);
            for manifest in self.privacy.answers.keys().map(|&place| &self.manifests[place]) {
                table.row([&manifest.client, &manifest.artifact]);
            }
            let note = "These stayed with their sellers, who certified their counts with a software \
                        signer, not attested hardware. Nobody else has read them, and they were not \
                        screened for near-copies or conflicts.";
            page.section("Private corpora").paragraph(note).listing(&table);
        }
        let (ledger, Card { origin, round, local, .. }) = (page.section("Ledger"), &self.card);
        if *local {
            let played = "The operator played every role in this round";
            ledger.paragraph(format!("{played}: no seller or auditor signed anything."));
        }
        ledger.paragraph("This page is not signed. The ledger is, and fedmark verify checks it.");
        let keys = format!("card      {}\noperator  {operator}", self.id);
        ledger.preformatted(format!("ledger    {origin}\nround     {round}\n{keys}"));
        page
    }
}

impl Ledger {
    pub(crate) fn require_room(&self, round: usize, local: bool) -> Result<()> {
        match self.state.settled_round(Some(round)) {
            Ok(_) => Ok(()),
            Err(_) => require_empty(&round_folder(&self.folder, round, local)),
        }
    }

    /// Writes a settled round's files. The amounts are the ledger's; `valued` adds the details,
    /// which the ledger does not hold.
    pub(crate) fn publish(&self, round: usize, valued: Settlement, new: bool) -> Result<Record> {
        let session = self.state.round(Some(round))?;
        let recorded = session.settled()?.settlement.clone();
        let mut settlement = Settlement { details: valued.details, ..recorded };
        let Settlement { details, clients, .. } = &mut settlement;
        let digests = details.earnings.iter().map(|line| Some(Earnings::digest(line)));
        if !digests.eq(clients.iter().map(|client| client.earnings)) {
            details.earnings.clear();
        }

        let operator = self.state.operator().expect("a ledger with a round has an operator");
        let out = session.folder(&self.folder);
        let is_listed = !new && out.join(PASSAGES_FILE).exists();
        // A sampled value's last bits differ between processors and versions.
        details.passages.retain(|_| !is_listed);
        let (api, warnings) = (details.usage, details.warnings.clone());
        settlement.write(&out)?;
        if !out.join(REPORT_FILE).exists() {
            let page = session.report(&settlement, operator).render();
            files::write_atomic(out.join(REPORT_FILE), page)?;
        }
        self.publish_corrections()?;
        let (local, rejected) = (session.card.local, session.rejections.clone());
        Ok(Record { settlement, round, local, rejected, warnings, new, api, operator, out })
    }

    /// Writes each list of corrections that is missing. One that was edited is for `verify` to name.
    pub(crate) fn publish_corrections(&self) -> Result<()> {
        for session in &self.state.rounds {
            let (out, mut missing) = (session.folder(&self.folder), session.correction_files());
            missing.retain(|(name, _)| !out.join(name).exists());
            write_new(&out, &missing, Care::Durable)?;
        }
        self.publish_head()
    }

    /// The operator's key and a recent checkpoint, for others to keep.
    pub(crate) fn publish_head(&self) -> Result<()> {
        let note = String::from(self.checkpoint()?.clone());
        let key = self.state.operator().expect("a ledger with a checkpoint has an operator");
        files::write_atomic(self.folder.join(KEY_FILE), key.file_text())?;
        Ok(files::write_atomic(self.folder.join(CHECKPOINT_FILE), note)?)
    }
}
