use std::collections::HashSet;

use envs::{Env, Seed};
use rand::seq::IndexedRandom;

use crate::{build, follow_solver, room, train, validate};

fn wins_at_random(mut env: Box<dyn Env>, seed: u64) -> bool {
    let (actions, mut stream) = (env.actions().unwrap(), Seed::new(seed).named("play").stream());
    (0..10).any(|_| env.step(actions.choose(&mut stream).unwrap()).unwrap().success)
}

/// RAGEN's generator, over 2,000 seeds: the shortest solution has 4.2 moves on average, 31% have
/// at most 2 and 99.3% at most 10; ten random moves solve 17.0%. The bounds are three standard
/// errors of the difference.
#[test]
fn generated_levels_are_as_hard_as_ragen_s() {
    const LEVELS: u64 = 8000;
    let task = build("kind = 'sokoban'").unwrap();
    let mut lengths = Vec::new();
    for seed in 0..LEVELS {
        let (moves, reward) = follow_solver(&mut *train(&*task, seed)).unwrap();
        assert!((reward - (11.0 - 0.1 * moves as f64)).abs() < 1e-9);
        lengths.push(moves);
    }
    let share = |count: usize| count as f64 / LEVELS as f64;
    let within = |most| share(lengths.iter().filter(|&&moves| moves <= most).count());
    let wins = (0..LEVELS).filter(|&seed| wins_at_random(train(&*task, seed), seed));
    let figures = [
        ("mean length", share(lengths.iter().sum()), 4.2, 0.2),
        ("within 2", within(2), 0.31, 0.035),
        ("within 10", within(10), 0.993, 0.007),
        ("random play", share(wins.count()), 0.17, 0.028),
    ];
    for (name, ours, theirs, bound) in figures {
        println!("{name}: {ours:.4}");
        assert!((ours - theirs).abs() < bound, "{name}: {ours}");
    }
}

#[test]
fn validation_levels_are_distinct_and_their_rooms_never_train() {
    let task = build("kind = 'sokoban'").unwrap();
    let held: Vec<_> = (0..1024).map(|index| validate(&*task, index)).collect();
    assert_eq!(held.iter().map(|env| env.observation()).collect::<HashSet<_>>().len(), 1024);
    assert_eq!(task.caveat(1024), None);
    let rooms: HashSet<_> = held.iter().map(|env| room(&**env)).collect();
    assert!((0..5000).all(|seed| !rooms.contains(&room(&*train(&*task, seed)))));

    let asked_out_of_order = validate(&*build("kind = 'sokoban'").unwrap(), 700);
    assert_eq!(asked_out_of_order.observation(), held[700].observation());

    let wins = (0..8192).filter(|&i| wins_at_random(validate(&*task, i % 1024), i as u64)).count();
    println!("random play on validation: {:.4}", wins as f64 / 8192.0);
    assert!((0.10..0.18).contains(&(wins as f64 / 8192.0)), "{wins}");
}

#[test]
fn a_small_space_says_that_validation_repeats() {
    let task = build("kind = 'sokoban'\nsize = 5\nsearch_depth = 3").unwrap();
    assert!(task.caveat(5000).unwrap().contains("repeat"));
    assert!(follow_solver(&mut *validate(&*task, usize::MAX)).is_some());
}

#[test]
fn every_variant_can_be_solved() {
    for variant in ["size = 8\nboxes = 2\nsearch_depth = 10", "size = 16", "size = 7\nboxes = 3"] {
        let task = build(&format!("kind = 'sokoban'\n{variant}")).unwrap();
        for seed in 0..10 {
            assert!(follow_solver(&mut *train(&*task, seed)).is_some(), "{variant}, seed {seed}");
        }
    }
}

#[test]
fn the_legend_and_the_grid_use_the_symbols_in_force() {
    let env = train(&*build("kind = 'sokoban'\nsymbols = 'W.GBCA@'").unwrap(), 0);
    assert!(env.instructions().contains("W wall, . floor, G target, B box, C box on target, A p"));
    assert!(env.observation().starts_with("WWWWWW\nW"));
    assert_eq!(env.observation().len(), 41);
}
