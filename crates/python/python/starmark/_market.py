"""Running and verifying a market."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _starmark
from ._parts import Detector, Retriever, Utility, parts
from ._settings import Settings, StrPath, overrides

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Round:
    """A settled round.

    `new` is false if the ledger had it before, so that its payments may have been made already.
    `data` is all that `fedmark run --json` prints.
    """

    paid: Decimal
    payments: dict[str, Decimal]
    out: Path
    new: bool
    data: dict[str, Any] = field(repr=False)

    def to_pandas(self) -> pd.DataFrame:
        """A row for each seller, with its value, interval, outcome, flags and payment."""
        import pandas as pd

        columns = ["id", "value", "lower", "upper", "outcome", "flags"]
        table = pd.DataFrame(self.data["clients"], columns=columns).set_index("id")
        return table.assign(payment=list(self.payments.values())).rename_axis("client")


@dataclass(frozen=True)
class Verification:
    """True if the ledger has no fault. `data` is all that `fedmark verify --json` prints."""

    ok: bool
    faults: list[str]
    data: dict[str, Any] = field(repr=False)

    def __bool__(self) -> bool:
        return self.ok


def run_market(
    market: StrPath,
    out: StrPath,
    settings: Settings | None = None,
    *,
    key: StrPath | None = None,
    round: int = 1,
    utility: Utility | None = None,
    retriever: Retriever | None = None,
    detector: Detector | None = None,
) -> Round:
    """Settles a market's file, or "sample", and signs the round into the ledger in `out`.

    `settings` override the file's. Without a `key`, the first round makes one and keeps it beside
    `out`, for later rounds. Ctrl-C ends the round before its next request or coalition, but a
    closed form runs to its end, and is recorded.

    Three parts of the round can be your own. `utility(coalition)` says what a set of sellers is
    worth. `retriever(query, passages)` gives the indexes of those that it finds, best first.
    `detector(passage)` gives the reason why a text must not be served, or `None`. All three
    are called on your thread.
    """
    data = _run((market, overrides(settings), parts(utility, retriever, detector)), out, key, round)
    payments = {client["id"]: Decimal(client["payment"]) for client in data["clients"]}
    return Round(Decimal(data["paid"]), payments, Path(data["out"]), data["new"], data)


def plan_market(
    market: StrPath,
    settings: Settings | None = None,
    *,
    utility: Utility | None = None,
    retriever: Retriever | None = None,
    detector: Detector | None = None,
) -> dict[str, Any]:
    """What settling would take, as `fedmark run --dry-run --json` prints it. Nothing is spent."""
    return _run((market, overrides(settings), parts(utility, retriever, detector)), None, None, 1)


def verify(
    folder: StrPath,
    *,
    key: StrPath | None = None,
    checkpoints: Iterable[StrPath] = (),
    market: StrPath | None = None,
    settings: Settings | None = None,
    round: int | None = None,
    utility: Utility | None = None,
    retriever: Retriever | None = None,
    detector: Detector | None = None,
) -> Verification:
    """Checks a ledger, against the operator's public `key` and earlier `checkpoints` if given.

    With the `market`, `settings` and parts that a `round` was run with, its values are replayed.
    """
    own = parts(utility, retriever, detector)
    if market is None and any(own.values()):
        raise ValueError("your own parts are used only in a replay; name the `market` too")
    played = None if market is None else (market, overrides(settings), own)
    data = json.loads(_starmark.verify(folder, key, list(checkpoints), played, round))
    faults = [f"[{fault['kind']}] {fault['message']}" for fault in data["faults"]]
    return Verification(data["ok"], faults, data)


def _run(
    market: _starmark.Source, out: StrPath | None, key: StrPath | None, round: int
) -> dict[str, Any]:
    if round < 1:
        raise ValueError(f"`round` is {round}; rounds count from 1")
    result, notes = _starmark.run_market(market, out, key, round)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    data: dict[str, Any] = json.loads(result)
    return data
