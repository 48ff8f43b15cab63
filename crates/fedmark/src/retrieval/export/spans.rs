//! OpenTelemetry's spans with OpenInference's attributes: as OTLP's JSON, as the Python SDK prints them,
//! or as the rows of Phoenix's table.
//!
//! Each retriever's span is a request. Its answer is in another span of its trace, so traces are held
//! until the file has moved well past them.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::{replace, take};

use files::Row;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{Context, Fields, Request, as_text, list};

/// A trace is complete once spans that take this much memory have followed its last.
const WINDOW: usize = 48 << 20;

struct Span {
    line: usize,
    id: String,
    parent: Option<String>,
    /// As it was written. Within a file, its length and then its text give the order.
    start: String,
    role: Role,
}

enum Role {
    Retriever {
        query: Option<String>,
        contexts: Vec<Context>,
    },
    Reranker(Vec<Context>),
    /// A language model's reply.
    Reply(String),
    /// What any other step gave, if that is plain text.
    Output(String),
    Other,
}

#[derive(Default)]
pub(super) struct Traces {
    /// Those that had a span in this window, and those whose last was in the one before.
    fresh: HashMap<String, Vec<Span>>,
    stale: HashMap<String, Vec<Span>>,
    bytes: usize,
}

impl Traces {
    /// Takes the spans of `row`, and gives the requests that are complete. `None` if it is no span.
    pub(super) fn take(&mut self, line: usize, row: &Row, fields: &Fields) -> Option<Vec<Request>> {
        if let Some(resources) = row.get("resourceSpans").or(row.get("resource_spans")) {
            let scopes = items(resources)
                .flat_map(|own| items(own.get("scopeSpans").unwrap_or(&own["scope_spans"])));
            for span in scopes.flat_map(|scope| items(&scope["spans"])).filter_map(Value::as_object)
            {
                self.add(line, span, fields);
            }
        } else if !row.keys().any(|key| key.starts_with("attributes"))
            || self.add(line, row, fields).is_none()
        {
            return None;
        }
        Some(if self.bytes > WINDOW { self.turn() } else { Vec::new() })
    }

    /// Starts a new window, and gives the requests of the traces that the last did not touch.
    pub(super) fn turn(&mut self) -> Vec<Request> {
        self.bytes = 0;
        let traces = replace(&mut self.stale, take(&mut self.fresh))
            .into_iter()
            .sorted_by(|a, b| (a.1[0].line, &a.0).cmp(&(b.1[0].line, &b.0)));
        traces.flat_map(|(_, spans)| requests(spans)).collect()
    }

    fn add(&mut self, line: usize, row: &Row, fields: &Fields) -> Option<()> {
        let first =
            |paths: &[&str]| paths.iter().find_map(|path| as_text(files::field(row, path)?));
        let (trace, id) =
            (first(&["trace_id", "context.trace_id"])?, first(&["span_id", "context.span_id"])?);
        let attributes = attributes(row);
        let text = |key: &str| as_text(attributes.get(key)?);
        let plain = |side: &str| {
            text(&format!("{side}.value")).filter(|_| {
                text(&format!("{side}.mime_type")).is_none_or(|own| own == "text/plain")
            })
        };
        let documents = |key| {
            Vec::from_iter(
                documents(&attributes, key)
                    .zip(0..)
                    .map(|(item, rank)| fields.item(line, &item, rank)),
            )
        };
        let kind =
            text("openinference.span.kind").or_else(|| first(&["span_kind"])).unwrap_or_default();
        let role = match &*kind.to_uppercase() {
            "RETRIEVER" => Role::Retriever {
                query: plain("input").or_else(|| text("input.value")),
                contexts: documents("retrieval.documents"),
            },
            "RERANKER" => Role::Reranker(documents("reranker.output_documents")),
            "LLM" => {
                let keys = [
                    "llm.output_messages.0.message.content",
                    "llm.output_messages.0.message.contents.0.message_content.text",
                ];
                keys.into_iter()
                    .find_map(text)
                    .or_else(|| plain("output"))
                    .map_or(Role::Other, Role::Reply)
            }
            _ => plain("output").map_or(Role::Other, Role::Output),
        };
        self.bytes += 400
            + match &role {
                Role::Retriever { contexts, .. } | Role::Reranker(contexts) => {
                    contexts.iter().map(|own| 300 + own.text.len()).sum()
                }
                Role::Reply(text) | Role::Output(text) => text.len(),
                Role::Other => 0,
            };
        let (parent, start) = (
            first(&["parent_id", "parent_span_id"]),
            first(&["start_time", "start_time_unix_nano"]),
        );
        let earlier = self.stale.remove(&trace).unwrap_or_default();
        self.fresh.entry(trace).or_insert(earlier).push(Span {
            line,
            id,
            parent,
            start: start.unwrap_or_default(),
            role,
        });
        Some(())
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// By their dotted names, with every list and record spelt out.
fn attributes(row: &Row) -> BTreeMap<String, Value> {
    fn spell(key: String, value: &Value, found: &mut BTreeMap<String, Value>) {
        let below = |name: &dyn std::fmt::Display| {
            if key.is_empty() { name.to_string() } else { format!("{key}.{name}") }
        };
        let is_list = key.ends_with("documents") || key.ends_with("output_messages");
        match (value, is_list.then(|| list(Cow::Borrowed(value))).flatten()) {
            (_, Some(items)) => {
                items.iter().zip(0..).for_each(|(item, at)| spell(below(&at), item, found))
            }
            (Value::Object(row), _) if !key.ends_with("metadata") => {
                row.iter().for_each(|(name, own)| spell(below(name), own, found))
            }
            // OTLP lists pairs, and wraps each value in its type.
            (Value::Array(pairs), _) if key.is_empty() => {
                let pair = |own: &Value| {
                    Some((
                        own["key"].as_str()?.into(),
                        own["value"].as_object()?.values().next()?.clone(),
                    ))
                };
                found.extend(pairs.iter().filter_map(pair));
            }
            _ => _ = found.insert(key, value.clone()),
        }
    }
    let mut found = BTreeMap::new();
    for (key, value) in
        row.iter().filter_map(|(key, value)| Some((key.strip_prefix("attributes")?, value)))
    {
        spell(key.trim_start_matches('.').into(), value, &mut found);
    }
    found
}

/// The records `{"document": {…}}` under `list`, in order.
fn documents(
    attributes: &BTreeMap<String, Value>,
    list: &str,
) -> impl Iterator<Item = Value> + use<> {
    let mut documents = BTreeMap::<u32, Row>::new();
    let part = |key: &str| {
        let (number, name) = key.strip_prefix(list)?.strip_prefix('.')?.split_once(".document.")?;
        Some((number.parse().ok()?, name.to_owned()))
    };
    for ((number, name), value) in
        attributes.iter().filter_map(|(key, value)| Some((part(key)?, value)))
    {
        let record = value.as_str().filter(|_| name == "metadata").and_then(files::literal);
        documents.entry(number).or_default().insert(name, record.unwrap_or_else(|| value.clone()));
    }
    documents.into_values().map(|document| json!({ "document": document }))
}

/// A retriever within another is part of that one. Its answer is the last reply before the next retrieval,
/// within the nearest step that has one, or else the output of the nearest step that has that. A reranker
/// in between says what the model was shown. Retrievals that serve one reply are one request.
fn requests(mut spans: Vec<Span>) -> Vec<Request> {
    spans.sort_by(|a, b| (a.start.len(), &a.start, &a.id).cmp(&(b.start.len(), &b.start, &b.id)));
    // An exporter that tries again writes a span twice.
    spans.dedup_by(|a, b| a.id == b.id);
    let places: HashMap<&str, usize> = spans.iter().map(|span| &*span.id).zip(0..).collect();
    let above = |at: usize| {
        let parent = |id: &&str| spans[*places.get(id)?].parent.as_deref();
        std::iter::successors(spans[at].parent.as_deref(), parent).take(spans.len())
    };
    let is_request = |at: usize| matches!(&spans[at].role, Role::Retriever { contexts, .. } if !contexts.is_empty());
    let is_within = |at| above(at).any(|id| places.get(id).is_some_and(|&own| is_request(own)));
    let mut steps = HashMap::<&str, Vec<usize>>::new();
    let matters = |&at: &usize| {
        is_request(at) || matches!(spans[at].role, Role::Reply(_) | Role::Reranker(_))
    };
    for at in (0..spans.len()).filter(matters).filter(|&at| !is_within(at)) {
        above(at).for_each(|id| steps.entry(id).or_default().push(at));
    }

    let found = spans.iter().filter_map(|span| {
        if let Role::Retriever { contexts, .. } = &span.role { Some(contexts) } else { None }
    });
    let retrieved: HashSet<&str> = found.flatten().map(|own| &*own.text).collect();
    let request = |(at, span): (usize, &Span)| {
        let Role::Retriever { query, contexts } = &span.role else { return None };
        let later = |id: &str| {
            let step = steps
                .get(id)
                .map_or(&[][..], |step| &step[step.partition_point(|&own| own <= at)..]);
            // Retrievals in a row serve one answer.
            step.iter()
                .skip_while(|&&own| is_request(own))
                .take_while(|&&own| !is_request(own))
                .copied()
        };
        let reply = |id| later(id).filter(|&own| matches!(spans[own].role, Role::Reply(_))).last();
        let output =
            |id| places.get(id).copied().filter(|&own| matches!(spans[own].role, Role::Output(_)));
        let reply = above(at).find_map(reply);
        let answer = match reply.or_else(|| above(at).find_map(output)).map(|own| &spans[own].role)
        {
            Some(Role::Reply(text) | Role::Output(text)) => Some(text.clone()),
            _ => None,
        };
        // One that rewrites its texts says nothing of whose they were.
        let reranked = above(at).take(1).flat_map(later).filter_map(|own| match &spans[own].role {
            Role::Reranker(kept) if kept.iter().all(|own| retrieved.contains(&*own.text)) => {
                Some(kept)
            }
            _ => None,
        });
        let is_from_here = |own: &&Context| contexts.iter().any(|found| found.text == own.text);
        let kept = reranked.map(|kept| kept.iter().filter(is_from_here).cloned().collect_vec());
        let contexts = kept
            .reduce(|earlier, last| if last.is_empty() { earlier } else { last })
            .unwrap_or_else(|| contexts.clone());
        let (query, time) = (
            query.clone().unwrap_or_default(),
            Some(span.start.clone()).filter(|own| !own.is_empty()),
        );
        Some((
            reply.unwrap_or(at),
            Request { line: span.line, query, answer, time, contexts, ..Request::default() },
        ))
    };
    let outermost = spans.iter().enumerate().filter(|own| is_request(own.0) && !is_within(own.0));
    let served = BTreeMap::from_iter(outermost.filter_map(request).into_group_map());
    let joined = served.into_values().filter_map(|group| {
        let mut request = group.into_iter().reduce(|mut first, next| {
            first.contexts.extend(next.contexts);
            first
        })?;
        let distinct =
            request.contexts.into_iter().unique_by(|own| (own.source.clone(), own.text.clone()));
        request.contexts = distinct
            .zip(0..)
            .map(|(own, rank)| Context { score: -f64::from(rank), ..own })
            .collect();
        Some(request)
    });
    joined.collect()
}
