"""An OpenEnv server in which A walks to G: `python corridor_server.py [PORT]`."""

import sys

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_app


class Move(Action):  # type: ignore[misc]
    direction: str


class View(Observation):  # type: ignore[misc]
    picture: str
    arrived: bool
    distance: int


class Corridor(Environment):  # type: ignore[misc]
    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, corridor: str = "A..G", **_: object) -> View:
        self.length, self.at, self.goal = len(corridor), corridor.index("A"), corridor.index("G")
        return self.view()

    def step(self, action: Move, **_: object) -> View:
        stride = {"Left": -1, "Right": 1}.get(action.direction, 0)
        self.at = min(max(self.at + stride, 0), self.length - 1)
        return self.view()

    def view(self) -> View:
        marks, arrived = {self.goal: "G", self.at: "A"}, self.at == self.goal
        return View(
            picture="".join(marks.get(cell, ".") for cell in range(self.length)),
            arrived=arrived,
            distance=abs(self.goal - self.at),
            reward=float(arrived),
            done=arrived,
        )

    @property
    def state(self) -> State:
        return State()


if __name__ == "__main__":
    app = create_app(Corridor, Move, View, max_concurrent_envs=32)
    uvicorn.run(app, port=int(sys.argv[1]) if sys.argv[1:] else 8000)
