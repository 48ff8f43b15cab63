//! An observation's fields: those that the model reads, and those that the settings name in vain.

use std::sync::{Mutex, PoisonError};

use files::{Row, field};
use serde_json::Value;

use super::Settings;
use crate::Error;
use crate::questions::rows::{names, text};

const TEXTS: &str = "text_fields";
const METRICS: &str = "metric_fields";

pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or(value.as_bool().map(f64::from))
}

/// The chosen fields, a line each. With none chosen, all that are not the run's own business:
/// bare if there is one, and named if there are several.
pub(super) fn shown(fields: &Row, settings: &Settings) -> Result<String, Error> {
    let chosen = &settings.text_fields;
    if !chosen.is_empty() {
        let texts: Vec<_> =
            chosen.iter().filter_map(|name| field(fields, name)).map(text).collect();
        if texts.is_empty() {
            return Err(absent("text", &chosen.join("` or `"), fields, TEXTS));
        }
        return Ok(texts.join("\n"));
    }
    let named = settings.success_field.iter().chain(&settings.metric_fields).map(String::as_str);
    let hidden: Vec<_> = named.chain(["metadata"]).filter_map(|name| field(fields, name)).collect();
    let open = fields.iter().filter(|(_, value)| !value.is_null());
    let open = open.filter_map(|(name, value)| Some((name, without(value, &hidden)?)));
    Ok(match &open.collect::<Vec<_>>()[..] {
        [(_, only)] => text(only),
        all => {
            Vec::from_iter(all.iter().map(|(name, it)| format!("{name}: {}", text(it)))).join("\n")
        }
    })
}

/// A copy that lacks the `hidden` parts, unless they are all that it has. They are known by their
/// addresses, so that what is hidden is just what [`field`] finds.
fn without(value: &Value, hidden: &[&Value]) -> Option<Value> {
    match value {
        _ if hidden.iter().any(|part| std::ptr::eq(*part, value)) => None,
        Value::Object(parts) if !parts.is_empty() => {
            let kept = parts.iter().filter_map(|(k, it)| Some((k.clone(), without(it, hidden)?)));
            Some(kept.collect::<Row>()).filter(|kept| !kept.is_empty()).map(Value::Object)
        }
        Value::Array(items) if !items.is_empty() => {
            let kept: Vec<_> = items.iter().filter_map(|item| without(item, hidden)).collect();
            Some(kept).filter(|kept| !kept.is_empty()).map(Value::Array)
        }
        _ => Some(value.clone()),
    }
}

pub(super) fn absent(what: &str, name: &str, fields: &Row, key: &str) -> Error {
    let found = names(fields);
    let detail = format!("no {what} at `{name}`; the observation has {found}; change `{key}`");
    Error::remote("field missing", detail)
}

/// The settings' keys and the fields in them that no observation has had, once there has been one.
///
/// A field may rightly be missing from whole episodes, such as those that are lost. To fail them
/// would bias the scores, so a misspelt name gets a warning.
#[derive(Default)]
pub(super) struct Unseen(Mutex<Option<Vec<(&'static str, String)>>>);

impl Unseen {
    pub(super) fn cross_off(&self, fields: &Row, settings: &Settings) {
        let all = || {
            let texts = settings.text_fields.iter().map(|name| (TEXTS, name.clone()));
            texts.chain(settings.metric_fields.iter().map(|name| (METRICS, name.clone()))).collect()
        };
        let mut unseen = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        unseen.get_or_insert_with(all).retain(|(key, name)| {
            field(fields, name).is_none_or(|value| *key == METRICS && number(value).is_none())
        });
    }

    pub(super) fn warning(&self) -> Option<String> {
        let unseen = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let said = unseen.iter().flatten().map(|(key, name)| {
            let what = if *key == METRICS { "a number" } else { "anything" };
            Some(format!("no observation so far has had {what} at `{name}`; check `{key}`"))
        });
        crate::split::joined(said)
    }
}
