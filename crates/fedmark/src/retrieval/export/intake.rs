//! What happens to each request as a log goes by: it is placed in the period, its contexts get their
//! publishers, and it is counted.

use std::collections::BTreeMap;

use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use super::{Catalogues, Purpose, Reading, Request, Sample, Sources, Tally};
use crate::types::{Days, Digest, logged_time, normalise};

/// The most queries in a sample whose size the settings do not give.
const MAX_SAMPLE: usize = 2000;

/// All of a log's period, whatever part of it is valued.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LogSummary {
    pub(crate) queries: u64,
    pub(crate) is_sampled: bool,
    /// For each client, how often one of its passages was shown.
    pub(crate) uses: BTreeMap<String, u64>,
    /// It does not depend on the order of the rows.
    pub(crate) digest: Digest,
}

/// How many uses a query of this `weight` stands for.
pub(crate) fn times(weight: Option<f64>) -> u64 {
    (weight.unwrap_or(1.0).round() as u64).max(1)
}

pub(super) struct Intake<'a> {
    reading: &'a Reading<'a>,
    pub(super) sources: Option<Sources>,
    pub(super) catalogues: Catalogues,
    pub(super) summary: LogSummary,
    pub(super) tally: Tally,
    pub(super) sample: Sample,
    /// From the earliest time to the latest, in the period or not.
    pub(super) days: Option<Days>,
    /// The first and the last in the period.
    pub(super) times: Option<[Timestamp; 2]>,
    /// The contexts that have a text, and the most of one request.
    pub(super) contexts: u64,
    pub(super) widest: usize,
    /// The first line with a context that has no text, and how many there are.
    pub(super) blank: Option<(usize, u64)>,
}

impl<'a> Intake<'a> {
    pub(super) fn new(reading: &'a Reading) -> files::Result<Self> {
        let (sources, mut catalogues) =
            (reading.log.sources.as_deref().map(Sources::read).transpose()?, Catalogues::default());
        sources
            .iter()
            .flat_map(|own| &own.clients)
            .for_each(|client| _ = catalogues.enrol(client, None));
        let summary = LogSummary {
            queries: 0,
            is_sampled: false,
            uses: BTreeMap::new(),
            digest: Digest([0; 32]),
        };
        let usual = if let Purpose::Asking { affordable: Some(_) } = reading.purpose {
            MAX_SAMPLE
        } else {
            usize::MAX
        };
        let (tally, sample) =
            (Tally::default(), Sample::new(reading.log.sample.unwrap_or(usual), reading.seed));
        Ok(Self {
            reading,
            sources,
            catalogues,
            summary,
            tally,
            sample,
            days: None,
            times: None,
            contexts: 0,
            widest: 0,
            blank: None,
        })
    }

    pub(super) fn is_in_period(&mut self, request: &Request) -> Result<bool, String> {
        let Reading { period, zone, log, .. } = self.reading;
        let time = request.time.as_deref().and_then(|time| logged_time(time, zone));
        let day = time.as_ref().map(ZonedDateTime::date);
        if let Some(day) = day {
            let Days { from, to } = self.days.unwrap_or(Days { from: day, to: day });
            self.days = Some(Days { from: from.min(day), to: to.max(day) });
        }
        let is_in = match (period.filter(|_| log.fields.time.as_deref() != Some("")), day, &request.time) {
            (None, ..) => Ok(true),
            (Some(Days { from, to }), Some(day), _) => Ok((from..=to).contains(&day)),
            (.., Some(time)) => Err(format!("`{}` is not a time; write one such as 2026-10-01T09:30:00Z", files::one_line(time, 60))),
            _ => Err("it has no time, so it cannot be placed in the `period`; name its field in `log.fields.time`, \
                      or set that to \"\" if the whole log lies in the period".into()),
        }?;
        if let Some(time) = time.filter(|_| is_in).map(|own| own.timestamp()) {
            let [first, last] = self.times.unwrap_or([time; 2]);
            self.times = Some([first.min(time), last.max(time)]);
        }
        Ok(is_in)
    }

    pub(super) fn skip(&mut self, line: usize) {
        self.blank.get_or_insert((line, 0)).1 += 1;
    }

    /// An error comes with its line.
    pub(super) fn take(&mut self, mut request: Request) -> Result<(), (usize, String)> {
        if request.query.trim().is_empty() {
            return Err((request.line, "the retriever's span has no `input.value`; log the query, and raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT".into()));
        }
        request
            .contexts
            .iter()
            .filter(|own| own.text.is_empty())
            .for_each(|own| self.skip(own.line));
        request.contexts.retain(|own| !own.text.is_empty());
        for context in &mut request.contexts {
            let client = match (&mut self.sources, &context.source) {
                (Some(sources), source) => sources.owner(source.as_deref().unwrap_or("(no source)")),
                (None, _) if context.client.is_some() => context.client.take(),
                (None, Some(_)) => return Err((context.line, "`client` is missing or empty; give it a value, or map the sources to their publishers in `log.sources`".into())),
                (None, None) => return Err((context.line, "a context has neither a `client` nor a source; log its URL or path, which Ragas keeps in `retrieved_context_ids`, or name that field in `log.fields.source`".into())),
            };
            let enrolled =
                client.map(|own| self.catalogues.enrol(&own, Some(context.line))).transpose();
            context.client = enrolled.map_err(|why| (context.line, why))?;
        }
        (self.contexts, self.widest) = (
            self.contexts + request.contexts.len() as u64,
            self.widest.max(request.contexts.len()),
        );

        match &self.reading.purpose {
            Purpose::Support { shown } => {
                request.contexts.truncate(shown.unwrap_or(usize::MAX));
                self.count(&request, usize::MAX);
                self.tally.add(&request, &mut self.catalogues);
            }
            Purpose::Listed(queries) if !queries.contains(&normalise(&request.query)) => {}
            _ => {
                self.count(&request, self.reading.top_k);
                self.sample.add(request);
            }
        }
        Ok(())
    }

    fn count(
        &mut self,
        Request { query, answer, time, weight, contexts, .. }: &Request,
        shown: usize,
    ) {
        let LogSummary { queries, uses, digest, .. } = &mut self.summary;
        *queries += times(*weight);
        for client in contexts.iter().take(shown).filter_map(|own| own.client.clone()) {
            *uses.entry(client).or_default() += times(*weight);
        }
        let weight = weight.unwrap_or(1.0).to_bits().to_le_bytes();
        let texts = [answer, time]
            .into_iter()
            .flatten()
            .chain([query])
            .chain(contexts.iter().map(|own| &own.text));
        let own =
            Digest::of_bytes(&Vec::from_iter(texts.map(String::as_bytes).chain([&weight[..]])));
        for (sum, own) in digest.0.as_chunks_mut().0.iter_mut().zip(own.0.as_chunks().0) {
            *sum = u128::from_le_bytes(*sum).wrapping_add(u128::from_le_bytes(*own)).to_le_bytes();
        }
    }
}
