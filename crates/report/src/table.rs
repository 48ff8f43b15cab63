//! Tables.

use std::ops::RangeBounds;

use crate::Text;

/// Rows of text under headings.
#[derive(Clone, Debug)]
pub struct Table {
    headings: Vec<Text>,
    right: Vec<bool>,
    rows: Vec<Vec<Text>>,
}

impl Table {
    /// A table with these column headings and no rows.
    pub fn new(headings: impl IntoIterator<Item = impl Into<Text>>) -> Self {
        let headings: Vec<Text> = headings.into_iter().map(Into::into).collect();
        Self { right: vec![false; headings.len()], headings, rows: Vec::new() }
    }

    /// Aligns these columns, counted from 0, to the right, as numbers should be.
    #[must_use]
    pub fn align_right(mut self, columns: impl RangeBounds<usize>) -> Self {
        for (column, right) in self.right.iter_mut().enumerate() {
            *right |= columns.contains(&column);
        }
        self
    }

    /// Appends a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<Text>>) -> &mut Self {
        self.rows.push(cells.into_iter().map(Into::into).collect());
        self
    }

    pub(crate) fn html(&self, class: &str) -> String {
        let row = |tag: &str, cells: &[Text]| {
            let cells = cells.iter().enumerate().map(|(column, Text { html })| {
                let class = if self.right.get(column) == Some(&true) { " class=\"r\"" } else { "" };
                format!("<{tag}{class}>{html}</{tag}>")
            });
            format!("<tr>{}</tr>\n", cells.collect::<String>())
        };
        let head = row("th", &self.headings);
        let body: String = self.rows.iter().map(|cells| row("td", cells)).collect();
        format!(
            "<div class=\"{class}\"><table><thead>{head}</thead><tbody>\n{body}</tbody></table></div>\n"
        )
    }
}
