"""How much faster two MPI ranks are than one, each on one core.

It needs the programs built with `--features mpi`, Open MPI, and two idle cores.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

TRAININGS = {
    "`sokoban-tiny`": ("sokoban-tiny", "steps=40"),
    "SmolLM2-135M with LoRA": ("sokoban-smollm2", "steps=1", "filter.drop_zero=false"),
}
BUSY_GAME = """
import json, sys
for line in sys.stdin:
    sets = json.loads(line)["coalitions"]
    worth = [sum(i * len(members) % 7 for i in range(100_000)) for members in sets]
    print(json.dumps({"utilities": worth}), flush=True)
"""


class Cost(NamedTuple):
    seconds: float
    sent: float
    """Bytes that the first rank sent, as Open MPI counts them."""


def launch(ranks: int, *command: str) -> Cost:
    """Of the whole job, its start included."""
    with tempfile.TemporaryDirectory() as folder:
        job = ["mpirun", "--allow-run-as-root", "-n", str(ranks)]
        for key, value in {"enable": "1", "enable_output": "3", "filename": f"{folder}/r"}.items():
            job += ["--mca", f"pml_monitoring_{key}", value]
        began = time.perf_counter()
        ended = subprocess.run([*job, *command, "--threads", "1"], capture_output=True, check=False)
        seconds = time.perf_counter() - began
        if ended.returncode:
            sys.exit(ended.stderr.decode())
        counts = re.findall(r"E\t0\t1\t(\d+) bytes", Path(folder, "r.0.prof").read_text())
        return Cost(seconds, int(counts[0]) if ranks > 1 else 0)


def training(ragen: str, settings: tuple[str, ...], ranks: int) -> Cost:
    """Of a step, without validation. Both sides start from the same episodes."""
    with tempfile.TemporaryDirectory() as out:
        job = launch(ranks, ragen, "train", *settings, "validation.episodes=2", "--out", out)
        steps = list(map(json.loads, Path(out, "metrics.jsonl").read_text().splitlines()))
    seconds = statistics.fmean(it["seconds"] - it["phases"].get("validation", 0) for it in steps)
    return Cost(seconds, job.sent / len(steps))


def valuing(fedmark: str, ranks: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "game.py").write_text(BUSY_GAME)
        game = ("--command", f"{sys.executable} {folder}/game.py", "--players", "10")
        return launch(ranks, fedmark, "value", *game)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", default="target/release", help="their folder")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("settings", nargs="*", help="for the pretrained model's run")
    options = parser.parse_args()

    ragen, fedmark = (f"{options.programs}/{name}" for name in ("ragen", "fedmark"))
    works: dict[str, Callable[[int], Cost]] = {}
    for name, settings in TRAININGS.items():
        more = options.settings if "SmolLM2" in name else ()
        works[f"A step of {name}"] = partial(training, ragen, (*settings, *more))
    works["Valuing 1,024 coalitions"] = partial(valuing, fedmark)

    print("| Work | One rank, s | Two ranks, s | Efficiency (least to most) | Sent by a rank, MB |")
    print("|---|---|---|---|---|")
    for name, work in works.items():
        rounds = [(work(1), work(2)) for _ in range(options.rounds)]
        one, two = (statistics.median(pair[side].seconds for pair in rounds) for side in (0, 1))
        shares = [alone.seconds / (2 * shared.seconds) for alone, shared in rounds]
        spread = f"{statistics.median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})"
        sent = rounds[0][1].sent / 1e6
        print(f"| {name} | {one:.3g} | {two:.3g} | {spread} | {sent:.3g} |", flush=True)


if __name__ == "__main__":
    main()
