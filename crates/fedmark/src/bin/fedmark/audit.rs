//! `fedmark audit`: list a service's open disputes, or decide one.

use std::path::PathBuf;

use fedmark::Device;
use fedmark::ledger::{Fact, SecretKey};
use files::cli::{Common, Failure};
use serde_json::json;

use crate::output::{self, table};
use crate::remote::{Trust, as_url};
use crate::run::open_market;
use crate::{Done, amend};

/// Auditor: check a ledger and list its open disputes, or replay the round and decide one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fedmark audit http://127.0.0.1:7878 --key auditor.key\n  \
                        fedmark audit http://127.0.0.1:7878 12 --task task.json --key auditor.key")]
#[command(group(clap::ArgGroup::new("how").args(["task", "market", "escalate"]).requires("dispute")))]
#[command(group(clap::ArgGroup::new("finding").requires("how").conflicts_with("escalate")))]
pub(crate) struct Arguments {
    /// The URL of the market's service, or a folder that `run` wrote
    #[arg(value_name = "URL|DIR")]
    place: PathBuf,
    /// The number of the dispute to decide
    #[arg(requires = "how")]
    dispute: Option<usize>,
    /// Any overrides of paths that were given to `run`
    #[arg(value_name = "KEY=VALUE", requires = "market")]
    overrides: Vec<String>,
    /// The auditor's secret key. For a folder, the operator's key, by default the one that `run`
    /// saved
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// For a folder, the market file that `run` used, from which to replay the round
    #[arg(long, value_name = "sample|FILE")]
    market: Option<PathBuf>,
    /// The round's task.json, supplied by the operator, from which to replay the round
    #[arg(long, value_name = "FILE")]
    task: Option<PathBuf>,
    /// Rule that the disputed artifact is older than this seller's
    #[arg(long, value_name = "CLIENT", group = "finding")]
    older_than: Option<String>,
    /// Rule that this seller should have no flags and no passages withheld
    #[arg(long, value_name = "CLIENT", group = "finding")]
    clear: Option<String>,
    /// Rule that this seller cheated, and take back its payment
    #[arg(long, value_name = "CLIENT", group = "finding")]
    fraud: Option<String>,
    /// Record in the ledger that the dispute is escalated, and leave it open
    #[arg(long)]
    escalate: bool,
    /// A note for the seller, which is signed with the verdict
    #[arg(long, value_name = "TEXT", requires = "dispute")]
    note: Option<String>,
    #[command(flatten)]
    trust: Trust,
}

impl Arguments {
    pub(crate) fn run(self, common: &Common, device: &Device) -> Done {
        let finding = (self.older_than.map(Fact::OlderThan))
            .or(self.clear.map(Fact::Cleared))
            .or(self.fraud.map(Fact::Fraud));
        let (task, note) = (self.task.as_deref(), self.note.unwrap_or_default());
        let Some(url) = as_url(&self.place) else {
            let usage =
                "with a folder, give a dispute's number, and use --market instead of --task";
            let dispute =
                self.dispute.filter(|_| task.is_none()).ok_or_else(|| Failure::input(usage))?;
            let (mut ledger, key) = amend::open(&self.place, self.key.as_deref())?;
            let market =
                self.market.map(|path| open_market(&path, &self.overrides, device)).transpose()?;
            let (decision, moved) =
                ledger.decide(&key, dispute, market.as_ref(), finding, &note)?;
            let mut result = json!(decision);
            result["moved"] = json!(moved);
            return output::show(common, &result, || {
                format!("{decision}\n{}", amend::describe(&moved))
            });
        };
        let usage = "with a service, give the auditor's --key, and use --task instead of --market";
        let key =
            self.key.filter(|_| self.market.is_none()).ok_or_else(|| Failure::input(usage))?;
        let (key, client) = (SecretKey::read(key)?, self.trust.connect(url)?);
        let docket = client.docket(&key)?;
        let Some(dispute) = self.dispute else {
            let open = docket.open_disputes();
            return output::show(common, &json!({ "disputes": open }), || {
                let rows = open.iter().cloned().map(|case| {
                    let (dispute, round) = (case.dispute.to_string(), case.round.to_string());
                    [dispute, round, case.client, case.artifact, case.reason]
                });
                match open.len() {
                    0 => "The ledger is sound, and no dispute is open.".to_owned(),
                    _ => table(["dispute", "round", "client", "artifact", "reason"], 0..2, rows),
                }
            });
        };

        let decision = docket.decide(dispute, task, finding, &note)?;
        output::show(common, &decision, || decision.to_string())
    }
}
