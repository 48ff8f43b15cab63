"""RAGEN's Sokoban generator in plain Python, for `against-python`.

    sokoban_peer.py SIZE BOXES DEPTH FIRST_SEED COUNT

Prints a JSON list: the CPU seconds that the levels took, and their grids. It is written to be
quick: cells are integers, positions are tuples, and nothing is copied that need not be.
"""

import json
import random
import sys
import time

MAX_POSITIONS = 300_000
HELD_OUT = 8  # One room in this many is kept for validation.
HEADINGS = ((-1, 0), (1, 0), (0, -1), (0, 1))

# The floor, the targets, the player and the boxes. A cell is `row * size + column`.
Level = tuple[set[int], tuple[int, ...], int, tuple[int, ...]]


class Generator:
    def __init__(self, size: int, boxes: int, depth: int) -> None:
        self.size, self.boxes, self.depth = size, boxes, depth
        self.moves = (-size, size, -1, 1)
        self.brushes = ((-1, 1), (-size, size), (-1, size), (-1, size - 1, size), (1, size))
        inner = range(1, size - 1)
        self.interior = {row * size + column for row in inner for column in inner}

    def level(self, seed: int) -> Level:
        rng = random.Random(seed)
        while True:
            floor = self.carve(rng)
            if len(floor) <= self.boxes + 1:
                continue
            player, *chosen = rng.sample(sorted(floor), self.boxes + 1)
            targets = tuple(chosen)
            if hash((frozenset(floor), targets)) % HELD_OUT == 0:
                continue
            displacement, player, boxes = self.pull(floor, targets, player)
            if displacement == 0:
                continue
            if rng.random() < (0.8 if displacement == 1 else 0.5):
                player = self.wander(floor.difference(targets, boxes), player, rng)
            return floor, targets, player, boxes

    def carve(self, rng: random.Random) -> set[int]:
        size, floor = self.size, set()
        down, right = rng.choice(HEADINGS)
        row, column = rng.randrange(1, size), rng.randrange(1, size)
        for _ in range(17 * 2 * size // 10):
            if rng.random() < 0.35:
                down, right = rng.choice(HEADINGS)
            row = min(max(row + down, 1), size - 2)
            column = min(max(column + right, 1), size - 2)
            cell = row * size + column
            floor.add(cell)
            for offset in rng.choice(self.brushes):
                floor.add(cell + offset)
        return floor & self.interior

    def pull(
        self, floor: set[int], targets: tuple[int, ...], start: int
    ) -> tuple[int, int, tuple[int, ...]]:
        """Plays backwards, depth first. Gives the best displacement, player and boxes."""
        size, homes, backwards = self.size, set(targets), self.moves[::-1]
        best_score, best = 0, (0, start, targets)
        seen: set[tuple[int, frozenset[int]]] = set()
        stack = [(start, targets, frozenset(targets), -1, 0, 0)]
        while stack and len(seen) < MAX_POSITIONS:
            player, boxes, taken, last, swaps, moves = stack.pop()
            if (player, taken) in seen:
                continue
            seen.add((player, taken))
            if player not in homes and homes.isdisjoint(taken):
                displacement = 0
                for box, home in zip(boxes, targets):
                    displacement += abs(box // size - home // size) + abs(box % size - home % size)
                if swaps * displacement > best_score:
                    best_score, best = swaps * displacement, (displacement, player, boxes)
            if moves + 2 >= self.depth:
                continue
            for move in backwards:
                to = player + move
                if to not in floor or to in taken:
                    continue
                if player - move in taken:
                    index = boxes.index(player - move)
                    pulled = (*boxes[:index], player, *boxes[index + 1 :])
                    changes = swaps + (index != last)
                    stack.append((to, pulled, frozenset(pulled), index, changes, moves + 1))
                else:
                    stack.append((to, boxes, taken, last, swaps, moves + 1))
        return best

    def wander(self, free: set[int], player: int, rng: random.Random) -> int:
        for _ in range(3):
            free.discard(player)
            ways = [player + move for move in self.moves if player + move in free]
            if not ways:
                break
            player = rng.choice(ways)
            if rng.random() < 0.5:
                break
        return player

    def render(self, level: Level) -> str:
        floor, targets, player, boxes = level
        symbols = dict.fromkeys(floor, "_") | dict.fromkeys(targets, "O")
        symbols |= dict.fromkeys(boxes, "X") | {player: "P"}
        return "".join(symbols.get(cell, "#") for cell in range(self.size**2))


def main() -> None:
    size, boxes, depth, first, count = map(int, sys.argv[1:])
    generator = Generator(size, boxes, depth)
    start = time.process_time()
    for seed in range(first, first + count):
        generator.level(seed)
    seconds = time.process_time() - start
    grids = [generator.render(generator.level(seed)) for seed in range(first, first + count)]
    print(json.dumps([seconds, grids]))


if __name__ == "__main__":
    main()
