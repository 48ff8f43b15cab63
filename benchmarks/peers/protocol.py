"""How a peer talks to `against-peers`; `speed/side.rs` defines the messages."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CHECKED = 8
"""The tokens on which a model's log-probabilities are checked."""

# Libraries print as they please, so the answers get standard output to themselves.
ANSWERS = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


@dataclass
class Order:
    work: dict[str, Any]
    program: str
    precision: str
    scale: str
    device: str
    threads: int
    folder: Path
    model: Path

    @classmethod
    def from_arguments(cls) -> "Order":
        fields = json.loads(sys.argv[1])
        del fields["target"], fields["steps"]
        # PyTorch has no wgpu backend: it uses the same GPU through CUDA.
        device = fields["device"].replace("wgpu", "cuda")
        paths = {name: Path(fields[name]) for name in ("folder", "model")}
        return cls(**fields | paths | {"device": device})

    def read(self, name: str, dtype: DTypeLike) -> NDArray[Any]:
        return np.fromfile(self.folder / name, dtype)


def send(**fields: object) -> None:
    print(json.dumps(fields), file=ANSWERS, flush=True)


def rounds(name: str, check: Sequence[float]) -> Iterator[str]:
    """Greets, and then yields whenever a round is asked for."""
    send(name=name, check=list(check))
    yield from sys.stdin


def peak_bytes(process: int | str = "self") -> int | None:
    """The most resident memory so far. Known on Linux only."""
    status = Path(f"/proc/{process}/status")
    if not status.exists():
        return None
    return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024


def clock(order: Order) -> float:
    """The time once the device's queue is empty."""
    if order.device != "cpu":
        sys.modules["torch"].cuda.synchronize()
    return time.perf_counter()


def report(order: Order, start: float, **more: object) -> None:
    seconds = clock(order) - start
    on_cpu = order.device == "cpu"
    peak = peak_bytes() if on_cpu else sys.modules["torch"].cuda.max_memory_reserved()
    send(seconds=seconds, peak_bytes=peak, **more)


def serve(order: Order, name: str, check: Sequence[float], work: Callable[[], object]) -> None:
    for _ in rounds(name, check):
        start = clock(order)
        result = work()
        report(order, start)
        del result
