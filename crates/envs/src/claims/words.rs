//! Reduces a thought to the few kinds of word that claims are made of.

use super::Thing;
use crate::grid::{Direction, Point};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Word {
    Thing(Thing),
    Direction(Direction),
    Point(Point),
    /// "two steps".
    Distance(i32),
    SameRow,
    SameColumn,
    /// "directly".
    InLine,
    /// "immediately".
    Adjacent,
    My,
    It,
    There,
    Is,
    Will,
    Can,
    Not,
    At,
    To,
    Of,
    And,
    Or,
    Comma,
    Move,
    Push,
    /// Unlike "push", this cannot be an order to oneself.
    Pushes,
    Hit,
    Blocked,
    Free,
    If,
    /// "then", "until", "maybe": what follows is not about the present state.
    Unreal,
    Other,
}

/// The words of each sentence that is not a question.
pub(super) fn sentences(thought: &str) -> Vec<Vec<Word>> {
    let text = thought.to_lowercase().replace('’', "'");
    let statements = text.split_inclusive(['.', '!', '?', ';', '\n']).filter(|s| !s.ends_with('?'));
    statements.map(|sentence| words(&pieces(sentence))).collect()
}

/// Runs of letters and digits, and the punctuation that matters.
fn pieces(sentence: &str) -> Vec<&str> {
    let is_letter = |c: char| c.is_alphanumeric() || c == '\'';
    let mut pieces = Vec::new();
    for piece in sentence.split_inclusive(|c| !is_letter(c)) {
        let (word, mark) = piece.split_at(piece.trim_end_matches(|c| !is_letter(c)).len());
        pieces.extend([word.trim_matches('\'')].into_iter().filter(|word| !word.is_empty()));
        pieces.extend([mark].into_iter().filter(|mark| matches!(*mark, "," | ":")));
    }
    pieces
}

fn words(mut pieces: &[&str]) -> Vec<Word> {
    let mut words = Vec::new();
    while let [first, rest @ ..] = pieces {
        if let Some((word, rest)) = phrase(pieces) {
            words.push(word);
            pieces = rest;
        } else {
            words.extend(meaning(first));
            pieces = rest;
        }
    }
    words
}

/// A word that takes several pieces to spell.
fn phrase<'a, 'b>(pieces: &'a [&'b str]) -> Option<(Word, &'a [&'b str])> {
    let point = |row: &str, column: &str| Some(Word::Point((number(row)?, number(column)?)));
    Some(match pieces {
        ["row", row, "," | "and", "column" | "col", column, rest @ ..]
        | ["row", row, "column" | "col", column, rest @ ..]
        | ["column" | "col", column, "," | "and", "row", row, rest @ ..]
        | [row, ",", column, rest @ ..]
            if number(row).is_some() =>
        {
            (point(row, column)?, rest)
        }
        [
            count,
            "step" | "steps" | "cell" | "cells" | "square" | "squares" | "space" | "spaces" | "row"
            | "rows" | "column" | "columns" | "tile" | "tiles",
            rest @ ..,
        ] if number(count).is_some() => (Word::Distance(number(count)?), rest),
        ["same", "row", rest @ ..] => (Word::SameRow, rest),
        ["same", "column", rest @ ..] => (Word::SameColumn, rest),
        ["right", "above" | "below" | "under", ..] => (Word::InLine, &pieces[1..]),
        ["my", "position", rest @ ..] => (Word::Thing(Thing::Player), rest),
        ["so", "that", rest @ ..] | ["make", "sure", rest @ ..] => (Word::Unreal, rest),
        [
            "run" | "runs" | "bump" | "bumps" | "walk" | "walks" | "fall" | "falls",
            "into",
            rest @ ..,
        ] => (Word::Hit, rest),
        ["does" | "do", "nothing", rest @ ..] => (Word::Blocked, rest),
        _ => return None,
    })
}

fn number(piece: &str) -> Option<i32> {
    const NAMES: [&str; 10] =
        ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];
    let named = || NAMES.iter().position(|&name| name == piece).map(|index| index as i32);
    piece.parse().ok().or_else(named)
}

/// No word for a filler, two for a contraction.
fn meaning(piece: &str) -> &'static [Word] {
    const PLAYER: Word = Word::Thing(Thing::Player);
    match piece {
        "the" | "a" | "an" | "another" | "currently" | "now" | "also" | "still" | "already"
        | "located" | "positioned" | "standing" | "sitting" | "position" | "positions" | "cell"
        | "square" | "coordinates" | "side" | "both" | "either" | "somewhere" | "just"
        | "diagonally" | "simply" | "only" => &[],
        "i" | "me" | "we" | "us" | "you" | "player" | "player's" | "agent" => &[PLAYER],
        "i'm" | "we're" | "you're" => &[PLAYER, Word::Is],
        "i'll" | "i'd" | "we'll" => &[PLAYER, Word::Will],
        "box" | "boxes" | "box's" | "crate" | "crates" => &[Word::Thing(Thing::Box)],
        "target" | "targets" | "target's" | "goal" | "goals" => &[Word::Thing(Thing::Target)],
        "wall" | "walls" => &[Word::Thing(Thing::Wall)],
        "hole" | "holes" => &[Word::Thing(Thing::Hole)],
        "up" | "above" | "upward" | "upwards" | "north" => &[Word::Direction(Direction::Up)],
        "down" | "below" | "under" | "beneath" | "downward" | "downwards" | "south" => {
            &[Word::Direction(Direction::Down)]
        }
        "left" | "west" => &[Word::Direction(Direction::Left)],
        "right" | "east" => &[Word::Direction(Direction::Right)],
        "directly" | "straight" => &[Word::InLine],
        "immediately" => &[Word::Adjacent],
        "my" | "our" | "your" => &[Word::My],
        "it" => &[Word::It],
        "there" => &[Word::There],
        "there's" => &[Word::There, Word::Is],
        "is" | "am" | "are" | "be" | "lies" | "sits" | "stands" | ":" => &[Word::Is],
        "isn't" | "aren't" => &[Word::Is, Word::Not],
        "will" | "would" | "does" => &[Word::Will],
        "won't" | "wouldn't" | "doesn't" => &[Word::Will, Word::Not],
        "can" => &[Word::Can],
        "can't" | "cannot" => &[Word::Can, Word::Not],
        "not" | "no" | "never" | "neither" | "don't" | "false" | "untrue" | "doubt" => &[Word::Not],
        "at" | "on" | "in" => &[Word::At],
        "to" | "onto" | "into" => &[Word::To],
        "of" | "from" | "as" => &[Word::Of],
        "and" | "but" => &[Word::And],
        "or" | "nor" => &[Word::Or],
        "," | "so" | "because" | "since" | "while" => &[Word::Comma],
        "move" | "moves" | "moving" | "go" | "going" | "step" | "stepping" | "walk" | "walking"
        | "take" | "takes" | "brings" => &[Word::Move],
        "push" | "pushing" => &[Word::Push],
        "pushes" => &[Word::Pushes],
        "hit" | "hits" => &[Word::Hit],
        "blocked" | "impossible" | "obstructed" => &[Word::Blocked],
        "free" | "open" | "clear" | "possible" | "unblocked" => &[Word::Free],
        "if" => &[Word::If],
        "then" | "after" | "afterwards" | "once" | "until" | "when" | "unless" | "whether"
        | "maybe" | "perhaps" | "suppose" | "ensure" | "later" | "finally" => &[Word::Unreal],
        _ => &[Word::Other],
    }
}
