//! What the commands that call or run a service share.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use fedmark::ledger::{Checkpoint, PublicKey, Receipt};
use fedmark::service::{Client, Server, Tls};
use files::cli::{self, Common, Failure};

use crate::{Done, output};

/// Where a server listens.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Listen<const PORT: u16> {
    /// The address to listen on. Any but a loopback address needs TLS, here or in a proxy
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    #[arg(long, value_name = "N", help = format!("The port, by default {PORT}; 0 picks a free one"))]
    port: Option<u16>,
    /// Serve HTTPS with this PEM file of the certificate and its chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM file of the certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl<const PORT: u16> Listen<PORT> {
    /// Shows the `text` for the server's address, and runs it.
    pub(crate) fn serve(&self, server: Server, common: &Common, text: fn(&str) -> String) -> Done {
        let tls = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let tls = tls.map(|(certificates, key)| Tls::read(certificates, key)).transpose()?;
        let address = SocketAddr::new(self.host, self.port.unwrap_or(PORT));
        let taken = |why| format!("cannot listen on {address}: {why}; choose another port");
        let listener = TcpListener::bind(address).map_err(|why| Failure::other(taken(why)))?;
        if !self.host.is_loopback() && tls.is_none() {
            cli::note("warning: without --tls-cert or a TLS proxy, all traffic is unencrypted");
        }
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().map_err(Failure::other)?);
        output::show(common, &serde_json::json!({ "url": url }), || text(&url))?;
        Ok(server.run(listener, tls)?)
    }
}

/// What a service's answers are checked against.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Trust {
    /// The operator's public key; without it, the service is trusted to name its own key
    #[arg(long, value_name = "FILE")]
    operator: Option<PathBuf>,
    /// An earlier checkpoint or receipt, to check that the ledger has only grown since
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
}

impl Trust {
    pub(crate) fn connect(&self, url: &str) -> Result<Client, Failure> {
        let operator = self.operator.as_ref().map(PublicKey::read).transpose()?;
        let earlier = self.checkpoint.as_ref().map(Checkpoint::read).transpose()?;
        let client = Client::connect(url, operator)?;
        if let Some(earlier) = earlier {
            client.require_extends(&earlier)?;
        } else if operator.is_none() {
            let key = client.operator();
            cli::note(format!("note: trusting the operator's key {key}; --operator checks it"));
        }
        Ok(client)
    }
}

/// Whether a `DIR|URL` argument is the latter.
pub(crate) fn as_url(place: &Path) -> Option<&str> {
    place.to_str().filter(|place| place.starts_with("http://") || place.starts_with("https://"))
}

/// Where receipts are kept.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct ReceiptFolder {
    /// The folder in which to keep receipts
    #[arg(long, value_name = "DIR", default_value = "receipts")]
    out: PathBuf,
}

impl ReceiptFolder {
    /// Makes sure, before anything is sent, that a receipt will have a place.
    pub(crate) fn prepare(&self) -> files::Result<()> {
        std::fs::create_dir_all(&self.out).map_err(|e| files::Error::io(&self.out, "create", &e))
    }

    /// Gives the receipt's path. None is replaced, since an older one may be the evidence of a rewrite.
    pub(crate) fn keep(&self, receipt: &Receipt) -> Result<String, Failure> {
        let path = self.out.join(format!("{}.json", receipt.name()));
        if !path.exists() {
            let json = serde_json::to_string_pretty(receipt).map_err(Failure::other)?;
            files::write_atomic(&path, json + "\n")?;
        }
        Ok(path.display().to_string())
    }
}
