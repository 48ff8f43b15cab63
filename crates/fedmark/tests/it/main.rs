//! The program as its users meet it.

mod bazaar;
mod bench;
mod documents;
mod grading;
#[cfg(target_os = "linux")]
mod kills;
mod layers;
mod library;
#[cfg(target_os = "linux")]
mod limits;
mod logs;
#[cfg(unix)]
mod long_jobs;
mod matching;
mod mending;
mod oracle;
mod pipeline;
mod privacy;
mod public_data;
#[cfg(feature = "mpi")]
mod ranks;
mod rounds;
mod rows;
mod royalties;
mod run;
mod screening;
mod sellers;
mod service;
mod value;
mod verify;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

#[test]
fn every_command_has_an_example_and_is_completed() {
    test_support::assert_helpful(env!("CARGO_BIN_EXE_fedmark"), "fedmark");
}

/// An empty working folder in which to run `fedmark`.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        files::write_atomic(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} lacks {old}");
        self.write(name, text.replace(old, new));
    }

    /// Replaces the folder `to` with a copy of `from`.
    fn copy(&self, from: &str, to: &str) {
        let _ = fs::remove_dir_all(self.path(to));
        fs::create_dir(self.path(to)).unwrap();
        for file in fs::read_dir(self.path(from)).unwrap().map(Result::unwrap) {
            let [from, to] =
                [from, to].map(|folder| format!("{folder}/{}", file.file_name().display()));
            if file.path().is_dir() {
                self.copy(&from, &to);
            } else {
                fs::copy(self.path(&from), self.path(&to)).unwrap();
            }
        }
    }

    /// Its requests go to no proxy.
    fn launch(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("NO_PROXY", "127.0.0.1");
        command
    }

    /// `line` is split at spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = self.launch(env!("CARGO_BIN_EXE_fedmark"));
        command.args(line.split(' ').filter(|word| !word.is_empty()));
        command
    }

    /// The one JSON object that a successful run prints.
    fn json(&self, line: &str) -> Value {
        let output = self.command(line).arg("--json").output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Checks that a run exits with `code`, prints no result, and says `cause`.
    fn fails(&self, line: &str, code: i32, cause: &str) {
        let output = self.command(line).arg("--json").output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(code), "{line}: {message}");
        assert!(output.stdout.is_empty() && message.contains(cause), "{line}: {message}");
    }

    /// What a successful run says on standard error.
    fn notes(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        let notes = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{line}: {notes}");
        notes
    }

    /// The kinds of fault for which `verify` exits with 1.
    fn faults(&self, arguments: &str) -> Vec<Value> {
        let output = self.command(&format!("verify {arguments} --json")).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{arguments}: {message}");
        println!("{message}");
        column(&serde_json::from_slice::<Value>(&output.stdout).unwrap()["faults"], "kind")
    }
}

fn client<'a>(result: &'a Value, id: &str) -> &'a Value {
    result["clients"].as_array().unwrap().iter().find(|client| client["id"] == id).unwrap()
}

/// The field `name` of each item of `list`.
fn column(list: &Value, name: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

fn values(list: &Value) -> Vec<f64> {
    column(list, "value").iter().map(|value| value.as_f64().unwrap()).collect()
}

fn cents(money: &Value) -> i64 {
    let (whole, cents) = money.as_str().unwrap().split_once('.').unwrap();
    assert_eq!(cents.len(), 2);
    format!("{whole}{cents}").parse().unwrap()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(close && found.len() == expected.len(), "{found:?} is not {expected:?}");
}

/// What every settlement promises.
fn assert_sound(result: &Value) {
    let sum: f64 = values(&result["clients"]).iter().sum();
    assert_close(&[sum], &[result["quality"]["all"].as_f64().unwrap()], 1e-9);
    let payments: Vec<i64> = column(&result["clients"], "payment").iter().map(cents).collect();
    assert_eq!(payments.iter().sum::<i64>(), cents(&result["paid"]));
    assert!(cents(&result["paid"]) <= cents(&result["budget"]));
    let paid: Vec<bool> = payments.iter().map(|&payment| payment > 0).collect();
    assert_eq!(column(&result["clients"], "selected"), paid);
}
