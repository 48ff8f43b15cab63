//! Tool calls, as models write them.

use serde_json::{Value, json};

/// What most models open a call with.
pub const CALL: &str = "<tool_call>";
/// What they close it with.
pub const CALL_END: &str = "</tool_call>";
/// Llama 3 may open a call with this.
pub const LLAMA_CALL: &str = "<|python_tag|>";

/// The calls in a reply, each as `{"name": …, "arguments": {…}}`, or as written if it cannot be read.
///
/// Qwen and SmolLM put each call, or a list of them, between tags. Llama 3 writes bare JSON, with
/// `parameters` for `arguments`.
pub fn parse(reply: &str) -> Vec<String> {
    let bare = reply.trim().trim_start_matches(LLAMA_CALL).trim_start();
    if bare.starts_with(['{', '['])
        && (!bare.contains(CALL) || serde_json::from_str::<Value>(bare).is_ok())
    {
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
pub fn read(call: &str) -> Option<Value> {
    standard(&serde_json::from_str(call).ok()?)
}

/// `text` followed by a call, as [`parse`] reads it.
pub fn append(text: String, call: &Value) -> String {
    format!("{text}{CALL}\n{call}\n{CALL_END}")
}

/// What a reply says before its first call.
pub fn remark(reply: &str) -> &str {
    reply.split(CALL).next().unwrap_or_default()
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
            (&format!("[Sure] <tool_call>{add}</tool_call>"), vec![add]),
            ("It is 2.", vec![]),
        ] {
            assert_eq!(parse(reply), expected, "{reply}");
        }
    }
}
