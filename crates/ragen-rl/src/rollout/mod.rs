//! One step's episodes, played, rewarded and filtered.

pub(crate) mod judge;
pub(crate) mod metrics;
mod order;
pub(crate) mod overlap;
mod table;
pub(crate) mod tasks;

use std::collections::BTreeSet;

use agent::{Episode, Policy, Start};
use lm::{Model, Sample};
use rayon::prelude::*;

use crate::algorithm::advantage::{Trace, TurnTrace};
use crate::algorithm::{self, filter, reward};
use crate::job::shared;
use crate::rollout::judge::Judge;
use crate::rollout::tasks::{Group, Tasks};
use crate::settings::{Config, Estimator};
use crate::{Error, Job};

/// An episode with its place in the step and what each turn earned.
#[non_exhaustive]
pub struct Rollout {
    /// Its environment's place among the settings' tables, in the order of their names.
    pub env: usize,
    /// Its group's number in the step.
    pub group: usize,
    /// What was played.
    pub episode: Episode,
    /// What is trained on, for each turn: the environment's reward with the run's bonuses and penalties.
    pub rewards: Vec<f64>,
    /// Whether its samples are trained in the order of their tokens. An agent's parallel calls arrive in
    /// any order, which would otherwise change how the gradient is rounded.
    pub(crate) is_sorted: bool,
}

impl Rollout {
    /// Its turns' samples, in the order in which they are trained. That is the turns' own, except for an
    /// agent's under an estimator that gives all of them one advantage.
    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        let mut samples = Vec::from_iter(self.episode.turns.iter().map(|turn| &turn.sample));
        if self.is_sorted {
            let key =
                |sample: &&Sample| (sample.targets.len(), sample.temperature.map(f32::to_bits));
            samples.sort_by(|a, b| a.tokens.cmp(&b.tokens).then(key(a).cmp(&key(b))));
        }
        samples.into_iter()
    }

    /// Trained tokens.
    pub(crate) fn tokens(&self) -> usize {
        self.samples().map(|sample| sample.targets.len()).sum()
    }

    pub(crate) fn trace(&self) -> Trace<'_> {
        let turns = self.episode.turns.iter().zip(&self.rewards).map(|(turn, &reward)| TurnTrace {
            observation: &turn.observation,
            reward,
            tokens: turn.sample.targets.len(),
        });
        Trace { env: self.env, group: self.group, turns: turns.collect() }
    }

    fn is_trainable(&self) -> bool {
        !self.episode.end.is_fault() && self.tokens() > 0
    }
}

/// The episodes of one step. A loop of your own may change their rewards, or the groups that are kept.
#[non_exhaustive]
pub struct Rollouts {
    /// Group by group, faults included.
    pub all: Vec<Rollout>,
    /// Each group's std of returns, as the filter saw it.
    pub stds: Vec<f64>,
    /// The groups that pass the filter.
    pub kept_groups: BTreeSet<usize>,
    /// The steps that the run had taken.
    pub(crate) step: usize,
}

impl Rollouts {
    pub(crate) fn collect(
        job: &Job,
        config: &Config,
        tasks: &Tasks,
        judge: Option<&Judge>,
        (model, step): (&Model, usize),
    ) -> Result<Self, Error> {
        let mut rollouts =
            Self { all: Vec::new(), stds: Vec::new(), kept_groups: BTreeSet::new(), step };
        let (mut groups, mut candidates) = (tasks.groups(config, step), Vec::new());
        for redraws_left in (0..=config.filter.resample).rev() {
            let first = rollouts.stds.len();
            let graded = play(job, config, judge, model, &tasks.training(config, &groups))?;
            // A few groups that are drawn again say nothing of the whole environment.
            if first == 0 {
                tasks::check_faults(&graded.1)?;
            }
            rollouts.add(config, tasks, &groups, graded);
            let played = (first..).zip(groups);
            let (flat, rest): (Vec<_>, Vec<_>) = played.partition(|&(number, _)| {
                redraws_left > 0 && !filter::varies(rollouts.stds[number])
            });
            candidates.extend(rest.into_iter().map(|(number, _)| number));
            groups = flat.into_iter().map(|(_, group)| group.redrawn()).collect();
            if groups.is_empty() {
                break;
            }
        }
        let stds = Vec::from_iter(candidates.iter().map(|&number| rollouts.stds[number]));
        rollouts.kept_groups = filter::kept(&stds, &config.filter)
            .into_iter()
            .map(|place| candidates[place])
            .collect();
        Ok(rollouts)
    }

    /// Rewards the episodes of `groups`, given with the judge's verdicts.
    fn add(
        &mut self,
        config: &Config,
        tasks: &Tasks,
        groups: &[Group],
        (verdicts, mut episodes): (Vec<f64>, Vec<Episode>),
    ) {
        let (size, first) = (config.rollout.group_size, self.stds.len());
        for env in (0..tasks.trained).filter(|&env| config.has_own_reward(&tasks.all[env].0)) {
            let own = episodes.chunks_mut(size).zip(groups).filter(|(_, group)| group.env == env);
            reward::charge_silence(
                own.flat_map(|(episodes, _)| episodes),
                tasks.all[env].1.agent().is_some(),
            );
        }
        // These give all of an episode's tokens one advantage.
        let is_even = matches!(
            config.advantage.estimator,
            Estimator::Grpo | Estimator::DrGrpo | Estimator::Rloo
        );
        self.all.extend(episodes.into_iter().zip(verdicts).enumerate().map(
            |(index, (episode, verdict))| {
                let rewards = reward::turn_rewards(&episode, verdict, config);
                let (env, group) = (groups[index / size].env, first + index / size);
                let is_sorted = is_even && tasks.all[env].1.agent().is_some();
                Rollout { env, group, episode, rewards, is_sorted }
            },
        ));
        let spread = |group: &[Rollout]| {
            let returns = group.iter().filter(|r| r.is_trainable()).map(|r| r.rewards.iter().sum());
            algorithm::std(&returns.collect::<Vec<_>>())
        };
        self.stds.extend(self.all.chunks(size).skip(first).map(spread));
    }

    /// The episodes to train on.
    pub(crate) fn kept(&self) -> Vec<&Rollout> {
        let is_kept = |r: &&Rollout| r.is_trainable() && self.kept_groups.contains(&r.group);
        self.all.iter().filter(is_kept).collect()
    }

    /// The episodes that have a score.
    pub(crate) fn scored(&self) -> impl Iterator<Item = &Rollout> + Clone {
        self.all.iter().filter(|rollout| !rollout.episode.end.is_fault())
    }
}

/// The judge's verdicts, and the episodes. Each rank plays whole groups.
fn play(
    job: &Job,
    config: &Config,
    judge: Option<&Judge>,
    model: &Model,
    starts: &[Start],
) -> Result<(Vec<f64>, Vec<Episode>), Error> {
    let policy = |mut passes: lm::Passes| {
        passes.temperature = config.rollout.temperature as f32;
        Policy::model(model, passes)
    };
    let grade = |episode: &mut Episode| match judge {
        Some(judge) if !episode.end.is_fault() && !episode.turns.is_empty() => {
            judge.verdict(episode).map_err(|fault| episode.end = fault).unwrap_or_default()
        }
        _ => 0.0,
    };
    let whole = config.rollout.groups * config.rollout.group_size;
    let graded = shared::map(starts, config.rollout.group_size, |mine| {
        let episodes = tasks::play(job, config, ("rollout", &policy), (mine, whole))?;
        Ok(episodes.into_par_iter().map(|mut episode| (grade(&mut episode), episode)).collect())
    });
    Ok(graded?.into_iter().unzip())
}
