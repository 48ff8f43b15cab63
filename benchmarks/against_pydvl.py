"""The error of `starmark.value` and of pyDVL, at equal calls, on the game of examples/python/sources.py.

It needs the `starmark` wheel and peers/pydvl-requirements.txt. A call is a distinct set of sources,
for both sides. pyDVL finishes the permutation in which it reaches the cap, and so gets a few more.
The classifier is a NumPy copy of the example's, which is first checked against scikit-learn.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import starmark
from numpy.typing import NDArray
from pydvl import valuation
from pydvl.valuation.utility.base import UtilityBase
from sklearn import datasets, linear_model, utils

SOURCES, EMPTY = 30, 0.1
Values = NDArray[np.float64]

X, y = utils.shuffle(*datasets.load_digits(return_X_y=True), random_state=0)
source = np.arange(len(y)) // 40
y[source < 3] = np.random.default_rng(0).permutation(y[source < 3])
test = source >= SOURCES

# Ridge regression needs only sums over each source, which makes a long reference run affordable.
design, signs = np.c_[X, np.ones(len(y))], 2.0 * np.eye(10)[y] - 1
squares = np.stack([design[source == it].T @ design[source == it] for it in range(SOURCES)])
crosses = np.stack([design[source == it].T @ signs[source == it] for it in range(SOURCES)])
penalty, test_design = np.diag([1.0] * X.shape[1] + [0.0]), design[test]


def accuracy(sources: Iterable[int]) -> float:
    if not (chosen := sorted(sources)):
        return EMPTY
    square, cross = squares[chosen].sum(0), crosses[chosen].sum(0)
    scores = test_design @ np.linalg.solve(square + penalty, cross)
    scores[:, cross[-1] == -square[-1, -1]] = -np.inf  # Digits that no source has.
    return float(np.mean(scores.argmax(1) == y[test]))


def check_against_scikit_learn() -> None:
    luck = np.random.default_rng(1)
    for size in [*range(1, SOURCES + 1)] * 3:
        own = np.isin(source, chosen := luck.permutation(SOURCES)[:size])
        theirs = linear_model.RidgeClassifier().fit(X[own], y[own]).score(X[test], y[test])
        if abs(theirs - accuracy(chosen)) > 1e-12:
            raise SystemExit(f"the utility of {chosen} is not scikit-learn's")


def reference(orders: int) -> tuple[Values, float]:
    """Plain permutation sampling, which shares no code with either side, and its own error."""
    luck, marginals = np.random.default_rng(2), np.empty((orders, SOURCES))
    for row in marginals:
        order = luck.permutation(SOURCES)
        row[order] = np.diff([accuracy(order[:size]) for size in range(SOURCES + 1)])
    return marginals.mean(0), float(np.sqrt(marginals.var(0, ddof=1).mean() / orders))


def by_starmark(calls: int, seed: int) -> Values:
    return starmark.value(accuracy, SOURCES, calls=calls, seed=seed, empty_value=EMPTY).values


def by_pydvl(calls: int, seed: int, **options: Any) -> Values:
    known: dict[frozenset[int], float] = {}

    class Utility(UtilityBase):  # type: ignore[misc]
        def __call__(self, sample: Any) -> float:
            if sample is None or not (key := frozenset(sample.subset)):
                return EMPTY
            if key not in known:
                known[key] = accuracy(key)
            return known[key]

    class AtCap(valuation.NoStopping):  # type: ignore[misc]
        def __call__(self, _: Any) -> bool:
            return len(known) >= calls

    data = valuation.Dataset(np.zeros((SOURCES, 1)), np.zeros(SOURCES))
    method = valuation.TMCShapleyValuation(Utility(), is_done=AtCap(), seed=seed, **options)
    result = method.fit(data).result
    return np.asarray(result.values[np.argsort(result.indices)], np.float64)


METHODS: dict[str, Callable[[int, int], Values]] = {
    "starmark": by_starmark,
    "pyDVL, default": by_pydvl,
    "pyDVL, no truncation": lambda *it: by_pydvl(*it, truncation=valuation.NoTruncation()),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--orders", type=int, default=10_000, help="of the reference run")
    arguments = parser.parse_args()
    check_against_scikit_learn()
    truth, noise = reference(arguments.orders)
    print(f"The reference's own error is {1e3 * noise:.2f}. Errors are RMS, in thousandths.\n")
    print(
        "| Calls | Method | Error, mean ± s.e. | The shuffled three rank last |\n|---|---|---|---|"
    )
    for calls in [300, 1500]:
        for name, method in METHODS.items():
            runs = np.array([method(calls, seed) for seed in range(arguments.seeds)])
            errors = 1e3 * np.sqrt(((runs - truth) ** 2).mean(1))
            error = f"{errors.mean():.2f} ± {errors.std(ddof=1) / np.sqrt(len(runs)):.2f}"
            found = sum(sorted(np.argsort(run)[:3]) == [0, 1, 2] for run in runs)
            print(f"| {calls} | {name} | {error} | {found} of {len(runs)} |", flush=True)


if __name__ == "__main__":
    main()
