"""shapiq's side of the estimator benchmark, which starts this script and reads its output.

    shapley_peer.py accuracy GAMES CACHE SEEDS    add the cells that CACHE lacks, a JSON line each
    shapley_peer.py speed GAMES NAME CALLS SEEDS  print timed runs on one game

Everything runs on one thread.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import json
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import shapiq
import xgboost  # noqa: F401  Without it, RegressionMSR falls back to a single tree.
from numpy.typing import NDArray
from shapiq import approximator

Masks = NDArray[np.bool_]
Utility = Callable[[Masks], Any]

AIRPORTS = Path(__file__).resolve().parent.parent / "shapley" / "airports.jsonl"

# Defaults, and KernelSHAP again with the pairing that it leaves off and usually gains from.
ESTIMATORS: dict[str, Callable[[int, int], Any]] = {
    "permutation": lambda n, seed: approximator.PermutationSamplingSV(n, random_state=seed),
    "KernelSHAP": lambda n, seed: approximator.KernelSHAP(n, random_state=seed),
    "paired KernelSHAP": lambda n, seed: approximator.KernelSHAP(
        n, pairing_trick=True, random_state=seed
    ),
    "LeverageSHAP": lambda n, seed: approximator.LeverageSHAP(n, random_state=seed),
    "SVARM": lambda n, seed: approximator.SVARM(n, random_state=seed),
    "RegressionMSR": lambda n, seed: approximator.RegressionMSR(n, "SV", random_state=seed),
}

# One SVARM run takes over a minute at 100 players, so it starts no new seed after this many CPU
# seconds in a cell. The benchmark names the cells that this cut short.
SVARM_SECONDS = 9.0


def rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def utility_of(game: dict[str, Any]) -> Utility:
    if game["kind"] == "facility":
        similarity = np.array(game["similarity"])
        return lambda x: reduce(np.maximum, map(np.outer, x.T, similarity)).mean(1)
    if game["kind"] == "unanimity":
        terms = list(zip(game["teams"], game["dividends"], strict=True))
        return lambda x: sum(dividend * x[:, team].all(1) for team, dividend in terms)
    if game["kind"] == "airport":
        return lambda x: (x * np.array(game["costs"], float)).max(1)
    return lambda x: (x @ np.array(game["weights"]) >= game["quota"]) * 1.0


def table_utility(path: Path) -> Utility:
    table = np.loadtxt(path, delimiter=",", skiprows=1)[:, 1]
    return lambda x: table[x @ (1 << np.arange(x.shape[1]))]


def games(folder: Path) -> Iterator[tuple[str, int, Utility]]:
    for game in rows(folder / "synthetic.jsonl") + rows(AIRPORTS):
        yield game["name"], game["n"], utility_of(game)
    for game in rows(folder / "shapiq" / "index.jsonl"):
        yield game["file"], game["n"], table_utility(folder / "shapiq" / game["file"])


def run(estimator: str, utility: Utility, n: int, calls: int, seed: int) -> dict[str, Any]:
    """One estimate, the coalitions it asked for, and its CPU time outside the utility."""
    asked, inside = 0, 0.0

    def counted(masks: Masks) -> Any:
        nonlocal asked, inside
        start = time.process_time()
        answer = utility(np.atleast_2d(masks).astype(bool))
        asked += len(answer)
        inside += time.process_time() - start
        return answer

    start = time.process_time()
    result = ESTIMATORS[estimator](n, seed).approximate(calls, counted)
    seconds = time.process_time() - start - inside
    return {
        "values": [float(result[(i,)]) for i in range(n)],
        "calls": asked,
        "seconds": seconds,
    }


def cell(estimator: str, utility: Utility, n: int, calls: int, seeds: int) -> list[dict[str, Any]]:
    runs = []
    for seed in range(seeds):
        runs.append(run(estimator, utility, n, calls, seed))
        if estimator == "SVARM" and sum(r["seconds"] for r in runs) > SVARM_SECONDS:
            break
    return runs


def accuracy(folder: Path, cache: Path, seeds: int) -> None:
    with cache.open("a") as out:
        done = [row["key"] for row in rows(cache)]
        for name, n, utility in games(folder):
            for calls in 10 * n, 100 * n:
                for estimator in ESTIMATORS:
                    key = {
                        "shapiq": shapiq.__version__,
                        "game": name,
                        "calls": calls,
                        "estimator": estimator,
                        "seeds": seeds,
                    }
                    if key not in done:
                        runs = cell(estimator, utility, n, calls, seeds)
                        print(json.dumps({"key": key, "runs": runs}), file=out, flush=True)


def speed(folder: Path, name: str, calls: int, seeds: int) -> None:
    n, utility = next((n, utility) for game, n, utility in games(folder) if game == name)
    timed = {}
    for estimator in "permutation", "RegressionMSR":
        run(estimator, utility, n, 4 * n, seeds)  # Imports and caches are not timed.
        timed[estimator] = [run(estimator, utility, n, calls, seed) for seed in range(seeds)]
    print(json.dumps(timed))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    match sys.argv[1:]:
        case ["accuracy", folder, cache, seeds]:
            accuracy(Path(folder), Path(cache), int(seeds))
        case ["speed", folder, name, calls, seeds]:
            speed(Path(folder), name, int(calls), int(seeds))
        case _:
            sys.exit(__doc__)
