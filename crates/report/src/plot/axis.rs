//! An axis: the range that it shows, its round ticks, and where a value falls on it.

/// Larger values are drawn at this size, so that no difference overflows.
const LARGEST: f64 = 1e300;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Scale {
    #[default]
    Linear,
    /// Linear, with 1 written as 100%.
    Percent,
    Log,
}

impl Scale {
    pub(super) fn shows(self, value: f64) -> bool {
        value.is_finite() && (self != Self::Log || value > 0.0)
    }

    fn transform(self, value: f64) -> f64 {
        match self {
            Self::Log => value.max(f64::MIN_POSITIVE).log10(),
            _ => value.clamp(-LARGEST, LARGEST),
        }
    }
}

pub(super) struct Axis {
    scale: Scale,
    /// The transformed values at the two ends, and their positions.
    low: f64,
    high: f64,
    span: (f64, f64),
    /// Between ticks, in transformed units.
    step: f64,
}

impl Axis {
    /// An axis over `span` for those of `values` that the scale can show, if there are any.
    pub(super) fn new(
        scale: Scale,
        values: impl IntoIterator<Item = f64>,
        span: (f64, f64),
    ) -> Option<Self> {
        let shown = values.into_iter().filter(|&value| scale.shows(value));
        let ends = shown.map(|value| scale.transform(value)).map(|value| (value, value));
        let (mut low, mut high) = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        if high - low <= (1e-9 * high.abs()).max(1e-200) {
            let margin = if high.abs() < 1e-100 { 1.0 } else { 0.5 * high.abs() };
            let is_zero = low == 0.0 && scale != Scale::Log;
            (low, high) = (if is_zero { low } else { low - margin }, high + margin);
        }
        let step = round_step((high - low) / 6.0);
        let step = if scale == Scale::Log { step.max(1.0) } else { step };
        Some(Self { scale, low, high, span, step })
    }

    /// Extends both ends to a tick.
    pub(super) fn rounded(self) -> Self {
        let low = (self.low / self.step + 1e-9).floor() * self.step;
        let high = (self.high / self.step - 1e-9).ceil() * self.step;
        Self { low, high: high.max(low + self.step), ..self }
    }

    /// Keeps the ticks of a count, such as steps, on whole numbers.
    pub(super) fn whole(self) -> Self {
        Self { step: self.step.max(1.0), ..self }
    }

    /// A value beyond the axis falls on its end.
    pub(super) fn position(&self, value: f64) -> f64 {
        let share = (self.scale.transform(value) - self.low) / (self.high - self.low);
        self.span.0 + share.clamp(0.0, 1.0) * (self.span.1 - self.span.0)
    }

    /// Positions and labels.
    pub(super) fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let first = (self.low / self.step - 1e-6).ceil() as i64;
        let last = (self.high / self.step + 1e-6).floor() as i64;
        (first..=last).map(|index| {
            let tick = index as f64 * self.step;
            match self.scale {
                Scale::Linear => (self.position(tick), written(tick, self.step)),
                Scale::Percent => {
                    (self.position(tick), written(100.0 * tick, 100.0 * self.step) + "%")
                }
                Scale::Log if tick.abs() > 4.0 => {
                    (self.position(10f64.powf(tick)), format!("1e{tick}"))
                }
                Scale::Log => {
                    let value = 10f64.powf(tick);
                    (self.position(value), written(value, value))
                }
            }
        })
    }
}

/// The least of 1, 2 or 5 times a power of ten that reaches `least`.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    power * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= least).unwrap_or(10.0)
}

/// A tick with just the digits that tell it from its neighbours.
fn written(tick: f64, step: f64) -> String {
    let magnitude = |value: f64| (value.abs().log10() + 1e-9).floor();
    if tick == 0.0 {
        "0".into()
    } else if (-4.0..5.0).contains(&magnitude(step)) {
        format!("{tick:.*}", -magnitude(step).min(0.0) as usize)
    } else {
        format!("{tick:.*e}", (magnitude(tick) - magnitude(step)).max(0.0) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        let cases = [
            (Scale::Linear, [-0.13, 0.29], "-0.2 -0.1 0 0.1 0.2 0.3"),
            (Scale::Linear, [0.0, 2.4e-6], "0 5e-7 1.0e-6 1.5e-6 2.0e-6 2.5e-6"),
            (Scale::Linear, [4.0, 4.0], "2 3 4 5 6"),
            (Scale::Percent, [0.0, 1.0], "0% 20% 40% 60% 80% 100%"),
            (Scale::Log, [0.03, 250.0], "0.01 0.1 1 10 100 1000"),
        ];
        for (scale, values, expected) in cases {
            let axis = Axis::new(scale, values, (0.0, 100.0)).unwrap().rounded();
            let (positions, labels): (Vec<_>, Vec<_>) = axis.ticks().unzip();
            assert_eq!(labels.join(" "), expected);
            assert_eq!((positions[0].round(), positions.last().unwrap().round()), (0.0, 100.0));
        }
    }
}
