"""Shapley values of any function of a set of players."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Hashable, Iterable, MutableMapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsFloat, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _starmark

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Player = TypeVar("Player", bound=Hashable)

_MOST_SHOWN = 60
# What the estimator reports as null.
_UNBOUNDED = {"value": math.nan, "std_error": math.inf, "lower": -math.inf, "upper": math.inf}


@dataclass(frozen=True, eq=False, repr=False)
class Valuation:
    """Each player's value, in the order given. `lower` and `upper` are its interval."""

    players: tuple[Any, ...]
    values: NDArray[np.float64]
    std_errors: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    method: str
    calls: int
    empty: float
    full: float

    def ranking(self) -> list[Any]:
        """The players, the most valuable first."""
        return [self.players[i] for i in self._order()]

    def to_pandas(self) -> pd.DataFrame:
        """A row for each player, with `value`, `std_error`, `lower` and `upper`."""
        import pandas as pd

        columns = [self.values, self.std_errors, self.lower, self.upper]
        index = pd.Index(self.players, name="player", tupleize_cols=False)
        return pd.DataFrame(dict(zip(_UNBOUNDED, columns, strict=True)), index=index)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Values with their intervals, the best on top. Of over 60 players, it shows both ends."""
        import matplotlib.pyplot as plt

        shown = self._shown()
        ax = ax or plt.subplots(figsize=(6, 1 + len(shown) / 5), layout="constrained")[1]
        rows, is_bounded = np.arange(len(shown)), np.isfinite(self.upper - self.lower)[shown]
        ax.axvline(0, color="0.7", linewidth=1)
        ax.hlines(rows[is_bounded], self.lower[shown][is_bounded], self.upper[shown][is_bounded])
        ax.plot(self.values[shown], rows, "o", markersize=4)
        ax.set_yticks(rows, [str(self.players[i]) for i in shown], parse_math=False)
        ax.set(xlabel=f"Value ({self.method}, {self.calls} calls)", ylim=(len(shown) - 0.5, -0.5))
        return ax

    def __repr__(self) -> str:
        shown = self._shown()
        width = max(len(str(self.players[i])) for i in shown)
        rows = [
            f"{self.players[i]!s:{width}}  {self.values[i]:10.4g}"
            f"  ({self.lower[i]:.4g} to {self.upper[i]:.4g})"
            for i in shown
        ]
        if len(shown) < len(self.players):
            rows.insert(_MOST_SHOWN // 2, "…")
        title = f"Valuation of {len(self.players)} players by {self.method}, in {self.calls} calls"
        return "\n".join([title, *rows])

    def _order(self) -> list[int]:
        return [int(i) for i in np.argsort(-self.values, kind="stable")]

    def _shown(self) -> list[int]:
        order, half = self._order(), _MOST_SHOWN // 2
        return order if len(order) <= _MOST_SHOWN else order[:half] + order[-half:]


def value(
    fn: Callable[[list[Any]], Any],
    players: int | Iterable[Player],
    *,
    calls: int | None = None,
    method: str = "auto",
    beta: tuple[float, float] = (16, 1),
    seed: int = 0,
    alpha: float = 0.05,
    batch: int | None = None,
    layers: Sequence[int] | None = None,
    empty_value: float | None = None,
    cache: MutableMapping[frozenset[Player], float] | None = None,
) -> Valuation:
    """Finds each player's Shapley value: exactly if `calls` allows, and otherwise by S3Val.

    Args:
        fn: The utility of a list of players, which are in their given order. No set is asked for
            twice. With `batch`, it takes a list of such lists and gives a utility for each. It
            runs on your thread.
        players: Distinct labels, or how many there are.
        calls: The cap on sets evaluated. By default 100 a player, or all for up to 15 players.
        method: "auto", "exact", "s3val", "permutation", "leave-one-out", "shapley-ucb",
            "kernel-shap", "banzhaf" or "beta-shapley".
        beta: Beta-Shapley's two parameters. A larger first one favours small sets.
        seed: The result depends on nothing else.
        alpha: The two-sided miss rate of each interval.
        batch: The most sets that `fn` is given at once.
        layers: Each player's stage in a pipeline. It is valued with all lower stages present, and
            all higher ones absent.
        empty_value: The utility of no player, if `fn` cannot give it.
        cache: Gets each utility as it arrives, and is asked before `fn`. Pass it again to go on
            after an interruption, or with more `calls`.
    """
    labels = _labels(players)
    known = {} if cache is None else cache

    def ask(coalitions: list[list[int]]) -> list[float]:
        asked = [[labels[i] for i in members] for members in coalitions]
        keys = [frozenset(members) for members in asked]
        new = [i for i, key in enumerate(keys) if key not in known]
        for part in [new] if batch and new else [[i] for i in new]:
            answers = list(fn([asked[i] for i in part])) if batch else [fn(asked[part[0]])]
            if len(answers) != len(part):
                raise ValueError(f"`fn` was given {len(part)} sets; give a utility for each")
            for i, answer in zip(part, answers, strict=True):
                known[keys[i]] = _utility(answer, asked[i])
        return [known.pop(key) if cache is None else known[key] for key in keys]

    whole_numbers = [calls, seed, batch, *([] if layers is None else layers)]
    if any(number is not None and number < 0 for number in whole_numbers):
        raise ValueError("`calls`, `seed`, `batch` and `layers` cannot be negative")
    options = {
        "method": method,
        "calls": calls,
        "beta": tuple(beta),
        "seed": seed,
        "alpha": alpha,
        "layers": None if layers is None else list(layers),
        "empty_value": empty_value,
        "batch": 256 if batch is None else batch,
    }
    found = json.loads(_starmark.value(ask, len(labels), options))
    values, errors, lower, upper = (
        np.array([unbounded if it[name] is None else it[name] for it in found["players"]], float)
        for name, unbounded in _UNBOUNDED.items()
    )
    totals = {name: found[name] for name in ["method", "calls", "empty", "full"]}
    return Valuation(labels, values, errors, lower, upper, **totals)


def _labels(players: int | Iterable[Player]) -> tuple[Any, ...]:
    if not isinstance(players, Iterable):
        return tuple(range(players))
    labels = tuple(players)
    if len(set(labels)) != len(labels):
        raise ValueError("`players` has a label twice; give each player its own")
    return labels


def _utility(answer: object, members: list[Player]) -> float:
    if isinstance(answer, SupportsFloat) and math.isfinite(answer):
        return float(answer)
    remedy = "" if members else ", or pass `empty_value`"
    raise ValueError(f"`fn` gave {answer!r} for {members!r:.200}; give a finite number{remedy}")
