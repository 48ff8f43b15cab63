//! Sums and inner products of the changes `scale · B A`, taken on the factors.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Dense, Lora, MOST_RANK, Parts, Settings, quoted};
use crate::Error;

/// `[outputs, inputs]` of the matrix that `[A, B]` change.
pub(super) fn changed([a, b]: &[Dense; 2]) -> [usize; 2] {
    [b.shape[0], a.shape[1]]
}

/// The pairs of each name, with a factor for each.
type Terms<'a> = BTreeMap<&'a String, Vec<(f32, &'a [Dense; 2])>>;

impl Lora {
    /// The adapter whose change to every matrix is the weighted sum of the parts' changes, exactly:
    /// the ranks are concatenated. Parts may differ in rank and targets, and weights may be
    /// negative. Classification heads are summed with the same weights, over the parts that have
    /// one. The base is the one that the parts name, if they agree.
    pub fn merge(parts: &[(f32, &Lora)]) -> Result<Self, Error> {
        let refuse = |problem: String| Error::Request(format!("cannot merge adapters: {problem}"));
        let (mut factors, mut head) = (Terms::new(), Terms::new());
        for &(weight, Self(part)) in parts {
            for (module, pair) in &part.factors {
                factors.entry(module).or_default().push((weight * part.settings.scale(), pair));
            }
            for (layer, pair) in &part.head {
                head.entry(layer).or_default().push((weight, pair));
            }
        }
        if let Some(name) = mismatch(&factors, changed).or(mismatch(&head, |[w, _]| w.shape)) {
            let name = quoted(name);
            return Err(refuse(format!(
                "{name} differs in shape; use those of one model and task"
            )));
        }
        let ranks = factors.values().map(|terms| terms.iter().map(|(_, [a, _])| a.shape[0]).sum());
        let rank: usize = ranks.max().ok_or_else(|| refuse("none were given".into()))?;
        if rank > MOST_RANK {
            return Err(refuse(format!("their ranks add up to {rank}; the most is {MOST_RANK}")));
        }
        let factors = factors.into_iter().map(|(it, terms)| (it.clone(), stacked(&terms, rank)));
        let head = head.into_iter().map(|(it, terms)| (it.clone(), summed(&terms)));
        let (factors, head) = (BTreeMap::from_iter(factors), BTreeMap::from_iter(head));
        if !factors.values().chain(head.values()).flatten().all(Dense::is_finite) {
            return Err(refuse("the result is not finite; use smaller weights".into()));
        }
        let agreed = |field: fn(&Settings) -> &Option<String>| {
            let mut named = parts.iter().filter_map(|(_, part)| field(&part.0.settings).as_ref());
            named.next().filter(|&first| named.all(|other| other == first)).cloned()
        };
        let settings = Settings {
            task_type: agreed(|it| &it.task_type),
            base_model_name_or_path: agreed(|it| &it.base_model_name_or_path),
            ..Settings::plain(rank, rank as f64)
        };
        Ok(Self(Arc::new(Parts { settings, factors, head })))
    }

    /// The cosine between two adapters' changes over all matrices, heads left out. It is 0 if
    /// either changes nothing, or if a matrix that both change differs in shape.
    pub fn cosine(&self, other: &Self) -> f64 {
        let Some(across) = self.inner(other) else { return 0.0 };
        let [first, second] = [self, other].map(|it| it.inner(it).unwrap_or_default().sqrt());
        if first * second > 0.0 { (across / (first * second)).clamp(-1.0, 1.0) } else { 0.0 }
    }

    /// `⟨B A, D C⟩ = Σᵢⱼ (bᵢ · dⱼ) (aᵢ · cⱼ)`, for the columns of `B` and `D` and the rows of `A`
    /// and `C`.
    fn inner(&self, other: &Self) -> Option<f64> {
        let mut sum = 0.0;
        for (module, ours) in &self.0.factors {
            let Some(theirs) = other.0.factors.get(module) else { continue };
            if changed(ours) != changed(theirs) {
                return None;
            }
            let theirs = rank_ones(theirs);
            for [a, b] in rank_ones(ours) {
                sum += theirs.iter().map(|[c, d]| dot(&a, c) * dot(&b, d)).sum::<f64>();
            }
        }
        Some(sum * f64::from(self.0.settings.scale()) * f64::from(other.0.settings.scale()))
    }
}

fn mismatch<'a>(all: &Terms<'a>, shape: fn(&[Dense; 2]) -> [usize; 2]) -> Option<&'a String> {
    let found = all.iter().find(|(_, it)| it.iter().any(|(_, pair)| shape(pair) != shape(it[0].1)));
    found.map(|(&name, _)| name)
}

/// `A`s one below another and weighted `B`s side by side, padded with zeros to `rank`.
fn stacked(terms: &[(f32, &[Dense; 2])], rank: usize) -> [Dense; 2] {
    let [outputs, inputs] = changed(terms[0].1);
    let (mut all_a, mut all_b) = (Dense::zeros([rank, inputs]), Dense::zeros([outputs, rank]));
    let mut first = 0;
    for (weight, [a, b]) in terms {
        all_a.elements[first * inputs..][..a.elements.len()].copy_from_slice(&a.elements);
        for (all, row) in all_b.elements.chunks_mut(rank).zip(b.elements.chunks(b.shape[1])) {
            all[first..].iter_mut().zip(row).for_each(|(all, x)| *all = weight * x);
        }
        first += a.shape[0];
    }
    [all_a, all_b]
}

fn summed(terms: &[(f32, &[Dense; 2])]) -> [Dense; 2] {
    [0, 1].map(|part| {
        let mut sum = Dense::zeros(terms[0].1[part].shape);
        for (weight, pair) in terms {
            sum.elements.iter_mut().zip(&pair[part].elements).for_each(|(s, x)| *s += weight * x);
        }
        sum
    })
}

/// Each row of `A` with its column of `B`.
fn rank_ones([a, b]: &[Dense; 2]) -> Vec<[Vec<f32>; 2]> {
    let column = |index| b.elements.iter().skip(index).step_by(b.shape[1]).copied().collect();
    a.elements.chunks(a.shape[1]).enumerate().map(|(i, row)| [row.to_vec(), column(i)]).collect()
}

fn dot(x: &[f32], y: &[f32]) -> f64 {
    x.iter().zip(y).map(|(&x, &y)| f64::from(x) * f64::from(y)).sum()
}
