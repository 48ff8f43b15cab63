//! A run's best checkpoint. It follows from the log, so a run of any release has one.

use super::checkpoint::State;
use super::folder::Run;
use super::log::Past;
use crate::algorithm::mean;
use crate::settings::Config;
use crate::{Error, StepRecord};

/// How a step was validated on the environments that the run trains on. Success decides, then the
/// reward, and then the later step.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Standing {
    success: f64,
    reward: f64,
    pub step: usize,
}

impl Standing {
    /// `None` if the step was not validated.
    pub(crate) fn of(record: &StepRecord, config: &Config) -> Option<Self> {
        let results = || config.env.0.keys().filter_map(|name| record.validation.get(name));
        let reward = mean(results().filter_map(|result| result.reward)).unwrap_or_default();
        Some(Self {
            success: mean(results().map(|result| result.success))?,
            reward,
            step: record.step as usize,
        })
    }
}

impl Run {
    /// The best of the checkpoints whose steps are among `records`. A step at which the run rolled back
    /// has other weights than were validated, and a parent's steps may have been validated on other problems.
    pub(crate) fn best_among(
        &self,
        records: &[StepRecord],
        state: &State,
    ) -> Result<Option<Standing>, Error> {
        let (steps, branched) =
            (self.checkpoints.steps()?, self.marker()?.parent.map(|parent| parent.step));
        let config = self.config()?;
        let counts = |&Standing { step, .. }: &Standing| {
            steps.contains(&step) && !state.rollbacks.contains(&step) && Some(step) > branched
        };
        Ok(records
            .iter()
            .filter_map(|record| Standing::of(record, &config))
            .filter(counts)
            .reduce(|best, other| if other > best { other } else { best }))
    }

    /// The step of a checkpoint that exists: this one, or by default the best, or else the latest.
    pub(crate) fn step_or_best(&self, step: Option<usize>) -> Result<usize, Error> {
        if step.is_some() {
            return self.step(step);
        }
        let latest = self.step(None)?;
        let best = self.best_among(
            &Past::read(&self.path, latest)?.records,
            &self.checkpoints.state(latest)?,
        )?;
        Ok(best.map_or(latest, |best| best.step))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Settings, Validation};

    #[test]
    fn every_trained_environment_counts_even_if_the_step_played_none_of_it() {
        let tables = ["env.cube.weight=0.01", "validation.env.bandit.kind=bandit"];
        let config = Settings::load("sokoban-tiny", &tables).unwrap().0;
        let scored = |(name, success): (&str, f64)| {
            (name.into(), Validation { success, ..Validation::default() })
        };
        let record = StepRecord {
            envs: [("sokoban".into(), Default::default())].into(),
            validation: [("sokoban", 0.75), ("cube", 0.25), ("bandit", 1.0)].map(scored).into(),
            ..StepRecord::default()
        };
        assert_eq!(Standing::of(&record, &config).unwrap().success, 0.5);
    }
}
