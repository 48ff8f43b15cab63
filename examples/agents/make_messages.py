"""Writes parcels.jsonl and orders.jsonl, with made-up messages from customers, to this folder."""

import json
import random
from collections.abc import Iterable
from pathlib import Path

THINGS = ["lamp", "printer", "kettle", "tablet", "camera", "speaker", "watch", "router", "radio"]
CITIES = ["Berlin", "Boston", "Cairo", "Dublin", "Lima", "Madrid", "Oslo", "Paris", "Rome", "Tokyo"]
REQUESTS = [
    "I have moved from {other} to {city}. Please send my {thing}.",
    "Send the {thing} to {city}, not to {other}.",
    "I live in {other}, but the {thing} is a gift for my aunt in {city}.",
    "My new address is in {city}. The one in {other} is old.",
    "Do not ship the {thing} to {other}. I am in {city} now.",
    "The {thing} should go to {city}. I am only visiting {other}.",
]
QUESTIONS = [
    "Where is order {order}?",
    "What is the status of order {order}? It has my {thing}.",
    "I got order {other}, thanks. What about order {order}?",
    "My {thing} is in order {order}. Has it left yet?",
]


def write(name: str, rows: Iterable[dict[str, object]]) -> None:
    Path(__file__).with_name(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def main() -> None:
    rng = random.Random(0)

    def request() -> dict[str, object]:
        city, other = rng.sample(CITIES, 2)
        prompt = rng.choice(REQUESTS).format(city=city, other=other, thing=rng.choice(THINGS))
        return {"prompt": prompt, "city": city}

    def question(order: int) -> dict[str, object]:
        parts = {"order": order, "other": rng.randrange(100, 10_000), "thing": rng.choice(THINGS)}
        return {"prompt": rng.choice(QUESTIONS).format(**parts), "order": order}

    write("parcels.jsonl", (request() for _ in range(1200)))
    write("orders.jsonl", map(question, rng.sample(range(100, 10_000), 1200)))


if __name__ == "__main__":
    main()
