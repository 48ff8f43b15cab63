//! Baselines that fail, and splits that cross tables.

use super::*;

/// Bandit, which cannot start so many instances in four.
struct Flaky(Box<dyn Task>, usize);

impl Task for Flaky {
    fn start(&self, instance: Instance, luck: Seed) -> Result<Box<dyn Env>, envs::Error> {
        match instance {
            Instance::Validation(index) if index % 4 < self.1 => {
                Err(envs::Error::new(format!("{index} is down")))
            }
            _ => self.0.start(instance, luck),
        }
    }
}

#[test]
fn a_baseline_s_failures_are_counted_and_most_stop_it() {
    let settings = tiny("validation.env.flaky.kind=rust");
    let notes = RefCell::new(String::new());
    let listener = |event: Event| {
        if let Event::Note(line) = event {
            notes.borrow_mut().push_str(line);
        }
    };
    let play = |failing, player| {
        let bandit = envs::Spec::Bandit(Default::default()).build().unwrap();
        let job = Job { listener: &listener, ..job() }.with_task("flaky", Flaky(bandit, failing));
        evaluate(&job, &settings, player)
    };
    for player in [Player::Random, Player::Optimal] {
        let result = &play(1, player).unwrap()["flaky"];
        assert_eq!((result.episodes, result.optimal), (3, Some(1.0)));
        for failing in [3, 4] {
            let Err(Error::Failed(message)) = play(failing, player) else { panic!("{failing}") };
            let count = format!("flaky, random play: at least {failing} of 4 episodes failed");
            assert!(message.starts_with(&count) && message.ends_with("0 is down"), "{message}");
        }
    }
    assert!(notes.borrow().contains("flaky: 8 random episodes are left out"));
}

#[test]
fn a_file_that_only_one_table_holds_out_gets_a_warning() {
    let cases: [(&str, &[&str]); 5] = [
        ("", &[]),
        ("env.sokoban.validation_levels=a", &[]),
        ("validation.env.larger.validation_levels=a", &["larger: `sokoban` may train"]),
        ("validation.env.larger.levels=a", &["larger: only the held-out eighth"]),
        (
            "env.sokoban.levels=a env.sokoban.validation_levels=b",
            &["larger: `sokoban` may train", "new-vocab: `sokoban` may train"],
        ),
    ];
    for (overrides, expected) in cases {
        let warnings = leaks::warnings(&load("sokoban-transfer", overrides).unwrap().0);
        assert_eq!(warnings.len(), expected.len(), "{warnings:?}");
        assert!(warnings.iter().zip(expected).all(|(it, start)| it.starts_with(start)));
    }
}
