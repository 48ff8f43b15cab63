//! HTML, as a stream of tags. No tree is built, so time and memory grow only with the text.
//!
//! Navigation, scripts and hidden elements are left out. No script or style sheet is applied, so
//! text that only a style sheet hides is read like the rest.

use encoding_rs::{Encoding, UTF_8};
use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer, naive_next_state};

use crate::blocks::Lines;
use crate::{Blocks, MAX_DEPTH, Reading, too_deep};

/// Each starts a block and ends one.
const BLOCKS: &str = "address article aside blockquote caption center dd details dialog div dl dt fieldset figcaption \
    figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main menu nav ol option p pre section summary table tr ul";
/// What they hold is not the page's own text.
const UNREAD: &str =
    "del iframe nav noframes noscript script select style svg template textarea title";
/// These have no end tag.
const VOID: &str =
    "area base basefont br col embed frame hr img input link meta param source track wbr";
/// These may have none, and then end with the next of their name.
const UNCLOSED: &str = "a dd dt li option p td th tr";
/// Marks that old pages leave open by the thousand.
const FORMATTING: &str = "b big em font i nobr s small strong tt u";

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|own| own == name)
}

pub(crate) fn read(bytes: &[u8]) -> Reading {
    let (text, encoding, is_damaged) = declared(bytes).unwrap_or(UTF_8).decode(bytes);
    if is_damaged || text.contains('\0') {
        return Err(format!("this is not {} text; save the file as UTF-8", encoding.name()));
    }
    let mut page = Page::default();
    page.markup(&text, 1).and_then(|()| page.blocks.finish())
}

/// The encoding that the page's head names.
fn declared(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]).to_ascii_lowercase();
    let tags = head.split('<').filter(|tag| tag.starts_with("meta") || tag.starts_with("?xml"));
    let named = |tag: &str| {
        let (_, rest) = tag.split_once("charset=").or(tag.split_once("encoding="))?;
        Encoding::for_label(
            rest.split(['"', '\'', '>', ';', ' ', '/']).find(|own| !own.is_empty())?.as_bytes(),
        )
    };
    tags.filter_map(named).next().map(Encoding::output_encoding)
}

/// A page as far as it has been read.
#[derive(Default)]
pub(crate) struct Page {
    pub(crate) blocks: Blocks,
    /// The open elements, each with whether its text is left out.
    open: Vec<(String, bool)>,
}

impl Page {
    pub(crate) fn text(&mut self, text: &str, line: usize) {
        let is_anchor = |name: &str| name == "a" && ["¶", "#", "§", "🔗"].contains(&text.trim());
        if !self.open.last().is_some_and(|own| own.1 || is_anchor(&own.0)) {
            self.blocks.push(text, line);
        }
    }

    /// One tag in the middle of Markdown's text. `<button>` or `<file>` is there more often a word
    /// than an element, so it opens none, though it may close one.
    pub(crate) fn inline(&mut self, tag: &str, line: usize) -> Result<(), String> {
        let name = tag
            .trim_start_matches(['<', '/'])
            .split(|c: char| !c.is_alphanumeric())
            .next()
            .unwrap_or_default();
        if tag.starts_with("</") && self.open.iter().any(|own| own.0 == name) {
            return self.markup(tag, line);
        } else if is_among(name, "br del li p td th") {
            self.text(" ", line);
        }
        self.blocks.is_raised = tag == "<sup>";
        Ok(())
    }

    pub(crate) fn markup(&mut self, html: &str, first_line: usize) -> Result<(), String> {
        let (emitter, mut lines) =
            (DefaultEmitter::<usize>::new_with_span(), Lines::new(html, first_line));
        let mut tokens = Tokenizer::new_with_emitter(html, emitter);
        while let Some(Ok(token)) = tokens.next() {
            match token {
                Token::String(text) => {
                    self.text(&String::from_utf8_lossy(&text), lines.at(text.span.start))
                }
                Token::StartTag(tag) => {
                    // A script or a title holds no tags, unless it has closed itself as XHTML allows.
                    naive_next_state(&tag.name)
                        .filter(|_| !tag.self_closing)
                        .into_iter()
                        .for_each(|state| tokens.set_state(state));
                    self.start(&tag)?;
                }
                Token::EndTag(tag) => {
                    let name = String::from_utf8_lossy(&tag.name);
                    self.open.truncate(
                        self.open.iter().rposition(|own| own.0 == name).unwrap_or(usize::MAX),
                    );
                    self.edge(&name)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn start(&mut self, tag: &StartTag<usize>) -> Result<(), String> {
        let name = String::from_utf8_lossy(&tag.name);
        let attribute =
            |key: &str| tag.attributes.get(key.as_bytes()).map(|own| String::from_utf8_lossy(own));
        let has = |key, words| {
            attribute(key).is_some_and(|own| own.split(' ').any(|word| is_among(word, words)))
        };
        let is_unread = is_among(&name, UNREAD)
            || attribute("hidden").is_some_and(|how| how != "until-found")
            || attribute("style").is_some_and(|style| {
                let style = style.to_lowercase().replace(' ', "");
                style.contains("display:none") || style.contains("visibility:hidden")
            })
            || has("role", "navigation search")
            || has("class", "navheader navfooter");

        let is_block = is_among(&name, BLOCKS);
        let ends = |own: &str| {
            own == "p" && is_block
                || is_among(own, UNCLOSED) && (own == name || name == "tr" && own.starts_with('t'))
        };
        let unclosed =
            self.open.iter().rev().take_while(|own| is_among(&own.0, UNCLOSED) || own.0 == "span");
        let ended = unclosed.zip(1..).filter(|(own, _)| ends(&own.0)).last().map_or(0, |own| own.1);
        self.open.truncate(self.open.len() - ended);
        if !(tag.self_closing || is_among(&name, VOID) || is_among(&name, FORMATTING) && !is_unread)
        {
            self.open
                .push((name.to_string(), is_unread || self.open.last().is_some_and(|own| own.1)));
        }
        if self.open.len() > MAX_DEPTH { Err(too_deep()) } else { self.edge(&name) }
    }

    /// At the start or the end of an element.
    fn edge(&mut self, name: &str) -> Result<(), String> {
        match name {
            "br" => self.text("\n", 0),
            "td" | "th" | "s" | "strike" | "button" => self.text(" ", 0),
            "sup" => self.blocks.is_raised = self.open.last().is_some_and(|own| own.0 == "sup"),
            _ if is_among(name, BLOCKS) => {
                self.blocks.close()?;
                let names = || self.open.iter().map(|own| own.0.as_bytes());
                self.blocks.is_heading = names().any(|own| matches!(own, [b'h', b'1'..=b'6']));
                self.blocks.is_code = names().any(|own| own == b"pre");
            }
            _ => {}
        }
        Ok(())
    }
}
