//! Trains by a loop of its own, which shapes the rewards, bounds the advantages and stops early.
//!
//! `cargo run --release -p starmark-examples --example own_loop [RUN_FOLDER]`

use std::path::Path;

use ragen_rl::{Device, Error, Job, Outcome, Settings, Trainer};

pub(crate) fn train(out: &Path) -> Result<Outcome, Error> {
    let (job, settings) =
        (Job::new(Device::cpu()), Settings::load("sokoban-tiny", &["steps=600"])?);
    let (mut trainer, mut success) = (Trainer::new(&job, &settings, out, false)?, 0.0);
    while !trainer.is_done() && success < 0.4 {
        let mut rollouts = trainer.collect()?;
        // Walking into a wall costs a little more than any other move.
        for rollout in &mut rollouts.all {
            for (turn, reward) in rollout.episode.turns.iter().zip(&mut rollout.rewards) {
                *reward -= if turn.effective { 0.0 } else { 0.01 };
            }
        }

        let mut advantages = trainer.advantages(&rollouts)?;
        for (_, tokens) in advantages.episodes_mut() {
            tokens.iter_mut().for_each(|token| token.advantage = token.advantage.clamp(-3.0, 3.0));
        }

        let metrics = trainer.update(&advantages)?;
        success += 0.1 * (metrics.success - success);
    }
    println!("stopped after {} steps", trainer.step());
    trainer.finish()
}

fn main() -> Result<(), Error> {
    let out = std::env::args_os().nth(1).unwrap_or("runs/own-loop".into());
    println!("{}", train(out.as_ref())?.validation["sokoban"]);
    Ok(())
}
