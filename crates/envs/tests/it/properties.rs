//! What holds for every built-in environment, whatever is said to it.

use std::sync::LazyLock;

use envs::{Instance, Seed, Task};
use proptest::prelude::*;

use crate::{build, kinds_with_defaults};

const VARIANTS: [&str; 4] = [
    "kind = 'sokoban'\nsize = 8\nboxes = 2\nsearch_depth = 10\ncoordinates = true",
    "kind = 'frozenlake'\nsize = 8\nice = 0.95\ncoordinates = true",
    "kind = 'countdown'\nnumbers = 5",
    "kind = 'sudoku'\nsize = 4\nblanks = 11",
];

/// A task built twice, so that nothing that one has cached can make two episodes agree.
type Twins = [Box<dyn Task>; 2];

static TASKS: LazyLock<Vec<(String, Twins)>> = LazyLock::new(|| {
    let tables = kinds_with_defaults().map(|kind| format!("kind = '{kind}'"));
    let twice = |table: String| (table.clone(), [(); 2].map(|()| build(&table).unwrap()));
    tables.chain(VARIANTS.map(String::from)).map(twice).collect()
});

/// No state of these tasks takes this many bytes to show.
const LONGEST_OBSERVATION: usize = 2_000;

const PIECES: &str = "(Up|down|LEFT|Dragon|search\\[|click\\[|\\]|buy now|next >|tea|[0-9]{1,25}|\
    [-+*/()=,. ]{1,3}|\\\\boxed\\{|\\}|\\\\frac|\\^|×|−|İ|√|\u{0}|\n|is|the box|hole|\\|\\|){0,12}";

#[derive(Clone, Debug)]
enum Say {
    Text(String),
    Random(u64),
    Best,
}

fn says() -> impl Strategy<Value = Vec<Say>> {
    let say = prop_oneof![
        PIECES.prop_map(Say::Text),
        "(?s).{0,40}".prop_map(Say::Text),
        any::<u64>().prop_map(Say::Random),
        Just(Say::Best),
    ];
    prop::collection::vec(say, 0..30)
}

/// Everything that an agent could see of an episode.
fn play(task: &dyn Task, instance: Instance, luck: u64, says: &[Say]) -> Vec<String> {
    let mut env = task.start(instance, Seed::new(luck)).unwrap();
    let mut ending = None;
    let turn = |say: &Say| {
        let text = match say {
            Say::Text(text) => text.clone(),
            Say::Random(seed) => env.random_action(Seed::new(*seed)).unwrap_or_default(),
            Say::Best => env.best_action().unwrap_or_default(),
        };
        let (claims, step) = (env.check(&text), env.step(&text).unwrap());
        assert!(step.reward.abs() <= 11.0 && (step.done || !step.success), "{step:?}");
        assert!(
            ending.is_none_or(|success| step.done && (step.reward, step.success) == (0.0, success))
        );
        ending = step.done.then_some(step.success);
        let seen = env.observation();
        assert!(seen.len() < LONGEST_OBSERVATION, "{seen}");
        format!("{:?}", (claims, step, seen, env.choices(), env.describe()))
    };
    says.iter().map(turn).collect()
}

/// An action or a thought for each parser.
const SAYINGS: [&str; 7] = [
    "(96 - 37) * 2 / -(4 + 1) = 23.6",
    "96 − 37 = 59, and 59 × 2 = 118",
    "The box is two steps to my left, and (1, 3) is not a wall. If I move up, it is blocked.",
    "I am in row 2, column 3; the goal is at (0, 1) or directly below the hole.",
    "So $1,000.50 is 25%.\n#### \\boxed{\\frac{3}{4} \\text{ cm}}",
    "2,3,4",
    "search[red lamp, 2 pack]",
];

proptest! {
    #[test]
    fn fuzz_expressions_claims_and_actions(text in test_support::mutated(&SAYINGS), index in 0..50_usize) {
        for (_, [task, _]) in &*TASKS {
            play(&**task, Instance::Validation(index), 0, &[Say::Text(text.clone())]);
        }
    }

    #[test]
    fn one_seed_gives_one_episode_whatever_is_said(seed: u64, held_out: bool, says in says()) {
        let validation = Instance::Validation(seed as usize % 50);
        let instance = if held_out { validation } else { Instance::Train(Seed::new(seed)) };
        for (table, [one, other]) in &*TASKS {
            let episodes = [one, other].map(|task| play(&**task, instance, seed, &says));
            prop_assert_eq!(&episodes[0], &episodes[1], "{}", table);
        }
    }
}

/// At this length, work that is quadratic in the text would take minutes, and recursion on it
/// would overflow the stack.
#[test]
fn a_huge_action_is_read_in_passing() {
    let units = [
        "(",
        "-",
        "9",
        "1+",
        "1=",
        "1+1=2 ",
        "1,",
        "(1,1) is ",
        "tea ",
        "y",
        "up and ",
        "{",
        "\\boxed{",
    ];
    for unit in units {
        let text = unit.repeat(200_000 / unit.len());
        for (_, [task, _]) in &TASKS[..kinds_with_defaults().count()] {
            for text in [text.clone(), format!("search[{text}]")] {
                play(&**task, Instance::Validation(0), 0, &[Say::Text(text)]);
            }
        }
    }
}

#[test]
fn endless_play_neither_grows_nor_pays_without_end() {
    for (table, [task, _]) in &*TASKS {
        let mut env = task.start(Instance::Validation(0), Seed::new(0)).unwrap();
        // A whole game of 2048 has hundreds of moves that pay.
        let (mut earned, most) = (0.0, if table.contains("game2048") { 100.0 } else { 25.0 });
        for turn in 0..5000 {
            // Buying would end a visit to the shop too soon.
            let action =
                env.random_action(Seed::new(turn)).filter(|action| !action.contains("buy"));
            earned += env.step(&action.unwrap_or_default()).unwrap().reward;
            assert!(env.observation().len() < LONGEST_OBSERVATION && earned < most, "{table}");
        }
    }
}
