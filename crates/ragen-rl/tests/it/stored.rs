//! What users stored with earlier releases. Neither the folders nor these tests may be edited to pass.

use std::path::Path;

use serde_json::Value;

use crate::{Desk, gap};

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy(&from, &to) } else { _ = std::fs::copy(from, to).unwrap() }
    }
}

/// Two steps of a very small model, and the scores that its export gave when it was stored.
#[test]
fn a_run_of_format_1_opens_for_good() {
    let desk = Desk::new();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/format-1"), &desk.path(""));
    let stored = desk.metrics("run");

    desk.json("export run --to model");
    let then: Value = serde_json::from_slice(&desk.read("scores.json")).unwrap();
    let now = desk.json("score --model model texts.jsonl --device cpu");
    assert!(gap(&now["rows"][0], &then["rows"][0]) < 1e-4);

    let success = |result: &Value| result["validation"]["sokoban"]["success"].clone();
    assert_eq!(success(&desk.json("eval run --device cpu")), success(&stored[1]));
    desk.json("train run steps=3 --resume --device cpu");
    assert_eq!(desk.metrics("run").split_last().unwrap().1, stored);

    desk.write("run/run.json", r#"{"format": 2}"#);
    let refusal = desk.refusal("report run", 2);
    assert!(
        refusal.contains("run.json") && refusal.contains("format 2 is from a newer"),
        "{refusal}"
    );
}
