//! Checks the lists of payments beside a ledger against it.
//!
//! Only `payments.csv`, `corrections-*.csv` and `settlement.json` are read, at the top and in each `round-*`
//! folder. One that the ledger does not account for is a fault.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::ledger::round_folder;
use crate::protocol::{Session, State};
use crate::settlement::{PAYMENTS_FILE, SETTLEMENT_FILE};
use crate::types::{Check, Currency, Fault, FaultKind, fault, require};

/// What a bank would be told.
#[derive(Deserialize)]
struct Transfer {
    client: String,
    payment: files::Decimal,
    currency: String,
}

pub(super) fn check(folder: &Path, state: &State) -> Vec<Fault> {
    let settled = || state.rounds.iter().filter(|session| session.settled.is_some());
    let mut faults: Vec<Fault> = settled().filter_map(|s| check_round(folder, s).err()).collect();

    // Every other place that a round's files could have must hold none.
    let used = Vec::from_iter(settled().map(|session| session.folder(folder)));
    let next = [true, false].map(|local| round_folder(folder, used.len() + 1, local));
    let rounds = names(folder).into_iter().filter(|name| name.starts_with("round-"));
    let places = std::iter::once(folder.to_owned()).chain(rounds.map(|name| folder.join(name)));
    for place in places.filter(|place| !used.contains(place)) {
        let is_list = |name: &String| [PAYMENTS_FILE, SETTLEMENT_FILE].contains(&&**name);
        let found =
            names(&place).into_iter().find(|name| is_list(name) || is_correction_list(name));
        let Some(path) = found.map(|name| place.join(name).display().to_string()) else { continue };
        faults.push(match next.contains(&place) {
            true => fault!(CutOff, "the ledger is cut off: it lacks the round of {path}"),
            false => fault!(Payment, "{path} is not in the ledger"),
        });
    }
    faults
}

/// Of what `folder` holds, sorted.
fn names(folder: &Path) -> Vec<String> {
    let files = folder.read_dir().into_iter().flatten().flatten();
    itertools::sorted(files.map(|file| file.file_name().display().to_string())).collect()
}

fn is_correction_list(name: &str) -> bool {
    name.starts_with("corrections-") && name.ends_with(".csv")
}

fn check_round(folder: &Path, session: &Session) -> Check {
    let folder = session.folder(folder);
    let (settlement, currency) = (&session.settled()?.settlement, &session.card.pricing.currency);
    compare(&folder.join(PAYMENTS_FILE), &settlement.payments(), currency)?;

    let corrections = session.correction_files();
    corrections.iter().try_for_each(|(name, due)| compare(&folder.join(name), due, currency))?;
    for name in names(&folder).into_iter().filter(|name| is_correction_list(name)) {
        let is_known = corrections.iter().any(|(known, _)| *known == name);
        require!(is_known, Payment, "{} is not in the ledger", folder.join(name).display());
    }

    let path = folder.join(SETTLEMENT_FILE);
    if path.exists() {
        let found = files::read_text(&path).ok().and_then(|text| serde_json::from_str(&text).ok());
        let due: Option<Value> = serde_json::to_value(settlement).ok();
        require!(found == due, Payment, "{} is not the ledger's settlement", path.display());
    }
    Ok(())
}

/// A list that a spreadsheet has saved again or sorted passes, if it pays the same amounts to the same names.
fn compare(path: &Path, due: &str, currency: &Currency) -> Check {
    let (name, remedy) = (path.display(), "repeat the command that settled the round");
    require!(path.exists(), Payment, "{name} is missing; {remedy}");
    if files::read_text(path).is_ok_and(|text| text == due) {
        return Ok(());
    }
    let rows = csv::Reader::from_reader(due.as_bytes()).into_records().flatten();
    let mut owed: Vec<(String, String)> = rows.map(|row| (row[0].into(), row[1].into())).collect();
    owed.sort();
    let mut paid = vec![false; owed.len()];
    for row in files::read_records::<Transfer>(path).map_err(|e| FaultKind::Payment.because(e))? {
        let (line, Transfer { client, payment, currency: code }) = (row.line, row.value);
        let place = owed.binary_search_by(|(name, _)| name.cmp(&client)).ok().filter(|&p| !paid[p]);
        let at = format!("{name}, line {line}");
        let unknown = || fault!(Payment, "{at}: the ledger has no such payment to `{client}`");
        let place = place.ok_or_else(unknown)?;
        let due = &owed[place].1;
        let is_same = due.parse().is_ok_and(|due: files::Decimal| {
            code == currency.code && due.scaled(due.decimals()) == payment.scaled(due.decimals())
        });
        let change = format!("to {payment} {code} from {due} {}", currency.code);
        require!(is_same, Payment, "{at}: the payment to `{client}` was changed {change}");
        paid[place] = true;
    }
    let unpaid = paid.iter().position(|paid| !paid).map(|place| &owed[place].0);
    unpaid.map_or(Ok(()), |client| Err(fault!(Payment, "{name} has no payment to `{client}`")))
}
