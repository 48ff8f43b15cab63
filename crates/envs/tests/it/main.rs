//! The environments as an agent meets them.

mod bandit;
mod level_files;
mod settings;
mod sokoban;

use envs::{Env, Error, Instance, Seed, Spec, Task};

fn build(settings: &str) -> Result<Box<dyn Task>, Error> {
    toml::from_str::<Spec>(settings).unwrap().build()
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

/// A Sokoban grid without its boxes and player.
fn room(env: &dyn Env) -> String {
    env.observation().replace(['X', 'P'], "_").replace(['√', 'S'], "O")
}
