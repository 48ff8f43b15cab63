//! Play that needs no model: the floor and the ceiling for any result.

use rand::seq::IndexedRandom;

use crate::{Rules, Start};

/// A way to play without a model. Both use the whole budget of actions, so neither loses anything
/// to the form of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Baseline {
    /// Uniformly random actions.
    Random,
    /// The environment's solver.
    Optimal,
}

/// How a baseline's episode went.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// Whether the environment called it a success.
    pub success: bool,
    /// The actions taken.
    pub actions: Vec<String>,
}

impl Baseline {
    /// Plays one episode. Gives `None` if the environment lists no actions, or has no solver.
    pub fn play(self, rules: &Rules, start: &Start) -> Result<Option<Outcome>, envs::Error> {
        let (mut env, mut rng) = (start.env()?, start.choices.stream());
        if !if self == Self::Random { env.actions().is_some() } else { env.has_solver() } {
            return Ok(None);
        }
        let mut outcome = Outcome::default();
        for _ in
            0..rules.actions_per_episode.min(rules.turns.saturating_mul(rules.actions_per_turn))
        {
            let action = match self {
                Self::Random => env.actions().and_then(|names| names.choose(&mut rng).cloned()),
                Self::Optimal => env.best_action(),
            };
            let Some(action) = action else { break };
            let step = env.step(&action)?;
            outcome.actions.push(action);
            if step.done {
                outcome.success = step.success;
                break;
            }
        }
        Ok(Some(outcome))
    }
}
