//! A market's HTTP API over its ledger, and the client that sellers and the auditor use.

mod auditor;
mod check;
mod client;
mod endpoint;
mod limits;
mod operator;
mod private;
mod routes;
mod seller;
mod server;
mod tls;
mod wire;

pub use auditor::{Docket, OpenDispute};
pub use check::Review;
pub use client::Client;
pub use limits::Limits;
pub use operator::Opening;
pub use seller::{Artifact, Notice};
pub use server::Server;
pub use tls::Tls;

pub use crate::protocol::Disclosure;
