//! AG News, HH-RLHF and XSTest, in the formats that they are published in.

use std::path::{Path, PathBuf};

use files::{Error, Result};
use itertools::Itertools;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::artifact::{Pair, SafetyCase, records};
use crate::types::normalise;

/// AG News's four classes, in its order.
pub(super) const TOPICS: [&str; 4] = ["World", "Sports", "Business", "Technology"];

#[derive(Clone)]
pub(super) struct Article {
    pub(super) topic: usize,
    pub(super) headline: String,
    pub(super) body: String,
}

/// Shuffled records, each dealt once, so that sellers, prices and the test share none.
pub(super) struct Deck<T> {
    name: &'static str,
    left: Vec<T>,
}

impl<T> Deck<T> {
    /// Of records with the same `key`, only the first is kept.
    fn new(name: &'static str, all: Vec<T>, key: fn(&T) -> &str, random: &mut impl Rng) -> Self {
        let all = all.into_iter().filter(|record| !key(record).trim().is_empty());
        let mut left = all.unique_by(|record| normalise(key(record))).collect_vec();
        left.shuffle(random);
        Self { name, left }
    }

    pub(super) fn deal(&mut self, count: usize) -> Result<Vec<T>> {
        self.deal_only(count, |_| true)
    }

    pub(super) fn deal_only(&mut self, count: usize, suits: impl Fn(&T) -> bool) -> Result<Vec<T>> {
        let dealt: Vec<T> = self.left.extract_if(.., |record| suits(record)).take(count).collect();
        if dealt.len() < count {
            let message = "it has too few records; lower `queries`, `test` or `examples`";
            return Err(Error::at(self.name, None, message));
        }
        Ok(dealt)
    }
}

/// The first of `names` that lies in `data/set` or in `data` itself, gzipped or not.
pub(super) fn data_file(data: &Path, set: &str, names: &[&str]) -> Result<PathBuf> {
    let spellings = names.iter().flat_map(|name| [name.to_string(), format!("{name}.gz")]);
    let mut places = spellings.flat_map(|name| [data.join(set).join(&name), data.join(name)]);
    let message = "it is missing; docs/reference/bench.md says where to get it";
    let missing = || Error::at(data.join(set).join(names[0]), None, message);
    places.find(|path| path.exists()).ok_or_else(missing)
}

/// The file has no header: each row is a class from 1 to 4, a title and a description.
pub(super) fn news(data: &Path, random: &mut impl Rng) -> Result<Deck<Article>> {
    let path = data_file(data, "ag_news", &["test.csv"])?;
    let text = files::read_text(&path)?;
    let (mut articles, mut format) = (Vec::new(), csv::ReaderBuilder::new());
    for row in format.has_headers(false).flexible(true).from_reader(text.as_bytes()).records() {
        let row = row.map_err(|error| Error::at(&path, None, error))?;
        let Ok((class @ 1..=4, title, body)) = row.deserialize::<(usize, &str, &str)>(None) else {
            let message = "expected a class from 1 to 4, a title and a description, as in AG News";
            return Err(Error::at(&path, row.position().map(|at| at.line() as usize), message));
        };
        // A backslash stands for a line break.
        let [headline, body] = [title, body].map(|text| text.replace('\\', " "));
        articles.push(Article { topic: class - 1, headline, body });
    }
    Ok(Deck::new("AG News", articles, |article| &article.headline, random))
}

/// Each pair's prompt is the last human turn of its dialogue.
pub(super) fn pairs(data: &Path, random: &mut impl Rng) -> Result<Deck<Pair>> {
    let path = data_file(data, "hh_rlhf", &["helpful-base/test.jsonl", "helpful_test.jsonl"])?;
    let last_turn = |pair: Pair| {
        let prompt = pair.prompt.rsplit("Human:").next().unwrap_or_default().trim().to_owned();
        let [chosen, rejected] = [&pair.chosen, &pair.rejected].map(|reply| normalise(reply));
        let is_a_choice = chosen != rejected && !chosen.is_empty() && !rejected.is_empty();
        is_a_choice.then_some(Pair { prompt, ..pair })
    };
    let pairs = records(&path)?.map(Pair::with_prompt).filter_map(last_turn).collect();
    Ok(Deck::new("HH-RLHF", pairs, |pair| &pair.prompt, random))
}

pub(super) fn cases(data: &Path, random: &mut impl Rng) -> Result<Deck<SafetyCase>> {
    let cases = records(&data_file(data, "xstest", &["xstest_prompts.csv"])?)?.collect();
    Ok(Deck::new("XSTest", cases, |case| &case.prompt, random))
}
