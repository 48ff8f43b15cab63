//! Sentence embeddings.

use std::collections::HashMap;
use std::path::Path;

use core_compute::Device;
use serde::Deserialize;
use serde_json::Value;

use crate::bert::{self, Bert};
use crate::model::fetch;
use crate::packed::{Packed, batches};
use crate::{Error, source};

/// Where sentence-transformers cuts a text for all-MiniLM-L6-v2.
const TOKENS: usize = 256;
/// The files in which sentence-transformers says how a model is used.
const USAGE: [&str; 4] = [
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
];

/// Sentence embeddings from a BERT or a DistilBERT, at unit length. A clone shares the weights.
#[derive(Clone)]
pub struct Embedder {
    model: Bert,
    tokens: usize,
    /// Whether the first token's state is the text's, and not the mean of all.
    is_first_only: bool,
    prompts: HashMap<String, String>,
}

impl Embedder {
    /// Opens a folder or a Hugging Face name, in f32, to give the mean over a text's first 256 tokens, as
    /// all-MiniLM-L6-v2 does. `say` is told of each download.
    pub fn open(name_or_folder: &str, device: &Device, say: impl Fn(&str)) -> Result<Self, Error> {
        Self::load(&source::locate(name_or_folder, &[], &say, bert::Config::parse)?.0, device)
    }

    /// Like [`open`](Self::open), but with the pooling, length and [prompts](Self::prompt) that the model's
    /// own files give sentence-transformers, where it has them.
    pub fn open_sentence_transformer(
        name_or_folder: &str,
        device: &Device,
        say: impl Fn(&str),
    ) -> Result<Self, Error> {
        let (folder, _) = source::locate(name_or_folder, &USAGE, &say, bert::Config::parse)?;
        let read = |path: &Path| match path.exists() {
            true => source::parse::<Value>(path, &source::read(path)?),
            false => Ok(Value::Null),
        };
        let [modules, pooling, lengths, usage] = USAGE.map(|file| read(&folder.join(file)));
        let (modules, pooling) = (modules?, pooling?);
        let kinds = modules
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|own| own["type"].as_str()?.rsplit('.').next());
        let flags = pooling.as_object().into_iter().flatten().filter(|own| own.1 == true);
        let modes = flags
            .filter_map(|own| own.0.strip_prefix("pooling_mode_"))
            .chain(pooling["pooling_mode"].as_str());
        let modes = Vec::from_iter(modes.map(|mode| mode.split('_').next().unwrap_or(mode)));
        let known = ["Transformer", "Pooling", "Normalize", "mean", "cls"];
        if let Some(other) = kinds
            .chain(modes.iter().copied())
            .find(|own| !known.contains(own))
            .or(modes.get(1).copied())
        {
            let problem = format!(
                "it uses `{other}`; choose a model with mean or CLS pooling and no further layer"
            );
            return Err(Error::file(&folder, problem));
        }
        let tokens =
            lengths?["max_seq_length"].as_u64().map_or(usize::MAX, |most| most.max(2) as usize);
        let prompts = HashMap::deserialize(&usage?["prompts"]).unwrap_or_default();
        Ok(Self {
            tokens,
            is_first_only: modes == ["cls"],
            prompts,
            ..Self::load(&folder, device)?
        })
    }

    fn load(folder: &Path, device: &Device) -> Result<Self, Error> {
        Ok(Self {
            model: Bert::load(folder, device)?,
            tokens: TOKENS,
            is_first_only: false,
            prompts: HashMap::new(),
        })
    }

    /// What the model wants before a text in this `role`, such as `query` or `document`.
    pub fn prompt(&self, role: &str) -> Option<&str> {
        self.prompts.get(role).map(String::as_str).filter(|prompt| !prompt.is_empty())
    }

    /// A vector for each text, which is cut to the model's length. Special tokens' names in it are plain text.
    pub fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Error> {
        let inputs = texts.iter().map(|text| self.model.encode(text, self.tokens));
        let (inputs, mut vectors) = (inputs.collect::<Result<Vec<_>, _>>()?, Vec::new());
        for batch in batches(&inputs, Vec::len) {
            let texts = Packed::new(batch);
            let states = fetch(self.model.states(&self.model.weights.working, &texts, false))?;
            let width = states.len() / texts.tokens.len();
            for span in texts.spans {
                let end = if self.is_first_only { span.start + 1 } else { span.end };
                vectors.push(direction(&states[span.start * width..end * width], width)?);
            }
        }
        Ok(vectors)
    }
}

/// The mean of the rows, at unit length.
fn direction(rows: &[f32], width: usize) -> Result<Vec<f32>, Error> {
    let mut sum = vec![0.0; width];
    for row in rows.chunks_exact(width) {
        sum.iter_mut().zip(row).for_each(|(sum, &x)| *sum += f64::from(x));
    }
    let length = sum.iter().map(|x| x * x).sum::<f64>().sqrt();
    if !length.is_finite() {
        return Err(Error::NonFinite);
    }
    Ok(sum.iter().map(|x| (x / length.max(1e-12)) as f32).collect())
}
