//! What the monitor remembers of one metric: a few windows of values, and three running figures.

/// Windows of values kept.
const KEPT: usize = 3;

#[derive(Clone, Debug)]
pub(super) struct Trace {
    window: usize,
    values: Vec<f64>,
    first: Option<f64>,
    peak: Option<f64>,
    /// The sum and the count of squared differences between successive values.
    jumps: (f64, usize),
}

impl Trace {
    pub(super) fn new(window: usize) -> Self {
        Self { window, values: Vec::new(), first: None, peak: None, jumps: (0.0, 0) }
    }

    pub(super) fn push(&mut self, value: Option<f64>) {
        let Some(value) = value.filter(|value| value.is_finite()) else { return };
        if let Some(last) = self.values.last() {
            self.jumps = (self.jumps.0 + (value - last).powi(2), self.jumps.1 + 1);
        }
        if self.values.len() == KEPT * self.window {
            self.values.remove(0);
        }
        self.values.push(value);
        if self.values.len() >= self.window {
            let level = mean(&self.values);
            self.first.get_or_insert(level);
            self.peak = Some(self.peak.map_or(level, |peak| peak.max(level)));
        }
    }

    pub(super) fn last(&self, count: usize) -> Option<&[f64]> {
        Some(&self.values[self.values.len().checked_sub(count)?..])
    }

    /// The latest window.
    pub(super) fn recent(&self) -> Option<&[f64]> {
        self.last(self.window)
    }

    /// The oldest window kept, once it no longer overlaps the latest.
    pub(super) fn earlier(&self) -> Option<&[f64]> {
        (self.values.len() >= 2 * self.window).then(|| &self.values[..self.window])
    }

    /// The mean of the latest window.
    pub(super) fn level(&self) -> Option<f64> {
        self.recent().map(mean)
    }

    /// The mean of the run's first window.
    pub(super) fn first(&self) -> Option<f64> {
        self.first
    }

    /// The highest mean that the kept values have had. Over three windows, luck raises it little.
    pub(super) fn peak(&self) -> Option<f64> {
        self.peak
    }

    /// How far the level is above `reference`, in standard errors of a difference of two windows.
    /// Noise is taken from successive differences, which a trend hardly moves.
    pub(super) fn z_score(&self, reference: f64) -> Option<f64> {
        let recent = self.recent()?;
        let squares: Vec<f64> = jumps(recent).map(|jump| jump * jump).collect();
        // Half a squared difference estimates a variance. A calm window may be luck, so it is
        // never taken to be calmer than the run.
        let usual = self.jumps.0 / self.jumps.1 as f64;
        let variances = (usual + mean(&squares).max(usual)) / 2.0;
        Some((mean(recent) - reference) / (variances / self.window as f64).sqrt().max(1e-12))
    }
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn jumps(values: &[f64]) -> impl Iterator<Item = f64> {
    values.windows(2).map(|pair| pair[1] - pair[0])
}
