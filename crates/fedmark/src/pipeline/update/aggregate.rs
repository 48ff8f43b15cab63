//! Secure aggregation: the operator sums masked updates, and the helper gives the sum of their masks.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::{ONE, Update, clipped, mask};
use crate::dialogue::Dialogue;
use crate::error::{Error, Result};
use crate::ledger::{PublicKey, SecretKey, require};
use crate::pipeline::recipe::Updates;
use crate::pipeline::stack::locked;

const MAX_LENGTH: usize = 1 << 20;
const MAX_UPDATES: usize = 2000;

#[derive(Serialize, Deserialize)]
struct Request {
    keys: Vec<PublicKey>,
    length: usize,
}

impl Request {
    fn answer(&self, helper: &SecretKey, least: usize) -> Result<Vec<u32>> {
        let (count, distinct) = (self.keys.len(), self.keys.iter().collect::<HashSet<_>>().len());
        require!(
            distinct == count && count >= least,
            Invalid,
            "a sum needs {least} distinct updates"
        );
        let fits = self.length <= MAX_LENGTH && count <= MAX_UPDATES;
        require!(fits, TooLarge, "a sum has at most {MAX_UPDATES} updates of {MAX_LENGTH} numbers");
        let mut sum = vec![0_u32; self.length];
        for &key in &self.keys {
            sum.iter_mut().zip(mask(helper, key)).for_each(|(sum, x)| *sum = sum.wrapping_add(x));
        }
        Ok(sum)
    }
}

/// The helper's side of secure aggregation: answers one line of an operator's with the sum of the
/// masks of the updates that it names, unless they are fewer than `least`.
pub fn unmask(helper: &SecretKey, least: usize, request: &str) -> Result<String> {
    let unreadable = |error| files::Error::at("the operator's request", None, error);
    let request: Request = serde_json::from_str(request).map_err(unreadable)?;
    Ok(serde_json::json!(request.answer(helper, least)?).to_string())
}

enum Helper {
    Here(Box<SecretKey>),
    /// Started when it is first needed.
    Command(String, Mutex<Option<Dialogue>>),
}

pub(crate) struct Aggregator {
    helper: Helper,
    least: usize,
    rate: f32,
    known: Mutex<HashMap<Vec<PublicKey>, Arc<[f32]>>>,
}

impl Aggregator {
    pub(crate) fn new(updates: &Updates) -> Result<Self> {
        let helper = match &updates.key {
            None => Helper::Command(updates.command.clone().unwrap_or_default(), Mutex::default()),
            Some(path) => match SecretKey::read(path)? {
                key if key.public() == updates.helper => Helper::Here(key.into()),
                _ => {
                    return Err(files::Error::at(
                        path,
                        None,
                        "it is not `pipeline.updates.helper`'s key",
                    )
                    .into());
                }
            },
        };
        Ok(Self {
            helper,
            least: updates.least,
            rate: updates.rate as f32,
            known: Mutex::default(),
        })
    }

    /// The head that `updates` give together, unless they are too few to be summed. Their mean is
    /// clipped again, since nobody can see whether each seller clipped its own.
    pub(crate) fn head(&self, updates: &[&Update]) -> Result<Option<Arc<[f32]>>> {
        let mut seen = HashSet::new();
        let updates: Vec<_> = updates.iter().filter(|update| seen.insert(update.key)).collect();
        if updates.len() < self.least {
            return Ok(None);
        }
        let keys: Vec<PublicKey> = updates.iter().map(|update| update.key).collect();
        if let Some(head) = locked(&self.known).get(&keys) {
            return Ok(Some(Arc::clone(head)));
        }
        let masks = self.masks(&Request { keys: keys.clone(), length: updates[0].masked.len() })?;
        let mean = |(place, mask): (usize, u32)| {
            let sum = updates
                .iter()
                .fold(mask.wrapping_neg(), |sum, it| sum.wrapping_add(it.masked[place]));
            (f64::from(sum as i32) / ONE / updates.len() as f64) as f32
        };
        let mean = clipped(masks.into_iter().enumerate().map(mean).collect());
        let head: Arc<[f32]> = mean.into_iter().map(|x| self.rate * x).collect();
        locked(&self.known).insert(keys, Arc::clone(&head));
        Ok(Some(head))
    }

    fn masks(&self, request: &Request) -> Result<Vec<u32>> {
        let (command, mut running) = match &self.helper {
            Helper::Here(key) => return request.answer(key, self.least),
            Helper::Command(command, running) => (command, locked(running)),
        };
        let mut dialogue =
            running.take().map_or_else(|| Dialogue::start("the helper", command), Ok)?;
        let masks: Vec<u32> = dialogue.ask(request)?;
        *running = Some(dialogue);
        match masks.len() == request.length {
            true => Ok(masks),
            false => Err(Error::Service("the helper's answer has the wrong length".into())),
        }
    }
}
