//! A model behind an OpenAI-compatible endpoint, where tool calls are fields and not text.

use chat::{Message, calls};
use endpoint::{Client, Request};
use lm::{Error, Watch};
use rayon::prelude::*;
use serde_json::json;

use crate::prompt::Chat;
use crate::{Answer, Ask, End, Generator, Prompting, Reply};

#[derive(Clone, Copy)]
pub(crate) struct Served<'a> {
    pub client: &'a Client,
    pub temperature: f32,
    pub prompt: &'a Prompting,
}

impl Generator for Served<'_> {
    fn reply(&mut self, asks: &[Ask], _: &Watch) -> Result<Vec<Answer>, Error> {
        Ok(asks.par_iter().map(|ask| reply(*self, ask)).collect())
    }
}

/// Servers leave a stop string out of a reply, and some refuse one, so the reply is cut here.
fn reply(Served { client, temperature, prompt }: Served, ask: &Ask) -> Answer {
    let mut request = Request::new(messages(&ask.chat), prompt.reply_tokens);
    (request.temperature, request.seed) = (temperature, ask.seed.bits());
    (request.tools, request.template) = (ask.chat.tools().cloned(), prompt.template.clone());
    match client.complete_within_context(&request) {
        Ok(mut said) => {
            let has_stopped = prompt.cut_at_stop(&mut said.text);
            Ok(Reply { cut_off: said.cut_off && !has_stopped, ..Reply::new(said.text) })
        }
        Err(error) if error.is_too_long() => Err(End::TooLong),
        Err(error) => Err(End::fault(error.reason(), &error)),
    }
}

/// A reply that tool messages follow is sent as calls, and each message names the call it answers.
/// Messages from a data set may do so already.
fn messages(chat: &Chat) -> Vec<Message> {
    let (mut sent, mut count) = (chat.messages.clone(), 0);
    for exchange in sent.chunk_by_mut(|_, next| next.role == "tool") {
        let at = count;
        count += exchange.len();
        let [reply, results @ ..] = exchange else { continue };
        if results.is_empty() || reply.fields.contains_key("tool_calls") {
            continue;
        }
        let id = |index: usize| format!("call{:05}", at + index);
        let call = |(index, call): (usize, &String)| {
            let call = calls::read(call).unwrap_or(json!({"name": "unreadable", "arguments": {}}));
            json!({"id": id(index), "type": "function", "function": call})
        };
        let said = chat::Reply::read(&reply.content);
        reply
            .fields
            .insert("tool_calls".into(), said.calls().iter().enumerate().map(call).collect());
        reply.content = calls::remark(&said.answer).into();
        for (index, result) in results.iter_mut().enumerate() {
            result.fields.insert("tool_call_id".into(), id(index).into());
        }
    }
    sent
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_calls_are_sent_as_calls_and_their_results_name_them() {
        let call = json!({"name": "add", "arguments": {"n": 1}});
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
        assert_eq!(json!(messages(&chat)), json!(expected));
    }
}
