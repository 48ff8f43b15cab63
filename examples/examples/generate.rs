//! `lm` alone: one prompt, four seeded replies that share its computation.
//!
//!     cargo run --release --example generate -- HuggingFaceTB/SmolLM2-135M-Instruct "Name a fruit."

use core_compute::{DeviceChoice, Seed};
use lm::{Message, Model, Precision, Request, Sampler, Source};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [name, question] = &arguments[..] else {
        return Err("usage: generate MODEL QUESTION".into());
    };
    let source = Source::open(name, |line| eprintln!("{line}"))?;
    let model = Model::load(&source, &DeviceChoice::Auto.open()?, Precision::Auto)?;

    let tokenizer = source.tokenizer();
    let prompt = tokenizer.encode(&tokenizer.chat(&[Message::new("user", question)])?)?;
    let requests: Vec<_> =
        (0..4).map(|seed| Request::new(prompt.clone(), 32, Seed::new(seed))).collect();
    for sample in Sampler::new(&model, 0.7, 2048)?.generate(&requests)? {
        println!("{:?}", tokenizer.decode(&sample.tokens[prompt.len()..])?);
    }
    Ok(())
}
