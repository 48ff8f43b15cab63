//! A run shared among the ranks of an MPI job.

use std::process::{Command, Stdio};

use crate::survival::wait_for_step;
use crate::{Desk, QUICK, parsed};

/// Adam's first steps divide by a gradient's size, so they magnify the rounding of one near zero.
/// A rank's part left out moves the weights by about as much as training does.
const ROUNDING: f32 = 0.01;

fn on_ranks(desk: &Desk, count: usize, line: &str) -> Command {
    let (mut job, one) = (Command::new("mpirun"), desk.command(line));
    job.args(test_support::mpirun_flags(count)).arg(one.get_program()).args(one.get_args());
    job.args(["--json", "--threads", "1"]).current_dir(desk.path(""));
    job
}

/// All the numbers of a safetensors file of f32.
fn weights(desk: &Desk, run: &str, step: usize) -> Vec<f32> {
    let file = desk.read(&format!("{run}/checkpoints/step-{step:06}/policy.safetensors"));
    let (header, rest) = file.split_first_chunk().unwrap();
    let numbers = rest[u64::from_le_bytes(*header) as usize..].as_chunks().0;
    numbers.iter().copied().map(f32::from_le_bytes).collect()
}

/// Checks that `run` played the episodes of the run `one`, and ended with its weights: their
/// distance is small beside that of its last two steps.
#[track_caller]
fn assert_same(desk: &Desk, run: &str, step: usize) {
    let played = |run| {
        let fields = ["success", "reward", "groups_kept", "envs", "validation"];
        Vec::from_iter(desk.metrics(run).iter().map(|it| fields.map(|field| it[field].clone())))
    };
    assert_eq!(played(run), played("one"));
    let last = weights(desk, "one", step);
    let from_last =
        |other: Vec<f32>| last.iter().zip(other).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt();
    let apart = from_last(weights(desk, run, step)) / from_last(weights(desk, "one", step - 2));
    println!("{run}: {apart:e} of the last two steps apart");
    // In bf16, each rank's gradient is rounded to 8 bits before the sum.
    let is_bf16 = String::from_utf8_lossy(&desk.read("one/config.toml")).contains("\"bf16\"");
    assert!(apart < if is_bf16 { 10.0 * ROUNDING } else { ROUNDING }, "{apart}");
}

#[test]
#[ignore = "needs Open MPI"]
fn several_ranks_learn_what_one_does() {
    for (count, settings) in [
        (2, ""),
        (
            2,
            "advantage.critic=separate kl.coefficient=0.1 warm_start.steps=2 warm_start.episodes=8",
        ),
        (2, "memory.precision=bf16 loss.objective=gspo"),
        // The filter keeps one group of two episodes, so a rank has nothing to train on.
        (3, "advantage.estimator=grpo filter.method=std advantage.normalise_over=batch"),
    ] {
        let desk = Desk::new();
        let line = |run| format!("{QUICK} checkpoint.every=2 {settings} --out {run}");
        let shared = parsed(&on_ranks(&desk, count, &line("many")).output().unwrap());
        assert_eq!(shared["validation"], desk.json(&line("one"))["validation"]);
        assert_same(&desk, "many", 4);
    }
}

#[cfg(feature = "cuda")]
mod stand_in {
    use super::*;
    use crate::devices::SMALL;

    #[test]
    #[ignore = "needs Open MPI and tests/cuda-stand-in/run"]
    fn ranks_on_gpus_sum_through_nccl_or_else_through_the_host() {
        let desk = Desk::new();
        let line = |run| {
            format!(
                "{SMALL} steps=4 checkpoint.every=2 memory.precision=f32 --device cuda --out {run}"
            )
        };
        desk.json(&line("one"));
        for (run, fault) in [("nccl", ""), ("host", "sum")] {
            let mut job = on_ranks(&desk, 2, &line(run));
            let log = format!("{run}.log");
            let output =
                job.env("STAND_IN_LOG", &log).env("STAND_IN_FAULT", fault).output().unwrap();
            parsed(&output);
            assert_same(&desk, run, 4);
            // Each rank makes a trial sum first.
            let sums = String::from_utf8(desk.read(&log)).unwrap().matches("ncclAllReduce").count();
            let refused = String::from_utf8_lossy(&output.stderr).contains("not using NCCL");
            assert_eq!((sums > 2, refused), (run == "nccl", run == "host"));
        }
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_that_dies_ends_the_job_and_it_resumes_on_another_number() {
    let desk = Desk::new();
    let line = |run, steps| {
        format!(
            "{QUICK} optimiser.schedule=constant checkpoint.every=2 steps={steps} --out {run} --resume"
        )
    };
    for (signal, run) in [("KILL", "killed"), ("TERM", "asked")] {
        let mut job = on_ranks(&desk, 2, &line(run, 1_000_000));
        let job = job.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        wait_for_step(&desk, run, 3);
        let last_rank = format!("pkill -{signal} --newest --parent {}", job.id());
        assert!(Command::new("sh").args(["-c", &last_rank]).status().unwrap().success());
        let output = job.wait_with_output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{errors}");
        let reached = desk.metrics(run).len();
        if signal == "TERM" {
            assert_eq!(errors.matches("error: interrupted").count(), 1, "{errors}");
            assert!(desk.path(&format!("{run}/checkpoints/step-{reached:06}")).exists());
        }

        let steps = reached.next_multiple_of(2) + 4;
        parsed(&on_ranks(&desk, 3, &line(run, steps)).output().unwrap());
        _ = std::fs::remove_dir_all(desk.path("one"));
        desk.json(&line("one", steps));
        assert_same(&desk, run, steps);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn bad_input_is_reported_once_with_its_exit_code() {
    let desk = Desk::new();
    desk.write("full/notes.txt", "mine");
    for (more, cause) in [("rollout.grups=2", "unknown key"), ("--out full", "not empty")] {
        let output = on_ranks(&desk, 2, &format!("{QUICK} {more}")).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), errors.matches(cause).count()), (Some(2), 1), "{errors}");
    }
}
