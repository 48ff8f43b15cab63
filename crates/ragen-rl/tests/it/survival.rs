//! A run that is left alone: kills, signals, full disks and damage.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::{Desk, QUICK};

fn start(desk: &Desk, line: &str) -> Child {
    desk.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn steps_logged(desk: &Desk, run: &str) -> usize {
    let log = std::fs::read(desk.path(run).join("metrics.jsonl")).unwrap_or_default();
    log.iter().filter(|&&byte| byte == b'\n').count()
}

pub(crate) fn wait_for_step(desk: &Desk, run: &str, step: usize) {
    test_support::wait_until(&format!("step {step}"), 300, || steps_logged(desk, run) >= step);
}

#[test]
fn kills_at_any_moment_leave_the_weights_of_an_unbroken_run() {
    let desk = Desk::new();
    let line = |run| format!("{QUICK} steps=40 checkpoint.every=2 --out {run} --resume");
    let unbroken = desk.json(&line("whole"));
    for kill in 0..16 {
        let mut child = start(&desk, &line("cut"));
        wait_for_step(&desk, "cut", 2 * kill);
        // An even step is followed by a checkpoint, so these land before, in and after its writing.
        std::thread::sleep(Duration::from_micros(700 * kill as u64));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    assert_eq!(desk.json(&line("cut"))["validation"], unbroken["validation"]);
    let weights = |run| desk.read(&format!("{run}/checkpoints/step-000040/policy.safetensors"));
    assert!(weights("cut") == weights("whole"));
    assert_eq!(desk.metrics("cut"), desk.metrics("whole"));
}

#[test]
fn ctrl_c_saves_and_a_second_process_is_kept_out() {
    let (desk, line) =
        (Desk::new(), format!("{QUICK} steps=1000000 checkpoint.every=0 --out run --resume"));
    let mut child = start(&desk, &line);
    wait_for_step(&desk, "run", 2);
    let second = desk.command(&line).output().unwrap();
    test_support::signal(&child, "INT");
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(String::from_utf8_lossy(&second.stderr).contains("another process"));
    assert!(desk.path(&format!("run/checkpoints/step-{:06}", steps_logged(&desk, "run"))).exists());
}

#[test]
fn an_existing_run_is_never_overwritten_or_resumed_as_another() {
    let desk = Desk::new();
    desk.json(&format!("{QUICK} --out run"));
    let before = ["config.toml", "metrics.jsonl"].map(|file| desk.read(&format!("run/{file}")));
    assert!(desk.refusal(&format!("{QUICK} --out run"), 2).contains("--resume"));
    assert!(
        desk.refusal(&format!("{QUICK} seed=2 --out run --resume"), 2).contains("`seed` 1, not 2")
    );
    assert!(desk.refusal("train run steps=2 --resume", 2).contains("already at step 4"));
    assert!(
        before == ["config.toml", "metrics.jsonl"].map(|file| desk.read(&format!("run/{file}")))
    );
}

#[test]
fn a_damaged_or_newer_checkpoint_is_named_and_the_one_before_serves() {
    let desk = Desk::new();
    desk.json(&format!("{QUICK} checkpoint.every=2 --out run"));
    let file = "run/checkpoints/step-000004/policy.safetensors";
    let sound = desk.read(file);
    let mut damaged = sound.clone();
    damaged[sound.len() / 2] ^= 1;
    desk.write(file, damaged);
    for line in ["train run --resume", "eval run", "export run --to model"] {
        assert!(desk.refusal(line, 2).contains("step-000004/policy.safetensors: damaged"));
    }
    desk.json("export run --step 2 --to earlier");
    assert!(desk.refusal("eval run --step 3", 2).contains("choose among [2, 4]"));
    desk.write("run/checkpoints/step-000004/checkpoint.json", "{\"format\": 2}");
    assert!(desk.refusal("train run --resume", 2).contains("format 2 is from a newer ragen"));
    std::fs::remove_dir_all(desk.path("run/checkpoints/step-000004")).unwrap();
    desk.json("train run --resume --device cpu");
    assert!(desk.read(file) == sound);
}

/// A cap on the size of files makes writes fail partway, as a full disk does.
#[test]
fn a_full_disk_leaves_the_last_good_checkpoint() {
    let desk = Desk::new();
    desk.json(&format!("{QUICK} --out run"));
    let capped = "trap '' XFSZ; ulimit -f 200; exec \"$0\" train run steps=6 --resume";
    let output = Command::new("sh")
        .args(["-c", capped, env!("CARGO_BIN_EXE_ragen")])
        .current_dir(desk.path(""))
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && errors.contains("disk") && errors.contains("--resume"),
        "{errors}"
    );
    assert_eq!(std::fs::read_dir(desk.path("run/checkpoints")).unwrap().count(), 1);
    desk.json("train run steps=6 --resume");
    assert_eq!(desk.metrics("run").len(), 6);
}

#[cfg(target_os = "linux")]
#[test]
fn memory_is_flat_over_five_hundred_steps() {
    let desk = Desk::new();
    let mut child = start(
        &desk,
        &format!("{QUICK} steps=1000000 rollout.turns=2 checkpoint.every=0 --threads 1 --out run"),
    );
    let peak_kib = |step| {
        wait_for_step(&desk, "run", step);
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim().trim_end_matches(" kB").parse::<usize>().unwrap()
    };
    let (early, late) = (peak_kib(100), peak_kib(600));
    child.kill().unwrap();
    child.wait().unwrap();
    // One step's activations take about 2 MiB, so keeping even 2% of them would show.
    assert!(late < early + 16 * 1024, "{early} KiB grew to {late}");
}
