//! One seller's page. Every figure on it follows from the proof at its end.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use report::{Mark, Page, Section, Table, Text};

use super::{Change, Extract, Period, causes};
use crate::page::{TERMS, figure, percent};
use crate::payment::{Outcome, fixed};
use crate::settlement::Finding;
use crate::types::{Days, Money, day_at};

/// The most documents or slices in a table, the most places of one document, and the most documents whose
/// change is shown.
const MAX_ROWS: usize = 1000;
const MAX_PLACES: usize = 10;
const MAX_MOVERS: usize = 20;
const UNNAMED: &str = "(no topic)";

impl Extract {
    /// The statement as one HTML file, which [`read`](Self::read) checks.
    pub fn page(&self) -> String {
        let (now, account) = (&self.now, self.account());
        let mut page =
            Page::new(format!("Statement for {}, round {}", account.statement.id, account.round));
        now.headline(page.introduction());
        now.payment(page.section("The amount"));
        match &self.before {
            Some(before) => now.changes(page.section("What changed"), before),
            None => {
                _ = page
                    .section("What changed")
                    .paragraph("There is no earlier statement of yours to compare this one with.")
            }
        }
        if !now.earnings.documents.is_empty() {
            now.documents(page.section("Earnings by document"));
        }
        if !now.earnings.slices.is_empty() {
            now.slices(page.section("Earnings by topic"));
        }
        now.disputing(page.section("How to dispute"));
        let (checkpoint, operator) = (self.checkpoint(), self.proof.operator);
        let (ledger, size) = (&checkpoint.origin, checkpoint.size);
        page.section("How to verify")
            .paragraph(
                "The payer has signed these figures into its ledger, and this file holds the proof, so keep it beside \
                 any printed copy. To check it, get the payer's key file by another route, and run:",
            )
            .preformatted(format!("fedmark verify {} --key operator.pub", self.file_name()))
            .details("The signed entries", |section| {
                section.preformatted(format!("ledger    {ledger}\nentries   {size}\noperator  {operator}")).preformatted(self.armoured());
            });
        page.render()
    }
}

impl Period {
    fn money(&self, minor_units: i64) -> Money {
        self.account.settlement.contract.currency.money(minor_units)
    }

    /// The parts' values in money. The running total is what is rounded, so they sum to the `whole`.
    fn priced<'a>(
        &self,
        whole: i64,
        parts: impl Iterator<Item = (&'a str, f64)>,
    ) -> Vec<(&'a str, i64)> {
        let price = self.account.settlement.utility_price.minor_units() as f64;
        let (mut value, mut money) = (0.0, 0);
        let step = |(name, part): (&'a str, f64)| {
            value += part;
            let total = (value * price).round() as i64;
            (name, total.saturating_sub(std::mem::replace(&mut money, total)))
        };
        let mut priced: Vec<_> = parts.map(step).collect();
        priced
            .iter_mut()
            .take(1)
            .for_each(|(_, first)| *first = first.saturating_add(whole.saturating_sub(money)));
        priced
    }

    fn by_document(&self) -> Vec<(&str, i64)> {
        self.priced(
            self.account.statement.worth.minor_units(),
            self.earnings.documents.iter().map(|own| (&*own.name, own.value)),
        )
    }

    fn number(&self) -> String {
        let origin = self.account.card.origin.rsplit('/').next().unwrap_or_default();
        format!("{origin:.8}-{}-{}", self.account.round, self.account.stamps.2)
    }

    fn headline(&self, section: &mut Section) {
        let (account, (opened, settled, _)) = (&self.account, self.account.stamps);
        let (own, round) = (&account.statement, &account.settlement);
        let (payer, period) = (&account.card.billing.payer, account.card.billing.days());
        let uses = own.uses.map(|uses| ("Uses", uses.to_string().into()));
        let minimum = (own.terms.minimum > 0).then(|| {
            ("Your minimum", figure(self.money(own.terms.minimum), round.currency.clone()))
        });
        let budget = ("Budget for all sellers", figure(round.budget, round.currency.clone()));
        section.figures(
            [("Amount due", figure(account.due(), round.currency.clone()))]
                .into_iter()
                .chain(uses)
                .chain(minimum)
                .chain([budget]),
        );

        let open = || {
            format!(
                "round {}, {}",
                account.round,
                Days { from: day_at(opened), to: day_at(settled) }
            )
        };
        let mut facts = Table::new(["Statement number", &self.number()]);
        facts
            .row([
                "Payer",
                &payer.clone().unwrap_or_else(|| {
                    format!("the operator of the ledger {}", account.card.origin)
                }),
            ])
            .row(["Payee", &own.id])
            .row(["Period", &period.map_or_else(open, |days| days.to_string())])
            .row(["Date", &day_at(settled).to_string()]);
        section.whole_table(&facts);
        let notes = round
            .meaning_of_uses(own)
            .into_iter()
            .chain(round.sampling())
            .chain(["No tax is added or withheld here.".into()]);
        section.paragraph(Text::marked(Mark::Muted, Vec::from_iter(notes).join(" ")));
        let void = account.amendments.values().filter(|own| own.change == Change::Void);
        void.for_each(|amendment| _ = section.warning(amendment.to_string()));
    }

    fn payment(&self, section: &mut Section) {
        let (account, own, round) =
            (&self.account, &self.account.statement, &self.account.settlement);
        let mut table = Table::new(["Item", &round.currency]).align_right(1..);
        let mut item = |name: &str, why: &str, amount: Money| {
            table.row([
                Text::from(name).above(Text::marked(Mark::Muted, why)),
                amount.to_string().into(),
            ]);
        };
        let error = (own.std_error != 0.0).then(|| {
            format!(", give or take {} (a 95% interval)", round.points(1.96 * own.std_error))
        });
        let (unit, whole) = if round.is_a_share() {
            (" percentage points", "All 100 points")
        } else {
            ("", "One whole unit")
        };
        let worth = format!(
            "Your material adds {}{unit} to {}{}. {whole} would be worth {}.",
            round.points(own.value),
            round.measure(),
            error.unwrap_or_default(),
            round.utility_price
        );
        item("Your contribution", &worth, own.worth);
        let mut rest = own.payment.minor_units().saturating_sub(own.worth.minor_units());
        for (term, amount) in
            TERMS.iter().map(|term| (term, (term.amount)(own))).filter(|own| own.1 != 0)
        {
            item(term.name, term.meaning, self.money(amount));
            rest = rest.saturating_sub(amount);
        }
        match own.outcome {
            Outcome::Paid if rest == 0 => {}
            Outcome::Paid => item(
                "Fitting the budget",
                "All sellers' amounts were scaled alike, to fit the budget and any minimums.",
                self.money(rest),
            ),
            Outcome::Minimum => item(
                "Raised to your minimum",
                "Your contract promises more than your share.",
                self.money(rest),
            ),
            other => item(
                "Not paid",
                &format!("Nothing is due for your offer, since {}.", other.reason()),
                self.money(rest),
            ),
        }
        for correction in &account.corrections {
            let verdict = || format!("The verdict on dispute {}.", correction.dispute);
            item(
                "Correction",
                &account
                    .amendments
                    .get(&correction.dispute)
                    .map_or_else(verdict, |own| own.reason.clone()),
                correction.amount,
            );
        }
        section.whole_table(table.row(
            ["Amount due", &account.due().to_string()].map(|cell| Text::marked(Mark::Strong, cell)),
        ));
        round.caveat().into_iter().for_each(|caveat| _ = section.warning(caveat));
        for rejection in &account.rejected {
            section.warning(format!("Rejected {}: {}", rejection.artifact, rejection.reason));
        }
        if own.withheld > 0 {
            section.warning(format!("Passages withheld, and so neither valued nor served: {}. They cost you nothing else.", own.withheld));
            section.details("The withheld passages", |list| {
                own.withholdings.iter().for_each(|own| _ = list.paragraph(own.exhibit.shown()))
            });
        }
        for Finding { flag, summary, exhibits, .. } in &own.evidence {
            let flag = Text::marked(Mark::Bad, flag);
            section.paragraph(flag.then(Mark::Plain, format!(" {summary}")));
            exhibits.iter().for_each(|exhibit| _ = section.paragraph(exhibit.shown()));
        }
    }

    fn disputing(&self, section: &mut Section) {
        let (account, card) = (&self.account, &self.account.card);
        let end = account.stamps.1.saturating_add(card.dispute_seconds.into());
        let deadline =
            format!("{} at {:02}:{:02} UTC", day_at(end), end / 3600 % 24, end / 60 % 60);
        let payer = card
            .billing
            .contact
            .as_ref()
            .map_or("the payer".into(), |contact| format!("the payer at {contact}"));
        let (number, round) = (self.number(), account.round);
        match card.local {
            true => section.paragraph(format!(
                "If you think that this is wrong, write to {payer} before {deadline}. Give the statement number, {number}, and \
                 your reason. The payer records your dispute in its ledger, and the round is valued again."
            )),
            false => section
                .paragraph(format!(
                    "If you think that this is wrong, file a dispute before {deadline} with the command below, and an auditor \
                     will value the round again. For help, give {payer} the statement number, {number}."
                ))
                .preformatted(format!("fedmark dispute URL --round {round} --reason 'What is wrong' --key YOUR.key")),
        };
        account.verdicts.iter().for_each(|verdict| _ = section.paragraph(verdict.to_string()));
    }

    fn documents(&self, section: &mut Section) {
        let mut table = Table::new(["Document and place", "Part", "Earned"]).align_right(1..);
        let (documents, priced) = (&self.earnings.documents, self.by_document());
        let rest = |priced: &[(&str, i64)], shown: usize, what: &str| {
            let rest = priced.get(shown..).filter(|rest| !rest.is_empty())?;
            Some((
                format!("{} other {what}", rest.len()),
                rest.iter().fold(0, |sum, own| own.1.saturating_add(sum)),
            ))
        };
        let money = |amount| self.money(amount).to_string();
        let has_places = documents.iter().any(|own| !own.places.is_empty());
        if !has_places {
            table = Table::new(["Document", "Earned"]).align_right(1..);
        }
        let mut row = |name: Text, place: Text, whole: Text| {
            _ = table.row([name].into_iter().chain(has_places.then_some(place)).chain([whole]))
        };
        for (document, &(_, amount)) in documents.iter().zip(&priced).take(MAX_ROWS) {
            let name = Text::from(&document.name)
                .then(Mark::Muted, if document.shared { " shared" } else { "" });
            row(name, Text::default(), money(amount).into());
            let places =
                self.priced(amount, document.places.iter().map(|(name, value)| (&**name, *value)));
            let named = places
                .iter()
                .take(MAX_PLACES)
                .take_while(|own| own.1 > 0)
                .map(|own| (own.0.to_owned(), own.1));
            for (name, amount) in named.clone().chain(rest(&places, named.count(), "places")) {
                row(
                    Text::marked(Mark::Muted, format!("– {name}")),
                    Text::marked(Mark::Muted, money(amount)),
                    Text::default(),
                );
            }
        }
        rest(&priced, MAX_ROWS, "documents")
            .into_iter()
            .for_each(|(name, amount)| row(name.into(), Text::default(), money(amount).into()));
        let traced =
            " Where several of yours were found for one query, the higher ranked has more.";
        let traced = self.account.settlement.contract.grading().map_or("", |_| traced);
        let losing = " A document loses money where it pushes a better one out of the results.";
        let losing = if priced.iter().any(|own| own.1 < 0) { losing } else { "" };
        let shared = " Others also carry those marked shared, and this is your part.";
        let shared = if documents.iter().any(|own| own.shared) { shared } else { "" };
        section
            .paragraph(format!("These sum to your contribution.{losing}{shared}{traced}"))
            .whole_table(&table);
    }

    fn slices(&self, section: &mut Section) {
        let mut slices = Vec::from_iter(self.earnings.slices.iter().map(|(name, x)| (&**name, *x)));
        let rest =
            self.account.statement.value - slices.iter().map(|(_, value)| value).sum::<f64>();
        // Each slice was rounded, by up to half a unit.
        let has_rest = fixed(rest).unsigned_abs() > slices.len() as u64;
        slices.extend(has_rest.then_some((UNNAMED, rest)));
        slices.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (shares, priced) = (
            self.shares(),
            self.priced(self.account.statement.worth.minor_units(), slices.iter().copied()),
        );
        let mut table = Table::new(["Topic", "Of the queries", "Earned"]).align_right(1..);
        for (name, amount) in priced.into_iter().take(MAX_ROWS) {
            let share = shares.get(name).map(|&share| percent(share)).unwrap_or_default();
            table.row([name.to_owned(), share, self.money(amount).to_string()]);
        }
        section.whole_table(&table);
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
        let mut table = Table::new(["Cause", &new.settlement.currency]).align_right(1..);
        table.row(strong(&format!("{then}, as settled"), old.statement.payment));
        for (cause, amount) in causes(before, self) {
            table.row([cause.to_owned(), format!("{:+}", self.money(amount))]);
        }
        section
            .whole_table(table.row(strong(&format!("{now}, as settled"), new.statement.payment)));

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
            section.heading("The documents that moved most").whole_table(&table);
        }
    }
}
