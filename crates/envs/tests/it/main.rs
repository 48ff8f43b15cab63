//! The environments as an agent meets them.

mod bandit;
mod countdown;
mod frozenlake;
mod level_files;
mod properties;
mod settings;
mod sokoban;
mod sudoku;
mod webshop;

use std::path::{Path, PathBuf};

use envs::{Env, Error, Instance, Seed, Spec, Task};

/// The instances of one side of a split, by number.
type Side = fn(u64) -> Instance;

const SIDES: [(&str, Side); 2] = [
    ("training", |index| Instance::Train(Seed::new(index))),
    ("validation", |index| Instance::Validation(index as usize)),
];

fn build(settings: &str) -> Result<Box<dyn Task>, Error> {
    toml::from_str::<Spec>(settings).unwrap().build()
}

/// The kinds that need nothing from the user.
fn kinds_with_defaults() -> impl Iterator<Item = &'static str> {
    Spec::KINDS
        .iter()
        .copied()
        .filter(|kind| !["questions", "openenv", "agent", "search"].contains(kind))
}

fn data(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(file)
}

fn with_file<T>(name: &str, text: &str, use_it: impl FnOnce(&Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    use_it(&path)
}

fn train(task: &dyn Task, seed: u64) -> Box<dyn Env> {
    task.start(Instance::Train(Seed::new(seed)), Seed::new(0)).unwrap()
}

fn validate(task: &dyn Task, index: usize) -> Box<dyn Env> {
    task.start(Instance::Validation(index), Seed::new(0)).unwrap()
}

/// Follows the solver. On success, the count of actions and the return.
fn follow_solver(env: &mut dyn Env) -> Option<(usize, f64)> {
    let (mut actions, mut reward) = (0, 0.0);
    loop {
        let step = env.step(&env.best_action()?).unwrap();
        assert!(step.effective);
        (actions, reward) = (actions + 1, reward + step.reward);
        if step.done {
            return step.success.then_some((actions, reward));
        }
    }
}

/// The share of episodes won within ten actions, over 2,000 instances played eight times each.
/// The player is told how many actions are left.
fn wins(
    task: &dyn Task,
    instance: Side,
    player: fn(&dyn Env, usize, Seed) -> Option<String>,
) -> f64 {
    let won = |episode: &u64| {
        let seed = Seed::new(*episode).named("play");
        let mut env = task.start(instance(episode % 2000), seed).unwrap();
        let step = |left| Some(env.step(&player(&*env, left, seed.at(left as u64))?).unwrap());
        (1..=10).rev().map_while(step).any(|step| step.success)
    };
    (0..16_000).filter(won).count() as f64 / 16_000.0
}

/// A Sokoban grid without its boxes and player.
fn room(env: &dyn Env) -> String {
    env.observation().replace(['X', 'P'], "_").replace(['√', 'S'], "O")
}
