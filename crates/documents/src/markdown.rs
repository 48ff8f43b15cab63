//! Markdown. The HTML within it goes to that format's reader.
//!
//! Text, tables and code are kept. Markup and front matter are not.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::blocks::Lines;
use crate::html::Page;
use crate::{MAX_DEPTH, Reading, too_deep};

pub(crate) fn read(text: &str) -> Reading {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_FOOTNOTES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_GFM;
    // The parser would also take two rules further down for front matter.
    let options = match text.starts_with(['-', '+']) {
        true => {
            options
                | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
                | Options::ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS
        }
        false => options,
    };
    let (mut page, mut lines, mut depth) = (Page::default(), Lines::new(text, 1), 0);
    let (mut html, mut is_front_matter) = (String::new(), false);
    for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
        let line = lines.at(range.start);
        let (tag, is_start) = match event {
            Event::Start(tag) => {
                is_front_matter = matches!(tag, Tag::MetadataBlock(_)) && range.start == 0;
                (tag.to_end(), true)
            }
            Event::End(tag) => (tag, false),
            other => {
                match other {
                    _ if is_front_matter => {}
                    Event::Text(text) | Event::Code(text) => page.text(&text, line),
                    Event::SoftBreak | Event::HardBreak => page.text(" ", line),
                    Event::Html(more) => html += &more,
                    Event::InlineHtml(tag) => page.inline(&tag, line)?,
                    _ => {}
                }
                continue;
            }
        };
        depth = if is_start { depth + 1 } else { depth - 1 };
        match tag {
            _ if depth > MAX_DEPTH => return Err(too_deep()),
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link | TagEnd::Image => {}
            TagEnd::TableCell | TagEnd::Strikethrough => page.text(" ", line),
            _ => {
                let html = std::mem::take(&mut html);
                page.markup(&html, line.saturating_sub(html.lines().count().saturating_sub(1)))?;
                page.blocks.close()?;
                page.blocks.is_heading = is_start && matches!(tag, TagEnd::Heading(_));
                page.blocks.is_code = is_start && tag == TagEnd::CodeBlock;
            }
        }
    }
    page.blocks.finish()
}
