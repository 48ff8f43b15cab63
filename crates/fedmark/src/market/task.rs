//! Reading a market's queries.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use files::Settings;

use super::{Builder, Checked};
use crate::contract::Grading;
use crate::retrieval::{Export, Need, Purpose, Queries, Query, Reading};
use crate::round::{QuestionSets, Task};
use crate::types::{Error, Result, normalise};
use crate::utility::Setup;

/// The log or export in `task.candidates`, if there is one.
pub(super) fn read_export(
    checked: &Checked,
    settings: &Settings,
    given: &Builder,
) -> Result<Option<Export>> {
    let Checked { task, contract, setup, log, period, zone, seed, .. } = checked;
    let Some(path) = &task.candidates else { return Ok(None) };
    let purpose = if contract.is_of_support() {
        let is_set = settings.table().get("task").is_some_and(|task| task.get("top_k").is_some());
        Purpose::Support { shown: is_set.then_some(contract.top_k) }
    } else if (task.queries.is_some() || !given.queries[0].is_empty()) && !contract.has_command() {
        let mut listed =
            HashSet::from_iter(given.queries.iter().flatten().map(|own| normalise(own.text())));
        for path in task.query_files().into_iter().flatten() {
            listed.extend(
                files::read_records::<Query>(path)?.iter().map(|own| normalise(own.value.text())),
            );
        }
        Purpose::Listed(listed)
    } else {
        let affordable =
            |grading: Grading| Box::new(move |contexts| grading.affordable(contexts)) as Box<_>;
        Purpose::Asking { affordable: setup.grading.clone().map(affordable) }
    };
    let (top_k, is_orderless) = (contract.top_k, contract.rule().shares_copies);
    let reading = Reading { log, purpose, period: *period, zone, top_k, seed: *seed, is_orderless };
    Ok(Some(Export::read(path, &reading, setup.grading.is_some() || given.utility.is_some())?))
}

/// The task, and what looked wrong in it.
pub(super) fn read_task(
    checked: &Checked,
    given: &Builder,
    export: Option<&Export>,
) -> Result<(Task, Vec<String>)> {
    let (Setup { recipe, grading, .. }, paths) = (&checked.setup, checked.task.query_files());
    let questions = recipe.as_ref().map_or(Ok(None), |recipe| QuestionSets::read(paths, recipe))?;
    let is_plain = questions.is_none() && !checked.contract.has_command();
    let usual = if is_plain { Need::Evidence } else { Need::Optional };
    let own = given.utility.as_ref().map(|_| Need::Wording);
    let priced = own.or(grading.as_ref().map(Grading::need)).unwrap_or(usual);
    let mut warnings = Vec::new();
    let mut read = |set: usize, need| -> Result<Option<Queries>> {
        let name = ["the queries", "the test queries", "the probes"][set];
        let path = paths[set].unwrap_or(Path::new(name));
        let mut queries = match (paths[set], &given.queries[set][..]) {
            (None, []) => return Ok(None),
            (None, own) => Queries::of(path, (1..).zip(own.iter().cloned()).collect(), need)?,
            (Some(path), _) => Queries::read(path, need)?,
        };
        if questions.is_some() && queries.used.iter().any(|query| query.weight.is_some()) {
            let message = "a `[pipeline]` counts every query alike; remove `weight`";
            return Err(Error::at(path, message));
        }
        warnings.extend(export.map_or(Ok(None), |export| export.complete(&mut queries, path))?);
        if need == priced && grading.is_some() {
            queries.merge_repeats();
        }
        Ok(Some(queries))
    };
    let unlisted = || export.filter(|_| is_plain || own.is_some()).map(Export::queries);
    let queries = read(0, priced)?.or_else(unlisted).unwrap_or_default();
    let (test, probes) = (read(1, priced)?, read(2, usual)?);
    let candidates = export.map(|export| Arc::new(export.rankings.clone()));
    let (log, support) = (
        export.and_then(|own| own.summary.clone()),
        export.and_then(|own| own.support.clone()).map(Arc::new),
    );
    Ok((
        Task { queries, test, probes, questions, candidates, log, support, ..Task::default() },
        warnings,
    ))
}
