//! `fedmark keygen` and `fedmark rotate`.

use std::path::PathBuf;

use fedmark::ledger::{Ledger, SecretKey};
use files::cli::Common;
use serde_json::json;

use crate::remote::{Trust, as_url};
use crate::{Done, example, output};

/// Make a signing key for an operator, a seller or an auditor
#[derive(clap::Args)]
#[command(after_help = example("keygen bakery.key"))]
pub(crate) struct Keygen {
    /// Where to write the secret key; the public key goes beside it, ending in .pub
    #[arg(value_name = "FILE", default_value = "fedmark.key")]
    file: PathBuf,
}

impl Keygen {
    pub(crate) fn run(self, common: &Common) -> Done {
        let key = SecretKey::generate();
        let public = key.write(&self.file)?.display().to_string();
        let secret = self.file.display().to_string();
        let result = json!({ "key": key.public(), "secret": secret, "public": public });
        let text = || format!("Keep {secret} to yourself, and hand out {public}.");
        output::show(common, &result, text)
    }
}

/// Replace your key with a new one, keeping your name and history
#[derive(clap::Args)]
#[command(after_help = example("rotate URL --key old.key --new new.key"))]
pub(crate) struct Rotate {
    /// The ledger's folder if you are the operator; otherwise the URL of the market's service
    #[arg(value_name = "DIR|URL")]
    place: PathBuf,
    /// The secret key to replace
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The new secret key
    #[arg(long, value_name = "FILE")]
    new: PathBuf,
    #[command(flatten)]
    trust: Trust,
}

impl Rotate {
    pub(crate) fn run(self, common: &Common) -> Done {
        let (old, new) = (SecretKey::read(&self.key)?, SecretKey::read(&self.new)?);
        match as_url(&self.place) {
            Some(url) => drop(self.trust.connect(url)?.rotate(&old, &new)?),
            None => Ledger::open(&self.place)?.rotate(&old, &new)?,
        }
        let text = || format!("From now on, only {} signs for you.", self.new.display());
        output::show(common, &json!({ "old": old.public(), "new": new.public() }), text)
    }
}
