//! A game read from a table of masks and values.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use files::Error;
use files::cli::Failure;
use serde::Deserialize;
use shapley::{Coalition, Coalitions, Game, GameError};

/// A mask is one word.
const MAX_PLAYERS: usize = 64;

/// It may leave out coalitions that the method does not ask for.
pub(super) struct Table {
    path: PathBuf,
    pub(super) players: usize,
    /// Each mask's utility, and the line that gives it.
    utilities: HashMap<u64, (f64, usize)>,
}

impl Table {
    /// Unless `players` is stated, the highest bit of any mask tells it.
    pub(super) fn read(path: &Path, players: Option<usize>) -> files::Result<Self> {
        #[derive(Deserialize)]
        struct Row {
            mask: u64,
            value: f64,
        }

        let (mut utilities, mut highest) = (HashMap::new(), 0);
        let remedy =
            format!("a table has at most {MAX_PLAYERS} players, so use --command for more");
        let explained = |error: Error| match error.to_string().split_once("does not fit in 64 bits")
        {
            Some(_) => Error::at(
                path,
                error.line(),
                format!("this mask has over {MAX_PLAYERS} bits; {remedy}"),
            ),
            None => error,
        };
        for row in files::read_records::<Row>(path).map_err(explained)? {
            let Row { mask, value } = row.value;
            let fault = |message| Err(Error::at(path, Some(row.line), message));
            let (earlier, _) = *utilities.entry(mask).or_insert((value, row.line));
            if earlier != value {
                return fault(format!("mask {mask} had the value {earlier} above; keep one row"));
            }
            highest = highest.max((u64::BITS - mask.leading_zeros()) as usize);
            if let Some(given) = players.filter(|&players| highest > players) {
                return fault(format!(
                    "mask {mask} needs {highest} players, and {given} were given"
                ));
            }
        }
        let rule = format!("a table needs rows of `mask, value` for 1 to {MAX_PLAYERS} players");
        match players.unwrap_or(highest) {
            players @ 1..=MAX_PLAYERS => Ok(Self { path: path.to_owned(), players, utilities }),
            players => Err(Error::at(path, None, format!("{rule}, not {players}"))),
        }
    }

    /// The number of coalitions, if the table has all of them but perhaps the empty one.
    pub(super) fn size_if_whole(&self) -> Option<usize> {
        1_usize.checked_shl(self.players as u32).filter(|&size| self.utilities.len() + 1 >= size)
    }

    /// Refuses the first row whose value is not from `low` to `high`.
    pub(super) fn check_range(&self, low: f64, high: f64) -> files::Result<()> {
        let outside = self.utilities.values().filter(|(value, _)| !(low..=high).contains(value));
        outside.min_by_key(|(_, line)| line).map_or(Ok(()), |&(value, line)| {
            let message = format!("`value` is {value:?}; it must be from {low:?} to {high:?}");
            Err(Error::at(&self.path, Some(line), message))
        })
    }

    fn utility(&self, coalition: Coalition) -> Result<f64, Failure> {
        let mask = coalition.words()[0];
        self.utilities.get(&mask).map(|&(utility, _)| utility).ok_or_else(|| {
            let remedy = if mask == 0 { "add one, or give --empty-value" } else { "add one" };
            let message = format!("there is no row for mask {mask}, the coalition {coalition:?}");
            Error::at(&self.path, None, format!("{message}; {remedy}")).into()
        })
    }
}

impl Game for Table {
    fn utilities(&mut self, coalitions: &Coalitions) -> Result<Vec<f64>, GameError> {
        coalitions.iter().map(|coalition| Ok(self.utility(coalition)?)).collect()
    }
}
