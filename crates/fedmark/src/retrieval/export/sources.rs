//! Whose a URL or a path is.

use std::collections::HashMap;
use std::path::Path;

use files::{Error, Result};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use crate::types::{client_name, name_key};

/// The most places that are counted apart, and the most that are named, of those that nobody owns.
const MAX_COUNTED: usize = 10_000;
const MAX_NAMED: usize = 20;

pub(super) struct Sources {
    /// By prefix, in the [`plain`] form.
    owners: HashMap<String, String>,
    /// In the order of their rows.
    pub(super) clients: Vec<String>,
    /// For each host or folder that no prefix fits, its contexts and the first of its sources.
    unmapped: HashMap<String, (u64, String)>,
    pub(super) unmapped_count: u64,
}

impl Sources {
    pub(super) fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Row {
            prefix: String,
            #[serde(alias = "publisher")]
            client: String,
        }

        let (mut owners, mut clients) = (HashMap::new(), Vec::new());
        for files::Record { line, value: Row { prefix, client }, .. } in files::read_records(path)?
        {
            let fault = |message: String| Error::at(path, Some(line), message);
            let client = client_name(&client).map_err(|why| fault(format!("`client`: {why}")))?;
            let known: &String =
                owners.entry(plain(prefix.trim_end_matches('*'))).or_insert_with(|| client.clone());
            if name_key(known) != name_key(&client) {
                return Err(fault(format!(
                    "an earlier row gives this prefix to `{known}`; give it to one client"
                )));
            }
            clients.push(client);
        }
        Ok(Self { owners, clients, unmapped: HashMap::new(), unmapped_count: 0 })
    }

    /// The client with the longest prefix. A prefix that ends in a letter or a digit must end a whole
    /// host or name, so that `example.org` does not take `example.org.uk`.
    pub(super) fn owner(&mut self, written: &str) -> Option<String> {
        let source = plain(written);
        let ends = source.char_indices().rev().filter(|own| !own.1.is_alphanumeric());
        let ends = ends.flat_map(|(at, mark)| {
            [Some(at + mark.len_utf8()), "/?#:".contains(mark).then_some(at)]
        });
        let owner = [source.len()]
            .into_iter()
            .chain(ends.flatten())
            .find_map(|end| self.owners.get(&source[..end]));
        if owner.is_none() {
            self.unmapped_count += 1;
            let place = if written.contains("//") && !source.starts_with('/') {
                source.split_once('/')
            } else {
                source.rsplit_once('/')
            };
            let place = place.map_or(&*source, |own| own.0);
            if self.unmapped.len() < MAX_COUNTED || self.unmapped.contains_key(place) {
                self.unmapped
                    .entry(place.into())
                    .or_insert_with(|| (0, files::one_line(written, 200)))
                    .0 += 1;
            }
        }
        owner.cloned()
    }

    /// The commonest places that no prefix fits, each by an example and with its count of contexts.
    pub(super) fn unmapped(&self) -> String {
        let places =
            self.unmapped.values().sorted_by_key(|(count, example)| (u64::MAX - count, example));
        let more = if self.unmapped.len() > MAX_NAMED { ", and others" } else { "" };
        places
            .take(MAX_NAMED)
            .map(|(count, example)| format!("{count} like `{example}`"))
            .join(", ")
            + more
    }
}

/// Without what does not change a place: a URL's scheme, `www.` and the case of its host, its escapes, and how a path
/// parts its folders.
fn plain(source: &str) -> String {
    let source = percent_decode_str(source.trim())
        .decode_utf8_lossy()
        .nfc()
        .collect::<String>()
        .replace('\\', "/");
    let (scheme, rest) = source.split_once("://").unwrap_or(("", source.trim_start_matches("./")));
    let (host, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    match &*scheme.to_lowercase() {
        "http" | "https" => format!("{}{path}", host.to_lowercase().trim_start_matches("www.")),
        "" if host.contains('.') => {
            format!("{}{path}", host.to_lowercase().trim_start_matches("www."))
        }
        "" | "file" => rest.to_owned(),
        _ => source.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_that_ends_a_name_owns_a_source() {
        let rows = [
            ("https://Example.org", "a"),
            ("example.org/blog/", "b"),
            ("C:\\docs\\c", "c"),
            ("pub-", "d"),
            ("/srv/e", "e"),
            ("example.org/café", "f"),
        ];
        let owners =
            rows.into_iter().map(|(prefix, client)| (plain(prefix), client.into())).collect();
        let mut sources =
            Sources { owners, clients: Vec::new(), unmapped: HashMap::new(), unmapped_count: 0 };
        for (source, owner) in [
            ("http://www.example.org/blogs?x", "a"),
            ("https://example.org", "a"),
            ("https://example.org/blog/1", "b"),
            ("C:/docs/c/1.pdf", "c"),
            ("pub-17", "d"),
            ("https://example.org/caf%C3%A9/1", "f"),
            ("file:///srv/e/é.md", "e"),
            ("https://example.org.uk/1", ""),
            ("https://example.org.uk/2", ""),
            ("/srv/e-old/1.md", ""),
        ] {
            assert_eq!(sources.owner(source).unwrap_or_default(), owner, "{source}");
        }
        assert_eq!(
            sources.unmapped(),
            "2 like `https://example.org.uk/1`, 1 like `/srv/e-old/1.md`"
        );
    }
}
