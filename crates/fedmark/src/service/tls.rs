//! TLS for a server.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::types::{Error, Result};

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// A server's certificate and its key.
pub struct Tls(TlsAcceptor);

impl Tls {
    /// From PEM files. The first holds the server's certificate, and then any that vouch for it.
    pub fn read(certificates: &Path, key: &Path) -> Result<Self> {
        let chain = CertificateDer::pem_slice_iter(files::read_text(certificates)?.as_bytes())
            .collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| {
            Error::at(certificates, "it holds no certificate; give one in PEM form")
        })?;
        let secret = PrivateKeyDer::from_pem_slice(files::read_text(key)?.as_bytes());
        let secret = secret.map_err(|_| {
            Error::at(key, "it holds no private key; give one in PEM form, with no passphrase")
        })?;
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions();
        let config =
            config.and_then(|config| config.with_no_client_auth().with_single_cert(chain, secret));
        let unfit = |error| {
            Error::at(
                key,
                format!(
                    "it cannot serve that certificate ({error}); give the certificate's own key"
                ),
            )
        };
        Ok(Self(Arc::new(config.map_err(unfit)?).into()))
    }

    pub(super) fn over(self, socket: TcpListener) -> TlsListener {
        TlsListener { socket, acceptor: self.0, handshakes: JoinSet::new() }
    }
}

/// Handshakes run side by side, so that a client that stalls keeps nobody waiting.
pub(super) struct TlsListener {
    socket: TcpListener,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.socket) => {
                    let handshake = tokio::time::timeout(HANDSHAKE_TIME, self.acceptor.accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(ended) = self.handshakes.join_next() => if let Ok(Some(connection)) = ended {
                    return connection;
                },
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}
