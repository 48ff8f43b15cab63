use std::collections::HashSet;

use envs::{Claims, Env, Seed, Step};

use crate::{build, follow_solver, train, validate};

fn solved(mut env: Box<dyn Env>) -> String {
    follow_solver(&mut *env).unwrap();
    env.observation().split("\nYours").next().unwrap().into()
}

#[test]
fn every_size_is_solved_for_a_point_a_cell_even_after_mistakes() {
    for (size, blanks) in [(4, 11), (6, 24), (9, 10), (9, 54)] {
        let task = build(&format!("kind = 'sudoku'\nsize = {size}\nblanks = {blanks}")).unwrap();
        for seed in 0..5 {
            let full = blanks as f64 + 10.0;
            assert_eq!(follow_solver(&mut *train(&*task, seed)), Some((blanks, full)));

            let mut env = train(&*task, seed);
            let mut blunder =
                |turn| env.step(&env.random_action(Seed::new(turn)).unwrap()).unwrap();
            let earned: f64 = (0..20).map(|turn| blunder(turn).reward.max(0.0)).sum();
            assert_eq!(earned + follow_solver(&mut *env).unwrap().1, full);
        }
    }
}

#[test]
fn rewards_tell_right_from_legal_from_illegal_and_rewriting_earns_nothing() {
    let task = build("kind = 'sudoku'\nsize = 4\nblanks = 11").unwrap();
    let pays = |action: &String| train(&*task, 0).step(action).unwrap().reward;
    let mut env = train(&*task, 0);
    let choices = env.choices().unwrap();
    assert_eq!((choices.len(), choices.iter().filter(|&a| pays(a) == 1.0).count()), (44, 11));
    let legal = choices.iter().find(|&action| pays(action) == 0.5).unwrap();
    let cell = &legal[..3];
    let right = choices.iter().find(|&a| a.starts_with(cell) && pays(a) == 1.0).unwrap();

    let [truth, lie] = [right, legal].map(|action| format!("({cell}) is {}.", &action[4..]));
    let cases = [
        (format!("{truth} {truth}"), (1, 0)),
        (format!("{truth} {lie}"), (0, 1)),
        (format!("If {lie} Maybe {truth}"), (0, 0)),
        (env.describe().unwrap(), (1, 0)),
    ];
    for (thought, (right, wrong)) in cases {
        assert_eq!(env.check(&thought), Some(Claims::new(right, wrong)), "{thought}");
    }

    let erase = format!("{cell},0");
    for (action, reward) in [(legal, 0.5), (right, 0.5), (&erase, 0.0), (legal, 0.0), (right, 0.0)]
    {
        assert_eq!(env.step(action).unwrap(), Step::running(reward, true), "{action}");
    }
    let given = (0..16).map(|i| format!("{},{},", i / 4 + 1, i % 4 + 1));
    let given = given.into_iter().find(|cell| !choices.contains(&format!("{cell}1"))).unwrap();
    for action in [right, &(given + "0"), "0,1,1", "1,5,1", "1,1,5", "1,1", "1,1,1,1", "Up"] {
        assert_eq!(env.step(action).unwrap(), Step::running(-0.1, false), "{action}");
    }
}

#[test]
fn validation_solutions_never_train() {
    let task = build("kind = 'sudoku'\nsize = 4\nblanks = 6").unwrap();
    let held: HashSet<_> = (0..300).map(|index| solved(validate(&*task, index))).collect();
    assert!((0..1000).all(|seed| !held.contains(&solved(train(&*task, seed)))));
    assert_eq!(task.caveat(300), None);
    assert_eq!(held.iter().next().unwrap().lines().nth(2), Some("----+----"));
}
