//! A model behind an OpenAI-compatible endpoint, where tool calls are fields and not text.

use lm::api::Client;
use serde_json::{Map, Value, json};

use crate::policy::{Answer, Ask, Reply};
use crate::prompt::Chat;
use crate::{End, Prompting, calls};

pub(crate) fn reply(client: &Client, temperature: f32, ask: &Ask, prompt: &Prompting) -> Answer {
    let mut fields = Map::new();
    fields.extend(ask.chat.tools().map(|tools| ("tools".into(), tools.clone())));
    if !prompt.template.is_empty() {
        fields.insert("chat_template_kwargs".into(), prompt.template.clone().into());
    }
    let seed = ask.seed.bits();
    let message = client
        .complete(&messages(&ask.chat), &fields, temperature, prompt.reply_tokens, seed)
        .map_err(|error| End::fault(error.reason(), &error))?;
    let content = message["content"].as_str().unwrap_or_default().to_owned();
    let made = message["tool_calls"].as_array().into_iter().flatten();
    let text = made.fold(content, |text, call| calls::append(text, &call["function"]));
    Ok(Reply { text, ..Reply::default() })
}

/// A reply that tool messages follow is sent as calls, and each message names the call it answers.
fn messages(chat: &Chat) -> Vec<Value> {
    let mut sent = Vec::new();
    for exchange in chat.messages.chunk_by(|_, next| next.role == "tool") {
        let (first, results, at) = (&exchange[0], &exchange[1..], sent.len());
        sent.push(json!(first));
        if results.is_empty() {
            continue;
        }
        let id = |index: usize| format!("call{:05}", at + index);
        let call = |(index, call): (usize, &String)| {
            let call = calls::read(call).unwrap_or(json!({"name": "unreadable", "arguments": {}}));
            let function =
                json!({"name": call["name"], "arguments": call["arguments"].to_string()});
            json!({"id": id(index), "type": "function", "function": function})
        };
        let made = calls::parse(crate::reply::after_thought(&first.content).1);
        sent[at]["content"] = calls::remark(&first.content).into();
        sent[at]["tool_calls"] = made.iter().enumerate().map(call).collect();
        sent.extend(results.iter().enumerate().map(|(index, result)| {
            json!({"role": "tool", "tool_call_id": id(index), "content": result.content})
        }));
    }
    sent
}

#[cfg(test)]
mod tests {
    use lm::Message;

    use super::*;

    #[test]
    fn earlier_calls_are_sent_as_calls_and_their_results_name_them() {
        let call = json!({"name": "add", "arguments": "{\"n\":1}"});
        let said = [
            ("user", "Go.".into()),
            ("assistant", calls::append("So:".into(), &call)),
            ("tool", "2".into()),
        ];
        let chat = Chat {
            messages: said.map(|(role, text)| Message::new(role, text)).into(),
            ..Chat::default()
        };
        let made = json!([{"id": "call00001", "type": "function", "function": call}]);
        let expected = [
            json!({"role": "user", "content": "Go."}),
            json!({"role": "assistant", "content": "So:", "tool_calls": made}),
            json!({"role": "tool", "tool_call_id": "call00001", "content": "2"}),
        ];
        assert_eq!(messages(&chat), expected);
    }
}
