//! The page and its sections.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::text::Escaped;
use crate::{IntervalPlot, LinePlot, Table, Text};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("listing.js");

/// One HTML document.
#[derive(Clone, Debug)]
pub struct Page {
    title: String,
    introduction: Section,
    sections: Vec<(String, Section)>,
}

impl Page {
    /// An empty page.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), introduction: Section::default(), sections: Vec::new() }
    }

    /// What stands under the title, before the first section.
    pub fn introduction(&mut self) -> &mut Section {
        &mut self.introduction
    }

    /// Appends a section, and returns it to be filled.
    pub fn section(&mut self, heading: impl Into<String>) -> &mut Section {
        &mut self.sections.push_mut((heading.into(), Section::default())).1
    }

    /// The whole document.
    pub fn render(&self) -> String {
        let (mut links, mut sections) = (String::new(), String::new());
        for (index, (heading, Section { html })) in self.sections.iter().enumerate() {
            let heading = Escaped(heading);
            links += &format!("<a href=\"#s{index}\">{heading}</a>");
            sections +=
                &format!("<section id=\"s{index}\">\n<h2>{heading}</h2>\n{html}</section>\n");
        }
        let (title, introduction) = (Escaped(&self.title), &self.introduction.html);
        let (mut allowed, mut script) = (String::new(), String::new());
        if sections.contains("<div class=\"table listing\">") {
            // A browser hashes the script with its own line ends, whatever the checkout's were.
            let source = SCRIPT.replace('\r', "");
            allowed = format!(
                "; script-src 'sha256-{}'",
                BASE64_STANDARD.encode(Sha256::digest(&source))
            );
            script = format!("<script>{source}</script>\n");
        }
        format!(
            r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'{allowed}">
<title>{title}</title>
<style>
{STYLE}</style>
</head>
<body>
<header><h1>{title}</h1><nav>{links}</nav></header>
<section>
{introduction}</section>
{sections}{script}</body>
</html>
"#
        )
    }
}

/// A part of a page. Each method appends a block; line plots in a row sit side by side.
#[derive(Clone, Debug, Default)]
pub struct Section {
    html: String,
}

impl Section {
    /// A heading within the section.
    pub fn heading(&mut self, text: impl Into<Text>) -> &mut Self {
        self.block("<h3>", text, "</h3>")
    }

    /// A paragraph.
    pub fn paragraph(&mut self, text: impl Into<Text>) -> &mut Self {
        self.block("<p>", text, "</p>")
    }

    /// A paragraph that the reader must not miss.
    pub fn warning(&mut self, text: impl Into<Text>) -> &mut Self {
        self.block("<p class=\"warning\">", text, "</p>")
    }

    /// Text in a fixed-width font, with its spaces and line breaks kept.
    pub fn preformatted(&mut self, text: impl Into<Text>) -> &mut Self {
        // A parser drops one newline after the tag, so this one protects the text's own.
        self.block("<pre>\n", text, "</pre>")
    }

    /// A row of headline figures, each a label and a value.
    pub fn figures(
        &mut self,
        figures: impl IntoIterator<Item = (impl Into<Text>, impl Into<Text>)>,
    ) -> &mut Self {
        self.html += "<dl>";
        for (label, value) in figures {
            self.block("<div><dt>", label, "</dt>").block("<dd>", value, "</dd></div>");
        }
        self.markup("</dl>\n")
    }

    /// A table. A long one scrolls under its headings.
    pub fn table(&mut self, table: &Table) -> &mut Self {
        self.markup(&table.html("table"))
    }

    /// A table at its full length, whose text wraps to fit the page.
    pub fn whole_table(&mut self, table: &Table) -> &mut Self {
        self.markup(&table.html("table whole"))
    }

    /// A table at its full length, which the reader can search, and sort by any column.
    pub fn listing(&mut self, table: &Table) -> &mut Self {
        self.markup(&table.html("table listing"))
    }

    /// A line plot.
    pub fn plot(&mut self, plot: &LinePlot) -> &mut Self {
        self.markup(&plot.html())
    }

    /// A plot of values with their intervals.
    pub fn intervals(&mut self, plot: &IntervalPlot) -> &mut Self {
        self.markup(&plot.html())
    }

    /// Blocks that stay folded until the reader opens their summary.
    pub fn details(&mut self, summary: impl Into<Text>, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.block("<details><summary>", summary, "</summary><section>");
        fill(self);
        self.markup("</section></details>\n")
    }

    fn block(&mut self, open: &str, text: impl Into<Text>, close: &str) -> &mut Self {
        self.markup(open).markup(&text.into().html).markup(close).markup("\n")
    }

    fn markup(&mut self, html: &str) -> &mut Self {
        self.html += html;
        self
    }
}
