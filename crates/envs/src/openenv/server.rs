//! Offers a task to OpenEnv clients: `/ws`, `/health`, `/metadata` and `/schema`.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::session::{self, Session};
use crate::Task;

const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// A client that sends nothing for this long, not even a ping, or reads nothing, loses its place.
const PATIENCE: Duration = Duration::from_secs(3600);
/// How long a client has to take its leave.
const GOODBYE: Duration = Duration::from_secs(2);

/// An OpenEnv server, with one episode on each connection. It has no authentication.
///
/// A message may hold 1 MiB and an episode 10,000 steps; a connection may be idle for an hour.
pub struct Server {
    name: String,
    task: Arc<dyn Task>,
    connections: usize,
    places: Semaphore,
    resets: Arc<AtomicU64>,
}

impl Server {
    /// Serves `task` under `name`, to at most `connections` clients at once.
    pub fn new(name: &str, task: Arc<dyn Task>, connections: u16) -> Self {
        let (connections, resets) = (connections.into(), Arc::default());
        Self { name: name.into(), task, connections, places: Semaphore::new(connections), resets }
    }

    /// Answers on `listener` until the process ends.
    pub fn run(self, listener: TcpListener) -> io::Result<()> {
        let about = json!({
            "name": self.name,
            "description": "A text environment. Each observation holds its instructions.",
            "version": env!("CARGO_PKG_VERSION"),
        });
        let constant = |value: Value| get(move || std::future::ready(Json(value.clone())));
        let routes = Router::new()
            .route("/ws", get(upgrade))
            .route("/health", constant(json!({"status": "healthy"})))
            .route("/metadata", constant(about))
            .route("/schema", constant(session::schemas()))
            .with_state(Arc::new(self));
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await
        })
    }

    async fn host(self: Arc<Self>, mut socket: WebSocket) {
        if let Ok(_place) = self.places.try_acquire() {
            self.converse(&mut socket).await;
        } else {
            let mut full = session::error("CAPACITY_REACHED", "every session is in use");
            full["data"]["max_sessions"] = self.connections.into();
            send(&mut socket, &full).await;
        }
        // The place is free before the client sees the close, so it can reconnect at once. Leaving
        // with its messages unread would reset the connection, and lose ours.
        let goodbye = async {
            let _ = socket.send(Message::Close(None)).await;
            while let Some(Ok(_)) = socket.recv().await {}
        };
        let _ = timeout(GOODBYE, goodbye).await;
    }

    async fn converse(&self, socket: &mut WebSocket) -> Option<()> {
        let mut session = Session::new(Arc::clone(&self.task), Arc::clone(&self.resets));
        loop {
            let request = match timeout(PATIENCE, socket.recv()).await.ok()??.ok()? {
                Message::Ping(_) | Message::Pong(_) => continue,
                Message::Close(_) => return None,
                message => message.into_data(),
            };
            let work = tokio::task::spawn_blocking(move || (session.answer(&request), session));
            let reply;
            (reply, session) = work.await.ok()?;
            send(socket, &reply?).await?;
        }
    }
}

async fn send(socket: &mut WebSocket, message: &Value) -> Option<()> {
    timeout(PATIENCE, socket.send(Message::text(message.to_string()))).await.ok()?.ok()
}

/// Browsers let any page open a WebSocket to loopback, and mark it with an `Origin`.
async fn upgrade(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    request: WebSocketUpgrade,
) -> Response {
    if headers.contains_key(header::ORIGIN) {
        let message = "web pages may not connect; send no Origin header";
        return (StatusCode::FORBIDDEN, message).into_response();
    }
    let request = request.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);
    request.on_upgrade(|socket| server.host(socket))
}
