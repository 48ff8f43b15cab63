//! Reads whole numbers, `+ − × ÷` and parentheses. Nothing else has a value: an answer is never
//! run as code.

/// The longest expression, in bytes. This also bounds the depth of the recursion.
const MAX_LENGTH: usize = 1_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Operator {
    pub(super) const ALL: [Self; 4] = [Self::Add, Self::Subtract, Self::Multiply, Self::Divide];

    pub(super) fn written(symbol: char) -> Option<Self> {
        match symbol {
            '+' => Some(Self::Add),
            '-' | '−' => Some(Self::Subtract),
            '*' | '×' => Some(Self::Multiply),
            '/' | '÷' => Some(Self::Divide),
            _ => None,
        }
    }

    pub(super) fn symbol(self) -> char {
        ['+', '-', '*', '/'][self as usize]
    }

    /// `None` for a division by zero.
    pub(super) fn apply(self, a: f64, b: f64) -> Option<f64> {
        match self {
            Self::Add => Some(a + b),
            Self::Subtract => Some(a - b),
            Self::Multiply => Some(a * b),
            Self::Divide => (b != 0.0).then(|| a / b),
        }
    }
}

/// The runs of digits in a text, ascending. One that is too long to be any puzzle's is `u32::MAX`.
pub(super) fn numbers(text: &str) -> Vec<u32> {
    let runs = text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
    let mut numbers: Vec<_> = runs.map(|run| run.parse().unwrap_or(u32::MAX)).collect();
    numbers.sort_unstable();
    numbers
}

pub(super) fn evaluate(text: &str) -> Option<f64> {
    let mut reader = Reader((text.len() <= MAX_LENGTH).then_some(text)?);
    reader.sum().filter(|_| reader.0.trim().is_empty())
}

/// What is left of an expression.
struct Reader<'a>(&'a str);

impl Reader<'_> {
    fn sum(&mut self) -> Option<f64> {
        self.chain([Operator::Add, Operator::Subtract], Self::product)
    }

    fn product(&mut self) -> Option<f64> {
        self.chain([Operator::Multiply, Operator::Divide], Self::factor)
    }

    fn chain(&mut self, joints: [Operator; 2], part: fn(&mut Self) -> Option<f64>) -> Option<f64> {
        let mut value = part(self)?;
        while let Some(operator) = self.operator(joints) {
            value = operator.apply(value, part(self)?)?;
        }
        Some(value)
    }

    fn factor(&mut self) -> Option<f64> {
        if let Some(sign) = self.operator([Operator::Add, Operator::Subtract]) {
            return sign.apply(0.0, self.factor()?);
        }
        let text = self.0.trim_start();
        if let Some(inside) = text.strip_prefix('(') {
            self.0 = inside;
            let value = self.sum()?;
            self.0 = self.0.trim_start().strip_prefix(')')?;
            return Some(value);
        }
        self.0 = text.trim_start_matches(|c: char| c.is_ascii_digit());
        text[..text.len() - self.0.len()].parse().ok()
    }

    fn operator(&mut self, among: [Operator; 2]) -> Option<Operator> {
        let mut rest = self.0.trim_start().chars();
        let operator = Operator::written(rest.next()?).filter(|found| among.contains(found))?;
        self.0 = rest.as_str();
        Some(operator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_has_its_usual_meaning() {
        let cases = [
            ("2 + 3 * 4", 14.0),
            ("(2+3)×4", 20.0),
            ("10 − 4 - 3", 3.0),
            ("24 / 4 ÷ 3", 2.0),
            ("-3 * -(1 + 1)", 6.0),
            (" 7/2\n", 3.5),
        ];
        for (text, value) in cases {
            assert_eq!(evaluate(text), Some(value), "{text}");
        }
    }

    #[test]
    fn nothing_else_has_a_value() {
        let deep = "(".repeat(100_000) + "1" + &")".repeat(100_000);
        let code = ["2**3", "7//2", "7%2", "abs(1)", "1e3", "1.5", "0x1", "1 if 2 else 3", "1<<2"];
        let broken = ["", "1 2", "(1", "1)", "2(3)", "1+", "1/0", "1/(1/(2-2))", "1=1", &deep];
        for text in code.into_iter().chain(broken) {
            assert_eq!(evaluate(text), None, "{text}");
        }
    }
}
