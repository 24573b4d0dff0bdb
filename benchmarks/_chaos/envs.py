"""The environments that only `stress` plays."""

import ctypes
import os
import resource
import time

import benchmax

CRASHES = {9: "exit", 30: "segfault", 50: "freeze"}
TALK = ["one", "", "<think>Hm.</think>", "two"]


class Fragile(benchmax.Env):
    """Its tool is on a busy MCP server. With STRESS_FAULTS set, its reward blocks, kills or freezes the runner."""

    timeout_seconds = 2

    def __init__(self):
        server = {"url": "${STRESS_ORIGIN}/mcp"}
        self.plugins = [("mcp", {"config": {"mcpServers": {"busy": server}}})]
        self._has_blocked = set()

    def rows(self, split):
        for n in range(100_000):
            fate = CRASHES.get(n) or ("block" if n % 20 == 3 else "plain")
            yield {"id": f"{fate}-{n}", "prompt": f"Ping the server, and then say {n}.", "answer": str(n)}

    async def reference(self, rollout):
        await rollout.call(self.tool_definitions[0]["function"]["name"], {"times": 1, "note": None})
        return f"<answer>{rollout.example.ground_truth}</answer>"

    async def reward(self, rollout):
        example = rollout.example
        fate = example.source_id.partition("-")[0] if os.environ.get("STRESS_FAULTS") else "plain"
        if fate == "block" and example.id not in self._has_blocked:
            self._has_blocked.add(example.id)
            time.sleep(self.timeout_seconds + 0.5)
        elif fate == "exit":
            os._exit(0)
        elif fate == "segfault":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        elif fate == "freeze":
            ctypes.PyDLL(None).sleep(
                3600
            )  # It holds the interpreter as a regular expression does, for no CPU.
        answered = [call.text[:4] for call in rollout.calls] == ["pong"]
        return {"correct": float(answered and rollout.answer == example.ground_truth)}


class Listener(benchmax.Env):
    """It pays only if `respond` heard each turn's own text, which in two of the turns is nothing."""

    def rows(self, split):
        return ({"prompt": f"Talk {n}."} for n in range(100_000))

    def respond(self, rollout):
        heard = rollout.state.setdefault("heard", [])
        heard.append(rollout.reply)
        return "Go on." if len(heard) < len(TALK) else None

    def reward(self, rollout):
        return {"correct": float(rollout.state.get("heard") == ["one", "", "", "two"])}

    async def reference(self, rollout):
        for text in TALK:
            await rollout.step(text)


class Judged(benchmax.Env):
    """Its reward and its group reward queue for one judge, far longer than their time limit."""

    reward_timeout_seconds = 1
    reward_weights = {"waited": 0}

    def __init__(self, judge_url: str):
        from benchmax_judge import Judge, Rubric  # The other trials need not wait for this import.

        self._judge = Judge("slow", base_url=judge_url, max_concurrency=1)
        self._rubric = Rubric("same", "The response is the reference.")

    def rows(self, split):
        return ({"prompt": f"Say word{n}.", "answer": f"word{n}"} for n in range(100_000))

    async def lifespan(self):
        yield
        await self._judge.aclose()

    async def _judged(self, task, played):
        case = {"task": task, "response": played.answer, "reference": played.example.ground_truth}
        return (await self._judge.score(self._rubric, **case)).reward

    async def reward(self, rollout):
        began = time.monotonic()
        return {"correct": await self._judged(rollout.id, rollout), "waited": time.monotonic() - began}

    async def group_reward(self, outcomes):
        return [{"again": await self._judged(f"Again, {o.rollout_id}", o)} for o in outcomes]

    async def reference(self, rollout):
        return f"<answer>{rollout.example.ground_truth}</answer>"


class Echoes(benchmax.Game):
    """Each role twice repeats what it is told. They earn different sums, so a mix-up of roles shows."""

    roles = ("first", "second")

    def rows(self, split):
        return ({"prompt": f"Game {n}."} for n in range(100_000))

    def turn(self, rollout):
        moves = rollout.state.setdefault("moves", [])
        if rollout.role:
            moves.append(rollout.reply)
        return (self.roles[len(moves) % 2], f"Say {len(moves)}.") if len(moves) < 4 else None

    def reward(self, rollout):
        moves = rollout.state["moves"]
        return {"first": float(moves[::2] == ["0", "2"]), "second": 2.0 * (moves[1::2] == ["1", "3"])}

    async def reference(self, rollout):
        for move in range(4):
            await rollout.step(str(move))


def share_of_letters(text):
    return sum(map(str.isalpha, text)) / 8


class Letters(benchmax.Env):
    """Even a tiny random model earns unequal rewards here, so every step changes its weights."""

    def rows(self, split):
        return [{"prompt": f"Say {n}", "answer": "aaa"} for n in range(60)]

    async def reward(self, rollout):
        return share_of_letters(rollout.reply)

    async def reference(self, rollout):
        return "aaa"
