//! Constrained answers: lists of an environment's actions, as tokens.

use std::collections::HashMap;
use std::sync::Arc;

use lm::{Constraint, Error, Tokenizer};

use crate::reply::{ANSWER_END, SEPARATOR};

/// Builds each distinct constraint once.
pub(crate) struct Answers<'a> {
    tokenizer: &'a Tokenizer,
    built: HashMap<(Vec<String>, usize), Arc<Constraint>>,
}

impl<'a> Answers<'a> {
    pub(crate) fn new(tokenizer: &'a Tokenizer) -> Self {
        Self { tokenizer, built: HashMap::new() }
    }

    /// Allows from one to `most` of `names`, then the closing tag.
    pub(crate) fn constraint(
        &mut self,
        names: &[String],
        most: usize,
    ) -> Result<Arc<Constraint>, Error> {
        let key = (names.to_vec(), most);
        if !self.built.contains_key(&key) {
            let items = |place| names.iter().map(|name| self.item(place, name)).collect();
            let (first, later): (Result<Vec<_>, _>, Result<Vec<_>, _>) = (items(0), items(1));
            let list =
                Constraint::list(&first?, &later?, &self.tokenizer.encode(ANSWER_END)?, most)?;
            self.built.insert(key.clone(), Arc::new(list));
        }
        Ok(Arc::clone(&self.built[&key]))
    }

    /// The tokens that the constraint has for this answer.
    pub(crate) fn tokens(&self, actions: &[String]) -> Result<Vec<u32>, Error> {
        let items = actions.iter().enumerate().map(|(place, name)| self.item(place, name));
        let parts = items.chain([self.tokenizer.encode(ANSWER_END)]);
        Ok(parts.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn item(&self, place: usize, name: &str) -> Result<Vec<u32>, Error> {
        match place {
            0 => self.tokenizer.encode(name),
            _ => self.tokenizer.encode(&format!(" {SEPARATOR} {name}")),
        }
    }
}
