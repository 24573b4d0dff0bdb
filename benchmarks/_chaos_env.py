"""An environment for `stress` whose tool is on a busy MCP server, and whose reward blocks or kills the runner."""

import ctypes
import os
import resource
import time

import benchmax


class Fragile(benchmax.Env):
    timeout_seconds = 2

    def __init__(self):
        server = {"url": "${STRESS_MCP_URL}"}
        self.plugins = [("mcp", {"config": {"mcpServers": {"busy": server}}})]

    def rows(self, split):
        fates = {2: "exit", 5: "segfault"}
        for n in range(100_000):
            fate = fates.get(n) or ("block" if n % 20 == 3 else "plain")
            yield {"id": f"{fate}-{n}", "prompt": f"Ping the server, and then say {n}.", "answer": str(n)}

    async def reference(self, rollout):
        await rollout.call("ping")
        return f"<answer>{rollout.example.ground_truth}</answer>"

    async def reward(self, rollout):
        fate = rollout.example.source_id.partition("-")[0] if os.environ.get("STRESS_FAULTS") else "plain"
        if fate == "block":
            time.sleep(self.timeout_seconds + 0.5)
        elif fate == "exit":
            os._exit(0)
        elif fate == "segfault":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        answered = [call.text for call in rollout.calls] == ["pong"]
        return {"correct": float(answered and rollout.answer == rollout.example.ground_truth)}
