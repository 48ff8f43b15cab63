from collections.abc import Callable
from typing import Any, TypeAlias

from ._agent import Agent
from ._parts import Parts
from ._settings import StrPath

Source: TypeAlias = tuple[StrPath, list[str], Parts]

def value(
    ask: Callable[[list[list[int]]], list[float]], players: int, options: dict[str, Any]
) -> str: ...
def knn(
    train: tuple[bytes, list[int]], valid: tuple[bytes, list[int]], k: int
) -> tuple[list[float], float]: ...
def run_market(
    market: Source, out: StrPath | None, key: StrPath | None, round: int
) -> tuple[str, list[str]]: ...
def verify(
    folder: StrPath,
    key: StrPath | None,
    checkpoints: list[StrPath],
    market: Source | None,
    round: int | None,
) -> str: ...
def train(
    own: Agent | Callable[[int], tuple[Any, str, str, list[str] | None]],
    say: Callable[[str], None],
    options: dict[str, Any],
) -> str: ...
