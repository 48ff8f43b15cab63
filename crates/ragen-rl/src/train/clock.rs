//! Times a step and its phases.

use std::collections::BTreeMap;
use std::time::Instant;

pub(crate) struct Clock {
    started: Instant,
    lap: Instant,
    phases: BTreeMap<String, f64>,
}

impl Clock {
    pub(crate) fn start() -> Self {
        let started = Instant::now();
        Self { started, lap: started, phases: BTreeMap::new() }
    }

    pub(crate) fn lap(&mut self, phase: &str) {
        let began = std::mem::replace(&mut self.lap, Instant::now());
        self.phases.insert(phase.into(), (self.lap - began).as_secs_f64());
    }

    /// The step's seconds, and those of each phase.
    pub(crate) fn restart(&mut self) -> (f64, BTreeMap<String, f64>) {
        let Self { started, phases, .. } = std::mem::replace(self, Self::start());
        ((self.started - started).as_secs_f64(), phases)
    }
}
