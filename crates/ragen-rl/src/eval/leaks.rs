//! Warnings about splits that cross tables.
//!
//! Each table splits on its own. Those that hold out by the hash of content agree with each other,
//! but a validation file is known only to the table that names it.

use serde_json::Value;

use crate::settings::{Config, EnvTable};

/// What decides a table's split.
struct Sources {
    kind: String,
    data: Option<String>,
    held: Option<String>,
}

impl Sources {
    fn of(table: &EnvTable) -> Self {
        let table = serde_json::to_value(table).unwrap_or_default();
        let text = |key: &str| table.get(key).and_then(Value::as_str).map(String::from);
        Self {
            kind: text("kind").unwrap_or_default().replace("math", "questions"),
            data: text("data").or(text("levels")),
            held: text("validation_data").or(text("validation_levels")),
        }
    }

    /// A file that is trained on beside a validation file is trained on whole.
    fn may_train_on(&self, validated: &Self) -> bool {
        self.kind == validated.kind
            && self.held != validated.held
            && (validated.held.is_some() || self.data.is_some())
    }
}

pub(crate) fn warnings(config: &Config) -> Vec<String> {
    let mut warnings = Vec::new();
    for (name, table) in config.env.0.iter().chain(&config.validation.env.0) {
        let validated = Sources::of(table);
        for (trained, table) in &config.env.0 {
            if Sources::of(table).may_train_on(&validated) {
                warnings.push(format!(
                    "{name}: `{trained}` may train on problems that are validated here, since a \
                     validation file is held out only by its own table; see that they share none"
                ));
            }
        }
        // WebShop's file is the shop itself, and it has no validation file.
        let is_split = validated.held.is_none() && validated.kind != "webshop";
        if let Some(file) = validated.data.filter(|_| is_split && !config.env.0.contains_key(name))
        {
            warnings.push(format!(
                "{name}: only the held-out eighth of {file} is played; for all of it, name it as \
                 the table's validation file"
            ));
        }
    }
    warnings
}
