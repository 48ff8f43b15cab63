"""How the cost of a `ragen train` step grows with its episodes and turns, and whether memory is flat.

The model is the small one of `sokoban-tiny`, so that any bookkeeping that grows faster than the
tokens is not hidden behind matrix products. Memory is read from /proc, so this needs Linux.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEPS = 12
"""The first is left out, since it pays for the optimiser's memory."""
BASE = ("prompt.context=single_turn", "rollout.groups=32", "rollout.turns=5")
HISTORY = (*BASE, "prompt.context=full")
SHAPES = {
    "64 episodes of 5 turns": BASE,
    "640 episodes": (*BASE, "rollout.groups=320"),
    "50 turns": (*BASE, "rollout.turns=50"),
    "5 turns, whole history": HISTORY,
    "50 turns, whole history": (*HISTORY, "rollout.turns=50"),
}


def command(ragen: str, out: Path, *settings: str) -> list[str]:
    return [ragen, "train", "sokoban-tiny", *settings, "--device", "cpu", "--out", str(out)]


def step_costs(ragen: str, out: Path, shape: tuple[str, ...]) -> list[tuple[float, int]]:
    """Each step's seconds without validation, and its distinct tokens."""
    fixed = (f"steps={STEPS}", "rollout.actions_per_episode=50", "validation.episodes=1")
    ended = subprocess.run(command(ragen, out, *fixed, *shape), capture_output=True, check=False)
    if ended.returncode:
        sys.exit(ended.stderr.decode())
    records = map(json.loads, (out / "metrics.jsonl").read_text().splitlines()[1:])
    phases = ("rollout", "advantages", "update")
    return [(sum(r["phases"][p] for p in phases), r["update"]["distinct_tokens"]) for r in records]


def peaks(ragen: str, out: Path, steps: int) -> dict[int, float]:
    """The most resident MiB so far, by the number of steps done."""
    found, metrics = {}, out / "metrics.jsonl"
    with subprocess.Popen(command(ragen, out, f"steps={steps}"), stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            status = Path(f"/proc/{run.pid}/status").read_text().partition("VmHWM:")[2]
            if status and metrics.exists():
                found[metrics.read_bytes().count(b"\n")] = int(status.split()[0]) / 1024
            time.sleep(0.5)
    if run.returncode:
        sys.exit("the long run failed")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ragen", default="target/release/ragen")
    parser.add_argument("--steps", type=int, default=2000, help="of the long run")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        print("| Step | Distinct tokens | Seconds | µs for each token |\n|---|---|---|---|")
        for index, (name, shape) in enumerate(SHAPES.items()):
            costs = step_costs(options.ragen, Path(scratch, str(index)), shape)
            seconds, tokens = map(statistics.median, zip(*costs, strict=True))
            low, mid, high = statistics.quantiles(1e6 * s / count for s, count in costs)
            each = f"{mid:.1f} ({low:.1f}–{high:.1f})"
            print(f"| {name} | {tokens:,.0f} | {seconds:.2f} | {each} |", flush=True)
        found = peaks(options.ragen, Path(scratch, "long"), options.steps)
    for mark in (options.steps // 10, options.steps // 2, options.steps):
        peak = max(mib for step, mib in found.items() if step <= mark)
        print(f"Peak by step {mark}: {peak:.0f} MiB")


if __name__ == "__main__":
    main()
