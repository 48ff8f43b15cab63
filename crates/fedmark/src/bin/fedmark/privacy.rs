//! `certify`, `endpoint` and `inspect` for private corpora; `release` and `releases` for means.

use std::path::PathBuf;

use fedmark::ledger::{Ledger, Request, SecretKey};
use files::cli::{self, Common, Failure};
use serde_json::json;

use crate::remote::{Listen, Trust, as_url};
use crate::seller::Call;
use crate::{Done, example, output};

/// A seller's limit on what an answer tells.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Limit {
    /// Refuse to answer if that would reveal more than this share of the corpus's words. By default
    /// the limit is half, and no passage may be revealed nearly whole
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_share: Option<f64>,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("choose from 0 to 1")
}

/// Seller: send the certificate by which a --private corpus is valued, once submissions end
#[derive(clap::Args)]
#[command(after_help = example("certify URL bakery.csv --key bakery.key"))]
pub(crate) struct Certify {
    #[command(flatten)]
    call: Call,
    /// The corpus, as it was submitted
    path: PathBuf,
    #[command(flatten)]
    limit: Limit,
    /// Show what the certificate would reveal, and send nothing
    #[arg(long)]
    preview: bool,
}

impl Certify {
    pub(crate) fn run(self, common: &Common) -> Done {
        let Self { call, path, limit, preview } = self;
        let (client, key) = call.connect()?;
        if preview {
            let disclosure = client.disclosure(&key, call.round, &path)?;
            let text = || format!("The answer {disclosure}. Nothing was sent.");
            return output::show(common, &json!({ "disclosure": disclosure }), text);
        }
        let (receipt, disclosure) = client.certify(&key, call.round, path, limit.max_share)?;
        let (entry, file) = (receipt.index, call.receipts.keep(&receipt)?);
        let text = || format!("Certified as entry {entry}. The answer {disclosure}. Keep {file}.");
        let result = json!({ "entry": entry, "receipt": file, "disclosure": disclosure });
        output::show(common, &result, text)
    }
}

/// Seller: run a server that certifies your --private corpora when the operator calls
#[derive(clap::Args)]
#[command(after_help = example("endpoint URL bakery.csv --key bakery.key"))]
pub(crate) struct Endpoint {
    /// The URL of the market's service
    url: String,
    /// The corpora, as they were submitted to the latest round
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The seller's secret key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    #[command(flatten)]
    listen: Listen<7879>,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    trust: Trust,
}

impl Endpoint {
    pub(crate) fn run(self, common: &Common) -> Done {
        let (key, client) = (SecretKey::read(&self.key)?, self.trust.connect(&self.url)?);
        let server =
            client.endpoint(&key, &self.paths, self.limit.max_share, |answer| match answer {
                Ok(disclosure) => cli::note(format_args!("answered: the answer {disclosure}")),
                Err(fault) => cli::note(format_args!("refused: {fault}")),
            })?;
        let text = |url: &str| format!("Waiting at {url} for the operator to close the round.");
        self.listen.serve(server, common, text)
    }
}

/// Auditor: check a seller's certificate against its corpus; exit with 1 if it is untrue
#[derive(clap::Args)]
#[command(after_help = example("inspect URL bakery bakery.csv --key auditor.key"))]
pub(crate) struct Inspect {
    /// The URL of the market's service
    url: String,
    /// The seller's name
    client: String,
    /// The corpus, as supplied by the seller
    path: PathBuf,
    /// The auditor's secret key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The round's number; by default the latest settled round
    #[arg(long, value_name = "N")]
    round: Option<usize>,
    #[command(flatten)]
    trust: Trust,
}

impl Inspect {
    pub(crate) fn run(self, common: &Common) -> Done {
        let (key, client) = (SecretKey::read(&self.key)?, self.trust.connect(&self.url)?);
        if let Some(passage) = client.docket(&key)?.inspect(self.round, &self.client, &self.path)? {
            let message =
                format!("the certificate of `{}` is untrue about passage {passage}", self.client);
            return Err(Failure::other(message));
        }
        let text = "This is the corpus that was committed to, and its certificate is true.";
        output::show(common, &json!({ "ok": true }), || text.into())
    }
}

/// Operator: publish a mean over a round's sellers, with differential privacy
#[derive(clap::Args)]
#[command(after_help = example("release ledger mean_cost --clip 100 --key operator.key"))]
pub(crate) struct Release {
    /// The ledger's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    request: Request,
    /// The operator's secret key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
}

impl Release {
    pub(crate) fn run(self, common: &Common) -> Done {
        let key = SecretKey::read(&self.key)?;
        let attested = Ledger::open(&self.folder)?.release(&key, &self.request)?;
        output::show(common, &attested, || attested.to_string())
    }
}

/// Show the statistics that have been published about a round
#[derive(clap::Args)]
#[command(after_help = example("releases URL --operator operator.pub"))]
pub(crate) struct Releases {
    /// The ledger's folder, or the URL of the market's service
    #[arg(value_name = "DIR|URL")]
    place: PathBuf,
    /// The round's number; by default the latest settled round
    #[arg(long, value_name = "N")]
    round: Option<usize>,
    #[command(flatten)]
    trust: Trust,
}

impl Releases {
    pub(crate) fn run(self, common: &Common) -> Done {
        let releases = match as_url(&self.place) {
            Some(url) => self.trust.connect(url)?.releases(self.round)?,
            None => Ledger::open(&self.place)?.releases(self.round)?,
        };
        output::show(common, &json!({ "releases": releases }), || match &releases[..] {
            [] => "Nothing has been released.".to_owned(),
            all => itertools::join(all, "\n\n"),
        })
    }
}
