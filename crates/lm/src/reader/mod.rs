//! One way to ask any model a multiple-choice question, and to teach it the answers.

mod network;
mod question;
#[cfg(test)]
mod tests;

use core_compute::layers::Matrix;
use core_compute::tensor::TensorData;
use core_compute::{Device, Seed};
use network::Network;
pub(crate) use question::Asked;
pub use question::Question;
use rayon::prelude::*;

use crate::model::fetch;
use crate::packed::batches;
use crate::{AdamW, Error, Gradients, Lora};

/// A model that chooses among answers: a decoder, a T5, or a BERT or DistilBERT
/// classifier. A clone shares the weights, and learns apart.
///
/// Special tokens' names in prompts and choices are plain text. A prompt beyond the model's limit
/// is cut: a T5 (512 tokens) or a decoder keeps its end, and a classifier its start.
///
/// Any number of questions may be given at once; they are run a few at a time. No result depends
/// on the number of threads, but its last bits may depend on the questions beside it.
#[derive(Clone)]
pub struct Reader {
    name: String,
    network: Network,
}

impl Reader {
    /// Opens a folder or a Hugging Face name, frozen and in f32. `model_type` in its `config.json`
    /// says what it is. `say` is told of each download.
    pub fn open(name_or_folder: &str, device: &Device, say: impl Fn(&str)) -> Result<Self, Error> {
        let network = Network::open(name_or_folder, device, &say)?;
        Ok(Self { name: name_or_folder.into(), network })
    }

    /// For each question, the log-probability of each choice, normalised over its choices.
    ///
    /// | Model | Reads | Scores a choice by |
    /// |---|---|---|
    /// | T5 | The prompt | The summed log-probability of its tokens, with no end token |
    /// | Decoder | The prompt as a user's message, or bare if it has no chat template | The same |
    /// | Classifier | The prompt | The logit of the class with its number |
    ///
    /// A prompt is computed once for all its choices. A classifier's head is the adapter's or else
    /// the checkpoint's, and must have a class for each choice. With no head, all choices are
    /// equal. Weights that overflow give [`Error::NonFinite`].
    pub fn choose(&self, questions: &[Question]) -> Result<Vec<Vec<f32>>, Error> {
        let (questions, mut found) = (self.ask(questions)?, Vec::new());
        if matches!(&self.network, Network::Encoder(model) if model.classes().is_none()) {
            return questions.iter().map(|it| it.log_probs(&mut std::iter::repeat(0.0))).collect();
        }
        for batch in batches(&questions, Asked::size) {
            found.extend(log_probs(
                batch,
                self.network.scores(&self.network.weights().working, batch)?,
            )?);
        }
        Ok(found)
    }

    /// How many tokens `text` has, uncut and with none added around it.
    pub fn tokens(&self, text: &str) -> Result<usize, Error> {
        Ok(self.network.encode(text)?.len())
    }

    /// A copy with `adapter`, which can be trained further. It shares this reader's weights. An
    /// adapter for other modules or shapes is an input error, and so is a second adapter.
    pub fn with_adapter(&self, adapter: &Lora) -> Result<Self, Error> {
        let network = match &self.network {
            Network::Decoder(model) => Network::Decoder(model.with_adapter(adapter)?),
            Network::T5(model) => Network::T5(model.with_adapter(adapter)?),
            Network::Encoder(model) => Network::Encoder(model.with_adapter(adapter)?),
        };
        Ok(Self { name: self.name.clone(), network })
    }

    /// A copy with a new adapter: on the queries and values of an encoder or a T5, as in peft, and
    /// on all of a decoder's layers. An encoder also gets a new head for `classes`, which the
    /// others ignore.
    pub fn with_new_adapter(
        &self,
        rank: usize,
        alpha: f64,
        classes: usize,
        seed: Seed,
    ) -> Result<Self, Error> {
        let mut reader = self.clone();
        match &mut reader.network {
            Network::Decoder(model) => model.add_adapter(rank, alpha, seed)?,
            Network::T5(model) => *model = model.with_new_adapter((rank, alpha), seed)?,
            Network::Encoder(model) => {
                *model = model.with_new_adapter((rank, alpha), classes, seed)?;
            }
        }
        Ok(reader)
    }

    /// Takes one step of the adapter and its head on the mean cross-entropy over choices, without
    /// dropout, and returns that loss as it was before. `answers` holds each right choice's number.
    /// No questions give 0 and no step; an error changes nothing.
    pub fn learn(
        &mut self,
        optimiser: &mut AdamW,
        questions: &[Question],
        answers: &[usize],
        rate: f64,
    ) -> Result<f32, Error> {
        self.network.weights().adapter_settings()?;
        let answered = questions.iter().zip(answers).all(|(it, &answer)| answer < it.choices.len());
        if !answered || questions.len() != answers.len() {
            let problem = "each question needs one answer: the number of a choice, from 0";
            return Err(Error::Request(problem.into()));
        }
        if !(0.0..f64::from(f32::MAX)).contains(&rate) {
            return Err(Error::Request(format!(
                "the rate is {rate}; give a small positive number"
            )));
        }
        if questions.is_empty() {
            return Ok(0.0);
        }
        let (loss, gradients) = self.gradients(&self.ask(questions)?, answers)?;
        let norm = optimiser.step_weights(self.network.weights_mut(), gradients, rate)?;
        norm.map(|_| loss).ok_or(Error::NonFinite)
    }

    /// The adapter as it is now, with the name that was given to [`open`](Self::open) as its base.
    pub fn adapter(&self) -> Result<Lora, Error> {
        let task = match self.network {
            Network::Decoder(_) => "CAUSAL_LM",
            Network::T5(_) => "SEQ_2_SEQ_LM",
            Network::Encoder(_) => "SEQ_CLS",
        };
        self.network.weights().lora(task, &self.name)
    }

    fn ask(&self, questions: &[Question]) -> Result<Vec<Asked>, Error> {
        // Collected whole first, so that the error is the earliest on any number of threads.
        let asked: Vec<_> = questions.par_iter().map(|it| self.network.ask(it)).collect();
        asked.into_iter().collect()
    }

    /// The mean loss, and its gradient.
    fn gradients(&self, questions: &[Asked], answers: &[usize]) -> Result<(f32, Gradients), Error> {
        let (weights, share) = (self.network.weights(), (questions.len() as f32).recip());
        let (mut loss, mut gradients, mut answers) = (0.0, Gradients::new(weights), answers.iter());
        for batch in batches(questions, Asked::size) {
            let (w, mut slopes) = (weights.tracked(), Vec::new());
            let scores = self.network.scores(&w, batch)?;
            let found = batch.iter().zip(log_probs(batch, scores.clone())?);
            for ((question, log_probs), &answer) in found.zip(&mut answers) {
                loss -= log_probs[answer] * share;
                slopes.extend(question.slopes(&log_probs, answer).iter().map(|it| it * share));
            }
            let slopes = Matrix::from_data(TensorData::new(slopes, scores.dims()), &weights.device);
            gradients.pull(&w, scores, slopes, None);
        }
        Ok((loss, gradients))
    }
}

fn log_probs(questions: &[Asked], scores: Matrix) -> Result<Vec<Vec<f32>>, Error> {
    let mut scores = fetch(scores)?.into_iter();
    questions.iter().map(|question| question.log_probs(&mut scores)).collect()
}
