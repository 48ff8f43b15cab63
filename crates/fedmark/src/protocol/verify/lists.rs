//! Checks the lists of payments beside a ledger against it.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::ledger::{Fault, FaultKind, require};
use crate::money::Currency;
use crate::protocol::publish::round_folder;
use crate::protocol::session::Session;
use crate::protocol::state::State;
use crate::round::record::PAYMENTS_FILE;

/// What a bank would be told.
#[derive(Deserialize)]
struct Transfer {
    client: String,
    payment: files::Decimal,
    currency: String,
}

pub(super) fn check(folder: &Path, state: &State) -> Vec<Fault> {
    let settled = state.rounds.iter().filter(|session| session.settled.is_some());
    let next = settled.clone().count() + 1;
    let mut faults: Vec<Fault> = settled.filter_map(|s| check_round(folder, s).err()).collect();
    let unsettled =
        [true, false].map(|local| round_folder(folder, next, local).join(PAYMENTS_FILE));
    if let Some(path) = unsettled.iter().find(|path| path.exists()) {
        let message = format!("the ledger is cut off: it lacks the round of {}", path.display());
        faults.push(FaultKind::CutOff.because(message));
    }
    faults
}

fn check_round(folder: &Path, session: &Session) -> Result<(), Fault> {
    let folder = round_folder(folder, session.card.round, session.card.local);
    let (settlement, currency) = (&session.settled()?.settlement, &session.card.pricing.currency);
    compare(&folder.join(PAYMENTS_FILE), &settlement.payments(), currency)?;

    let corrections = session.correction_files();
    corrections.iter().try_for_each(|(name, due)| compare(&folder.join(name), due, currency))?;
    for file in folder.read_dir().into_iter().flatten().flatten() {
        let name = file.file_name().to_string_lossy().into_owned();
        let is_stray = name.starts_with("corrections-")
            && name.ends_with(".csv")
            && corrections.iter().all(|(known, _)| *known != name);
        require!(!is_stray, Payment, "{} is not in the ledger", file.path().display());
    }

    let path = folder.join("settlement.json");
    if path.exists() {
        let found = files::read_text(&path).ok().and_then(|text| serde_json::from_str(&text).ok());
        let due: Option<Value> = serde_json::to_value(settlement).ok();
        require!(found == due, Payment, "{} is not the ledger's settlement", path.display());
    }
    Ok(())
}

/// A list that a spreadsheet has saved again or sorted passes, if it pays the same amounts to the same names.
fn compare(path: &Path, due: &str, currency: &Currency) -> Result<(), Fault> {
    let name = path.display();
    require!(
        path.exists(),
        Payment,
        "{name} is missing; repeat the command that settled the round"
    );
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
        let place = place.ok_or_else(|| {
            FaultKind::Payment.because(format!(
                "{name}, line {line}: the ledger has no such payment to `{client}`"
            ))
        })?;
        let due = &owed[place].1;
        let is_same = due.parse().is_ok_and(|due: files::Decimal| {
            due.scaled(due.decimals()) == payment.scaled(due.decimals())
        });
        require!(
            is_same && code == currency.code,
            Payment,
            "{name}, line {line}: the payment to `{client}` was changed to {payment} {code} from {due} {}",
            currency.code
        );
        paid[place] = true;
    }
    match paid.iter().position(|paid| !paid).map(|place| &owed[place].0) {
        Some(client) => {
            Err(FaultKind::Payment.because(format!("{name} has no payment to `{client}`")))
        }
        None => Ok(()),
    }
}
