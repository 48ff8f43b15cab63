//! Files of prompts, whose answers are scored by a built-in match or by the user's command.

mod answer;
pub(crate) mod layout;
mod maths;
mod rewards;
pub(crate) mod rows;
mod sample;
pub(crate) mod search;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::answer::Match;
use self::layout::Layout;
pub use self::rewards::Reward;
use self::rewards::Rewards;
use self::rows::Split;
use crate::command::Verdict;
use crate::error::check_range;
use crate::split::joined;
use crate::{Env, Error, Instance, Message, Problems, Seed, Step, Task};

/// Settings of the `questions` and `math` environments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Records to train on, drawn with replacement unless the run has `epochs`.
    pub data: Option<PathBuf>,
    /// Records to validate on, in order. Without them, one prompt in eight is held out.
    pub validation_data: Option<PathBuf>,
    /// The prompt's field, by default `prompt`, `question`, `query` or `problem`. It holds text, or
    /// messages that end with the user's. A system message there replaces `prompt.system`.
    pub prompt_field: Option<String>,
    /// The field of the right answer or answers, by default `reward_model.ground_truth`, `answer`,
    /// `response` or `solution`.
    pub answer_field: Option<String>,
    /// Text shown before the prompt, unless `prompt.style` is `bare`.
    pub instructions: Option<String>,
    /// The possible answers, for `prompt.constrained` and random play. Without them, random play
    /// gives another row's answer.
    pub actions: Vec<String>,
    /// Tries per question: 1 to 1,000. A match earns 1, halved for each earlier miss.
    pub attempts: usize,
    /// How answers are compared. By default `exact`, or `math` for that kind.
    #[serde(rename = "match")]
    pub matching: Option<Match>,
    /// A program and its arguments that score answers instead of `match`.
    pub command: Vec<String>,
    /// [Several rewards](own-tasks.md) to sum: `rewards.NAME` tables, each with a `match` or
    /// `command`, and a `weight` (by default 1).
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rewards: BTreeMap<String, Reward>,
    /// Copies of the command that may run at once: 1 to 256.
    pub workers: usize,
    /// Seconds that the command has for one answer.
    pub timeout: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            data: None,
            validation_data: None,
            prompt_field: None,
            answer_field: None,
            instructions: None,
            actions: Vec::new(),
            attempts: 1,
            matching: None,
            command: Vec::new(),
            rewards: BTreeMap::new(),
            workers: 4,
            timeout: 60.0,
        }
    }
}

pub(crate) fn build(settings: &Settings) -> Result<Box<dyn Task>, Error> {
    Questions::build(settings, false)
}

pub(crate) fn build_math(settings: &Settings) -> Result<Box<dyn Task>, Error> {
    Questions::build(settings, true)
}

#[derive(Default)]
struct Question {
    /// As [`Env::preamble`] gives it.
    preamble: Vec<Message>,
    prompt: String,
    /// Any of these is right.
    answers: Vec<String>,
    /// Kept only for a command.
    row: files::Row,
}

struct Exam {
    split: Split<Question>,
    is_sample: bool,
    instructions: String,
    actions: Vec<String>,
    attempts: usize,
    rewards: Rewards,
}

struct Questions(Arc<Exam>);

impl Questions {
    fn build(settings: &Settings, is_math: bool) -> Result<Box<dyn Task>, Error> {
        let Settings { attempts, workers, timeout, .. } = *settings;
        check_range("attempts", attempts, 1..=1000)?;
        check_range("workers", workers, 1..=256)?;
        check_range("timeout", timeout, 0.001..=86_400.0)?;
        let rewards = Rewards::new(settings, if is_math { Match::Math } else { Match::Exact })?;
        let layout = Layout::new(settings, &rewards, is_math);
        let read = |path: &Option<PathBuf>| {
            rows::read(path.as_deref(), &layout.columns(), |row| layout.question(row))
        };
        let is_sample = is_math && settings.data.is_none() && settings.validation_data.is_none();
        let train = if is_sample { sample::questions() } else { read(&settings.data)? };
        let split = Split::new(train, read(&settings.validation_data)?).ok_or_else(|| {
            Error::setting("data", "is missing; name a file of records that have a `prompt`")
        })?;

        let usual =
            if is_math { "Solve the maths problem, and give its final answer." } else { "" };
        let instructions = settings.instructions.clone().unwrap_or(usual.into());
        let actions = settings.actions.clone();
        let exam = Exam { split, is_sample, instructions, actions, attempts, rewards };
        Ok(Box::new(Self(Arc::new(exam))))
    }
}

impl Task for Questions {
    fn start(&self, instance: Instance, _luck: Seed) -> Result<Box<dyn Env>, Error> {
        let (exam, question) = (Arc::clone(&self.0), Arc::clone(self.0.split.get(instance)));
        let mut transcript = question.preamble.clone();
        let asked = transcript.pop_if(|last| last.role == "user" && last.content.is_empty());
        let mut asked = asked.unwrap_or(Message::new("user", ""));
        asked.content = question.prompt.clone();
        transcript.push(asked);
        let observation = question.prompt.clone();
        let (answered, metrics, success) = (0, Vec::new(), None);
        Ok(Box::new(Sitting {
            exam,
            question,
            observation,
            transcript,
            answered,
            metrics,
            success,
        }))
    }

    fn problems(&self) -> Option<&dyn Problems> {
        Some(&self.0.split)
    }

    fn caveat(&self, validation_episodes: usize) -> Option<String> {
        let sample = self.0.is_sample.then(|| sample::NOTE.into());
        joined([sample, self.0.split.caveat(validation_episodes)])
    }

    fn concurrency(&self) -> Option<usize> {
        self.0.rewards.has_command().then_some(usize::MAX)
    }
}

/// One question, until it is answered rightly or the attempts run out.
struct Sitting {
    exam: Arc<Exam>,
    question: Arc<Question>,
    observation: String,
    /// For the command.
    transcript: Vec<Message>,
    answered: usize,
    metrics: Vec<(String, f64)>,
    /// Known once the episode is over.
    success: Option<bool>,
}

impl Sitting {
    fn grade(&self, answer: &str) -> Result<Verdict, Error> {
        let (row, transcript, attempt) = (&self.question.row, &self.transcript, self.answered + 1);
        let request =
            || json!({"row": row, "transcript": transcript, "answer": answer, "attempt": attempt});
        self.exam.rewards.grade(&self.question, answer, self.answered, request)
    }

    fn has_replied(&self) -> bool {
        self.transcript.last().is_some_and(|message| message.role == "assistant")
    }
}

impl Env for Sitting {
    fn instructions(&self) -> String {
        self.exam.instructions.clone()
    }

    fn preamble(&self) -> Vec<Message> {
        self.question.preamble.clone()
    }

    fn observation(&self) -> String {
        self.observation.clone()
    }

    /// A reply that held no answer gives way to the next, so the transcript is bounded by `attempts`.
    fn hear(&mut self, reply: &str) {
        if self.has_replied() {
            self.transcript.pop();
        }
        self.transcript.push(Message::new("assistant", reply));
    }

    fn step(&mut self, answer: &str) -> Result<Step, Error> {
        if let Some(success) = self.success {
            return Ok(Step::too_late(success));
        }
        if !self.has_replied() {
            self.hear(answer);
        }
        let Verdict { reward, success, feedback, metrics } = self.grade(answer)?;
        let success = success.unwrap_or(reward >= 1.0);
        (self.answered, self.metrics) = (self.answered + 1, metrics);
        if success || self.answered == self.exam.attempts {
            self.success = Some(success);
            self.observation = feedback.unwrap_or(if success { "Right." } else { "Wrong." }.into());
            return Ok(Step::ended(reward, success));
        }
        // The question is put again, for a model that is shown only the current turn.
        let feedback = feedback.unwrap_or_else(|| "That is not right. Try again.".into());
        self.observation = format!("{feedback}\n\n{}", self.question.prompt);
        self.transcript.push(Message::new("user", &self.observation));
        Ok(Step::running(reward, true))
    }

    fn actions(&self) -> Option<Vec<String>> {
        Some(self.exam.actions.clone()).filter(|actions| !actions.is_empty())
    }

    /// Unless the answers are listed, a guess is the answer to a random training question.
    fn random_action(&self, seed: Seed) -> Option<String> {
        let listed = self.exam.actions.choose(&mut seed.stream());
        listed.or_else(|| self.exam.split.get(Instance::Train(seed)).answers.first()).cloned()
    }

    fn best_action(&self) -> Option<String> {
        let able = self.has_solver() && self.success.is_none();
        self.question.answers.first().filter(|_| able).cloned()
    }

    fn has_solver(&self) -> bool {
        self.exam.rewards.matches().next().is_some()
    }

    fn metrics(&self) -> Vec<(String, f64)> {
        self.metrics.clone()
    }
}
