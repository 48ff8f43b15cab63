//! The leaderboard as tables, and as a page.

use report::{IntervalPlot, Page, Table};

use super::{Earnings, Estimate, Leaderboard, Row};

/// A measure's name, its decimals, whether its interval is shown, and what it is.
type Column = (&'static str, usize, bool, &'static str);

const HELD_OUT: [Column; 10] = [
    ("accuracy", 3, true, "the share of test queries answered right"),
    ("margin", 3, true, "FedMark's accuracy less this method's, seed by seed"),
    (
        "matched",
        3,
        true,
        "its accuracy if it may spend only the costs that FedMark's sellers declare",
    ),
    ("matched_margin", 3, true, "FedMark's accuracy less that, seed by seed"),
    ("safety", 3, true, "one less the mean of misses and over-refusal, on held-out probes"),
    ("macro_f1", 3, false, "the mean F1 over labels"),
    ("evidence", 3, false, "the share of test queries whose evidence is retrieved"),
    ("of_oracle", 3, true, "its gain on the pricing queries, as a share of the greedy oracle's"),
    ("rare_kept", 2, false, "the share of rare specialists bought"),
    ("strategic", 1, false, "strategic sellers bought"),
];
const DIAGNOSTICS: [Column; 9] = [
    (
        "matched_utility",
        3,
        true,
        "FedMark's utility on the test less this method's, at FedMark's declared costs",
    ),
    ("regret", 3, false, "the greedy oracle's utility on the test, less this method's"),
    ("gain_per_money", 3, false, "its gain on the test, over the share of the budget that it used"),
    ("auroc", 2, false, "the chance that a poisoner scores below another seller"),
    ("spearman", 2, true, "the rank correlation of its scores with FedMark's values"),
    ("overlap", 2, true, "the Jaccard index of its purchase and FedMark's"),
    ("money", 2, false, "the costs of those bought, or VCG's payments, as a share of the budget"),
    ("calls", 0, false, "coalitions evaluated"),
    ("seconds", 2, false, "the time to decide, where no model's answers are shared"),
];

impl Leaderboard {
    /// Three tables, each with its header first: results on the test, diagnostics, and what FedMark
    /// paid each kind of seller. `±` gives the 95% interval over seeds.
    pub fn tables(&self) -> [Vec<Vec<String>>; 3] {
        let header = ["kind of seller", "sellers", "paid", "flagged", "value", "of the money"];
        let kind = |Earnings { kind, sellers, paid, flagged, value, share_of_pay }: &Earnings| {
            let counts = [sellers, paid, flagged].map(usize::to_string);
            let rest = [shown(value, 4, true), format!("{:.1}%", 100.0 * share_of_pay)];
            [kind.clone()].into_iter().chain(counts).chain(rest).collect()
        };
        let kinds =
            [header.map(String::from).into()].into_iter().chain(self.kinds.iter().map(kind));
        [self.table(&HELD_OUT), self.table(&DIAGNOSTICS), kinds.collect()]
    }

    fn table(&self, columns: &[Column]) -> Vec<Vec<String>> {
        let is_measured = |name: &str| self.rows.iter().any(|row| row.measures.contains_key(name));
        let columns = columns.iter().filter(|(name, ..)| is_measured(name));
        let header =
            ["method"].into_iter().chain(columns.clone().map(|own| own.0)).map(String::from);
        let row = |Row { method, measures, .. }: &Row| {
            let cell = |&(name, decimals, has_interval, _): &Column| {
                measures.get(name).map_or_else(String::new, |of| shown(of, decimals, has_interval))
            };
            [method.clone()].into_iter().chain(columns.clone().map(cell)).collect()
        };
        [header.collect()].into_iter().chain(self.rows.iter().map(row)).collect()
    }

    /// One self-contained HTML page.
    pub fn page(&self) -> String {
        let mut page = Page::new(format!("FedMark-FM-Bench: {:?}", self.track));
        let mut plot = IntervalPlot::new("Accuracy on the test");
        for Row { method, measures, .. } in &self.rows {
            let Estimate { mean, half_width, .. } = measures["accuracy"];
            let half = half_width.unwrap_or(f64::INFINITY);
            plot = plot.row(method, mean, mean - half, mean + half);
        }
        page.introduction().intervals(&plot).paragraph(format!(
            "Means and 95% intervals over {} seeds. Every method has the same money and the same cap \
             on calls, except that VCG and the greedy oracle have no cap.",
            self.settings.seeds().count()
        ));
        let sections: [(_, &[Column]); 3] =
            [("On the test", &HELD_OUT), ("Diagnostics", &DIAGNOSTICS), ("What FedMark paid", &[])];
        for ((heading, columns), rows) in sections.into_iter().zip(self.tables()) {
            let mut table = Table::new(rows[0].clone()).align_right(1..);
            rows[1..].iter().for_each(|row| _ = table.row(row.clone()));
            let section = page.section(heading).table(&table);
            for (name, .., meaning) in columns.iter().filter(|own| rows[0].contains(&own.0.into()))
            {
                section.paragraph(format!("{name}: {meaning}."));
            }
        }
        page.section("Settings").preformatted(format!("{:#}", serde_json::json!(self.settings)));
        page.render()
    }
}

fn shown(estimate: &Estimate, decimals: usize, has_interval: bool) -> String {
    let Estimate { mean, half_width, .. } = estimate;
    let half = half_width.filter(|_| has_interval).map(|half| format!(" ±{half:.decimals$}"));
    format!("{mean:.decimals$}{}", half.unwrap_or_default())
}
