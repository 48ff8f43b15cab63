//! The Merkle tree of RFC 9162, section 2.1: roots, and proofs of inclusion and of consistency.

use super::canonical::Digest;

pub(crate) fn leaf_hash(leaf: &[u8]) -> Digest {
    Digest::of_bytes(&[&[0], leaf])
}

fn node_hash(left: Digest, right: Digest) -> Digest {
    Digest::of_bytes(&[&[1], &left.0, &right.0])
}

/// How many of `leaves` (at least two) the left subtree takes: the largest power of two below.
fn left_size(leaves: usize) -> usize {
    1 << (leaves - 1).ilog2()
}

/// The hash of every full subtree, so that the root of any size takes O(log n) more hashes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tree {
    /// `levels[h][i]` covers the 2ʰ leaves from i·2ʰ.
    levels: Vec<Vec<Digest>>,
}

impl Tree {
    pub(crate) fn len(&self) -> usize {
        self.levels.first().map_or(0, Vec::len)
    }

    pub(crate) fn push(&mut self, leaf_hash: Digest) {
        let mut hash = leaf_hash;
        for height in 0.. {
            if self.levels.len() == height {
                self.levels.push(Vec::new());
            }
            let level = &mut self.levels[height];
            level.push(hash);
            match level[..] {
                [.., left, right] if level.len().is_multiple_of(2) => hash = node_hash(left, right),
                _ => return,
            }
        }
    }

    /// The root of the first `size` leaves.
    pub(crate) fn root(&self, size: usize) -> Digest {
        if size == 0 { Digest::of_bytes(&[]) } else { self.subtree(0, size) }
    }

    /// `start` is aligned as it is in a tree: a multiple of the next power of two from `size`.
    fn subtree(&self, start: usize, size: usize) -> Digest {
        if size.is_power_of_two() {
            return self.levels[size.ilog2() as usize][start / size];
        }
        let left = left_size(size);
        node_hash(self.subtree(start, left), self.subtree(start + left, size - left))
    }

    /// Proves that leaf `index` is among the first `size`.
    pub(crate) fn inclusion_proof(&self, index: usize, size: usize) -> Vec<Digest> {
        self.descend(index + 1, size, |_, size| size == 1).0
    }

    /// Proves that the first `size` leaves begin with the first `old`, where 0 < `old` ≤ `size`.
    pub(crate) fn consistency_proof(&self, old: usize, size: usize) -> Vec<Digest> {
        let (mut proof, start, size) = self.descend(old, size, |start, size| start + size == old);
        // From the left edge, the subtree reached is the old root, which the verifier has.
        if start > 0 {
            proof.insert(0, self.subtree(start, size));
        }
        proof
    }

    /// Walks from the root towards leaf `end - 1` until `is_reached`. Gives the siblings passed,
    /// deepest first, and the start and size of the subtree reached.
    fn descend(
        &self,
        end: usize,
        mut size: usize,
        is_reached: impl Fn(usize, usize) -> bool,
    ) -> (Vec<Digest>, usize, usize) {
        let (mut siblings, mut start) = (Vec::new(), 0);
        while !is_reached(start, size) {
            let left = left_size(size);
            if end <= start + left {
                siblings.push(self.subtree(start + left, size - left));
                size = left;
            } else {
                siblings.push(self.subtree(start, left));
                (start, size) = (start + left, size - left);
            }
        }
        siblings.reverse();
        (siblings, start, size)
    }
}

/// Whether `proof` puts `leaf` at `index` in the tree of `size` leaves with `root`.
pub(crate) fn proves_inclusion(
    (index, leaf): (usize, Digest),
    (size, root): (usize, Digest),
    proof: &[Digest],
) -> bool {
    fn root_of(index: usize, size: usize, leaf: Digest, proof: &[Digest]) -> Option<Digest> {
        if size == 1 {
            return proof.is_empty().then_some(leaf);
        }
        let (left, (&sibling, rest)) = (left_size(size), proof.split_last()?);
        Some(if index < left {
            node_hash(root_of(index, left, leaf, rest)?, sibling)
        } else {
            node_hash(sibling, root_of(index - left, size - left, leaf, rest)?)
        })
    }
    index < size && root_of(index, size, leaf, proof) == Some(root)
}

/// Whether `proof` shows that the new tree only added leaves to the old. Each is a size and a root.
pub(crate) fn proves_consistency(
    (old, old_root): (usize, Digest),
    (size, root): (usize, Digest),
    proof: &[Digest],
) -> bool {
    /// The old and the new hash of a subtree. `edge` is the old root while on the left edge.
    fn roots(
        old: usize,
        size: usize,
        edge: Option<Digest>,
        proof: &[Digest],
    ) -> Option<(Digest, Digest)> {
        if old == size {
            return match (edge, proof) {
                (Some(hash), []) | (None, &[hash]) => Some((hash, hash)),
                _ => None,
            };
        }
        let (left, (&sibling, rest)) = (left_size(size), proof.split_last()?);
        Some(if old <= left {
            let (before, after) = roots(old, left, edge, rest)?;
            (before, node_hash(after, sibling))
        } else {
            let (before, after) = roots(old - left, size - left, None, rest)?;
            (node_hash(sibling, before), node_hash(sibling, after))
        })
    }
    (1..=size).contains(&old) && roots(old, size, Some(old_root), proof) == Some((old_root, root))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The definition, with nothing kept.
    fn slow_root(leaves: &[Digest]) -> Digest {
        match leaves {
            [leaf] => *leaf,
            _ => {
                let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
                node_hash(slow_root(left), slow_root(right))
            }
        }
    }

    #[test]
    fn every_proof_of_every_small_tree_holds_for_its_claim_alone() {
        let leaves: Vec<Digest> = (0..40_u8).map(|leaf| leaf_hash(&[leaf])).collect();
        let mut tree = Tree::default();
        leaves.iter().for_each(|&leaf| tree.push(leaf));
        let other = leaf_hash(b"other");
        for size in 1..=leaves.len() {
            let head = (size, tree.root(size));
            assert_eq!(head.1, slow_root(&leaves[..size]));
            for (index, &leaf) in leaves[..size].iter().enumerate() {
                let proof = tree.inclusion_proof(index, size);
                assert!(proves_inclusion((index, leaf), head, &proof));
                assert!(!proves_inclusion((index, other), head, &proof));
                assert!(!proves_inclusion((index + 1, leaf), head, &proof));

                let (old, proof) = (index + 1, tree.consistency_proof(index + 1, size));
                assert!(proves_consistency((old, tree.root(old)), head, &proof));
                assert!(!proves_consistency((old, other), head, &proof));
            }
        }
    }
}
