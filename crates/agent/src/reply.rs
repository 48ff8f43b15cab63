//! Reads a reply, above all the paper's form: `<think>…</think><answer>Up || Left</answer>`.

use crate::{Form, Prompting, calls};

pub(crate) const THINK: &str = "<think>";
pub(crate) const THINK_END: &str = "</think>";
pub(crate) const ANSWER: &str = "<answer>";
pub(crate) const ANSWER_END: &str = "</answer>";
pub(crate) const SEPARATOR: &str = "||";

/// The tags of a reply. A new tokenizer should give each a token of its own.
pub const TAGS: [&str; 4] = [THINK, THINK_END, ANSWER, ANSWER_END];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Parsed {
    pub thought: String,
    pub actions: Vec<String>,
}

/// The tag that is written for the model.
pub(crate) fn opening(think: bool) -> &'static str {
    if think { THINK } else { ANSWER }
}

/// A well-formed reply in tags.
pub fn write_reply(thought: Option<&str>, actions: &[String]) -> String {
    let thought = thought.map_or(String::new(), |thought| format!("{THINK}{thought}{THINK_END}"));
    format!("{thought}{ANSWER}{}{ANSWER_END}", actions.join(&format!(" {SEPARATOR} ")))
}

/// A reply's thought, and its actions or calls as they were written.
pub(crate) fn read(text: &str, prompt: &Prompting) -> (Option<String>, Vec<String>) {
    if prompt.reply == Form::Tags {
        let Parsed { thought, actions } = parse(text, prompt.think);
        return (prompt.think.then_some(thought), actions);
    }
    let (thought, rest) = after_thought(text);
    let actions = match prompt.reply {
        Form::Tools => calls::parse(rest),
        _ => Vec::from_iter((!rest.is_empty()).then(|| rest.into())),
    };
    (thought.map(Into::into), actions)
}

/// Splits off a reasoning model's own thought, which its template may have opened for it. Nothing
/// follows one that was cut short.
pub(crate) fn after_thought(text: &str) -> (Option<&str>, &str) {
    let opened = text.trim_start().strip_prefix(THINK);
    match opened.unwrap_or(text).split_once(THINK_END) {
        Some((thought, rest)) => (Some(thought.trim()), rest.trim()),
        None if opened.is_some() => (opened.map(str::trim), ""),
        None => (None, text.trim()),
    }
}

/// Reads the first shortest match, with only white space between its blocks. Text around it is
/// ignored, and no match means no actions.
pub(crate) fn parse(text: &str, think: bool) -> Parsed {
    let blocks = || {
        let (_, rest) = text.split_once(opening(think))?;
        let after = |(at, _)| {
            Some((&rest[..at], rest[at + THINK_END.len()..].trim_start().strip_prefix(ANSWER)?))
        };
        let (thought, rest) =
            if think { rest.match_indices(THINK_END).find_map(after)? } else { ("", rest) };
        Some((thought, rest.split_once(ANSWER_END)?.0))
    };
    let (thought, answer) = blocks().unwrap_or_default();
    let answer = without_markup(answer);
    let actions = answer.split(SEPARATOR).map(str::trim).filter(|action| !action.is_empty());
    Parsed {
        thought: without_markup(thought).trim().into(),
        actions: actions.map(Into::into).collect(),
    }
}

/// Removes nested tags, and chat delimiters such as `<|im_end|>`.
fn without_markup(text: &str) -> String {
    let (mut clean, mut rest) = (String::new(), text);
    while let Some(at) = rest.find('<') {
        clean += &rest[..at];
        rest = &rest[at..];
        let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let delimiter = || rest.strip_prefix("<|")?.trim_start_matches(in_name).strip_prefix("|>");
        rest =
            TAGS.iter().find_map(|tag| rest.strip_prefix(tag)).or_else(delimiter).unwrap_or_else(
                || {
                    clean.push('<');
                    &rest[1..]
                },
            );
    }
    clean + rest
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn replies_are_read_as_the_paper_reads_them() {
        for (text, think, thought, actions) in [
            ("<think> go\nup </think>\n<answer>Up || Left</answer>", true, "go\nup", "Up,Left"),
            ("x<think>a</think><answer>Up</answer><answer>Down</answer>", true, "a", "Up"),
            ("<think>a</think>b</think> <answer>Up</answer>", true, "ab", "Up"),
            ("<think>a</think> so <answer>Up</answer>", true, "", ""),
            ("<think>a</think><answer>Up", true, "", ""),
            ("<answer>Up</answer>", true, "", ""),
            ("<answer> || <answer>Up<|im_end|> |||| 1 < 2 </answer>", false, "", "Up,1 < 2"),
        ] {
            let parsed = parse(text, think);
            assert_eq!(
                (&*parsed.thought, &*parsed.actions.join(",")),
                (thought, actions),
                "{text}"
            );
        }
    }

    const REPLIES: [&str; 4] = [
        "<think>Go up, 2 cells.</think> <answer>Up || Left</answer><|im_end|>",
        "<think>é</think>Hm.<tool_call>\n{\"name\": \"act\", \"arguments\": {\"action\": 1}}\n</tool_call>",
        r#"{"name": "act", "parameters": {"action": "Up"}}; {"name": "act", "arguments": "{}"}"#,
        r#"[{"type": "function", "function": {"name": "act", "arguments": "{\"action\": 2}"}}]"#,
    ];

    proptest! {
        #[test]
        fn fuzz_replies(text in test_support::mutated(&REPLIES), think: bool) {
            for reply in [Form::Tags, Form::Text, Form::Tools] {
                let (thought, actions) = read(&text, &Prompting { reply, think, ..Default::default() });
                prop_assert!(thought.is_none_or(|thought| thought.len() <= text.len()));
                for call in actions.iter().filter_map(|action| calls::read(action)) {
                    prop_assert!(call["name"].is_string(), "{call}");
                    calls::action(&call.to_string(), &[]);
                }
            }
        }

        #[test]
        fn any_text_gives_trimmed_actions(
            text in "(<think>|</think>|<answer>|</answer>|<\\||\\|>|\\|\\|| |é|a){0,30}",
            think: bool,
        ) {
            for action in parse(&text, think).actions {
                prop_assert!(!action.is_empty() && action.trim() == action);
            }
        }

        #[test]
        fn a_written_reply_is_read_back(thought in "[a-z]{0,9}", actions in prop::collection::vec("[A-Z]{1,5}", 0..4)) {
            prop_assert_eq!(parse(&write_reply(Some(&thought), &actions), true), Parsed { thought, actions });
        }
    }
}
