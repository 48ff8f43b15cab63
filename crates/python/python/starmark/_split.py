"""Rows, split into training and validation by their content."""

import zlib
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

Row = TypeVar("Row")

_FIRST_TRAINING_SEED = 2**31
# Without validation rows, one problem in this many is held out.
_HELD_OUT = 8


class Split(Generic[Row]):
    """Rows with the same `content` are one problem, and are never on both sides."""

    def __init__(
        self, rows: Iterable[Row], validation: Iterable[Row] | None, content: Callable[[Row], str]
    ) -> None:
        rows = list(rows)
        if validation is None:
            validation = [row for row in rows if zlib.crc32(content(row).encode()) % _HELD_OUT == 0]
        self.held_out = list(validation)
        unseen = {content(row) for row in self.held_out}
        self.training = [row for row in rows if content(row) not in unseen]
        if not self.training or not self.held_out:
            raise ValueError(
                "there are too few distinct prompts to hold some out; pass `validation`"
            )

    def row(self, seed: int) -> Row:
        rows = self.training if seed >= _FIRST_TRAINING_SEED else self.held_out
        return rows[seed % len(rows)]
