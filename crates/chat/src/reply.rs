//! Tells a reply's thought from its answer.

use crate::calls;

/// What most reasoning models open a thought with.
pub const THINK: &str = "<think>";
/// What they close it with.
pub const THINK_END: &str = "</think>";

/// What opens and what closes a thought, in each family of models.
const THOUGHTS: [(&str, &str); 6] = [
    (THINK, THINK_END),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
];

/// A reply, with its thought apart from its answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// The text of its thoughts, if it has any.
    pub thought: Option<String>,
    /// All that is not thought, without white space around it.
    pub answer: String,
}

impl Reply {
    /// Reads a reply's text. A thought may stand anywhere in it. One that is never closed runs to
    /// the end. One that is closed but was never opened began with the reply, since a template may
    /// have opened it. Where the prompt is known, put its [`open_thought`] before the text.
    pub fn read(text: &str) -> Self {
        let mut marks: Vec<_> = THOUGHTS
            .into_iter()
            .flat_map(|pair| [pair.0, pair.1].map(|mark| (mark, pair)))
            .flat_map(|(mark, pair)| text.match_indices(mark).map(move |(at, _)| (at, mark, pair)))
            .collect();
        marks.sort_unstable();
        let (mut thought, mut answer) = (String::new(), String::new());
        // Inside a thought, this is the mark that will close it.
        let (mut awaited, mut read) = (None, 0);
        for &(at, mark, (opening, closing)) in &marks {
            let before = text.get(read..at).unwrap_or_default();
            read = at + mark.len();
            match awaited {
                Some(end) => {
                    (thought, awaited) = (thought + before, awaited.filter(|_| mark != end))
                }
                None if mark == opening => (answer, awaited) = (answer + before, Some(closing)),
                None => thought = thought + &std::mem::take(&mut answer) + before,
            }
        }
        *(if awaited.is_some() { &mut thought } else { &mut answer }) += &text[read..];
        let thought = (!marks.is_empty()).then(|| thought.trim().into());
        Self { thought, answer: answer.trim().into() }
    }

    /// The tool calls in the answer, as [`calls::parse`] gives them.
    pub fn calls(&self) -> Vec<String> {
        calls::parse(&self.answer)
    }
}

/// The thought that a reply begins with, if it does, and the rest. Unlike [`Reply::read`], this never
/// changes its mind as the text grows by whole marks, so a reply can be passed on while it is written.
pub fn leading_thought(text: &str) -> (Option<&str>, &str) {
    let split = THOUGHTS.into_iter().find_map(|(opening, closing)| {
        let rest = text.trim_start().strip_prefix(opening)?;
        Some(rest.split_once(closing).unwrap_or((rest, "")))
    });
    split.map_or((None, text), |(thought, rest)| (Some(thought.trim()), rest.trim_start()))
}

/// All that opens or closes a thought.
pub fn thought_marks() -> impl Iterator<Item = &'static str> {
    THOUGHTS.into_iter().flat_map(|(opening, closing)| [opening, closing])
}

/// The mark with which a prompt ends, if its template has opened the model's thought.
pub fn open_thought(prompt: &str) -> Option<&'static str> {
    opened(prompt).map(|(opening, _)| opening)
}

/// What must follow a prompt for an answer to come next: the end of an open thought, or nothing.
pub fn thought_closing(prompt: &str) -> &'static str {
    opened(prompt).map_or("", |(_, closing)| closing)
}

fn opened(prompt: &str) -> Option<(&'static str, &'static str)> {
    THOUGHTS.into_iter().find(|(opening, _)| prompt.trim_end().ends_with(opening))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn nothing_inside_a_thought_is_the_answer() {
        for (text, thought, answer) in [
            (" 18\n", None, "18"),
            ("<think> 17 </think>\n\n18", Some("17"), "18"),
            ("<think>\n\n</think>\n\n18", Some(""), "18"),
            ("17</think>18", Some("17"), "18"),
            ("<think>maybe it is 18", Some("maybe it is 18"), ""),
            ("Well. <think>18</think>17", Some("18"), "Well. 17"),
            ("<think>a</think>17<think>or 18", Some("aor 18"), "17"),
            ("<think>a<think>b</think>18</think>17", Some("ab18"), "17"),
            ("<think>a</thinking>18", Some("a18"), ""),
            ("[THINK]17[/THINK]18", Some("17"), "18"),
            ("<|channel|>analysis<|message|>17<|channel|>final<|message|>18", Some("17"), "18"),
        ] {
            let reply = Reply::read(text);
            assert_eq!((reply.thought.as_deref(), &*reply.answer), (thought, answer), "{text}");
        }
        let call = r#"<tool_call>{"name": "pay"}</tool_call>"#;
        assert_eq!(Reply::read(&format!("<think>{call}</think>No.")).calls(), [""; 0]);
        assert_eq!(Reply::read(&format!("<think>So.</think>{call}")).calls().len(), 1);
    }

    const REPLIES: [&str; 4] = [
        "[THINK]Go up.[/THINK] <thought>é</thought><|channel|>final<|message|>Up",
        "<think>é</think>Hm.<tool_call>\n{\"name\": \"act\", \"arguments\": {\"action\": 1}}\n</tool_call>",
        r#"{"name": "act", "parameters": {"action": "Up"}}; {"name": "act", "arguments": "{}"}"#,
        r#"[{"type": "function", "function": {"name": "act", "arguments": "{\"action\": 2}"}}]"#,
    ];

    proptest! {
        #[test]
        fn fuzz_replies(text in test_support::mutated(&REPLIES)) {
            let reply = Reply::read(&text);
            prop_assert!(reply.answer.len() + reply.thought.iter().len() <= text.len());
            for call in reply.calls().iter().filter_map(|call| calls::read(call)) {
                prop_assert!(call["name"].is_string() && call["arguments"].is_object(), "{call}");
            }
        }
    }
}
