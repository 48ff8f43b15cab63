//! How much thoughts depend on their prompts (RAGEN-2, arXiv 2604.06268).

use crate::run::records::Information;

/// `log_probs[i][j]` is the log-probability of thought `i` after distinct prompt `j`, and `own[i]`
/// is the prompt that it was sampled from. There is at least one thought.
///
/// The mutual information is the mean of log p(z | own prompt) − log p(z), where p(z) mixes the
/// prompts evenly. A thought that several prompts explain equally well shares its retrieval.
pub(crate) fn information(log_probs: &[Vec<f64>], own: &[usize]) -> Information {
    let mut sum = Information::default();
    for (row, &own) in log_probs.iter().zip(own) {
        let (matched, best) = (row[own], row.iter().copied().fold(f64::NEG_INFINITY, f64::max));
        let mixture = row.iter().map(|value| (value - best).exp()).sum::<f64>() / row.len() as f64;
        sum.prompts = row.len();
        sum.mutual += matched - best - mixture.ln();
        sum.conditional_entropy -= matched;
        if matched == best {
            sum.retrieval_accuracy += 1.0 / row.iter().filter(|&&v| v == best).count() as f64;
        }
    }
    let thoughts = log_probs.len() as f64;
    Information {
        prompts: sum.prompts,
        mutual: sum.mutual / thoughts,
        conditional_entropy: sum.conditional_entropy / thoughts,
        retrieval_accuracy: sum.retrieval_accuracy / thoughts,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_symmetric_channel_has_its_textbook_information() {
        // Each prompt gives its usual thought three times in four.
        let (usual, rare) = (0.75f64.ln(), 0.25f64.ln());
        let mut rows = vec![vec![usual, rare]; 4];
        rows.extend(vec![vec![rare, usual]; 4]);
        let found = information(&rows, &[0, 0, 0, 1, 1, 1, 1, 0]);
        let entropy = -(0.75 * usual + 0.25 * rare);
        assert!((found.conditional_entropy - entropy).abs() < 1e-12);
        assert!((found.mutual - (2f64.ln() - entropy)).abs() < 1e-12);
        assert_eq!((found.prompts, found.retrieval_accuracy), (2, 0.75));
    }

    #[test]
    fn a_template_has_none_and_a_copy_has_all() {
        let template = information(&vec![vec![-2000.0; 4]; 4], &[0, 1, 2, 3]);
        assert_eq!((template.mutual, template.retrieval_accuracy), (0.0, 0.25));
        let never = f64::NEG_INFINITY;
        let copy = information(&[vec![-900.0, never], vec![never, -1.0]], &[0, 1]);
        assert_eq!((copy.mutual, copy.retrieval_accuracy), (2f64.ln(), 1.0));
    }
}
