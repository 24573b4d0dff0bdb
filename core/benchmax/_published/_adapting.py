"""What the adapters of 0.1.x and 0.2.x share."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._data._standard import standard_example
from .._kernel._env import Env
from .._kernel._errors import DefinitionError, FatalError, ToolError
from .._kernel._rollout import Rollout
from .._kernel._tools import BoundTool, Tool, UncheckedTool
from .._loading._local_code import local_files, locate
from .._plumbing._threads import as_async
from ..classic._adapter import _accepted
from ._finder import distributions_imported_by

# A class gives no reward at all for a worthless answer. The published trainer adds that up to 0, where we would
# leave the rollout unscored, and so let the model escape its zero.
NO_REWARD = {"reward": 0.0}


def adopt(env: Env, authored: Any) -> None:
    """Make `env` stand for the author's object. Its attributes are its own, so none is taken for a setting."""
    env._benchmax.authored, env.name = authored, type(authored).__name__
    reference = getattr(authored, "reference", None)
    if inspect.ismethod(reference) and list(inspect.signature(reference).parameters) == ["rollout"]:
        vars(env)["reference"] = reference


def folder_of(authored: object) -> Path:
    """Return the folder of the class's file, where the published tools keep its data."""
    file = getattr(sys.modules.get(type(authored).__module__), "__file__", None)
    return Path(file).parent if file else Path.cwd()


def gold_of(fields: Any) -> Any:
    """Return the gold among a reward's data, for `check` and the viewer. The reward itself gets all of it."""
    return standard_example(fields).ground_truth if isinstance(fields, dict) else None


def as_tool(
    run_tool: Callable[..., Any], name: str, description: str, schema: Any, shape: Callable[[Any], Any]
) -> Tool:
    """Return one of a class's tools. `shape` turns its result into what the model reads.

    The class sees every call, as under its own release, since a bad one may cost the model a move. The schema only
    decides whose fault it is when the class raises.
    """

    async def call(rollout: Rollout, /, **arguments: Any) -> Any:
        if refused := set(arguments) - set(_accepted(run_tool, arguments, 2)):
            raise ToolError(f"Invalid arguments for {name}: {min(refused)!r} is not permitted")
        try:
            return shape(await as_async(run_tool)(rollout.id, name, **arguments))
        except FatalError:
            raise
        except Exception:
            with contextlib.suppress(DefinitionError):  # An invalid schema blames nobody.
                BoundTool(Tool(**fields)).check(arguments)
            raise

    fields: dict[str, Any] = {"name": name, "description": description, "function": call}
    fields["input_schema"] = schema or {"type": "object", "properties": {}}
    return UncheckedTool(**fields)


def requirements_of(authored: object) -> Iterator[str]:
    """Yield what a bundle must install. Its own search sees only `benchmax` in the published import paths."""
    yield from getattr(authored, "PIP_DEPENDENCIES", None) or ()
    for module in (sys.modules.get(base.__module__) for base in type(authored).__mro__[:-1]):
        top = getattr(module, "__name__", "").partition(".")[0]
        if module and hasattr(module, "__file__") and top not in ("benchmax", *sys.stdlib_module_names):
            for file in local_files(*locate(module)).files.values():
                yield from distributions_imported_by(file)
