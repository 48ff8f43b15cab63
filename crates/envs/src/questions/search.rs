//! Questions that are answered by searching the user's corpus, with RAGEN-2's rewards.
//!
//! An action that is neither `search[…]` nor `finish[…]` is taken whole as the answer, whereas
//! RAGEN-2 tries to pick one out of it. RAGEN-2 also searches through a retrieval server.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Question;
use super::layout::Layout;
use super::rows::{self, Split};
use crate::error::check_range;
use crate::webshop::search::Index;
use crate::{Env, Error, Instance, Problems, Seed, Step, Task};

/// An answer whose F1 is under this earns nothing.
const LEAST_F1: f64 = 0.3;

/// Settings of the `search` environment. The defaults are RAGEN-2's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SearchSettings {
    /// Questions to train on, with their answers.
    pub data: Option<PathBuf>,
    /// Questions to validate on, in order. Without them, one in eight is held out.
    pub validation_data: Option<PathBuf>,
    /// Records to search, each with a `text` or `contents`, and optionally a `title`.
    pub corpus: Option<PathBuf>,
    /// The question's field. The defaults are those of `questions`.
    pub prompt_field: Option<String>,
    /// The field of the answer or answers, by default `ground_truth`, `golden_answers` or as in
    /// `questions`.
    pub answer_field: Option<String>,
    /// Passages that a search shows: 1 to 100.
    pub results: usize,
    /// Characters that a search shows, split equally among its passages.
    pub characters: usize,
}

impl Default for SearchSettings {
    fn default() -> Self {
        let (data, validation_data, corpus, prompt_field, answer_field) = Default::default();
        Self {
            data,
            validation_data,
            corpus,
            prompt_field,
            answer_field,
            results: 5,
            characters: 4000,
        }
    }
}

struct Library {
    split: Split<Question>,
    passages: Vec<String>,
    index: Index,
    results: usize,
    characters: usize,
}

pub(crate) struct Search(Arc<Library>);

impl Search {
    pub(crate) fn new(settings: &SearchSettings) -> Result<Self, Error> {
        let SearchSettings { results, characters, .. } = *settings;
        check_range("results", results, 1..=100)?;
        check_range("characters", characters, results..=1 << 20)?;
        let layout = Layout::for_search(settings);
        let read = |path: &Option<PathBuf>| {
            rows::read(path.as_deref(), &layout.columns(), |row| layout.question(row))
        };
        let split = Split::new(read(&settings.data)?, read(&settings.validation_data)?)
            .ok_or_else(|| {
                Error::setting("data", "is missing; name a file of questions and their answers")
            })?;
        let corpus = settings.corpus.as_ref().ok_or_else(|| {
            Error::setting("corpus", "is missing; name a file of records that have a `text`")
        })?;
        let passage = |files::Record { value: row, line, .. }| {
            let text = |name| files::field(&row, name).map(rows::text);
            let problem = || {
                format!(
                    "no `text` or `contents`; the row has {}; rename its passage's field",
                    rows::names(&row)
                )
            };
            let body = text("text")
                .or_else(|| text("contents"))
                .ok_or_else(|| files::Error::at(corpus, Some(line), problem()))?;
            Ok(text("title").map_or(String::new(), |title| title + ": ") + &body)
        };
        let passages =
            files::read_rows(corpus, &["text", "contents", "title"])?.into_iter().map(passage);
        let passages = passages.collect::<Result<Vec<_>, files::Error>>()?;
        if passages.is_empty() {
            return Err(files::Error::at(
                corpus,
                None,
                "it has no rows; give a file that has some",
            )
            .into());
        }
        let index = Index::new(passages.iter().cloned());
        Ok(Self(Arc::new(Library { split, passages, index, results, characters })))
    }
}

impl Task for Search {
    fn start(&self, instance: Instance, _luck: Seed) -> Result<Box<dyn Env>, Error> {
        let (library, question) = (Arc::clone(&self.0), Arc::clone(self.0.split.get(instance)));
        Ok(Box::new(Inquiry { library, question, found: String::new(), searches: 0, reward: None }))
    }

    fn problems(&self) -> Option<&dyn Problems> {
        Some(&self.0.split)
    }

    fn caveat(&self, validation_episodes: usize) -> Option<String> {
        self.0.split.caveat(validation_episodes)
    }
}

struct Inquiry {
    library: Arc<Library>,
    question: Arc<Question>,
    /// What the last search showed.
    found: String,
    searches: u32,
    /// Known once there is an answer.
    reward: Option<f64>,
}

impl Env for Inquiry {
    fn instructions(&self) -> String {
        "Answer the question. The action search[words] shows passages that have those words, and \
         finish[answer] gives your answer, in as few words as it takes."
            .into()
    }

    fn observation(&self) -> String {
        format!("{}Question: {}", self.found, self.question.prompt)
    }

    fn step(&mut self, action: &str) -> Result<Step, Error> {
        let (action, library) = (action.trim(), &*self.library);
        let argument = |verb: &str| action.strip_prefix(verb)?.strip_prefix('[')?.strip_suffix(']');
        match (self.reward, argument("search")) {
            (Some(reward), _) => Ok(Step::too_late(reward > 0.0)),
            (None, _) if action.is_empty() => Ok(Step::running(0.0, false)),
            (None, Some(query)) => {
                let (ranked, each) = (
                    library.index.search(query, library.results),
                    library.characters / library.results,
                );
                let line = |(&passage, rank): (&usize, usize)| {
                    format!(
                        "[{rank}] {}\n",
                        String::from_iter(library.passages[passage].chars().take(each))
                    )
                };
                self.found = if ranked.is_empty() {
                    "Nothing was found.\n".into()
                } else {
                    ranked.iter().zip(1..).map(line).collect()
                };
                self.searches += 1;
                Ok(Step::running(0.0, true))
            }
            (None, None) => {
                let reward = *self
                    .reward
                    .insert(reward(argument("finish").unwrap_or(action), &self.question.answers));
                Ok(Step::ended(reward, reward > 0.0))
            }
        }
    }

    fn random_action(&self, seed: Seed) -> Option<String> {
        Some(format!("finish[{}]", self.library.split.get(Instance::Train(seed)).answers.first()?))
    }

    fn best_action(&self) -> Option<String> {
        self.reward
            .is_none()
            .then(|| Some(format!("finish[{}]", self.question.answers.first()?)))?
    }

    fn has_solver(&self) -> bool {
        true
    }

    fn metrics(&self) -> Vec<(String, f64)> {
        vec![
            ("searches".into(), self.searches.into()),
            ("full_marks".into(), (self.reward == Some(1.0)).into()),
        ]
    }
}

fn reward(answer: &str, accepted: &[String]) -> f64 {
    let answer = words(answer);
    let best = accepted.iter().map(|right| f1(&answer, words(right))).fold(0.0, f64::max);
    if best >= LEAST_F1 { best } else { 0.0 }
}

/// As SQuAD compares answers: in lower case, without punctuation or articles.
fn words(text: &str) -> Vec<String> {
    let plain = text.to_lowercase().replace(|c: char| c.is_ascii_punctuation(), "");
    plain
        .split_whitespace()
        .filter(|word| !["a", "an", "the"].contains(word))
        .map(String::from)
        .collect()
}

/// As in HotpotQA, a yes or a no is right or wrong, and never partly so.
fn f1(answer: &[String], mut right: Vec<String>) -> f64 {
    let is_closed = |words: &[String]| matches!(words, [only] if ["yes", "no", "noanswer"].contains(&only.as_str()));
    if answer == right || is_closed(answer) || is_closed(&right) {
        return (answer == right).into();
    }
    let all = answer.len() + right.len();
    let shared = answer.iter().filter_map(|word| {
        right.iter().position(|other| other == word).map(|at| right.swap_remove(at))
    });
    2.0 * shared.count() as f64 / all as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_earns_its_f1_from_three_tenths_up() {
        for (answer, accepted, earned) in [
            ("the Eiffel Tower!", &["Eiffel tower"][..], 1.0),
            ("Tower", &["Louvre", "Eiffel tower"], 2.0 / 3.0),
            ("tower tower", &["Eiffel tower"], 0.5),
            ("it is in old Paris", &["Paris"], 1.0 / 3.0),
            ("it is in very old Paris", &["Paris"], 0.0),
            ("yes indeed", &["yes"], 0.0),
            ("no", &["no way"], 0.0),
            ("", &["Paris"], 0.0),
        ] {
            assert_eq!(
                reward(answer, &Vec::from_iter(accepted.iter().map(|&right| right.into()))),
                earned,
                "{answer}"
            );
        }
    }

    #[test]
    fn a_search_shows_passages_and_an_answer_ends_the_episode() {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str, text: &str| {
            Some(folder.path().join(name)).inspect(|path| std::fs::write(path, text).unwrap())
        };
        let data = file(
            "questions.csv",
            "question,golden_answers\nWho keeps bees?,\"['Ada', 'Ada Byron']\"\n",
        );
        let corpus = file(
            "corpus.csv",
            "title,text\nGoats,Bo keeps goats on the hill.\nBees,Ada keeps bees.\n",
        );
        let settings =
            SearchSettings { data, corpus, results: 2, characters: 44, ..Default::default() };
        let mut env =
            Search::new(&settings).unwrap().start(Instance::Validation(0), Seed::new(0)).unwrap();
        assert_eq!(env.step("search[keeping bees]").unwrap(), Step::running(0.0, true));
        assert_eq!(
            env.observation(),
            "[1] Bees: Ada keeps bees.\n[2] Goats: Bo keeps goats \nQuestion: Who keeps bees?"
        );
        assert_eq!(env.step("finish[Ada Byron]").unwrap(), Step::ended(1.0, true));
        assert_eq!(env.step("finish[Ada]").unwrap(), Step::too_late(true));

        let wrong =
            Search::new(&SearchSettings { corpus: file("wrong.csv", "title\nBees\n"), ..settings });
        assert!(wrong.err().unwrap().to_string().contains("wrong.csv, line 2"));
    }
}
