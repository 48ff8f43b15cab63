//! Watches a run for the Echo Trap (RAGEN, arXiv 2504.20073) and for template collapse (RAGEN-2,
//! arXiv 2604.06268). `docs/concepts/collapse.md` gives each sign's rule.

#[cfg(test)]
mod benchmark;
mod decline;
mod information;
mod signs;
#[cfg(test)]
mod tests;
mod trace;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::{Deserialize, Deserializer, Serialize};

pub(crate) use self::decline::first_collapse;
pub(crate) use self::information::information;
use self::signs::History;
use crate::run::records::StepRecord;

const WINDOWS: RangeInclusive<usize> = 5..=1000;
/// An in-group std this small is rounding.
pub(crate) const NO_SPREAD: f64 = 1e-9;

/// When a run counts as collapsed, and what happens then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub(crate) struct MonitorSettings {
    /// What to do about a collapse. Lesser signs only give a warning.
    pub on_collapse: OnCollapse,
    /// The steps over which a sign is judged: 5 to 1,000.
    #[serde(deserialize_with = "window")]
    pub window: usize,
    /// It is a collapse if the standard deviation of returns within groups stays under this share of its peak for a whole window.
    #[serde(deserialize_with = "share")]
    pub std_floor: f64,
    /// A gradient norm this many times its usual level is a spike.
    #[serde(deserialize_with = "factor")]
    pub gradient_spike: f64,
}

impl Default for MonitorSettings {
    fn default() -> Self {
        Self { on_collapse: OnCollapse::Warn, window: 10, std_floor: 0.1, gradient_spike: 10.0 }
    }
}

/// What the trainer does when a run has collapsed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub(crate) enum OnCollapse {
    /// Warn and continue.
    #[default]
    Warn,
    /// End the run.
    Stop,
    /// Return to the last checkpoint that showed no sign, and halve the learning rates.
    Rollback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sign {
    ConstantReward,
    StdDrop,
    ValidationDrop,
    RewardDrop,
    GradientSpike,
    NonFiniteGradient,
    NothingKept,
    NoValidationSuccess,
    TemplateCollapse,
    ShrinkingThoughts,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Alarm {
    pub sign: Sign,
    /// What was seen and which setting to change. It does not name the step.
    pub message: String,
    /// Whether stopping is justified.
    pub collapse: bool,
}

/// What the settings and the task give reason to expect.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expected {
    pub thoughts: bool,
    /// Without a solver that succeeds, the reward may be a grade, and all that there is to judge by.
    pub successes: bool,
}

/// A pure function of the records seen, so replaying them restores it.
#[derive(Clone, Debug)]
pub(crate) struct Monitor {
    window: usize,
    history: History,
    active: BTreeMap<Sign, Onset>,
}

#[derive(Clone, Copy, Debug)]
struct Onset {
    collapse: bool,
    steps_since_seen: usize,
}

impl Monitor {
    pub(crate) fn new(settings: &MonitorSettings, expected: Expected) -> Self {
        let window = settings.window.clamp(*WINDOWS.start(), *WINDOWS.end());
        let history = History::new(MonitorSettings { window, ..*settings }, expected);
        Self { window, history, active: BTreeMap::new() }
    }

    /// The signs that began at this step, or that worsened into a collapse. A sign ends after a
    /// whole window without it, so one that flickers is reported once.
    pub(crate) fn observe(&mut self, record: &StepRecord) -> Vec<Alarm> {
        self.active.values_mut().for_each(|onset| onset.steps_since_seen += 1);
        let mut alarms = self.history.observe(record);
        alarms.retain(|alarm| {
            let known = self.active.get(&alarm.sign).map(|onset| onset.collapse);
            let collapse = alarm.collapse || known == Some(true);
            self.active.insert(alarm.sign, Onset { collapse, steps_since_seen: 0 });
            known != Some(collapse)
        });
        self.active.retain(|_, onset| onset.steps_since_seen < self.window);
        alarms
    }

    /// Whether no sign is active.
    pub(crate) fn healthy(&self) -> bool {
        self.active.is_empty()
    }
}

fn window<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    within(deserializer, WINDOWS)
}

fn share<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    within(deserializer, 0.0..=1.0)
}

fn factor<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    within(deserializer, 2.0..=1e6)
}

fn within<'de, D, T>(deserializer: D, range: RangeInclusive<T>) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + PartialOrd + Display,
{
    let value = T::deserialize(deserializer)?;
    if range.contains(&value) {
        return Ok(value);
    }
    let (least, most) = range.into_inner();
    Err(serde::de::Error::custom(format!("{value} is not from {least} to {most}")))
}
