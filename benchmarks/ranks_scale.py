"""How much faster two MPI ranks are than one, each on one core.

It needs the programs built with `--features mpi`, Open MPI, and two idle cores.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

TRAININGS = {
    "`sokoban-tiny`": ("sokoban-tiny", "steps=40"),
    "SmolLM2-135M with LoRA": ("sokoban-smollm2", "steps=2", "filter.drop_zero=false"),
}
BUSY_GAME = """
import json, sys
for line in sys.stdin:
    sets = json.loads(line)["coalitions"]
    worth = [sum(i * len(members) % 7 for i in range(100_000)) for members in sets]
    print(json.dumps({"utilities": worth}), flush=True)
"""


def launch(ranks: int, *command: str) -> None:
    job = ["mpirun", "--allow-run-as-root", "-n", str(ranks), *command, "--threads", "1"]
    ended = subprocess.run(job, capture_output=True, check=False)
    if ended.returncode:
        sys.exit(ended.stderr.decode())


def training_seconds(ragen: str, settings: tuple[str, ...], ranks: int) -> float:
    """Of all steps, without validation. Both sides play the same episodes."""
    with tempfile.TemporaryDirectory() as out:
        launch(ranks, ragen, "train", *settings, "validation.episodes=2", "--out", out)
        records = map(json.loads, Path(out, "metrics.jsonl").read_text().splitlines())
        return float(sum(r["seconds"] - r["phases"].get("validation", 0) for r in records))


def valuing_seconds(fedmark: str, ranks: int) -> float:
    """Of the whole job, its start included."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "game.py").write_text(BUSY_GAME)
        game = ("--command", f"{sys.executable} {folder}/game.py", "--players", "10")
        began = time.perf_counter()
        launch(ranks, fedmark, "value", *game)
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", default="target/release", help="their folder")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("settings", nargs="*", help="for the pretrained model's run")
    options = parser.parse_args()

    ragen, fedmark = (f"{options.programs}/{name}" for name in ("ragen", "fedmark"))
    works: dict[str, Callable[[int], float]] = {}
    for name, settings in TRAININGS.items():
        more = options.settings if "SmolLM2" in name else ()
        works[f"Training {name}"] = partial(training_seconds, ragen, (*settings, *more))
    works["Valuing 1,024 coalitions"] = partial(valuing_seconds, fedmark)

    print("| Work | One rank, s | Two ranks, s | Efficiency (least to most) |\n|---|---|---|---|")
    for name, seconds in works.items():
        rounds = [(seconds(1), seconds(2)) for _ in range(options.rounds)]
        one, two = map(statistics.median, zip(*rounds, strict=True))
        shares = [alone / (2 * shared) for alone, shared in rounds]
        spread = f"{statistics.median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})"
        print(f"| {name} | {one:.2f} | {two:.2f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
