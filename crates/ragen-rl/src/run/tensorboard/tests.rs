use std::io::Read;
use std::process::{Command, Stdio};

use serde_json::json;

use super::*;
use crate::run::records::{UpdateRecord, Validation};

/// From TensorBoard's own writer:
/// ```python
/// event = Event(wall_time=1.5, step=300)
/// event.summary.value.add(tag="update/entropy", simple_value=0.25)
/// RecordWriter(file).write(event.SerializeToString())
/// ```
#[test]
fn a_frame_has_the_bytes_that_tensorboard_writes() {
    let mut summary = Vec::new();
    let record = json!({"step": 300, "update": {"entropy": 0.25, "kl": null}, "warnings": ["x"]});
    add_scalars("", &record, &mut summary);
    let bytes = frame(&event(1.5, 300, &delimited(5, &summary)));
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let expected = "2500000000000000eabc36f309000000000000f83f10ac022a170a150a0e\
                    7570646174652f656e74726f7079150000803ed9c83539";
    assert_eq!(hex, expected);
}

/// Reads the events, waits for its input to end, and reads on, as a TensorBoard that is left running does.
const READER: &str = "
import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1]).Reload()
print(flush=True)
sys.stdin.read()
tags = events.Reload().Tags()['scalars']
print(json.dumps({tag: [[e.step, e.value] for e in events.Scalars(tag)] for tag in tags}))
";

#[test]
#[ignore = "needs Python with tensorboard"]
fn a_running_tensorboard_follows_a_resumed_run() {
    let record = |step: u64| StepRecord { step, success: step as f64 / 4.0, ..Default::default() };
    let mut last = record(3);
    last.update = Some(UpdateRecord { entropy: 1.5, ..UpdateRecord::default() });
    last.validation.insert("sokoban".into(), Validation { success: 0.5, ..Validation::default() });

    let folder = tempfile::tempdir().unwrap();
    open(folder.path(), &[1, 2, 3, 4].map(record)).unwrap();
    let python = std::env::var_os("STARMARK_PYTHON").expect("STARMARK_PYTHON is not set");
    let mut reader = Command::new(python);
    reader.args(["-c", READER]).arg(folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut reader = reader.spawn().unwrap();
    reader.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

    open(folder.path(), &[1, 2].map(record)).unwrap().append(&last).unwrap();
    let output = reader.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let scalars: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(scalars["success"], json!([[1, 0.25], [2, 0.5], [3, 0.75]]));
    assert_eq!(scalars["update/entropy"], json!([[3, 1.5]]));
    assert_eq!(scalars["validation/sokoban/success"], json!([[3, 0.5]]));
    assert_eq!(scalars.get("update/kl"), None);
}
