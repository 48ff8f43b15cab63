//! Trains with a loss of its own: SAPO's soft gate on the ratio (Gao et al., 2025, arXiv 2511.20347).
//!
//! `cargo run --release -p starmark-examples --example own_loss [RUN_FOLDER]`

use std::path::Path;

use ragen_rl::loss::{Term, Token};
use ragen_rl::{Device, Error, Job, Outcome, PolicyLoss, Settings};

/// `−A · 4/τ · σ(τ(ρ − 1))`. Where PPO's clip cuts the gradient off, this lets it fade.
struct SoftGate;

impl PolicyLoss for SoftGate {
    fn terms(&self, episode: &[Token]) -> Vec<Term> {
        let term = |token: &Token| {
            let (ratio, advantage) = (token.log_ratio().exp(), token.advantage);
            let tau = if advantage > 0.0 { 1.0 } else { 1.05 };
            let gate = 1.0 / (1.0 + (-tau * (ratio - 1.0)).exp());
            // The slope is the derivative in the token's log-probability, of which ρ is the exponential.
            let slope = -advantage * 4.0 * gate * (1.0 - gate) * ratio;
            Term::new(-advantage * 4.0 / tau * gate, slope)
        };
        episode.iter().map(term).collect()
    }
}

pub(crate) fn train(out: &Path) -> Result<Outcome, Error> {
    let settings = Settings::load("sokoban-tiny", &["steps=400"])?;
    ragen_rl::train(&Job::new(Device::cpu()).with_loss(SoftGate), &settings, out, false)
}

fn main() -> Result<(), Error> {
    let out = std::env::args_os().nth(1).unwrap_or("runs/own-loss".into());
    println!("{}", train(out.as_ref())?.validation["sokoban"]);
    Ok(())
}
