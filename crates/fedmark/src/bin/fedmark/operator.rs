//! `fedmark open`, `serve` and `close`: the operator's side of a round among strangers.

use std::path::PathBuf;

use fedmark::Market;
use fedmark::ledger::{Ledger, SecretKey};
use fedmark::service::{Limits, Server};
use files::cli::Common;

use crate::remote::Listen;
use crate::run::{show_record, warn};
use crate::{Done, example, output};

/// Operator: open a round for submissions, and sign its terms (the card)
#[derive(clap::Args)]
#[command(after_help = example("open ledger market.toml round.auditor=auditor.pub --key operator.key"))]
pub(crate) struct Open {
    /// The ledger's folder, which the first round creates
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The market's TOML file
    #[arg(value_name = "FILE")]
    market: PathBuf,
    /// Settings that override the file's
    #[arg(value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// The operator's secret key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
}

impl Open {
    pub(crate) fn run(self, common: &Common) -> Done {
        let key = SecretKey::read(&self.key)?;
        let market = warn(Market::builder().file(&self.market).settings(&self.overrides).tender()?);
        let opening = Ledger::open_or_create(&self.folder)?.open_round(&market, &key)?;
        let (round, card, task) = (opening.round, &opening.card, opening.task.display());
        let open = format!("Round {round} is open, with the card {card}.");
        output::show(common, &opening, || format!("{open}\nOnly the auditor may see {task}."))
    }
}

/// Operator: serve a ledger's rounds to the sellers and the auditor over HTTP or HTTPS
#[derive(clap::Args)]
#[command(after_help = example("serve ledger --key operator.key"))]
pub(crate) struct Serve {
    /// The ledger's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The operator's secret key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    #[command(flatten)]
    listen: Listen<7878>,
    /// The most bytes in a request
    #[arg(long, value_name = "N", default_value_t = Limits::default().request_bytes)]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1024..=1 << 29))]
    max_bytes: usize,
    /// The most requests per second from one address
    #[arg(long, value_name = "N", default_value_t = Limits::default().rate)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
}

impl Serve {
    pub(crate) fn run(self, common: &Common) -> Done {
        let mut limits = Limits::default();
        (limits.request_bytes, limits.rate) = (self.max_bytes, self.rate);
        let server = Server::open(&self.folder, SecretKey::read(&self.key)?, limits)?;
        let text = |url: &str| format!("Serving {url}, as described at {url}/v1/openapi.json");
        self.listen.serve(server, common, text)
    }
}

/// Operator: end a round's submissions, value them and sign the payments
#[derive(clap::Args)]
#[command(after_help = example("close ledger --key operator.key"))]
pub(crate) struct Close {
    /// The ledger's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The operator's secret key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The round's number; by default the latest. For a settled round, missing files are written
    /// again
    #[arg(long, value_name = "N")]
    round: Option<usize>,
}

impl Close {
    pub(crate) fn run(self, common: &Common) -> Done {
        let key = SecretKey::read(&self.key)?;
        show_record(&Ledger::open(&self.folder)?.close_round(&key, self.round)?, 0, common)
    }
}
