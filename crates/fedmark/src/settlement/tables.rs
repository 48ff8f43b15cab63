//! The files of a settled round.

use std::path::Path;

use files::csv_text;

use super::{EARNINGS_FILE, Flag, PassageValue, Settlement, Statement, Withheld};
use crate::system::{Care, csv_table, write_new};
use crate::types::{Result, json_lines};

pub(crate) const PAYMENTS_FILE: &str = "payments.csv";
pub(crate) const SETTLEMENT_FILE: &str = "settlement.json";
pub(crate) const PASSAGES_FILE: &str = "passages.csv";
const SERVED_FILE: &str = "served.jsonl";
const WITHHELD_FILE: &str = "withheld.csv";
/// All that [`Settlement::write`] may write.
pub(crate) const FILES: [&str; 6] =
    [PAYMENTS_FILE, SETTLEMENT_FILE, PASSAGES_FILE, EARNINGS_FILE, SERVED_FILE, WITHHELD_FILE];

type Cell = fn(&Statement, &Settlement) -> String;

/// Of `payments.csv`.
pub(super) const COLUMNS: [(&str, Cell); 18] = [
    ("client", |client, _| csv_text(&client.id).into_owned()),
    ("payment", |client, _| client.payment.to_string()),
    ("currency", |_, round| round.currency.clone()),
    ("selected", |client, _| client.selected.to_string()),
    ("outcome", |client, _| client.outcome.to_string()),
    ("value", |client, _| client.value.to_string()),
    ("lower", |client, _| client.lower.to_string()),
    ("upper", |client, _| client.upper.to_string()),
    ("worth", |client, _| client.worth.to_string()),
    ("cost", |client, _| client.cost.to_string()),
    ("cost_penalty", |client, _| client.cost_penalty.to_string()),
    ("uncertainty_penalty", |client, _| client.uncertainty_penalty.to_string()),
    ("privacy_penalty", |client, _| client.privacy_penalty.to_string()),
    ("risk_penalty", |client, _| client.risk_penalty.to_string()),
    ("scarcity_bonus", |client, _| client.scarcity_bonus.to_string()),
    ("group_discount", |client, _| client.group_discount.to_string()),
    ("score", |client, _| client.score.to_string()),
    ("flags", |client, _| Vec::from_iter(client.flags.iter().map(Flag::to_string)).join(" ")),
];

impl Settlement {
    /// Writes into `folder` those of the [`FILES`] that it has the details for.
    ///
    /// A settled round never changes: if the folder holds another result, nothing is written.
    /// Writing the same result again completes a write that was cut short.
    pub(crate) fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let json = serde_json::to_string_pretty(self).expect("a settlement has only string keys");
        let mut contents = vec![(SETTLEMENT_FILE, json + "\n"), (PAYMENTS_FILE, self.payments())];
        if !self.details.passages.is_empty() {
            contents.push((PASSAGES_FILE, self.passage_values()));
        }
        if !self.details.earnings.is_empty() {
            contents.push((EARNINGS_FILE, self.details.earnings.join("\n") + "\n"));
        }
        if !self.details.withheld.is_empty() {
            contents.extend([
                (SERVED_FILE, json_lines(self.served())),
                (WITHHELD_FILE, self.withheld()),
            ]);
        }
        Ok(write_new(folder.as_ref(), &contents, Care::Durable)?)
    }

    pub(crate) fn payments(&self) -> String {
        let rows = self.clients.iter().map(|client| COLUMNS.map(|(_, cell)| cell(client, self)));
        csv_table(COLUMNS.map(|(name, _)| name), rows)
    }

    fn withheld(&self) -> String {
        let lists = self.clients.iter().zip(&self.details.withheld);
        let row = |(client, Withheld { cause, exhibit: own }): (&Statement, &Withheld)| {
            let cells = [
                &client.id,
                &own.file,
                &own.line.to_string(),
                &cause.to_string(),
                &own.reason,
                &own.text,
            ];
            cells.map(|cell| csv_text(cell).into_owned())
        };
        let rows =
            lists.flat_map(|(client, list)| list.iter().map(move |own| (client, own))).map(row);
        csv_table(["client", "file", "line", "cause", "reason", "text"], rows)
    }

    fn passage_values(&self) -> String {
        let text = |text: &str| csv_text(text).into_owned();
        let rows = self.details.passages.iter().map(
            |PassageValue { client, file, line, value, section, .. }| {
                let section = text(section.as_deref().unwrap_or_default());
                [
                    text(&self.clients[*client].id),
                    text(file),
                    line.to_string(),
                    value.to_string(),
                    section,
                ]
            },
        );
        csv_table(["client", "file", "line", "value", "section"], rows)
    }
}
