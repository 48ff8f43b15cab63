//! Runs that are stopped and taken up again.

use std::time::Duration;

use super::*;

fn untimed(run: &Path) -> Vec<StepRecord> {
    let untimed =
        |record| StepRecord { seconds: 0.0, phases: [].into(), validation: [].into(), ..record };
    records(run).into_iter().map(untimed).collect()
}

#[test]
fn a_resumed_run_equals_an_unbroken_one_whatever_it_carries() {
    for overrides in [
        "",
        "rollout.overlap=true",
        "advantage.critic=separate advantage.estimator=bi_level_gae kl.coefficient=0.1 kl.target=1e-9",
        "advantage.estimator=gigpo kl.coefficient=0.1 kl.place=loss warm_start.steps=2 warm_start.episodes=8",
        "FIXTURE lora.rank=2 rollout.reuse=3 checkpoint.every=3 memory.recompute=true rollout.turns=2",
    ] {
        let settings =
            |steps| tiny(&format!("optimiser.schedule=constant {overrides} steps={steps}"));
        let (unbroken, broken) = (trained(&settings(6)), trained(&settings(3)));
        train(&job(), &settings(6), broken.path(), true).unwrap();
        assert!(weights(broken.path(), 6) == weights(unbroken.path(), 6), "{overrides}");
        assert!(weights(broken.path(), 6) != weights(broken.path(), 3));
        assert_eq!(untimed(broken.path()), untimed(unbroken.path()));
    }
}

/// Two boxes are beyond a new model, so five validations in a row fail.
const HOPELESS: &str = "steps=8 env.sokoban.boxes=2 rollout.turns=1 validation.every=1";

#[test]
fn an_interrupt_does_not_change_where_a_run_returns_to() {
    let settings = tiny(&format!("{HOPELESS} monitor.on_collapse=rollback"));
    let (unbroken, broken, stop) = (trained(&settings), tempdir().unwrap(), AtomicBool::new(false));
    assert!(records(unbroken.path())[4].warnings.concat().contains("No success"));
    let listener = |event: Event| {
        _ = stop.fetch_or(matches!(event, Event::Progress { done: 2, .. }), Ordering::Relaxed)
    };
    train(&Job { listener: &listener, stop: &stop, ..job() }, &settings, broken.path(), false)
        .unwrap_err();
    train(&job(), &settings, broken.path(), true).unwrap();
    assert!(weights(broken.path(), 8) == weights(unbroken.path(), 8));
}

#[test]
fn a_collapse_in_a_validation_that_is_made_up_on_resuming_is_acted_on() {
    let out = trained(&tiny(&HOPELESS.replace("steps=8", "steps=5")));
    let mut cut = records(out.path());
    (cut[4].validation, cut[4].warnings) = Default::default();
    crate::run::log::write(&out.path().join("metrics.jsonl"), &cut).unwrap();
    let settings = tiny(&format!("{HOPELESS} monitor.on_collapse=stop"));
    assert_eq!(train(&job(), &settings, out.path(), true).unwrap().collapsed_at, Some(5));
    assert!(records(out.path())[4].warnings.concat().contains("No success"));
}

#[test]
fn a_stopped_run_stays_stopped_until_it_is_told_otherwise() {
    let out = tempdir().unwrap();
    let resume = |answer| {
        let settings = tiny(&format!(
            "{HOPELESS} checkpoint.every=1 checkpoint.keep=1 monitor.on_collapse={answer}"
        ));
        train(&job(), &settings, out.path(), true).unwrap().collapsed_at
    };
    assert_eq!([resume("stop"), resume("stop"), resume("rollback")], [Some(5), Some(5), None]);
    assert_eq!(records(out.path()).len(), 8);
}

#[test]
fn a_folder_that_another_run_took_meanwhile_is_refused() {
    let out = tempdir().unwrap();
    let listener = |_: Event| _ = train(&job(), &tiny("seed=2"), out.path(), false);
    let error =
        train(&Job { listener: &listener, ..job() }, &tiny(""), out.path(), false).unwrap_err();
    assert!(error.to_string().contains("another process"), "{error}");
    assert_eq!(Settings::load(out.path().to_str().unwrap(), &[""; 0]).unwrap().0.seed, 2);
}

#[test]
fn a_stop_request_saves_the_step_that_was_reached() {
    let (stop, out, notes) = (AtomicBool::new(false), tempdir().unwrap(), RefCell::new(Vec::new()));
    let listener = |event: Event| match event {
        Event::Progress { done, .. } => stop.store(done == 2, Ordering::Relaxed),
        Event::Note(note) => notes.borrow_mut().push(note.to_owned()),
        _ => (),
    };
    let job = Job { listener: &listener, stop: &stop, ..job() };
    assert!(matches!(train(&job, &tiny(""), out.path(), false), Err(Error::Interrupted)));
    assert_eq!(Run::open(out.path()).unwrap().checkpoints.steps().unwrap(), [2]);
    assert!(notes.borrow()[1].starts_with("step 0: sokoban"));
}

#[test]
fn a_stop_within_a_rollout_an_update_or_a_validation_loses_nothing() {
    let settings = tiny("validation.every=2 optimiser.minibatch=16 kl.coefficient=0.1");
    let unbroken = trained(&settings);
    for (phase, saved) in [("rollout", 1), ("advantages", 1), ("update", 1), ("validation", 2)] {
        let (stop, out, done) = (AtomicBool::new(false), tempdir().unwrap(), AtomicUsize::new(0));
        let listener = |event: Event| match event {
            Event::Progress { done: steps, .. } => done.store(steps, Ordering::Relaxed),
            Event::Activity { phase: now, .. } if now.starts_with(phase) => {
                stop.store(done.load(Ordering::Relaxed) > 0, Ordering::Relaxed);
            }
            _ => (),
        };
        let stopped =
            Job { listener: &listener, stop: &stop, activity_every: Duration::ZERO, ..job() };
        assert!(matches!(train(&stopped, &settings, out.path(), false), Err(Error::Interrupted)));
        assert_eq!(Run::open(out.path()).unwrap().checkpoints.steps().unwrap(), [saved], "{phase}");
        train(&job(), &settings, out.path(), true).unwrap();
        assert!(weights(out.path(), 3) == weights(unbroken.path(), 3), "{phase}");
        assert_eq!(records(out.path())[1].validation, records(unbroken.path())[1].validation);
    }
}

#[test]
fn the_report_is_not_rewritten_at_every_checkpoint_of_a_quick_run() {
    let (out, versions) = (tempdir().unwrap(), RefCell::new(std::collections::HashSet::new()));
    let report = || std::fs::read_to_string(out.path().join("report.html")).unwrap_or_default();
    let listener = |event: Event| {
        if let Event::Progress { .. } = event {
            versions.borrow_mut().insert(report());
        }
    };
    let settings = tiny("steps=400 rollout.turns=1 checkpoint.every=1 validation.every=0");
    train(&Job { listener: &listener, ..job() }, &settings, out.path(), false).unwrap();
    assert!(versions.borrow().len() < 200);
    assert_eq!(report(), crate::report(&[out.path()]).unwrap());
}

#[test]
fn the_best_checkpoint_is_kept_through_a_resume_and_is_the_one_exported() {
    // At this rate the policy wanders.
    let settings = |steps| {
        tiny(&format!(
            "steps={steps} validation.every=1 validation.episodes=64 checkpoint.every=0 checkpoint.keep=1 optimiser.warmup=0 optimiser.schedule=constant optimiser.learning_rate=0.03"
        ))
    };
    let out = trained(&settings(8));
    train(&job(), &settings(16), out.path(), true).unwrap();
    let score = |record: &StepRecord| {
        (record.validation["sokoban"].success, record.validation["sokoban"].reward)
    };
    let best = records(out.path())
        .into_iter()
        .max_by(|a, b| score(a).partial_cmp(&score(b)).unwrap())
        .unwrap()
        .step as usize;
    assert!(best < 16, "the last step was the best, so this shows nothing");
    assert!(Run::at(out.path()).checkpoints.steps().unwrap().contains(&best));

    let [default, at_best, last] = [None, Some(best), Some(16)].map(|step| {
        let to = tempdir().unwrap();
        export(&job(), out.path(), step, to.path()).unwrap();
        std::fs::read(to.path().join("model.safetensors")).unwrap()
    });
    assert!(default == at_best && default != last);
}
