//! Chat templates, rendered as transformers renders them.
//!
//! A template that prints today's date gives a different prompt on each day.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, ErrorKind};
use regex::Regex;
use serde_json::{Map, Value};

use crate::Error;

/// The names of a model's usual template, and of one that it may have for chats with tools.
pub(crate) const DEFAULT: &str = "default";
pub(crate) const TOOL_USE: &str = "tool_use";
/// Whether the text goes on to where the assistant's reply begins.
pub(crate) const GENERATION_PROMPT: &str = "add_generation_prompt";
/// Under which a message may have its thought.
const THOUGHT_FIELDS: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];

pub(crate) struct Templates {
    jinja: Environment<'static>,
    /// `bos_token` and the like.
    named: Map<String, Value>,
}

impl Templates {
    pub(crate) fn new(
        sources: BTreeMap<&'static str, &str>,
        named: Map<String, Value>,
    ) -> Result<Self, minijinja::Error> {
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |message: String| Err::<String, _>(invalid(message)));
        jinja.add_function("strftime_now", |format: &str| {
            jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now()).map_err(invalid)
        });
        jinja.add_filter("tojson", to_json);
        // Templates ask this of `tools`, and Python cannot iterate over `None`.
        jinja.add_test("iterable", |value: minijinja::Value| {
            !value.is_none() && value.try_iter().is_ok()
        });
        for (name, source) in sources {
            jinja.add_template_owned(name, without_generation_tags(source))?;
        }
        Ok(Self { jinja, named })
    }

    pub(crate) fn exist(&self) -> bool {
        self.jinja.get_template(DEFAULT).is_ok()
    }

    pub(crate) fn mention(&self, text: &str) -> bool {
        self.jinja.templates().any(|(_, template)| template.source().contains(text))
    }

    /// A variable that the template never mentions is an error.
    pub(crate) fn render(
        &self,
        mut messages: Value,
        variables: Map<String, Value>,
    ) -> Result<String, Error> {
        let for_tools = self.jinja.get_template(TOOL_USE).ok();
        let for_tools = for_tools.filter(|_| variables.contains_key("tools"));
        let template = for_tools.or(self.jinja.get_template(DEFAULT).ok()).ok_or_else(|| {
            Error::Request("this model has no chat template; use its instruction-tuned form".into())
        })?;
        let is_used = |name: &String| name == GENERATION_PROMPT || template.source().contains(name);
        if let Some(unused) = variables.keys().find(|name| !is_used(name)) {
            return Err(Error::Request(format!(
                "this model's chat template makes no use of `{unused}`; do without it, or choose \
                 another model"
            )));
        }
        messages.as_array_mut().into_iter().flatten().for_each(alias_thought);
        let mut context = self.named.clone();
        context.extend(["tools", "documents"].map(|name| (name.into(), Value::Null)));
        context.extend([("messages".into(), messages), (GENERATION_PROMPT.into(), true.into())]);
        context.extend(variables);
        let text = template.render(Serde(&context));
        text.map_err(|error| {
            Error::Request(format!("the chat template refuses this chat: {error}"))
        })
    }
}

/// Templates differ in where they look for a thought, so it is put in both usual places.
fn alias_thought(message: &mut Value) {
    if let Some(thought) = THOUGHT_FIELDS.iter().find_map(|field| message.get(field)).cloned() {
        message["thinking"] = message.get("thinking").unwrap_or(&thought).clone();
        message["reasoning_content"] = thought;
    }
}

/// `{% generation %}` only marks the assistant's text, in a scope of its own, as `with` has.
fn without_generation_tags(source: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})").expect("it is valid")
    });
    TAG.replace_all(source, "${1}with${2}").into()
}

fn invalid(problem: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, problem.to_string())
}

/// Python's `json.dumps`, as transformers calls it: spaced, and with nothing escaped for HTML.
fn to_json(value: minijinja::Value, options: Kwargs) -> Result<String, minijinja::Error> {
    let flag = |name| options.get::<Option<bool>>(name).map(Option::unwrap_or_default);
    let (mut value, mut bytes) = (serde_json::to_value(value).map_err(invalid)?, Vec::new());
    if flag("sort_keys")? {
        value.sort_all_objects();
    }
    let indent: Option<usize> = options.get("indent")?;
    let unit = " ".repeat(indent.unwrap_or(0).min(256));
    let format = serde_json::ser::PrettyFormatter::with_indent(unit.as_bytes());
    serde::Serialize::serialize(
        &value,
        &mut serde_json::Serializer::with_formatter(&mut bytes, format),
    )
    .map_err(invalid)?;
    let spaced = String::from_utf8_lossy(&bytes);
    let text = match (indent, options.get::<Option<Vec<String>>>("separators")?) {
        (Some(_), _) => spaced.into(),
        (None, Some(separators)) if separators == [",", ":"] => value.to_string(),
        // A line end inside a string is escaped, so these are all the formatter's.
        (None, _) => spaced.replace(",\n", ", ").replace('\n', ""),
    };
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x7f) => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    };
    Ok(if flag("ensure_ascii")? { text.encode_utf16().map(escaped).collect() } else { text })
}

#[cfg(test)]
mod tests {
    use chat::Message;
    use serde_json::json;

    use super::*;
    use crate::Tokenizer;
    use crate::source::{TOKENIZER, read, read_json};
    use crate::tests::fixture;

    fn tokenizer(templates: Value) -> Result<Tokenizer, String> {
        let folder = fixture("llama3");
        let mut settings: Value = read_json(&folder.join("tokenizer_config.json")).unwrap();
        settings["chat_template"] = templates;
        Tokenizer::new(&read(&folder.join(TOKENIZER)).unwrap(), &settings, [].into(), Vec::new())
    }

    #[test]
    fn generation_tags_the_date_and_a_template_for_tools_are_understood() {
        let usual = "{%- generation -%} {{ messages[0].name }} {%- endgeneration %} {{ strftime_now('%Y') }}";
        let named = json!([{"name": "default", "template": usual}, {"name": "tool_use", "template": "{{ tools }}"}]);
        let (tokenizer, mut message) = (tokenizer(named).unwrap(), Message::new("user", ""));
        message.fields.insert("name".into(), "Ada".into());
        let year = jiff::ZonedDateTime::now().year();
        assert_eq!(tokenizer.chat(&[message]).unwrap(), format!("Ada {year}"));
        let tools = Map::from_iter([("tools".into(), json!([{"on": true, "name": "a"}]))]);
        assert_eq!(tokenizer.chat_with(&[], &tools).unwrap(), "[{'on': True, 'name': 'a'}]");
    }

    #[test]
    #[ignore = "needs Python with transformers and TRL"]
    fn published_templates_render_as_in_transformers() {
        type Case = (Vec<Message>, Map<String, Value>, String);
        let python = std::env::var_os("STARMARK_PYTHON").expect("STARMARK_PYTHON is not set");
        let output =
            std::process::Command::new(python).arg(fixture("../templates.py")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let (mut templates, mut chats, mut faults) = (0, 0, Vec::new());
        for entry in serde_json::Deserializer::from_slice(&output.stdout).into_iter() {
            let (name, template, cases): (String, Value, Vec<Case>) = entry.unwrap();
            let tokenizer = tokenizer(template);
            (templates, chats) = (templates + 1, chats + cases.len());
            for (messages, variables, theirs) in cases {
                let ours = tokenizer.as_ref().map_err(Clone::clone).and_then(|tokenizer| {
                    tokenizer.chat_with(&messages, &variables).map_err(|error| error.to_string())
                });
                let ours = ours.unwrap_or_else(|error| error);
                let same = ours.chars().zip(theirs.chars()).take_while(|(a, b)| a == b).count();
                let from = |text: &str| {
                    String::from_iter(text.chars().skip(same.saturating_sub(20)).take(160))
                };
                faults.extend(
                    (ours != theirs)
                        .then(|| format!("{name}: {:?}, not {:?}", from(&ours), from(&theirs))),
                );
            }
        }
        println!("{chats} chats under {templates} templates");
        assert!(
            chats > 500 && faults.is_empty(),
            "{} differ:\n{}",
            faults.len(),
            faults.join("\n")
        );
    }
}
