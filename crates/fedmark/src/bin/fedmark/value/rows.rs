//! `fedmark value --rows`: the value of each row of a training set.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use files::cli::{self, Failure};
use files::{Error, Row};
use itertools::Itertools;
use serde_json::Value;
use shapley::knn::{self, Rows};
use unicode_normalization::UnicodeNormalization;

use super::results::Results;

#[derive(clap::Args)]
#[group(id = "training")]
#[command(next_help_heading = "Training rows")]
pub(super) struct Options {
    /// A file of training rows to value exactly, by KNN-Shapley. Every column but the label and
    /// owner must hold a number or a list of numbers
    #[arg(long, value_name = "FILE", requires_all = ["valid", "label"])]
    #[arg(conflicts_with_all = ["long_jobs", "Estimator", "players", "names", "dry_run"])]
    pub(super) rows: Option<PathBuf>,
    /// A file of validation rows, whose labels the training rows should help to predict
    #[arg(long, value_name = "FILE", requires = "rows")]
    valid: Option<PathBuf>,
    /// The column that holds the labels
    #[arg(long, value_name = "COLUMN", requires = "rows")]
    label: Option<String>,
    /// Sum the rows' values for each owner named in this column
    #[arg(long, value_name = "COLUMN", requires = "rows")]
    owner: Option<String>,
    /// How many neighbours vote; by default 5
    #[arg(long, value_name = "N", requires = "rows")]
    k: Option<usize>,
}

#[derive(Default)]
struct Data {
    /// Each feature's column, and how many numbers it has.
    columns: Vec<(String, usize)>,
    features: Vec<f64>,
    labels: Vec<String>,
    owners: Vec<String>,
}

impl Options {
    /// `None` without `--rows`.
    pub(super) fn value(&self) -> Result<Option<Results>, Failure> {
        let (Some(rows), Some(valid), Some(label)) = (&self.rows, &self.valid, &self.label) else {
            return Ok(None);
        };
        let train = self.read(rows, label, None)?;
        let held_out = self.read(valid, label, Some(&train))?;
        let known = HashSet::<&String>::from_iter(&train.labels);
        if !held_out.labels.iter().any(|label| known.contains(label)) {
            let [own, other] = [&held_out, &train].map(|data| files::one_line(&data.labels[0], 60));
            let message = format!(
                "none of its labels, such as `{own}`, is among the training labels, \
                 such as `{other}`; spell them alike"
            );
            return Err(Error::at(valid, None, message).into());
        }
        warn_of_twins("labels", train.labels.iter().chain(&held_out.labels));
        warn_of_twins("owners", train.owners.iter());
        let [train_rows, valid_rows] =
            [&train, &held_out].map(|own| Rows { features: &own.features, labels: &own.labels });
        let found =
            knn::value(train_rows, valid_rows, self.k.unwrap_or(5)).map_err(super::failure)?;
        let players = match self.owner {
            Some(_) => found.by_owner(train.owners),
            None => found
                .values
                .iter()
                .enumerate()
                .map(|(row, &value)| (row.to_string(), value))
                .collect(),
        };
        Ok(Some(Results::of_rows(players, found.full)))
    }

    /// Validation rows have the columns of `train`, in any order, and need no owner.
    fn read(&self, path: &Path, label: &str, train: Option<&Data>) -> files::Result<Data> {
        let mut data = Data {
            columns: train.map(|own| own.columns.clone()).unwrap_or_default(),
            ..Data::default()
        };
        let named = Vec::from_iter([label].into_iter().chain(self.owner.as_deref()));
        // pandas writes its index as a column with no name, or with one of these.
        let is_index = |name: &str| {
            name.is_empty() || name.starts_with("Unnamed: ") || name.starts_with("__index_level_")
        };
        let is_feature =
            |name: &str| !is_index(name) && !named.iter().any(|own| files::same_name(own, name));
        files::stream_rows(path, &named, &is_feature, &mut |line, row| {
            let fault = |message: String| Error::at(path, Some(line), message);
            data.labels.push(canonical(name(&row, label).map_err(fault)?));
            if let Some(column) = self.owner.as_ref().filter(|_| train.is_none()) {
                data.owners.push(files::one_line(&name(&row, column).map_err(fault)?, usize::MAX));
            }
            // A feature `Y` may stand beside a label `y`.
            let taken = Vec::from_iter(named.iter().filter_map(|name| files::field(&row, name)));
            let is_taken = |name: &str, value: &Value| {
                named.contains(&name) || taken.iter().any(|&own| std::ptr::eq(own, value))
            };
            let features = Vec::from_iter(
                row.iter().filter(|(name, value)| !is_index(name) && !is_taken(name, value)),
            );
            if data.labels.len() == 1 && train.is_none() {
                let width = |value| numbers(value).map_or(1, |numbers| numbers.len());
                data.columns =
                    features.iter().map(|(name, value)| (name.to_string(), width(value))).collect();
            }
            for (column, width) in &data.columns {
                let value = files::field(&row, column).ok_or_else(|| {
                    fault(format!("`{column}` is missing or empty; give it a number"))
                })?;
                let found = numbers(value).filter(|own| own.len() == *width);
                data.features.extend(found.ok_or_else(|| {
                    fault(match width {
                        1 => {
                            format!("`{column}` is not a number; give it one, or remove the column")
                        }
                        _ => format!("`{column}` is not a list of {width} numbers; give it one"),
                    })
                })?);
            }
            let is_new =
                |name: &str| data.columns.iter().all(|own| !files::same_name(&own.0, name));
            match (features.len() > data.columns.len())
                .then(|| features.iter().find(|own| is_new(own.0)))
                .flatten()
            {
                Some((name, _)) => Err(fault(format!(
                    "the first training row has no `{name}`; give every row the same columns"
                ))),
                None => Ok(()),
            }
        })?;
        match data.features.is_empty() {
            true => Err(Error::at(
                path,
                None,
                "it has no row with a feature; give each a column of numbers beside its label",
            )),
            false => Ok(data),
        }
    }
}

/// `A` and `a` may be two classes, or one that was typed twice. Only the user knows.
fn warn_of_twins<'a>(what: &str, names: impl Iterator<Item = &'a String>) {
    let mut firsts = HashMap::new();
    let key =
        |name: &str| String::from_iter(name.nfkc()).to_lowercase().trim_end_matches('.').to_owned();
    if let Some((first, twin)) =
        names.unique().find_map(|name| Some((firsts.insert(key(name), name)?, name)))
    {
        cli::note(format_args!(
            "warning: `{first}` and `{twin}` count as two {what}; spell them alike if they are one"
        ));
    }
}

fn name(row: &Row, column: &str) -> Result<String, String> {
    match files::field(row, column) {
        Some(Value::String(text)) if !text.trim().is_empty() => Ok(text.trim().to_owned()),
        Some(value @ (Value::Number(_) | Value::Bool(_))) => Ok(value.to_string()),
        _ => Err(format!("`{column}` is missing or empty; give it a name or a number")),
    }
}

/// One spelling for what formats write differently, as `1` and `1.0`, or `True` and `true`.
fn canonical(label: String) -> String {
    let whole = label
        .split_once(['.', ','])
        .filter(|(whole, zeros)| whole.parse::<i64>().is_ok() && ["0", "00"].contains(zeros));
    match whole {
        Some((whole, _)) => whole.to_owned(),
        None if ["true", "false"].contains(&&*label.to_lowercase()) => label.to_lowercase(),
        None => label,
    }
}

fn numbers(value: &Value) -> Option<Vec<f64>> {
    match value {
        Value::Bool(is) => Some(vec![f64::from(*is)]),
        Value::Array(items) => items.iter().map(Value::as_f64).collect(),
        Value::String(list) if list.starts_with('[') => {
            numbers(&files::literal(list).filter(Value::is_array)?)
        }
        Value::String(text) => {
            Some(vec![text.parse::<files::Decimal>().ok()?.to_string().parse().ok()?])
        }
        number => Some(vec![number.as_f64()?]),
    }
}
