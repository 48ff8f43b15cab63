//! The built-in matches.

use serde::{Deserialize, Serialize};

use super::maths;

/// How an answer is compared with a row's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Match {
    /// Equal apart from case and white space.
    Exact,
    /// Mathematically equal final answers.
    Math,
}

impl Match {
    pub(super) fn accepts(self, question: &str, given: &str, expected: &str) -> bool {
        match self {
            Self::Exact => squeezed(given) == squeezed(expected),
            Self::Math => maths::is_right(question, given, expected),
        }
    }
}

fn squeezed(text: &str) -> String {
    text.chars().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase).collect()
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
            assert!(Match::Math.accepts("", given, expected), "{given}");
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
            assert!(!Match::Math.accepts("", given, "#### 18"), "{given}");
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
            assert!(!Match::Math.accepts("", given, expected), "{given}");
        }
        assert!(!Match::Math.accepts("", "10000000000000001", "10000000000000000"));
        assert!(
            Match::Exact.accepts("", " new YORK", "New York")
                && !Match::Exact.accepts("", "18.0", "18")
        );
    }
}
