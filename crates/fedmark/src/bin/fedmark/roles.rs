//! `fedmark bench roles` and `strategies`: what sellers earn in a market made from FEVER.

use std::time::Instant;

use fedmark::bench::{Fever, Trial};
use fedmark::{Settlement, Statement};
use files::cli::{Common, Failure};
use serde::Serialize;

use crate::Done;
use crate::output::{self, fixed, table};
use crate::run::summary;

#[derive(Serialize)]
struct Results {
    #[serde(flatten)]
    settlement: Settlement,
    roles: Vec<Earnings>,
    /// For indexing, ranking, valuing and paying; reading the files is left out.
    seconds: f64,
}

/// What the sellers of one role got between them.
#[derive(Serialize)]
struct Earnings {
    role: &'static str,
    sellers: usize,
    selected: usize,
    flagged: usize,
    value: f64,
    share_of_pay: f64,
}

pub(crate) fn strategies(trials: &[Trial], common: &Common) -> Done {
    if trials.iter().any(|trial| trial.ratios.is_empty()) {
        let cause =
            "no seller could try the strategies: a seller needs twenty passages and a payment";
        return Err(Failure::input(format!("{cause}; lower `sellers`, or raise --trials")));
    }
    let rows = trials.iter().map(|Trial { strategy, ratios, flagged, .. }| {
        let mean = ratios.iter().sum::<f64>() / ratios.len() as f64;
        let least = ratios.iter().copied().fold(f64::INFINITY, f64::min);
        let most = ratios.iter().copied().fold(0.0, f64::max);
        let [mean, least, most] = [mean, least, most].map(|ratio| fixed(ratio, 4));
        let bought = ratios.iter().filter(|&&ratio| ratio > 0.0).count();
        let [bought, flagged] =
            [bought, *flagged].map(|count| format!("{count} of {}", ratios.len()));
        [strategy.clone(), mean, least, most, bought, flagged]
    });
    let table = table(["strategy", "mean", "least", "most", "bought", "flagged"], 1..6, rows);
    let note =
        "Each figure is a seller's total pay under all its names, divided by its honest pay.";
    output::show(common, &serde_json::json!({ "trials": trials }), || format!("{table}\n{note}"))
}

pub(crate) fn settle(fever: &Fever, common: &Common) -> Done {
    let (market, start) = (fever.market()?, Instant::now());
    let settlement = market.settle()?;
    let seconds = start.elapsed().as_secs_f64();
    let roles = Fever::ROLES.map(|role| earnings(role, fever, &settlement)).into();
    let results = Results { settlement, roles, seconds };
    output::show(common, &results, || describe(&results))
}

fn earnings(role: &'static str, fever: &Fever, settlement: &Settlement) -> Earnings {
    let in_role = settlement.clients.iter().zip(fever.roles()).filter(|&(_, own)| own == role);
    let clients: Vec<&Statement> = in_role.map(|(client, _)| client).collect();
    let paid: i64 = clients.iter().map(|client| client.payment.minor_units()).sum();
    Earnings {
        role,
        sellers: clients.len(),
        selected: clients.iter().filter(|client| client.selected).count(),
        flagged: clients.iter().filter(|client| !client.flags.is_empty()).count(),
        value: clients.iter().fold(0.0, |sum, client| sum + client.value),
        share_of_pay: paid as f64 / settlement.paid.minor_units().max(1) as f64,
    }
}

fn describe(Results { settlement, roles, seconds }: &Results) -> String {
    let rows =
        roles.iter().map(|Earnings { role, sellers, selected, flagged, value, share_of_pay }| {
            let [sellers, paid, flagged] = [sellers, selected, flagged].map(usize::to_string);
            let share = format!("{:.1}%", 100.0 * share_of_pay);
            [role.to_string(), sellers, paid, flagged, fixed(*value, 4), share]
        });
    let table = table(["role", "sellers", "paid", "flagged", "value", "of the money"], 1..6, rows);
    format!("{table}\n{}Valued exactly and settled in {seconds:.2} s.", summary(settlement))
}
