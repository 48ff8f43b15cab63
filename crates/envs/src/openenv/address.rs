//! A server's address, and a WebSocket to it.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use tungstenite::http::Uri;
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{HandshakeError, WebSocket};

use crate::Error;

const MAX_MESSAGE_BYTES: usize = 4 << 20;

pub(super) trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

pub(super) type Socket = WebSocket<Box<dyn Stream>>;

pub(super) struct Address {
    uri: Uri,
    host: String,
    port: u16,
    tls: Option<Tls>,
}

impl Address {
    /// Takes the server's root or its `/ws`, by `http`, `https`, `ws` or `wss`.
    pub(super) fn new(url: &str) -> Result<Self, Error> {
        let parts = || {
            let given: Uri = url.trim().parse().ok()?;
            let authority = given.authority().filter(|it| !it.as_str().contains('@'))?;
            let (scheme, usual_port) = match given.scheme_str()? {
                "http" | "ws" => ("ws", 80),
                "https" | "wss" => ("wss", 443),
                _ => return None,
            };
            let port = match authority.as_str().strip_prefix(authority.host())? {
                "" => usual_port,
                _ => authority.port_u16()?,
            };
            let root = given.path().trim_end_matches('/').trim_end_matches("/ws");
            let query = given.query().map(|query| format!("?{query}")).unwrap_or_default();
            let uri = format!("{scheme}://{authority}{root}/ws{query}").parse().ok()?;
            let host = authority.host().trim_matches(['[', ']']).to_owned();
            Some((uri, host, port, scheme == "wss"))
        };
        let (uri, host, port, secure) = parts().ok_or_else(|| {
            let problem = "must be the server's address, such as \"http://127.0.0.1:8000\", with \
                           no password in it";
            Error::setting("url", problem)
        })?;
        let tls = secure.then(|| Tls::new(&host)).transpose();
        let tls = tls.map_err(|error| Error::setting("url", format!("needs TLS: {error}")))?;
        Ok(Self { uri, host, port, tls })
    }

    /// The socket, and the connection under it, by which to set time-outs. Follows no redirect.
    pub(super) fn connect(&self, timeout: Duration) -> tungstenite::Result<(Socket, TcpStream)> {
        let mut tcp = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in (self.host.as_str(), self.port).to_socket_addrs()? {
            tcp = tcp.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let tcp: TcpStream = tcp?;
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(timeout))?;
        tcp.set_write_timeout(Some(timeout))?;
        let stream = match &self.tls {
            Some(tls) => tls.wrap(tcp.try_clone()?)?,
            None => Box::new(tcp.try_clone()?),
        };
        let limit = Some(MAX_MESSAGE_BYTES);
        let config = WebSocketConfig::default().read_buffer_size(16 << 10);
        let config = config.max_message_size(limit).max_frame_size(limit);
        match tungstenite::client::client_with_config(&self.uri, stream, Some(config)) {
            Ok((socket, _)) => Ok((socket, tcp)),
            Err(HandshakeError::Failure(error)) => Err(error),
            Err(HandshakeError::Interrupted(_)) => {
                Err(io::Error::from(io::ErrorKind::TimedOut).into())
            }
        }
    }
}

/// Without the query, where some services take a key.
impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let authority = self.uri.authority().map_or("", |authority| authority.as_str());
        write!(out, "{authority}{}", self.uri.path())
    }
}

#[cfg(feature = "tls")]
struct Tls(std::sync::Arc<rustls::ClientConfig>, rustls::pki_types::ServerName<'static>);

#[cfg(feature = "tls")]
impl Tls {
    /// Trusts the platform's certificates.
    fn new(host: &str) -> Result<Self, Box<dyn std::error::Error>> {
        use rustls_platform_verifier::BuilderVerifierExt;

        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let config = rustls::ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_platform_verifier()?
            .with_no_client_auth();
        Ok(Self(config.into(), host.to_owned().try_into()?))
    }

    fn wrap(&self, tcp: TcpStream) -> io::Result<Box<dyn Stream>> {
        let session = rustls::ClientConnection::new(self.0.clone(), self.1.clone());
        Ok(Box::new(rustls::StreamOwned::new(session.map_err(io::Error::other)?, tcp)))
    }
}

#[cfg(not(feature = "tls"))]
enum Tls {}

#[cfg(not(feature = "tls"))]
impl Tls {
    fn new(_: &str) -> Result<Self, &'static str> {
        Err("build `starmark-envs` with its `tls` feature")
    }

    fn wrap(&self, _: TcpStream) -> io::Result<Box<dyn Stream>> {
        match *self {}
    }
}
