//! Word's `.docx`, as it reads with all tracked changes accepted. Headers, footers and comments are left out.

use std::collections::HashSet;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::{Blocks, MAX_BYTES, MAX_DEPTH, Reading, too_deep, too_large};

/// Deleted or moved text, earlier formatting, the second copy of a text box, and a ruby's reading.
const UNREAD: [&str; 6] = ["del", "moveFrom", "pPrChange", "rPrChange", "Fallback", "rt"];

enum Step<'a> {
    /// An element's name, and its `val` or `styleId`.
    Start(&'a str, Option<String>),
    End(&'a str),
    Text(&'a str),
}

/// `unpack` appends the part of a given name to a buffer, if there is one.
pub(crate) fn read(mut unpack: impl FnMut(&str, &mut Vec<u8>) -> Option<usize>) -> Reading {
    let mut part = |name: &str| {
        let mut bytes = Vec::new();
        unpack(&format!("word/{name}.xml"), &mut bytes).map(|_| bytes)
    };
    let [headings, hidden] = styles(&part("styles").unwrap_or_default())?;
    let body = part("document").or_else(|| part("document2"));
    let body = body.ok_or("it is not a Word document; save it again as .docx")?;
    let (mut blocks, mut paragraph) = (Blocks::default(), 0);
    for xml in [Some(body), part("footnotes"), part("endnotes")].into_iter().flatten() {
        let (mut is_text, mut is_hidden) = (false, false);
        walk(&xml, |step| {
            match step {
                Step::Start("p", _) | Step::End("p") => {
                    blocks.close()?;
                    blocks.is_heading = false;
                    paragraph += usize::from(matches!(step, Step::Start(..)));
                }
                Step::Start("pStyle", Some(style)) => {
                    blocks.is_heading = headings.contains(&style) || is_heading(&style)
                }
                Step::Start("outlineLvl", level) => blocks.is_heading = is_outline(level),
                Step::Start("r", _) => (is_hidden, blocks.is_raised) = (false, false),
                Step::Start("rStyle", Some(style)) => is_hidden = hidden.contains(&style),
                Step::Start("vertAlign", Some(place)) => blocks.is_raised = place == "superscript",
                Step::Start("vanish", value) => is_hidden = is_on(value),
                Step::Start("t", _) | Step::End("t") => is_text = matches!(step, Step::Start(..)),
                Step::Start("tab" | "ptab" | "br" | "cr", _) => blocks.push(" ", paragraph),
                Step::Start("noBreakHyphen", _) => blocks.push("-", paragraph),
                Step::Text(text) if is_text && !is_hidden => blocks.push(text, paragraph),
                _ => {}
            }
            Ok(())
        })?;
    }
    blocks.finish()
}

/// The ids of the styles of headings, and of hidden text. An id is in the author's language, but its name is in English.
fn styles(xml: &[u8]) -> Result<[HashSet<String>; 2], String> {
    let (mut headings, mut hidden, mut style) = (HashSet::new(), HashSet::new(), None);
    walk(xml, |step| {
        match step {
            Step::Start("style", id) => style = id,
            Step::Start("vanish", value) => hidden.extend(style.clone().filter(|_| is_on(value))),
            Step::Start("name", Some(name)) if is_heading(&name) => headings.extend(style.clone()),
            Step::Start("outlineLvl", level) => {
                headings.extend(style.clone().filter(|_| is_outline(level)))
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok([headings, hidden])
}

fn is_on(value: Option<String>) -> bool {
    !matches!(value.as_deref(), Some("0" | "false" | "off"))
}

fn is_heading(style: &str) -> bool {
    matches!(
        style.to_lowercase().trim_end_matches(|c: char| c.is_ascii_digit()).trim_end(),
        "heading" | "title"
    )
}

/// Level 9 is body text.
fn is_outline(level: Option<String>) -> bool {
    level.is_some_and(|level| level != "9")
}

fn walk(xml: &[u8], mut visit: impl FnMut(Step) -> Result<(), String>) -> Result<(), String> {
    if xml.len() as u64 > MAX_BYTES {
        return Err(too_large());
    }
    let damaged = |error: &dyn std::fmt::Display| format!("it is damaged ({error}); save it again");
    let (mut reader, mut depth, mut unread_from) = (Reader::from_reader(xml), 0_usize, None);
    reader.config_mut().expand_empty_elements = true;
    loop {
        match reader.read_event().map_err(|error| damaged(&error))? {
            Event::Eof if depth > 0 => return Err(damaged(&"it is cut off")),
            Event::Eof => return Ok(()),
            Event::Start(_) if depth == MAX_DEPTH => return Err(too_deep()),
            Event::Start(tag) => {
                let name = tag.local_name().into_inner();
                unread_from = unread_from.or(UNREAD.contains(&name).then_some(depth));
                depth += 1;
                unread_from.map_or_else(|| visit(Step::Start(name, value(&tag))), |_| Ok(()))?;
            }
            Event::End(tag) => {
                depth = depth.saturating_sub(1);
                unread_from
                    .map_or_else(|| visit(Step::End(tag.local_name().into_inner())), |_| Ok(()))?;
                unread_from.take_if(|from| *from == depth);
            }
            _ if unread_from.is_some() => {}
            Event::Text(text) => visit(Step::Text(&text))?,
            Event::CData(text) => visit(Step::Text(&text))?,
            Event::GeneralRef(name) => {
                let reference = format!("&{};", &*name);
                visit(Step::Text(
                    &quick_xml::escape::unescape(&reference).map_err(|error| damaged(&error))?,
                ))?;
            }
            _ => {}
        }
    }
}

fn value(tag: &BytesStart) -> Option<String> {
    let mut attributes = tag.attributes();
    let found = attributes
        .with_checks(false)
        .flatten()
        .find(|own| matches!(own.key.local_name().into_inner(), "val" | "styleId"));
    found.map(|own| own.value.into_owned())
}
