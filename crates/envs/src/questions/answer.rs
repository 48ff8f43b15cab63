//! The built-in matches.

use serde::{Deserialize, Serialize};

/// How an answer is compared with a row's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Match {
    /// Equal but for letter case and white space, as in RAGEN.
    Exact,
    /// The final answers are equal in that way, or as numbers.
    Math,
}

impl Match {
    pub(super) fn accepts(self, given: &str, expected: &str) -> bool {
        match self {
            Self::Exact => squeezed(given) == squeezed(expected),
            Self::Math => {
                let (given, expected) = (final_answer(given), final_answer(expected));
                let numbers = last_number(given).zip(number(expected));
                squeezed(given) == squeezed(expected)
                    || numbers.is_some_and(|(a, b)| (a - b).abs() <= 1e-12 * b.abs())
            }
        }
    }
}

fn squeezed(text: &str) -> String {
    text.chars().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase).collect()
}

/// What follows a solution's last marker, or else all of it. MetaMathQA writes `The answer is: `,
/// GSM8K `#### ` and MATH `\boxed{}`.
pub(super) fn final_answer(solution: &str) -> &str {
    let lower = solution.to_ascii_lowercase();
    let ends = ["the answer is", "####", r"\boxed{"].map(|m| Some(lower.rfind(m)? + m.len()));
    let answer = match ends.into_iter().flatten().max() {
        None => solution,
        Some(at) if solution[..at].ends_with('{') => braced(&solution[at..]),
        Some(at) => {
            let rest = solution[at..].trim_start_matches(|c: char| c == ':' || c.is_whitespace());
            rest.lines().next().unwrap_or_default()
        }
    };
    let is_dressing = |c: char| c.is_whitespace() || c == '$' || c == '*';
    let answer = answer.trim_end_matches(|c| is_dressing(c) || c == '.');
    answer.trim_start_matches(is_dressing)
}

/// Up to the brace that closes one already open.
fn braced(text: &str) -> &str {
    let mut depth = 1_isize;
    let end = text.find(|c| {
        depth += isize::from(c == '{') - isize::from(c == '}');
        depth == 0
    });
    &text[..end.unwrap_or(text.len())]
}

/// The last word that holds a digit, if it is a number and not the end of an expression. So
/// "18 eggs" is 18, while `\sqrt{18}` and `2 + 18` are nothing.
fn last_number(text: &str) -> Option<f64> {
    let mut words = text.split_whitespace().rev();
    let word = words.find(|word| word.contains(|c: char| c.is_ascii_digit()))?;
    let is_operator = |word: &str| {
        word.starts_with('\\') || ["+", "-", "*", "/", "^", "×", "÷", "or"].contains(&word)
    };
    number(word).filter(|_| !words.next().is_some_and(is_operator))
}

/// `-1,234.5`, `$18`, `50%`, `3/4` or `\frac{3}{4}`.
fn number(text: &str) -> Option<f64> {
    let text = text.replace(r"\dfrac", r"\frac").replace(['$', '\\'], "");
    let text = text.trim_start_matches('*').trim_end_matches(['.', ',', '!', '%', '*']);
    let (sign, text) = text.strip_prefix(['-', '−']).map_or((1.0, text), |rest| (-1.0, rest));
    let fraction = || text.strip_prefix("frac{")?.strip_suffix('}')?.split_once("}{");
    let (above, below) = fraction().or(text.split_once('/')).unwrap_or((text, "1"));
    Some(sign * decimal(above)? / decimal(below)?).filter(|number| number.is_finite())
}

/// Commas must mark thousands, so that the list `1,2` is not twelve. Digits beyond what an `f64`
/// tells apart are left to the comparison as text.
fn decimal(text: &str) -> Option<f64> {
    let whole = text.split('.').next()?;
    let grouped = whole.split(',').skip(1).all(|group| group.len() == 3);
    let plain = text.chars().all(|c| c.is_ascii_digit() || c == '.' || c == ',');
    text.replace(',', "").parse().ok().filter(|&number| grouped && plain && number < 1e11)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn final_answers_match_as_text_or_as_numbers() {
        for (given, expected) in [
            ("18", "She sells 9 eggs.\n#### 18"),
            ("So 9 * 2 = $18.00.", "#### 18\nThe answer is: 18"),
            ("1000 metres", "#### 1,000"),
            (r"Thus $\boxed{\frac{1}{2}}$, of 3.", "0.5"),
            ("-3/4", r"The answer is: -\dfrac{3}{4}"),
            (r"The answer is $2 \sqrt{5}$.", r"so \boxed{2\sqrt{5}}."),
            ("**25%**", "25"),
        ] {
            assert!(Match::Math.accepts(given, expected), "{given}");
        }
        for given in [
            "",
            "180",
            "-18",
            "18 or 19",
            "17 or 18",
            "1,8",
            r"\sqrt{18}",
            "2 + 18",
            "1/18",
            "1*8",
            "18/0",
            "inf",
        ] {
            assert!(!Match::Math.accepts(given, "#### 18"), "{given}");
        }
        assert!(!Match::Math.accepts("10000000000000001", "10000000000000000"));
        assert!(
            Match::Exact.accepts(" new YORK", "New York") && !Match::Exact.accepts("18.0", "18")
        );
    }
}
