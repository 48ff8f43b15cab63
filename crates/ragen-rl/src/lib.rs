//! Multi-turn reinforcement learning for language-model agents (StarPO, StarPO-S).
