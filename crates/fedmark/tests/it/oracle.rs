//! An OpenAI-compatible server that plays reader and judge, and keeps its own count of both.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

#[derive(Default)]
pub(crate) struct Books {
    pub(crate) requests: u64,
    pub(crate) tokens: u64,
    /// Each prompt that was answered, in order.
    pub(crate) answered: Vec<String>,
    /// One request in this many gets a 429.
    pub(crate) refuse_every: Option<u64>,
    /// Requests after this many get no reply.
    pub(crate) hang_after: Option<u64>,
    /// A prompt that holds this overflows the context.
    pub(crate) too_long: Option<&'static str>,
    /// What the judge says in place of a mark.
    pub(crate) verdict: Option<&'static str>,
}

pub(crate) struct Oracle {
    _runtime: tokio::runtime::Runtime,
    pub(crate) url: String,
    books: Arc<Mutex<Books>>,
}

impl Oracle {
    pub(crate) fn start() -> Self {
        let (runtime, books) = (tokio::runtime::Runtime::new().unwrap(), Arc::default());
        let kept = Arc::clone(&books);
        let answer = async move |axum::Json(request): axum::Json<Value>| {
            let prompt = request["messages"][0]["content"].as_str().unwrap();
            match respond(&kept, prompt) {
                Some(response) => response,
                None => std::future::pending().await,
            }
        };
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let routes = axum::Router::new().route("/v1/chat/completions", axum::routing::post(answer));
        runtime.spawn(axum::serve(listener, routes).into_future());
        Self { _runtime: runtime, url, books }
    }

    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    pub(crate) fn wait_for(&self, requests: u64) {
        test_support::wait_until("the requests came", 300, || self.books().requests >= requests);
    }

    pub(crate) fn assert_nothing_paid_twice(&self) {
        let books = self.books();
        assert_eq!(books.answered.iter().collect::<HashSet<_>>().len(), books.answered.len());
    }
}

fn respond(books: &Mutex<Books>, prompt: &str) -> Option<Response> {
    let books = &mut *books.lock().unwrap();
    books.requests += 1;
    if books.hang_after.is_some_and(|most| books.requests > most) {
        return None;
    } else if books.refuse_every.is_some_and(|every| books.requests.is_multiple_of(every)) {
        return Some(StatusCode::TOO_MANY_REQUESTS.into_response());
    } else if books.too_long.is_some_and(|words| prompt.contains(words)) {
        let error = json!({"error": {"message": "Too long.", "code": "context_length_exceeded"}});
        return Some((StatusCode::BAD_REQUEST, axum::Json(error)).into_response());
    }
    let record = prompt.lines().find_map(|line| serde_json::from_str::<Value>(line).ok());
    let content = match record.filter(Value::is_object) {
        Some(record) => books.verdict.map_or_else(|| judge(&record), str::to_owned),
        None => read(prompt),
    };
    let tokens = (prompt.len() + content.len()) as u64 / 4;
    books.tokens += tokens;
    books.answered.push(prompt.to_owned());
    let reply =
        json!({"choices": [{"message": {"content": content}}], "usage": {"total_tokens": tokens}});
    Some(axum::Json(reply).into_response())
}

fn shared_words(a: &str, b: &str) -> usize {
    let words = |text: &str| -> HashSet<String> {
        let all = text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 3);
        all.map(str::to_lowercase).collect()
    };
    words(a).intersection(&words(b)).count()
}

/// The first sentence of the passages that shares the most words with the question.
fn read(prompt: &str) -> String {
    let (passages, question) = prompt.rsplit_once("Question:").unwrap();
    let sentences = passages.lines().skip(1).flat_map(|line| line.split(". ")).collect::<Vec<_>>();
    let best = sentences.into_iter().rev().max_by_key(|it| shared_words(it, question));
    best.filter(|it| shared_words(it, question) > 0).unwrap_or("Unknown").to_owned()
}

/// By the share of a reference's words, or else of the question's, that the answer has.
fn judge(record: &Value) -> String {
    let wanted = record["references"][0].as_str().or(record["question"].as_str()).unwrap();
    let shared = shared_words(record["answer"].as_str().unwrap(), wanted);
    format!("Mark: {}/10", 10 * shared / shared_words(wanted, wanted).max(1))
}
