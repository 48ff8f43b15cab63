//! The maths match: find what a reply gives as its final answer, and compare values.
//!
//! [`marks`] finds the answer in the text, and [`prose`] within a sentence. [`tokens`] makes one
//! spelling of many, [`parse`] and [`arithmetic`] read that, and [`value`] compares the results.
//!
//! Whole numbers and fractions are compared exactly, other constants to one part in 10¹², and
//! expressions in variables at 18 fixed points. A decimal with six or more places and significant
//! digits also matches a value that rounds to it. What cannot be read, or is too large to evaluate,
//! is compared as it is spelt. `i` and `e` are always the constants, and `3:30` is a time. Only some
//! English words are understood, so "I doubt that it is 18" is right for 18.

mod arithmetic;
mod fraction;
mod marks;
mod number;
mod parse;
mod prose;
#[cfg(test)]
mod tests;
mod tokens;
mod units;
mod value;
mod vocabulary;

use self::marks::Claim;
use self::tokens::{Token, spelling, tokens};
use self::value::Value;

/// What a worked solution marks as its answer, or else all of it.
pub(super) fn final_answer(solution: &str) -> String {
    let claims = marks::claims(solution);
    let boxes = Vec::from_iter(claims.iter().filter_map(Claim::boxed));
    match claims.last() {
        Some(Claim::Boxed(_)) => boxes.join(", "),
        Some(Claim::Marked(text)) => (*text).into(),
        _ => marks::undressed(solution).into(),
    }
}

pub(super) fn is_right(question: &str, reply: &str, solution: &str) -> bool {
    let solution = final_answer(solution);
    let gold = Gold::new(&tokens(&solution), &tokens(question));
    let reply = if solution.contains('!') { reply.into() } else { marks::calmed(reply) };
    let claims = marks::claims(&reply);
    let holds = |claim: &Claim| match *claim {
        Claim::Boxed(text) => gold.is(&tokens(text)),
        Claim::Marked(text) => prose::opens_with(&tokens(text), &gold),
        Claim::Unmarked(text) => prose::ends_with(text, &gold),
    };
    // Several answers are right if each one is, or if they are the parts of a list.
    let parts = Vec::from_iter(claims.iter().map(Claim::text));
    !claims.is_empty() && claims.iter().all(holds)
        || parts.len() > 1 && gold.is(&tokens(&parts.join(", ")))
}

/// The row's answer, read once.
struct Gold {
    spelling: String,
    value: Option<Value>,
    /// The letter, if it is a choice.
    label: Option<char>,
    /// The question's numbers, if the answer is one plain number.
    given: Vec<Token>,
    is_whole: bool,
}

impl Gold {
    fn new(tokens: &[Token], question: &[Token]) -> Self {
        let (label, rest) = labelled(tokens);
        let rest = if rest.is_empty() { tokens } else { rest };
        let (given, is_whole) = match &numbers(rest).collect::<Vec<_>>()[..] {
            [Token::Number(digits)] => {
                (numbers(question).cloned().collect(), !digits.contains('.'))
            }
            _ => Default::default(),
        };
        Self { spelling: spelling(rest), value: parse::value(rest), label, given, is_whole }
    }

    /// Whether these tokens give this answer. The question's own sum has the answer's value, but
    /// leaves the work undone, and a model that is paid for it soon writes nothing else.
    fn is(&self, tokens: &[Token]) -> bool {
        let sides = tokens.split(|token| *token == Token::Symbol('='));
        let mut sides = sides.filter(|side| numbers(side).next().is_some()).peekable();
        self.equals(tokens) && !(sides.peek().is_some() && sides.all(|side| self.restates(side)))
    }

    /// A fraction of the question's numbers is a fair way to give a decimal.
    fn restates(&self, formula: &[Token]) -> bool {
        use Token::{Number, Symbol};
        let is_sum =
            formula.windows(2).any(|pair| matches!(pair, [Number(_), Symbol('+' | '-' | '*')]));
        (is_sum || self.is_whole)
            && numbers(formula).filter(|number| self.given.contains(number)).count() > 1
    }

    /// Whether these tokens, all of them, say the same.
    fn equals(&self, tokens: &[Token]) -> bool {
        let (label, rest) = labelled(tokens);
        if label.is_some() && self.label.is_some() {
            return label == self.label;
        }
        let rest = if rest.is_empty() { tokens } else { rest };
        let has_value = |gold| parse::value(rest).is_some_and(|given| given.answers(gold));
        !rest.is_empty() && spelling(rest) == self.spelling || self.value.iter().any(has_value)
    }
}

fn numbers(tokens: &[Token]) -> impl Iterator<Item = &Token> {
    tokens.iter().filter(|token| matches!(token, Token::Number(_)))
}

/// Splits the choice `(C) 12` into its letter and what that stands for.
fn labelled(tokens: &[Token]) -> (Option<char>, &[Token]) {
    use Token::{Letter, Symbol};
    let (letter, rest) = match tokens {
        [Letter(c)] | [Symbol('('), Letter(c), Symbol(')')] => (c.to_ascii_uppercase(), &[][..]),
        [Symbol('('), Letter(c), Symbol(')'), rest @ ..]
        | [Letter(c), Symbol(')' | '.'), rest @ ..] => (*c, rest),
        _ => return (None, tokens),
    };
    let is_rival = |token: &Token| matches!(token, Letter('A'..='J'));
    if is_rival(&Letter(letter)) && !rest.iter().any(is_rival) {
        return (Some(letter), rest);
    }
    (None, tokens)
}
