"""Defines an environment and trains a small model on it, from scratch."""

import random

import starmark


class Corridor:
    actions = ("left", "right")

    def reset(self, seed: int) -> str:
        self.here, self.goal = random.Random(seed).sample(range(8), 2)
        return self.draw()

    def step(self, action: str) -> tuple[str, float, bool]:
        self.here = min(7, max(0, self.here + (1 if action == "right" else -1)))
        return self.draw(), 10.0 if self.here == self.goal else -0.1, self.here == self.goal

    def draw(self) -> str:
        return "".join("P" if i == self.here else "G" if i == self.goal else "_" for i in range(8))


print(result := starmark.train(Corridor, "runs/corridor", {"steps": 100}))
