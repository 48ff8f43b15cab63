//! Named values, each with its interval.

use super::axis::{Axis, Scale};
use super::{NOTHING, figure, group, label, path, svg};
use crate::number;

/// The plot is drawn for a desk and for a phone, and the page shows one. Each has a class, a width, room for the
/// values, and the characters that names are cut to.
const SIZES: [(&str, f64, f64, usize); 2] =
    [("wide", 1040.0, 100.0, 45), ("narrow", 380.0, 64.0, 12)];
/// Room for the ticks above the first row, and the height of a row.
const TOP: f64 = 24.0;
const ROW: f64 = 22.0;
/// The width of a character.
const CHARACTER: f64 = 8.0;

/// A row for each name, with a dot at its value and a bar over its interval.
#[derive(Clone, Debug, Default)]
pub struct IntervalPlot {
    title: String,
    note: String,
    rows: Vec<Row>,
    references: Vec<(String, f64)>,
}

#[derive(Clone, Debug)]
struct Row {
    name: String,
    value: f64,
    lower: f64,
    upper: f64,
    references: Vec<f64>,
}

impl IntervalPlot {
    /// An empty plot.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// Sets a line of explanation under the title.
    #[must_use]
    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }

    /// Appends a row. An unbounded end is infinite, and is drawn as an arrow.
    #[must_use]
    pub fn row(mut self, name: impl Into<String>, value: f64, lower: f64, upper: f64) -> Self {
        self.rows.push(Row { name: name.into(), value, lower, upper, references: Vec::new() });
        self
    }

    /// Marks a value on the latest row alone, such as that row's own baseline.
    #[must_use]
    pub fn row_reference(mut self, value: f64) -> Self {
        self.rows.last_mut().into_iter().for_each(|row| row.references.push(value));
        self
    }

    /// Adds a labelled vertical line, such as zero or a threshold.
    #[must_use]
    pub fn reference(mut self, label: impl Into<String>, value: f64) -> Self {
        self.references.push((label.into(), value));
        self
    }

    pub(crate) fn html(&self) -> String {
        let drawing = |(class, width, margin, name_length)| {
            Some(format!(
                "<div class=\"{class}\">{}</div>",
                self.drawing(width, margin, name_length)?
            ))
        };
        let drawings: Option<String> = SIZES.into_iter().map(drawing).collect();
        figure("intervals", &self.title, &self.note, &drawings.unwrap_or(NOTHING.into()))
    }

    fn drawing(&self, width: f64, margin: f64, name_length: usize) -> Option<String> {
        let longest = self.rows.iter().map(|row| row.name.chars().count()).max()?;
        let names_end = CHARACTER * (longest.min(name_length) + 1) as f64;
        let left = names_end + 28.0;
        let values = self.rows.iter().flat_map(|row| [row.value, row.lower, row.upper]);
        let values = values.chain(self.rows.iter().flat_map(|row| row.references.iter().copied()));
        let values = values.chain(self.references.iter().map(|reference| reference.1));
        let axis = Axis::new(Scale::Linear, values, (left, width - margin))?.rounded();
        let bottom = TOP + ROW * self.rows.len() as f64;

        let mut html = String::new();
        // A phone has room for every other label.
        for (at, text) in axis.ticks().step_by(if width < 500.0 { 2 } else { 1 }) {
            html += &path("grid", &format!("M{at:.1} {TOP}V{bottom}"));
            html += &label("middle", at, TOP - 8.0, &text);
        }
        for (text, value) in self.references.iter().filter(|(_, value)| value.is_finite()) {
            let at = axis.position(*value);
            html += &path("reference", &format!("M{at:.1} {TOP}V{bottom}"));
            html += &label("middle", at, bottom + 14.0, text);
        }
        for (index, row) in self.rows.iter().enumerate() {
            let y = TOP + ROW * (index as f64 + 0.5);
            let [value, lower, upper] = [row.value, row.lower, row.upper].map(number);
            let parts = [
                label("name end", names_end, y + 4.0, &shortened(&row.name, name_length)),
                row.marks(&axis, y),
                label("end", width - 4.0, y + 4.0, &value),
            ];
            let tip = format!("{}: {value}, from {lower} to {upper}", row.name);
            html += &group("c0", &tip, &parts.concat());
        }
        Some(svg(&self.title, width, bottom + 20.0, &html))
    }
}

impl Row {
    fn marks(&self, axis: &Axis, y: f64) -> String {
        let references = self.references.iter().filter(|value| value.is_finite());
        let ticks = references.map(|&value| format!("M{:.1} {}v16", axis.position(value), y - 8.0));
        let mut html = path("tick", &ticks.collect::<String>());
        if !self.lower.is_nan() && !self.upper.is_nan() {
            let (from, to) = (axis.position(self.lower), axis.position(self.upper));
            let mut bar = format!("M{from:.1} {y}H{to:.1}");
            for (end, at, outwards) in [(self.lower, from, -1), (self.upper, to, 1)] {
                bar += &if end.is_finite() {
                    format!("M{at:.1} {}v8", y - 4.0)
                } else {
                    let (shaft, barb) = (12 * outwards, 6 * outwards);
                    format!("M{at:.1} {y}h{shaft}m{0} -4l{barb} 4l{0} 4", -barb)
                };
            }
            html += &path("line", &bar);
        }
        if self.value.is_finite() {
            html += &path("point", &format!("M{:.1} {y}h0", axis.position(self.value)));
        }
        html
    }
}

/// Long names tend to differ at their ends, so the middle goes.
fn shortened(name: &str, length: usize) -> String {
    let characters: Vec<char> = name.chars().collect();
    if characters.len() <= length {
        return name.to_owned();
    }
    let (start, end) = (length / 3, characters.len() - 2 * length / 3);
    characters[..start].iter().chain(&['…']).chain(&characters[end..]).collect()
}
