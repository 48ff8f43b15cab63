//! What is made of each step's record: the monitor's verdict, the log and the listener's lines. Of
//! several ranks, only the first keeps a journal.

use std::fs::File;

use crate::monitor::Monitor;
use crate::run::best::Standing;
use crate::run::checkpoint::State;
use crate::run::folder::Run;
use crate::run::log::{Log, Past};
use crate::run::records::{StepRecord, TranscriptRecord};
use crate::settings::Config;
use crate::{Error, Event, Job};

pub(crate) struct Journal {
    pub log: Log,
    pub monitor: Monitor,
    /// Of the checkpoint that has validated best.
    pub best: Option<Standing>,
    _lock: File,
}

impl Journal {
    /// Takes up the run at `state`, with a `monitor` that has seen nothing yet. If the last step was
    /// validated `late`, it is judged again, and this also returns whether it shows a collapse.
    pub(crate) fn open(
        (run, lock): (&Run, File),
        mut monitor: Monitor,
        (past, state): (&mut Past, &State),
        late: bool,
    ) -> Result<(Self, bool), Error> {
        let since = state.rollbacks.last().map_or(0, |&step| step as u64);
        let mut collapsed = false;
        for record in past.records.iter_mut().filter(|record| record.step > since) {
            if late && record.step == state.step as u64 {
                collapsed = judge(&mut monitor, record);
            } else {
                monitor.observe(record);
            }
        }
        let journal = Self {
            log: Log::open(&run.path, past)?,
            monitor,
            best: run.best_among(&past.records, state)?,
            _lock: lock,
        };
        Ok((journal, collapsed))
    }

    /// Returns whether the monitor saw a collapse.
    pub(crate) fn enter(
        &mut self,
        (job, config): (&Job, &Config),
        record: &mut StepRecord,
        transcripts: &[TranscriptRecord],
    ) -> Result<bool, Error> {
        let (step, collapsed) = (record.step, judge(&mut self.monitor, record));
        self.log.append(record, transcripts)?;

        job.progress("step", step as usize, config.steps, &status(record));
        (job.listener)(Event::Step(record));
        for (name, result) in &record.validation {
            job.note(&format!("step {step}: {name} {result}"));
        }
        for warning in &record.warnings {
            job.note(&format!("warning: step {step}: {warning}"));
        }
        Ok(collapsed)
    }
}

/// Writes the monitor's warnings into the record, and returns whether one is of a collapse.
fn judge(monitor: &mut Monitor, record: &mut StepRecord) -> bool {
    let alarms = monitor.observe(record);
    record.warnings = alarms.iter().map(|alarm| alarm.message.clone()).collect();
    alarms.iter().any(|alarm| alarm.collapse)
}

fn status(record: &StepRecord) -> String {
    let phases = record.phases.iter().filter(|(_, seconds)| **seconds >= 0.05);
    let phases = phases.map(|(name, seconds)| format!(", {name} {seconds:.1} s"));
    let faults = record.faults.iter().map(|(reason, count)| format!(", {count} × {reason}"));
    let more: String = phases.chain(faults).collect();
    // A graded reward may have no successes to count.
    let success =
        (record.success > 0.0).then(|| format!("success {:.1}%, ", 100.0 * record.success));
    format!("{}reward {:.2}{more}", success.unwrap_or_default(), record.reward)
}
