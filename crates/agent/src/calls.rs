//! Tool calls, as models write them and as chat templates take their schemas.

use envs::Tool;
use serde_json::{Value, json};

const CALL: &str = "<tool_call>";
const CALL_END: &str = "</tool_call>";
/// Llama 3 may open a call with this.
const LLAMA_CALL: &str = "<|python_tag|>";
/// The one tool of an environment that has none of its own.
const ACT: &str = "act";

/// The calls in a reply, each as `{"name": …, "arguments": {…}}`, or as written if it cannot be read.
///
/// Qwen and SmolLM put each call, or a list of them, between tags. Llama 3 writes bare JSON, with
/// `parameters` for `arguments`.
pub(crate) fn parse(reply: &str) -> Vec<String> {
    let bare = reply.trim().trim_start_matches(LLAMA_CALL).trim_start();
    if bare.starts_with(['{', '[']) {
        return in_block(bare);
    }
    let blocks = reply.split(CALL).skip(1).filter_map(|rest| rest.split_once(CALL_END));
    blocks.flat_map(|(block, _)| in_block(block)).collect()
}

fn in_block(block: &str) -> Vec<String> {
    let calls = match serde_json::from_str(block) {
        Ok(Value::Array(calls)) => calls,
        Ok(call) => vec![call],
        Err(_) => return vec![block.trim().into()],
    };
    calls.iter().map(|call| standard(call).as_ref().unwrap_or(call).to_string()).collect()
}

fn standard(call: &Value) -> Option<Value> {
    let arguments = match call.get("arguments").or(call.get("parameters")) {
        None => json!({}),
        Some(Value::String(quoted)) => serde_json::from_str(quoted).ok()?,
        Some(arguments) => arguments.clone(),
    };
    let name = call["name"].as_str()?;
    arguments.is_object().then(|| json!({"name": name, "arguments": arguments}))
}

/// A call that [`parse`] gave, if it could be read.
pub(crate) fn read(call: &str) -> Option<Value> {
    standard(&serde_json::from_str(call).ok()?)
}

/// `text` followed by a call, as [`parse`] reads it.
pub(crate) fn append(text: String, call: &Value) -> String {
    format!("{text}{CALL}\n{call}\n{CALL_END}")
}

/// What a reply says before its first call.
pub(crate) fn remark(reply: &str) -> &str {
    reply.split(CALL).next().unwrap_or_default()
}

/// What a call asks of an environment with these tools, unless it names none of them.
pub(crate) fn action(call: &str, tools: &[Tool]) -> Option<String> {
    let call = read(call)?;
    if tools.is_empty() {
        let action = call["arguments"].get("action").filter(|_| call["name"] == ACT)?;
        return Some(action.as_str().map_or_else(|| action.to_string(), String::from));
    }
    tools.iter().any(|tool| call["name"] == *tool.name).then(|| call.to_string())
}

/// The tools in OpenAI's layout, which templates expect. With none, one that takes an action.
pub(crate) fn schemas(tools: &[Tool], actions: Option<&[String]>) -> Value {
    let function = |name: &str, description: &str, parameters: &Value| {
        let function = json!({"name": name, "description": description, "parameters": parameters});
        json!({"type": "function", "function": function})
    };
    if !tools.is_empty() {
        return tools
            .iter()
            .map(|it| function(&it.name, &it.description, &it.parameters))
            .collect();
    }
    let mut action = json!({"type": "string"});
    if let Some(actions) = actions {
        action["enum"] = actions.into();
    }
    let parameters =
        json!({"type": "object", "properties": {"action": action}, "required": ["action"]});
    json!([function(ACT, "Takes one action, and returns the new state.", &parameters)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_family_s_calls_are_read() {
        let add = r#"{"name":"add","arguments":{"n":1}}"#;
        for (reply, expected) in [
            (r#"Sure. <tool_call> {"name": "add", "arguments": {"n": 1}} </tool_call>"#, vec![add]),
            (&format!("<tool_call>[{add}, {add}]</tool_call>"), vec![add, add]),
            (r#"<|python_tag|>{"name": "add", "parameters": {"n": 1}}"#, vec![add]),
            (r#"{"name": "add", "arguments": "{\"n\": 1}"}"#, vec![add]),
            (
                &format!("<tool_call>add(1)</tool_call><tool_call>{add}</tool_call>"),
                vec!["add(1)", add],
            ),
            (&format!("<tool_call>{add}"), vec![]),
            ("It is 2.", vec![]),
        ] {
            assert_eq!(parse(reply), expected, "{reply}");
        }
    }
}
