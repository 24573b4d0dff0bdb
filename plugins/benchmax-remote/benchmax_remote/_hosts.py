"""`Hosts`: an environment's rollouts, played on other machines."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import os
import secrets
import ssl
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any, Self

import benchmax
from benchmax import Env, Example, Outcome, Player, Policy, StartError, UsageError
from benchmax.utils import in_thread, on_home_loop

from ._link import HostLost, Link
from ._pool import Member, Pool
from ._provisioners import Manual, Provisioner, choose
from ._rollout import RemoteRollout
from ._tokens import issue_token, resolve_secret
from ._wire import PROTOCOL, Json, Refusal, survives

_SPLIT = "hosted_split"
_TOKEN_SECONDS = 3600


class _Unknown(Env):
    def reward(self) -> None:
        pass


class Hosts:
    """Spreads rollouts over hosts that `benchmax serve` started.

    Pass it to `benchmax.run` as `runner`, or open it and use it like an `Env`.

    Args:
        env: What the hosts run. It is not opened here; only its trackers are. With None, the examples come
            from the hosts, and their answers stay there.
        hosts: What `--hosts` takes (URLs, `local:4`, a YAML file), a list of URLs, or a `Provisioner`.
        secret: By default `BENCHMAX_SECRET`. Hosts that a provisioner starts get a random one instead.
        token: A trainer's token, for a client that is not trusted with the secret.
        ca_file: The certificates to trust for `https` hosts, in place of the system's.
        same_code: Refuse a host whose environment has other code or options than `env`.
        patience_seconds: A host that is silent for this long is lost.
        attempts: How often `run_group` plays a rollout whose host is lost, before leaving it unscored.
    """

    def __init__(
        self,
        env: Env | None,
        hosts: str | os.PathLike[str] | Sequence[str] | Provisioner,
        *,
        secret: str | None = None,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        same_code: bool = True,
        patience_seconds: float = 30,
        attempts: int = 3,
    ) -> None:
        self._provisioner, settings = choose(hosts)
        self._patience = settings.get("patience_seconds", patience_seconds)
        self._attempts = settings.get("attempts", attempts)
        if not (self._patience > 0 and self._attempts >= 1):
            raise UsageError("patience_seconds must be above 0, and attempts at least 1.")
        manual = isinstance(self._provisioner, Manual)
        if env is None and not manual:
            raise UsageError("A provisioner needs the environment that its hosts are to serve.")
        self.env = env
        self._check = env is not None and manual and settings.get("same_code", same_code)
        self._secret = (
            "" if token and manual else resolve_secret(secret if manual else secret or secrets.token_hex(32))
        )
        self._header, self._renew_at = f"Bearer {token}", float("inf") if token and manual else 0.0
        self._tls = _trusting(settings.get("ca_file", ca_file))
        self._remote, self._trackers = benchmax.split_trackers(env or _Unknown())
        self._about: Json = {}
        self._digest = ""
        self._replayed = 0
        self._open: set[RemoteRollout] = set()
        self._members: list[Member] = []
        self._pool: Pool | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._users = 0
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        if not self._users:
            self._loop = asyncio.get_running_loop()
            async with contextlib.AsyncExitStack() as stack:
                if self._check:
                    self._digest = await in_thread(lambda: self._remote.digest)
                await stack.enter_async_context(self._trackers)
                urls = await stack.enter_async_context(
                    self._provisioner.provision(self._remote, self._secret)
                )
                pool = Pool(
                    urls,
                    lambda url: Link(url, self._authorize, self._tls, self._patience),
                    self._admit,
                    self._patience,
                )
                stack.push_async_callback(pool.close)
                await pool.open()
                stack.push_async_callback(lambda: asyncio.gather(*(r.close() for r in list(self._open))))
                self._pool, self._members, self._stack = pool, pool.members, stack.pop_all()
        self._users += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            self._pool = None
            await self._stack.aclose()

    def _authorize(self) -> str:
        if time.time() >= self._renew_at:
            self._header = f"Bearer {issue_token(self._secret, seconds=_TOKEN_SECONDS)}"
            self._renew_at = time.time() + _TOKEN_SECONDS / 4
        return self._header

    def _admit(self, url: str, about: Json) -> None:
        if about["protocol"] != PROTOCOL:
            raise UsageError(
                f"{url} runs another version of benchmax-remote. Install the same on both sides."
            )
        # With no environment of our own, the first host to answer sets the standard.
        self._digest = self._digest or (about["digest"] if self.env is None else "")
        if self._digest and about["digest"] != self._digest:
            ours = self._remote.spec.to_json() if self.env else self._about["spec"]
            raise UsageError(
                f"{url} serves other code, options or plugins than expected, so its rewards could differ. "
                f"It has {json.dumps(about['spec'])}; expected {json.dumps(ours)}. Serve the same bundle "
                "everywhere, or set same_code to false."
            )
        self._about = self._about or about

    @property
    def _opened(self) -> Pool:
        if self._pool is None:
            raise UsageError("The hosts are not open. Use `async with hosts:`.")
        return self._pool

    @property
    def urls(self) -> list[str]:
        """The hosts that are up."""
        return [member.url for member in self._opened.members if member.up]

    @property
    def tool_definitions(self) -> list[Json]:
        return list(self._about["tools"]) if self._opened else []

    def emit(self, kind: str, rollout_id: str | None = None, /, **data: Any) -> None:
        """Hand an event to the trackers of `env`, which run in this process."""
        if self._pool is not None:
            self._trackers.emit(kind, rollout_id, **data)

    def reports(self) -> Json:
        """For `run.json`: each host's share and its own reports."""
        hosts = {m.url: {"rollouts": m.started, "lost": m.losses, **m.reports} for m in self._members}
        return self._trackers.reports() | {"hosts": hosts, "replayed_rollouts": self._replayed}

    async def examples(self, split: str | None = None) -> AsyncIterator[Example]:
        """The hosts' own examples, without `ground_truth` and `info`."""
        offset = 0
        while True:
            query = {"offset": offset, "limit": 200} | ({"split": split} if split else {})
            try:
                content = await self._anywhere("GET", "/v1/examples", params=query)
            except Refusal as error:
                raise UsageError(str(error)) from None
            if not content["examples"]:
                return
            for example in content["examples"]:
                yield Example.from_json(example | {"info": {_SPLIT: split}})
            offset += len(content["examples"])

    @on_home_loop
    async def _anywhere(
        self, method: str, path: str, body: Json | None = None, params: Json | None = None
    ) -> Json:
        for attempt in range(self._attempts, 0, -1):
            try:
                return await (await self._opened.any_link()).ask(method, path, body, params=params)
            except HostLost:
                if attempt == 1:
                    raise
        raise AssertionError

    @on_home_loop
    async def start(self, example: Example, *, rollout_id: str | None = None) -> RemoteRollout:
        """Wait for a free slot and provision a rollout there, or raise StartError."""
        pool, which, losses, again = self._opened, _which(example), 0, False
        while True:
            member, link = await pool.reserve(again=again)
            release = functools.partial(self._release, pool, member)
            rollout = RemoteRollout(link, example, rollout_id, self.emit, release)
            self._open.add(rollout)
            try:
                await rollout._open(which, self._about["tools"])
                member.started += 1
                return rollout
            except (Refusal, HostLost) as error:
                code, again = getattr(error, "code", "lost"), True
                losses += code == "lost"
                if code == "draining":
                    member.draining = True
                elif code == "full":  # Another client was faster. The next renewal says when there is room.
                    member.room = min(member.room, member.held - 1)
                elif code != "lost" or losses >= self._attempts + len(pool.members):
                    rollout.fail("host", error)
                    raise StartError(rollout._result()) from None
                rollout._let_go()
            except BaseException:
                await rollout.close()
                raise

    def _release(self, pool: Pool, member: Member, rollout: RemoteRollout) -> None:
        self._open.discard(rollout)
        pool.release(member)

    async def _play(self, example: Example, policy: Policy | Player, index: int) -> Outcome:
        """Play to the end, and from the beginning again if the host is lost on the way."""
        for attempt in range(self._attempts):
            self._replayed += attempt > 0
            outcome = await benchmax.play(self, example, policy, index=index)
            error = outcome.error or {}
            # `start` has already tried the other hosts, so a rollout that never began is not played again.
            if (error.get("stage"), error.get("type")) != ("host", "HostLost") or not outcome.prompt_length:
                break
        return outcome

    @on_home_loop
    async def run_group(self, example: Example, policy: Policy | Player, *, size: int = 1) -> list[Outcome]:
        """Play `size` siblings wherever there is room, and score them as a group. The model is called from here."""
        if size < 1:
            raise UsageError(f"A group has at least one rollout, not {size}.")
        try:
            async with asyncio.TaskGroup() as tasks:
                siblings = [tasks.create_task(self._play(example, policy, n)) for n in range(size)]
        except BaseExceptionGroup as group:
            raise group.exceptions[0] from None
        return await self.score_group([sibling.result() for sibling in siblings])

    async def score_group(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Add group rewards, which a host computes, and advantages."""
        if self._opened and self._about["group_reward"] and any(outcome.scored for outcome in outcomes):
            outcomes = await self._add_group_rewards(outcomes)
        return await self._trackers.score_group(outcomes)

    async def _add_group_rewards(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        examples = {id(outcome.example): outcome.example for outcome in outcomes}
        places = {key: place for place, key in enumerate(examples)}
        body = {
            "examples": [_which(example) for example in examples.values()],
            "outcomes": [
                o.replace(tokens=None).to_json() | {"example": places[id(o.example)]} for o in outcomes
            ],
        }
        try:
            changes = (await self._anywhere("POST", "/v1/groups", body))["outcomes"]
        except (HostLost, Refusal) as error:
            cause = {"stage": "group_reward", "type": type(error).__name__, "message": str(error)}
            changes = [{"rewards": None, "reward": None, "error": o.error or cause} for o in outcomes]
        for outcome, change in zip(outcomes, changes, strict=True):
            for line in change.get("logs", ())[len(outcome.logs) :]:
                self.emit("log", outcome.rollout_id, message=line)
        return [outcome.replace(**change) for outcome, change in zip(outcomes, changes, strict=True)]


def _which(example: Example) -> Json:
    """How a host is told which example is meant."""
    if _SPLIT in example.info:
        return {"example_id": example.id, "split": example.info[_SPLIT]}
    if not survives([example.ground_truth, example.info]):
        raise benchmax.DataError(
            f"Example {example.source_id or example.id} cannot be sent to a host: its ground_truth or info holds "
            "something that JSON would change, such as a tuple, a date or a key that is not text. Convert that "
            "in `preprocess`."
        )
    return {"example": example.to_json()}


def _trusting(ca_file: str | os.PathLike[str] | None) -> ssl.SSLContext | bool:
    try:
        return ca_file is None or ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise UsageError(f"Cannot read the certificates in {ca_file}: {error}") from None
