//! `ragen score`: the log-probability of each token of some texts.

use std::path::Path;

use core_compute::Device;
use lm::{Model, Passes, Precision, Sample, Source};
use ragen_rl::Error;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Text {
    text: String,
}

/// `logprobs[i]` belongs to `tokens[i + 1]`.
#[derive(Serialize)]
pub(crate) struct Row {
    pub tokens: Vec<u32>,
    pub logprobs: Vec<f32>,
}

/// Scores in f32 on every device, since the figures are for comparing.
pub(crate) fn score(
    device: &Device,
    model: &str,
    adapter: Option<&Path>,
    file: &Path,
) -> Result<Vec<Row>, Error> {
    let records = files::read_records::<Text>(file)?;
    let (source, mut samples) = (Source::open(model, |line| files::cli::note(line))?, Vec::new());
    for record in records {
        let tokens = source.tokenizer().encode_document(&record.value.text)?;
        let (count, most) = (tokens.len(), source.shape().positions);
        if count > most {
            let problem = format!("{count} tokens, and the model takes {most}; split this text");
            return Err(files::Error::at(file, Some(record.line), problem).into());
        }
        let mut sample = Sample::default();
        sample.push_targets(&tokens);
        samples.push(sample);
    }
    let mut model = Model::load_frozen(&source, device, Precision::F32)?;
    adapter.map_or(Ok(()), |folder| model.load_adapter(folder))?;
    let scores = model.score(&Vec::from_iter(&samples), &Passes::default())?;
    if scores.iter().any(|score| !score.log_prob.is_finite()) {
        return Err(lm::Error::NonFinite.into());
    }
    let mut logprobs = scores.iter().map(|score| score.log_prob);
    let row = |sample: Sample| Row {
        logprobs: logprobs.by_ref().take(sample.targets.len()).collect(),
        tokens: sample.tokens,
    };
    Ok(samples.into_iter().map(row).collect())
}
