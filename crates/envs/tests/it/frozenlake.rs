use std::collections::HashSet;

use envs::{Claims, Env, Instance, Seed, Step, Task};

use crate::{SIDES, build, follow_solver, train, validate, wins};

fn lake(settings: &str) -> Box<dyn Task> {
    build(&format!("kind = 'frozenlake'\n{settings}")).unwrap()
}

/// A grid without its player.
fn ground(env: &dyn Env) -> String {
    env.observation().replace('P', "_")
}

/// With RAGEN's generator, ten random moves win 22.3% of 2,000 lakes, and optimal play 48.3% of
/// 256. The bounds are about three standard errors of the difference.
#[test]
fn random_and_optimal_play_score_as_on_ragen_s_lakes() {
    let task = lake("");
    for (side, instance) in SIDES {
        let random = wins(&*task, instance, |env, _, seed| env.random_action(seed));
        let optimal = wins(&*task, instance, |env, left, _| env.best_action_within(left));
        println!("{side}: random play {random:.4}, optimal play {optimal:.4}");
        assert!((random - 0.223).abs() < 0.02, "{side}: {random}");
        assert!((optimal - 0.483).abs() < 0.05, "{side}: {optimal}");
    }
}

#[test]
fn a_move_slips_to_either_side_by_each_member_s_luck() {
    let task = lake("ice = 1.0\nsize = 9\ngrip = 0.6");
    let at = |env: &dyn Env| env.observation().find(['P', '√']).unwrap() as i32;
    let central = (0..).find(|&seed| at(&*train(&*task, seed)) == 44).unwrap();
    let moved = |member| {
        let mut env = task.start(Instance::Train(Seed::new(central)), Seed::new(member)).unwrap();
        env.step("right").unwrap();
        at(&*env) - 44
    };
    let moves: Vec<_> = (0..4000).map(moved).collect();
    for (by, expected) in [(1, 0.6), (-10, 0.2), (10, 0.2), (-1, 0.0)] {
        let share = moves.iter().filter(|&&moved| moved == by).count() as f64 / 4000.0;
        assert!((share - expected).abs() < 0.025, "{by}: {share}");
    }
    assert!(train(&*task, 0).instructions().contains("60% of moves"));
}

#[test]
fn firm_ice_is_crossed_by_a_shortest_way() {
    let task = lake("grip = 1.0\nice = 1.0");
    for seed in 0..100 {
        let mut env = train(&*task, seed);
        let [from, to] = ['P', 'G'].map(|symbol| env.observation().find(symbol).unwrap());
        let distance = (from / 5).abs_diff(to / 5) + (from % 5).abs_diff(to % 5);
        assert_eq!(env.best_action_within(distance - 1), None);
        assert_eq!(follow_solver(&mut *env), Some((distance, 1.0)));
    }
    let task = lake("grip = 1.0\nice = 0.6\nsize = 8");
    assert!((0..100).all(|seed| follow_solver(&mut *train(&*task, seed)).is_some()));
}

#[test]
fn edges_block_holes_end_it_and_thoughts_are_checked() {
    let task = lake("size = 2\nice = 0.5\ngrip = 1.0\ncoordinates = true");
    let starts = (0..500).flat_map(|i| [train(&*task, i), validate(&*task, i as usize)]);
    let mut env = starts.into_iter().find(|env| env.observation().ends_with("PO\n_G")).unwrap();
    assert_eq!(env.observation(), "Player: (0, 0)\nGoal: (1, 1)\nHoles: (0, 1)\nPO\n_G");
    let cases = [
        ("There is a hole to my right. Down is free. The goal is below me.", (3, 0)),
        ("Moving right falls into a hole. I can't move up. A hole is at (0, 1).", (3, 0)),
        ("Right is free. There is a hole below me. The goal is at (1, 0).", (0, 3)),
        ("There is no box above me. The box is not left of the goal.", (0, 0)),
        (&env.describe().unwrap(), (5, 0)),
    ];
    for (thought, (right, wrong)) in cases {
        assert_eq!(env.check(thought), Some(Claims::new(right, wrong)), "{thought}");
    }
    assert_eq!(env.step("Up").unwrap(), Step::running(0.0, false));
    assert_eq!(env.step("Right").unwrap(), Step::ended(0.0, false));
    assert!(env.observation().ends_with("_X\n_G") && !env.step("Down").unwrap().success);
}

#[test]
fn validation_lakes_never_train_unless_that_is_said() {
    let task = lake("");
    let held: HashSet<_> = (0..2000).map(|index| ground(&*validate(&*task, index))).collect();
    assert!((0..10_000).all(|seed| !held.contains(&ground(&*train(&*task, seed)))));
    assert_eq!(task.caveat(2000), None);
    assert!(lake("size = 2\nice = 1.0").caveat(256).is_some());
}
