//! The whole round as one page.

use std::cmp::Reverse;

use report::{IntervalPlot, Mark, Page, Section, Table, Text, number};

use super::{figure, percent, pipeline};
use crate::contract::{Metric, Outside, Players, Uncertainty};
use crate::payment::{Outcome, Policy, fixed, from_millionths};
use crate::settlement::{Finding, Quality, Settlement, Slice, Statement};
use crate::types::Money;

/// The most sellers in a table, in the plot, and with their evidence shown.
const MAX_ROWS: usize = 1000;
const MAX_PLOTTED: usize = 30;
const MAX_FLAGGED: usize = 200;

impl Settlement {
    /// The round as a page, to which more sections can be added.
    pub fn report(&self) -> Page {
        let mut clients: Vec<&Statement> = self.clients.iter().collect();
        clients.sort_by_key(|client| Reverse((client.payment, client.terms.value)));
        let mut page = Page::new("Market report");
        self.headline(page.introduction());
        payments(page.section("Payments"), &clients, self.contract.rule().summary);
        self.values(page.section("Values"), &clients);
        match self.utility.as_ref().zip(self.contract.pipeline.as_ref()) {
            Some((utility, recipe)) => pipeline::utility(page.section("Pipeline"), utility, recipe),
            None if self.contract.outside.is_some() => {}
            None => credit(page.section("Ordered and unordered credit"), &clients),
        }
        if !self.contract.has_command() {
            self.coverage(page.section("Slices"));
        }
        withheld(page.section("Withheld passages"), &clients);
        flags(page.section("Flags"), &clients);
        self.terms(page.section("Contract"));
        page
    }

    fn headline(&self, section: &mut Section) {
        let count = |is: fn(&&Statement) -> bool| {
            figure(self.clients.iter().filter(is).count(), format!("of {}", self.clients.len()))
        };
        let (show, labels): (fn(f64) -> String, _) = match self.contract.outside {
            Some(Outside::Command { .. }) => (number, ["Utility", ""]),
            Some(Outside::Answers(_)) => (percent, ["Mean grade", "Mean grade on the test"]),
            None => (percent, ["Pricing queries answered", "Test queries answered"]),
        };
        let quality = |q: Quality| figure(show(q.selected), format!("{} with all", show(q.all)));
        let figures = [
            ("Paid", figure(self.paid, format!("of {} {}", self.budget, self.currency))),
            ("Sellers paid", count(|client| client.payment.minor_units() > 0)),
            ("Sellers flagged", count(|client| !client.flags.is_empty())),
            (labels[0], quality(self.quality)),
        ];
        let test = self.test.map(|test| (labels[1], quality(test)));
        let unaided = self.utility.filter(|_| self.contract.outside.is_some());
        let unaided = unaided.map(|of| ("With no seller", Text::from(show(of.none.total))));
        section.figures(figures.into_iter().chain(test).chain(unaided));
        if let Some(caveat) = self.caveat() {
            section.warning(caveat);
        }
    }

    fn values(&self, section: &mut Section, clients: &[&Statement]) {
        let is_charged = self.contract.payment.weights.uncertainty != 0;
        let charged = match (is_charged, self.contract.value.uncertainty) {
            (true, Uncertainty::Queries) => {
                "Payment is on a lower bound taken from the same error."
            }
            (true, _) if self.calls > 0 => {
                "Payment depends only on the part that comes from sampling coalitions."
            }
            _ => "Payment does not depend on them.",
        };
        let (count, items) = (self.quality.queries.used, self.items());
        let (what, basis) = match self.utility {
            None => ("Share of the queries", "are exact for".to_owned()),
            Some(_) => ("Utility", format!("come from {} coalitions on", self.calls)),
        };
        let note = match self.contract.has_command() {
            true => format!("Bars are ±1.96 standard errors, from {} coalitions.", self.calls),
            false => format!(
                "Values {basis} the {count} pricing {items}. Bars are ±1.96 standard errors, taking \
                 those {items} as a sample of the ones to come. {charged}"
            ),
        };
        let title = format!("{what} that each seller adds");
        let mut plot = IntervalPlot::new(title).note(note).reference("no value", 0.0);
        for Statement { id, value, std_error, .. } in clients.iter().take(MAX_PLOTTED) {
            plot = plot.row(id, *value, value - 1.96 * std_error, value + 1.96 * std_error);
        }
        section.intervals(&plot);
        more(section, clients.len(), MAX_PLOTTED);
    }

    fn coverage(&self, section: &mut Section) {
        let headings = ["Slice", "Queries", "Answered by all", "By those bought", "Shortage"];
        let mut table = Table::new(headings).align_right(1..);
        let Quality { all, selected, queries } = self.quality;
        let whole = [queries.used.to_string(), percent(all), percent(selected), String::new()];
        let name = Text::marked(Mark::Strong, "All queries");
        table.row([name].into_iter().chain(whole.map(Text::from)));
        for Slice { name, queries, all, selected, shortage, .. } in
            self.slices.iter().take(MAX_ROWS)
        {
            let [all, selected, shortage] = [*all, *selected, *shortage].map(percent);
            table.row([name.clone(), queries.to_string(), all, selected, shortage]);
        }
        let about = if self.slices.is_empty() {
            "The queries name no slices, so nobody earns the scarcity bonus."
        } else {
            "A slice is short when fewer passages answer it than the average slice, and value in it \
             earns the scarcity bonus."
        };
        let unsold = format!("Queries whose evidence nobody sells: {}.", queries.unsold);
        section.paragraph(format!("{about} {unsold}")).table(&table);
        more(section, self.slices.len(), MAX_ROWS);
    }

    fn terms(&self, section: &mut Section) {
        let Policy { term_price, cost_floor, ring_cap, reserve, .. } = self.contract.payment;
        let [lambda, beta, gamma, eta, rho] =
            self.contract.payment.weights.all().map(from_millionths);
        let money = |amount| format!("{} {}", self.contract.currency.money(amount), self.currency);
        let is_staged = self.utility.is_some() && self.contract.outside.is_none();
        let players = match self.contract.value.players {
            _ if self.contract.has_command() => "sellers",
            _ if is_staged => "sellers, once in each stage",
            Players::Passages => "passages",
            Players::Clients => "sellers",
        };
        let utility = match self.utility {
            Some(_) => self.measure(),
            None => format!("share of queries with gold in the top {}", self.contract.top_k),
        };
        let mut table = Table::new(["Term", "Setting"]);
        table
            .row(["Utility", &utility])
            .row(["Players", players])
            .row(["Price", &money(self.utility_price.minor_units())])
            .row(["Unit", &term_price.map_or("each seller's price × lower bound".into(), money)])
            .row(["Floor on cost", &money(cost_floor)])
            .row(["Cap on a ring", &(percent(from_millionths(ring_cap)) + " of the budget")])
            .row(["Reserve check", if reserve { "on" } else { "off" }]);
        if let Some(grading) = self.contract.grading() {
            let judge = grading.judge.as_ref().or(grading.reader.as_ref());
            let grade = match (grading.grade(), judge) {
                (Metric::Judge, Some(judge)) => format!("by {}", judge.model),
                (Metric::Exact, _) => "exact match".into(),
                (Metric::F1, _) => "token F1".into(),
                _ => "by the operator's command".into(),
            };
            if let Some(reader) = &grading.reader {
                table.row(["Reader", &reader.model]);
            }
            table.row(["Grade", &grade]);
        }
        for part in &self.contract.custom {
            table.row(["The operator's own code", &part.to_string()]);
        }
        let terms = format!("{gamma} × privacy + {eta} × risk − {rho} × scarcity");
        let rule = format!("price × (value − {lambda} × σ) − {beta} × cost − unit × ({terms})");
        section.preformatted(format!("score = {rule}")).table(&table);
    }
}

fn payments(section: &mut Section, clients: &[&Statement], rule: &str) {
    type Term = (&'static str, fn(&Statement) -> Money);
    let mut terms: Vec<Term> = vec![
        ("− Uncertainty", |client| client.uncertainty_penalty),
        ("− Cost", |client| client.cost_penalty),
        ("− Privacy", |client| client.privacy_penalty),
        ("− Risk", |client| client.risk_penalty),
        ("+ Scarcity", |client| client.scarcity_bonus),
        ("− Groups", |client| client.group_discount),
    ];
    terms.retain(|(_, amount)| clients.iter().any(|client| amount(client).minor_units() != 0));
    terms.insert(0, ("Worth", |client| client.worth));
    terms.push(("= Score", |client| client.score));

    let names = terms.iter().map(|(name, _)| *name);
    let headings = ["Seller", "Outcome", "Payment"].into_iter().chain(names);
    let mut table = Table::new(headings).align_right(2..);
    for client in clients.iter().take(MAX_ROWS) {
        let mark = match client.outcome {
            Outcome::Paid | Outcome::Minimum => Mark::Good,
            Outcome::Barred => Mark::Bad,
            _ => Mark::Muted,
        };
        let outcome = Text::marked(mark, client.outcome.to_string().replace('_', " "));
        let amounts = terms.iter().map(|(_, amount)| match amount(client) {
            zero if zero.minor_units() == 0 => Text::marked(Mark::Muted, zero),
            amount => Text::marked(Mark::Plain, amount),
        });
        let lead = [flagged(client), outcome, Text::marked(Mark::Strong, client.payment)];
        table.row(lead.into_iter().chain(amounts));
    }
    let about = "A seller's worth is its value at the price of utility.";
    section.paragraph(format!("{about} {rule} Terms that are zero for everyone are left out."));
    section.table(&table);
    more(section, clients.len(), MAX_ROWS);
}

fn credit(section: &mut Section, clients: &[&Statement]) {
    let plain = |client: &Statement| client.unordered.unwrap_or(client.value);
    let change = |client: &Statement| fixed(client.value - plain(client));
    let mut clients = clients.to_vec();
    clients.sort_by_key(|client| Reverse(change(client).unsigned_abs()));
    let headings = ["Seller", "Ordered", "Unordered", "Difference", "Passages", "Near-copies"];
    let mut table = Table::new(headings).align_right(1..);
    for client in clients.iter().take(MAX_PLOTTED) {
        let difference = if change(client) == 0 { 0.0 } else { client.value - plain(client) };
        let values = [client.value, plain(client), difference].map(number);
        let near = client.near_copies.iter().map(|copies| copies.passages).sum();
        let counts = [client.passages, near].map(|count| count.to_string());
        table.row([client.id.clone()].into_iter().chain(values).chain(counts));
    }
    section.paragraph(
        "Ordered credit, which is paid, values public corpora first, then originals, then near-copies. \
         Unordered credit is the plain Shapley value, in which a \
         near-copy can take from its original. The largest differences come first.",
    );
    section.table(&table);
    more(section, clients.len(), MAX_PLOTTED);
}

fn withheld(section: &mut Section, clients: &[&Statement]) {
    let count: usize = clients.iter().map(|client| client.withheld).sum();
    if count == 0 {
        section.paragraph("No passage was withheld.");
        return;
    }
    let mut table = Table::new(["Seller", "Passage and reason"]);
    let all = clients
        .iter()
        .flat_map(|client| client.withholdings.iter().map(move |own| (&client.id, own)));
    for (id, own) in all.take(MAX_ROWS) {
        table.row([Text::from(id), own.exhibit.shown()]);
    }
    section.paragraph(
        "These are neither valued nor served. Their sellers keep the rest, and are not fined.",
    );
    section.table(&table);
    more(section, count, MAX_ROWS);
}

fn flags(section: &mut Section, clients: &[&Statement]) {
    let mut clients: Vec<_> = clients.iter().filter(|client| !client.evidence.is_empty()).collect();
    clients.sort_by_key(|client| Reverse(client.worth));
    if clients.is_empty() {
        section.paragraph("No seller was flagged.");
        return;
    }
    let mut table = Table::new(["Seller", "Flag", "Risk", "Evidence"]).align_right(2..3);
    for client in clients.iter().take(MAX_FLAGGED) {
        for Finding { flag, risk, summary, exhibits } in &client.evidence {
            let flag = Text::marked(Mark::Bad, flag);
            table.row([Text::from(&client.id), flag, format!("{risk:.2}").into(), summary.into()]);
            for exhibit in exhibits {
                table.row([Text::default(), Text::default(), Text::default(), exhibit.shown()]);
            }
        }
    }
    section.table(&table);
    more(section, clients.len(), MAX_FLAGGED);
}

fn flagged(client: &Statement) -> Text {
    let add = |text: Text, flag| text.then(Mark::Plain, " ").then(Mark::Bad, flag);
    client.flags.iter().fold(Text::from(&client.id), add)
}

fn more(section: &mut Section, all: usize, shown: usize) {
    if all > shown {
        let note = format!("The first {shown} of {all} are shown.");
        section
            .paragraph(Text::marked(Mark::Muted, note + " The round's other files hold them all."));
    }
}
