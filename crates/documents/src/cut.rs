//! From blocks to passages.

use itertools::Itertools;
use unicode_segmentation::UnicodeSegmentation;

use crate::Block;

/// The most characters of a heading that name its section.
const MAX_NAME: usize = 120;

/// A piece of a document. Together, a document's passages hold each of its words once, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Passage {
    /// Each paragraph starts a new line. The first passage of a section starts with its heading.
    pub text: String,
    /// Where its first paragraph starts, counted from 1 in the document's [`unit`](crate::unit).
    pub line: usize,
    /// The heading that it stands under, or nothing.
    pub section: String,
    /// Whether it goes on from an earlier passage of its section.
    pub is_sequel: bool,
}

pub(crate) fn passages(blocks: &[Block], size: usize) -> Vec<Passage> {
    let new = |block: &Block, section: &str, is_sequel| Passage {
        text: String::new(),
        line: block.line,
        section: section.into(),
        is_sequel,
    };
    if size == 0 {
        let text = blocks.iter().map(|block| &block.text).join("\n");
        return Vec::from_iter(
            blocks.first().map(|first| Passage { text, ..new(first, "", false) }),
        );
    }
    let mut passages = Vec::new();
    // Headings with nothing between them open one section.
    for section in blocks.chunk_by(|a, b| a.is_heading || !b.is_heading) {
        let heading = section.iter().rfind(|block| block.is_heading);
        let name = heading.map(|block| files::one_line(&block.text, MAX_NAME)).unwrap_or_default();
        let total: usize = section.iter().map(|block| length(&block.text) + 1).sum();
        // Passages of one length, so that the last is not a scrap.
        let aim = total.div_ceil(total.div_ceil(size));
        let (mut open, mut filled) = (new(&section[0], &name, false), 0);
        for block in section {
            for (place, piece) in pieces(&block.text, size).into_iter().enumerate() {
                let gap = if place == 0 && filled > 0 { "\n" } else { "" };
                if filled > 0
                    && (filled >= aim || filled + gap.len() + length(piece.trim_end()) > size)
                {
                    passages.push(std::mem::replace(&mut open, new(block, &name, true)));
                    filled = 0;
                } else {
                    open.text += gap;
                    filled += gap.len();
                }
                open.text += piece;
                filled += length(piece);
            }
        }
        passages.push(open);
    }
    passages.iter_mut().for_each(|own| own.text = own.text.trim().to_owned());
    passages.retain(|own| !own.text.is_empty());
    passages
}

fn length(text: &str) -> usize {
    text.chars().count()
}

/// A block that fills under half a passage is one piece. A longer one comes apart into sentences, and
/// what is still too long into words, and then into characters.
fn pieces(text: &str, size: usize) -> Vec<&str> {
    if 2 * length(text) <= size {
        return vec![text];
    }
    let mut pieces = Vec::new();
    // Unicode also ends a sentence within `a?b` and `Foo.bar!x`, where a cut would split a word.
    let mut sentences = Vec::<&str>::new();
    let mut start = 0;
    for (at, part) in text.split_sentence_bound_indices() {
        let end = at + part.len();
        if end == text.len() || part.ends_with(|c: char| c.is_whitespace() || !c.is_ascii()) {
            sentences.push(&text[std::mem::replace(&mut start, end)..end]);
        }
    }
    for sentence in sentences {
        let mut rest = sentence;
        while let Some((end, _)) = rest.char_indices().nth(size) {
            let space = rest[..end].rfind([' ', '\n', '\t']).map(|at| at + 1);
            let piece;
            (piece, rest) = rest.split_at(space.unwrap_or(end));
            pieces.push(piece);
        }
        pieces.push(rest);
    }
    pieces
}
