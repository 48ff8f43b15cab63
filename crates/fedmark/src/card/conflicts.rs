//! Settings that are sound alone and do not go together.

use super::Checked;
use crate::retrieval::Need;
use crate::round::pricing::{Players, Uncertainty};

impl Checked {
    /// The first key that does not go with the others, and the remedy.
    pub(super) fn conflict(&self) -> Option<(&'static str, &'static str)> {
        let Self { task, pricing, privacy, recipe, hooks, .. } = self;
        let is_agent = recipe.as_ref().is_some_and(|recipe| recipe.agent.is_some());
        let (is_staged, is_graded) = (recipe.is_some(), hooks.grading.is_some());
        let (is_exported, is_run) = (task.candidates.is_some(), task.command.is_some());
        let utilities = [is_staged, is_graded, is_run].iter().filter(|&&is| is).count();
        let is_private = privacy.certificates || !privacy.endpoints.is_empty();
        let has_queries = task.queries.is_some() || task.test.is_some() || task.probes.is_some();
        let needs_file = hooks.grading.as_ref().is_none_or(|it| it.need() != Need::Wording);
        let by_clients = pricing.value.players == Players::Clients;
        let conflicts = [
            (
                utilities > 1,
                if is_run { "task.command" } else { "answers" },
                "`[pipeline]`, `[answers]` and `task.command` each give the utility; keep one",
            ),
            (
                is_staged && is_exported,
                "task.candidates",
                "a `[pipeline]` retrieves for itself; use `[answers]` to grade a reader on these",
            ),
            (
                is_staged && pricing.is_royalty(),
                "payment.mode",
                "a `[pipeline]` only buys; for royalties use `[answers]` or `task.command`",
            ),
            (
                is_private && (utilities > 0 || is_exported),
                "privacy",
                "only BM25 with no reader can leave passages unread; remove this table",
            ),
            (!is_run && task.calls.is_some(), "task.calls", "it goes with `task.command`"),
            (
                is_run && task.test.is_some(),
                "task.test",
                "a command has its own queries; remove this",
            ),
            (
                is_run && pricing.value.uncertainty == Uncertainty::Queries,
                "value.uncertainty",
                "a command gives no query's own score, so this error is unknown; remove it",
            ),
            (
                utilities == 0 && by_clients && pricing.is_royalty(),
                "value.players",
                "royalties share each passage among its carriers, so passages play; remove this",
            ),
            (is_agent && has_queries, "task", "an agent's task is its environment; remove this"),
            (
                task.queries.is_none() && !is_agent && !is_run && !is_exported,
                "task.queries",
                "name the file of the queries that set the prices",
            ),
            (
                task.queries.is_none() && !is_run && is_exported && needs_file,
                "task.queries",
                "name a file of the queries with their `evidence` or `answer`. If you have \
                 neither, give `[answers]` a `reader` and a `judge`",
            ),
        ];
        conflicts.into_iter().find(|(holds, ..)| *holds).map(|(_, key, message)| (key, message))
    }
}
