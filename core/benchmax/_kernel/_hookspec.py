"""The eight hooks. Each docstring is the contract: when it runs, how results combine, what a failure does.

An implementation names only the arguments that it needs. It may be `async def`; a plain `def` runs off the
event loop. The environment comes first, then the plugins in the order given, unless a docstring says otherwise.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from ._env import Env
    from ._records import Event, Example, Outcome, Row
    from ._rollout import Rollout

hookspec = pluggy.HookspecMarker("benchmax")
hookimpl = pluggy.HookimplMarker("benchmax")


@hookspec
def preprocess(env: Env, row: Row, example: Example) -> Any:
    """Turn a data row into an example, as the data is read. It must be a plain `def`.

    `example` is the result so far, at first what the standard columns give. Return an `Example`, a row with
    standard columns, or None to keep `example`. `SkipExample` drops the row. Any other error stops the
    reading and names the row.
    """


@hookspec
def tools(env: Env) -> Any:
    """Return typed functions or `Tool`s. It runs once, when the environment opens, after `lifespan` has begun.

    The results are joined. A repeated name, or any error, keeps the environment from opening.
    """


@hookspec
def provision(env: Env, rollout: Rollout) -> Any:
    """Yield once, around one rollout. `rollout.resource(Type)` fetches what was yielded.

    They nest: the plugins in `Env.plugins` outermost, then the environment, then the caller's plugins. The
    code after `yield` always runs, in the task that ran the code before it. An error before `yield` leaves the
    rollout unscored; one after it is logged. Before `yield` it may call `rollout.set_prompt` and `add_tools`.
    """


@hookspec
def reward(env: Env, rollout: Rollout) -> Any:
    """Return named numbers, when the rollout ends and while its resources are live.

    The mappings are merged. A repeated name, a value that is not finite, or any error leaves it unscored.
    What `rollout.add_reward` paid along the way is then added, name by name.
    """


@hookspec
def track(env: Env, event: Event) -> Any:
    """Observe an event, in order, on a thread that belongs to this implementation.

    It cannot delay or fail a rollout: events past a bounded queue are dropped, and errors are counted.
    The queue is drained before `lifespan` ends. A run queues no kinds that the plugin has in `ignored_in_runs`.
    """


@hookspec
def lifespan(env: Env) -> Any:
    """Yield once, around the open environment. `env.resource(Type)` fetches what was yielded.

    They nest as `provision` does. An error before `yield` keeps the environment from opening.
    """


@hookspec
def respond(env: Env, rollout: Rollout) -> Any:
    """Answer a model that ended its turn with no tool call, with text or messages.

    The first reply continues the talk, and none ends it. An error leaves the rollout unscored.
    """


@hookspec
def group_reward(env: Env, outcomes: list[Outcome]) -> Any:
    """Return one mapping of named numbers for each scored outcome, after the group's resources are released.

    They are merged into each outcome's rewards. Any error leaves the whole group unscored.
    """


HOOKS = ("preprocess", "tools", "provision", "reward", "track", "lifespan", "respond", "group_reward")
