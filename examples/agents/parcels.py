"""Finds the city that a customer wants a parcel sent to, with the openai package."""

import json
import sys
from typing import Any

from openai import OpenAI

CITIES = ["Berlin", "Boston", "Cairo", "Dublin", "Lima", "Madrid", "Oslo", "Paris", "Rome", "Tokyo"]


def destination(client: OpenAI, message: str) -> str | None:
    question = f'A customer wrote: "{message}"\nWhich city should the parcel go to?'
    chat: list[Any] = [{"role": "user", "content": question}]
    for _ in range(2):
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=chat, max_tokens=12)
        said = reply.choices[0].message
        named = [city for city in CITIES if city in (said.content or "")]
        if len(named) == 1:
            return named[0]
        chat += [said, {"role": "user", "content": "Name one city only."}]
    return None


def main() -> None:
    shared = OpenAI(api_key="unset")
    for line in sys.stdin:
        episode = json.loads(line)
        client = shared.with_options(base_url=episode["base_url"], api_key=episode["api_key"])
        city = destination(client, episode["row"]["prompt"])
        print(json.dumps({"reward": float(city == episode["row"]["city"])}))


if __name__ == "__main__":
    main()
