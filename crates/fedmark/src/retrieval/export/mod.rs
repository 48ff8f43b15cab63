//! A log or an export of the operator's own search system, which stands in for our ranking.
//!
//! It is read once, row by row. `layout`, `spans` and `flat` turn rows into requests, and `intake` hands
//! each to `support` if the logged answers are credited, and otherwise to `sample`.
//!
//! A coalition is served its own best results from one fixed ranking, so that ranking must not
//! depend on who is present. With evidence, values are exact if the results reach down to each
//! piece. Otherwise gold at rank r would have earned up to k / r of its query.

mod candidates;
mod flat;
mod intake;
mod layout;
mod sample;
mod settings;
mod sources;
mod spans;
mod support;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use candidates::Catalogues;
pub(crate) use candidates::{Candidates, Catalogue, text_hash};
use files::{Error, Result};
use flat::Results;
use intake::Intake;
pub(crate) use intake::{LogSummary, times};
use itertools::Itertools;
use jiff::Timestamp;
use layout::{Context, Request, as_text, list};
use sample::Sample;
pub(crate) use settings::*;
use sources::Sources;
use spans::Traces;
pub(crate) use support::Support;
use support::Tally;

use super::{Queries, Query};
use crate::types::as_line;

pub(crate) struct Export {
    pub(crate) path: PathBuf,
    pub(crate) catalogues: Vec<Catalogue>,
    pub(crate) rankings: Candidates,
    queries: Vec<Query>,
    /// Unless `queries` are all that it has.
    pub(crate) summary: Option<LogSummary>,
    pub(crate) support: Option<Support>,
    /// Its first and last times in the period, if it has any.
    pub(crate) times: Option<[Timestamp; 2]>,
    pub(crate) warnings: Vec<String>,
}

impl Export {
    /// `is_graded` keeps each query's wording, for a reader.
    pub(crate) fn read(path: &Path, reading: &Reading, is_graded: bool) -> Result<Self> {
        let mut intake = Intake::new(reading)?;
        let is_flat = stream(path, reading, &mut intake)?;
        let mut warnings = check(path, reading, &intake)?;
        let Intake { mut catalogues, mut summary, tally, sample, times, widest, .. } = intake;

        let affordable = match &reading.purpose {
            Purpose::Asking { affordable: Some(size) } if !is_flat => size(widest),
            _ => usize::MAX,
        };
        let (requests, is_sampled) = sample.finish(reading.log.sample.unwrap_or(affordable));
        let is_listed = matches!(reading.purpose, Purpose::Listed(_));
        let (queries, rankings) = catalogues.rank(requests, is_listed, is_graded);
        let support = matches!(reading.purpose, Purpose::Support { .. }).then(|| tally.finish());
        if support.as_ref().is_some_and(|own| own.answers == 0) {
            let message = "no query has an answer to credit; name its field in `log.fields.answer`, give `[answers]` a \
                           `reader` and a `judge`, or list the queries with their `evidence` in `task.queries`";
            return Err(Error::at(path, None, message));
        }
        summary.is_sampled = is_sampled;
        let summary =
            (!is_flat && !is_listed || is_sampled || support.is_some()).then_some(summary);
        warnings.extend(
            catalogues.warnings.iter().map(|(line, text)| Error::at(path, *line, text).to_string()),
        );
        let (path, catalogues, times) = (
            path.to_owned(),
            catalogues.finish(),
            times.filter(|_| !is_flat || reading.period.is_some()),
        );
        Ok(Self { path, catalogues, rankings, queries, summary, support, times, warnings })
    }

    /// Its own queries, for a market that lists none.
    pub(crate) fn queries(&self) -> Queries {
        Queries { used: self.queries.clone(), ..Queries::default() }
    }

    /// Gives listed queries the weights and slices that only the export has. Warns of those that it
    /// lacks, which nothing is retrieved for.
    pub(crate) fn complete(&self, listed: &mut Queries, path: &Path) -> Result<Option<String>> {
        let own: HashMap<&str, Vec<&Query>> =
            self.queries.iter().into_group_map_by(|own| &*own.query);
        let (mut absent, times) =
            (Vec::new(), listed.used.iter().counts_by(|own| own.query.clone()));
        for query in &mut listed.used {
            match own.get(&*query.query) {
                Some(own) => {
                    let is_weighted = own.len() > 1 || own[0].weight.is_some();
                    let weight =
                        is_weighted.then(|| own.iter().map(|own| own.weight()).sum::<f64>());
                    // A query that both files repeat is not counted twice over.
                    query.weight =
                        query.weight.or(weight.map(|sum| sum / times[&query.query] as f64));
                    query.slice = query.slice.take().or_else(|| own[0].slice.clone());
                }
                None => absent.push(as_line(&query.query)),
            }
        }
        let Some(first) = absent.first() else { return Ok(None) };
        let (count, all, export) = (absent.len(), listed.used.len(), self.path.display());
        let message = format!(
            "{count} of {all} queries have no candidates in {export}, such as “{first:.60}”; give \
             a query the same text in both files"
        );
        let fault = Error::at(path, None, message);
        if count == all { Err(fault) } else { Ok(Some(fault.to_string())) }
    }
}

/// Hands each request of the period to `intake`, and tells whether the file has a row for each result.
fn stream(path: &Path, reading: &Reading, intake: &mut Intake) -> Result<bool> {
    let (fields, mut traces, mut results) =
        (&reading.log.fields, Traces::default(), Results::default());
    let fault = |(line, message): (usize, String)| Error::at(path, Some(line), message);
    let take = |intake: &mut Intake, request: Request| {
        let is_in = intake.is_in_period(&request).map_err(|why| fault((request.line, why)))?;
        if is_in { intake.take(request).map_err(fault) } else { Ok(()) }
    };
    let is_support = matches!(reading.purpose, Purpose::Support { .. });
    files::stream_rows(
        path,
        &fields.columns(),
        &|column| fields.is_numeric(column),
        &mut |line, row| {
            let here = |message| fault((line, message));
            // A result's row may have further columns of any name.
            let row_of_many = Some(&row).filter(|row| !fields.is_result(row));
            if let Some(request) =
                row_of_many.map_or(Ok(None), |row| fields.nested(line, row)).map_err(here)?
            {
                take(intake, request)?;
            } else if let Some(requests) =
                row_of_many.and_then(|row| traces.take(line, row, fields))
            {
                requests.into_iter().try_for_each(|request| take(intake, request))?;
            } else {
                match fields.flat(line, &row).map_err(here)? {
                    Some(row) if !intake.is_in_period(&row).map_err(here)? => {}
                    Some(row) => results
                        .add(Request { answer: row.answer.filter(|_| is_support), ..row })
                        .map_err(here)?,
                    None => intake.skip(line),
                }
            }
            Ok(())
        },
    )?;
    [traces.turn(), traces.turn()]
        .into_iter()
        .flatten()
        .try_for_each(|request| take(intake, request))?;

    let is_flat = !results.is_empty();
    // Such an export is as a rule a sample already, and its deep results were not shown.
    if is_flat && reading.log.sample.is_none() && intake.summary.queries == 0 {
        intake.sample = Sample::new(usize::MAX, reading.seed);
    }
    for mut request in results.into_requests(reading.is_orderless, is_support) {
        request.contexts.truncate(if is_support { reading.top_k } else { usize::MAX });
        intake.take(request).map_err(fault)?;
    }
    Ok(is_flat)
}

/// Refuses a log with nothing to pay for, and warns of what was left out.
fn check(path: &Path, reading: &Reading, intake: &Intake) -> Result<Vec<String>> {
    let note = |line, message: String| Error::at(path, line, message);
    let Intake { contexts, sources, blank, days, tally, .. } = intake;
    if *contexts == 0 {
        return Err(note(None, match reading.period.zip(*days).filter(|(period, days)| !period.overlaps(*days) || blank.is_none()) {
            Some((period, days)) => format!("it runs from {days}, and has no query from {period}; check `period`"),
            None => "it has no row with a retrieved text. Give each result a query, client, document, text and score, or \
                     each query a list of contexts, or export a retriever's spans; other names go in `log.fields`".into(),
        }));
    }
    let mut warnings = Vec::from_iter(blank.map(|(line, count)| {
        note(Some(line), format!("skipped for having no `text` (such rows: {count})"))
    }));
    if let Some(sources) = sources.as_ref().filter(|own| own.unmapped_count > 0) {
        let (count, places) = (sources.unmapped_count, sources.unmapped());
        let unmapped = note(
            None,
            format!(
                "{count} of {contexts} contexts fit no prefix of `log.sources`, so nobody is paid for them: {places}"
            ),
        );
        warnings.push(if count == *contexts { return Err(unmapped) } else { unmapped });
    }
    if let Some((line, count)) = tally.unanswered {
        warnings.push(note(
            Some(line),
            format!(
                "left out for having no answer as text, so it earns nothing (such queries: {count})"
            ),
        ));
    }
    if tally.unscreened > 0 {
        let cause = "it has more passages than are kept in memory";
        warnings.push(note(None, format!("{cause}, so {} of {contexts} contexts are credited as logged, with no screening or search for copies", tally.unscreened)));
    }
    Ok(warnings.iter().map(Error::to_string).collect())
}
