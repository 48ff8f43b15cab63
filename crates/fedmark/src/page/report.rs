//! The whole round as one page.

use std::cmp::Reverse;

use report::{IntervalPlot, Mark, Page, Section, Table, Text, number};

use super::{TERMS, figure, folded, percent, pipeline};
use crate::contract::{Metric, Outside, Players, RetrieverKind, Uncertainty};
use crate::payment::{Outcome, Policy, fixed, from_millionths};
use crate::settlement::{Copies, Finding, Quality, Settlement, Slice, Statement};

/// The most sellers in the plot, and the most withheld passages of one seller. Tables have every seller.
const MAX_PLOTTED: usize = 30;
const MAX_WITHHELD: usize = 100;

impl Settlement {
    /// The round as a page, to which more sections can be added.
    pub fn report(&self) -> Page {
        let mut clients: Vec<&Statement> = self.clients.iter().collect();
        clients.sort_by_key(|client| Reverse((client.payment, client.terms.value)));
        let mut page = Page::new("Market report");
        self.headline(page.introduction());
        self.payments_made(page.section("Payments"), &clients);
        self.values(page.section("Contributions"), &clients);
        if let Some((utility, recipe)) = self.utility.as_ref().zip(self.contract.pipeline.as_ref())
        {
            pipeline::utility(page.section("Pipeline"), utility, recipe);
        }
        if !self.slices.is_empty() {
            self.coverage(page.section("Topics"));
        }
        self.copies(page.section("Copies"), &clients);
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
            Some(Outside::Support) => (percent, ["Answer text supported", ""]),
            None => (percent, ["Queries answered", "Test queries answered"]),
        };
        let quality =
            |q: Quality| figure(show(q.selected), format!("{} with all sellers", show(q.all)));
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
        self.sampling().into_iter().for_each(|note| _ = section.paragraph(note));
        if let unsold @ 1.. = self.quality.queries.unsold {
            section.paragraph(format!(
                "Queries whose evidence is withheld, or offered by no seller: {unsold}."
            ));
        }
        if let Some(caveat) = self.caveat() {
            section.warning(caveat);
        }
    }

    fn payments_made(&self, section: &mut Section, clients: &[&Statement]) {
        let terms = Vec::from_iter(
            TERMS.iter().filter(|term| clients.iter().any(|client| (term.amount)(client) != 0)),
        );
        let uses = clients.first().and_then(|client| self.meaning_of_uses(client));
        let figures = uses
            .iter()
            .map(|_| "Uses")
            .chain(["Contribution", "Worth"])
            .chain(terms.iter().map(|term| term.name));
        let mut table = Table::new(["Seller", "Payment", "Outcome"].into_iter().chain(figures))
            .align_right(1..2)
            .align_right(3..);
        for client in clients {
            let outcome = match client.outcome {
                Outcome::Paid => Text::marked(Mark::Good, "paid"),
                Outcome::Minimum => Text::marked(Mark::Good, "minimum"),
                other => Text::marked(Mark::Muted, format!("Not paid: {}", other.reason())),
            };
            let amounts =
                terms.iter().map(|term| self.contract.currency.money((term.amount)(client)));
            let amounts = [client.worth].into_iter().chain(amounts).map(|own| {
                Text::marked(if own.minor_units() == 0 { Mark::Muted } else { Mark::Plain }, own)
            });
            let counts = client
                .uses
                .map(|uses| uses.to_string())
                .into_iter()
                .chain([self.points(client.value)]);
            let lead = [flagged(client), Text::marked(Mark::Strong, client.payment), outcome];
            table.row(lead.into_iter().chain(counts.map(Text::from)).chain(amounts));
        }
        section
            .paragraph(format!(
                "{} Amounts are in {}.",
                self.contract.rule().summary,
                self.currency
            ))
            .listing(&table);

        let unit = if self.is_a_share() { "The percentage points that" } else { "What" };
        let averaged = if self.contract.is_of_support() {
            ""
        } else {
            ", averaged over the orders in which the sellers could have joined"
        };
        let contribution = format!("{unit} a seller adds to {}{averaged}.", self.measure());
        let meanings = uses.map(|own| ("Uses", own)).into_iter().chain([
            ("Contribution", contribution),
            ("Worth", "The contribution in money.".into()),
        ]);
        let mut key = Table::new(["Column", "Meaning"]);
        for (name, meaning) in
            meanings.chain(terms.iter().map(|term| (term.name, term.meaning.into())))
        {
            key.row([name, &meaning]);
        }
        section.details("What the columns mean", |section| _ = section.whole_table(&key));
    }

    fn values(&self, section: &mut Section, clients: &[&Statement]) {
        let is_charged = self.contract.payment.weights.uncertainty != 0;
        let charged = match (is_charged, self.contract.value.uncertainty) {
            (true, Uncertainty::Queries) => "A wider bar lowers the payment.",
            (true, _) if self.calls > 0 => {
                "Only the error that comes from sampling sets of sellers lowers the payment."
            }
            _ => "The bars do not change the payments.",
        };
        let note = match self.contract.outside {
            Some(Outside::Support) => {
                "Every logged answer was credited, so there is no error from sampling.".into()
            }
            Some(Outside::Command { .. }) => {
                format!("Bars are 95% intervals, from trying {} sets of sellers.", self.calls)
            }
            _ => format!(
                "Bars are 95% intervals: with other {} of the same kind, a contribution could move that far. {charged}",
                self.items()
            ),
        };
        let (unit, scale) =
            if self.is_a_share() { (", in percentage points", 100.0) } else { ("", 1.0) };
        let whose = if clients.len() > MAX_PLOTTED {
            format!("the {MAX_PLOTTED} best-paid sellers add")
        } else {
            "each seller adds".into()
        };
        let mut plot =
            IntervalPlot::new(format!("What {whose}{unit}")).note(note).reference("nothing", 0.0);
        for Statement { id, value, std_error, .. } in clients.iter().take(MAX_PLOTTED) {
            plot = plot.row(
                id,
                scale * value,
                scale * (value - 1.96 * std_error),
                scale * (value + 1.96 * std_error),
            );
        }
        section.intervals(&plot);
    }

    fn coverage(&self, section: &mut Section) {
        let mut table =
            Table::new(["Topic", "Queries", "With all sellers", "With those paid", "Shortage"])
                .align_right(1..);
        for Slice { name, queries, all, selected, shortage, .. } in &self.slices {
            let [all, selected, shortage] = [*all, *selected, *shortage].map(percent);
            table.row([name.clone(), queries.to_string(), all, selected, shortage]);
        }
        let about = "This table shows how well each topic, or slice, of the queries is answered. A topic has a \
                     shortage when fewer passages answer it than the average topic.";
        section.paragraph(about).listing(&table);
    }

    fn copies(&self, section: &mut Section, clients: &[&Statement]) {
        let count = |all: &[Copies]| all.iter().map(|own| own.passages).sum::<usize>();
        let moved = |client: &Statement| {
            client.unordered.map(|plain| client.value - plain).filter(|&by| fixed(by) != 0)
        };
        let touched = clients
            .iter()
            .filter(|own| count(&own.copies) + count(&own.near_copies) > 0 || moved(own).is_some());
        let mut table = Table::new([
            "Seller",
            "Passages valued",
            "Copies",
            "Near-copies",
            "Effect of the order",
        ])
        .align_right(1..);
        for client in touched.clone() {
            let counts = [client.passages, count(&client.copies), count(&client.near_copies)]
                .map(|own| own.to_string());
            table.row(
                [client.id.clone()]
                    .into_iter()
                    .chain(counts)
                    .chain([self.points(moved(client).unwrap_or(0.0))]),
            );
        }
        let about = "A copy earns nothing. Public text is valued first, then originals, then near-copies. The last \
                     column is what that order adds to a seller's contribution.";
        match touched.count() {
            _ if self.contract.is_of_support() => section.paragraph(
                "A passage that several sellers carry earns for the one whose copy was shown.",
            ),
            _ if self.contract.rule().shares_copies => {
                section.paragraph("Sellers that carry the same passage share what it earns.")
            }
            0 => section.paragraph("No seller repeats another's passages."),
            _ => section.paragraph(about).listing(&table),
        };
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
            None if self.contract.is_of_support() => self.measure(),
            None => format!(
                "the share of queries whose evidence is among the best {} passages",
                self.contract.top_k
            ),
        };
        let ring = percent(from_millionths(ring_cap)) + " of the budget";
        let mut table = Table::new(["Term", "Setting"]);
        table
            .row(["What is paid for", &utility])
            .row(["Credit goes to", players])
            .row(["Price of one unit of utility", &money(self.utility_price.minor_units())])
            .row(["Cost floor", &money(cost_floor)])
            .row(["Cap on sellers that act together", &ring])
            .row([
                "Is a seller bought for less than its cost?",
                if reserve { "no" } else { "it may be" },
            ]);
        if let Some(ranking) = &self.contract.ranking {
            let with =
                if ranking.retriever == RetrieverKind::Hybrid { ", fused with BM25" } else { "" };
            table.row(["Ranking", &format!("{}{with}", ranking.embedder)]);
        }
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
        let unit = term_price.map_or("price × (value − λ × σ)".into(), money);
        let formula = format!(
            "score = {rule}\nunit  = {}\nσ     = the standard error of the value",
            unit.replace('λ', &lambda.to_string())
        );
        section
            .whole_table(&table)
            .details("The formula", |section| _ = section.preformatted(formula));
    }
}

fn withheld(section: &mut Section, clients: &[&Statement]) {
    let (mut table, mut count) = (Table::new(["Seller", "Passage and reason"]), 0);
    for client in clients {
        count += client.withheld;
        let shown = client.withholdings.iter().take(MAX_WITHHELD).map(|own| own.exhibit.shown());
        let more = client
            .withheld
            .checked_sub(MAX_WITHHELD + 1)
            .map(|more| format!("withheld.csv has {} more.", more + 1).into());
        shown.chain(more).for_each(|cell| _ = table.row([Text::from(&client.id), cell]));
    }
    match count {
        0 => section.paragraph("No passage was withheld."),
        _ => folded(section.paragraph("These passages are neither valued nor served. Their sellers are not fined, and their other passages still count."), &table, count),
    };
}

fn flags(section: &mut Section, clients: &[&Statement]) {
    let mut table = Table::new(["Seller", "Finding", "Risk"]).align_right(2..);
    for client in clients {
        for Finding { flag, risk, summary, exhibits } in &client.evidence {
            let finding = Text::marked(Mark::Bad, flag).then(Mark::Plain, format!(" {summary}"));
            let finding =
                exhibits.iter().fold(finding, |text, exhibit| text.above(exhibit.shown()));
            table.row([Text::from(&client.id), finding, format!("{risk:.2}").into()]);
        }
    }
    match clients.iter().all(|client| client.evidence.is_empty()) {
        true => section.paragraph("No seller was flagged."),
        false => section
            .paragraph("A risk runs from 0 to 1. Where the contract gives risk a weight, a larger one costs more.")
            .listing(&table),
    };
}

fn flagged(client: &Statement) -> Text {
    let add = |text: Text, flag| text.then(Mark::Plain, " ").then(Mark::Bad, flag);
    client.flags.iter().fold(Text::from(&client.id), add)
}
