//! Play on held-out instances, beside random and optimal play.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use agent::{Baseline, End, Episode, Policy, Start, Turn};
use envs::Task;

use crate::algorithm::reward;
use crate::eval::estimate::{self, Trial};
use crate::eval::leaks;
use crate::job::shared;
use crate::rollout::metrics;
use crate::rollout::tasks::{self, Tasks};
use crate::run::records::{Exchange, ReplyRecord};
use crate::settings::Config;
use crate::{Error, Job, Validation};

/// Random play is cheap, so it meets each instance several times: the floor that a result is held
/// against should not be lucky or unlucky itself.
const RANDOM_TRIES: usize = 8;
/// Where an episode waits on a server or a command, so many of random play are enough.
const ENOUGH_COSTLY: usize = 128;
/// The baselines beside a result are played with one seed, so that every run has the same.
const BASELINE_SEED: u64 = 1;
/// Above this share of replies, the user is told which setting cuts them off.
const MANY_CUT_OFF: f64 = 0.25;

/// Results by environment.
pub type Validations = BTreeMap<String, Validation>;

pub(crate) struct Validator {
    config: Config,
    sets: Vec<HeldOut>,
}

/// One environment's validation instances.
struct HeldOut {
    name: String,
    task: Arc<dyn Task>,
    /// The problem that each poses.
    problems: Vec<u64>,
    /// Played once, since they do not change. `None` where the environment has no such play.
    random: Option<Validation>,
    optimal: Option<Validation>,
}

impl Validator {
    pub(crate) fn new(job: &Job, config: &Config, tasks: &Tasks) -> Result<Self, Error> {
        let (episodes, mut sets) = (config.validation.episodes, Vec::new());
        leaks::warnings(config).iter().for_each(|line| job.note(&format!("warning: {line}")));
        for (name, task) in &tasks.all {
            if let Some(caveat) = task.caveat(episodes) {
                job.note(&format!("{name}: {caveat}"));
            }
            let problem = |index| task.problems().and_then(|all| all.validation(index));
            let problems =
                (0..episodes).map(|index| problem(index).unwrap_or(index as u64)).collect();
            let set = HeldOut {
                name: name.clone(),
                task: Arc::clone(task),
                problems,
                random: None,
                optimal: None,
            };
            let play = |baseline| set.baseline(job, config, baseline, BASELINE_SEED);
            sets.push(HeldOut {
                random: play(Baseline::Random)?,
                optimal: play(Baseline::Optimal)?,
                ..set
            });
        }
        Ok(Self { config: config.clone(), sets })
    }

    /// Whether no environment that is trained on has a solver, to show what success can be had.
    pub(crate) fn lacks_solver(&self) -> bool {
        self.sets[..self.config.env.0.len()].iter().all(|set| set.optimal.is_none())
    }

    pub(crate) fn model(
        &self,
        job: &Job,
        model: &lm::Model,
        step: Option<usize>,
    ) -> Result<(Validations, Vec<ReplyRecord>), Error> {
        let policy = |mut passes: lm::Passes| {
            passes.temperature = self.config.validation.temperature as f32;
            Policy::model(model, passes)
        };
        self.play(job, &policy, step)
    }

    pub(crate) fn play<'p>(
        &self,
        job: &Job,
        policy: &dyn Fn(lm::Passes) -> Policy<'p>,
        step: Option<usize>,
    ) -> Result<(Validations, Vec<ReplyRecord>), Error> {
        let (config, mut results, mut replies) = (&self.config, Validations::new(), Vec::new());
        for set @ HeldOut { name, task, problems, .. } in &self.sets {
            let samples = |index| (0..config.validation.samples).map(move |sample| (index, sample));
            let places = Vec::from_iter((0..problems.len()).flat_map(samples));
            let start =
                |&(index, sample): &_| Tasks::validation(&**task, config.seed, index, sample);
            let starts = Vec::from_iter(places.iter().map(start));
            let play = |mine: &[Start]| {
                tasks::play(job, config, ("validation", policy), (mine, starts.len()))
            };
            let mut episodes = shared::map(&starts, 1, play)?;
            tasks::check_faults(&episodes)?;
            if config.has_own_reward(name) {
                reward::charge_silence(episodes.iter_mut(), task.agent().is_some());
            }
            note_troubles(job, name, "validation", episodes.iter().map(|episode| &episode.end));
            if let Some(warning) = task.warning() {
                job.note(&format!("warning: {name}: {warning}"));
            }

            let played = || episodes.iter().zip(&places);
            let scored = || played().filter(|(episode, _)| !episode.end.is_fault());
            let trials = Vec::from_iter(scored().map(|(episode, &(index, _))| Trial {
                problem: problems[index],
                success: episode.success(),
                reward: episode.reward(),
            }));
            let turns = || scored().flat_map(|(episode, _)| &episode.turns);
            let result = Validation {
                cut_off: metrics::cut_off(turns()),
                thought_length: metrics::thought_length(turns()),
                true_claims: metrics::true_claims(turns()),
                metrics: tasks::metrics(scored().map(|(episode, _)| episode)),
                ..estimate::of(&trials).expect("most episodes have a score")
            };
            if let Some(share) = result.cut_off.filter(|&share| share > MANY_CUT_OFF) {
                let (share, most) = (100.0 * share, config.prompt.reply_tokens);
                job.note(&format!(
                    "{name}: {share:.0}% of replies were cut off at {most} tokens; if an answer \
                     needs more, raise prompt.reply_tokens"
                ));
            }
            results.insert(name.clone(), set.beside_baselines(result));
            replies.extend(played().map(|(episode, &place)| record(step, name, place, episode)));
        }
        Ok((results, replies))
    }

    /// A baseline as the player, whose choices follow the settings' seed.
    pub(crate) fn baseline(&self, job: &Job, baseline: Baseline) -> Result<Validations, Error> {
        let result = |set: &HeldOut| {
            let (result, needs) = match baseline {
                Baseline::Optimal => (set.optimal.clone(), "have a solver"),
                _ if self.config.seed == BASELINE_SEED => {
                    (set.random.clone(), "offer random actions")
                }
                _ => (
                    set.baseline(job, &self.config, baseline, self.config.seed)?,
                    "offer random actions",
                ),
            };
            let unable = format!("`{}` does not {needs}; choose another policy", set.name);
            Ok((set.name.clone(), set.beside_baselines(result.ok_or(Error::Input(unable))?)))
        };
        self.sets.iter().map(result).collect()
    }

    /// Counts the problems that are among `trained`, and warns of them.
    pub(crate) fn mark_trained(
        &self,
        job: &Job,
        trained: &BTreeSet<u64>,
        results: &mut Validations,
    ) {
        for HeldOut { name, problems, .. } in &self.sets {
            let problems = BTreeSet::from_iter(problems.iter().copied());
            let (all, known) = (problems.len(), problems.intersection(trained).count());
            if let Some(result) = results.get_mut(name).filter(|_| known > 0) {
                result.trained_on = Some(known);
                job.note(&format!(
                    "warning: {name}: the run was trained on {known} of these {all} problems, so \
                     this is not a held-out score"
                ));
            }
        }
    }
}

impl HeldOut {
    fn beside_baselines(&self, result: Validation) -> Validation {
        let [random, optimal] =
            [&self.random, &self.optimal].map(|play| Some(play.as_ref()?.success));
        let random_reward = self.random.as_ref().and_then(|play| play.reward);
        Validation { random, random_reward, optimal, ..result }
    }

    /// `None` if the environment has no such play.
    fn baseline(
        &self,
        job: &Job,
        config: &Config,
        baseline: Baseline,
        seed: u64,
    ) -> Result<Option<Validation>, Error> {
        let samples = config.validation.samples;
        let tries = match (baseline, self.task.concurrency()) {
            (Baseline::Random, None) => RANDOM_TRIES,
            (Baseline::Random, Some(_)) => {
                ENOUGH_COSTLY.div_ceil(self.problems.len()).min(RANDOM_TRIES)
            }
            _ => 1,
        };
        let tries = tries.max(samples);
        let trials = ranks::from_first(|| self.trials(job, config, (baseline, seed), tries))?;
        let episodes = (trials.len() * samples).div_ceil(tries);
        Ok(estimate::of(&trials).map(|result| Validation { episodes, ..result }))
    }

    /// Failures are treated as a model's are, and judged in each pass over the instances, so that a
    /// server that hangs is not waited for in all of them.
    fn trials(
        &self,
        job: &Job,
        config: &Config,
        (baseline, seed): (Baseline, u64),
        tries: usize,
    ) -> Result<Vec<Trial>, Error> {
        let (name, rules) = (&self.name, config.rules());
        let play = if baseline == Baseline::Random { "random" } else { "optimal" };
        let (mut trials, mut faults) = (Vec::new(), Vec::new());
        job.begin(format!("measuring {play} play on {name}, as a baseline"));
        for pass in 0..tries {
            let start = |index| Tasks::validation(&*self.task, seed, index, pass);
            let starts = Vec::from_iter((0..self.problems.len()).map(start));
            let size = tasks::wave(
                self.task.concurrency().map_or(usize::MAX, |_| job.batches(config).wave),
                &starts,
            );
            for (wave, problems) in starts.chunks(size).zip(self.problems.chunks(size)) {
                job.watch(0)?;
                let mut is_unable = false;
                for (result, &problem) in baseline.play_all(&rules, wave).into_iter().zip(problems)
                {
                    match result {
                        Ok(Some(end)) => {
                            trials.push(Trial { problem, success: end.success, reward: end.reward })
                        }
                        Ok(None) => is_unable = true,
                        Err(error) => faults.push(End::from(error)),
                    }
                }
                if is_unable && trials.is_empty() {
                    return Ok(trials);
                }
                tasks::check_ends(faults.iter(), (pass + 1) * starts.len())
                    .map_err(|error| Error::Failed(format!("{name}, {play} play: {error}")))?;
            }
        }
        note_troubles(job, name, play, faults.iter());
        Ok(trials)
    }
}

fn note_troubles<'a>(job: &Job, name: &str, play: &str, ends: impl Iterator<Item = &'a End>) {
    let mut troubles = BTreeMap::<_, usize>::new();
    for end in ends.filter(|end| end.is_fault() || **end == End::TooLong) {
        *troubles.entry((end.reason(), end.is_fault())).or_default() += 1;
    }
    for ((reason, left_out), count) in troubles {
        let fate = if left_out { "are left out" } else { "count as failures" };
        job.note(&format!("warning: {name}: {count} {play} episodes {fate}: {reason}"));
    }
}

fn record(
    step: Option<usize>,
    env: &str,
    (instance, sample): (usize, usize),
    episode: &Episode,
) -> ReplyRecord {
    let exchange = |turn: &Turn| Exchange {
        observation: turn.observation.clone(),
        reply: turn.reply.clone(),
        cut_off: turn.cut_off,
        actions: turn.actions.clone(),
        reward: turn.reward,
    };
    let scored = Some(episode).filter(|episode| !episode.end.is_fault());
    ReplyRecord {
        step,
        env: env.into(),
        instance,
        sample,
        success: scored.map(Episode::success),
        // An empty sum is minus zero.
        reward: scored.map(|episode| episode.reward() + 0.0),
        end: episode.end.reason().into(),
        turns: episode.turns.iter().map(exchange).collect(),
        metrics: episode.metrics.iter().cloned().collect(),
    }
}
