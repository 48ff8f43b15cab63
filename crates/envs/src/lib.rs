//! Text environments for language-model agents, with their solvers.
