from collections.abc import Callable
from typing import Any

from ._settings import StrPath

def value(
    ask: Callable[[list[list[int]]], list[float]], players: int, options: dict[str, Any]
) -> str: ...
def run_market(
    path: StrPath, overrides: list[str], out: StrPath | None, key: StrPath | None, round: int
) -> tuple[str, list[str]]: ...
def verify(
    folder: StrPath,
    key: StrPath | None,
    checkpoints: list[StrPath],
    market: tuple[StrPath, list[str]] | None,
    round: int | None,
) -> str: ...
def train(
    start: Callable[[int], tuple[Any, str, str, list[str] | None]],
    say: Callable[[str], None],
    options: dict[str, Any],
) -> str: ...
