//! What is held against a seller as a whole: wholesale copying, harm on hidden probes, and its past.
//! Each takes evidence that chance cannot explain, and every flag keeps what raised it.

mod groups;
mod overlap;
mod probes;

use std::collections::HashSet;

pub(crate) use overlap::{BOILERPLATE_OWNERS, copiers};

use super::{Corpus, Round};
use crate::payment::{MILLION, from_millionths};
use crate::settlement::{Copies, Exhibit, Finding, Flag};
use crate::types::{Passage, Result};

/// The most passages shown for one finding, and the most characters of each.
const EXHIBITS: usize = 3;
const EXCERPT: usize = 200;

/// What was found about one client.
#[derive(Clone, Debug, Default)]
pub(crate) struct Assessment {
    /// At most one for each flag.
    pub(super) findings: Vec<Finding>,
    pub(super) copies: Vec<Copies>,
    pub(super) near_copies: Vec<Copies>,
    pub(super) owner: Option<usize>,
    pub(super) sybils: Option<usize>,
    pub(super) ring: Option<usize>,
    /// Public, or cleared by an auditor.
    is_exempt: bool,
}

impl Assessment {
    pub(super) fn duplicate(&self) -> f64 {
        self.highest(|flag| flag == Flag::Duplicate)
    }

    pub(super) fn manipulation(&self) -> f64 {
        self.highest(|flag| flag != Flag::Duplicate)
    }

    fn highest(&self, counts: impl Fn(Flag) -> bool) -> f64 {
        let findings = self.findings.iter().filter(|finding| counts(finding.flag));
        findings.map(|finding| finding.risk).fold(0.0, f64::max)
    }

    fn flag(&mut self, flag: Flag, risk: f64, summary: String, exhibits: Vec<Exhibit>) {
        if !self.is_exempt && self.findings.iter().all(|finding| finding.flag != flag) {
            self.findings.push(Finding { flag, risk, summary, exhibits });
        }
    }
}

/// Each client's assessment. `found` is what valuing showed against clients.
pub(crate) fn assess(corpus: &Corpus, found: &[(usize, Finding)]) -> Result<Vec<Assessment>> {
    let (round, rule) = (corpus.round, corpus.round.contract.rule());
    let exempt =
        |client| Assessment { is_exempt: round.is_exempt(client), ..Assessment::default() };
    let mut risks = Vec::from_iter((0..round.clients.len()).map(exempt));
    let sources = (!rule.shares_copies).then(|| overlap::flag_duplicates(corpus, &mut risks));
    if let Some(hidden) = &round.task.probes {
        probes::flag_hidden_values(corpus, hidden, &mut risks)?;
    }
    let found = corpus.artifacts.findings.iter().chain(found).cloned();
    for (client, Finding { flag, risk, summary, exhibits }) in found {
        risks[client].flag(flag, risk, summary, exhibits);
    }

    // An export shows only what was retrieved, and a command's sellers need list nothing.
    let sees_all =
        round.task.candidates.is_none() && !round.contract.has_command() && !rule.serves_all;
    let offering = round.passages.iter().map(|own| own.client);
    let offering: HashSet<usize> =
        offering.chain(round.artifacts.iter().map(|own| own.client)).collect();
    for (number, (risk, client)) in risks.iter_mut().zip(&round.clients).enumerate() {
        if sees_all && !offering.contains(&number) {
            risk.flag(Flag::Empty, 0.0, "It offered no passage.".into(), Vec::new());
        }
        if client.past.risk > 0 {
            let prior = from_millionths(client.past.risk.min(MILLION));
            let summary = format!("Earlier rounds left it with a risk of {prior:.2}.");
            risk.flag(Flag::Reputation, prior, summary, Vec::new());
        }
    }
    groups::owners(corpus, &mut risks);
    groups::sybils(corpus, &sources.unwrap_or_default(), &mut risks);
    groups::rings(corpus, &mut risks);
    Ok(risks)
}

/// Nothing is quoted of a passage that `is_private`, or that repeats one.
pub(super) fn exhibit(passage: &Passage, is_private: bool, reason: String) -> Exhibit {
    let text =
        if is_private { "(withheld)".into() } else { files::one_line(passage.text(), EXCERPT) };
    Exhibit { file: passage.file.to_string(), line: passage.line, text, reason }
}

/// Whose a passage is, which is all that another seller may read of it. Beside a quotation of a
/// passage like it, even that would give a private one away.
pub(super) fn source<'a>(round: &'a Round, passage: &Passage) -> &'a str {
    if passage.is_private() { "a private corpus" } else { &round.clients[passage.client].id }
}

/// Chernoff's bound on the chance that `trials` with success rate `rate` succeed as far from that
/// rate as `share` is, on its side. Counts need not be whole.
fn chance(trials: f64, share: f64, rate: f64) -> f64 {
    let term = |seen: f64, due: f64| if seen > 0.0 { seen * (seen / due).ln() } else { 0.0 };
    (-trials * (term(share, rate) + term(1.0 - share, 1.0 - rate))).exp()
}

#[cfg(test)]
mod tests {
    use super::chance;

    #[test]
    fn the_bound_is_exact_at_the_ends_and_above_the_binomial_tail_between() {
        assert!((chance(3.0, 1.0, 0.1) - 0.001).abs() < 1e-15);
        assert_eq!([chance(1.0, 1.0, 0.0), chance(9.0, 0.25, 0.25)], [0.0, 1.0]);
        // Eight or more heads of ten: 56 in 1,024.
        assert!((56.0 / 1024.0..0.15).contains(&chance(10.0, 0.8, 0.5)));
    }
}
