//! `fedmark statement`, and `fedmark verify` of one page or one receipt.

use std::fs;
use std::path::{Path, PathBuf};

use fedmark::Error;
use fedmark::ledger::{Extract, Ledger, PublicKey, Receipt, SecretKey};
use files::cli::{Common, Failure};
use rayon::prelude::*;
use serde_json::json;

use crate::remote::{Trust, as_url};
use crate::{Done, output};

/// Write each seller an HTML statement of what it earned, with its proof from the ledger
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fedmark statement ledger bakery --round 2 --since 1\n  \
                        fedmark statement http://127.0.0.1:7878 --key bakery.key")]
pub(crate) struct Arguments {
    /// The ledger's folder, or the URL of the market's service
    #[arg(value_name = "DIR|URL")]
    folder: PathBuf,
    /// One seller's name; by default all sellers
    client: Option<String>,
    /// The round's number; by default the latest settled round
    #[arg(long, value_name = "N")]
    round: Option<usize>,
    /// The earlier round to compare with; by default the seller's previous round
    #[arg(long, value_name = "N", conflicts_with = "key")]
    since: Option<usize>,
    /// The folder for the statements; by default DIR/statements, or ./statements with a URL
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The seller's secret key, which is needed with a URL
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    #[command(flatten)]
    trust: Trust,
}

impl Arguments {
    pub(crate) fn run(self, common: &Common) -> Done {
        let (extracts, home) = match (as_url(&self.folder), &self.key) {
            (None, _) => (
                Ledger::open(&self.folder)?.extracts(
                    self.client.as_deref(),
                    self.round,
                    self.since,
                )?,
                &*self.folder,
            ),
            (Some(_), None) => return Err(Failure::input("a service needs the seller's --key")),
            (Some(url), Some(key)) => (
                vec![self.trust.connect(url)?.statement(&SecretKey::read(key)?, self.round)?],
                Path::new(""),
            ),
        };
        let out = self.out.unwrap_or_else(|| home.join("statements"));
        fs::create_dir_all(&out).map_err(|error| files::Error::io(&out, "create", &error))?;
        // A page can be written again, so none is waited for until it is on the disk.
        let write = |extract: &Extract| {
            let path = out.join(extract.file_name());
            fs::write(&path, extract.page())
                .map_err(|error| files::Error::io(&path, "write", &error))?;
            Ok(
                json!({ "client": extract.account().statement.id, "page": path.display().to_string() }),
            )
        };
        let pages: Vec<_> = extracts.par_iter().map(write).collect::<files::Result<_>>()?;
        output::show(common, &json!({ "statements": pages }), || match &pages[..] {
            [one] => format!("Wrote {}.", one["page"].as_str().unwrap_or_default()),
            _ => format!("Wrote {} statements in {}.", pages.len(), out.display()),
        })
    }
}

/// What was read from `path`, or the failure of a file that does not verify.
fn verified<T>(path: &Path, read: fedmark::Result<T>, common: &Common) -> Result<T, Failure> {
    let Err(Error::Refused(fault)) = read else { return Ok(read?) };
    if common.json {
        output::show(common, &json!({ "ok": false, "faults": [fault] }), String::new)?;
    }
    Err(Failure::other(format!("{} does not verify:\n  [{}] {fault}", path.display(), fault.kind)))
}

pub(crate) fn verify_receipt(path: &Path, key: Option<PublicKey>, common: &Common) -> Done {
    let key =
        key.ok_or_else(|| Failure::input("to check a receipt, give the operator's public --key"))?;
    let entry = verified(path, Receipt::verify(path, key), common)?;
    let text = || format!("The receipt verifies. The operator has signed {entry}.");
    output::show(common, &json!({ "ok": true, "faults": [], "entry": entry }), text)
}

pub(crate) fn verify(page: &Path, key: Option<PublicKey>, common: &Common) -> Done {
    let extract = verified(page, Extract::read(page, key), common)?;
    let (account, compared) = (extract.account(), extract.is_current());
    let found = json!({ "ok": true, "faults": [], "page_compared": compared, "account": account });
    let other = "The proof is signed into the ledger. Another version of fedmark wrote the page, \
        so rely on the figures shown here.";
    let own = "The page shows what its proof holds, which is signed into the ledger.";
    let page = if compared { own } else { other };
    let whose = if key.is_some() { String::new() } else { format!("\n{}", crate::verify::WHOSE) };
    output::show(common, &found, || format!("{page}{whose}\n\n{}", account.to_string().trim_end()))
}
