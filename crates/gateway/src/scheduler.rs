//! The model's side of a server: orders wait, join the sampler's batch, and hear of their tokens.

use std::collections::{HashMap, VecDeque};

use lm::{Error, Request, Sample, Sampler, Target, Ticket, Watch};
use tokio::sync::mpsc::UnboundedSender;

use crate::refusal::Refusal;

/// One reply that a client waits for.
pub struct Order {
    pub(crate) request: Request,
    pub(crate) client: Client,
}

pub(crate) struct Client {
    /// The reply's place among those of its request, which goes with each update.
    pub choice: usize,
    pub updates: UnboundedSender<(usize, Update)>,
    /// For a stream: how many of the sample's tokens it has heard of.
    pub heard: Option<usize>,
}

pub(crate) enum Update {
    /// Further tokens, with the targets among them.
    Grew(Vec<u32>, Vec<Target>),
    Finished(Sample),
    Failed(Refusal),
}

impl Client {
    fn tell(&self, update: Update) {
        // One that has left is dropped at the next step.
        _ = self.updates.send((self.choice, update));
    }
}

/// Feeds orders to a sampler, first come first served.
pub struct Scheduler {
    batch: usize,
    waiting: VecDeque<Order>,
    running: HashMap<Ticket, Client>,
}

impl Scheduler {
    /// At most `batch` orders are sampled at once.
    pub fn new(batch: usize) -> Self {
        Self { batch: batch.max(1), waiting: VecDeque::new(), running: HashMap::new() }
    }

    /// Takes the orders of one request.
    pub fn push(&mut self, orders: Vec<Order>) {
        self.waiting.extend(orders);
    }

    /// Whether no order is open.
    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// Takes one of the sampler's steps. Returns those of its finished requests that are not orders.
    pub fn step(
        &mut self,
        sampler: &mut Sampler,
        watch: &Watch,
    ) -> Result<Vec<(Ticket, Sample)>, Error> {
        self.running
            .extract_if(|_, client| client.updates.is_closed())
            .for_each(|(ticket, _)| sampler.cancel(ticket));
        self.waiting.retain(|order| !order.client.updates.is_closed());
        while self.running.len() < self.batch
            && let Some(Order { request, client }) = self.waiting.pop_front()
        {
            match sampler.add(request) {
                Ok(ticket) => _ = self.running.insert(ticket, client),
                Err(error) => client.tell(Update::Failed(error.into())),
            }
        }
        let finished = sampler.step(watch).inspect_err(|error| {
            self.running
                .drain()
                .for_each(|(_, client)| client.tell(Update::Failed(Refusal::failed(error))));
        })?;
        for (ticket, Sample { tokens, targets, .. }) in sampler.unfinished() {
            if let Some(client) = self.running.get_mut(&ticket)
                && let Some(heard) = client.heard.filter(|&heard| heard < tokens.len())
            {
                let new = targets.partition_point(|target| target.position < heard);
                client.tell(Update::Grew(tokens[heard..].to_vec(), targets[new..].to_vec()));
                client.heard = Some(tokens.len());
            }
        }
        let others = finished.into_iter().filter_map(|(ticket, sample)| {
            match self.running.remove(&ticket) {
                Some(client) => {
                    client.tell(Update::Finished(sample));
                    None
                }
                None => Some((ticket, sample)),
            }
        });
        Ok(others.collect())
    }
}
