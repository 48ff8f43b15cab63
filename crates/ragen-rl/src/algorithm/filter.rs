//! Chooses the groups to train on by the spread of their raw returns: a group whose episodes all
//! score alike has nothing to teach (StarPO-S; the top-p and min-p forms are RAGEN-2's).

use serde::{Deserialize, Serialize};

use crate::settings::Filter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Method {
    None,
    /// The share `keep` with the highest std (at least one group).
    Std,
    /// The share `keep` with the lowest std.
    StdRev,
    /// The top `keep` groups.
    TopCount,
    /// The fewest groups (possibly none) with the share `keep` of the summed std; 1 keeps all.
    TopP,
    /// `top_p` on the softmax of the stds.
    TopPSoftmax,
    /// Groups with at least `keep` times the highest std.
    MinP,
}

/// Whether a group with this std has different returns. DAPO's dynamic sampling (Yu et al., 2025,
/// arXiv 2503.14476) trains on no others, and draws new groups in their place.
pub(crate) fn varies(std: f64) -> bool {
    std > 1e-10
}

/// The groups that are kept, in their own order. Ties go to the earlier group.
pub(crate) fn kept(stds: &[f64], filter: &Filter) -> Vec<usize> {
    let mut ranked: Vec<_> =
        (0..stds.len()).filter(|&g| !filter.drops_flat_groups() || varies(stds[g])).collect();
    let sign = if filter.method == Method::StdRev { 1.0 } else { -1.0 };
    ranked.sort_by(|&a, &b| (sign * stds[a]).total_cmp(&(sign * stds[b])));
    let scores: Vec<_> = ranked.iter().map(|&group| stds[group]).collect();
    let (keep, top) = (filter.keep, scores.first().copied().unwrap_or_default());
    ranked.truncate(match filter.method {
        Method::None => scores.len(),
        Method::TopP | Method::TopPSoftmax if keep >= 1.0 => scores.len(),
        // The nudge keeps 0.29 × 100 from rounding down to 28.
        Method::Std | Method::StdRev => ((keep * stds.len() as f64 + 1e-9) as usize).max(1),
        Method::TopCount => keep as usize,
        Method::TopP => shortest_prefix(&scores, keep * scores.iter().sum::<f64>() - 0.01),
        Method::TopPSoftmax => {
            let weights: Vec<_> = scores.iter().map(|score| (score - top).exp()).collect();
            shortest_prefix(&weights, keep * weights.iter().sum::<f64>()).max(1)
        }
        Method::MinP => scores.partition_point(|&score| score >= keep * top),
    });
    ranked.sort_unstable();
    ranked
}

fn shortest_prefix(scores: &[f64], threshold: f64) -> usize {
    let before = scores.iter().scan(0.0, |sum, score| Some(std::mem::replace(sum, *sum + score)));
    before.take_while(|&sum| sum < threshold).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::algorithm::std;

    #[test]
    fn the_worked_example_keeps_the_right_groups() {
        let groups = [
            [10.9, -0.5, -1.0, -1.0],
            [-1.0; 4],
            [10.9, 10.7, 10.8, 10.9],
            [10.6, 10.8, -1.0, -1.1],
        ];
        let stds = groups.map(|returns| std(&returns));
        for (got, want) in stds.iter().zip([5.8714, 0.0, 0.0957, 6.7845]) {
            assert!((got - want).abs() < 1e-4);
        }
        for (method, keep, drop_zero, want) in [
            (Method::Std, 0.25, false, vec![3]),
            (Method::Std, 0.5, false, vec![0, 3]),
            (Method::Std, 0.01, false, vec![3]),
            (Method::StdRev, 0.25, false, vec![1]),
            (Method::StdRev, 0.25, true, vec![2]),
            (Method::TopCount, 3.0, false, vec![0, 2, 3]),
            (Method::TopP, 0.9, true, vec![0, 3]),
            (Method::TopP, 1.0, false, vec![0, 1, 2, 3]),
            (Method::TopP, 1.0, true, vec![0, 2, 3]),
            (Method::TopPSoftmax, 0.9, false, vec![0, 3]),
            (Method::TopPSoftmax, 0.7, false, vec![3]),
            (Method::MinP, 0.9, false, vec![3]),
            (Method::MinP, 0.01, false, vec![0, 2, 3]),
            (Method::None, 0.25, false, vec![0, 1, 2, 3]),
        ] {
            assert_eq!(
                kept(&stds, &Filter { method, keep, drop_zero, resample: 0 }),
                want,
                "{method:?} {keep}"
            );
        }
    }

    #[test]
    fn equal_returns_have_no_spread_and_ties_go_to_the_earlier_group() {
        let stds = [std(&[0.2; 16]), std(&[0.7]), std(&[])];
        assert_eq!(stds, [0.0; 3]);
        assert_eq!(kept(&stds, &Filter::default()), [0]);
        assert!(
            kept(&stds, &Filter { method: Method::TopP, keep: 0.9, ..Filter::default() })
                .is_empty()
        );
    }
}
