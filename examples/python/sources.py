"""Values 30 sources of handwritten digits for a classifier. The first three have shuffled labels."""

import numpy as np
import starmark
from sklearn import datasets, linear_model, utils

X, y = utils.shuffle(*datasets.load_digits(return_X_y=True), random_state=0)
source = np.arange(len(y)) // 40  # 0 to 29 are for sale, and the rest is the test
y[source < 3] = np.random.default_rng(0).permutation(y[source < 3])


def accuracy(sources: list[int]) -> float:
    own, test = np.isin(source, sources), source >= 30
    return float(linear_model.RidgeClassifier().fit(X[own], y[own]).score(X[test], y[test]))


print(result := starmark.value(accuracy, 30, calls=1500, empty_value=0.1))
