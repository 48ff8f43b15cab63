//! Environments that misbehave on cue.

use super::*;

/// One choice between `Left` and `Right`, paid by a function of the episode's number and the choice.
struct Scripted {
    started: AtomicUsize,
    pay: fn(usize, bool) -> f64,
    flood_every: usize,
}

struct Choice(usize, fn(usize, bool) -> f64, bool);

impl Task for Scripted {
    fn start(&self, instance: Instance, _: Seed) -> Result<Box<dyn Env>, envs::Error> {
        let Instance::Train(_) = instance else {
            return Ok(Box::new(Choice(0, |_, _| 1.0, false)));
        };
        let number = self.started.fetch_add(1, Ordering::Relaxed) + 1;
        Ok(Box::new(Choice(number, self.pay, number.is_multiple_of(self.flood_every))))
    }
}

impl Env for Choice {
    fn instructions(&self) -> String {
        String::new()
    }

    fn observation(&self) -> String {
        "?".repeat(if self.2 { 5000 } else { 1 })
    }

    fn actions(&self) -> Option<Vec<String>> {
        Some(vec!["Left".into(), "Right".into()])
    }

    fn step(&mut self, action: &str) -> Result<Step, envs::Error> {
        let reward = self.1(self.0, action == "Left");
        Ok(Step::ended(reward, reward >= 1.0))
    }
}

fn train_scripted(
    overrides: &str,
    pay: fn(usize, bool) -> f64,
    flood_every: usize,
) -> (Result<Outcome, Error>, TempDir) {
    let job = job().with_task("script", Scripted { started: 0.into(), pay, flood_every });
    let (settings, out) =
        (tiny(&format!("env={{script={{kind='rust'}}}} {overrides}")), tempdir().unwrap());
    (train(&job, &settings, out.path(), false), out)
}

#[test]
fn a_nan_reward_or_a_flood_of_text_is_counted_and_the_step_completes() {
    let pay = |number: usize, left: bool| if number % 8 == 1 { f64::NAN } else { left.into() };
    let (outcome, out) = train_scripted("advantage.estimator=grpo", pay, 16);
    outcome.unwrap();
    for record in records(out.path()) {
        assert_eq!(
            record.faults,
            [("prompt too long".into(), 1), ("reward not finite".into(), 2)].into()
        );
        assert!(
            record.update.unwrap().gradient_norm.unwrap() > 0.0
                && record.envs["script"].episodes == 14
        );
    }
    let error = train_scripted("", |_, _| f64::NAN, usize::MAX).0.unwrap_err().to_string();
    assert!(error.contains("at least 9 of 16 episodes failed") && error.contains("NaN"), "{error}");
}

#[test]
fn a_constant_reward_gets_a_plain_warning() {
    let (_, out) = train_scripted("steps=12 advantage.estimator=grpo", |_, _| 0.2, usize::MAX);
    let warnings: Vec<_> =
        records(out.path()).into_iter().flat_map(|record| record.warnings).collect();
    assert!(
        warnings.iter().any(|warning| warning.contains("nothing to learn from")),
        "{warnings:?}"
    );
}

/// For twenty steps `Left` pays, and then nothing does.
#[test]
fn a_collapse_stops_the_run_or_returns_it_to_good_weights() {
    let pay = |number, left| f64::from(number <= 20 * 16 && left);
    let settings = |action| {
        format!(
            "steps=45 checkpoint.every=5 checkpoint.keep=99 optimiser.schedule=constant optimiser.learning_rate=1e-5 monitor.on_collapse={action}"
        )
    };
    assert_eq!(train_scripted(&settings("warn"), pay, usize::MAX).0.unwrap().collapsed_at, None);
    let step = train_scripted(&settings("stop"), pay, usize::MAX).0.unwrap().collapsed_at.unwrap();
    assert!((21..=35).contains(&step));

    // Ends at the very step of the return, so that the last checkpoint holds the restored weights.
    let (outcome, out) =
        train_scripted(&format!("{} steps={step}", settings("rollback")), pay, usize::MAX);
    assert_eq!(outcome.unwrap().collapsed_at, None);
    let restored = weights(out.path(), step);
    let good = (0..step).step_by(5).find(|&earlier| weights(out.path(), earlier) == restored);
    assert!(good.is_some_and(|good| (20..step).contains(&good)), "{good:?}");
    let (_, out) = train_scripted(&settings("rollback"), pay, usize::MAX);
    assert_eq!(records(out.path())[step].update.as_ref().unwrap().learning_rate, 5e-6);
}

#[test]
fn an_outage_keeps_the_steps_before_it() {
    let pay = |number, left: bool| if number > 2 * 16 { f64::NAN } else { left.into() };
    let (outcome, out) = train_scripted("", pay, usize::MAX);
    assert!(matches!(outcome, Err(Error::Failed(_))));
    assert_eq!(Run::open(out.path()).unwrap().checkpoints.steps().unwrap(), [2]);
}

#[test]
fn a_gradient_that_overflows_is_skipped_and_logged() {
    let pay = |number, left: bool| f64::from(left) * if number > 16 { 1e36 } else { 1.0 };
    let (outcome, out) =
        train_scripted("steps=2 checkpoint.every=1 advantage.estimator=dr_grpo", pay, usize::MAX);
    outcome.unwrap();
    let record = &records(out.path())[1];
    assert!(record.faults["gradient not finite"] == 2 && !record.warnings.is_empty());
    assert!(weights(out.path(), 1) == weights(out.path(), 2));
}
