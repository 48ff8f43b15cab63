//! `fedmark void`, `credit` and `debit`: the operator mends a round that it has signed.

use std::path::{Path, PathBuf};

use fedmark::ledger::{Ledger, Moved, SecretKey, kept_key};
use files::cli::{Common, Failure};

use crate::{Done, example, output};

/// What every amendment has.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Amending {
    /// The ledger's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The reason for the change, which the sellers concerned will read
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// The round's number; by default the latest
    #[arg(long, value_name = "N")]
    round: Option<usize>,
    /// The operator's secret key; by default the one that `run` saved
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

/// A ledger, and its operator's key.
pub(crate) fn open(folder: &Path, key: Option<&Path>) -> Result<(Ledger, SecretKey), Failure> {
    let (ledger, kept) = (Ledger::open(folder)?, kept_key(folder)?);
    let path = key.or(Some(&*kept).filter(|path| path.exists()));
    let path = path.ok_or_else(|| Failure::input("name the operator's secret key with --key"))?;
    Ok((ledger, SecretKey::read(path)?))
}

/// Cancel a round, so that nothing is owed for it and any payments are owed back
#[derive(clap::Args)]
#[command(after_help = example("void ledger --round 2 --reason 'The log was incomplete'"))]
pub(crate) struct Void {
    #[command(flatten)]
    amending: Amending,
}

impl Void {
    pub(crate) fn run(self, common: &Common) -> Done {
        let Amending { folder, reason, round, key } = self.amending;
        let (mut ledger, key) = open(&folder, key.as_deref())?;
        show(common, &ledger.void(&key, round, &reason)?)
    }
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Adjust {
    #[command(flatten)]
    amending: Amending,
    /// The seller's name
    client: String,
    /// The amount, in the round's currency
    amount: String,
}

impl Adjust {
    /// `sign` is written before the amount.
    pub(crate) fn run(self, sign: &str, common: &Common) -> Done {
        let Amending { folder, reason, round, key } = self.amending;
        let (mut ledger, key) = open(&folder, key.as_deref())?;
        let amount = format!("{sign}{}", self.amount);
        show(common, &ledger.credit(&key, round, &self.client, &amount, &reason)?)
    }
}

fn show(common: &Common, moved: &Moved) -> Done {
    output::show(common, moved, || format!("Signed as entry {}. {}", moved.entry, describe(moved)))
}

pub(crate) fn describe(Moved { corrections, beyond_budget, file, .. }: &Moved) -> String {
    let moves = match corrections.len() {
        0 => "No money moves.".to_owned(),
        count => format!("Corrections to pay or collect: {count}, in {}.", file.display()),
    };
    let beyond = format!(" The round now owes {beyond_budget} beyond its budget.");
    moves + if beyond_budget.minor_units() > 0 { &beyond } else { "" }
}
