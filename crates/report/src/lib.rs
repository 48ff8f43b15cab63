//! Self-contained HTML pages and their plots. This crate serves `ragen` and `fedmark`, and is not
//! a supported interface.
//!
//! A page loads nothing, and follows the reader's light or dark setting. Its only script sorts and
//! searches [listings](Section::listing). Every string is text: there is no way to put markup on a page.
//!
//! ```
//! use report::{LinePlot, Mark, Page, Series, Table, Text};
//!
//! let mut table = Table::new(["Run", "Success"]).align_right(1..);
//! table.row(["<baseline>", "61%"]);
//!
//! let curve = Series::new("baseline", [(0.0, 0.1), (50.0, 0.4), (100.0, 0.61)]);
//! let plot = LinePlot::new("Success", "Step").percent().series(curve).reference("random", 0.17);
//!
//! let mut page = Page::new("Results");
//! page.section("Summary")
//!     .paragraph(Text::from("The run ").then(Mark::Good, "finished").then(Mark::Plain, "."))
//!     .table(&table)
//!     .plot(&plot);
//! assert!(page.render().contains("&lt;baseline&gt;"));
//! ```

mod margin;
mod page;
mod plot;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub use margin::margin;
pub use page::{Page, Section};
pub use plot::{IntervalPlot, LinePlot, Series};
pub use table::Table;
pub use text::{Mark, Text, counted, number};
