//! A settlement for people: one seller's account as text, and the whole round as a page.

use report::{Page, Table};

use crate::settlement::{Settlement, Statement};

impl Settlement {
    /// Why `client` was paid what it was, term by term. It shows no other client's amounts.
    pub fn explain(&self, client: &Statement) -> String {
        let Statement { id, payment, worth, score, outcome, .. } = client;
        format!(
            "{id}: worth {worth}, score {score}, payment {payment} {} ({outcome})",
            self.currency
        )
    }

    /// The round as a page, to which more sections can be added.
    pub fn report(&self) -> Page {
        let mut table = Table::new(["Seller", "Payment"]).align_right(1..);
        for client in &self.clients {
            table.row([client.id.clone(), client.payment.to_string()]);
        }
        let mut page = Page::new("Market report");
        page.section("Payments").table(&table);
        page
    }
}
