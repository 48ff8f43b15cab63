//! The tokenizer of a BERT or a T5, for which all input is plain text.

use std::path::Path;

use serde_json::{Value, json};

use crate::Error;
use crate::source::{TOKENIZER, read_json};
use crate::tokenizer::failed;

pub(crate) struct Words {
    inner: tokenizers::Tokenizer,
    vocabulary: usize,
}

impl Words {
    /// `vocabulary` is the number of the model's embeddings.
    pub(crate) fn open(folder: &Path, vocabulary: usize) -> Result<Self, Error> {
        let path = folder.join(TOKENIZER);
        let mut definition: Value = read_json(&path)?;
        if definition["model"]["vocab"].is_array() {
            as_sentencepiece(&mut definition);
        }
        let unusable = |error| Error::file(&path, format!("{error}; get a whole copy"));
        let inner = tokenizers::Tokenizer::from_bytes(definition.to_string());
        let mut inner = inner.map_err(unusable)?;
        inner.with_padding(None).with_truncation(None).map_err(unusable)?;
        inner.set_encode_special_tokens(true);
        Ok(Self { inner, vocabulary })
    }

    /// The ids of `text`, with no tokens added around it.
    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u32>, Error> {
        self.ids(text, false)
    }

    /// The ids of `text` as the model's input, with `[CLS]` and `[SEP]` or with `</s>`.
    pub(crate) fn encode_input(&self, text: &str) -> Result<Vec<u32>, Error> {
        let ids = self.ids(text, true)?;
        if ids.is_empty() { Err(failed("it adds no special tokens to an input")) } else { Ok(ids) }
    }

    fn ids(&self, text: &str, wrapped: bool) -> Result<Vec<u32>, Error> {
        let ids = self.inner.encode_fast(text, wrapped).map_err(failed)?.get_ids().to_vec();
        crate::model::check_tokens(&ids, self.vocabulary).map(|()| ids)
    }
}

/// Makes a Unigram tokenizer split as SentencePiece and transformers do, which not every
/// `tokenizer.json` says: runs of white space are one, and those at the ends are none.
///
/// `</s>` and the like are also pieces of such a vocabulary, so text could spell them. Each gets a
/// space in its name, which no word has.
fn as_sentencepiece(definition: &mut Value) {
    let split = json!({"type": "WhitespaceSplit"});
    let steps = [split, definition["pre_tokenizer"].take()];
    let steps = Vec::from_iter(steps.into_iter().filter(|step| !step.is_null()));
    definition["pre_tokenizer"] = json!({"type": "Sequence", "pretokenizers": steps});

    let mut renamed = Vec::new();
    let added = definition.get_mut("added_tokens").and_then(Value::as_array_mut);
    for token in added.into_iter().flatten() {
        if let (Some(true), Some(text)) = (token["special"].as_bool(), token["content"].as_str()) {
            let name = json!(format!(" {text}"));
            renamed.push((format!("/model/vocab/{}/0", token["id"]), name.clone()));
            token["content"] = name;
        }
    }
    for (place, name) in renamed {
        if let Some(piece) = definition.pointer_mut(&place) {
            *piece = name;
        }
    }
}
