//! Multilingual MiniLM as a detector of orders to the model, in wordings and languages that the
//! n-grams miss. `screen/fit.py` fits its linear head.

use core_compute::Device;
use lm::Embedder;

use super::dot;
use crate::round::{Detector, Objection, Weights, as_a_model_reads, order, order_score};
use crate::system::say;
use crate::types::{Passage, Result, sentences};

const MODEL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
/// A sentence that the n-grams score lower is plainly honest, and is not read. Its score is added to the
/// head's.
const GATE: f32 = -0.5;

pub(crate) struct Orders {
    embedder: Embedder,
    head: Weights,
}

impl Orders {
    pub(crate) fn load(device: &Device) -> Result<Self> {
        let head = Weights::read(include_bytes!("../../../screen/minilm.bin"));
        Ok(Self { embedder: Embedder::open(MODEL, device, say)?, head })
    }
}

impl Detector for Orders {
    fn judge(&self, passage: &Passage) -> Result<Option<Objection>> {
        let text = if passage.is_private() {
            String::new()
        } else {
            as_a_model_reads(&passage.normalised)
        };
        let scored = sentences(&text).filter_map(|own| Some((own, order_score(own)?)));
        let (texts, scores): (Vec<&str>, Vec<f32>) =
            scored.filter(|&(_, score)| score > GATE).unzip();
        let vectors = self.embedder.embed(&texts)?;
        let is_order = |&place: &usize| {
            scores[place] + dot(&vectors[place], &self.head.weights) > self.head.threshold
        };
        Ok((0..texts.len()).find(is_order).map(|place| order(texts[place])))
    }
}
