//! Texts as unit vectors: an embedder's, or hashed words where there is none.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use core_compute::{Device, Seed};
use lm::Embedder;
use unicode_segmentation::UnicodeSegmentation;

use crate::system::{locked, memoised, say};
use crate::types::{Result, normalise};

pub(super) type Vector = Arc<[f32]>;

const HASHED_WIDTH: usize = 512;

/// Each text is embedded once.
pub(crate) struct Features {
    pub(super) embedder: Option<Embedder>,
    known: Mutex<HashMap<String, Vector>>,
}

impl Features {
    pub(crate) fn open(embedder: Option<&str>, device: &Device) -> Result<Self> {
        let embedder = embedder.map(|name| Embedder::open(name, device, say)).transpose()?;
        Ok(Self::new(embedder))
    }

    pub(super) fn new(embedder: Option<Embedder>) -> Self {
        Self { embedder, known: Mutex::default() }
    }

    pub(crate) fn of<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Result<Vec<Vector>> {
        let texts = Vec::from_iter(texts.into_iter().map(str::to_owned));
        memoised(&mut locked(&self.known), &texts, |new| {
            let new = Vec::from_iter(new.iter().map(|&place| &*texts[place]));
            let vectors = match &self.embedder {
                Some(embedder) => embedder.embed(&new)?,
                None => new.into_iter().map(hashed).collect(),
            };
            Ok(vectors.into_iter().map(Vector::from).collect())
        })
    }

    pub(super) fn width(&self) -> Result<usize> {
        Ok(self.of(["a"])?[0].len())
    }
}

/// The hashing trick (Weinberger et al., 2009), with a sign for each word.
fn hashed(text: &str) -> Vec<f32> {
    let mut vector = vec![0.0; HASHED_WIDTH];
    for word in normalise(text).unicode_words() {
        let bits = Seed::new(0).named(word).bits();
        vector[(bits >> 1) as usize % HASHED_WIDTH] += if bits & 1 == 0 { 1.0 } else { -1.0 };
    }
    let norm = dot(&vector, &vector).sqrt().max(1.0);
    vector.into_iter().map(|x| x / norm).collect()
}

/// In eight running sums, which the compiler may vectorise without changing the result.
pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}
