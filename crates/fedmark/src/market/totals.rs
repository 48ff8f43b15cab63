//! A spreadsheet's row of totals, which would be paid as if it were a seller.

use files::Decimal;

use super::Listing;
use crate::contract::Contract;
use crate::retrieval::Export;
use crate::types::{name_key, words};

const QUALIFIERS: [&str; 4] = ["grand", "sub", "général", "general"];
const NAMES: [&str; 13] = [
    "total",
    "totals",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "zwischensumme",
    "somme",
    "totale",
    "totaal",
    "suma",
    "итого",
];

/// The first row that sells nothing, and is called a total or is the last and sums the others. Also
/// gives the column that shows it.
pub(super) fn total_row<'a>(
    rows: &'a [(usize, Listing)],
    contract: &Contract,
    export: Option<&Export>,
) -> Option<(&'a (usize, Listing), &'static str)> {
    let sells = |row: &Listing| match export {
        Some(export) => {
            export.catalogues.iter().any(|own| name_key(&own.client) == name_key(&row.client))
        }
        None => row.path.is_some(),
    };
    let is_named = |row: &Listing| {
        let name = name_key(&row.client);
        let is_total = |word| NAMES.contains(&word);
        words(&name).any(is_total)
            && words(&name).all(|word| is_total(word) || QUALIFIERS.contains(&word))
    };
    let named =
        rows.iter().find(|(_, row)| is_named(row) && !sells(row)).map(|row| (row, "client"));
    let [_, _, .., last] = rows else { return named };
    let sums = |amount: fn(&Listing) -> Option<Decimal>| {
        let units =
            |row: &Listing| amount(row).and_then(|own| contract.currency.minor_units(own).ok());
        let others = rows[..rows.len() - 1].iter().filter_map(|(_, row)| units(row));
        units(&last.1).is_some_and(|own| own > 0 && own == others.fold(0, i64::saturating_add))
    };
    // Under a command no seller needs a path, so equal sums of costs are too weak a sign there.
    let key = if sums(|row| row.minimum) {
        Some("minimum")
    } else {
        (export.is_some() && sums(|row| row.cost)).then_some("cost")
    };
    key.filter(|_| !sells(&last.1)).map(|key| (last, key)).or(named)
}
