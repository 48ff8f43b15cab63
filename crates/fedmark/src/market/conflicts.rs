//! Settings and parts that are sound alone and do not go together.

use files::{Result, Settings};

use super::{Builder, Checked};
use crate::contract::{Players, RetrieverKind, Uncertainty};
use crate::retrieval::Need;
use crate::utility::Setup;

/// Refuses the first key that does not go with the others, or with what is `given` in code.
pub(super) fn refuse_conflicts(
    checked: &Checked,
    settings: &Settings,
    given: &Builder,
) -> Result<()> {
    let refuse = |holds: bool, key, message: &str| settings.require(!holds, key, message);
    let Checked { task, contract, privacy, setup, log, .. } = checked;
    let Setup { recipe, grading, command, .. } = setup;
    let (is_staged, is_run) = (recipe.is_some(), contract.has_command());
    let (is_exported, is_own) = (task.candidates.is_some(), !contract.custom.is_empty());
    let keys = [
        ("task.command", command.is_some()),
        ("answers", grading.is_some()),
        ("pipeline", is_staged),
    ];
    let keys = Vec::from_iter(keys.into_iter().filter_map(|(key, is_set)| is_set.then_some(key)));
    let utilities = keys.len() + usize::from(given.utility.is_some());

    let why =
        "`[pipeline]`, `[answers]`, `task.command` and your code each define the utility; keep one";
    keys.iter().try_for_each(|key| refuse(utilities > 1, key, why))?;
    let why = "a `[pipeline]` retrieves for itself; to grade a reader on these candidates, use \
        `[answers]`";
    refuse(is_staged && is_exported, "task.candidates", why)?;
    let why =
        "a `[pipeline]` supports only purchases; for royalties use `[answers]` or `task.command`";
    refuse(is_staged && contract.rule().serves_all, "payment.mode", why)?;
    let is_private = privacy.certificates || !privacy.endpoints.is_empty();
    let why = "private corpora work only with BM25 and no reader; remove this table";
    refuse(
        is_private && (utilities > 0 || is_exported || is_own || contract.ranking.is_some()),
        "privacy",
        why,
    )?;
    let why = "your own retriever or command cannot see what sellers submit; use `fedmark run`";
    refuse(given.is_tender && (is_exported || is_run || is_own), "task", why)?;

    refuse(!is_exported && *log != Default::default(), "log", "name the log in `task.candidates`")?;
    let why = "sampling applies only when the log's own queries are sent to a reader; remove this";
    refuse(
        log.sample.is_some() && (grading.is_none() || task.query_files() != [None; 3]),
        "log.sample",
        why,
    )?;
    if contract.is_of_support() {
        let why = "name a file of the queries with their `evidence`, or give `[answers]` a `reader` and a `judge`. To \
                   credit the log's own answers, set payment.mode = \"royalty\"";
        refuse(!contract.rule().serves_all, "task.queries", why)?;
        let why = "every logged answer is credited, so there is no sampling error over queries; \
            remove this";
        refuse(contract.value.uncertainty == Uncertainty::Queries, "value.uncertainty", why)?;
        refuse(
            task.test.is_some(),
            "task.test",
            "test queries are not used when logged answers are credited; remove this",
        )?;
    }

    let why = "this setting needs `task.command` or your own utility";
    refuse(!is_run && task.calls.is_some(), "task.calls", why)?;
    let why =
        "a command or your own utility scores no test queries; remove this, or set it to \"\"";
    refuse(is_run && (task.test.is_some() || !given.queries[1].is_empty()), "task.test", why)?;
    let why = "a command gives no score for each query, so the error over queries is unknown; \
        remove this";
    refuse(is_run && contract.value.uncertainty == Uncertainty::Queries, "value.uncertainty", why)?;
    let by_clients = utilities == 0 && contract.value.players == Players::Clients;
    let why = "royalties share each passage among its holders, so the players must be passages; \
        remove this";
    refuse(by_clients && contract.rule().shares_copies, "value.players", why)?;

    let has_retriever = given.retriever.is_some();
    let is_dense = recipe.iter().any(|recipe| recipe.retriever != RetrieverKind::Bm25);
    let why = "the log, the pipeline or your code already ranks the passages; remove this";
    refuse(
        contract.ranking.is_some() && (is_exported || is_dense || has_retriever),
        "task.retriever",
        why,
    )?;
    refuse(
        is_dense && has_retriever,
        "pipeline.retriever",
        "your code already supplies a retriever; remove this",
    )?;
    let why =
        "the log supplies the passages and their ranking, so give no sellers or retriever in code";
    refuse(is_exported && (has_retriever || !given.sellers.is_empty()), "task.candidates", why)?;
    let (files, keys) = (task.query_files(), ["task.queries", "task.test", "task.probes"]);
    for set in (0..keys.len()).filter(|&set| !given.queries[set].is_empty()) {
        refuse(is_staged, keys[set], "a `[pipeline]` reads its queries from a file; name one")?;
        refuse(
            files[set].is_some(),
            keys[set],
            "these queries are also given in code; keep one of the two",
        )?;
    }
    let is_agent = recipe.iter().any(|recipe| recipe.agent.is_some());
    let why = "an agent's task is its environment; remove this";
    refuse(is_agent && files != [None; 3], "task", why)?;
    let is_missing = task.queries.is_none() && given.queries[0].is_empty() && !is_agent && !is_run;
    let why = "name the file of the queries that set the prices";
    refuse(is_missing && !is_exported, "task.queries", why)?;
    let needs_file = grading.as_ref().is_some_and(|grading| grading.need() != Need::Wording);
    let why = "name a file of the queries with their `evidence` or `answer`. If you have neither, \
               give `[answers]` a `reader` and a `judge`";
    refuse(is_missing && needs_file, "task.queries", why)
}
