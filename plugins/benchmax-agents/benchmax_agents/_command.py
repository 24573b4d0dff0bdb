"""`--agent-command CMD`."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmax import EnvAuth, StaticBearerAuth, UsageError

from ._task import NO_TELEMETRY, Ending, require_text, task_text
from ._wire import Json

_KEEPER = str(Path(__file__).with_name("_keeper.py"))
_MAX_REPLY_BYTES = 2**20
_MAX_ERROR_BYTES = 2000
# Each of these would take a client past the gateway, or give it a second key.
_OTHER_KEYS = ("ANTHROPIC_AUTH_TOKEN", "OPENAI_ADMIN_KEY")


class Command:
    def __init__(self, command: str) -> None:
        if not command.strip():
            raise UsageError("--agent-command is empty.")
        if os.name != "posix":
            raise UsageError("--agent-command needs Linux or macOS. Use --agent file.py:function.")
        self.name = command

    async def run(self, messages: Sequence[Json], variables: Mapping[str, str], policy: object) -> Ending:
        require_text(messages)
        task, environment = task_text(messages), _environment(variables, policy)
        # The keeper ends the command when this pipe closes, which it also does if this process is killed.
        watched, lifeline = os.pipe()
        # The start is shielded too. Cancelled there, asyncio would kill the keeper and wait on the command's pipes.
        talking = asyncio.ensure_future(_talk(self.name, task, environment, watched))
        try:
            return await asyncio.shield(talking)
        finally:
            with contextlib.suppress(OSError):  # A fork of this process may hold the pipe open.
                os.write(lifeline, b"x")
            os.close(lifeline)
            await asyncio.wait([talking], timeout=10)
            talking.cancel()


async def _talk(command: str, task: str, environment: dict[str, str], watched: int) -> Ending:
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-S", _KEEPER, str(watched), command),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=environment,
            pass_fds=[watched],
            start_new_session=True,
        )
    finally:
        os.close(watched)
    assert process.stdin and process.stdout and process.stderr
    process.stdin.write(task.encode(errors="replace"))
    process.stdin.close()
    reply, errors, status = await asyncio.gather(
        _end_of(process.stdout, _MAX_REPLY_BYTES), _end_of(process.stderr, _MAX_ERROR_BYTES), process.wait()
    )
    return Ending(reply=reply, failure=f"Its exit status was {status}.\n{errors}".strip() if status else None)


async def _end_of(stream: asyncio.StreamReader, most: int) -> str:
    kept = b""
    while chunk := await stream.read(2**16):
        kept = (kept + chunk)[-most:]
    return kept.decode(errors="replace").strip()


def _environment(variables: Mapping[str, str], policy: object) -> dict[str, str]:
    """Return this process's variables, less any that holds the policy's key, and with the rollout's own."""
    real_key = _key_of(policy)
    inherited = {n: v for n, v in os.environ.items() if n not in _OTHER_KEYS and v.strip() != real_key}
    # Older clients, LangChain and LiteLLM read these first.
    aliases = {"OPENAI_API_BASE": variables["OPENAI_BASE_URL"]}
    aliases |= dict.fromkeys(["ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"], variables["ANTHROPIC_BASE_URL"])
    direct = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    proxies = {} if direct.startswith("*,") else {"no_proxy": direct, "NO_PROXY": direct}
    return NO_TELEMETRY | inherited | aliases | proxies | dict(variables)


def _key_of(policy: object) -> str | None:
    while hasattr(policy, "policy"):  # A wrapper, such as TextTools.
        policy = policy.policy
    auth = getattr(policy, "auth", None)
    if isinstance(auth, EnvAuth):
        return os.environ.get(auth.variable, "").strip() or None
    return auth.token if isinstance(auth, StaticBearerAuth) else None
