//! Text with marked spans, and the one place where it is escaped.

use std::fmt::{self, Display, Write};

/// How a span of text is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mark {
    /// As it is.
    #[default]
    Plain,
    /// In bold.
    Strong,
    /// In grey.
    Muted,
    /// In a fixed-width font.
    Code,
    /// On a coloured ground.
    Highlight,
    /// As a green label.
    Good,
    /// As a red label.
    Bad,
}

/// A run of text whose spans may be marked. Any string converts into one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text {
    pub(crate) html: String,
}

impl Text {
    /// One marked span.
    pub fn marked(mark: Mark, text: impl Display) -> Self {
        Self::default().then(mark, text)
    }

    /// Appends `other` on a new line.
    #[must_use]
    pub fn above(self, other: Self) -> Self {
        Self { html: format!("{}<br>{}", self.html, other.html) }
    }

    /// Appends a span.
    #[must_use]
    pub fn then(mut self, mark: Mark, text: impl Display) -> Self {
        let (open, close) = match mark {
            Mark::Plain => ("", ""),
            Mark::Strong => ("<b>", "</b>"),
            Mark::Muted => ("<span class=\"muted\">", "</span>"),
            Mark::Code => ("<code>", "</code>"),
            Mark::Highlight => ("<mark>", "</mark>"),
            Mark::Good => ("<span class=\"good\">", "</span>"),
            Mark::Bad => ("<span class=\"bad\">", "</span>"),
        };
        self.html += &format!("{open}{}{close}", Escaped(&text.to_string()));
        self
    }
}

impl<T: AsRef<str>> From<T> for Text {
    fn from(text: T) -> Self {
        Self::marked(Mark::Plain, text.as_ref())
    }
}

/// A string as the content of an element or of a quoted attribute.
pub(crate) struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' => out.write_str("&amp;"),
            '<' => out.write_str("&lt;"),
            '>' => out.write_str("&gt;"),
            '"' => out.write_str("&quot;"),
            '\'' => out.write_str("&#39;"),
            '\n' | '\r' | '\t' => out.write_char(c),
            // Controls are invisible, and direction overrides would reorder the text around them.
            _ if c.is_control()
                || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') =>
            {
                write!(out, "{}", c.escape_unicode())
            }
            _ => out.write_char(c),
        })
    }
}

/// A number to three significant digits, or whole if it is larger. NaN is a dash.
///
/// ```
/// assert_eq!([0.012345, 1234.6, 2e-7].map(report::number), ["0.0123", "1235", "2.00e-7"]);
/// ```
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        f64::INFINITY => if value > 0.0 { "∞" } else { "-∞" }.into(),
        size if size.is_nan() => "–".into(),
        size if (1e-4..1e7).contains(&size) => {
            format!("{value:.*}", (2.0 - size.log10().floor()).max(0.0) as usize)
        }
        _ => format!("{value:.2e}"),
    }
}

/// A count and its noun, whose plural must add an s or turn a final y into ies.
///
/// ```
/// assert_eq!([0, 1].map(|n| report::counted(n, "seller")), ["0 sellers", "1 seller"]);
/// assert_eq!([1, 2].map(|n| report::counted(n, "query")), ["1 query", "2 queries"]);
/// ```
pub fn counted(count: usize, noun: &str) -> String {
    match noun.strip_suffix('y') {
        _ if count == 1 => format!("1 {noun}"),
        Some(stem) => format!("{count} {stem}ies"),
        None => format!("{count} {noun}s"),
    }
}
