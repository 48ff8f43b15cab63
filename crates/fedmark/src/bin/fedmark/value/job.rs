//! A command as a game: answers come from the store if they can, and from the workers otherwise.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::builder::RangedU64ValueParser;
use files::cli::{self, Failure, Progress};
use serde::Serialize;
use shapley::{Coalitions, Game, GameError};

use super::pool::{Limits, Mask, Pool, describe};
use super::store::{self, Store};

/// How far a rechecked utility may be from the stored one, relative to the larger. It allows for
/// sums in `f32` that are taken in another order.
const RECHECK_TOLERANCE: f64 = 1e-6;

#[derive(Clone, clap::Args)]
#[group(id = "long_jobs")]
#[command(next_help_heading = "Long jobs, with --command")]
pub(super) struct Options {
    /// Copies of the command to run, at most --threads; each finds its number in FEDMARK_WORKER
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = RangedU64ValueParser::<usize>::new().range(1..=256))]
    workers: usize,
    /// The most coalitions in one request; fewer are sent when answers are slow
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = RangedU64ValueParser::<usize>::new().range(1..=65_536))]
    batch: usize,
    /// How long to wait for one answer
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = seconds)]
    timeout: Duration,
    /// Keep evaluations in this file as they arrive, and reuse those that it holds
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
    /// Names this version of the utility in the store, beside the command's text
    #[arg(long, value_name = "TEXT", requires = "store")]
    tag: Option<String>,
    /// How many reused evaluations to make again, to notice an edited utility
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
        8 * self.workers * self.batch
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

/// What a dry run measured.
pub(super) struct Trial {
    pub(super) evaluated: usize,
    /// Evaluations of this utility that the store holds.
    pub(super) stored: usize,
    pub(super) seconds: f64,
}

pub(super) struct Job<'a> {
    command: &'a str,
    players: usize,
    calls: usize,
    limits: Limits,
    /// Started by the first evaluation.
    pool: Option<Pool>,
    store: Option<Store>,
    known: HashMap<Mask, f64>,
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
        options: &Options,
        threads: Option<usize>,
    ) -> Result<Self, Failure> {
        let workers = options.workers.min(threads.unwrap_or(usize::MAX));
        if workers < options.workers {
            cli::note(format_args!("warning: --threads limits --workers to {workers}"));
        }
        let key = store::key(command, players, options.tag.as_deref().unwrap_or_default());
        let (store, known) =
            options.store.as_deref().map(|path| Store::open(path, key)).transpose()?.unzip();
        Ok(Self {
            command,
            players,
            calls,
            limits: Limits { workers, batch: options.batch, timeout: options.timeout },
            pool: None,
            store,
            known: known.unwrap_or_default(),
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
            let Self { pool, store, known, work, progress, .. } = self;
            started(pool, self.command, self.limits)?.evaluate(&new, |masks, utilities| {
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
    fn recheck(&mut self) -> Result<(), Failure> {
        let mut reused = std::mem::take(&mut self.unchecked);
        if reused.is_empty() {
            return Ok(());
        }
        reused.sort_by_key(|mask| {
            std::cmp::Reverse(mask.iter().map(|word| word.count_ones()).sum::<u32>())
        });
        let count = self.rechecks_left.min(reused.len());
        let sample: Vec<Mask> =
            (0..count).map(|i| reused[i * reused.len() / count].clone()).collect();
        self.rechecks_left -= count;
        self.work =
            Work { evaluated: self.work.evaluated + count, reused: self.work.reused - count };

        started(&mut self.pool, self.command, self.limits)?.evaluate(&sample, |masks, utilities| {
            masks
                .iter()
                .zip(utilities)
                .try_for_each(|(mask, &now)| agree(mask, self.known[mask], now))
        })
    }

    /// Ends a job whose valuation succeeded. Its values stand only if this succeeds too.
    pub(super) fn finish(&mut self) -> Result<Work, Failure> {
        self.recheck()?;
        self.progress.finish();
        self.store.iter_mut().try_for_each(Store::sync)?;
        self.pool.take().map_or(Ok(()), Pool::finish)?;
        Ok(self.work)
    }

    pub(super) fn say_what_is_kept(&self) {
        if let Some(store) = &self.store {
            let (path, kept) = (store.path().display(), self.known.len());
            self.progress.note(format_args!("{path} keeps {kept} evaluations for the next run."));
        }
    }

    /// Times one worker: on all the players, which includes its start, and then on half of them.
    pub(super) fn trial(self) -> Result<Trial, Failure> {
        let mut coalitions = Coalitions::new(self.players);
        coalitions.push(0..self.players);
        if self.players > 1 {
            coalitions.push((0..self.players).step_by(2));
        }
        let mut pool = Pool::start(self.command, Limits { workers: 1, ..self.limits })?;
        let mut times = Vec::new();
        for coalition in coalitions.iter() {
            let start = Instant::now();
            pool.evaluate(&[coalition.words().to_vec()], |_, _| Ok(()))?;
            times.push(start.elapsed().as_secs_f64());
        }
        pool.finish()?;
        let rounds = self.calls.saturating_sub(self.known.len()).div_ceil(self.limits.workers);
        let seconds = times[0] + times[times.len() - 1] * rounds.saturating_sub(1) as f64;
        Ok(Trial { evaluated: times.len(), stored: self.known.len(), seconds })
    }
}

impl Game for Job<'_> {
    fn utilities(&mut self, coalitions: &Coalitions) -> Result<Vec<f64>, GameError> {
        let masks: Vec<Mask> =
            coalitions.iter().map(|coalition| coalition.words().to_vec()).collect();
        Ok(self.answer(&masks)?)
    }
}

fn started<'a>(
    pool: &'a mut Option<Pool>,
    command: &str,
    limits: Limits,
) -> Result<&'a mut Pool, Failure> {
    match pool {
        Some(pool) => Ok(pool),
        None => Ok(pool.insert(Pool::start(command, limits)?)),
    }
}

fn agree(mask: &[u64], stored: f64, now: f64) -> Result<(), Failure> {
    if (stored - now).abs() <= RECHECK_TOLERANCE * stored.abs().max(now.abs()) {
        return Ok(());
    }
    Err(Failure::input(format!(
        "the utility has changed: the store has {stored} for the coalition {}, and the command now \
         answers {now}; give the new version its own --tag, or --recheck 0 if the utility is noisy",
        describe(mask)
    )))
}
