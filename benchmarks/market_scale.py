"""How the time and memory of `fedmark run` grow from 1,000 sellers to 10,000.

Both markets have twenty passages a seller and 2,000 queries. Each run is a process of its own, so
its figures include reading the files and writing the ledger and the report.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SELLERS = (1_000, 10_000)
PASSAGES_EACH = 20


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_mib: float


def measure(*command: str | Path) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(map(str, command))} failed")
    # macOS counts bytes, and Linux KiB.
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of FEVER's claims_with_evidence.jsonl.gz")
    parser.add_argument("--fedmark", default="target/release/fedmark")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    costs: dict[int, list[Cost]] = {sellers: [] for sellers in SELLERS}
    with tempfile.TemporaryDirectory() as scratch:
        markets = {sellers: Path(scratch, str(sellers)) for sellers in SELLERS}
        for sellers, market in markets.items():
            shape = f"sellers={sellers} passages={PASSAGES_EACH * sellers} noise=0 copiers=0"
            places = ("--data", options.data, "--out", market)
            measure(options.fedmark, "bench", "roles", *shape.split(), "test_claims=0", *places)
        for run in range(options.runs):
            for sellers, market in markets.items():
                out = Path(scratch, f"round-{sellers}-{run}")
                costs[sellers].append(measure(options.fedmark, "run", market, "--out", out))

    print("| Sellers | Passages | Wall s | CPU s | Peak MiB |\n|---|---|---|---|---|")
    for sellers, runs in costs.items():
        cells = [spread(list(column)) for column in zip(*runs, strict=True)]
        print(f"| {sellers:,} | {PASSAGES_EACH * sellers:,} | {' | '.join(cells)} |")
    ratios = [
        spread([large[field] / small[field] for small, large in zip(*costs.values(), strict=True)])
        for field in range(len(Cost._fields))
    ]
    print(f"| Ratio | 10 | {' | '.join(ratios)} |")


if __name__ == "__main__":
    main()
