//! The operator's side of a private corpus: from a certified answer to passages that can be valued.

use std::collections::HashMap;
use std::sync::Arc;

use super::inquiry::{Inquiry, Line, MAX_WORDS, fingerprint, outline, proof};
use crate::artifact::Content;
use crate::protocol::{Fetch, Manifest, Materials, Session};
use crate::types::{Digest, Passage, PassageText, Result, Tally, require, tokens};

/// A short line of an answer can stand for a long text that the operator has. An answer may stand for
/// this many times its own size freely, which covers passages of ordinary length.
const FREE_GROWTH: usize = 2;
/// The most bytes beyond that for one artifact, and for all of a round's.
const ARTIFACT_GROWTH: usize = 64 << 20;
const ROUND_GROWTH: usize = 512 << 20;

impl Materials {
    /// Gives each private artifact its passages, or the reason to reject it. `salt` is the round's.
    pub(crate) fn with_private(
        mut self,
        session: &Session,
        salt: Digest,
        fetch: Fetch,
    ) -> Result<Self> {
        if session.manifests.iter().all(|manifest| manifest.private.is_none()) {
            return Ok(self);
        }
        let (inquiry, pieces) = Inquiry::of(&self.task, salt);
        let is_agreed = session.card.privacy.inquiry == Some(inquiry.digest());
        require!(is_agreed, Card, "the card's inquiry does not follow from the round's queries");
        let open = self.offers.iter().flat_map(|offer| offer.passages()).collect();
        let mut reader = Reader::new(session.id, &inquiry, pieces, open);

        let mut read = Vec::new();
        for (place, manifest) in session.manifests.iter().enumerate() {
            let Manifest { client, artifact, private, .. } = manifest;
            let contents = match session.privacy.answers.get(&place) {
                _ if private.is_none() || self.offers[place].content.is_err() => continue,
                None => Err("it is private, and no certificate came in time".to_owned()),
                Some(&hash) => {
                    let answer = fetch(hash)?;
                    let is_same = answer.commitment(client) == hash;
                    require!(is_same, Changed, "`{artifact}` is not what `{client}` certified");
                    reader.passages(manifest, &answer.passages)
                }
            };
            read.push((place, contents.map(Arc::from)));
        }
        read.into_iter().for_each(|(place, content)| self.offers[place].content = content);
        Ok(self)
    }
}

struct Reader<'a> {
    words: Vec<Arc<str>>,
    /// The text behind each clue.
    pieces: Vec<&'a str>,
    /// The texts that the operator has anyway. For these, no seller's word is taken.
    known: HashMap<Digest, &'a str>,
    /// What is left of [`ROUND_GROWTH`].
    room: usize,
}

impl<'a> Reader<'a> {
    fn new(card: Digest, inquiry: &Inquiry, pieces: Vec<&'a str>, open: Vec<&'a Passage>) -> Self {
        let texts = open.iter().map(|passage| &*passage.normalised).chain(pieces.iter().copied());
        let known = texts.map(|text| (fingerprint(card, text), text)).collect();
        let words = inquiry.words.iter().map(|word| word.as_str().into()).collect();
        Self { words, known, pieces, room: ROUND_GROWTH }
    }

    fn passages(&mut self, manifest: &Manifest, answer: &str) -> Result<Content, String> {
        let fault = |number: usize, message: &str| format!("certificate, line {number}: {message}");
        let parse =
            |(n, json)| serde_json::from_str(json).map_err(|_| fault(n, "it cannot be read"));
        let lines = (1..).zip(answer.lines()).map(parse).collect::<Result<Vec<Line>, String>>()?;
        if lines.iter().map(|line| u64::from(line.length)).sum::<u64>() > MAX_WORDS {
            return Err(format!("its certificate has more than {MAX_WORDS} words"));
        }
        let shapes = lines.iter().map(|line| (line.fingerprint, line.length));
        if manifest.private != Some(outline(shapes)) {
            return Err("its certificate is of other passages than its manifest".to_owned());
        }
        self.reserve(&lines, answer.len())?;

        let file: Arc<str> = manifest.artifact.as_str().into();
        let passage = |(number, line): (usize, &Line)| {
            self.check(manifest, line).map_err(|message| fault(number, message))?;
            let (normalised, text) = match self.known.get(&line.fingerprint) {
                Some(&known) => (known.into(), PassageText::Private),
                None => (self.stand_in(line), PassageText::Withheld(self.tally(line).into())),
            };
            Ok(Passage {
                section: None,
                client: 0,
                normalised,
                text,
                title: None,
                file: file.clone(),
                line: number,
            })
        };
        (1..).zip(&lines).map(passage).collect::<Result<_, _>>().map(Content::Passages)
    }

    /// Takes room for the texts that `lines` stand for, before any of them is hashed or copied.
    fn reserve(&mut self, lines: &[Line], answer_bytes: usize) -> Result<(), String> {
        let known = lines.iter().filter_map(|line| self.known.get(&line.fingerprint));
        let holds = lines.iter().flat_map(|line| &line.holds);
        let pieces = holds.filter_map(|&(clue, _)| self.pieces.get(clue));
        let bytes = known.chain(pieces).map(|text| text.len()).fold(0, usize::saturating_add);
        let growth = bytes.saturating_sub(FREE_GROWTH * answer_bytes);
        let room = self.room.min(ARTIFACT_GROWTH);
        if growth > room {
            return Err(format!(
                "its certificate stands for {bytes} bytes of evidence and of open passages, and \
                 there is room for {}; leave out what it repeats, or split it",
                bytes - growth + room
            ));
        }
        self.room -= growth;
        Ok(())
    }

    fn check(&self, manifest: &Manifest, line: &Line) -> Result<(), &'static str> {
        let Line { length, counts, holds, .. } = line;
        let counted: u64 = counts.iter().map(|&(_, count)| u64::from(count)).sum();
        let is_counted = |&(word, count): &(usize, u32)| word < self.words.len() && count > 0;
        let is_proved = |&(clue, given): &(usize, Digest)| {
            let piece = self.pieces.get(clue);
            piece.is_some_and(|piece| {
                proof(manifest.card, &manifest.client, &tokens(piece)) == given
            })
        };
        if !(counts.is_sorted_by(|a, b| a.0 < b.0) && holds.is_sorted_by(|a, b| a.0 < b.0)) {
            Err("it repeats a word or a clue, or has them out of order")
        } else if !counts.iter().all(is_counted) {
            Err("it counts a word that was not asked for, or counts to zero")
        } else if counted > u64::from(*length) {
            Err("it counts more words than the passage has")
        } else if !holds.iter().all(is_proved) {
            Err("it claims evidence that it does not prove to have")
        } else {
            Ok(())
        }
    }

    fn tally(&self, line: &Line) -> Tally {
        let counts = line.counts.iter().map(|&(word, count)| (self.words[word].clone(), count));
        let Line { length, addresses_the_model, .. } = *line;
        Tally { length, counts: counts.collect(), addresses_the_model }
    }

    /// A text that equals another when the passages are equal, and contains the evidence that the
    /// passage does. Normalised text has no capital and no line feed, so nothing else matches it.
    fn stand_in(&self, line: &Line) -> Arc<str> {
        let digits = line.fingerprint.0.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        let name: String = digits.map(|digit| char::from(b'A' + digit)).collect();
        line.holds.iter().fold(name, |text, &(clue, _)| text + "\n" + self.pieces[clue]).into()
    }
}

#[cfg(test)]
mod tests;
