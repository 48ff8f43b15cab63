//! Limits a reply to a set of token sequences.

use std::sync::Arc;

use crate::Error;

/// The replies that a sampler may give, as a graph of tokens.
///
/// Where only one token can follow, it is written without asking the model.
#[derive(Clone, Debug)]
pub struct Constraint {
    /// A reply starts at the last state, and ends at one with no tokens.
    states: Vec<State>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    /// Sorted.
    pub tokens: Arc<[u32]>,
    pub next: Vec<usize>,
}

const END: usize = 0;

impl Constraint {
    /// One of `first`, then up to `most − 1` of `later`, then `close`. Each of `later` begins with
    /// whatever separates the items.
    pub fn list(
        first: &[Vec<u32>],
        later: &[Vec<u32>],
        close: &[u32],
        most: usize,
    ) -> Result<Self, Error> {
        // An item and what follows it are told apart together, since one name may begin another.
        let mut constraint = Self { states: vec![State::default()] };
        let mut after_item = constraint.choice(vec![(close, END)])?;
        for _ in 1..most {
            let further = constraint.items(later, after_item)?;
            let closing = constraint.choice(vec![(close, END)])?;
            after_item = constraint.union(further, closing)?;
        }
        let start = constraint.items(first, after_item)?;
        if start == END {
            return Err(Error::Request("a constraint needs an answer that is not empty".into()));
        }
        constraint.states.push(constraint.states[start].clone());
        Ok(constraint)
    }

    pub(crate) fn start(&self) -> &State {
        &self.states[self.states.len() - 1]
    }

    pub(crate) fn after(&self, state: &State, choice: usize) -> &State {
        &self.states[state.next[choice]]
    }

    pub(crate) fn tokens(&self) -> impl Iterator<Item = &u32> {
        self.states.iter().flat_map(|state| state.tokens.iter())
    }

    fn items(&mut self, items: &[Vec<u32>], then: usize) -> Result<usize, Error> {
        self.choice(items.iter().map(|item| (item.as_slice(), then)).collect())
    }

    /// A state from which each sequence leads to its own state.
    fn choice(&mut self, sequences: Vec<(&[u32], usize)>) -> Result<usize, Error> {
        let mut start = None;
        for (tokens, end) in sequences {
            let chain = tokens.iter().rev().fold(end, |next, &token| self.add(vec![(token, next)]));
            start = Some(start.map_or(Ok(chain), |start| self.union(start, chain))?);
        }
        Ok(start.unwrap_or(END))
    }

    /// A state that allows whatever `a` or `b` does.
    fn union(&mut self, a: usize, b: usize) -> Result<usize, Error> {
        if a == b {
            return Ok(a);
        }
        if a == END || b == END {
            let problem =
                "one allowed answer is the start of another; end each with a closing token";
            return Err(Error::Request(problem.into()));
        }
        let edges = |state: &State| state.tokens.iter().copied().zip(state.next.clone()).collect();
        let (mut merged, other): (Vec<_>, Vec<_>) =
            (edges(&self.states[a]), edges(&self.states[b]));
        for (token, next) in other {
            match merged.binary_search_by_key(&token, |&(token, _)| token) {
                Ok(i) => merged[i].1 = self.union(merged[i].1, next)?,
                Err(i) => merged.insert(i, (token, next)),
            }
        }
        Ok(self.add(merged))
    }

    fn add(&mut self, edges: Vec<(u32, usize)>) -> usize {
        let (tokens, next): (Vec<_>, _) = edges.into_iter().unzip();
        self.states.push(State { tokens: tokens.into(), next });
        self.states.len() - 1
    }
}

/// The sorted union of the sets, or `None` if any row allows every token. Only these rows of the
/// output matrix need be multiplied.
pub(crate) fn columns<'a>(sets: impl Iterator<Item = Option<&'a [u32]>>) -> Option<Vec<u32>> {
    let mut columns = sets.collect::<Option<Vec<_>>>()?.concat();
    columns.sort_unstable();
    columns.dedup();
    Some(columns)
}

/// Where `token` lies among `columns`.
pub(crate) fn column(columns: Option<&[u32]>, token: u32) -> u32 {
    columns.map_or(token, |columns| columns.partition_point(|&other| other < token) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replies(constraint: &Constraint, state: &State) -> Vec<Vec<u32>> {
        if state.tokens.is_empty() {
            return vec![Vec::new()];
        }
        let from = |(choice, &token)| {
            let rests = replies(constraint, constraint.after(state, choice));
            rests.into_iter().map(move |rest| [vec![token], rest].concat())
        };
        state.tokens.iter().enumerate().flat_map(from).collect()
    }

    #[test]
    fn a_list_allows_exactly_its_sequences() {
        let list = Constraint::list(&[vec![1], vec![1, 2]], &[vec![8, 3]], &[9], 2).unwrap();
        let expected = [vec![1, 2, 8, 3, 9], vec![1, 2, 9], vec![1, 8, 3, 9], vec![1, 9]];
        assert_eq!(replies(&list, list.start()), expected);
    }

    #[test]
    fn ambiguous_and_empty_sets_are_refused() {
        for answers in [vec![vec![1], vec![1, 2]], vec![], vec![vec![]]] {
            assert!(Constraint::list(&answers, &[], &[], 1).is_err());
        }
    }
}
