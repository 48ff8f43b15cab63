"""KNN-Shapley by pyDVL, with a worker process for each of our threads."""

import time
from typing import Any

import numpy as np
import pydvl
from joblib import parallel_config
from protocol import Order, rounds, send
from pydvl.valuation import Dataset, KNNShapleyValuation
from sklearn.neighbors import KNeighborsClassifier


def knn(order: Order) -> None:
    rows, width = order.work["rows"], order.work["width"]
    features = order.read("features", np.float32).astype(np.float64).reshape(-1, width)
    labels = order.read("tokens", np.uint32)
    train, valid = Dataset(features[:rows], labels[:rows]), Dataset(features[rows:], labels[rows:])

    def step() -> Any:
        with parallel_config(n_jobs=order.threads):
            method = KNNShapleyValuation(KNeighborsClassifier(5), valid, progress=False)
            result = method.fit(train).result
        return result.values[np.argsort(result.indices)]

    for _ in rounds(f"pyDVL {pydvl.__version__}", step().tolist()):
        start = time.perf_counter()
        step()
        # The workers hold most of its memory, so this process's peak would say nothing.
        send(seconds=time.perf_counter() - start)
