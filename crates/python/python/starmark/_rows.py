"""The exact value of each training row to a nearest-neighbour classifier."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _starmark
from ._value import Valuation


def value_rows(
    features: ArrayLike,
    labels: ArrayLike,
    valid_features: ArrayLike,
    valid_labels: ArrayLike,
    *,
    k: int = 5,
    owners: Iterable[Hashable] | None = None,
) -> Valuation:
    """Finds each training row's KNN-Shapley value (Jia et al., 2019). A low one suggests a wrong label.

    Args:
        features: A row of numbers for each training example, such as its embedding. Distance is
            Euclidean, so scale the columns first. Of equally near rows, the earlier is nearer.
        labels: A class for each.
        valid_features: The examples that they should help to label.
        valid_labels: A class for each of those.
        k: How many neighbours vote.
        owners: One for each training row. The players are then the owners, and not the rows.
    """
    names = [list(getattr(own, "columns", [])) for own in (features, valid_features)]
    if all(names) and names[0] != names[1]:
        raise ValueError("the two tables' columns differ; give both the same, in the same order")
    train, valid = _matrix(features), _matrix(valid_features)
    classes: dict[Hashable, int] = {}
    known, asked = _numbered(labels, classes), _numbered(valid_labels, classes)
    if (len(known), len(asked), train.shape[1]) != (len(train), len(valid), valid.shape[1]):
        shapes = f"{train.shape} with {len(known)} labels, and {valid.shape} with {len(asked)}"
        raise ValueError(f"the rows are {shapes}; give each a label, and all the same columns")
    if known and asked and set(known).isdisjoint(asked):
        raise ValueError("no validation label is among the training labels; spell them alike")
    found, full = _starmark.knn((train.tobytes(), known), (valid.tobytes(), asked), max(k, 0))

    values = np.array(found, np.float64)
    places: dict[Hashable, int] = {}
    if owners is not None:
        groups = [places.setdefault(owner, len(places)) for owner in owners]
        if len(groups) != len(values):
            raise ValueError(f"{len(values)} rows have {len(groups)} `owners`; give each one")
        values = np.bincount(groups, values).astype(np.float64)
    players = tuple(places or range(len(values)))
    errors = np.zeros_like(values)
    return Valuation(players, values, errors, values.copy(), values.copy(), "knn", 0, 0.0, full)


def _matrix(features: ArrayLike) -> NDArray[np.float64]:
    rows = np.asarray(features, np.float64)
    if rows.ndim not in (1, 2):
        raise ValueError(f"the features have the shape {rows.shape}; give one row for each example")
    return rows[:, None] if rows.ndim == 1 else rows


def _numbered(labels: ArrayLike, classes: dict[Hashable, int]) -> list[int]:
    plain = np.asarray(labels).ravel().tolist()
    if any(label is None or label != label for label in plain):  # noqa: PLR0124
        raise ValueError("a label is missing; give every row one")
    return [classes.setdefault(label, len(classes)) for label in plain]
