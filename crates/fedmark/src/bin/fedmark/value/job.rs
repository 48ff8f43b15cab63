//! A command as a game: answers come from the store if they can, and from the workers otherwise.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::builder::RangedU64ValueParser;
use files::cli::{self, Failure, Progress};
use serde::Serialize;
use shapley::{Coalitions, Game, GameError};

use super::distributed::DistributedPool;
use super::pool::{Limits, Mask, Pool, describe};
use super::results::DryRun;
use super::store::{self, Store};
use crate::Done;

/// How far a rechecked utility may be from the stored one, as a part of the spread of the stored
/// utilities. Values are differences of utilities, so their size alone says nothing.
const RECHECK_TOLERANCE: f64 = 1e-6;

#[derive(Clone, clap::Args)]
#[group(id = "long_jobs")]
#[command(next_help_heading = "Long jobs, with --command")]
pub(super) struct Options {
    /// How many copies of the command to run, at most --threads; each gets its number in
    /// FEDMARK_WORKER
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = RangedU64ValueParser::<usize>::new().range(1..=256))]
    workers: usize,
    /// The most coalitions in one request; fewer are sent when answers are slow
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = RangedU64ValueParser::<usize>::new().range(1..=65_536))]
    batch: usize,
    /// How long to wait for one answer
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = seconds)]
    timeout: Duration,
    /// Save utilities in this file as they arrive, and reuse any that it already holds
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
    /// A label for this version of the utility, stored with the command's text; change it when the
    /// utility changes
    #[arg(long, value_name = "TEXT", requires = "store")]
    tag: Option<String>,
    /// How many stored coalitions to evaluate again, to detect that the utility has changed
    #[arg(long, value_name = "N", default_value_t = 3)]
    recheck: usize,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give a number of seconds from 0.001 to 1e9")
}

impl Options {
    /// Enough coalitions at a time that workers seldom wait for the slowest of them.
    pub(super) fn round_size(&self) -> usize {
        8 * ranks::place().count * self.workers * self.batch
    }

    pub(super) fn limits(&self, threads: Option<usize>) -> Limits {
        let workers = self.workers.min(threads.unwrap_or(usize::MAX));
        if workers < self.workers {
            cli::note(format_args!("warning: --threads limits --workers to {workers}"));
        }
        Limits { workers, batch: self.batch, timeout: self.timeout }
    }

    /// For a dry run, which reads a store but creates none.
    pub(super) fn without_new_store(&self) -> Self {
        Self { store: self.store.clone().filter(|path| path.exists()), ..self.clone() }
    }
}

/// Where a valuation's calls came from. The two add up to them.
#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Work {
    /// Sent to the command in this run, rechecks included.
    pub(super) evaluated: usize,
    /// Taken from the store alone.
    pub(super) reused: usize,
}

pub(super) struct Job<'a> {
    command: &'a str,
    players: usize,
    calls: usize,
    /// Where every utility must lie.
    range: RangeInclusive<f64>,
    limits: Limits,
    workers: DistributedPool<'a>,
    store: Option<Store>,
    known: HashMap<Mask, f64>,
    /// How many evaluations the store held at the start.
    stored: usize,
    /// The greatest of those, less the least.
    stored_spread: f64,
    /// Reused since the last recheck.
    unchecked: Vec<Mask>,
    rechecks_left: usize,
    work: Work,
    progress: Progress,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        command: &'a str,
        players: usize,
        calls: usize,
        range: RangeInclusive<f64>,
        options: &Options,
        threads: Option<usize>,
    ) -> Result<Self, Failure> {
        let limits = options.limits(threads);
        let key = store::key(command, players, options.tag.as_deref().unwrap_or_default());
        let opened = options.store.as_deref().map(|path| Store::open(path, key)).transpose()?;
        let (store, known) = opened.unzip();
        let mut known = known.unwrap_or_default();
        // A run with a wider range may have stored these. The command is asked for them again.
        known.retain(|_, utility| range.contains(utility));
        Ok(Self {
            command,
            players,
            calls,
            range,
            limits,
            workers: DistributedPool::new(command, limits),
            store,
            stored: known.len(),
            stored_spread: spread(known.values().copied()),
            known,
            unchecked: Vec::new(),
            rechecks_left: options.recheck,
            work: Work::default(),
            progress: Progress::new(calls, "calls"),
        })
    }

    fn answer(&mut self, masks: &[Mask]) -> Result<Vec<f64>, Failure> {
        let (reused, new): (Vec<Mask>, Vec<Mask>) =
            masks.iter().cloned().partition(|mask| self.known.contains_key(mask));
        self.work.reused += reused.len();
        if self.rechecks_left > 0 {
            self.unchecked.extend(reused);
        }
        if !new.is_empty() {
            // Before anything is added, so that an edited utility does not mix with the old one.
            self.recheck()?;
            let Self { workers, store, known, work, progress, range, .. } = self;
            workers.evaluate(&new, &mut |masks, utilities| {
                masks.iter().zip(utilities).try_for_each(|(mask, &u)| within(range, mask, u))?;
                store.iter_mut().try_for_each(|store| store.append(masks, utilities))?;
                known.extend(masks.iter().cloned().zip(utilities.iter().copied()));
                work.evaluated += masks.len();
                progress.set(work.evaluated + work.reused, "");
                Ok(())
            })?;
        }
        Ok(masks.iter().map(|mask| self.known[mask]).collect())
    }

    /// Evaluates a few reused coalitions again, from the largest down. They are among those that
    /// the valuation asked for, so the command never sees more than the cap allows.
    fn recheck(&mut self) -> Done {
        let mut reused = std::mem::take(&mut self.unchecked);
        if reused.is_empty() {
            return Ok(());
        }
        let size = |mask: &Mask| mask.iter().map(|word| word.count_ones()).sum::<u32>();
        reused.sort_by_key(|mask| std::cmp::Reverse(size(mask)));
        let count = self.rechecks_left.min(reused.len());
        let sample = Vec::from_iter((0..count).map(|i| reused[i * reused.len() / count].clone()));
        self.rechecks_left -= count;
        (self.work.evaluated, self.work.reused) =
            (self.work.evaluated + count, self.work.reused - count);

        let (known, spread) = (&self.known, self.stored_spread);
        self.workers.evaluate(&sample, &mut |masks, found| {
            masks
                .iter()
                .zip(found)
                .try_for_each(|(mask, &now)| agree(mask, known[mask], now, spread))
        })
    }

    /// Ends a job whose valuation succeeded. Its values stand only if this succeeds too.
    pub(super) fn finish(&mut self) -> Result<Work, Failure> {
        self.recheck()?;
        self.progress.finish();
        self.store.iter_mut().try_for_each(Store::sync)?;
        self.workers.finish()?;
        Ok(self.work)
    }

    /// Ends a job that failed: takes back answers that cannot be trusted, and says what is kept.
    pub(super) fn abandon(&mut self) {
        let Some(store) = &mut self.store else { return };
        let (path, earlier) = (store.path.display().to_string(), self.stored);
        self.progress.note(match self.workers.is_out_of_step().then(|| store.roll_back()) {
            None => format!("{path} keeps {} evaluations for the next run.", self.known.len()),
            Some(Ok(())) => format!(
                "This run's answers may not match their requests, so {path} keeps \
                 only its {earlier} earlier evaluations."
            ),
            Some(Err(error)) => {
                format!("{error}. Its answers may not match their requests; use a new --tag.")
            }
        });
    }

    /// Times one worker: on all the players, which includes its start, and then on a typical
    /// coalition. Which stored evaluations a run will ask for is not known, so none is counted on.
    pub(super) fn trial(self, layers: Option<&[usize]>, plan: DryRun) -> Result<DryRun, Failure> {
        let mut coalitions = Coalitions::new(self.players);
        coalitions.push(0..self.players);
        if self.players > 1 {
            coalitions.push(typical_coalition(layers.unwrap_or(&vec![0; self.players])));
        }
        let mut pool = Pool::start(self.command, Limits { workers: 1, ..self.limits })?;
        let mut times = Vec::new();
        for coalition in coalitions.iter() {
            let start = Instant::now();
            pool.evaluate(&[coalition.words().to_vec()], &mut |_, _| Ok(()))?;
            times.push(start.elapsed().as_secs_f64());
        }
        pool.finish()?;
        let rounds = self.calls.div_ceil(ranks::place().count * self.limits.workers);
        let seconds = times[0] + times[times.len() - 1] * rounds.saturating_sub(1) as f64;
        Ok(DryRun { evaluated: times.len(), stored: self.stored, seconds, ..plan })
    }
}

impl Game for Job<'_> {
    fn utilities(&mut self, coalitions: &Coalitions) -> Result<Vec<f64>, GameError> {
        Ok(self.answer(&Vec::from_iter(coalitions.iter().map(|set| set.words().to_vec())))?)
    }
}

/// Half of the median player's layer, with all the earlier layers.
fn typical_coalition(layers: &[usize]) -> Vec<usize> {
    let median = *layers.to_vec().select_nth_unstable(layers.len() / 2).1;
    let earlier = (0..layers.len()).filter(|&player| layers[player] < median);
    let peers = (0..layers.len()).filter(|&player| layers[player] == median);
    earlier.chain(peers.step_by(2)).collect()
}

fn spread(utilities: impl Iterator<Item = f64> + Clone) -> f64 {
    let extreme = |pick: fn(f64, f64) -> f64| utilities.clone().reduce(pick).unwrap_or(0.0);
    extreme(f64::max) - extreme(f64::min)
}

fn within(range: &RangeInclusive<f64>, mask: &[u64], utility: f64) -> Done {
    if range.contains(&utility) {
        return Ok(());
    }
    let rule = format!("every utility must be from {:?} to {:?}", range.start(), range.end());
    let answer = format!("{utility:?} for the coalition {}", describe(mask));
    Err(Failure::other(format!("the command answered {answer}; {rule}")))
}

fn agree(mask: &[u64], stored: f64, now: f64, spread: f64) -> Done {
    let rounding = 4.0 * f64::EPSILON * stored.abs();
    if (stored - now).abs() <= RECHECK_TOLERANCE * spread + rounding {
        return Ok(());
    }
    Err(Failure::input(format!(
        "the utility has changed: the store has {stored} for the coalition {}, and the command now \
         answers {now}; give the new version its own --tag, or --recheck 0 if the utility is noisy",
        describe(mask)
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_measured_against_the_spread() {
        assert_eq!(spread([1e7 + 1.0, 1e7, 1e7 + 3.0].into_iter()), 3.0);
        assert!(agree(&[1], 1e7, 1e7 + 0.5, 3.0).is_err());
        assert!(agree(&[1], 0.0, 1e-17, 3.0).is_ok());
        assert!(agree(&[1], 1e7, 1e7_f64.next_up(), 0.0).is_ok());
    }

    #[test]
    fn the_timed_coalition_respects_the_layers() {
        assert_eq!(typical_coalition(&[0; 5]), [0, 2, 4]);
        assert_eq!(typical_coalition(&[3, 1, 2, 2, 2, 1]), [1, 5, 2, 4]);
    }
}
