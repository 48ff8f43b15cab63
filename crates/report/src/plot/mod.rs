//! Plots, as inline SVG that the page's style sheet colours.

mod axis;
mod intervals;
mod lines;

pub use intervals::IntervalPlot;
pub use lines::{LinePlot, Series};

use crate::text::Escaped;

/// The frame around a plot, with a note under its title unless that is empty.
fn figure(class: &str, title: &str, note: &str, content: &str) -> String {
    let note = if note.is_empty() { String::new() } else { format!("<p>{}</p>", Escaped(note)) };
    let title = Escaped(title);
    format!("<figure class=\"{class}\"><figcaption>{title}</figcaption>{note}{content}</figure>\n")
}

fn svg(title: &str, width: f64, height: f64, content: &str) -> String {
    let title = Escaped(title);
    format!(
        "<svg viewBox=\"0 0 {width} {height}\" role=\"img\" aria-label=\"{title}\">{content}</svg>"
    )
}

/// `data` is path commands, never a user's text.
fn path(class: &str, data: &str) -> String {
    if data.is_empty() { String::new() } else { format!("<path class=\"{class}\" d=\"{data}\"/>") }
}

fn label(class: &str, x: f64, y: f64, text: &str) -> String {
    format!("<text class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\">{}</text>", Escaped(text))
}

/// A group that shows `tip` under the pointer.
fn group(class: &str, tip: &str, content: &str) -> String {
    format!("<g class=\"{class}\"><title>{}</title>{content}</g>", Escaped(tip))
}

const NOTHING: &str = "<p>Nothing was measured.</p>";
