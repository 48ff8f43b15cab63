//! Sound input with a little damage, which gets further into a parser than noise does.

use proptest::prelude::*;
use proptest::sample::{Index, select};

/// Each has upset some parser: marks, the ends of number types, and letters of awkward width or case.
const SPLINTERS: [&str; 30] = [
    "\"", "\\", "{", "}", "[", "]", "(", ")", ",", ";", ":", ".", "-", "/", " ", "\n", "\r", "\0",
    "null", "true", "[]", "{}", "\"\"", "İ", "é", "√", "\u{feff}", "𝟘", "\\ud800", "e9",
];
const NUMBERS: [&str; 12] = [
    "0",
    "1",
    "-1",
    "0.5",
    "1e308",
    "1e-320",
    "4294967296",
    "9007199254740991",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "340282366920938463463374607431768211456",
];

#[derive(Clone, Debug)]
enum Damage {
    Insert(&'static str),
    Cut(usize),
    Repeat {
        length: usize,
        times: usize,
    },
    /// Replaces the next word or number that starts with a digit.
    Number(&'static str),
    /// Replaces the rest with the end of this sample, from this place.
    Splice(String, Index),
}

/// One of `samples`, damaged in up to three places.
pub fn mutated(samples: &[impl AsRef<str>]) -> BoxedStrategy<String> {
    let sample = select(Vec::from_iter(samples.iter().map(|it| it.as_ref().to_owned())));
    let damage = prop_oneof![
        2 => select(&SPLINTERS[..]).prop_map(Damage::Insert),
        2 => (1..12_usize).prop_map(Damage::Cut),
        1 => (1..24_usize, 2..200_usize).prop_map(|(length, times)| Damage::Repeat { length, times }),
        4 => select(&NUMBERS[..]).prop_map(Damage::Number),
        1 => (sample.clone(), any::<Index>()).prop_map(|(text, from)| Damage::Splice(text, from)),
    ];
    (sample, prop::collection::vec((any::<Index>(), damage), 1..4))
        .prop_map(|(text, all)| all.into_iter().fold(text, damaged))
        .boxed()
}

fn damaged(text: String, (place, damage): (Index, Damage)) -> String {
    let split = |text: &str, place: Index| text.floor_char_boundary(place.index(text.len() + 1));
    let (head, tail) = text.split_at(split(&text, place));
    let after = |length| tail.split_at(tail.ceil_char_boundary(length));
    match damage {
        Damage::Insert(splinter) => [head, splinter, tail].concat(),
        Damage::Cut(length) => [head, after(length).1].concat(),
        Damage::Repeat { length, times } => [head, &after(length).0.repeat(times), tail].concat(),
        Damage::Number(number) => {
            let is_word = |c: char| c.is_ascii_alphanumeric();
            let starts = |&at: &usize| at >= head.len() && !text[..at].ends_with(is_word);
            let digits = text.match_indices(|c: char| c.is_ascii_digit()).map(|(at, _)| at);
            let (before, rest) = text.split_at({ digits }.find(starts).unwrap_or(text.len()));
            [before, number, rest.trim_start_matches(is_word)].concat()
        }
        Damage::Splice(other, from) => [head, &other[split(&other, from)..]].concat(),
    }
}
