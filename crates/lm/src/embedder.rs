//! Sentence embeddings.

use core_compute::Device;

use crate::bert::{self, Bert};
use crate::model::fetch;
use crate::packed::{Packed, batches};
use crate::{Error, source};

/// Where sentence-transformers cuts a text for all-MiniLM-L6-v2.
const TOKENS: usize = 256;

/// Sentence embeddings from a BERT or a DistilBERT, as sentence-transformers gives them for
/// all-MiniLM-L6-v2: the mean over tokens, at unit length. A clone shares the weights.
#[derive(Clone)]
pub struct Embedder(Bert);

impl Embedder {
    /// Opens a folder or a Hugging Face name, in f32. `say` is told of each download.
    pub fn open(name_or_folder: &str, device: &Device, say: impl Fn(&str)) -> Result<Self, Error> {
        let (folder, _) = source::locate(name_or_folder, &say, bert::Config::parse)?;
        Bert::load(&folder, device).map(Self)
    }

    /// A vector for each text. Only its first 256 tokens count, or as many as the model takes if
    /// that is fewer. Special tokens' names in it are plain text.
    pub fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Error> {
        let inputs = texts.iter().map(|text| self.0.encode(text, TOKENS));
        let (inputs, mut vectors) = (inputs.collect::<Result<Vec<_>, _>>()?, Vec::new());
        for batch in batches(&inputs, Vec::len) {
            let texts = Packed::new(batch);
            let states = fetch(self.0.states(&self.0.weights.working, &texts, false))?;
            let width = states.len() / texts.tokens.len();
            for span in texts.spans {
                vectors.push(direction(&states[span.start * width..span.end * width], width)?);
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
