//! One seller's account.

use itertools::Itertools;
use report::number;

use crate::payment::{ONE, Outcome, Policy, Terms, from_millionths};
use crate::settlement::{Copies, Exhibit, Finding, Settlement, Statement};
use crate::types::{Money, place_in};

/// The most sellers named as sources of copies.
const MAX_SOURCES: usize = 5;

impl Settlement {
    /// Why `client` was paid what it was, term by term. It shows no other client's amounts or text.
    pub fn explain(&self, client: &Statement) -> String {
        let (Statement { id, payment, outcome, .. }, currency) = (client, &self.currency);
        let headline = match outcome {
            Outcome::Paid | Outcome::Minimum => format!("{id} is paid {payment} {currency}."),
            _ => format!("{id} is not paid: {}.", outcome.reason()),
        };
        let (mut lines, terms) = (vec![headline, String::new()], self.account(client));
        let width = terms.iter().map(|(_, amount, _)| amount.to_string().len()).max().unwrap_or(0);
        lines.extend(
            terms.iter().map(|(name, sum, why)| format!("  {name:13}{sum:>width$}  {why}")),
        );
        lines.push(String::new());

        let (value, measure, calls) = (number(client.value), self.measure(), self.calls);
        lines.push(match (client.unordered.map(number), &self.utility) {
            (Some(unordered), None) => format!(
                "Passages valued: {}. They add {value} to {measure}; \
                 with no order among passages, that would be {unordered}.",
                client.passages,
            ),
            (None, None) if self.calls == 0 => format!("Its passages add {value} to {measure}."),
            _ => format!("Its artifacts add {value} to {measure}, as {calls} coalitions show."),
        });
        lines.extend(sources("Copies dropped", &client.copies));
        lines.extend(sources("Near-copies valued after their originals", &client.near_copies));
        if client.withheld > 0 {
            let note = format!(
                "Passages withheld, and so neither valued nor served: {}.",
                client.withheld
            );
            lines.extend([String::new(), note]);
            lines.extend(client.withholdings.iter().flat_map(|own| own.exhibit.lines()));
        }
        for Finding { flag, summary, exhibits, .. } in &client.evidence {
            lines.extend([String::new(), format!("Flagged {flag}. {summary}")]);
            lines.extend(exhibits.iter().flat_map(Exhibit::lines));
        }
        lines.iter().map(|line| printable(line.trim_end())).join("\n")
    }

    /// Each term's name, what it adds, and how it came about. Those above a total sum to it.
    fn account(&self, client: &Statement) -> Vec<(&'static str, Money, String)> {
        let Policy { weights, term_price, privacy_scale, cost_floor, .. } = self.contract.payment;
        let Terms { value, sigma, privacy, duplicate, manipulation, scarcity, .. } = client.terms;
        let [lambda, beta, gamma, eta, rho] = weights.all().map(from_millionths);
        let [epsilon, scale, duplicate, manipulation, scarcity] =
            [privacy, privacy_scale, duplicate, manipulation, scarcity].map(from_millionths);
        let money = |minor_units| self.contract.currency.money(minor_units);
        let less = |amount: Money| money(amount.minor_units().saturating_neg());
        let assured = client.worth.minor_units();
        let assured = assured.saturating_sub(client.uncertainty_penalty.minor_units());
        let (price, unit) = (self.utility_price, money(term_price.unwrap_or(assured.max(0))));

        let cost = match client.cost.minor_units() < cost_floor {
            true => format!("{beta} × the contract's floor of {}", money(cost_floor)),
            false => format!("{beta} × declared cost {}", client.cost),
        };
        let doubt = format!("{lambda} × σ {} × price {price}", utility(sigma));
        let privacy = format!("{gamma} × {unit} × ε {} of {scale}", epsilon.min(scale));
        let risk = format!("duplicate {duplicate:.2} and manipulation {manipulation:.2}");
        let (serves_all, budget) = (self.contract.rule().serves_all, self.budget);
        let pooled = format!("so that the pool of {budget} is paid and all minimums hold");
        let payment = match client.outcome {
            Outcome::Paid if serves_all => format!("the score, scaled {pooled}"),
            Outcome::Paid if client.payment == client.score => "the score, in full".into(),
            Outcome::Paid => format!("the score, scaled with all others to fit {budget}"),
            outcome => outcome.reason().into(),
        };
        let mut terms = vec![
            ("worth", client.worth, format!("value {} × price {price}", utility(value))),
            ("uncertainty", less(client.uncertainty_penalty), doubt),
            ("cost", less(client.cost_penalty), cost),
            ("privacy", less(client.privacy_penalty), privacy),
            ("risk", less(client.risk_penalty), format!("{eta} × {unit} × the larger of {risk}")),
            ("scarcity", client.scarcity_bonus, format!("{rho} × {unit} × scarcity {scarcity:.2}")),
            ("groups", less(client.group_discount), self.caps(&client.terms)),
            ("= score", client.score, String::new()),
            ("= payment", client.payment, payment),
        ];
        // Royalties have no penalties unless the contract sets them.
        let is_kept = |name: &str| !serves_all || name == "worth" || name.starts_with('=');
        terms.retain(|(name, amount, _)| is_kept(name) || amount.minor_units() != 0);
        terms
    }

    fn caps(&self, terms: &Terms) -> String {
        let share = 100.0 * from_millionths(self.contract.payment.ring_cap);
        let caps = [
            terms.owner.map(|_| "one owner's names get what one name would".to_owned()),
            terms.sybils.map(|_| "sybils share the score of the best of them".to_owned()),
            terms.ring.map(|_| format!("a ring gets at most {share:.1}% of the budget")),
        ];
        let caps = caps.iter().flatten().join("; ");
        if caps.is_empty() { "it is in none".into() } else { caps }
    }
}

impl Exhibit {
    pub(crate) fn lines(&self) -> [String; 2] {
        let Self { file, line, text, reason } = self;
        [format!("  {file}, {}: {reason}", place_in(file, *line)), format!("    {text}")]
    }
}

/// Every digit that payment uses, so that a seller can repeat the sum.
fn utility(fixed: i64) -> String {
    (fixed as f64 / ONE as f64).to_string()
}

fn sources(heading: &str, copies: &[Copies]) -> Option<String> {
    let named = copies.iter().take(MAX_SOURCES).map(|c| format!("{} from {}", c.passages, c.of));
    let others: usize = copies.iter().skip(MAX_SOURCES).map(|copies| copies.passages).sum();
    let parts = named.chain((others > 0).then(|| format!("{others} from others"))).join(", ");
    (!parts.is_empty()).then(|| format!("{heading}: {parts}."))
}

/// A seller's text must not steer the reader's terminal, or reorder the text around it.
fn printable(line: &str) -> String {
    let shown = |c: char| match c {
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => c.escape_unicode().to_string(),
        _ if c.is_control() => c.escape_unicode().to_string(),
        _ => c.to_string(),
    };
    line.chars().map(shown).collect()
}
