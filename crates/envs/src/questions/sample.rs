//! Word problems made from four patterns, so that `math` runs without data.

use super::Question;
use super::rows::{Keyed, keyed};

pub(super) const NOTE: &str = "no `data` is given, so this is a sample of 256 generated word \
    problems; for real ones, give a file of GSM8K (github.com/openai/grade-school-math) or \
    MetaMathQA (huggingface.co/datasets/meta-math/MetaMathQA)";

pub(super) fn questions() -> Vec<Keyed<Question>> {
    let numbers = (2..10).flat_map(|a| (2..10).map(move |b| (a, b)));
    let question = |(prompt, answer): (String, u32)| {
        let answers = vec![answer.to_string()];
        keyed(&prompt.clone(), Question { prompt, answers, ..Question::default() })
    };
    numbers.flat_map(|(a, b)| problems(a, b)).map(question).collect()
}

fn problems(a: u32, b: u32) -> [(String, u32); 4] {
    let (cars, rope) = (3 * a, a * b + a);
    [
        (
            format!(
                "A ferry holds {cars} cars, and {b} more drive on. How many cars are on it now?"
            ),
            cars + b,
        ),
        (
            format!(
                "A baker fills {a} trays with {b} rolls each, and sells 3 rolls. How many are left?"
            ),
            a * b - 3,
        ),
        (
            format!(
                "A rope of {rope} metres is cut into {a} equal pieces. How many metres long is each?"
            ),
            b + 1,
        ),
        (
            format!(
                "A pen costs {a} coins, and a book {b} times as much. How many coins do both cost?"
            ),
            a + a * b,
        ),
    ]
}
