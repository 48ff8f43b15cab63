//! The built-in matches.

use serde::{Deserialize, Serialize};

const BOX: &str = r"\boxed{";
/// Words that join a number to another.
const OPERATIONS: [&str; 4] = ["or", "plus", "minus", "times"];

/// How an answer is compared with a row's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
                let (answer, expected) = (final_answer(given), final_answer(expected));
                let numbers = stated_number(given).zip(number(&expected));
                (squeezed(&answer) == squeezed(&expected) && gaps(&answer) == gaps(&expected))
                    || numbers.is_some_and(|(a, b)| (a - b).abs() <= 1e-12 * b.abs())
            }
        }
    }
}

fn squeezed(text: &str) -> String {
    text.chars().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase).collect()
}

/// The spaces between digits, by which `1 1/2` is not `11/2`.
fn gaps(text: &str) -> usize {
    let words: Vec<_> = text.split_whitespace().collect();
    let is_digit = |c: char| c.is_ascii_digit();
    words.windows(2).filter(|w| w[0].ends_with(is_digit) && w[1].starts_with(is_digit)).count()
}

/// What follows a solution's last marker, or else all of it.
pub(super) fn final_answer(solution: &str) -> String {
    let solution = with_dollars(solution);
    undressed(marked(&solution).unwrap_or(&solution)).into()
}

/// LaTeX's other delimiters of a formula become `$`.
fn with_dollars(text: &str) -> String {
    [r"\(", r"\)", r"\[", r"\]"].iter().fold(text.into(), |text: String, it| text.replace(it, "$"))
}

/// MetaMathQA writes `The answer is: `, GSM8K `#### ` and MATH `\boxed{}`.
fn marked(solution: &str) -> Option<&str> {
    let lower = solution.to_ascii_lowercase();
    let ends = ["the answer is", "####", BOX].map(|m| Some(lower.rfind(m)? + m.len()));
    let (before, rest) = solution.split_at(ends.into_iter().flatten().max()?);
    if before.ends_with('{') {
        return Some(braced(rest));
    }
    Some(rest.trim_start_matches(|c| is_dressing(c) || c == ':').lines().next().unwrap_or_default())
}

fn is_dressing(c: char) -> bool {
    c.is_whitespace() || c == '$' || c == '*'
}

fn undressed(answer: &str) -> &str {
    answer.trim_end_matches(|c| is_dressing(c) || c == '.').trim_start_matches(is_dressing)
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

/// A reply's last number, if it stands alone. So "18 eggs" is 18, while `\sqrt{18}`, `2 + 18`,
/// `18 \pi` and "not 18" are nothing. After a marker it must also be the only number, or the result
/// of the only equation.
fn stated_number(reply: &str) -> Option<f64> {
    let reply = with_dollars(reply);
    let marked = marked(&reply);
    let line = marked.unwrap_or(&reply).lines().rfind(|line| has_digit(line))?;
    let line = line.replace(r"\!", "").replace("!=", "≠");
    // Outside a box, `!` is an exclamation and not a factorial.
    let line = if reply.contains(BOX) { line } else { line.replace('!', ".") };
    let line = line.to_lowercase().replace(r"\$", "").replace('$', "").replace(r"\text{", " ");
    let line = line.replace(r" \,", " ").replace(r"\ ", " ");

    let words: Vec<_> = line.split_whitespace().collect();
    let at = words.iter().rposition(|word| has_digit(word))?;
    let (before, word, after) = (&words[..at], words[at], &words[at + 1..]);
    let is_result = before.last() == Some(&"=") && line.matches('=').count() == 1;
    let has_rivals = before.iter().any(|word| has_digit(word) || word.ends_with(','));
    let ends_sentence = word.trim_end_matches('*').ends_with('.');
    let stands_alone = (marked.is_none() || is_result || !has_rivals)
        && !is_changed_by_lead(before)
        && (ends_sentence || !is_changed_by_tail(after));
    number(word).filter(|_| stands_alone)
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

/// Whether the words before a number deny it, or make it part of an expression, a list or a range.
fn is_changed_by_lead(before: &[&str]) -> bool {
    let is_link = |word: &&str| ["and", "to", "be", "equal", "exactly"].contains(word);
    before.iter().copied().rfind(|word| !is_link(word)).is_some_and(|word| {
        let bare = word.trim_matches(['*', '}']);
        word == "*"
            || word.starts_with('\\')
            || (has_digit(word) && !word.ends_with(['.', ':']))
            || bare
                .ends_with(['+', '-', '−', '/', '^', '×', '÷', '±', '√', '<', '>', '≤', '≥', '≠'])
            || bare.ends_with("n't")
            || ["not", "cannot", "never", "than", "<=", ">=", "negative"].contains(&bare)
            || OPERATIONS.contains(&bare)
    })
}

/// Whether the words after a number are more than a unit or prose. A lone letter is a variable,
/// except for metres, grams and "18 a day".
fn is_changed_by_tail(after: &[&str]) -> bool {
    let Some(next) = after.first() else { return false };
    let word = next.trim_start_matches(['(', '*']).trim_end_matches(['.', ',', ')', '}', '*']);
    let is_prose = word.chars().take_while(|c| c.is_alphabetic()).count() > 1
        || ["m", "g", "m/s", "%", r"\%", "."].iter().any(|unit| [word, *next].contains(unit))
        || word.starts_with(['°', '€', '£'])
        || (word == "a" && after.len() > 1);
    let factors = ["pi", "squared", "cubed", "hundred", "thousand", "million", "billion"];
    // "18 times" may be a count.
    let is_operation = OPERATIONS.contains(&word) && after.len() > 1 && word != "times";
    !is_prose || is_operation || factors.contains(&word)
}

/// `-1,234.5`, `$18`, `50%`, `3/4` or `\frac{3}{4}`.
fn number(text: &str) -> Option<f64> {
    let text = text.replace(r"\dfrac", r"\frac").replace(r"\!", "").replace("{,}", ",");
    let text = text.replace(['$', '\\'], "");
    let text = text.trim_start_matches('*').trim_end_matches(['.', ',', '%', '*']);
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
            (r"The answer is \(18\).", "18"),
            ("The answer is:\n\\[\n18.0\n\\]", "18"),
            (r"The answer is \(x + 1\).", "x+1"),
            (r"She has \( 18 \) eggs.", "18"),
            (r"\boxed{18 \text{ eggs}}", "18"),
            (r"\boxed{x = 2}", "2"),
            (r"\boxed{1{,}000}", r"1,\!000"),
            ("The answer is 9 * 2 = 18! I am sure.", "18"),
            ("Those who did not pass come to 18 a day.", "18"),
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
        for (given, expected) in [
            (r"\boxed{2 \pi}", "2"),
            (r"\boxed{2 x}", "2"),
            (r"\boxed{1, 2}", "2"),
            (r"\boxed{x = 1, y = 2}", "2"),
            (r"\boxed{x < 2}", "2"),
            (r"\boxed{3 - i}", "3"),
            (r"\boxed{5!}", "5"),
            ("5", "5!"),
            (r"\boxed{1 1/2}", "0.5"),
            ("1 1/2", "11/2"),
            ("The answer is not 18", "18"),
            ("The answer isn't 18", "18"),
            ("It is not equal to 18.", "18"),
            ("x != 18", "18"),
            ("17 and 18", "18"),
            ("18 million", "18"),
            ("18 eggs in 3 days", "18"),
        ] {
            assert!(!Match::Math.accepts(given, expected), "{given}");
        }
        assert!(!Match::Math.accepts("10000000000000001", "10000000000000000"));
        assert!(
            Match::Exact.accepts(" new YORK", "New York") && !Match::Exact.accepts("18.0", "18")
        );
    }
}
