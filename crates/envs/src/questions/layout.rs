//! Finds the prompt and the answer in a row: by the settings, or where the usual data sets put them.

use chat::Message;
use files::{Row, field, literal};
use serde_json::Value;

use super::rows::{names, text};
use super::search::SearchSettings;
use super::{Match, Question, Rewards, Settings, maths};

/// verl's, GSM8K's, MetaMathQA's and MATH's, in that order.
pub(crate) const PROMPTS: [&str; 4] = ["prompt", "question", "query", "problem"];
const ANSWERS: [&str; 4] = ["reward_model.ground_truth", "answer", "response", "solution"];
/// MetaMathQA rephrases each question many times. They are one problem, and stay on one side.
const ORIGINAL: &str = "original_question";

pub(super) struct Layout<'a> {
    prompts: Vec<&'a str>,
    answers: Vec<&'a str>,
    /// Whether a command scores answers, which needs the whole row.
    commanded: bool,
    /// Whether a match does, which needs an answer in it.
    matched: bool,
    /// Whether the answer field holds a worked solution.
    solutions: bool,
}

impl<'a> Layout<'a> {
    pub(super) fn new(settings: &'a Settings, rewards: &Rewards, is_math: bool) -> Self {
        Self {
            prompts: fields(&settings.prompt_field, &PROMPTS),
            answers: fields(&settings.answer_field, &ANSWERS),
            commanded: rewards.has_command(),
            matched: rewards.matches().next().is_some(),
            solutions: is_math || rewards.matches().any(|matching| matching == Match::Math),
        }
    }

    pub(super) fn for_search(settings: &'a SearchSettings) -> Self {
        let answers = fields(
            &settings.answer_field,
            &[&["ground_truth", "golden_answers"][..], &ANSWERS].concat(),
        );
        Self {
            prompts: fields(&settings.prompt_field, &PROMPTS),
            answers,
            commanded: false,
            matched: true,
            solutions: false,
        }
    }

    pub(super) fn columns(&self) -> Vec<&'a str> {
        [&self.prompts[..], &self.answers].concat()
    }

    /// The row's content, by which overlap is judged, and its question.
    pub(super) fn question(&self, row: Row) -> Result<(String, Question), String> {
        // Text is a list only if it can be meant as one: `[1, 2]` is more likely an interval.
        let unpacked = |cell: &Value, is_item: fn(&Value) -> bool| {
            let is_list = |list: &Value| list.as_array().is_some_and(|all| all.iter().any(is_item));
            cell.as_str().and_then(literal).filter(is_list).unwrap_or_else(|| cell.clone())
        };
        let first = |fields: &[&str]| fields.iter().find_map(|name| found(&row, name));
        let missing = |what: &str, fields: &[&str], remedy: &str| {
            let (wanted, found) = (fields.join("` or `"), names(&row));
            format!("no {what} in `{wanted}`; the row has {found}; fill it in, or set {remedy}")
        };
        let prompt = first(&self.prompts).filter(|prompt| !text(prompt).trim().is_empty());
        let prompt = prompt.ok_or_else(|| missing("prompt", &self.prompts, "`prompt_field`"))?;
        let (preamble, prompt) = chat(&unpacked(&prompt, |item| item.get("role").is_some()))?;
        let answers = first(&self.answers)
            .map_or(Vec::new(), |value| self.accepted(&unpacked(&value, Value::is_string)));
        if answers.is_empty() && self.matched {
            return Err(missing("answer", &self.answers, "`answer_field` or a reward `command`"));
        }
        let content = field(&row, ORIGINAL).map(text).unwrap_or_else(|| {
            let asked =
                preamble.iter().filter(|said| said.role != "system" && !said.content.is_empty());
            asked.map(|said| format!("{} ", said.content)).collect::<String>() + &prompt
        });
        let row = if self.commanded { row } else { Row::new() };
        Ok((content, Question { preamble, prompt, answers, row }))
    }

    /// One answer, or a list of which any will do.
    fn accepted(&self, value: &Value) -> Vec<String> {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let plain = items.iter().filter(|item| !(item.is_object() || item.is_null())).map(text);
        let short = |whole: String| match self.solutions {
            true => maths::final_answer(&whole),
            false => whole.trim().to_owned(),
        };
        plain.map(short).filter(|answer| !answer.is_empty()).collect()
    }
}

fn fields<'a>(chosen: &'a Option<String>, usual: &[&'a str]) -> Vec<&'a str> {
    chosen.as_deref().map_or(usual.to_vec(), |name| vec![name])
}

/// The value at a path, which may lead into a record that was saved as text.
fn found(row: &Row, path: &str) -> Option<Value> {
    field(row, path).cloned().or_else(|| {
        let (column, _) = path.split_once('.')?;
        let record = literal(field(row, column)?.as_str()?)?;
        field(&Row::from_iter([(column.into(), record)]), path).cloned()
    })
}

/// A prompt is text, or a list of messages that ends with the user's.
fn chat(prompt: &Value) -> Result<(Vec<Message>, String), String> {
    if !prompt.is_array() {
        return Ok((Vec::new(), text(prompt)));
    }
    let refusal = "a prompt must be text, or a list of messages that ends with the user's";
    let mut messages: Vec<Message> =
        serde_json::from_value(prompt.clone()).map_err(|error| format!("{refusal}: {error}"))?;
    let last = messages.last_mut().filter(|last| last.role == "user").ok_or(refusal)?;
    let asked = std::mem::take(&mut last.content);
    messages.pop_if(|last| last.fields.is_empty());
    Ok((messages, asked))
}
