//! What a reader does differently for each kind of model.

use core_compute::Device;
use core_compute::layers::Matrix;
use serde_json::Value;

use super::{Asked, Question};
use crate::bert::{self, Bert};
use crate::packed::Packed;
use crate::t5::{self, T5};
use crate::weights::Weights;
use crate::{Error, Message, Model, Precision, Sample, Source, models, source};

#[derive(Clone)]
pub(super) enum Network {
    Decoder(Model),
    T5(T5),
    Encoder(Bert),
}

enum Family {
    Decoder,
    T5,
    Encoder,
}

fn family(json: &Value) -> Result<Family, String> {
    match json["model_type"].as_str().unwrap_or("(no model_type)") {
        "bert" | "distilbert" => bert::Config::parse(json).map(|_| Family::Encoder),
        "t5" => t5::Config::parse(json).map(|_| Family::T5),
        name if models::families().contains(&name) => {
            models::Config::parse(json).map(|_| Family::Decoder)
        }
        other => Err(format!(
            "the architecture `{other}` is not supported; use one of {}, t5, bert, distilbert",
            models::families().join(", ")
        )),
    }
}

impl Network {
    pub(super) fn open(name: &str, device: &Device, say: &dyn Fn(&str)) -> Result<Self, Error> {
        match source::locate(name, &[], say, family)? {
            (folder, Family::Encoder) => Bert::load(&folder, device).map(Self::Encoder),
            (folder, Family::T5) => T5::load(&folder, device).map(Self::T5),
            (_, Family::Decoder) => {
                let source = Source::open(name, say)?;
                Model::load_frozen(&source, device, Precision::F32).map(Self::Decoder)
            }
        }
    }

    pub(super) fn weights(&self) -> &Weights {
        let (Self::Decoder(Model { weights, .. })
        | Self::T5(T5 { weights, .. })
        | Self::Encoder(Bert { weights, .. })) = self;
        weights
    }

    pub(super) fn weights_mut(&mut self) -> &mut Weights {
        let (Self::Decoder(Model { weights, .. })
        | Self::T5(T5 { weights, .. })
        | Self::Encoder(Bert { weights, .. })) = self;
        weights
    }

    /// The ids of plain text, with nothing added.
    pub(super) fn encode(&self, text: &str) -> Result<Vec<u32>, Error> {
        match self {
            Self::Decoder(model) => {
                let tokenizer = model.source().tokenizer();
                tokenizer.encode(&tokenizer.defused(text))
            }
            Self::T5(T5 { words, .. }) | Self::Encoder(Bert { words, .. }) => words.encode(text),
        }
    }

    pub(super) fn ask(&self, &Question { prompt, choices }: &Question) -> Result<Asked, Error> {
        match self {
            Self::Encoder(model) => {
                let count = choices.len();
                if let Some(classes) = model.classes().filter(|&classes| classes != count) {
                    return Err(Error::Request(format!(
                        "a question has {count} choices, but the classifier has {classes} classes; \
                         use a head that was trained for this task"
                    )));
                }
                let classes = (0..count as u32).map(|class| vec![class]).collect();
                Asked::new(model.encode(prompt, usize::MAX)?, classes)
            }
            Self::T5(model) => {
                let (choices, _) = self.encode_choices(choices, t5::POSITIONS)?;
                let mut prompt = model.words.encode_input(prompt)?;
                prompt.drain(..prompt.len().saturating_sub(t5::POSITIONS));
                Asked::new(prompt, choices)
            }
            Self::Decoder(model) => {
                let positions = model.source().shape().positions;
                let (choices, longest) =
                    self.encode_choices(choices, positions.saturating_sub(1))?;
                Asked::new(decoder_prompt(model, prompt, positions - longest)?, choices)
            }
        }
    }

    /// Each choice's ids, and the length of the longest.
    fn encode_choices(&self, all: &[String], most: usize) -> Result<(Vec<Vec<u32>>, usize), Error> {
        let choices = all.iter().map(|it| self.encode(it)).collect::<Result<Vec<_>, _>>()?;
        let longest = choices.iter().map(Vec::len).max().unwrap_or(0);
        if longest > most {
            return Err(Error::Request(format!(
                "a choice has {longest} tokens, and this model takes {most}; shorten it"
            )));
        }
        Ok((choices, longest))
    }

    /// A column with a score for each token of each choice of each question, from one pass.
    pub(super) fn scores(&self, w: &[Matrix], questions: &[Asked]) -> Result<Matrix, Error> {
        match self {
            Self::Encoder(model) => {
                let logits =
                    model.logits(w, &Packed::new(questions.iter().map(|it| &it.prompt)))?;
                let [texts, classes] = logits.dims();
                Ok(logits.reshape([texts * classes, 1]))
            }
            Self::T5(model) => model.log_probs(w, questions),
            Self::Decoder(model) => {
                let samples = Vec::from_iter(questions.iter().flat_map(samples));
                model.log_probs(w, &Vec::from_iter(&samples))
            }
        }
    }
}

/// At most `room` ids. A longer prompt loses its start, but not what the template puts before it.
fn decoder_prompt(model: &Model, prompt: &str, room: usize) -> Result<Vec<u32>, Error> {
    let tokenizer = model.source().tokenizer();
    let laid_out = |text: &str| {
        if tokenizer.has_template() {
            // A choice is the answer, so it must not stand in a thought that the template opened.
            let prompt = tokenizer.chat(&[Message::new("user", text)])?;
            tokenizer.encode(&(prompt.clone() + chat::thought_closing(&prompt)))
        } else {
            tokenizer.encode_document(&tokenizer.defused(text))
        }
    };
    let mut ids = laid_out(prompt)?;
    if ids.len() > room {
        let opening = laid_out("")?.iter().zip(&ids).take_while(|(a, b)| a == b).count();
        let kept = opening.min(room / 2);
        ids.drain(kept..kept + ids.len() - room);
    }
    Ok(ids)
}

fn samples(question: &Asked) -> impl Iterator<Item = Sample> {
    question.choices.iter().map(|choice| {
        let mut sample = Sample::new(question.prompt.clone());
        sample.push_targets(choice);
        sample.targets[0].allowed = Some(question.first_tokens.clone());
        sample
    })
}
