"""An agent that is a function, plain or async, and calls the policy as it would call OpenAI."""

import asyncio
import copy
import inspect
import json
import os
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cache
from typing import Any, SupportsFloat
from urllib.request import getproxies

from ._split import Row, Split

Verdict = float | Mapping[str, Any]
_PROMPTS = ["prompt", "question", "query", "problem"]


def agent(
    function: Callable[[Row, str, str], Verdict | Awaitable[Verdict]],
    rows: Iterable[Row],
    *,
    validation: Iterable[Row] | None = None,
    workers: int = 32,
    timeout: float = 300.0,
    ignore: Sequence[str] = (),
) -> "Agent":
    """An agent for `train`. Each episode calls `function(row, base_url, api_key)`.

    The function makes any number of chat completions there. It returns the reward, or a mapping with
    `reward` and optionally `success` and `metrics`. If it raises, that episode is lost and counted.
    If a proxy is set for HTTP, this adds loopback to the process's `no_proxy`.

    Args:
        function: A plain one runs on a thread for each episode. Async ones share one event loop.
        rows: The problems, as strings or as data that JSON can hold.
        validation: The held-out problems. By default, one in eight of `rows`.
        workers: Episodes that may run at once.
        timeout: Seconds for which it may neither call the policy nor return.
        ignore: Options that are dropped from its requests, such as `top_p`.
    """
    if not (1 <= workers <= 1024 and timeout > 0) or isinstance(ignore, str):
        raise ValueError("`workers` must be from 1 to 1024, `timeout` above 0, and `ignore` a list")
    # A proxy could not reach the gateway, and would be sent its prompts and keys.
    direct = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if getproxies().keys() & {"http", "all"} and direct != "*" and "127.0.0.1" not in direct:
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"{direct},127.0.0.1".lstrip(",")
    return Agent(function, Split(rows, validation, _content), workers, timeout, list(ignore))


def _content(row: object) -> str:
    if isinstance(row, Mapping):
        row = next((row[name] for name in _PROMPTS if name in row), dict(row))
    return row if isinstance(row, str) else json.dumps(row, sort_keys=True, default=str)


@dataclass(frozen=True)
class Agent:
    """What `agent` returns."""

    function: Callable[[Any, str, str], Any]
    split: Split[Any]
    workers: int
    timeout: float
    ignore: list[str]

    @property
    def rows(self) -> int:
        return len(self.split.training)

    def begin(self, seed: int, base_url: str, api_key: str) -> "_Episode":
        # A group's episodes share a row, which an agent may well append to.
        row = copy.deepcopy(self.split.row(seed))
        return _Episode(lambda: self.function(row, base_url, api_key))


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class _Episode:
    """Python cannot end a thread, so one that hangs is a daemon, and is left behind."""

    _one_loop = threading.Lock()

    def __init__(self, play: Callable[[], Any]) -> None:
        self._result: Future[Any] = Future()
        self._task: Future[Any] | None = None
        threading.Thread(target=self._run, args=[play], daemon=True).start()

    def _run(self, play: Callable[[], Any]) -> None:
        try:
            result = play()
            if inspect.isawaitable(result):
                with self._one_loop:
                    self._task = asyncio.run_coroutine_threadsafe(_awaited(result), _event_loop())
                result = self._task.result()
            self._result.set_result(result)
        except BaseException as error:  # noqa: BLE001
            self._result.set_exception(error)

    def wait(self, seconds: float) -> str | None:
        """The verdict as JSON, if it comes in that time."""
        if not wait([self._result], seconds).done:
            return None
        result = self._result.result()
        return json.dumps(
            dict(result) if isinstance(result, Mapping) else {"reward": _number(result)},
            default=_plain,
        )

    def cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()


async def _awaited(result: Awaitable[Any]) -> Any:
    try:
        return await result
    except SystemExit as error:
        # This one would end the loop, which other episodes share.
        raise RuntimeError(f"SystemExit: {error}") from error


def _number(value: object) -> object:
    return float(value) if isinstance(value, SupportsFloat) else value


def _plain(value: Any) -> object:
    """NumPy's and PyTorch's scalars, for JSON."""
    return value.item() if hasattr(value, "item") else repr(value)
