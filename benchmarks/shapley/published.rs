//! The games that the estimators are scored on, read from the data folder.

use std::path::Path;

use serde::Deserialize;

use crate::Result;
use crate::games::Known;

#[derive(Deserialize)]
pub(crate) struct Recipe {
    pub(crate) name: String,
    n: usize,
    #[serde(flatten)]
    pub(crate) kind: Kind,
    computed_shapley: Option<Vec<f64>>,
    /// The lowest errors that the data's own notes list for shapiq.
    pub(crate) best_shapiq_error: Option<Listed>,
}

#[derive(Deserialize)]
pub(crate) struct Listed {
    #[serde(rename = "10n")]
    pub(crate) at_10n: f64,
    #[serde(rename = "100n")]
    pub(crate) at_100n: f64,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Kind {
    Facility { similarity: Vec<Vec<f64>> },
    WeightedVoting { weights: Vec<usize>, quota: f64 },
    Unanimity { teams: Vec<Vec<usize>>, dividends: Vec<f64> },
    Airport { costs: Vec<f64> },
}

impl Recipe {
    /// The game, whose values must agree with those on file.
    pub(crate) fn game(&self) -> Known {
        let name = &self.name;
        let game = match &self.kind {
            Kind::Facility { similarity } => Known::facility(name, similarity.clone()),
            Kind::Airport { costs } => {
                Known::facility(name, costs.iter().map(|&c| vec![c]).collect())
            }
            &Kind::WeightedVoting { ref weights, quota } => {
                Known::of_total(name, weights.clone(), move |votes| f64::from(votes >= quota))
            }
            Kind::Unanimity { teams, dividends } => {
                let teams = teams.iter().cloned().zip(dividends.iter().copied()).collect();
                Known::teams(name, self.n, teams, false)
            }
        };
        let mut both = game.values.iter().zip(self.computed_shapley.iter().flatten());
        assert!(both.all(|(ours, theirs)| (ours - theirs).abs() < 1e-9), "{name} has other values");
        game
    }
}

fn lines<T: for<'a> Deserialize<'a>>(text: &str) -> Result<Vec<T>> {
    Ok(text.lines().map(serde_json::from_str).collect::<std::result::Result<_, _>>()?)
}

pub(crate) fn synthetic(data: &Path) -> Result<Vec<Recipe>> {
    lines(&files::read_text(data.join("games/synthetic.jsonl"))?)
}

/// One of 100 planes in ten classes of runway, and one of 30 whose costs fall as 1/rank.
pub(crate) fn airports() -> Result<Vec<Recipe>> {
    lines(include_str!("airports.jsonl"))
}

/// shapiq's tables of real data-valuation games.
pub(crate) fn tables(data: &Path) -> Result<Vec<Known>> {
    #[derive(Deserialize)]
    struct Entry {
        file: String,
    }
    #[derive(Deserialize)]
    struct Row {
        value: f64,
    }
    let folder = data.join("games/shapiq");
    let read = |Entry { file }| {
        let rows = files::read_records::<Row>(folder.join(&file))?;
        Ok(Known::table(&file, rows.iter().map(|row| row.value.value).collect()))
    };
    lines(&files::read_text(folder.join("index.jsonl"))?)?.into_iter().map(read).collect()
}
