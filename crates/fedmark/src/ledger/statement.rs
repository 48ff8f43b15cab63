//! One seller's page. Every figure on it follows from the proof at its end.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use report::{Mark, Page, Section, Table, Text, number};

use super::{Change, Extract, Period, causes};
use crate::page::{figure, percent};
use crate::payment::fixed;
use crate::settlement::Finding;
use crate::types::Money;

/// The most documents or slices in a table, and the most documents whose change is shown.
const MAX_ROWS: usize = 1000;
const MAX_MOVERS: usize = 20;
const UNNAMED: &str = "(no slice)";

impl Extract {
    /// The statement as one HTML file, which [`read`](Self::read) checks.
    pub fn page(&self) -> String {
        let (now, account) = (&self.now, self.account());
        let mut page = Page::new(format!("{}: round {}", account.statement.id, account.round));
        now.headline(page.introduction());
        now.payment(page.section("Payment"));
        if let Some(before) = self.before.as_ref() {
            now.changes(page.section(format!("Since round {}", before.account.round)), before);
        }
        if !now.earnings.documents.is_empty() {
            now.documents(page.section("Documents"));
        }
        if !now.earnings.slices.is_empty() {
            now.slices(page.section("Slices"));
        }
        let (checkpoint, operator) = (self.checkpoint(), self.proof.operator);
        let (ledger, size) = (&checkpoint.origin, checkpoint.size);
        page.section("Proof")
            .paragraph(
                "The operator has signed these figures into its ledger. To check that, get its key \
                 file by another route, and run:",
            )
            .preformatted(format!("fedmark verify {} --key operator.pub", self.file_name()))
            .preformatted(format!("ledger    {ledger}\nentries   {size}\noperator  {operator}"))
            .details("The signed entries", |section| _ = section.preformatted(self.armoured()));
        page.render()
    }
}

impl Period {
    fn money(&self, minor_units: i64) -> Money {
        self.account.settlement.contract.currency.money(minor_units)
    }

    /// The parts' values in money. The running total is what is rounded, so they sum to the worth.
    fn priced<'a>(&self, parts: impl Iterator<Item = (&'a str, f64)>) -> Vec<(&'a str, i64)> {
        let price = self.account.settlement.utility_price.minor_units() as f64;
        let (mut value, mut money) = (0.0, 0);
        let step = |(name, part): (&'a str, f64)| {
            value += part;
            let total = (value * price).round() as i64;
            (name, total.saturating_sub(std::mem::replace(&mut money, total)))
        };
        let mut priced: Vec<_> = parts.map(step).collect();
        let odd = self.account.statement.worth.minor_units().saturating_sub(money);
        priced.iter_mut().take(1).for_each(|(_, first)| *first = first.saturating_add(odd));
        priced
    }

    fn by_document(&self) -> Vec<(&str, i64)> {
        self.priced(self.earnings.documents.iter().map(|own| (&*own.name, own.value)))
    }

    fn headline(&self, section: &mut Section) {
        let (own, round) = (&self.account.statement, &self.account.settlement);
        let paid = self.account.corrections.last().map_or(own.payment, |last| last.total);
        let error = (own.std_error != 0.0).then(|| format!("± {}", number(1.96 * own.std_error)));
        let minimum = (own.terms.minimum > 0).then(|| self.money(own.terms.minimum).to_string());
        let figures = [
            ("Paid", figure(paid, round.currency.clone())),
            ("Your value", figure(number(own.value), error.unwrap_or_default())),
            ("The pool", figure(round.budget, round.currency.clone())),
        ];
        section.figures(figures.into_iter().chain(minimum.map(|sum| ("Your minimum", sum.into()))));
        section.paragraph(format!(
            "Your value is what you add to {}, averaged over the orders in which sellers could have \
             joined. Any ± is a 95% interval, for having only a sample of queries or of orders.",
            round.measure()
        ));
        let void = self.account.amendments.values().filter(|own| own.change == Change::Void);
        void.for_each(|amendment| _ = section.warning(amendment.to_string()));
        if let Some(caveat) = round.caveat() {
            section.warning(caveat);
        }
    }

    fn payment(&self, section: &mut Section) {
        let (account, own) = (&self.account, &self.account.statement);
        let mut table = Table::new(["Term", "Amount", "From"]).align_right(1..2);
        for (name, amount, why) in account.settlement.account(own) {
            table.row([name.to_owned(), amount.to_string(), why]);
        }
        for correction in &account.corrections {
            let verdict = || format!("the verdict on dispute {}", correction.dispute);
            let why = account
                .amendments
                .get(&correction.dispute)
                .map_or_else(verdict, ToString::to_string);
            table.row(["correction".to_owned(), format!("{:+}", correction.amount), why]);
        }
        section.table(&table);
        for rejection in &account.rejected {
            section.warning(format!("Rejected {}: {}", rejection.artifact, rejection.reason));
        }
        if own.withheld > 0 {
            section.warning(format!("Passages withheld, and so neither valued nor served: {}. They cost you nothing else.", own.withheld));
            own.withholdings.iter().for_each(|own| _ = section.paragraph(own.exhibit.shown()));
        }
        for Finding { flag, summary, exhibits, .. } in &own.evidence {
            let flag = Text::marked(Mark::Bad, flag);
            section.paragraph(flag.then(Mark::Plain, format!(" {summary}")));
            exhibits.iter().for_each(|exhibit| _ = section.paragraph(exhibit.shown()));
        }
    }

    fn documents(&self, section: &mut Section) {
        let mut table = Table::new(["Document", "Value", "Earned"]).align_right(1..);
        let (documents, priced) = (&self.earnings.documents, self.by_document());
        for (document, &(_, amount)) in documents.iter().zip(&priced).take(MAX_ROWS) {
            let note = if document.shared { " shared" } else { "" };
            let name = Text::from(&document.name).then(Mark::Muted, note);
            table.row([name, number(document.value).into(), self.money(amount).to_string().into()]);
        }
        if let Some(rest @ [_, ..]) = priced.get(MAX_ROWS..) {
            let amount = self.money(rest.iter().fold(0, |sum, (_, own)| own.saturating_add(sum)));
            table.row([format!("{} others", rest.len()), String::new(), amount.to_string()]);
        }
        let traced =
            " Where several of yours were found for one query, the higher ranked has more.";
        let traced = self.account.settlement.contract.grading().map_or("", |_| traced);
        section.paragraph(format!(
            "These sum to your worth. A document loses money where it pushes a better one out of the \
             top {}. One marked shared is carried by others too, and this is your part.{traced}",
            self.account.settlement.contract.top_k
        ));
        section.table(&table);
    }

    fn slices(&self, section: &mut Section) {
        let mut slices = Vec::from_iter(self.earnings.slices.iter().map(|(name, x)| (&**name, *x)));
        let rest =
            self.account.statement.value - slices.iter().map(|(_, value)| value).sum::<f64>();
        // Each slice was rounded, by up to half a unit.
        let has_rest = fixed(rest).unsigned_abs() > slices.len() as u64;
        slices.extend(has_rest.then_some((UNNAMED, rest)));
        slices.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (shares, priced) = (self.shares(), self.priced(slices.iter().copied()));
        let mut table = Table::new(["Slice", "Of the queries", "Value", "Earned"]).align_right(1..);
        for (&(name, value), (_, amount)) in slices.iter().zip(priced).take(MAX_ROWS) {
            let share = shares.get(name).map(|&share| percent(share)).unwrap_or_default();
            table.row([name.to_owned(), share, number(value), self.money(amount).to_string()]);
        }
        section.table(&table);
    }

    fn changes(&self, section: &mut Section, before: &Self) {
        let [old, new] = [before, self].map(|period| &period.account);
        let [then, now] = [old, new].map(|account| format!("Round {}", account.round));
        if old.settlement.currency != new.settlement.currency {
            let (payment, currency) = (old.statement.payment, &old.settlement.currency);
            section.paragraph(format!("{then} paid {payment} {currency}, in another currency."));
            return;
        }
        let strong = |name: &str, amount: Money| {
            [name, &amount.to_string()].map(|cell| Text::marked(Mark::Strong, cell))
        };
        let mut table = Table::new(["Cause", "Amount"]).align_right(1..);
        table.row(strong(&then, old.statement.payment));
        for (cause, amount) in causes(before, self) {
            table.row([cause.to_owned(), format!("{:+}", self.money(amount))]);
        }
        section.table(table.row(strong(&now, new.statement.payment)));

        let mut documents: BTreeMap<&str, [Option<i64>; 2]> = BTreeMap::new();
        for (side, period) in [before, self].into_iter().enumerate() {
            for (name, amount) in period.by_document() {
                documents.entry(name).or_default()[side] = Some(amount);
            }
        }
        let change = |[a, b]: [Option<i64>; 2]| b.unwrap_or(0).saturating_sub(a.unwrap_or(0));
        let mut movers =
            Vec::from_iter(documents.into_iter().filter(|&(_, both)| change(both) != 0));
        movers.sort_by_key(|&(_, both)| Reverse(change(both).unsigned_abs()));
        let mut table = Table::new(["Document", &then, &now, "Change"]).align_right(1..);
        for &(name, amounts) in movers.iter().take(MAX_MOVERS) {
            let [old, new] =
                amounts.map(|own| own.map_or("–".into(), |x| self.money(x).to_string()));
            table.row([name.to_owned(), old, new, format!("{:+}", self.money(change(amounts)))]);
        }
        if !movers.is_empty() {
            section.heading("The documents that moved most").table(&table);
        }
    }
}
