"""Shapley values of costly functions, data markets, and multi-turn RL for language-model agents.

Bad input raises `ValueError`, and any other failure `RuntimeError`. An exception in your own
function or environment comes back as it was raised, except that an agent's only loses its episode.
"""

from ._agent import agent
from ._estimator import Batch
from ._market import Round, Verification, plan_market, run_market, verify
from ._parts import Coalition, Retrieval
from ._rows import value_rows
from ._train import Env, Training, questions, train
from ._value import Valuation, value

__all__ = [
    "Batch",
    "Coalition",
    "Env",
    "Retrieval",
    "Round",
    "Training",
    "Valuation",
    "Verification",
    "agent",
    "plan_market",
    "questions",
    "run_market",
    "train",
    "value",
    "value_rows",
    "verify",
]
