//! A sample's mean and variance, and the rescaling that each normalisation derives from them.

use crate::batch::Normalisation;

/// The size and mean of a sample, and its sum of squared deviations.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spread {
    pub(crate) count: f64,
    pub(crate) mean: f64,
    pub(crate) squares: f64,
}

impl Spread {
    /// The pairwise update of Chan, Golub and LeVeque.
    pub(crate) fn merge(self, other: Self) -> Self {
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        let share = other.count / count.max(1.0);
        let squares = self.squares + other.squares + gap * gap * self.count * share;
        Self { count, mean: self.mean + gap * share, squares }
    }

    pub(crate) fn normalising(self, method: Normalisation) -> Rescale {
        let std = self.variance().sqrt();
        let standard = Rescale::new(self.mean, if std <= 1e-6 { 0.0 } else { 1.0 / (std + 1e-6) });
        match method {
            Normalisation::Identity => Rescale::new(0.0, 1.0),
            Normalisation::Mean => Rescale::new(self.mean, 1.0),
            Normalisation::MeanStd => standard,
            Normalisation::AsymClip => Rescale { low: -1.0, high: 3.0, ..standard },
            Normalisation::LeaveOneOut => Rescale::new(self.mean, self.count / self.freedom()),
        }
    }

    pub(crate) fn whitening(self) -> Rescale {
        Rescale::new(self.mean, 1.0 / (self.variance() + 1e-8).sqrt())
    }

    fn variance(self) -> f64 {
        self.squares / self.freedom()
    }

    /// A sample of one has no deviation, so any divisor but 0 serves it.
    fn freedom(self) -> f64 {
        (self.count - 1.0).max(1.0)
    }
}

/// The map `(x - centre) * scale`, clamped to `low..=high`.
#[derive(Clone, Copy)]
pub(crate) struct Rescale {
    pub(crate) centre: f64,
    pub(crate) scale: f64,
    pub(crate) low: f32,
    pub(crate) high: f32,
}

impl Rescale {
    fn new(centre: f64, scale: f64) -> Self {
        Self { centre, scale, low: f32::MIN, high: f32::MAX }
    }

    #[inline(always)]
    pub(crate) fn apply(self, x: f32) -> f32 {
        let y = ((f64::from(x) - self.centre) * self.scale) as f32;
        // `clamp` checks its bounds on every call, which keeps a loop from vectorising.
        if y < self.low {
            self.low
        } else if y > self.high {
            self.high
        } else {
            y
        }
    }
}
