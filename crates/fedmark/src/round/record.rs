//! Record: the files of a settled round.

use std::path::Path;

use files::csv_text;

use crate::error::Result;
use crate::folder::{Care, csv_table, write_new};
use crate::settlement::{EARNINGS_FILE, Settlement};

pub(crate) const PAYMENTS_FILE: &str = "payments.csv";

impl Settlement {
    /// Writes `payments.csv`, `settlement.json` and, where values are traced that far,
    /// `passages.csv` and `earnings.jsonl` into `folder`.
    ///
    /// A settled round never changes: if the folder holds another result, nothing is written.
    /// Writing the same result again completes a write that was cut short.
    pub(crate) fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let json = serde_json::to_string_pretty(self).expect("a settlement has only string keys");
        let mut contents = vec![("settlement.json", json + "\n"), (PAYMENTS_FILE, self.payments())];
        if !self.details.passages.is_empty() {
            contents.push(("passages.csv", self.passage_values()));
        }
        if !self.details.earnings.is_empty() {
            contents.push((EARNINGS_FILE, self.details.earnings.join("\n") + "\n"));
        }
        Ok(write_new(folder.as_ref(), &contents, Care::Durable)?)
    }

    pub(crate) fn payments(&self) -> String {
        let header = [
            "client",
            "payment",
            "currency",
            "selected",
            "outcome",
            "value",
            "lower",
            "upper",
            "worth",
            "cost",
            "cost_penalty",
            "uncertainty_penalty",
            "privacy_penalty",
            "risk_penalty",
            "scarcity_bonus",
            "group_discount",
            "score",
            "flags",
        ];
        let rows = self.clients.iter().map(|client| {
            let flags: Vec<String> = client.flags.iter().map(ToString::to_string).collect();
            [
                csv_text(&client.id).into_owned(),
                client.payment.to_string(),
                self.currency.clone(),
                client.selected.to_string(),
                client.outcome.to_string(),
                client.value.to_string(),
                client.lower.to_string(),
                client.upper.to_string(),
                client.worth.to_string(),
                client.cost.to_string(),
                client.cost_penalty.to_string(),
                client.uncertainty_penalty.to_string(),
                client.privacy_penalty.to_string(),
                client.risk_penalty.to_string(),
                client.scarcity_bonus.to_string(),
                client.group_discount.to_string(),
                client.score.to_string(),
                flags.join(" "),
            ]
        });
        csv_table(header, rows)
    }

    fn passage_values(&self) -> String {
        let rows = self.details.passages.iter().map(|passage| {
            [
                csv_text(&self.clients[passage.client].id).into_owned(),
                csv_text(&passage.file).into_owned(),
                passage.line.to_string(),
                passage.value.to_string(),
            ]
        });
        csv_table(["client", "file", "line", "value"], rows)
    }
}
