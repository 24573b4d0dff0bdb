"""An environment whose prompt and tools come from `provision`, and which pays step by step."""

import os

import benchmax


class Walk(benchmax.Env):
    """Walk to a goal. Even games go right and odd ones left, and each has only the tool that it needs."""

    system_prompt = "You walk."

    def __init__(self, *, seeded: bool = True):
        """
        Args:
            seeded: Whether a game repeats.
        """
        self.seeded = seeded

    def rows(self, split):
        return [{"prompt": f"Game {split} {number}", "number": number} for number in range(4)]

    async def provision(self, rollout):
        number = rollout.example.info["number"]
        way, goal = ("right", "left")[number % 2], number + 2
        rollout.state["left"] = goal

        async def walk(steps: int) -> str:
            """Take steps."""
            rollout.state["left"] -= steps
            rollout.add_reward({"score": -0.125, "moves": 1})
            return "Arrived." if rollout.state["left"] == 0 else "Not there."

        rollout.set_prompt(f"Go {goal} steps {way}." + ("" if self.seeded else os.urandom(8).hex()))
        rollout.add_tools([benchmax.Tool(function=walk, name=way, aliases=["go"])])
        yield

    reward_weights = {"moves": 0}

    async def reward(self, rollout):
        return {"score": 2.0 * (rollout.state["left"] == 0)}

    async def reference(self, rollout):
        await rollout.call(rollout.tool_definitions[-1]["function"]["name"], {"steps": rollout.state["left"]})
        return "Done."


async def walker(request):
    """A model that knows only what it is shown, and takes one step at a time."""
    if request.messages[-1]["content"] == "Arrived.":
        return benchmax.Reply(message={"content": "Done."})
    [tool] = request.tools
    name = tool["function"]["name"]
    assert f"steps {name}." in request.messages[1]["content"]
    call = {"type": "function", "function": {"name": name, "arguments": '{"steps": 1}'}}
    return benchmax.Reply(message={"tool_calls": [call]})


WALK = f"{__file__}:Walk"
# What `walker` earns on the four examples.
EARNED = [2 - 0.125 * steps for steps in (2, 3, 4, 5)]
