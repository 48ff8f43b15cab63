"""Shapley marginals in vectorised NumPy."""

import numpy as np
from numpy.typing import NDArray
from protocol import Order, serve


def marginals(order: Order) -> None:
    rows, players = order.work["rows"], order.work["players"]
    joining = order.read("orders", np.uint32).astype(np.intp)
    utilities = order.read("utilities", np.float32).astype(np.float64).reshape(rows, -1)

    def step() -> list[NDArray[np.generic]]:
        gains = np.diff(utilities).ravel()
        return [np.bincount(joining, terms, players) for terms in (gains, gains * gains)]

    serve(order, f"NumPy {np.__version__}", np.concatenate(step()).tolist(), step)
