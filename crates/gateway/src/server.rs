//! The routes, and who may use them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use lm::{Error, Source};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::completion::Completion;
use crate::conversation::Digest;
use crate::refusal::Refusal;
use crate::session::Recorder;
use crate::{Order, Session, Settings, Terms, response};

const MOST_BODY_BYTES: usize = 4 << 20;
/// How long a client has to send its body, during which it holds a place in the queue.
const BODY_PATIENCE: Duration = Duration::from_secs(60);

/// A server on a thread of its own, until this is dropped. It hands each request's orders to a
/// function, which should bring them to a [`Scheduler`](crate::Scheduler).
pub struct Gateway {
    address: SocketAddr,
    shared: Arc<Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

pub(crate) struct Shared {
    pub source: Source,
    pub settings: Settings,
    pub submit: Box<dyn Fn(Vec<Order>) + Send + Sync>,
    places: Arc<Semaphore>,
    /// By the names in their addresses.
    sessions: Mutex<HashMap<String, Weak<Recorder>>>,
}

type Place = HashMap<String, String>;

impl Gateway {
    /// Serves `/v1`.
    pub(crate) fn public(
        listener: TcpListener,
        source: &Source,
        settings: &Settings,
        submit: impl Fn(Vec<Order>) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        if settings.key.is_none() && !listener.local_addr().map_err(unable)?.ip().is_loopback() {
            return Err(Error::Request("a server that listens beyond loopback needs a key".into()));
        }
        Self::start(listener, "/v1", source, settings, Box::new(submit))
    }

    /// Serves only sessions, on a free port of loopback.
    pub fn private(
        source: &Source,
        settings: &Settings,
        submit: impl Fn(Vec<Order>) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(unable)?;
        Self::start(listener, "/episodes/{episode}/v1", source, settings, Box::new(submit))
    }

    fn start(
        listener: TcpListener,
        base: &str,
        source: &Source,
        settings: &Settings,
        submit: Box<dyn Fn(Vec<Order>) + Send + Sync>,
    ) -> Result<Self, Error> {
        let (address, places) = (
            listener.local_addr().map_err(unable)?,
            Semaphore::new(settings.queue.min(Semaphore::MAX_PERMITS)).into(),
        );
        let shared = Arc::new(Shared {
            source: source.clone(),
            settings: settings.clone(),
            submit,
            places,
            sessions: Mutex::default(),
        });
        let unknown = |status| async move {
            Refusal::new(
                status,
                "unknown_url",
                "this server has POST /v1/chat/completions and GET /v1/models",
            )
        };
        let routes = Router::new()
            .route(&format!("{base}/chat/completions"), post(complete))
            .route(&format!("{base}/models"), get(models))
            .route(&format!("{base}/models/{{*model}}"), get(models))
            .route("/health", get(async || Json(json!({"status": "ok"}))))
            .fallback(move || unknown(StatusCode::NOT_FOUND))
            .method_not_allowed_fallback(move || unknown(StatusCode::METHOD_NOT_ALLOWED))
            .with_state(Arc::clone(&shared));

        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(4)
            .enable_all()
            .build()
            .map_err(unable)?;
        listener.set_nonblocking(true).map_err(unable)?;
        let listener = runtime
            .block_on(async { tokio::net::TcpListener::from_std(listener) })
            .map_err(unable)?;
        // Without this, a stream's small chunks wait for acknowledgements.
        let serving = axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), routes);
        let (stop, stopped) = oneshot::channel();
        runtime.spawn(serving.into_future());
        let thread =
            thread::Builder::new().spawn(move || _ = runtime.block_on(stopped)).map_err(unable)?;
        Ok(Self { address, shared, running: Some((stop, thread)) })
    }

    /// Gives one episode an address and a key.
    pub fn open(&self, terms: Terms) -> Result<Session, Error> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(unable)?;
        let (name, api_key) =
            (hex::encode(&secret[..8]), format!("sk-{}", hex::encode(&secret[8..])));
        let (recorder, mut sessions) =
            (Arc::new(Recorder::new(hashed(&api_key), terms)), self.shared.sessions());
        let base_url = format!("http://{}/episodes/{name}/v1", self.address);
        sessions.retain(|_, recorder| recorder.strong_count() > 0);
        sessions.insert(name, Arc::downgrade(&recorder));
        Ok(Session { base_url, api_key, recorder })
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            _ = (stop.send(()), thread.join());
        }
    }
}

fn unable(error: impl std::fmt::Display) -> Error {
    Error::Serve(error.to_string())
}

/// Keys are compared by their hashes, so that the time it takes says nothing of them.
fn hashed(key: &str) -> Digest {
    Sha256::digest(key).into()
}

impl Shared {
    fn sessions(&self) -> MutexGuard<'_, HashMap<String, Weak<Recorder>>> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The session that a request belongs to, if its address has one.
    fn authorise(
        &self,
        place: &Place,
        headers: &HeaderMap,
    ) -> Result<Option<Arc<Recorder>>, Refusal> {
        let sent = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let key = sent
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, key)| hashed(key.trim()));
        match (place.get("episode"), &self.settings.key) {
            (Some(name), _) => {
                let recorder = self.sessions().get(name).and_then(Weak::upgrade);
                recorder
                    .filter(|recorder| Some(recorder.key) == key)
                    .map(Some)
                    .ok_or_else(Refusal::unauthorised)
            }
            (None, Some(own)) if key != Some(hashed(own)) => Err(Refusal::unauthorised()),
            // Any web page can make a browser post to loopback, which marks that with an `Origin`.
            (None, None) if headers.contains_key(header::ORIGIN) => Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "origin_not_allowed",
                "web pages may not use a server that has no key",
            )),
            (None, _) => Ok(None),
        }
    }
}

async fn models(
    State(shared): State<Arc<Shared>>,
    Path(place): Path<Place>,
    headers: HeaderMap,
) -> Result<Json<Value>, Refusal> {
    shared.authorise(&place, &headers)?;
    let id = place.get("model").unwrap_or(&shared.settings.name);
    let context = shared.settings.context_tokens.min(shared.source.shape().positions);
    let model = json!({"id": id, "object": "model", "created": response::now(), "owned_by": "starmark", "max_model_len": context});
    Ok(Json(if place.contains_key("model") {
        model
    } else {
        json!({"object": "list", "data": [model]})
    }))
}

async fn complete(
    State(shared): State<Arc<Shared>>,
    Path(place): Path<Place>,
    request: Request,
) -> Result<Response, Refusal> {
    let recorder = shared.authorise(&place, request.headers())?;
    let response = respond(shared, recorder.clone(), request).await;
    response.inspect_err(|refusal| recorder.iter().for_each(|recorder| recorder.refuse(refusal)))
}

async fn respond(
    shared: Arc<Shared>,
    recorder: Option<Arc<Recorder>>,
    request: Request,
) -> Result<Response, Refusal> {
    let place = Arc::clone(&shared.places).try_acquire_owned().map_err(|_| {
        let problem =
            format!("{} requests are open already; try again soon", shared.settings.queue);
        Refusal::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", problem)
    })?;
    let body = tokio::time::timeout(
        BODY_PATIENCE,
        axum::body::to_bytes(request.into_body(), MOST_BODY_BYTES),
    )
    .await;
    let body = body.map_err(|_| {
        Refusal::new(
            StatusCode::REQUEST_TIMEOUT,
            "timeout",
            "the body took over a minute to arrive",
        )
    })?;
    let body = body.map_err(|_| {
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", "a body may hold 4 MiB")
    })?;

    let (output, mut objects) = mpsc::unbounded_channel();
    let begin = move || {
        let completion = Completion::begin(&shared, recorder.as_ref(), &body)?;
        let is_stream = completion.is_stream;
        tokio::spawn(async move { (completion.run(output).await, drop(place)) });
        Ok::<_, Refusal>(is_stream)
    };
    if !tokio::task::spawn_blocking(begin).await.map_err(Refusal::failed)?? {
        let completion =
            objects.recv().await.ok_or_else(|| Refusal::failed("the server is stopping"))?;
        return Ok(Json(completion?).into_response());
    }
    let chunks = stream::poll_fn(move |context| objects.poll_recv(context));
    let lines = chunks.map(|chunk| chunk.unwrap_or_else(|refusal| refusal.body()).to_string());
    let events = lines
        .chain(stream::iter(["[DONE]".into()]))
        .map(|line| Ok::<_, Infallible>(Event::default().data(line)));
    Ok(Sse::new(events).into_response())
}
