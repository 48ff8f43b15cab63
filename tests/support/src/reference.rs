//! The manual's tables of settings, made from the types' keys, defaults and comments.

use std::path::Path;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

const MARK: &str = "<!-- Made from the types. To renew: UPDATE_DOCS=1 cargo test --release --workspace the_manual -->";

/// The JSON Schema of `T`, with no references in it.
pub fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// A section for the table at `path`, and for each table within it. A key must have a comment.
pub fn tables(path: &str, schema: &Value) -> String {
    section(path, schema, &mut Vec::new())
}

/// Checks what `page` has below its mark, or with `UPDATE_DOCS` set, writes `tables` there.
pub fn assert_manual_has(page: &str, tables: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(page);
    let text = std::fs::read_to_string(&path).unwrap();
    let due = format!("{}{MARK}\n{tables}", text.split(MARK).next().unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(&path, due).unwrap();
    }
    assert!(text == due, "docs/{page} is out of date. {MARK}");
}

/// `seen` has the tables so far, so that one with the same keys can refer back.
fn section<'a>(path: &str, schema: &'a Value, seen: &mut Vec<(&'a Value, String)>) -> String {
    let (keys, about) = (&schema["properties"], words(schema));
    let mut text = match path {
        "" => "\n## Outside any table\n".to_owned(),
        _ => format!("\n## `[{path}]`\n\n{about}\n"),
    };
    if let Some((_, first)) = seen.iter().find(|(other, _)| *other == keys) {
        return format!("{} It has the keys of `[{first}]`.\n", text.trim_end());
    }
    seen.push((keys, path.to_owned()));
    text += "\n| Key | Default | Meaning |\n|---|---|---|\n";
    let mut inner = String::new();
    for (key, value) in keys.as_object().unwrap().iter().filter(|(_, it)| it["const"].is_null()) {
        let whole = format!("{path}.{key}").trim_start_matches('.').to_owned();
        assert!(!words(value).is_empty(), "`{whole}` has no comment");
        if value["properties"].is_object() {
            inner += &section(&whole, value, seen);
            continue;
        }
        let is_required =
            schema["required"].as_array().is_some_and(|it| it.contains(&key[..].into()));
        let default = if is_required { "required".into() } else { default(&value["default"]) };
        let meaning = words(value) + &choices(value);
        text += &format!("| `{key}` | {default} | {} |\n", meaning.replace('|', "\\|"));
    }
    text + &inner
}

fn words(schema: &Value) -> String {
    Vec::from_iter(schema["description"].as_str().unwrap_or_default().split_whitespace()).join(" ")
}

fn default(value: &Value) -> String {
    match value {
        Value::Null | Value::Object(_) => String::new(),
        Value::Array(items) if items.is_empty() => String::new(),
        value => format!("`{value}`"),
    }
}

/// The names of an enum's variants, each with its comment if it has one.
fn choices(schema: &Value) -> String {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let name = |name: &Value| Some(format!("<br>`{}`", name.as_str()?));
    let own = name(&schema["const"]).map(|name| format!("{name}: {}", words(schema)));
    let inner = list("oneOf").chain(list("anyOf")).map(choices);
    list("enum").filter_map(name).chain(own).chain(inner).collect()
}
