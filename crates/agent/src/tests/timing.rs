//! Environments that take their time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use super::*;

/// Calls a function of the instance's number in each turn.
#[derive(Clone)]
struct Slow(Arc<dyn Fn(usize) + Send + Sync>, usize);

impl Task for Slow {
    fn start(&self, instance: Instance, _: Seed) -> Result<Box<dyn Env>, envs::Error> {
        let Instance::Validation(index) = instance else { unreachable!() };
        Ok(Box::new(Self(Arc::clone(&self.0), index)))
    }

    fn concurrency(&self) -> Option<usize> {
        Some(usize::MAX)
    }
}

impl Env for Slow {
    fn instructions(&self) -> String {
        "Wait.".into()
    }

    fn observation(&self) -> String {
        format!("room {} ", self.1 % 5).repeat(8)
    }

    fn hear(&mut self, _: &str) {
        self.0(self.1);
    }

    fn step(&mut self, _: &str) -> Result<Step, envs::Error> {
        Ok(Step::running(0.0, true))
    }
}

fn played(
    model: &Model,
    batch: usize,
    wait: impl Fn(usize) + Send + Sync + 'static,
) -> Vec<Episode> {
    let (task, mut rules) = (Slow(Arc::new(wait), 0), Rules { turns: 3, ..Rules::default() });
    (rules.prompt.reply, rules.prompt.style, rules.prompt.reply_tokens) =
        (Form::Text, Style::Plain, 9);
    let starts = Vec::from_iter(
        (0..24).map(|i| Start::new(&task, Instance::Validation(i), Seed::new(i as u64))),
    );
    play_batched(
        &Policy::model(model, Passes::default()),
        &rules,
        &starts,
        &Batching { batch, ..Batching::default() },
    )
    .unwrap()
}

#[test]
fn neither_delays_nor_the_size_of_the_batch_change_a_bit() {
    let model = model("qwen2");
    let prompt = played(&model, 24, |_| ());
    for (batch, stride) in [(24, 7), (5, 3), (1, 0)] {
        assert!(
            played(&model, batch, move |index| thread::sleep(Duration::from_millis(
                (index * stride % 11) as u64
            ))) == prompt
        );
    }
}

#[test]
fn a_slow_episode_holds_up_no_other() {
    let (steps, deadline) = (AtomicUsize::new(0), Instant::now() + Duration::from_secs(60));
    let episodes = played(&model("qwen2"), 4, move |index| {
        while index == 0 && steps.load(SeqCst) < 23 * 3 {
            assert!(Instant::now() < deadline, "the others are waiting");
            thread::sleep(Duration::from_millis(1));
        }
        steps.fetch_add(1, SeqCst);
    });
    assert!(episodes.iter().all(|episode| episode.turns.len() == 3));
}

#[test]
#[should_panic(expected = "broken")]
fn a_panic_in_an_environment_reaches_the_caller() {
    played(&model("qwen2"), 4, |index| assert!(index != 9, "broken"));
}
