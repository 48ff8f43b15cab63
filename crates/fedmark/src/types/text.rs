//! Text as it is compared, and as a ledger takes it.

use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use super::{Check, require};

/// French and Italian words that lose their vowel, and are joined to the next by an apostrophe.
const ELIDED: [&str; 19] = [
    "c", "d", "j", "l", "m", "n", "s", "t", "qu", "jusqu", "lorsqu", "puisqu", "quoiqu", "all",
    "dall", "dell", "nell", "sull", "un",
];

/// The form in which texts are compared: NFKC, lower case, straight apostrophes, single spaces and no
/// invisible ones.
pub(crate) fn normalise(text: &str) -> String {
    let plain = |character| match character {
        '\u{ad}' | '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}' => None,
        '’' | '‘' | 'ʼ' => Some('\''),
        '−' | '–' => Some('-'),
        _ => Some(character),
    };
    match text.is_ascii() {
        true => single_spaced(&text.to_ascii_lowercase()),
        false => single_spaced(&String::from_iter(text.nfkc().filter_map(plain)).to_lowercase()),
    }
}

/// The form in which sellers' names are compared. Ledgers depend on it, so it never changes.
pub(crate) fn name_key(name: &str) -> String {
    single_spaced(&name.to_lowercase()).nfc().collect()
}

/// The words by which normalised text is searched.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.unicode_words().map(without_elision)
}

fn without_elision(word: &str) -> &str {
    word.split_once('\'').filter(|(head, _)| ELIDED.contains(head)).map_or(word, |(_, rest)| rest)
}

/// The words, signed numbers and meaningful symbols of normalised text, with a space on each side of
/// every one. So one such string is part of another only by whole tokens, whatever their punctuation.
pub(crate) fn tokens(text: &str) -> String {
    let mut found = String::with_capacity(text.len() + 2) + " ";
    for (at, part) in text.split_word_bound_indices() {
        let follows = |test: fn(char) -> bool| text[..at].ends_with(test);
        let word = without_elision(part).trim_matches('_');
        let (word, possessive) = word.split_at(word.strip_suffix("'s").unwrap_or(word).len());
        match part {
            "-" if !follows(|c| c.is_alphanumeric() || c == '-') => {
                found.extend(text[at + 1..].starts_with(char::is_numeric).then_some('-'));
            }
            "." if !follows(|c| c.is_alphanumeric() || c == '.')
                && text[at + 1..].starts_with(char::is_numeric) =>
            {
                found += "0."
            }
            // As in C++ and C#.
            "+" | "#" if follows(|c| c.is_alphabetic() || c == '+') && found.len() > 1 => {
                let is_suffix = !text[at + 1..].starts_with(char::is_alphanumeric);
                found.truncate(found.len() - usize::from(is_suffix));
                found.extend([part, " "]);
            }
            "+" | "=" | "<" | "%" | "$" | "€" | "£" | "¥" | "\n" => found.extend([part, " "]),
            _ if word.contains(char::is_alphanumeric) => {
                found.extend([word, if possessive.is_empty() { " " } else { " 's " }]);
            }
            _ => {}
        }
    }
    found
}

/// Each ends with its mark. A full stop that no space follows, as in a number, ends none.
pub(crate) fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let mut last = ' ';
    let ends = move |next: char| {
        let before = std::mem::replace(&mut last, next);
        next == '。' || next == ' ' && matches!(before, '.' | '!' | '?')
    };
    text.split_inclusive(ends).map(str::trim_end)
}

pub(crate) fn single_spaced(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// For an artifact's name, a licence, a reason and a note.
const MAX_TEXT_CHARS: usize = 2000;

pub(crate) fn require_line(name: &str, text: &str) -> Check {
    let fits = text.chars().count() <= MAX_TEXT_CHARS && !text.contains(char::is_control);
    require!(fits, Invalid, "write the {name} on one line of at most {MAX_TEXT_CHARS} characters");
    Ok(())
}

/// `text`, made to pass [`require_line`].
pub(crate) fn as_line(text: &str) -> String {
    let shown = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    shown.take(MAX_TEXT_CHARS - 20).collect()
}

const MAX_NAME_CHARS: usize = 200;

/// A seller's name as the ledger keeps it.
pub(crate) fn client_name(name: &str) -> Result<String, String> {
    let name: String = name.trim().nfc().collect();
    if name.is_empty() || name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        return Err(format!("write a name of 1 to {MAX_NAME_CHARS} characters on one line"));
    }
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_keep_what_changes_a_meaning_and_drop_what_only_dresses_it() {
        for (text, expected) in [
            (
                "The **ﬁrst** _ferry’s_ `snake_case`,\n 1,048.5!",
                " the first ferry 's snake_case 1,048.5 ",
            ),
            ("−12, 10-12 and - 3 (-4) .5", " -12 10 12 and 3 -4 0.5 "),
            ("l'hôpital can't", " hôpital can't "),
            ("C++, C# or a+b at 5%", " c++ c# or a + b at 5 % "),
            ("東京へ", " 東 京 へ "),
        ] {
            assert_eq!(tokens(&normalise(text)), expected);
        }
    }
}
