//! Tells a reply's thought, content and tool calls apart, while it is written and once it is whole.

use chat::calls::{self, CALL, CALL_END, LLAMA_CALL};
use serde_json::Value;

use crate::asked::Options;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Said<'t> {
    pub thought: &'t str,
    pub content: &'t str,
    /// Each call's name, and its arguments as JSON.
    pub calls: Vec<(String, String)>,
    /// Whether one of the request's stop strings was cut from it.
    pub was_stopped: bool,
}

/// Until `text` is whole, this holds back whatever may yet turn out to be a mark, a stop string or a
/// call. So the thought and the content only ever grow.
pub(crate) fn read<'t>(text: &'t str, options: &Options, is_whole: bool) -> Said<'t> {
    if options.must_call {
        return Said {
            calls: forced_call(text).filter(|_| is_whole).into_iter().collect(),
            ..Said::default()
        };
    }
    let stops = || options.stop.iter().map(String::as_str);
    // The first to end is the one that ended sampling.
    let stop = stops().filter_map(|stop| text.find(stop).map(|at| (at + stop.len(), at))).min();
    let mut text = &text[..stop.map_or(text.len(), |(_, at)| at)];
    if !is_whole {
        text = settled(text, stops());
        text = settled(text, chat::thought_marks().chain([CALL, LLAMA_CALL]));
    }
    let (thought, content) = chat::leading_thought(text);
    let mut said = Said {
        thought: thought.unwrap_or_default(),
        content,
        calls: Vec::new(),
        was_stopped: stop.is_some(),
    };
    let may_be_bare =
        ["{", "[", LLAMA_CALL].iter().any(|start| content.trim_start().starts_with(start));
    let remark = if may_be_bare { "" } else { calls::remark(content).trim_end() };
    if !is_whole {
        said.content = if options.callable.is_empty() { content.trim_end() } else { remark };
    } else if !options.callable.is_empty() {
        // An answer in JSON may have a `name` too, so a call without tags must name a tool.
        let call = |call: &String| {
            let call = calls::read(call)?;
            let name = call["name"].as_str()?.to_owned();
            (content.contains(CALL) || options.callable.contains(&name))
                .then(|| (name, call["arguments"].to_string()))
        };
        // If any is malformed, the client gets the text as it was written.
        said.calls =
            calls::parse(content).iter().map(call).collect::<Option<_>>().unwrap_or_default();
        said.calls.truncate(if options.calls_once { 1 } else { usize::MAX });
        said.content = if said.calls.is_empty() { content } else { remark };
    }
    said
}

/// `text` without an ending that one of `marks` begins with.
fn settled<'t, 'm>(text: &'t str, marks: impl Iterator<Item = &'m str>) -> &'t str {
    let begun = |mark: &str| {
        mark.char_indices().rev().map(|(at, _)| at).find(|&at| text.ends_with(&mark[..at]))
    };
    &text[..text.len() - marks.filter_map(begun).max().unwrap_or(0)]
}

/// A call whose start was written for the model. Arguments that are not JSON are passed on as they are.
fn forced_call(text: &str) -> Option<(String, String)> {
    let (name, rest) = text.split_once(r#""name": ""#)?.1.split_once('"')?;
    let written = rest.split_once(':')?.1.split(CALL_END).next()?.trim();
    let first = serde_json::Deserializer::from_str(written).into_iter::<Value>().next();
    let arguments = first.and_then(Result::ok).filter(Value::is_object);
    Some((name.into(), arguments.map_or_else(|| written.into(), |arguments| arguments.to_string())))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn with_tool() -> Options {
        Options { callable: vec!["add".into()], stop: vec!["END".into()], ..Options::default() }
    }

    #[test]
    fn a_whole_reply_is_told_apart() {
        let call = r#"{"name": "add", "arguments": {"n": 1}}"#;
        for (text, thought, content, calls) in [
            (" 2 \n".into(), "", " 2 \n", 0),
            ("<think> Hm </think>\n\n2END3".into(), "Hm", "2", 0),
            ("<think>Hm".into(), "Hm", "", 0),
            (
                format!("So:\n<tool_call>{call}</tool_call><tool_call>{call}</tool_call>"),
                "",
                "So:",
                2,
            ),
            (
                format!("<think><tool_call>{call}</tool_call></think>No"),
                &*format!("<tool_call>{call}</tool_call>"),
                "No",
                0,
            ),
            (call.into(), "", "", 1),
            (r#"{"name": "Ada"}"#.into(), "", r#"{"name": "Ada"}"#, 0),
            ("<tool_call>add(1)</tool_call>".into(), "", "<tool_call>add(1)</tool_call>", 0),
        ] {
            let (calls, was_stopped) =
                (vec![("add".into(), r#"{"n":1}"#.into()); calls], text.contains("END"));
            assert_eq!(
                read(&text, &with_tool(), true),
                Said { thought, content, calls, was_stopped }
            );
        }
    }

    #[test]
    fn a_forced_call_is_read_however_it_ends() {
        for (rest, arguments) in [
            (" 1}}\n</tool_call>", r#"{"n":1}"#),
            (" 1}, so", r#"{"n":1}"#),
            (" one", r#"{"n": one"#),
        ] {
            let text = format!("<tool_call>\n{{\"name\": \"add\", \"arguments\": {{\"n\":{rest}");
            let calls = read(&text, &Options { must_call: true, ..with_tool() }, true).calls;
            assert_eq!(calls, [("add".into(), arguments.into())]);
        }
    }

    proptest! {
        #[test]
        fn what_is_streamed_is_never_taken_back(
            text in r#"(<think>|</think>|<tool_call>|</tool_call>|\{"name": "add"\}|END|E|<|\[|é| |a){0,12}"#,
            has_tool: bool,
        ) {
            let options = Options { callable: with_tool().callable.into_iter().filter(|_| has_tool).collect(), ..with_tool() };
            let whole = read(&text, &options, true);
            for (end, _) in text.char_indices() {
                let part = read(&text[..end], &options, false);
                prop_assert!(whole.thought.starts_with(part.thought) && whole.content.starts_with(part.content), "{part:?} of {whole:?}");
            }
        }
    }
}
