//! What an answer earns: one reward, or the weighted sum of several.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Match, Question, Settings};
use crate::Error;
use crate::command::{REWARD, Scorer, Verdict};
use crate::error::check_range;

/// One of several rewards for an answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Reward {
    /// The reward's weight in the sum. At 0 the reward is only logged.
    pub weight: f64,
    /// A built-in match.
    #[serde(rename = "match")]
    pub matching: Option<Match>,
    /// A program and its arguments that score answers instead of `match`.
    pub command: Vec<String>,
}

impl Default for Reward {
    fn default() -> Self {
        Self { weight: 1.0, matching: None, command: Vec::new() }
    }
}

enum Grader {
    Match(Match),
    Command(Scorer),
}

/// Each reward's name, weight and grader. A task's only reward may have no name.
pub(super) struct Rewards(Vec<(Option<String>, f64, Grader)>);

impl Rewards {
    /// `usual` is the match of a reward that names neither a match nor a command.
    pub(super) fn new(settings: &Settings, usual: Match) -> Result<Self, Error> {
        let Settings { matching, workers, timeout, .. } = *settings;
        let only = Reward { weight: 1.0, matching, command: settings.command.clone() };
        let mut all = Vec::from_iter(
            settings.rewards.iter().map(|(name, reward)| (Some(name.clone()), reward)),
        );
        if all.is_empty() {
            all.push((None, &only));
        } else if only != Reward::default() {
            let problem =
                "cannot be combined with `match` or `command`; make that one of the rewards";
            return Err(Error::setting("rewards", problem));
        }
        let build = |(name, reward): (Option<String>, &Reward)| {
            check_range("weight", reward.weight, -1e6..=1e6)?;
            let grader = match (reward.matching, &reward.command[..]) {
                (matching, []) => Grader::Match(matching.unwrap_or(usual)),
                (None, command) => Grader::Command(Scorer::new(
                    REWARD,
                    command,
                    workers,
                    Duration::from_secs_f64(timeout),
                )?),
                _ => {
                    return Err(Error::setting(
                        "match",
                        "cannot be combined with a `command`; remove one",
                    ));
                }
            };
            Ok((name, reward.weight, grader))
        };
        all.into_iter().map(build).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn matches(&self) -> impl Iterator<Item = Match> {
        self.0.iter().filter_map(|(.., grader)| match grader {
            Grader::Match(matching) => Some(*matching),
            Grader::Command(_) => None,
        })
    }

    pub(super) fn has_command(&self) -> bool {
        self.matches().count() < self.0.len()
    }

    /// An answer succeeds if every reward that judges success, and has a weight above 0, says so. `request` is a command's line,
    /// and `misses` counts the earlier answers.
    pub(super) fn grade(
        &self,
        question: &Question,
        answer: &str,
        misses: usize,
        request: impl Fn() -> Value,
    ) -> Result<Verdict, Error> {
        let mut total = Verdict::default();
        for (name, weight, grader) in &self.0 {
            let Verdict { reward, success, feedback, metrics } = match grader {
                Grader::Command(scorer) => scorer.score(&request(), None)?,
                Grader::Match(matching) => {
                    let right = question
                        .answers
                        .iter()
                        .any(|gold| matching.accepts(&question.prompt, answer, gold));
                    let reward = if right { 0.5_f64.powi(misses as i32) } else { 0.0 };
                    Verdict { reward, success: Some(right), ..Verdict::default() }
                }
            };
            match name {
                None => total.metrics = metrics,
                Some(name) => {
                    total.metrics.push((format!("rewards/{name}"), reward));
                    total
                        .metrics
                        .extend(metrics.into_iter().map(|(own, x)| (format!("{name}/{own}"), x)));
                }
            }
            total.reward += weight * reward;
            if *weight > 0.0 {
                total.success = total.success.into_iter().chain(success).min();
                total.feedback = total
                    .feedback
                    .into_iter()
                    .chain(feedback)
                    .reduce(|said, more| said + "\n" + &more);
            }
        }
        Ok(total)
    }
}
