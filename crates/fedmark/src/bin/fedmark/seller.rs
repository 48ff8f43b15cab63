//! A seller's commands: `card`, `check`, `submit`, `withdraw`, `receipts`, `explain` and `dispute`.

use std::path::PathBuf;

use fedmark::ledger::{Ledger, SecretKey};
use fedmark::service::{Artifact, Client};
use files::cli::{Common, Failure};
use serde_json::json;

use crate::remote::{ReceiptFolder, Trust, as_url};
use crate::{Done, amend, example, output};

/// Seller: show a round's signed terms (its card)
#[derive(clap::Args)]
#[command(after_help = example("card URL"))]
pub(crate) struct Card {
    /// The URL of the market's service
    url: String,
    /// The round's number; by default the latest
    #[arg(long, value_name = "N")]
    round: Option<usize>,
    #[command(flatten)]
    trust: Trust,
}

impl Card {
    pub(crate) fn run(self, common: &Common) -> Done {
        let notice = self.trust.connect(&self.url)?.notice(self.round)?;
        output::show(common, &notice, || notice.to_string())
    }
}

/// What every signed call has.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Call {
    /// The URL of the market's service
    url: String,
    /// The seller's secret key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The round's number; by default the latest one that the command applies to
    #[arg(long, value_name = "N")]
    pub(crate) round: Option<usize>,
    #[command(flatten)]
    pub(crate) receipts: ReceiptFolder,
    #[command(flatten)]
    trust: Trust,
}

impl Call {
    pub(crate) fn connect(&self) -> Result<(Client, SecretKey), Failure> {
        let key = SecretKey::read(&self.key)?;
        let client = self.trust.connect(&self.url)?;
        self.receipts.prepare()?;
        Ok((client, key))
    }
}

/// Seller: see how an artifact would be read, split and screened, without sending it
#[derive(clap::Args)]
#[command(after_help = example("check manuals --url URL"))]
#[command(mut_arg("client", |client| client.required(false).default_value("seller")))]
pub(crate) struct Check {
    #[command(flatten)]
    artifact: Artifact,
    /// The URL of a market's service, to check against its terms instead of the default ones
    #[arg(long)]
    url: Option<String>,
    /// The round's number; by default the latest
    #[arg(long, value_name = "N", requires = "url")]
    round: Option<usize>,
    #[command(flatten)]
    trust: Trust,
}

impl Check {
    pub(crate) fn run(self, common: &Common) -> Done {
        let service = self.url.map(|url| self.trust.connect(&url)).transpose()?;
        let review = self.artifact.check(service.as_ref(), self.round)?;
        output::show(common, &review, || review.to_string())
    }
}

/// Seller: offer an artifact in the open round, and save the receipt
#[derive(clap::Args)]
#[command(after_help = example("submit URL bakery.csv --client bakery --cost 10.00 --key bakery.key"))]
pub(crate) struct Submit {
    #[command(flatten)]
    call: Call,
    #[command(flatten)]
    artifact: Artifact,
}

impl Submit {
    pub(crate) fn run(self, common: &Common) -> Done {
        let Self { call, artifact } = self;
        let (client, key) = call.connect()?;
        let notice = client.notice(call.round)?;
        let receipt = client.submit(&key, &notice, &artifact)?;
        let (round, entry, file) = (notice.round(), receipt.index, call.receipts.keep(&receipt)?);
        let text = || format!("Submitted to round {round} as entry {entry}. Keep {file}.");
        output::show(common, &json!({ "round": round, "entry": entry, "receipt": file }), text)
    }
}

/// Seller: take an artifact back before the round closes, and save the receipt
#[derive(clap::Args)]
#[command(after_help = example("withdraw URL --artifact bakery.csv --key bakery.key"))]
pub(crate) struct Withdraw {
    #[command(flatten)]
    call: Call,
    /// The artifact to withdraw, if you have several
    #[arg(long, value_name = "NAME")]
    artifact: Option<String>,
}

impl Withdraw {
    pub(crate) fn run(self, common: &Common) -> Done {
        let (client, key) = self.call.connect()?;
        let (artifact, receipt) =
            client.withdraw(&key, self.call.round, self.artifact.as_deref())?;
        let (entry, file) = (receipt.index, self.call.receipts.keep(&receipt)?);
        let text = || format!("Withdrew `{artifact}` as entry {entry}. Keep {file}.");
        output::show(
            common,
            &json!({ "artifact": artifact, "entry": entry, "receipt": file }),
            text,
        )
    }
}

/// Seller: fetch, check and save the receipts of your entries in a round
#[derive(clap::Args)]
#[command(after_help = example("receipts URL --key bakery.key"))]
pub(crate) struct Receipts {
    #[command(flatten)]
    call: Call,
}

impl Receipts {
    pub(crate) fn run(self, common: &Common) -> Done {
        let (client, key) = self.call.connect()?;
        let receipts = client.receipts(&key, self.call.round)?;
        let files = receipts.iter().map(|receipt| self.call.receipts.keep(receipt));
        let files = files.collect::<Result<Vec<_>, _>>()?;
        output::show(common, &json!({ "receipts": files }), || files.join("\n"))
    }
}

/// Seller: ask the auditor to review a settled round; or, after `run`, record a seller's complaint
#[derive(clap::Args)]
#[command(after_help = example("dispute URL --reason 'We wrote it first' --key bakery.key"))]
pub(crate) struct Dispute {
    /// The URL of the market's service, or a folder that `run` wrote
    #[arg(value_name = "URL|DIR")]
    place: PathBuf,
    /// What you believe is wrong
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// The seller's secret key. For a folder, the operator's key, by default the one that `run`
    /// saved
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// For a folder, the seller that complains
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// The artifact in dispute, if you have several
    #[arg(long, value_name = "NAME")]
    artifact: Option<String>,
    /// The round's number; by default the latest settled round
    #[arg(long, value_name = "N")]
    round: Option<usize>,
    #[command(flatten)]
    receipts: ReceiptFolder,
    #[command(flatten)]
    trust: Trust,
}

impl Dispute {
    pub(crate) fn run(self, common: &Common) -> Done {
        let Self { place, reason, key, client, artifact, round, receipts, trust } = self;
        let Some(url) = as_url(&place) else {
            let client = client.ok_or_else(|| Failure::input("name the seller with --client"))?;
            let (mut ledger, key) = amend::open(&place, key.as_deref())?;
            let dispute = ledger.dispute(&key, round, &client, artifact.as_deref(), &reason)?;
            let text = format!("Filed as dispute {dispute}, which `audit` decides.");
            return output::show(common, &json!({ "dispute": dispute }), || text);
        };
        let key = key.ok_or_else(|| Failure::input("a service needs the seller's --key"))?;
        let (client, key) =
            Call { url: url.into(), key, round, receipts: receipts.clone(), trust }.connect()?;
        let receipt = client.dispute(&key, round, artifact.as_deref(), &reason)?;
        let (dispute, file) = (receipt.index, receipts.keep(&receipt)?);
        let text =
            format!("Filed as dispute {dispute}. Keep {file}; `explain` will show the verdict.");
        output::show(common, &json!({ "dispute": dispute, "receipt": file }), || text)
    }
}

/// Show, term by term, how a seller's payment was calculated
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fedmark explain runs/market-1 bakery\n  \
                        fedmark explain http://127.0.0.1:7878 bakery --key bakery.key")]
pub(crate) struct Explain {
    /// The ledger's folder, or the URL of the market's service
    #[arg(value_name = "DIR|URL")]
    place: PathBuf,
    /// The seller's name
    client: String,
    /// The seller's secret key, which is needed with a URL
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The round's number; by default the latest settled round
    #[arg(long, value_name = "N")]
    round: Option<usize>,
    #[command(flatten)]
    trust: Trust,
}

impl Explain {
    pub(crate) fn run(self, common: &Common) -> Done {
        let account = match (as_url(&self.place), &self.key) {
            (None, _) => Ledger::open(&self.place)?.account(&self.client, self.round)?,
            (Some(_), None) => return Err(Failure::input("a service needs the seller's --key")),
            (Some(url), Some(key)) => {
                let key = SecretKey::read(key)?;
                self.trust.connect(url)?.account(&key, &self.client, self.round)?
            }
        };
        output::show(common, &account, || account.to_string())
    }
}
