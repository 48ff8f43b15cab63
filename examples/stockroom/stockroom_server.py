"""An OpenEnv server whose actions are tool calls: `python stockroom_server.py [PORT]`."""

import random
import sys

import uvicorn
from fastmcp import FastMCP
from openenv.core.env_server import (
    Action,
    CallToolAction,
    CallToolObservation,
    MCPEnvironment,
    Observation,
    State,
    create_app,
)

ITEMS = ["bolts", "nuts", "washers", "springs"]


class Question(Observation):  # type: ignore[misc]
    question: str


class Stockroom(MCPEnvironment):  # type: ignore[misc]
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self) -> None:
        super().__init__(FastMCP("stockroom", tools=[self.count, self.submit]))

    def reset(self, seed: int | None = None, **_: object) -> Question:
        chance = random.Random(seed)
        self.stock = {item: chance.randrange(100) for item in ITEMS}
        self.asked = chance.choice(ITEMS)
        self.answer: int | None = None
        return Question(question=f"Count the {self.asked} in stock, then submit that number.")

    def count(self, item: str) -> int:
        """Gives the number of an item in stock."""
        return self.stock.get(item, 0)

    def submit(self, number: int) -> str:
        """Gives the final answer."""
        self.answer = number
        return "Submitted."

    async def step_async(self, action: Action, **options: object) -> Observation:
        observation = await super().step_async(action, **options)
        if self.answer is not None:
            observation.done = True
            observation.reward = float(self.answer == self.stock[self.asked])
        return observation

    def _step_impl(self, action: Action, **_: object) -> Observation:
        raise ValueError("every action here is a tool call")

    @property
    def state(self) -> State:
        return State()


if __name__ == "__main__":
    app = create_app(Stockroom, CallToolAction, CallToolObservation, max_concurrent_envs=32)
    uvicorn.run(app, port=int(sys.argv[1]) if sys.argv[1:] else 8000)
