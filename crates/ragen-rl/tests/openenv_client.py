"""Plays held-out levels with OpenEnv's own client: `openenv_client.py URL PLANS`, as JSON."""

import json
import sys

from openenv.core import GenericEnvClient


def main(url: str, plans: list[list[str]]) -> None:
    episodes = []
    with GenericEnvClient(base_url=url).sync() as env:
        for seed, plan in enumerate(plans):
            results = [env.reset(seed=seed, split="validation")]
            results += [env.step({"action": action}) for action in plan]
            seen = [[result.observation["text"], result.reward, result.done] for result in results]
            success, steps = results[-1].observation["success"], env.state()["step_count"]
            episodes.append({"seen": seen, "success": success, "steps": steps})
    print(json.dumps(episodes))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
