//! The claim checker, on Sokoban's levels.

use proptest::prelude::*;

use super::generate::Generator;
use super::scene::describe;
use super::xsb;
use crate::claims::check;
use crate::grid::Direction;
use crate::{Claims, Seed};

/// The player is at (2, 3), the box at (2, 2), the target at (3, 1). Up is a wall.
const LEVEL: &str = "\
######
#  # #
# $@ #
#.   #
######";

fn assert_counts(expected: (usize, usize), thoughts: &[&str]) {
    let level = &xsb::parse(LEVEL).unwrap()[0];
    let failures: Vec<_> = (thoughts.iter().map(|thought| (thought, check(level, thought))))
        .filter(|(_, claims)| (claims.right, claims.wrong) != expected)
        .collect();
    assert!(failures.is_empty(), "expected {expected:?}: {failures:#?}");
}

#[test]
fn true_claims_are_right() {
    assert_counts(
        (1, 0),
        &[
            "I am at (2, 3).",
            "I’m currently at position [2,3]",
            "Player: (2, 3)",
            "The box is in row 2, column 2.",
            "The player's position is (2, 3).",
            "I should push the box at (2, 2) to (2, 1).",
            "(1, 3) is a wall.",
            "The box is to my left.",
            "the box is on my left",
            "The box is immediately to the left of the player.",
            "I am right of the box",
            "The target is two steps left of me.",
            "The target is below.",
            "The box isn't right of me.",
            "The box is neither above nor below me.",
            "The box is in the same row as the player.",
            "There is a wall above me.",
            "There's a wall right above me",
            "There is no wall to my right.",
            "Above me is a wall.",
            "Moving up is blocked.",
            "Up would hit a wall.",
            "I can't go up.",
            "I can move down.",
            "Down is not blocked.",
            "Moving right moves me to (2, 4).",
            "Left pushes the box.",
            "Going left will push the box to (2, 1).",
            "If I move left, I push the box left.",
            "I go down, up is blocked.",
        ],
    );
    assert_counts(
        (2, 0),
        &[
            "The target is below and to the left of the box.",
            "The target is below me and left of the box.",
            "The box is left of me and up is blocked.",
            "Down and right are free.",
            "The box is at (2, 2) and the target is at (3, 1).",
            "box (2,2), target (3,1)",
            "I can't move up, so moving left pushes the box.",
        ],
    );
}

#[test]
fn false_claims_are_wrong() {
    assert_counts(
        (0, 1),
        &[
            "I am at (3, 2).",
            "The box is at (99, 99).",
            "The box is not at (2, 2).",
            "The box is above me.",
            "The box is not to my left.",
            "The box is on the target.",
            "The target is directly below the box.",
            "The target is one step left of me.",
            "There is a wall below me.",
            "There is no wall above me.",
            "Left is blocked.",
            "Up isn't blocked.",
            "I cannot move down.",
            "Moving down pushes the box.",
            "Moving left won't push the box.",
            "Moving left pushes the box right.",
            "Moving left pushes the box onto the target.",
            "Moving up moves me.",
        ],
    );
}

#[test]
fn saying_it_again_counts_once() {
    assert_counts(
        (1, 0),
        &[
            &"I am at (2, 3). ".repeat(50),
            "The box is left of me. I am to the right of the box. The box is not on my right.",
            "Up is blocked. I can't move up. There is a wall above me. Up is not free.",
        ],
    );
    assert_counts((0, 1), &["The box is above me. I am below the box. The box is above me."]);
}

#[test]
fn hedging_only_loses() {
    assert_counts(
        (0, 1),
        &[
            "Up is blocked. Up is not blocked.",
            "The box is left of me. The box is right of me.",
            "The box is left or right of me.",
            "The box is at (2, 2) or (2, 1).",
            "box at (2, 2) or (2, 1)",
        ],
    );
    assert_counts((0, 3), &["The box is above, below, left, or right of me."]);
    let everywhere: String = (0..30).map(|i| format!("I am at ({}, {}). ", i / 6, i % 6)).collect();
    assert_counts((0, 29), &[&everywhere]);
}

#[test]
fn plans_questions_and_platitudes_count_for_nothing() {
    assert_counts(
        (0, 0),
        &[
            "",
            "Let me think about this carefully.",
            "I need to push the box to the right of the target.",
            "I should be above the box.",
            "Move left and push the box.",
            "Is the box above me?",
            "If the box is above me, I go up.",
            "Go down, then the box is above me.",
            "Push until the box is on the target.",
            "I don't think the box is above me.",
            "It is not true that I am at (2, 3).",
            "I am right.",
            "The box is on the right side of the grid.",
            "The box is not at (1, 1). The box is not on the target. There is a wall at (0, 0).",
            "Moving down does not push the box.",
        ],
    );
}

#[test]
fn each_box_is_its_own_claim() {
    let level = &xsb::parse("#######\n#@$ $ #\n# . . #\n#######").unwrap()[0];
    assert_eq!(check(level, "The boxes are at (1, 2) and (1, 4)."), Claims::new(2, 0));
}

#[test]
fn a_description_is_true_of_its_own_level_and_seldom_of_another() {
    let draw = |seed| {
        let generator = Generator { size: 6, boxes: 1 + seed as usize % 2, search_depth: 30 };
        generator.draw(&mut Seed::new(seed).stream(), |_| true).unwrap()
    };
    let mut borrowed = Claims::default();
    for seed in 0..200 {
        let level = draw(seed);
        let thought = describe(&level, Some(Direction::ALL[seed as usize / 2 % 4]));
        assert_eq!(check(&level, &thought), Claims::new(4, 0), "{thought}");
        let other = check(&draw(seed + 1000), &thought);
        borrowed = Claims::new(borrowed.right + other.right, borrowed.wrong + other.wrong);
    }
    assert!(borrowed.wrong > 2 * borrowed.right, "{borrowed:?}");
}

proptest! {
    #[test]
    fn no_string_of_known_words_earns_more_than_there_are_questions(
        thought in "((I|box|target|wall|is|not|left|up|of|and|or|,|\\.|if|moving|pushes|blocked|\
                    can|my|to|at|there|same row|[0-9]{1,11} steps|\\([0-9]{1,11}, [0-4]\\)) ){0,200}"
    ) {
        // Four places, four moves, and two axes for each of five pairs of things.
        prop_assert!(check(&xsb::parse(LEVEL).unwrap()[0], &thought).right <= 18);
    }
}
