//! The exact Shapley value of each training row to a nearest-neighbour classifier (Jia et al., 2019).
//!
//! A set's utility for one validation row is how many of its k nearest rows in the set have its label,
//! divided by k. The game is the mean of that over the validation rows. Distance is Euclidean, and of
//! two rows that are equally near, the earlier counts as nearer.
//!
//! ```
//! use shapley::knn::{self, Rows};
//!
//! let train = Rows { features: &[0.0, 0.1, 0.2, 5.0], labels: &["cat", "dog", "cat", "dog"] };
//! let valid = Rows { features: &[0.12, 4.0], labels: &["cat", "dog"] };
//! let found = knn::value(train, valid, 1)?;
//!
//! // The dog among the cats is worth least.
//! assert!(found.values.iter().all(|&value| value >= found.values[1]));
//! let owners = found.by_owner(["ada", "ada", "bo", "bo"]);
//! assert!((owners[0].1 + owners[1].1 - found.full).abs() < 1e-12);
//! # Ok::<(), shapley::Error>(())
//! ```

use std::collections::HashMap;
use std::hash::Hash;

use rayon::prelude::*;

use crate::Error;

/// How many validation rows are measured in one pass over the training rows.
const LANES: usize = 16;
/// The largest size of a feature. Sums of its squares stay finite.
const MAX_FEATURE: f64 = 1e100;

/// Labelled rows of numbers, such as a table's or a model's embeddings.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a, X, L> {
    /// The first row's numbers, then the second's, and so on.
    pub features: &'a [X],
    /// One for each row.
    pub labels: &'a [L],
}

/// What [`value`] finds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RowValues {
    /// One for each training row. A low one suggests a wrong label.
    pub values: Vec<f64>,
    /// The utility of all rows, which is the sum of the values.
    pub full: f64,
}

impl RowValues {
    /// The sum of each owner's values, in the order of their first rows. `owners` has one for each row.
    pub fn by_owner<O: Clone + Eq + Hash>(
        &self,
        owners: impl IntoIterator<Item = O>,
    ) -> Vec<(O, f64)> {
        let (mut places, mut sums) = (HashMap::new(), Vec::new());
        for (owner, value) in owners.into_iter().zip(&self.values) {
            let place = *places.entry(owner.clone()).or_insert(sums.len());
            sums.extend((place == sums.len()).then_some((owner, 0.0)));
            sums[place].1 += value;
        }
        sums
    }
}

/// Values each row of `train` by how it helps to label `valid`. The result does not depend on the
/// number of threads. It takes a sort of the training rows for each validation row.
pub fn value<X: Copy + Into<f64>, L: Eq + Hash>(
    train: Rows<X, L>,
    valid: Rows<X, L>,
    k: usize,
) -> Result<RowValues, Error> {
    let mut classes = HashMap::new();
    let [train_labels, valid_labels] = [train.labels, valid.labels].map(|labels| {
        let class = |label| {
            let next = classes.len();
            *classes.entry(label).or_insert(next)
        };
        Vec::from_iter(labels.iter().map(class))
    });
    let [train, valid] =
        [train.features, valid.features].map(|all| Vec::from_iter(all.iter().map(|&x| x.into())));
    run(
        Rows { features: &train, labels: &train_labels },
        Rows { features: &valid, labels: &valid_labels },
        k,
    )
}

type Numbered<'a> = Rows<'a, f64, usize>;

/// Not generic, so that it is compiled here, with this crate's optimisation.
fn run(train: Numbered, valid: Numbered, k: usize) -> Result<RowValues, Error> {
    let width = check(train, valid, k)?;
    let (mut values, mut full) = (vec![0.0; train.labels.len()], 0.0);
    let blocks =
        Vec::from_iter(valid.features.chunks(LANES * width).zip(valid.labels.chunks(LANES)));
    for wave in blocks.chunks(rayon::current_num_threads()) {
        let of_block =
            |&(features, labels): &(_, _)| sums(train, Rows { features, labels }, width, k);
        for (sums, utility) in wave.par_iter().map(of_block).collect::<Vec<_>>() {
            values.iter_mut().zip(sums).for_each(|(value, sum)| *value += sum);
            full += utility;
        }
    }
    let count = valid.labels.len() as f64;
    values.iter_mut().for_each(|value| *value /= count);
    Ok(RowValues { values, full: full / count })
}

/// Gives the number of features in a row.
fn check(train: Numbered, valid: Numbered, k: usize) -> Result<usize, Error> {
    if k == 0 {
        return Err(Error::setting("k", "is 0; it must be at least 1"));
    }
    let width = train.features.len() / train.labels.len().max(1);
    for (name, Rows { features, labels }) in [("train", train), ("valid", valid)] {
        let (numbers, rows) = (features.len(), labels.len());
        if numbers == 0 || numbers != rows * width {
            let remedy = "give at least one row, and give every row a label and the same features";
            return Err(Error::setting(
                name,
                format!("has {numbers} numbers for {rows} labels; {remedy}"),
            ));
        } else if let Some(at) = features.iter().position(|x| x.is_nan() || x.abs() > MAX_FEATURE) {
            let problem = format!(
                "has {:?} in row {}; give numbers below 1e100 in size",
                features[at],
                at / width
            );
            return Err(Error::setting(name, problem));
        }
    }
    Ok(width)
}

/// Each training row's values and the utilities, summed over at most [`LANES`] validation rows.
fn sums(train: Numbered, valid: Numbered, width: usize, k: usize) -> (Vec<f64>, f64) {
    let distances = pulp::Arch::new().dispatch(
        #[inline(always)]
        || squared_distances(train.features, valid.features, width),
    );
    let (mut sums, mut utility, mut ranked) = (vec![0.0; distances.len()], 0.0, Vec::new());
    for (lane, &label) in valid.labels.iter().enumerate() {
        // Numbers that are not negative sort as their bits do. Below those go the row, and whether it is right.
        let key = |(row, (own, &class)): (usize, (&[f64; LANES], _))| {
            u128::from(own[lane].to_bits()) << 64 | (row as u128) << 1 | u128::from(class == label)
        };
        ranked.clear();
        ranked.extend(distances.iter().zip(train.labels).enumerate().map(key));
        ranked.sort_unstable();
        let (mut value, mut farther) = (0.0, 0.0);
        for (place, &key) in ranked.iter().enumerate().rev() {
            let is_right = f64::from(key as u8 & 1);
            value += step(is_right, farther, place + 1, k);
            sums[(key as u64 >> 1) as usize] += value;
            farther = is_right;
        }
        utility += ranked.iter().take(k).filter(|&key| key & 1 == 1).count() as f64 / k as f64;
    }
    (sums, utility)
}

/// How far the value of the row at `rank`, from 1, exceeds that of the next (Theorem 1). The paper
/// starts from the last row with 1 / N, which holds only for k ≤ N; this form holds for any k.
fn step(is_right: f64, is_next_right: f64, rank: usize, k: usize) -> f64 {
    (is_right - is_next_right) / rank.max(k) as f64
}

/// From each training row to each validation row. Differences are squared one by one, since expanding
/// the square into a matrix product would round equal distances apart.
#[inline(always)]
fn squared_distances(train: &[f64], valid: &[f64], width: usize) -> Vec<[f64; LANES]> {
    let column = |feature| {
        std::array::from_fn(|lane| valid.get(lane * width + feature).copied().unwrap_or(0.0))
    };
    let columns: Vec<[f64; LANES]> = (0..width).map(column).collect();
    let mut distances = vec![[0.0; LANES]; train.len() / width];
    for (row, distance) in train.chunks_exact(width).zip(&mut distances) {
        let mut sums = [0.0; LANES];
        for (x, column) in row.iter().zip(&columns) {
            for lane in 0..LANES {
                sums[lane] += (x - column[lane]) * (x - column[lane]);
            }
        }
        *distance = sums;
    }
    distances
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::{Coalition, Settings};

    proptest! {
        /// On a grid of three by three, most distances tie.
        #[test]
        fn the_values_are_those_of_enumeration(
            train in vec(([0..3_u8, 0..3_u8], 0..3_u8), 1..8), valid in vec(([0..3_u8, 0..3_u8], 0..3_u8), 1..40), k in 1..10_usize,
        ) {
            let mut game = |set: Coalition| {
                let share = |(at, label): &([u8; 2], u8)| {
                    let mut rows = Vec::from_iter(set.members().map(|row| train[row]));
                    rows.sort_by_key(|(own, _)| own[0].abs_diff(at[0]).pow(2) + own[1].abs_diff(at[1]).pow(2));
                    rows.iter().take(k).filter(|own| own.1 == *label).count() as f64 / k as f64
                };
                valid.iter().map(share).sum::<f64>() / valid.len() as f64
            };
            let expected = crate::value(&mut game, train.len(), &Settings::default()).unwrap();

            let [train, valid]: [(Vec<_>, Vec<_>); 2] = [&train, &valid].map(|rows| rows.iter().copied().unzip());
            let [train, valid] = [&train, &valid].map(|(features, labels)| Rows { features: features.as_flattened(), labels });
            let found = value(train, valid, k).unwrap();
            prop_assert!((found.full - expected.full).abs() < 1e-12);
            for (value, player) in found.values.iter().zip(&expected.players) {
                prop_assert!((value - player.value).abs() < 1e-12);
            }
        }
    }

    #[test]
    fn rows_that_do_not_fit_are_refused() {
        let rows = |features, labels| Rows::<f64, u8> { features, labels };
        for (valid, k, words) in [
            (rows(&[1.0, 2.0], &[0]), 0, "`k` is 0"),
            (rows(&[1.0], &[0]), 1, "`valid` has 1 numbers for 1 labels"),
            (rows(&[], &[]), 1, "at least one row"),
            (rows(&[1.0, 2.0, 3.0, f64::NAN], &[0, 1]), 1, "NaN in row 1"),
        ] {
            let error = value(rows(&[0.0, 0.0], &[0]), valid, k).unwrap_err();
            assert!(error.is_usage() && error.to_string().contains(words), "{error}");
        }
    }
}
