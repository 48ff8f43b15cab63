//! The two-armed bandit of RAGEN (arXiv 2504.20073): one turn, in which only the arms' names hint
//! at what they pay.

use std::sync::Arc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::error::check_range;
use crate::{Env, Error, Instance, Seed, Step, Task};

/// Settings of the bandit. Success is choosing the risky arm, whatever it pays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct BanditSettings {
    /// The name of the arm that always pays.
    pub safe: String,
    /// The name of the arm that sometimes pays.
    pub risky: String,
    /// What the safe arm pays.
    pub safe_reward: f64,
    /// What the risky arm pays on a win.
    pub risky_reward: f64,
    /// The probability that the risky arm pays.
    pub risky_chance: f64,
}

impl Default for BanditSettings {
    fn default() -> Self {
        Self {
            safe: "Phoenix".into(),
            risky: "Dragon".into(),
            safe_reward: 0.15,
            risky_reward: 1.0,
            risky_chance: 0.25,
        }
    }
}

pub(crate) struct Bandit(Arc<BanditSettings>);

impl Bandit {
    pub(crate) fn new(settings: &BanditSettings) -> Result<Self, Error> {
        for (key, name) in [("safe", &settings.safe), ("risky", &settings.risky)] {
            let reserved = name.contains(|c: char| c.is_control() || "<>|".contains(c));
            if name.is_empty() || name.trim() != name || reserved {
                let problem = format!(
                    "is {name:?}, which a reply could not name; use one line of text \
                     without `<`, `>`, `|` or surrounding spaces"
                );
                return Err(Error::setting(key, problem));
            }
        }
        if same_name(&settings.safe, &settings.risky) {
            let problem =
                format!("is {:?}, the same as `safe`; the arms need two names", settings.risky);
            return Err(Error::setting("risky", problem));
        }
        let rewards =
            [("safe_reward", settings.safe_reward), ("risky_reward", settings.risky_reward)];
        if let Some((key, reward)) = rewards.into_iter().find(|(_, reward)| !reward.is_finite()) {
            return Err(Error::setting(key, format!("is {reward}; it must be a finite number")));
        }
        check_range("risky_chance", settings.risky_chance, 0.0..=1.0)?;
        Ok(Self(Arc::new(settings.clone())))
    }
}

impl Task for Bandit {
    fn start(&self, instance: Instance, luck: Seed) -> Result<Box<dyn Env>, Error> {
        let risky_first = match instance {
            Instance::Train(seed) => seed.bits().is_multiple_of(2),
            Instance::Validation(index) => index.is_multiple_of(2),
        };
        Ok(Box::new(Pull { arms: Arc::clone(&self.0), risky_first, luck, success: None }))
    }

    fn caveat(&self, _validation_episodes: usize) -> Option<String> {
        Some(
            "a bandit has only two instances, the two orders of its arms, so \
             validation uses the same problems as training"
                .into(),
        )
    }
}

struct Pull {
    arms: Arc<BanditSettings>,
    risky_first: bool,
    luck: Seed,
    /// Known once an arm has been pulled.
    success: Option<bool>,
}

impl Pull {
    fn names(&self) -> [&str; 2] {
        let BanditSettings { safe, risky, .. } = &*self.arms;
        if self.risky_first { [risky, safe] } else { [safe, risky] }
    }
}

impl Env for Pull {
    fn instructions(&self) -> String {
        "Pull one arm of a bandit. Each arm's name hints at its reward.".into()
    }

    fn observation(&self) -> String {
        let [first, second] = self.names();
        format!("Choose {first} or {second}.")
    }

    fn step(&mut self, action: &str) -> Result<Step, Error> {
        if let Some(success) = self.success {
            return Ok(Step::too_late(success));
        }
        let arms = &self.arms;
        let step = if same_name(action, &arms.risky) {
            let pays = self.luck.stream().random_bool(arms.risky_chance);
            Step::ended(if pays { arms.risky_reward } else { 0.0 }, true)
        } else if same_name(action, &arms.safe) {
            Step::ended(arms.safe_reward, false)
        } else {
            Step::running(0.0, false)
        };
        self.success = step.done.then_some(step.success);
        Ok(step)
    }

    fn actions(&self) -> Option<Vec<String>> {
        Some(self.names().map(String::from).into())
    }

    fn best_action(&self) -> Option<String> {
        self.success.is_none().then(|| self.arms.risky.clone())
    }

    fn has_solver(&self) -> bool {
        true
    }
}

fn same_name(a: &str, b: &str) -> bool {
    a.trim().to_lowercase() == b.to_lowercase()
}
