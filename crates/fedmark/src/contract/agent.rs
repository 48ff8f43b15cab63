//! The settings of a market for agents.

use agent::{Prompting, Rules};
use envs::Spec;
use files::Settings;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shorten;

const MAX_EPISODES: usize = 100_000;

/// `[pipeline.agent]`: the reader plays an environment, in place of answering questions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Agent {
    /// A table with `kind` and [that environment's keys](settings.md), by default Sokoban.
    #[cfg_attr(test, schemars(with = "serde_json::Map<String, serde_json::Value>"))]
    pub(crate) env: Spec,
    /// Held-out problems that set the prices, at most 100,000. As many again form the test set.
    pub(crate) episodes: usize,
    /// The sampling temperature.
    pub(crate) temperature: f64,
    /// The most replies per episode.
    turns: usize,
    /// The most actions per reply.
    actions_per_turn: usize,
    /// The most actions per episode.
    actions_per_episode: usize,
    /// What the model is shown, and how it replies.
    prompt: Prompting,
}

impl Default for Agent {
    fn default() -> Self {
        let Rules { turns, actions_per_turn, actions_per_episode, prompt, .. } = Rules::default();
        let (env, episodes, temperature) = (Spec::Sokoban(Default::default()), 256, 0.5);
        Self { env, episodes, temperature, turns, actions_per_turn, actions_per_episode, prompt }
    }
}

impl Agent {
    pub(crate) fn rules(&self) -> Rules {
        let mut rules = Rules::default();
        (rules.turns, rules.prompt) = (self.turns, self.prompt.clone());
        rules.actions_per_turn = self.actions_per_turn;
        rules.actions_per_episode = self.actions_per_episode;
        rules
    }

    pub(crate) fn resolve_paths(settings: &mut Settings) {
        for key in Spec::PATH_KEYS {
            settings.resolve_paths(&[&format!("pipeline.agent.env.{key}")]);
        }
    }

    /// Whether its environment runs no command and calls no server.
    pub(super) fn is_closed(&self) -> bool {
        use Spec::*;
        let env = &self.env;
        matches!(
            env,
            Bandit(_)
                | Countdown(_)
                | Cube(_)
                | FrozenLake(_)
                | Game2048(_)
                | Search(_)
                | Sokoban(_)
                | Sudoku(_)
                | WebShop(_)
        )
    }

    pub(super) fn shorten_paths(&mut self) {
        let mut table = serde_json::json!(self.env);
        for key in Spec::PATH_KEYS {
            if let Some(Value::String(path)) = table.get_mut(key) {
                shorten(path);
            }
        }
        self.env = serde_json::from_value(table).unwrap_or_else(|_| self.env.clone());
    }

    pub(super) fn check(&self, settings: &Settings) -> files::Result<()> {
        for (key, count) in [
            ("episodes", self.episodes),
            ("turns", self.turns),
            ("actions_per_turn", self.actions_per_turn),
            ("actions_per_episode", self.actions_per_episode),
        ] {
            settings.require_within(&format!("pipeline.agent.{key}"), count, 1..=MAX_EPISODES)?;
        }
        settings.require_within("pipeline.agent.temperature", self.temperature, 1e-6..=100.0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A card's signature is checked on what its settings are written as. So a new key must be left
    /// out while it has its default, or stored ledgers would no longer verify.
    #[test]
    fn the_tables_of_a_card_gain_no_key_over_format_1() {
        let keys = |table: Value| table.as_object().unwrap().len();
        assert_eq!(keys(json!(Prompting::default())), 11);
        assert_eq!(keys(json!(Spec::Questions(Default::default()))), 12);
        assert_eq!(keys(json!(Spec::Openenv(Default::default()))), 16);
    }
}
