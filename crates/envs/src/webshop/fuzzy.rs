//! The token-set ratio of the `thefuzz` library, by which WebShop compares attributes and options.

use std::collections::BTreeSet;

pub(super) fn is_match(a: &str, b: &str) -> bool {
    a == b || token_set_ratio(a, b) > 85.0
}

/// From 0 to 100: the best likeness among the shared words, and each text with those put first.
fn token_set_ratio(a: &str, b: &str) -> f64 {
    let [a, b] = [a, b].map(|text| {
        text.split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect::<BTreeSet<_>>()
    });
    let after_shared = |all: &BTreeSet<&str>, other: &BTreeSet<&str>| -> Vec<char> {
        let words: Vec<_> =
            a.intersection(&b).copied().chain(all.difference(other).copied()).collect();
        words.join(" ").chars().collect()
    };
    let [shared, first, second] =
        [after_shared(&a, &a), after_shared(&a, &b), after_shared(&b, &a)];
    let best =
        likeness(&shared, &first).max(likeness(&shared, &second)).max(likeness(&first, &second));
    (100.0 * best).round_ties_even()
}

/// The share of both texts that their longest common subsequence covers.
fn likeness(a: &[char], b: &[char]) -> f64 {
    let mut common = vec![0; b.len() + 1];
    for x in a {
        let mut diagonal = 0;
        for (j, y) in b.iter().enumerate() {
            let longest = if x == y { diagonal + 1 } else { common[j].max(common[j + 1]) };
            diagonal = std::mem::replace(&mut common[j + 1], longest);
        }
    }
    2.0 * f64::from(common[b.len()]) / (a.len() + b.len()).max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `thefuzz.fuzz.token_set_ratio`, version 0.22.1.
    #[test]
    fn ratios_are_thefuzz_s() {
        let cases = [
            ("x-large", "large", 100),
            ("essential oils", "essential oil", 96),
            ("machine wash", "hand wash", 67),
            ("pack of 12", "pack of 2", 95),
            ("8.5 wide", "9 narrow", 25),
            ("long lasting", "lasting long", 100),
            ("gluten free", "glute free", 95),
            ("small", "medium", 18),
            ("3x-large", "xx-large", 88),
            ("--", "tea", 0),
        ];
        for (a, b, ratio) in cases {
            assert_eq!(token_set_ratio(a, b), f64::from(ratio), "{a}, {b}");
        }
    }
}
