//! Times a step and its phases.

use std::time::Instant;

use crate::records::StepRecord;

pub(crate) struct Clock {
    started: Instant,
    lap: Instant,
}

impl Clock {
    pub(crate) fn start() -> Self {
        let started = Instant::now();
        Self { started, lap: started }
    }

    pub(crate) fn lap(&mut self, phase: &str, record: &mut StepRecord) {
        let began = std::mem::replace(&mut self.lap, Instant::now());
        record.phases.insert(phase.into(), (self.lap - began).as_secs_f64());
    }

    /// The step's seconds.
    pub(crate) fn restart(&mut self) -> f64 {
        self.lap = Instant::now();
        (self.lap - std::mem::replace(&mut self.started, self.lap)).as_secs_f64()
    }
}
