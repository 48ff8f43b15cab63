use std::collections::HashSet;

use envs::Seed;

use crate::{SIDES, build, follow_solver, room, train, validate, wins};

const DISTINCT: &str = "kind = 'sokoban'\ndistinct_validation = true";

/// RAGEN's generator, over 2,000 seeds: the shortest solution has 4.2 moves on average, 31% have
/// at most 2 and 99.3% at most 10; ten random moves solve 17.0%. The bounds are three standard
/// errors of the difference.
#[test]
fn generated_levels_are_as_hard_as_ragen_s() {
    let task = build("kind = 'sokoban'").unwrap();
    for (side, instance) in SIDES {
        let length = |index| {
            let mut env = task.start(instance(index), Seed::new(0)).unwrap();
            let (moves, reward) = follow_solver(&mut *env).unwrap();
            assert!((reward - (11.0 - 0.1 * moves as f64)).abs() < 1e-9);
            moves
        };
        let lengths: Vec<_> = (0..2000).map(length).collect();
        let share = |count: usize| count as f64 / 2000.0;
        let within = |most| share(lengths.iter().filter(|&&moves| moves <= most).count());
        let random = wins(&*task, instance, |env, _, seed| env.random_action(seed));
        let figures = [
            ("mean length", share(lengths.iter().sum()), 4.2, 0.23),
            ("within 2", within(2), 0.31, 0.044),
            ("within 10", within(10), 0.993, 0.008),
            ("random play", random, 0.17, 0.022),
        ];
        for (name, ours, theirs, bound) in figures {
            println!("{side}, {name}: {ours:.4}");
            assert!((ours - theirs).abs() < bound, "{side}, {name}: {ours}");
        }
    }
}

#[test]
fn validation_rooms_never_train() {
    for settings in ["kind = 'sokoban'", DISTINCT] {
        let task = build(settings).unwrap();
        let held: Vec<_> = (0..1024).map(|index| validate(&*task, index)).collect();
        let levels: HashSet<_> = held.iter().map(|env| env.observation()).collect();
        assert_eq!(levels.len() == 1024, settings == DISTINCT);
        assert_eq!(task.caveat(1024), None);
        let rooms: HashSet<_> = held.iter().map(|env| room(&**env)).collect();
        assert!((0..5000).all(|seed| !rooms.contains(&room(&*train(&*task, seed)))));

        let asked_out_of_order = validate(&*build(settings).unwrap(), 700);
        assert_eq!(asked_out_of_order.observation(), held[700].observation());
    }
}

/// Published results rest on these very levels.
#[test]
fn seeds_keep_their_levels() {
    let task = build(DISTINCT).unwrap();
    let levels =
        (0..500).flat_map(|index| [train(&*task, index), validate(&*task, index as usize)]);
    let hash = levels.fold(Seed::new(0), |hash, env| hash.named(env.observation()));
    assert_eq!(hash.bits(), 0x1fd3311965046569);
}

#[test]
fn a_small_space_says_that_validation_repeats() {
    for settings in ["kind = 'sokoban'", DISTINCT] {
        let task = build(&format!("{settings}\nsize = 5\nsearch_depth = 3")).unwrap();
        assert!(task.caveat(5000).unwrap().contains("repeat"));
        assert!(follow_solver(&mut *validate(&*task, usize::MAX)).is_some());
    }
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
