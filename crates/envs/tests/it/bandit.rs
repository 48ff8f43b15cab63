use envs::{Instance, Seed, Step};

use crate::{build, follow_solver, train, validate};

#[test]
fn the_prompt_names_the_arms_in_both_orders() {
    let task = build("kind = 'bandit'").unwrap();
    let env = validate(&*task, 0);
    assert_eq!(
        env.instructions(),
        "Pull one arm of a bandit. Each arm's name hints at its reward."
    );
    assert_eq!(env.observation(), "Choose Dragon or Phoenix.");
    assert_eq!(validate(&*task, 1).observation(), "Choose Phoenix or Dragon.");
    let same = (0..1000).filter(|&seed| train(&*task, seed).observation() == env.observation());
    assert!((450..550).contains(&same.count()));
    assert!(task.caveat(256).unwrap().contains("two instances"));
}

#[test]
fn the_risky_arm_succeeds_and_pays_by_each_member_s_luck() {
    let task = build("kind = 'bandit'\nsafe = 'Dragon'\nrisky = 'Phoenix'").unwrap();
    let total: f64 = (0..4000)
        .map(|member| task.start(Instance::Train(Seed::new(1)), Seed::new(member)).unwrap())
        .map(|mut env| follow_solver(&mut *env).unwrap().1)
        .sum();
    // The standard error is 0.007.
    assert!((total / 4000.0 - 0.25).abs() < 0.02, "{total}");

    let mut env = train(&*task, 0);
    assert_eq!(env.step("Unicorn").unwrap(), Step::running(0.0, false));
    assert_eq!(env.step("dragon").unwrap(), Step::ended(0.15, false));
    let again = env.step("Phoenix").unwrap();
    assert!(again.done && !again.success && again.reward == 0.0);
}
