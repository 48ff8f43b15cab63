//! What every format is read into.

use serde::{Deserialize, Serialize};

use crate::{MAX_BYTES, Reading, too_large};

const MAX_BLOCKS: usize = 1_000_000;

/// A heading, a paragraph, an item of a list, a row of a table or a piece of code.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Block {
    pub(crate) text: String,
    pub(crate) line: usize,
    pub(crate) is_heading: bool,
}

/// Gathers runs of text into blocks.
#[derive(Default)]
pub(crate) struct Blocks {
    done: Vec<Block>,
    open: Block,
    bytes: usize,
    /// Whether the text to come is a heading's.
    pub(crate) is_heading: bool,
    /// Whether it keeps its spaces and line ends.
    pub(crate) is_code: bool,
    /// Whether the next run is a superscript. After a digit, 10³ must not become 103.
    pub(crate) is_raised: bool,
}

impl Blocks {
    /// Adds `text`, which starts on `line`, to the open block.
    pub(crate) fn push(&mut self, text: &str, line: usize) {
        let open = &mut self.open;
        let is_power = open.text.ends_with(char::is_numeric)
            && text.trim_start_matches(['-', '−']).starts_with(char::is_numeric);
        open.text.extend((std::mem::take(&mut self.is_raised) && is_power).then_some('^'));
        for character in text.chars() {
            match character {
                _ if open.text.is_empty() && character.is_whitespace() => {}
                '\n' | ' ' | '\t' if self.is_code => open.text.push(character),
                '\r' if self.is_code => {}
                _ if character.is_whitespace() => {
                    open.text.extend((!open.text.ends_with(' ')).then_some(' '))
                }
                _ if character.is_control() => {}
                _ if open.text.is_empty() => {
                    *open = Block { text: character.into(), line, is_heading: self.is_heading }
                }
                _ => open.text.push(character),
            }
        }
    }

    pub(crate) fn close(&mut self) -> Result<(), String> {
        let mut block = std::mem::take(&mut self.open);
        block.text.truncate(block.text.trim_end().len());
        self.bytes += block.text.len();
        self.done.extend((!block.text.is_empty()).then_some(block));
        if self.done.len() > MAX_BLOCKS || self.bytes as u64 > MAX_BYTES {
            Err(too_large())
        } else {
            Ok(())
        }
    }

    pub(crate) fn finish(mut self) -> Reading {
        self.close().map(|()| self.done)
    }
}

/// Finds the lines of offsets that mostly rise.
pub(crate) struct Lines<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(text: &'a str, first: usize) -> Self {
        Self { text: text.as_bytes(), offset: 0, line: first }
    }

    /// Of the first character from `offset` on that is not a space.
    pub(crate) fn at(&mut self, offset: usize) -> usize {
        let rest = self.text.get(self.offset..).unwrap_or_default();
        let skipped = offset.saturating_sub(self.offset);
        let passed = rest
            .iter()
            .zip(0..)
            .take_while(|(byte, at)| *at < skipped || byte.is_ascii_whitespace());
        for (&byte, _) in passed {
            (self.offset, self.line) = (self.offset + 1, self.line + usize::from(byte == b'\n'));
        }
        self.line
    }
}
