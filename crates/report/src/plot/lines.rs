//! Line plots.

use super::axis::{Axis, Scale};
use super::{NOTHING, figure, group, label, path, svg};
use crate::text::Escaped;

const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 250.0;
/// The edges of the area that holds the data.
const LEFT: f64 = 48.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = HEIGHT - 38.0;

/// The points that a plot draws, shared among its series, and the least and most for one series.
const POINTS: usize = 3000;
const POINTS_PER_SERIES: (usize, usize) = (60, 600);
/// A series this short shows a dot at each point.
const DOTTED: usize = 25;
const COLOURS: usize = 10;

/// One line of a [`LinePlot`].
#[derive(Clone, Debug)]
pub struct Series {
    name: String,
    points: Vec<(f64, f64)>,
    band: Vec<(f64, f64, f64)>,
}

impl Series {
    /// A line through `(x, y)` points, in order of `x`. A `y` that is NaN or infinite leaves a
    /// gap. Series of one name share a colour and an entry in the legend.
    pub fn new(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { name: name.into(), points: points.into_iter().collect(), band: Vec::new() }
    }

    /// Shades an interval around the line, from `(x, lower, upper)` points. An infinite end
    /// reaches the plot's edge.
    #[must_use]
    pub fn band(mut self, band: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        self.band = band.into_iter().collect();
        self
    }
}

/// Lines over a common pair of axes. Long series are thinned in a way that keeps their spikes.
#[derive(Clone, Debug, Default)]
pub struct LinePlot {
    title: String,
    x_label: String,
    note: String,
    y_scale: Scale,
    included_x: Vec<f64>,
    included: Vec<f64>,
    series: Vec<Series>,
    references: Vec<(String, f64)>,
    marks: Vec<(String, f64)>,
}

impl LinePlot {
    /// An empty plot. The title names what is on the y axis.
    pub fn new(title: impl Into<String>, x_label: impl Into<String>) -> Self {
        Self { title: title.into(), x_label: x_label.into(), ..Self::default() }
    }

    /// Sets a line of explanation under the title.
    #[must_use]
    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }

    /// Adds a line. Colours go to names in the order in which they first come, with or without
    /// points, so plots that list the same names agree.
    #[must_use]
    pub fn series(mut self, series: Series) -> Self {
        self.series.push(series);
        self
    }

    /// Adds a labelled horizontal line, such as a baseline.
    #[must_use]
    pub fn reference(mut self, label: impl Into<String>, y: f64) -> Self {
        self.references.push((label.into(), y));
        self
    }

    /// Flags an `x` at which something happened. The label shows under the pointer.
    #[must_use]
    pub fn mark(mut self, label: impl Into<String>, x: f64) -> Self {
        self.marks.push((label.into(), x));
        self
    }

    /// Makes the y axis reach this value, whatever the data.
    #[must_use]
    pub fn include(mut self, y: f64) -> Self {
        self.included.push(y);
        self
    }

    /// Makes the x axis reach this value, whatever the data.
    #[must_use]
    pub fn include_x(mut self, x: f64) -> Self {
        self.included_x.push(x);
        self
    }

    /// Writes the y axis in per cent, with 1 as 100%.
    #[must_use]
    pub fn percent(self) -> Self {
        Self { y_scale: Scale::Percent, ..self }
    }

    /// Makes the y axis logarithmic. Points that are not positive leave gaps.
    #[must_use]
    pub fn log_y(self) -> Self {
        Self { y_scale: Scale::Log, ..self }
    }

    pub(crate) fn html(&self) -> String {
        let content = self.axes().map_or(NOTHING.into(), |(x, y)| {
            // A reference's label lies under the lines, so that it hides none.
            let layers = [self.grid(&x, &y), self.levels(&y), self.lines(&x, &y), self.flags(&x)];
            svg(&self.title, WIDTH, HEIGHT, &layers.concat()) + &self.legend()
        });
        figure("lines", &self.title, &self.note, &content)
    }

    fn shows(&self, (x, y): (f64, f64)) -> bool {
        x.is_finite() && self.y_scale.shows(y)
    }

    fn axes(&self) -> Option<(Axis, Axis)> {
        let points = self.series.iter().flat_map(|series| series.points.iter().copied());
        points.clone().find(|&point| self.shows(point))?;
        let xs = (points.clone().map(|(x, _)| x))
            .chain(self.marks.iter().map(|mark| mark.1))
            .chain(self.included_x.iter().copied());
        let bands = self.series.iter().flat_map(|series| &series.band);
        let ys = (points.map(|(_, y)| y))
            .chain(bands.flat_map(|&(_, lower, upper)| [lower, upper]))
            .chain(self.references.iter().map(|reference| reference.1))
            .chain(self.included.iter().copied());
        let x = Axis::new(Scale::Linear, xs.clone(), (LEFT, RIGHT))?;
        let x = if xs.into_iter().all(|x| x.fract() == 0.0) { x.whole() } else { x };
        Some((x, Axis::new(self.y_scale, ys, (BOTTOM, TOP))?.rounded()))
    }

    fn grid(&self, x: &Axis, y: &Axis) -> String {
        let mut rules = String::new();
        let mut labels = label("middle", (LEFT + RIGHT) / 2.0, HEIGHT - 4.0, &self.x_label);
        for (at, text) in y.ticks() {
            rules += &format!("M{LEFT} {at:.1}H{RIGHT}");
            labels += &label("end", LEFT - 7.0, at + 4.0, &text);
        }
        for (at, text) in x.ticks() {
            rules += &format!("M{at:.1} {BOTTOM}v4");
            labels += &label("middle", at, BOTTOM + 18.0, &text);
        }
        path("grid", &rules) + &labels
    }

    fn lines(&self, x: &Axis, y: &Axis) -> String {
        let budget = (POINTS / self.series.len()).clamp(POINTS_PER_SERIES.0, POINTS_PER_SERIES.1);
        let place = |&(a, b): &(f64, f64)| format!("{:.1} {:.1}", x.position(a), y.position(b));
        let drawn = self.series.iter().filter(|series| !series.points.is_empty());
        let crowded = drawn.clone().count() > 4;
        let names = self.names();
        let draw = |series: &Series| {
            let mut band = String::new();
            for run in
                series.band.split(|&(x, lower, upper)| (x + lower).is_nan() || upper.is_nan())
            {
                let outline: Vec<_> = outline(run, budget).iter().map(place).collect();
                if !outline.is_empty() {
                    band += &format!("M{}Z", outline.join(" "));
                }
            }
            let (mut line, mut dots) = (String::new(), String::new());
            let points = thin(&series.points, budget, |point| self.shows(point));
            for run in points.split(|&point| !self.shows(point)) {
                let run: Vec<_> = run.iter().map(place).collect();
                if run.len() > 1 {
                    line += &format!("M{}", run.join(" "));
                }
                if run.len() == 1 || (series.points.len() <= DOTTED && !crowded) {
                    dots.extend(run.iter().map(|point| format!("M{point}h0")));
                }
            }
            let index = names.iter().position(|&name| name == series.name).unwrap_or(0);
            let class = style(index) + if crowded { " crowd" } else { "" };
            let paths = [path("band", &band), path("line", &line), path("dots", &dots)];
            group(&class, &series.name, &paths.concat())
        };
        drawn.map(draw).collect()
    }

    fn levels(&self, y: &Axis) -> String {
        let mut html = String::new();
        for (text, value) in self.references.iter().filter(|(_, y)| self.y_scale.shows(*y)) {
            let at = y.position(*value);
            html += &path("reference", &format!("M{LEFT} {at:.1}H{RIGHT}"));
            let baseline = if at > BOTTOM - 18.0 { at - 5.0 } else { at + 14.0 };
            html += &label("end label", RIGHT - 2.0, baseline, text);
        }
        html
    }

    fn flags(&self, x: &Axis) -> String {
        let mut html = String::new();
        for (text, value) in self.marks.iter().filter(|(_, x)| x.is_finite()) {
            let at = x.position(*value);
            let pole = path("mark", &format!("M{at:.1} {TOP}V{BOTTOM}"));
            html += &group("", text, &(pole + &path("flag", &format!("M{at:.1} {TOP}l-5-9h10Z"))));
        }
        html
    }

    fn names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for series in &self.series {
            if !names.contains(&&*series.name) {
                names.push(&*series.name);
            }
        }
        names
    }

    /// Empty when there is only one name.
    fn legend(&self) -> String {
        let names = self.names();
        if names.len() < 2 {
            return String::new();
        }
        let is_drawn = |name| self.series.iter().any(|s| s.name == name && !s.points.is_empty());
        let entries = names.into_iter().enumerate().filter(|&(_, name)| is_drawn(name));
        let entries = entries.map(|(index, name)| {
            let (class, sample, name) = (style(index), path("line", "M1 4H19"), Escaped(name));
            format!("<span><svg class=\"{class}\" viewBox=\"0 0 20 8\">{sample}</svg>{name}</span>")
        });
        format!("<p class=\"legend\">{}</p>", entries.collect::<String>())
    }
}

/// The classes of the `index`-th name: the colours come round again dashed, then dotted.
fn style(index: usize) -> String {
    format!("c{}{}", index % COLOURS, ["", " dashed", " dotted"][index / COLOURS % 3])
}

/// At most `budget` points: the lowest and the highest of each stretch, in order. A stretch with
/// nothing to show keeps one of its points, and so stays a gap.
fn thin(
    points: &[(f64, f64)],
    budget: usize,
    shows: impl Fn((f64, f64)) -> bool,
) -> Vec<(f64, f64)> {
    if points.len() <= budget {
        return points.to_vec();
    }
    let mut kept = Vec::with_capacity(budget);
    for stretch in points.chunks(points.len().div_ceil(budget / 2)) {
        let shown = (0..stretch.len()).filter(|&index| shows(stretch[index]));
        let by_height = |a: &usize, b: &usize| stretch[*a].1.total_cmp(&stretch[*b].1);
        let lowest = shown.clone().min_by(by_height).unwrap_or(0);
        let highest = shown.max_by(by_height).unwrap_or(0);
        kept.extend([lowest.min(highest), lowest.max(highest)].map(|index| stretch[index]));
    }
    kept.dedup();
    kept
}

/// The corners of a band: along its upper edge and back along its lower one. Thinning only widens it.
fn outline(band: &[(f64, f64, f64)], budget: usize) -> Vec<(f64, f64)> {
    let stretches = band.chunks(band.len().div_ceil(budget / 2).max(1));
    let (mut upper, lower): (Vec<_>, Vec<_>) = stretches
        .map(|stretch| {
            let x = stretch[stretch.len() / 2].0;
            let lower = stretch.iter().map(|point| point.1).fold(f64::INFINITY, f64::min);
            let upper = stretch.iter().map(|point| point.2).fold(f64::NEG_INFINITY, f64::max);
            ((x, upper), (x, lower))
        })
        .unzip();
    upper.extend(lower.into_iter().rev());
    upper
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_spikes_and_gaps() {
        let height = |step| match step {
            31_337 => 50.0,
            40_001 => -7.0,
            60_000..70_000 => f64::NAN,
            _ => f64::sin(f64::from(step)),
        };
        let points: Vec<_> = (0..100_000).map(|step| (f64::from(step), height(step))).collect();
        let kept = thin(&points, 100, |(_, y)| y.is_finite());
        assert!(kept.len() <= 100 && kept.is_sorted_by_key(|point| point.0));
        assert!(kept.contains(&(31_337.0, 50.0)) && kept.contains(&(40_001.0, -7.0)));
        assert!(kept.iter().any(|point| point.1.is_nan()));
    }
}
