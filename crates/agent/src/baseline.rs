//! Play that needs no model: the floor and the ceiling for any result.

use crate::spread::Spread;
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
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// Whether the environment called it a success.
    pub success: bool,
    /// The sum of the environment's rewards.
    pub reward: f64,
    /// The actions taken.
    pub actions: Vec<String>,
}

impl Baseline {
    /// [`play`](Self::play) for each start, side by side.
    pub fn play_all(
        self,
        rules: &Rules,
        starts: &[Start],
    ) -> Vec<Result<Option<Outcome>, envs::Error>> {
        Spread::of(starts).map(starts.iter().collect(), |start| self.play(rules, start))
    }

    /// Plays one episode. Gives `None` if the environment has no random action, or no solver.
    pub fn play(self, rules: &Rules, start: &Start) -> Result<Option<Outcome>, envs::Error> {
        if start.task.agent().is_some() {
            return Ok(None);
        }
        let (mut env, rules) = (start.env()?, rules.for_task(start.task));
        let able = match self {
            Self::Random => env.random_action(start.choices).is_some(),
            Self::Optimal => env.has_solver(),
        };
        if !able {
            return Ok(None);
        }
        let mut outcome = Outcome::default();
        let most = rules.actions_per_episode.min(rules.turns.saturating_mul(rules.per_turn()));
        for index in 0..most {
            let action = match self {
                Self::Random => env.random_action(start.choices.at(index as u64)),
                Self::Optimal => env.best_action_within(most - index),
            };
            let Some(action) = action else { break };
            let step = env.step(&action)?;
            if !(step.reward as f32).is_finite() {
                return Err(envs::Error::new(format!("`{action}` was paid {}", step.reward)));
            }
            outcome.reward += step.reward;
            outcome.actions.push(action);
            if step.done {
                outcome.success = step.success;
                break;
            }
        }
        Ok(Some(outcome))
    }
}
