//! Trains with an estimator of its own, which compares each turn with the same turn of other episodes.
//!
//! `cargo run --release -p starmark-examples --example own_estimator [RUN_FOLDER]`

use std::path::Path;

use ragen_rl::advantage::{Batch, Estimates};
use ragen_rl::{AdvantageEstimator, Device, Error, Event, Job, Outcome, Settings};

/// A turn's discounted return, less the mean of that over all the episodes that got so far.
struct TurnBaseline {
    discount: f64,
}

impl AdvantageEstimator for TurnBaseline {
    fn estimate(&self, batch: &Batch) -> Result<Estimates, Error> {
        let mut returns = batch.turn_rewards();
        for turns in &mut returns {
            (1..turns.len()).rev().for_each(|turn| turns[turn - 1] += self.discount * turns[turn]);
        }
        let baseline = |turn: usize| {
            let peers = Vec::from_iter(returns.iter().filter_map(|turns| turns.get(turn)));
            peers.iter().copied().sum::<f64>() / peers.len() as f64
        };
        let mut advantages = Vec::new();
        for (episode, returns) in batch.episodes.iter().zip(&returns) {
            for (index, turn) in episode.turns.iter().enumerate() {
                advantages.extend(vec![(returns[index] - baseline(index)) as f32; turn.tokens]);
            }
        }
        Ok(Estimates::new(advantages))
    }
}

pub(crate) fn train(out: &Path) -> Result<Outcome, Error> {
    let mut job = Job::new(Device::cpu()).with_estimator(TurnBaseline { discount: 0.9 });
    job.listener = &|event| match event {
        Event::Step(step) if step.step % 100 == 0 => {
            println!("step {}: {:.2}", step.step, step.success)
        }
        _ => (),
    };
    // These advantages are not whitened, so their size beside the entropy bonus follows the rewards.
    let settings = Settings::load("sokoban-tiny", &["steps=400", "reward.scale=0.3"])?;
    ragen_rl::train(&job, &settings, out, false)
}

fn main() -> Result<(), Error> {
    let out = std::env::args_os().nth(1).unwrap_or("runs/own-estimator".into());
    println!("{}", train(out.as_ref())?.validation["sokoban"]);
    Ok(())
}
