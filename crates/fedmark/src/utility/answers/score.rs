//! From an answer to a score between 0 and 1.

use std::collections::HashMap;

use crate::types::{normalise, tokens};

const NUMBERS: [&str; 21] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
    "twenty",
];

/// One spelling for each number, and for each abbreviation with or without its full stops.
fn spelling(word: &str) -> String {
    let is_grouped = |whole: &str| {
        whole.split(',').skip(1).all(|group| group.len() == 3) && !whole.starts_with("0,")
    };
    let plain = if word.split('.').next().is_some_and(is_grouped) {
        word.replace(',', "")
    } else {
        word.replace(',', ".")
    };
    match (plain.parse::<rust_decimal::Decimal>(), NUMBERS.iter().position(|name| *name == word)) {
        // A leading zero, as in a postcode, is part of a name.
        (Ok(number), _) if !word.starts_with('0') || plain.starts_with("0.") => {
            number.normalize().to_string()
        }
        (_, Some(number)) => number.to_string(),
        _ if word.contains(char::is_numeric) => word.to_owned(),
        _ => word.replace('.', ""),
    }
}

/// As SQuAD compares answers: without letter case, punctuation or English articles, but with the signs
/// of numbers. An answer that is only an article, such as the choice "A", keeps it.
fn words(text: &str) -> Vec<String> {
    let tokens = tokens(&normalise(text).replace(['$', '€', '£', '¥'], ""));
    let all = tokens.split(' ').filter(|token| token.contains(char::is_alphanumeric));
    let all: Vec<String> = all.map(spelling).collect();
    let mut kept = all.clone();
    kept.retain(|word| !["a", "an", "the"].contains(&word.as_str()));
    if kept.is_empty() { all } else { kept }
}

pub(super) fn exact(answer: &str, reference: &str) -> f64 {
    match words(reference) {
        // It is all symbols.
        wanted if wanted.is_empty() => f64::from(normalise(answer) == normalise(reference)),
        wanted => f64::from(words(answer) == wanted),
    }
}

/// The harmonic mean of precision and recall, over words with their repeats.
pub(super) fn f1(answer: &str, reference: &str) -> f64 {
    let (given, wanted) = (words(answer), words(reference));
    if wanted.is_empty() {
        return exact(answer, reference);
    }
    let mut counts: HashMap<&str, [usize; 2]> = HashMap::new();
    for (side, words) in [&given, &wanted].into_iter().enumerate() {
        words.iter().for_each(|word| counts.entry(word).or_default()[side] += 1);
    }
    let shared: usize = counts.values().map(|[a, b]| a.min(b)).sum();
    2.0 * shared as f64 / (given.len() + wanted.len()) as f64
}

/// A judge's mark out of ten: the only number on the last line of its reply.
pub(super) fn mark(reply: &str) -> Option<f64> {
    let line = reply.trim().lines().next_back()?.replace(" / ", "/");
    let line = line.replace("/10", " ").replace("out of 10", " ");
    let runs = line.split(|c: char| !c.is_ascii_digit() && c != '.' && c != '-');
    let numbers = runs.filter(|run| run.contains(|c: char| c.is_ascii_digit()));
    let [number] = Vec::from_iter(numbers)[..] else { return None };
    let mark: f64 = number.trim_end_matches('.').parse().ok().filter(|_| !line.contains('%'))?;
    (0.0..=10.0).contains(&mark).then_some(mark / 10.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_agree_with_cases_worked_by_hand() {
        let pairs =
            [("The  EIFFEL tower.", "Eiffel Tower"), ("an", "A"), ("?", "+"), ("3.5", "35")];
        assert_eq!(pairs.map(|(a, b)| exact(a, b)), [1.0, 0.0, 0.0, 0.0]);
        let pairs = [("in Paris, France", "paris"), ("no no no", "no"), ("", "no"), ("+", "+")];
        assert_eq!(pairs.map(|(a, b)| f1(a, b)), [0.5, 0.5, 0.0, 1.0]);
    }

    #[test]
    fn signs_numbers_and_abbreviations_are_compared_as_people_would() {
        for (a, b) in [
            ("12", "-12"),
            ("$12", "−$12"),
            (".5", "5"),
            ("1.2.3", "123"),
            ("C", "C++"),
            ("1,5", "15"),
            ("007", "7"),
        ] {
            assert_eq!([exact(a, b), f1(a, b)], [0.0; 2], "{a}");
        }
        for (a, b) in [
            ("–12", "-12.0"),
            ("1,000", "1000"),
            ("Twelve.", "12"),
            ("U.S.", "US"),
            (".5", "0,5"),
            ("5%", "5"),
        ] {
            assert_eq!([exact(a, b), f1(a, b)], [1.0; 2], "{a}");
        }
    }

    #[test]
    fn a_reply_gives_a_mark_only_if_it_cannot_be_misread() {
        for reply in ["7", "**7**/10", "Score: 7.", "3 facts.\n7 out of 10\n", "7.0 / 10"] {
            assert_eq!(mark(reply), Some(0.7), "{reply}");
        }
        for reply in ["", "Content.", "11", "-7", "7-8", "7 or 8", "7,5", "7/100", "7%", "4/5"] {
            assert_eq!(mark(reply), None, "{reply}");
        }
    }
}
