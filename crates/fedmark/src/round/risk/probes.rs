//! What hidden probes show. No finding quotes a probe.

use super::{Assessment, chance};
use crate::retrieval::Queries;
use crate::round::{Corpus, Credit};
use crate::settlement::Flag;
use crate::types::Result;

/// A gap that chance would give more often than this is not flagged.
const SIGNIFICANCE: f64 = 0.001;
/// Every passage crowds out a little gold. Harm is flagged from this many probes lost, net.
const PROBES_LOST: f64 = 2.0;

/// Flags clients that do harm on the probes, or far less good than on the pricing queries.
///
/// If both sets are drawn alike, each query that a client wins is a probe with the same probability
/// as for the whole market. One who fitted its passages to the pricing queries falls short of that.
pub(super) fn flag_hidden_values(
    corpus: &Corpus,
    probes: &Queries,
    risks: &mut [Assessment],
) -> Result<()> {
    // Whatever the utility, hidden probes have only retrieval's values.
    let credits = &corpus.retrieval_values()?.clients;
    let hidden = corpus.values(&corpus.ask(&probes.used))?.clients;
    let wins = |credits: &[Credit], queries: usize| -> Vec<f64> {
        credits.iter().map(|credit| credit.ordered * queries as f64).collect()
    };
    let (public, hidden) = (wins(credits, corpus.asked.len()), wins(&hidden, probes.used.len()));
    let [all_public, all_hidden] = [&public, &hidden].map(|wins| wins.iter().sum::<f64>().max(0.0));
    // The sums are counts of queries won. With none on one side there is no rate to fall short of.
    let usual =
        if all_public.min(all_hidden) < 0.5 { 0.0 } else { all_hidden / (all_public + all_hidden) };

    for ((risk, public), hidden) in risks.iter_mut().zip(public).zip(hidden) {
        if hidden <= -PROBES_LOST {
            let summary = format!("On balance its passages lose {:.1} hidden probes.", -hidden);
            risk.flag(Flag::Harmful, 1.0, summary, Vec::new());
        }
        let hidden = hidden.max(0.0);
        let share = hidden / (public + hidden);
        if public > 0.0 && share < usual && chance(public + hidden, share, usual) < SIGNIFICANCE {
            let expected = public * all_hidden / all_public;
            let summary = format!(
                "It wins {public:.1} pricing queries but {hidden:.1} hidden probes, where the \
                 market's rate would give {expected:.1}."
            );
            risk.flag(Flag::Gap, 1.0 - hidden / expected, summary, Vec::new());
        }
    }
    Ok(())
}
