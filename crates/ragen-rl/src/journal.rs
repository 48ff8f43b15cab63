//! What is made of each step's record: the monitor's verdict, the log and the listener's lines. Of
//! several ranks, only the first keeps a journal.

use std::fs::File;

use crate::monitor::Monitor;
use crate::records::{StepRecord, TranscriptRecord};
use crate::run::checkpoint::State;
use crate::run::folder::Run;
use crate::run::log::Log;
use crate::settings::Config;
use crate::{Error, Job, Validations};

pub(crate) struct Journal {
    pub log: Log,
    pub monitor: Monitor,
    _lock: File,
}

impl Journal {
    /// Takes up the run at `state`. Also gives that step's validation, if it had one.
    pub(crate) fn open(
        config: &Config,
        (run, lock): (&Run, File),
        state: &State,
    ) -> Result<(Self, Validations), Error> {
        let (log, mut records) = Log::open(&run.path, state.step)?;
        let mut monitor = Monitor::new(&config.monitor);
        let since = state.rollbacks.last().map_or(0, |&step| step as u64);
        for record in records.iter().filter(|record| record.step > since) {
            monitor.observe(record);
        }
        let validation = records.pop().map(|record| record.validation).unwrap_or_default();
        Ok((Self { log, monitor, _lock: lock }, validation))
    }

    /// Returns whether the monitor saw a collapse.
    pub(crate) fn enter(
        &mut self,
        (job, config): (&Job, &Config),
        mut record: StepRecord,
        transcripts: &[TranscriptRecord],
    ) -> Result<bool, Error> {
        let (step, alarms) = (record.step, self.monitor.observe(&record));
        record.warnings = alarms.iter().map(|alarm| alarm.message.clone()).collect();
        self.log.append(&record, transcripts)?;

        job.progress("step", step as usize, config.steps, &status(&record));
        for (name, result) in &record.validation {
            job.note(&format!("step {step}: {name} {result}"));
        }
        for warning in &record.warnings {
            job.note(&format!("warning: step {step}: {warning}"));
        }
        Ok(alarms.iter().any(|alarm| alarm.collapse))
    }
}

fn status(record: &StepRecord) -> String {
    let phases = record.phases.iter().filter(|(_, seconds)| **seconds >= 0.05);
    let phases = phases.map(|(name, seconds)| format!(", {name} {seconds:.1} s"));
    let faults = record.faults.iter().map(|(reason, count)| format!(", {count} × {reason}"));
    let more: String = phases.chain(faults).collect();
    format!("success {:.1}%, reward {:.2}{more}", 100.0 * record.success, record.reward)
}
