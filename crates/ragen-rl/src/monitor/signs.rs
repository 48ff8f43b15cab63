//! The rule for each sign. A fall must be both large and beyond the run's own noise; and since
//! learning also narrows a policy, a narrow one counts only while the run is not gaining by it.

use std::collections::BTreeMap;

use report::number;

use super::decline::{Decline, Validated};
use super::trace::{Trace, mean};
use super::{Alarm, Expected, MonitorSettings, NO_SPREAD, OnCollapse, Sign};
use crate::run::records::{StepRecord, Validation};

/// Standard errors that make a fall real. Every step tests every sign, so the bar is high.
const FALL: f64 = 5.0;
/// Standard errors that make a rise real. It only puts off a warning, so the bar is low.
const RISE: f64 = 2.0;
/// The share of optimal play's success at which a task is solved.
const SOLVED: f64 = 0.9;
/// Successive steps or validations that make a streak, as in RAGEN-2.
const STREAK: usize = 5;
/// Measurements of mutual information judged together.
const INFORMATION_WINDOW: usize = 3;

#[derive(Clone, Debug)]
pub(super) struct History {
    settings: MonitorSettings,
    expected: Expected,
    steps: usize,
    success: Trace,
    reward: Trace,
    std: Trace,
    /// Without spikes, and without steps that had nothing to learn from.
    gradient: Trace,
    thought_length: Trace,
    information: Trace,
    /// Optimal play's success on the training environments.
    optimal: f64,
    /// The first step's mean reward, and the best episode's so far.
    reward_span: Option<(f64, f64)>,
    has_varied: bool,
    std_is_down: bool,
    /// Of each environment that has been trained on.
    validated: BTreeMap<String, Validated>,
    /// Successive steps or validations.
    nothing_kept: usize,
    all_skipped: usize,
    no_success: usize,
}

impl History {
    pub(super) fn new(settings: MonitorSettings, expected: Expected) -> Self {
        let trace = Trace::new(settings.window);
        Self {
            settings,
            expected,
            steps: 0,
            success: trace.clone(),
            reward: trace.clone(),
            std: trace.clone(),
            gradient: trace.clone(),
            thought_length: trace,
            information: Trace::new(INFORMATION_WINDOW),
            optimal: 1.0,
            reward_span: None,
            has_varied: false,
            std_is_down: false,
            validated: BTreeMap::new(),
            nothing_kept: 0,
            all_skipped: 0,
            no_success: 0,
        }
    }

    /// Every sign that shows at this step.
    pub(super) fn observe(&mut self, record: &StepRecord) -> Vec<Alarm> {
        self.remember(record);
        let signs = [
            self.constant_reward(),
            self.std_drop(),
            self.validation_drop(),
            self.reward_drop(),
            self.gradient_spike(record),
            self.non_finite_gradient(record),
            self.nothing_kept(),
            self.no_validation_success(),
            self.template_collapse(),
            self.shrinking_thoughts(),
        ];
        signs.into_iter().flatten().collect()
    }

    fn remember(&mut self, record: &StepRecord) {
        let update = record.update.as_ref();
        let is_new_reward = self.reward.last(1).is_some_and(|last| last[0] != record.reward);
        self.has_varied |= record.reward_std_max > NO_SPREAD || (has_singleton_groups(record) && is_new_reward)
            // A teacher gives something to learn whatever the rewards.
            || update.is_some_and(|update| update.teacher_kl.is_some());
        self.steps += 1;
        self.success.push(Some(record.success));
        self.reward.push(Some(record.reward));
        self.std.push(Some(record.reward_std));
        self.thought_length.push(record.thought_length.filter(|_| self.expected.thoughts));
        if let Some(best) = record.reward_max.filter(|_| !self.expected.successes) {
            let (first, so_far) = self.reward_span.unwrap_or((record.reward, best));
            self.reward_span = Some((first, so_far.max(best)));
        }
        let information = record.information.filter(|information| information.prompts > 1);
        self.information.push(information.map(|it| it.mutual / (it.prompts as f64).ln()));

        let extend =
            |streak: &mut usize, holds: bool| *streak = if holds { *streak + 1 } else { 0 };
        extend(&mut self.nothing_kept, update.is_none());
        if let Some(update) = update {
            extend(&mut self.all_skipped, update.skipped > 0 && update.gradient_norm.is_none());
        }
        for name in record.envs.keys() {
            self.validated.entry(name.clone()).or_default();
        }
        // A branch may have dropped one.
        self.validated
            .retain(|name, _| record.validation.is_empty() || record.validation.contains_key(name));
        let mut trained = Vec::new();
        for (name, validated) in &mut self.validated {
            trained.extend(record.validation.get(name).inspect(|result| validated.observe(result)));
        }
        if !trained.is_empty() {
            let is_paid =
                |result: &Validation| result.reward.is_some_and(|reward| reward.abs() >= 0.01);
            let fails = |result: &&Validation| {
                result.success < 0.01 && (self.expected.successes || !is_paid(result))
            };
            extend(&mut self.no_success, trained.iter().all(fails));
            let optimal = trained.iter().map(|it| it.optimal.filter(|&p| p > 0.0).unwrap_or(1.0));
            self.optimal = mean(&optimal.collect::<Vec<_>>());
        }
    }

    fn is_solved(&self) -> bool {
        self.success.last(STREAK).is_some_and(|last| mean(last) >= SOLVED * self.optimal)
            || self.reward_has_come(SOLVED)
    }

    /// Whether a graded reward has come this share of the way from where it began to the best seen.
    fn reward_has_come(&self, share: f64) -> bool {
        let (Some((first, best)), Some(now)) = (self.reward_span, self.reward.last(STREAK)) else {
            return false;
        };
        best > first && mean(now) >= first + share * (best - first)
    }

    /// Solved, or better in success or in reward than two windows ago.
    fn is_gaining(&self) -> bool {
        self.is_gaining_by(RISE)
    }

    fn is_gaining_by(&self, errors: f64) -> bool {
        let rises = |trace: &Trace| Some(trace.z_score(mean(trace.earlier()?))? > errors);
        self.is_solved() || [&self.success, &self.reward].map(rises).contains(&Some(true))
    }

    /// Whether success has come a quarter of the way from where it began to optimal play, or a
    /// graded reward has.
    fn has_learnt(&self) -> bool {
        let levels = self.success.first().zip(self.success.level());
        levels.is_some_and(|(first, now)| now > first + 0.25 * (self.optimal - first))
            || self.reward_has_come(0.25)
    }

    fn advice(&self) -> &'static str {
        if self.settings.on_collapse == OnCollapse::Rollback {
            return "At a collapse, the run goes back and halves its learning rate.";
        }
        "Lower `optimiser.learning_rate`, or set `monitor.on_collapse = \"rollback\"` to have the \
         run go back and lower it by itself."
    }

    fn constant_reward(&self) -> Option<Alarm> {
        alarm(Sign::ConstantReward, false, self.steps >= STREAK && !self.has_varied, || {
            format!(
                "Constant reward: in {} steps, no two episodes of a group earned different \
                 rewards, so there is nothing to learn from. Check that the environment pays for \
                 something that the model sometimes does, or raise `rollout.temperature` or \
                 `rollout.group_size`.",
                self.steps
            )
        })
    }

    fn std_drop(&mut self) -> Option<Alarm> {
        let (peak, now) = (self.std.peak().filter(|&peak| peak > NO_SPREAD)?, self.std.level()?);
        let is_gone = self.std.recent()?.iter().all(|&std| std < self.settings.std_floor * peak);
        // A lucky window may put off a warning, but only a clear gain withdraws one.
        let shows = is_gone && !self.is_gaining_by(if self.std_is_down { FALL } else { RISE });
        self.std_is_down = shows;
        let collapse = !self.has_learnt();
        alarm(Sign::StdDrop, collapse, shows, || {
            format!(
                "{}: the episodes of a group have become alike, so there is little left to learn \
                 from. The standard deviation of their returns fell from {} to {}, with {}. Raise \
                 `loss.entropy` or `rollout.temperature`, or lower `optimiser.learning_rate`.",
                if collapse { "Collapse" } else { "Stalled" },
                number(peak),
                number(now),
                match self.success.level().filter(|&level| level > 0.0 || self.expected.successes) {
                    Some(level) => format!("success at {}", percent(level)),
                    None => format!(
                        "mean reward at {}",
                        number(self.reward.level().unwrap_or_default())
                    ),
                },
            )
        })
    }

    fn validation_drop(&self) -> Option<Alarm> {
        let declines =
            self.validated.iter().filter_map(|(name, own)| Some((name, own.best, own.decline?)));
        let (name, best, (decline, success)) =
            declines.max_by_key(|(.., (decline, _))| *decline == Decline::Collapse)?;
        let collapse = decline == Decline::Collapse;
        alarm(Sign::ValidationDrop, collapse, true, || {
            format!(
                "{}: held-out success on {name} has fallen from {} to {}. {}",
                if collapse {
                    "Collapse"
                } else {
                    "Training is making the model worse, and it may collapse"
                },
                percent(best.success),
                percent(success),
                self.advice()
            )
        })
    }

    fn reward_drop(&self) -> Option<Alarm> {
        let fall = |trace: &Trace| {
            let (peak, now) = (trace.peak()?, trace.level()?);
            let scale = peak.abs().max(peak - trace.first()?);
            (peak - now > 0.5 * scale && trace.z_score(peak)? < -FALL).then_some((peak, now))
        };
        // Reward may fall for good reasons, as when longer episodes begin to succeed.
        let is_graded = !self.expected.successes && self.success.peak() == Some(0.0);
        let reward_holds = !self.expected.successes && self.reward_has_come(0.75);
        let (what, collapse) = match fall(&self.success).filter(|_| !reward_holds) {
            Some((peak, now)) => {
                (format!("success fell from {} to {}", percent(peak), percent(now)), true)
            }
            None => {
                let (peak, now) = fall(&self.reward).filter(|_| !self.has_learnt())?;
                (format!("mean reward fell from {} to {}", number(peak), number(now)), is_graded)
            }
        };
        alarm(Sign::RewardDrop, collapse, true, || {
            format!(
                "{}: in training, {what}. {}",
                if collapse { "Collapse" } else { "Decline" },
                self.advice()
            )
        })
    }

    fn gradient_spike(&mut self, record: &StepRecord) -> Option<Alarm> {
        let norm = record.update.as_ref()?.gradient_norm?;
        let usual = self.gradient.peak().filter(|&usual| usual > 0.0);
        let spike = usual.filter(|usual| norm > self.settings.gradient_spike * usual);
        if spike.is_none() && (record.reward_std_max > NO_SPREAD || has_singleton_groups(record)) {
            self.gradient.push(Some(norm));
        }
        let usual = spike?;
        alarm(Sign::GradientSpike, false, !self.is_solved(), || {
            format!(
                "Gradient spike: the gradient norm rose to {}, from a usual {}. If \
                 success now falls, lower `optimiser.learning_rate` or `filter.keep`.",
                number(norm),
                number(usual)
            )
        })
    }

    fn non_finite_gradient(&self, record: &StepRecord) -> Option<Alarm> {
        let collapse = self.all_skipped >= STREAK;
        alarm(Sign::NonFiniteGradient, collapse, record.update.as_ref()?.skipped > 0, || {
            let what = if collapse {
                format!("every update of the last {} steps", self.all_skipped)
            } else {
                "an update".into()
            };
            format!(
                "Non-finite gradient: {what} was skipped, leaving the weights as they were. Lower \
                 `optimiser.learning_rate`, and check the size of the rewards."
            )
        })
    }

    fn nothing_kept(&self) -> Option<Alarm> {
        let shows = self.nothing_kept >= STREAK && !self.is_solved();
        alarm(Sign::NothingKept, !self.has_learnt(), shows, || {
            format!(
                "Nothing to train on: no group was kept in {} steps. Raise `rollout.group_size` \
                 or `rollout.temperature` so that rewards vary, or change `filter.method`.",
                self.nothing_kept
            )
        })
    }

    fn no_validation_success(&self) -> Option<Alarm> {
        let shows = self.no_success >= STREAK && !self.is_gaining();
        alarm(Sign::NoValidationSuccess, true, shows, || {
            format!(
                "No success: validation has been under 1% {} times in a row. Read the \
                 transcripts. If replies have degenerated, lower `optimiser.learning_rate`; if \
                 the task is too hard, raise `rollout.group_size` or start with an easier one.",
                self.no_success
            )
        })
    }

    fn template_collapse(&self) -> Option<Alarm> {
        let peak = self.information.peak().filter(|&peak| peak > 0.05)?;
        let is_low = self.information.recent()?.iter().all(|&share| share < 0.25 * peak);
        alarm(Sign::TemplateCollapse, false, is_low && !self.is_solved(), || {
            format!(
                "Template collapse: thoughts hardly depend on the state any more; their mutual \
                 information with the prompt fell from {} of its limit to {}. Train on the groups \
                 that vary (`filter.method`, `filter.keep`), or pay for true claims \
                 (`reward.reasoning`).",
                percent(peak),
                percent(self.information.level().unwrap_or_default().max(0.0))
            )
        })
    }

    fn shrinking_thoughts(&self) -> Option<Alarm> {
        let now = mean(self.thought_length.last(STREAK)?);
        let peak = self.thought_length.peak().filter(|&peak| now < 0.25 * peak);
        alarm(Sign::ShrinkingThoughts, false, peak.is_some() || now < 1.0, || {
            let what = peak.map_or("thoughts are empty".into(), |peak| {
                format!("thoughts shrank from {peak:.0} characters a turn to {now:.0}")
            });
            format!(
                "The model has stopped reasoning: {what}. Outcome rewards alone do not keep \
                 reasoning alive; pay for true claims with `reward.reasoning`."
            )
        })
    }
}

fn alarm(sign: Sign, collapse: bool, shows: bool, message: impl Fn() -> String) -> Option<Alarm> {
    shows.then(|| Alarm { sign, message: message(), collapse })
}

/// Groups of one have no std, and a critic learns from them all the same.
fn has_singleton_groups(record: &StepRecord) -> bool {
    record.groups_kept == record.envs.values().map(|env| env.episodes).sum::<usize>()
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
