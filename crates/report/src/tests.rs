//! Whole pages, built through the public interface.

use proptest::prelude::*;

use crate::{IntervalPlot, LinePlot, Mark, Page, Series, Table, Text};

fn page_with(plot: &LinePlot) -> String {
    let mut page = Page::new("");
    page.section("").plot(plot);
    page.render()
}

/// The commands of each path of a class.
fn paths<'a>(html: &'a str, class: &str) -> Vec<&'a str> {
    let opening = format!("<path class=\"{class}\" d=\"");
    html.split(&opening).skip(1).map(|rest| rest.split('"').next().unwrap()).collect()
}

#[test]
fn text_adds_no_markup_wherever_it_is_put() {
    let everywhere = |text: &str| {
        let mut table = Table::new([text]);
        table.row([Text::marked(Mark::Highlight, text)]);
        let lines = (LinePlot::new(text, text).note(text).reference(text, 1.0).mark(text, 1.0))
            .series(Series::new(text, [(0.0, 0.0)]))
            .series(Series::new("other", [(1.0, 1.0)]));
        let intervals =
            IntervalPlot::new(text).note(text).row(text, 1.0, 0.0, 2.0).reference(text, 0.0);
        let mut page = Page::new(text);
        page.introduction().figures([(text, text)]).warning(text).heading(text);
        (page.section(text).paragraph(text).table(&table).plot(&lines).intervals(&intervals))
            .details(text, |inside| _ = inside.preformatted(text));
        page.render()
    };
    let markup = |html: &str| html.matches(['<', '>', '"', '\'']).collect::<String>();
    let hostile = everywhere("\"'></pre><script>\u{202e}\0&amp;");
    assert_eq!(markup(&hostile), markup(&everywhere("plain")));
    assert!(hostile.contains("&lt;script&gt;\\u{202e}\\u{0}&amp;amp;"));
    assert!(!hostile.contains("//") && !hostile.contains("url("));
}

#[test]
fn points_fall_where_their_values_say_and_missing_ones_leave_gaps() {
    let mut points = vec![(0.0, 1.0), (1.0, 100.0), (2.0, f64::NAN), (3.0, 0.0)];
    points.extend([(3.5, 10.0), (4.0, 10.0)]);
    let html = page_with(&LinePlot::new("", "").log_y().series(Series::new("", points)));
    assert_eq!(paths(&html, "line"), ["M48.0 212.0 160.0 12.0M440.0 112.0 496.0 112.0"]);
}

#[test]
fn a_plot_without_data_says_so() {
    let plot = LinePlot::new("", "").reference("", 1.0).series(Series::new("", [(0.0, f64::NAN)]));
    assert!(page_with(&plot).contains("Nothing was measured"));
}

#[test]
fn many_long_series_make_a_small_page() {
    let plot = (0..30).fold(LinePlot::new("", ""), |plot, run| {
        let xs = (0..20_000).map(f64::from);
        let series = Series::new(format!("run {run}"), xs.clone().map(|x| (x, x.sin())));
        plot.series(series.band(xs.map(|x| (x, -1.0, 1.0))))
    });
    assert!(page_with(&plot).len() < 100_000);
}

#[test]
fn an_unbounded_end_is_an_arrow() {
    let mut page = Page::new("");
    page.section("").intervals(&IntervalPlot::new("").row("a", 0.5, 0.0, f64::INFINITY));
    let html = page.render();
    assert_eq!(
        paths(&html, "line"),
        [940, 316].map(|end| format!("M44.0 35H{end}.0M44.0 31v8M{end}.0 35h12m-6 -4l6 4l-6 4"))
    );
    assert!(html.contains("from 0 to ∞"));
}

proptest! {
    #[test]
    fn any_numbers_give_finite_coordinates(
        rows in prop::collection::vec(prop::array::uniform4(prop::num::f64::ANY), 0..4),
        log: bool,
    ) {
        let series = Series::new("", rows.iter().map(|row| (row[0], row[1])));
        let lines = LinePlot::new("", "").series(series.band(rows.iter().map(|r| (r[0], r[2], r[3]))));
        let intervals = rows.iter().fold(IntervalPlot::new(""), |plot, row| {
            plot.row("", row[1], row[2], row[3]).reference("", row[0])
        });
        let mut page = Page::new("");
        page.section("").plot(&if log { lines.log_y() } else { lines }).intervals(&intervals);
        let html = page.render();
        prop_assert!(!html.contains("NaN") && !html.contains("inf") && html.len() < 20_000, "{html}");
    }
}
