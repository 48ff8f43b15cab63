//! The operator's own corrections: a round is voided, or a seller credited or debited.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Correction, Sellers, Session};
use crate::payment::Terms;
use crate::types::{Check, MAX_MINOR_UNITS, Money, require, require_line};

/// A change that the operator makes to a round that it has signed. The round itself stays as it was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Amendment {
    /// The round's number, from 1.
    pub round: usize,
    /// What it does.
    pub change: Change,
    /// Why, in the operator's words.
    pub reason: String,
}

/// What an [`Amendment`] does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Change {
    /// Nothing is owed for the round, and what was paid for it is owed back.
    Void,
    /// One seller is owed more, or less.
    Adjust {
        /// The seller.
        client: String,
        /// Negative for a debit.
        amount: Money,
    },
}

impl std::fmt::Display for Amendment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.change {
            Change::Void => write!(f, "Round {} is void", self.round)?,
            Change::Adjust { client, amount } => {
                let verb = if amount.minor_units() > 0 { "credited" } else { "debited" };
                write!(f, "`{client}` is {verb} {}", amount.to_string().trim_start_matches('-'))?;
            }
        }
        write!(f, ": {}", self.reason)
    }
}

impl Session {
    pub(crate) fn is_void(&self) -> bool {
        self.amendments.values().any(|amendment| amendment.change == Change::Void)
    }

    pub(crate) fn require_standing(&self) -> Check {
        require!(!self.is_void(), Late, "round {} is void", self.card.round);
        Ok(())
    }

    /// Gives the corrections that are now due. A round that is still open can be voided too.
    pub(crate) fn amend(
        &mut self,
        amendment: Amendment,
        index: usize,
        sellers: &mut Sellers,
    ) -> Check<VecDeque<Correction>> {
        let Amendment { round, change, reason } = &amendment;
        let currency = self.card.pricing.currency.clone();
        let is_new = self.amendments.values().all(|earlier| *earlier != amendment);
        require!(
            is_new,
            Replayed,
            "the ledger has this amendment already; for a second one, give another reason"
        );
        self.require_standing()?;
        require!(!self.is_half_settled(), Early, "round {round} is being settled");
        require!(!reason.trim().is_empty(), Invalid, "give a reason");
        require_line("reason", reason)?;

        let mut moves = Vec::new();
        if let Change::Adjust { client, amount } = change {
            let (number, units) = (self.number(client)?, amount.minor_units());
            let total = self.settled()?.disputes.totals[number];
            let is_sound =
                units != 0 && *amount == currency.money(units) && units <= MAX_MINOR_UNITS - total;
            require!(is_sound, Invalid, "give an amount of {} other than 0", currency.code);
            require!(
                units >= -total,
                Invalid,
                "`{client}` has only {} to be debited",
                currency.money(total)
            );
            self.disputes_mut().adjusted[number] += units;
            moves.push((number, units, total));
        } else if let Some(settled) = &self.settled {
            for (number, (client, &total)) in
                settled.settlement.clients.iter().zip(&settled.disputes.totals).enumerate()
            {
                // What a void round found is held against nobody.
                let manipulation = self.members[number].past.risk;
                sellers.known(&client.id).revalue(*round, Terms { manipulation, ..client.terms });
                moves.push((number, -total, total));
            }
        }

        let mut due = VecDeque::new();
        for (number, amount, before) in moves {
            let (member, [amount, total]) = (
                &mut self.members[number],
                [amount, before + amount].map(|own| currency.money(own)),
            );
            member.entries.push(index);
            let correction = Correction {
                round: *round,
                dispute: index,
                client: member.name.clone(),
                amount,
                total,
            };
            due.extend((amount.minor_units() != 0).then_some(correction));
        }
        self.amendments.insert(index, amendment);
        Ok(due)
    }
}
