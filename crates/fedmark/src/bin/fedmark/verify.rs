//! `fedmark verify`: check a ledger's folder.

use std::path::PathBuf;

use fedmark::Device;
use fedmark::ledger::{Checkpoint, Evidence, PublicKey, Summary, Verification, verify};
use files::cli::{Common, Failure};
use report::counted;

use crate::run::open_market;
use crate::{Done, example, output, statement};

/// The most faults that are printed as text.
const MAX_LISTED: usize = 20;

/// Check a ledger's signatures, commitments and payments; exit with 1 if any is wrong
#[derive(clap::Args)]
#[command(after_help = example("verify runs/market-1 --key operator.pub --checkpoint kept.txt"))]
pub(crate) struct Arguments {
    /// The folder that holds ledger.sqlite, or one seller's statement or receipt
    #[arg(value_name = "DIR|FILE")]
    folder: PathBuf,
    /// The operator's public key. Use a copy that did not come with the folder
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// A checkpoint, receipt or statement that you kept earlier, to check that the ledger has only
    /// grown since; may be repeated
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// The market file that `run` used, from which to recompute the utilities
    #[arg(long, value_name = "sample|FILE")]
    market: Option<PathBuf>,
    /// Any overrides of paths that were given to `run`
    #[arg(value_name = "KEY=VALUE", requires = "market")]
    overrides: Vec<String>,
    /// The round that --market belongs to; by default the last that `run` settled
    #[arg(long, value_name = "N", requires = "market")]
    round: Option<usize>,
}

impl Arguments {
    pub(crate) fn run(self, common: &Common, device: &Device) -> Done {
        let key = self.key.as_ref().map(PublicKey::read).transpose()?;
        let end = files::format_extension(&self.folder).filter(|_| !self.folder.is_dir());
        if let Some(end @ ("html" | "htm" | "json")) = end.as_deref() {
            if self.market.is_some() || !self.checkpoint.is_empty() {
                return Err(Failure::input(
                    "a statement or a receipt is checked with --key alone; remove the \
                    other options",
                ));
            }
            let verify = if end == "json" { statement::verify_receipt } else { statement::verify };
            return verify(&self.folder, key, common);
        }
        let market = self.market.as_ref().map(|path| open_market(path, &self.overrides, device));
        let market = market.transpose()?;
        let mut evidence = Evidence::default();
        let kept = self.checkpoint.iter().map(Checkpoint::read);
        evidence.checkpoints = kept.collect::<Result<_, _>>()?;
        (evidence.key, evidence.market, evidence.round) = (key, market.as_ref(), self.round);

        let found = verify(&self.folder, &evidence)?;
        if found.ok || common.json {
            output::show(common, &found, || describe(&found, &evidence))?;
        }
        let faults = found.faults.iter().take(MAX_LISTED);
        let list: String = faults.map(|fault| format!("\n  [{}] {fault}", fault.kind)).collect();
        let failure =
            || Failure::other(format!("{} does not verify:{list}", self.folder.display()));
        if found.ok { Ok(()) } else { Err(failure()) }
    }
}

pub(crate) const WHOSE: &str =
    "Anyone could have written it. To check who did, pass the operator's public key as --key.";
const REWRITTEN: &str = "Its operator could have rewritten it. To rule that out, pass an earlier \
                         copy of its checkpoint.txt as --checkpoint.";

/// What was checked, and what could not be.
fn describe(found: &Verification, evidence: &Evidence) -> String {
    let round = |summary: &Summary| {
        let Summary { round, local, sellers, paid, disputes, open_disputes, .. } = summary;
        let amendments: String =
            summary.amendments.iter().map(|own| format!("\n  {own}")).collect();
        let sellers = counted(*sellers, "seller");
        let Some(paid) = paid else {
            let state = if summary.void { "never settled" } else { "open" };
            return format!("Round {round}: {state}, with {sellers}.{amendments}");
        };
        let mut line =
            format!("Round {round} had {sellers} and paid {paid}, as the signed rules require.");
        line += match (summary.replayed, local) {
            (true, _) => " Valuing the sellers again gives the same values.",
            _ if summary.other_rules => {
                " It was valued under other rules than this fedmark's, so the values were not checked."
            }
            (false, true) => " To check the sellers' values too, pass --market.",
            (false, false) => " Checking the sellers' values takes the operator's private folder.",
        };
        if summary.certificates > 0 {
            let count = summary.certificates;
            line += &format!(" Private artifacts, valued on their sellers' word: {count}.");
        }
        if summary.releases > 0 {
            line += &format!(" Releases, all within the card's policy: {}.", summary.releases);
        }
        if *disputes > 0 {
            line += &format!(" Disputes: {disputes}, of which {open_disputes} open.");
        }
        if *disputes > 0 || !amendments.is_empty() {
            line += &format!(" Corrections: {:+}.", summary.corrected);
        }
        if summary.beyond_budget.minor_units() > 0 {
            line += &format!(" Owed beyond the budget: {}.", summary.beyond_budget);
        }
        line + if *local { " The operator played every role." } else { "" } + &amendments
    };
    let mut lines = vec![format!("The ledger verifies: {} entries.", found.entries)];
    lines.extend(found.rounds.iter().map(round));
    if evidence.key.is_none() && evidence.checkpoints.is_empty() {
        lines.push(WHOSE.to_owned());
    }
    if evidence.checkpoints.is_empty() {
        lines.push(REWRITTEN.to_owned());
    }
    lines.join("\n")
}
