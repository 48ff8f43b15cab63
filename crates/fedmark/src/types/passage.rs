//! The unit of a corpus.

use std::sync::Arc;

use super::{normalise, single_spaced, words};

/// One passage of a seller's corpus.
#[derive(Clone, Debug)]
pub struct Passage {
    /// The first client, until a round gives it to another.
    pub(crate) client: usize,
    /// In the form in which texts are compared, and not empty.
    pub(crate) normalised: Arc<str>,
    pub(crate) text: PassageText,
    /// A record's title, which is searched and shown with its text.
    pub(crate) title: Option<Arc<str>>,
    /// Relative to the market's folder.
    pub(crate) file: Arc<str>,
    /// In a PDF its page, and in a Word file its paragraph.
    pub(crate) line: usize,
    /// If it was cut from a document, the heading that it stands under, which may be empty. It is then
    /// also the title of each passage of the section but the first.
    pub(crate) section: Option<Arc<str>>,
}

/// A place in a file, as people name it: `line 3`, or `page 3` of a PDF.
pub(crate) fn place_in(file: &str, line: usize) -> String {
    format!("{} {line}", documents::unit(file))
}

/// What the operator has of a passage. Nothing may quote one that is not open.
#[derive(Clone, Debug)]
pub(crate) enum PassageText {
    /// It was handed over.
    Open {
        written: Arc<str>,
        /// With its title, and with single spaces.
        shown: Arc<str>,
    },
    /// It stays with its seller, but equals a text that the operator has.
    Private,
    /// It stays with its seller. Its `normalised` text is a stand-in, which equals and contains what
    /// the real one does, as far as the round's queries can tell.
    Withheld(Arc<Tally>),
}

/// All that scoring and screening are told of a passage whose text is withheld.
#[derive(Debug)]
pub(crate) struct Tally {
    /// In words.
    pub(crate) length: u32,
    /// Of each word that any query has. The words are distinct.
    pub(crate) counts: Vec<(Arc<str>, u32)>,
    pub(crate) addresses_the_model: bool,
}

impl Passage {
    /// `None` if the text is blank.
    pub(crate) fn read(text: &str, file: &Arc<str>, line: usize) -> Option<Self> {
        Self::titled(None, text, file, line)
    }

    /// How many of its words the normalised `query` lacks.
    pub(crate) fn words_beyond(&self, query: &str) -> usize {
        let is_asked = |word: &str| words(query).any(|own| own == word);
        match &self.text {
            PassageText::Withheld(tally) => {
                let Tally { length, counts, .. } = &**tally;
                let asked = counts.iter().filter(|own| is_asked(&own.0)).map(|own| own.1);
                length.saturating_sub(asked.fold(0, u32::saturating_add)) as usize
            }
            _ => words(&self.normalised).filter(|word| !is_asked(word)).count(),
        }
    }

    pub(crate) fn titled(
        title: Option<&str>,
        text: &str,
        file: &Arc<str>,
        line: usize,
    ) -> Option<Self> {
        let title: Option<Arc<str>> = title.filter(|title| !title.trim().is_empty()).map(Arc::from);
        let shown = single_spaced(&format!("{} {text}", title.as_deref().unwrap_or_default()));
        let normalised: Arc<str> = normalise(&shown).into();
        let written: Arc<str> = text.into();
        let shown = if shown == text { written.clone() } else { shown.into() };
        let text = PassageText::Open { written, shown };
        (!normalised.is_empty()).then(|| Self {
            client: 0,
            normalised,
            text,
            title,
            file: file.clone(),
            line,
            section: None,
        })
    }

    /// As its seller wrote it, after its title if it has one, and with single spaces.
    pub fn text(&self) -> &str {
        if let PassageText::Open { shown, .. } = &self.text { shown } else { &self.normalised }
    }

    /// Exactly as its seller wrote it, unless it is private.
    pub(crate) fn written(&self) -> Option<&Arc<str>> {
        if let PassageText::Open { written, .. } = &self.text { Some(written) } else { None }
    }

    /// The file or document that holds it, and its line there: in a PDF its page, and in a Word file its paragraph.
    pub fn place(&self) -> (&str, usize) {
        (&self.file, self.line)
    }

    pub(crate) fn is_private(&self) -> bool {
        self.written().is_none()
    }
}
