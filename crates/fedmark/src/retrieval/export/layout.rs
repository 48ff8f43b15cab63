//! Finding a query's parts in a row, under the names that the usual systems give them.

use std::borrow::Cow;

use files::Row;
use serde_json::Value;

use super::Fields;
use crate::retrieval::check_weight;

const QUERY: &[&str] = &["query", "user_input", "question", "query_str"];
const ANSWER: &[&str] = &["response", "answer", "response.response"];
const TIME: &[&str] = &["timestamp", "time", "created_at", "start_time", "datetime", "date"];
const CONTEXTS: &[&str] =
    &["retrieved_contexts", "source_nodes", "contexts", "retrieved_texts", "response.source_nodes"];
const TEXT: &[&str] = &["text", "content", "page_content", "text_resource.text"];
const CLIENT: &[&str] = &["client", "publisher", "metadata.client", "metadata.publisher"];
const SOURCE: &[&str] = &[
    "document",
    "url",
    "source",
    "file_path",
    "path",
    "metadata.url",
    "metadata.source",
    "metadata.file_path",
    "metadata.file_name",
    "id",
];
/// Lists beside the contexts, with an item for each.
const SOURCES: &[&str] = &["retrieved_context_ids", "retrieved_ids", "sources"];

/// One time that a query was asked.
#[derive(Clone, Debug, Default)]
pub(super) struct Request {
    pub(super) line: usize,
    pub(super) query: String,
    pub(super) answer: Option<String>,
    /// As it was written.
    pub(super) time: Option<String>,
    pub(super) weight: Option<f64>,
    pub(super) slice: Option<String>,
    /// Best first.
    pub(super) contexts: Vec<Context>,
}

/// One passage that was retrieved.
#[derive(Clone, Debug, Default)]
pub(super) struct Context {
    pub(super) line: usize,
    pub(super) client: Option<String>,
    pub(super) source: Option<String>,
    pub(super) title: Option<String>,
    /// Empty if the log has none.
    pub(super) text: String,
    pub(super) score: f64,
}

impl Fields {
    /// The names by which a table's header is found.
    pub(super) fn columns(&self) -> Vec<&str> {
        let Self { query, answer, time, contexts, text, source, client, score } = self;
        let own =
            [query, answer, time, contexts, text, source, client, score].into_iter().flatten();
        let usual = [
            "query",
            "client",
            "document",
            "text",
            "score",
            "user_input",
            "question",
            "retrieved_contexts",
            "contexts",
            "span_kind",
        ];
        own.filter_map(|path| path.split('.').next())
            .filter(|name| !name.is_empty())
            .chain(usual)
            .collect()
    }

    pub(super) fn is_numeric(&self, column: &str) -> bool {
        [self.score.as_deref().unwrap_or("score"), "weight"]
            .iter()
            .any(|name| files::same_name(name, column))
    }

    pub(super) fn is_result(&self, row: &Row) -> bool {
        let has = |own, usual| find(row, own, usual).next().is_some();
        self.contexts.is_none() && has(&self.score, &["score"]) && has(&self.text, &["text"])
    }

    /// If the row has a list of contexts.
    pub(super) fn nested(&self, line: usize, row: &Row) -> Result<Option<Request>, String> {
        let Some(items) = find(row, &self.contexts, CONTEXTS).next() else { return Ok(None) };
        let items = list(items)
            .ok_or("its contexts are not a whole list; write one such as [\"one\", \"two\"]")?;
        let mut contexts =
            Vec::from_iter(items.iter().zip(0..).map(|(item, rank)| self.item(line, item, rank)));
        let beside = |own, usual| match find(row, own, usual).find_map(list) {
            Some(names) if names.len() != items.len() => Err(format!(
                "it has {} contexts, and {} sources or clients; give one for each",
                items.len(),
                names.len()
            )),
            names => Ok(Vec::from_iter(names.iter().flat_map(|names| names.iter().map(as_text)))),
        };
        for (context, source) in contexts.iter_mut().zip(beside(&self.source, SOURCES)?) {
            context.source = context.source.take().or(source);
        }
        for (context, client) in contexts.iter_mut().zip(beside(&self.client, &["clients"])?) {
            context.client = context.client.take().or(client);
        }
        self.request(line, row, contexts).map(Some)
    }

    /// A row that is one result, unless it has no text.
    pub(super) fn flat(&self, line: usize, row: &Row) -> Result<Option<Request>, String> {
        let context = self.context(line, &[row]);
        if find(row, &self.text, TEXT).next().is_none() {
            return Ok(None);
        }
        let score = number(row, &self.score, "score")?
            .ok_or("`score` is missing or empty; give it a value, higher for better")?;
        self.request(line, row, vec![Context { score, ..context }]).map(Some)
    }

    fn request(&self, line: usize, row: &Row, contexts: Vec<Context>) -> Result<Request, String> {
        let missing =
            "`query` is missing or empty; give it a value, or name its field in `log.fields.query`";
        let (query, weight) =
            (text(row, &self.query, QUERY).ok_or(missing)?, number(row, &None, "weight")?);
        check_weight(weight)?;
        let (answer, time) = (text(row, &self.answer, ANSWER), text(row, &self.time, TIME));
        Ok(Request {
            line,
            query,
            answer,
            time,
            weight,
            slice: text(row, &None, &["slice"]),
            contexts,
        })
    }

    /// One of a list of contexts: a text, or a record. LlamaIndex wraps that in a `node`, and
    /// OpenInference in a `document`.
    pub(super) fn item(&self, line: usize, item: &Value, rank: u32) -> Context {
        let context = match item {
            Value::Object(row) => {
                let inner =
                    ["node", "document"].into_iter().filter_map(|name| row.get(name)?.as_object());
                self.context(line, &Vec::from_iter(inner.chain([row])))
            }
            text => Context { line, text: as_text(text).unwrap_or_default(), ..Context::default() },
        };
        Context { score: -f64::from(rank), ..context }
    }

    fn context(&self, line: usize, scopes: &[&Row]) -> Context {
        let first = |own, usual| scopes.iter().find_map(|row| text(row, own, usual));
        let (client, source, title) =
            (first(&self.client, CLIENT), first(&self.source, SOURCE), first(&None, &["title"]));
        Context {
            line,
            client,
            source,
            title,
            text: first(&self.text, TEXT).unwrap_or_default(),
            score: 0.0,
        }
    }
}

/// The values at the user's `own` path, or else at the `usual` ones. A path may lead into a record that
/// was saved as text.
fn find<'a>(
    row: &'a Row,
    own: &'a Option<String>,
    usual: &'a [&'a str],
) -> impl Iterator<Item = Cow<'a, Value>> {
    let within_text = move |path: &str| {
        let (first, rest) = path.split_once('.')?;
        let record = files::literal(
            files::field(row, first)?.as_str().filter(|text| text.starts_with('{'))?,
        )?;
        files::field(record.as_object()?, rest).cloned()
    };
    let paths = own.as_deref().into_iter().chain(usual.iter().copied().filter(|_| own.is_none()));
    paths.filter(|path| !path.is_empty()).filter_map(move |path| {
        files::field(row, path).map(Cow::Borrowed).or_else(|| within_text(path).map(Cow::Owned))
    })
}

fn text(row: &Row, own: &Option<String>, usual: &[&str]) -> Option<String> {
    find(row, own, usual).find_map(|value| as_text(&value))
}

fn number(row: &Row, own: &Option<String>, usual: &str) -> Result<Option<f64>, String> {
    let parsed = |value: Cow<Value>| {
        let written = || value.as_str()?.parse::<files::Decimal>().ok()?.to_string().parse().ok();
        value
            .as_f64()
            .or_else(written)
            .ok_or_else(|| format!("`{usual}` must be a finite number, such as 0.5"))
    };
    find(row, own, &[usual]).next().map(parsed).transpose()
}

pub(super) fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()).filter(|text| !text.trim().is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// A table's cell holds a list as text.
pub(super) fn list(value: Cow<Value>) -> Option<Cow<[Value]>> {
    match value {
        Cow::Borrowed(Value::Array(items)) => Some(items.into()),
        Cow::Owned(Value::Array(items)) => Some(items.into()),
        text => list(Cow::Owned(files::literal(text.as_str()?).filter(Value::is_array)?)),
    }
}
