"""An advantage estimator that is a function on arrays."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Batch:
    """The episodes of a step that passed the filter, with a row for each.

    A row has the episode's trained tokens through all its turns, and then padding.

    Attributes:
        rewards: Each turn's reward on its last token, less any KL penalty.
        log_probs: Under the policy that sampled the tokens.
        mask: True for a token, and false for padding.
        groups: A number for each episode, the same for those that were posed one problem.
    """

    rewards: NDArray[np.float64]
    log_probs: NDArray[np.float64]
    mask: NDArray[np.bool_]
    groups: NDArray[np.int64]

    @property
    def returns(self) -> NDArray[np.float64]:
        """Each episode's sum of rewards."""
        sums: NDArray[np.float64] = self.rewards.sum(axis=1)
        return sums


Estimator = Callable[[Batch], ArrayLike]


def on_lists(estimator: Estimator) -> Callable[..., list[float]]:
    """`estimator` as the trainer calls it, on tokens that follow each other with no padding."""

    def estimate(
        groups: list[int], lengths: list[int], rewards: list[float], log_probs: list[float]
    ) -> list[float]:
        mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
        padded = np.zeros((2, *mask.shape))
        padded[:, mask] = [rewards, log_probs]
        batch = Batch(padded[0], padded[1], mask.copy(), np.array(groups, np.int64))
        found = np.asarray(estimator(batch), np.float64)
        if found.shape not in (mask.shape, mask.shape[:1]):
            raise ValueError(
                f"the estimator gave the shape {found.shape}; give {mask.shape[:1]}, an advantage "
                f"for each episode, or {mask.shape}, one for each token"
            )
        advantages = np.broadcast_to(found.reshape(len(mask), -1), mask.shape)[mask]
        if not np.isfinite(advantages).all():
            raise ValueError("the estimator gave NaN or infinity; does it divide by a std of 0?")
        return [float(advantage) for advantage in advantages]

    return estimate
