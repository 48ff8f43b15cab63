//! Secure aggregation: a seller's `update`, and the helper's `unmask`.

use std::path::PathBuf;

use fedmark::Market;
use fedmark::ledger::SecretKey;
use files::Decimal;
use files::cli::{self, Common, Failure};
use serde_json::json;

use crate::remote::{Trust, as_url};
use crate::{Done, example, output};

/// Seller: turn private examples into a clipped, noised and masked model update to sell
#[derive(clap::Args)]
#[command(after_help = example("update market.toml examples.csv --epsilon 4 --out clinic.json"))]
pub(crate) struct Update {
    /// The market's TOML file, or the URL of its service
    #[arg(value_name = "FILE|URL")]
    market: PathBuf,
    /// A file of records, each with a `query` and a `label`
    examples: PathBuf,
    /// The privacy budget that this update spends, with δ = 1e-6
    #[arg(long)]
    epsilon: Decimal,
    /// The new file to write the update to
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    trust: Trust,
}

impl Update {
    pub(crate) fn run(self, common: &Common) -> Done {
        let Self { market, examples, epsilon, out, trust } = self;
        if out.exists() {
            let message = "it exists, and each new update spends ε again; choose another name";
            return Err(files::Error::at(out, None, message).into());
        }
        let update = match as_url(&market) {
            Some(url) => trust.connect(url)?.notice(None)?.update(&examples, epsilon)?,
            None => Market::update(&market, &examples, epsilon)?,
        };
        files::write_atomic(&out, update)?;
        let out = out.display().to_string();
        let text = || format!("Wrote {out}. Offer it as an `update`.");
        output::show(common, &json!({ "update": out }), text)
    }
}

/// Helper: answer an operator's requests to unmask sums of private updates, on standard input
#[derive(clap::Args)]
#[command(
    after_help = "Example, as `pipeline.updates.command`:\n  ssh helper fedmark unmask --key helper.key --least 3"
)]
pub(crate) struct Unmask {
    /// The helper's secret key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Refuse to unmask a sum of fewer updates than this
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u16).range(2..))]
    least: u16,
}

impl Unmask {
    pub(crate) fn run(self) -> Done {
        let key = SecretKey::read(&self.key)?;
        std::io::stdin().lines().try_for_each(|request| {
            let request = request.map_err(Failure::input)?;
            cli::print(fedmark::unmask(&key, self.least.into(), &request)?)
        })
    }
}
