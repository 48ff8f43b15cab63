//! `fedmark statement`, and `fedmark verify` of a page that it wrote.

use std::fs;
use std::path::{Path, PathBuf};

use fedmark::Error;
use fedmark::ledger::{Extract, Ledger, PublicKey};
use files::cli::{Common, Failure};
use rayon::prelude::*;
use serde_json::json;

use crate::{Done, example, output};

/// Write each seller a page of what it earned and what changed, with its proof from the ledger
#[derive(clap::Args)]
#[command(after_help = example("statement ledger bakery --round 2 --since 1"))]
pub(crate) struct Arguments {
    /// The ledger's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// One seller's name; by default all
    client: Option<String>,
    /// By default the latest that is settled
    #[arg(long, value_name = "N")]
    round: Option<usize>,
    /// The earlier round to compare with; by default the seller's last
    #[arg(long, value_name = "N")]
    since: Option<usize>,
    /// The folder for the pages; by default DIR/statements
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Arguments {
    pub(crate) fn run(self, common: &Common) -> Done {
        let ledger = Ledger::open(&self.folder)?;
        let out = self.out.unwrap_or_else(|| self.folder.join("statements"));
        let extracts = ledger.extracts(self.client.as_deref(), self.round, self.since)?;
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

pub(crate) fn verify(page: &Path, key: Option<PublicKey>, common: &Common) -> Done {
    let extract = match Extract::read(page, key) {
        Err(Error::Refused(fault)) => {
            if common.json {
                output::show(common, &json!({ "ok": false, "faults": [fault] }), String::new)?;
            }
            let (page, kind) = (page.display(), fault.kind);
            return Err(Failure::other(format!("{page} does not verify:\n  [{kind}] {fault}")));
        }
        other => other?,
    };
    let (account, compared) = (extract.account(), extract.is_current());
    let found = json!({ "ok": true, "faults": [], "page_compared": compared, "account": account });
    let other = "The proof is signed into the ledger. Another version wrote the page, so go by these figures.";
    let own = "The page shows what its proof holds, which is signed into the ledger.";
    let page = if compared { own } else { other };
    let whose = if key.is_some() { "" } else { "\nWithout --key, anyone could have written it." };
    output::show(common, &found, || format!("{page}{whose}\n\n{}", account.to_string().trim_end()))
}
