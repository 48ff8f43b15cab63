//! The server: its socket, its shared ledger, and the guard in front of every route.

use std::collections::HashMap;
use std::future::poll_fn;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{ConnectInfo, DefaultBodyLimit, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::limits::{Limits, Throttle};
use super::{Tls, routes};
use crate::ledger::Ledger;
use crate::system::locked;
use crate::types::{Check, Error, Fault, FaultKind, Result, SecretKey, failed, fault, require};

/// How many bodies of the largest size fit in memory at once.
const MAX_UPLOADS: usize = 32;
const UPLOAD_TIME: Duration = Duration::from_secs(60);

/// A ledger's service, or a seller's [endpoint](super::Client::endpoint), ready to [`run`](Self::run).
pub struct Server(pub(super) Router);

pub(super) struct Shared {
    pub(super) key: SecretKey,
    pub(super) limits: Limits,
    ledger: Mutex<Ledger>,
    /// The bytes in each round's vault that has had a submission since the start.
    pub(super) stored: Mutex<HashMap<PathBuf, u64>>,
    throttle: Mutex<Throttle>,
    /// A permit for each byte of a body.
    uploads: Semaphore,
}

impl Server {
    /// The service of the ledger in `folder`, whose operator `key` must be. It may be killed at any
    /// moment: a receipt leaves only once its entry is on disk.
    pub fn open(folder: impl AsRef<Path>, key: SecretKey, limits: Limits) -> Result<Self> {
        let ledger = Ledger::open(folder)?;
        ledger.state.require_operator(key.public())?;
        // The last service may have been killed between a verdict and its files.
        ledger.publish_corrections()?;
        let room = limits.request_bytes.saturating_mul(MAX_UPLOADS).min(Semaphore::MAX_PERMITS);
        let (ledger, uploads, (stored, throttle)) =
            (ledger.into(), Semaphore::new(room), Default::default());
        let shared = Arc::new(Shared { key, limits, ledger, stored, throttle, uploads });
        let router = routes::router(limits).layer(DefaultBodyLimit::disable());
        Ok(Self(router.layer(from_fn_with_state(shared.clone(), guard)).with_state(shared)))
    }

    /// Answers on `listener` until the process ends, in the clear unless it is given `tls`.
    pub fn run(self, listener: TcpListener, tls: Option<Tls>) -> Result<()> {
        let serve = async {
            listener.set_nonblocking(true)?;
            let service = self.0.into_make_service_with_connect_info::<SocketAddr>();
            let socket = tokio::net::TcpListener::from_std(listener)?;
            match tls {
                // Only a listener that is tapped tells axum its peers' addresses.
                Some(tls) => axum::serve(tls.over(socket).tap_io(|_| ()), service).await,
                None => axum::serve(socket, service).await,
            }
        };
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        // They all wait for the one ledger, so more would only cost memory.
        let served =
            runtime.max_blocking_threads(8).enable_all().build().and_then(|on| on.block_on(serve));
        served.map_err(|error| failed!("the service stopped: {error}"))
    }
}

impl Shared {
    /// A whole body, and its room in memory. Room is taken as bytes arrive, so that a sender who
    /// stalls keeps nobody waiting.
    async fn receive(&self, mut body: Body) -> Check<(Vec<u8>, SemaphorePermit<'_>)> {
        let take = |bytes: usize| {
            let room = self.uploads.try_acquire_many(bytes as u32);
            room.map_err(|_| fault!(TooFast, "too many uploads at once; repeat later"))
        };
        let (mut bytes, mut room, most) = (Vec::new(), take(0)?, self.limits.request_bytes);
        while let Some(frame) = poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await {
            let frame = frame.map_err(|_| fault!(Invalid, "the body was cut off"))?;
            let data = frame.into_data().unwrap_or_default();
            let fits = bytes.len() + data.len() <= most;
            require!(fits, TooLarge, "a request has at most {most} bytes; split the artifact");
            room.merge(take(data.len())?);
            bytes.extend_from_slice(&data);
        }
        Ok((bytes, room))
    }

    /// Lends the ledger, up to date, on a thread that may block.
    pub(super) async fn with_ledger<T: Send + 'static>(
        self: Arc<Self>,
        body: impl FnOnce(&mut Ledger, &Self) -> Result<T> + Send + 'static,
    ) -> Check<Json<T>> {
        let work = move || {
            let mut ledger = self.ledger.lock().map_err(|e| Error::Service(e.to_string()))?;
            ledger.refresh()?;
            body(&mut ledger, &self)
        };
        let result = tokio::task::spawn_blocking(work).await;
        match result.unwrap_or_else(|error| Err(Error::Service(error.to_string()))) {
            Ok(answer) => Ok(Json(answer)),
            Err(Error::Refused(fault)) => Err(fault),
            // It may name the operator's files, so only the operator sees it.
            Err(error) => {
                use std::io::Write;
                let _ = writeln!(std::io::stderr(), "error: {error}");
                Err(fault!(Unavailable, "the service cannot use its ledger; try later"))
            }
        }
    }
}

/// Applies the limits on rate, size and time, and gives every refusal the same form.
async fn guard(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Check<Response> {
    locked(&shared.throttle).admit(peer.ip(), shared.limits.rate, Instant::now())?;

    let (head, body) = request.into_parts();
    let read = tokio::time::timeout(UPLOAD_TIME, shared.receive(body)).await;
    let (body, _room) = read.map_err(|_| fault!(Invalid, "the body took over a minute"))??;
    let response = next.run(Request::from_parts(head, body.into())).await;

    let is_json = response.headers().get("content-type").is_some_and(|t| t == "application/json");
    match response.status() {
        _ if is_json => Ok(response),
        StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => {
            Err(fault!(Unknown, "there is no such route; see /v1/openapi.json"))
        }
        // An extractor's own words on what it could not read.
        _ => {
            let words = to_bytes(response.into_body(), 1000).await;
            let words = words.unwrap_or_else(|_| "the request cannot be read".into());
            Err(FaultKind::Invalid.because(String::from_utf8_lossy(&words)))
        }
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let status = match self.kind {
            FaultKind::Forged => StatusCode::FORBIDDEN,
            FaultKind::Unknown => StatusCode::NOT_FOUND,
            FaultKind::Replayed | FaultKind::Late | FaultKind::Early => StatusCode::CONFLICT,
            FaultKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            FaultKind::TooFast => StatusCode::TOO_MANY_REQUESTS,
            FaultKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        (status, Json(self)).into_response()
    }
}
