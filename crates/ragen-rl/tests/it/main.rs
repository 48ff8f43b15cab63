//! The `ragen` program, as a user meets it.

#[cfg(target_os = "linux")]
mod agents;
mod branches;
mod commands;
mod devices;
mod evaluation;
mod learning;
#[cfg(target_os = "linux")]
mod limits;
mod own_tasks;
mod presets;
#[cfg(unix)]
mod questions;
#[cfg(feature = "mpi")]
mod ranks;
mod research;
#[cfg(feature = "cuda")]
mod stand_in;
mod stored;
#[cfg(unix)]
mod survival;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A few small steps of `sokoban-tiny`.
const QUICK: &str =
    "train sokoban-tiny steps=4 rollout.groups=4 validation.episodes=8 --device cpu";
const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../lm/tests/fixtures");

/// A working folder in which to run the program.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ragen"));
        let placed = |word: &str| word.replace("FIXTURES", FIXTURES).replace("EXAMPLES", EXAMPLES);
        let words = line.split_whitespace().map(placed);
        command.args(words).current_dir(self.0.path());
        command
    }

    /// The one JSON object on standard output.
    #[track_caller]
    fn json(&self, line: &str) -> Value {
        parsed(&self.command(line).arg("--json").output().unwrap())
    }

    /// Standard error, after an exit with `code` and nothing on standard output.
    #[track_caller]
    fn refusal(&self, line: &str, code: i32) -> String {
        let output = self.command(line).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(output.status.code() == Some(code) && output.stdout.is_empty(), "{line}: {errors}");
        errors
    }

    /// The same, with standard error.
    #[track_caller]
    fn noted(&self, line: &str) -> (Value, String) {
        let output = self.command(line).arg("--json").output().unwrap();
        (parsed(&output), String::from_utf8(output.stderr).unwrap())
    }

    /// The result of `ragen play` with these replies, and what it showed.
    fn play(&self, line: &str, replies: &str) -> (Value, String) {
        self.write("replies", replies);
        let input = std::fs::File::open(self.path("replies")).unwrap();
        let output = self.command(&format!("play {line} --json")).stdin(input).output().unwrap();
        (parsed(&output), String::from_utf8(output.stderr).unwrap())
    }

    fn lines(&self, name: &str) -> Vec<Value> {
        serde_json::Deserializer::from_slice(&self.read(name))
            .into_iter()
            .map(Result::unwrap)
            .collect()
    }

    /// A copy of a small random model.
    fn model(&self, fixture: &str, name: &str) {
        for file in Path::new(FIXTURES).join(fixture).read_dir().unwrap().map(Result::unwrap) {
            self.write(
                &format!("{name}/{}", file.file_name().display()),
                std::fs::read(file.path()).unwrap(),
            );
        }
    }

    /// `run.toml`, in which a model from scratch says whether each of `rows` numbers is odd.
    fn parity(&self, rows: usize) {
        let row = |n: usize| format!("{n}?,{}\n", ["even", "odd"][n % 2]);
        self.write(
            "rows.csv",
            format!("prompt,answer\n{}", (0..rows).map(row).collect::<String>()),
        );
        let task = "[env.mine]\ndata = 'rows.csv'\nactions = ['odd', 'even']";
        self.write("run.toml", format!("model = 'scratch'\nsteps = 4\n{task}\n"));
    }

    /// A run's metrics without their timings.
    fn metrics(&self, run: &str) -> Vec<Value> {
        let untimed = |line| {
            let mut record: Value = serde_json::from_str(line).unwrap();
            assert!(record["seconds"].take().is_f64() && record["phases"].take().is_object());
            record
        };
        std::fs::read_to_string(self.path(run).join("metrics.jsonl"))
            .unwrap()
            .lines()
            .map(untimed)
            .collect()
    }

    /// Runs `peer.py`, which asks transformers and peft.
    fn peer(&self, arguments: &[&str]) -> Value {
        let python = std::env::var("STARMARK_PYTHON")
            .expect("set STARMARK_PYTHON to a Python with the peers");
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/peer.py");
        let arguments = arguments.iter().map(|word| word.replace("FIXTURES", FIXTURES));
        parsed(
            &Command::new(python)
                .arg(script)
                .args(arguments)
                .current_dir(self.0.path())
                .output()
                .unwrap(),
        )
    }
}

#[track_caller]
fn parsed(output: &Output) -> Value {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The largest difference in log-probability between two rows of scores with the same tokens.
#[track_caller]
fn gap(ours: &Value, theirs: &Value) -> f64 {
    assert_eq!(ours["tokens"], theirs["tokens"]);
    let [ours, theirs] = [ours, theirs]
        .map(|row| serde_json::from_value::<Vec<f64>>(row["logprobs"].clone()).unwrap());
    assert_eq!(ours.len(), theirs.len());
    ours.iter().zip(theirs).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap()
}
