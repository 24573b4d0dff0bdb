"""What the adapters of 0.1.x and 0.2.x share."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._data._standard import standard_example
from .._kernel._env import Env
from .._loading._local_code import local_files, locate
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


def requirements_of(authored: object) -> Iterator[str]:
    """Yield what a bundle must install. Its own search sees only `benchmax` in the published import paths."""
    yield from getattr(authored, "PIP_DEPENDENCIES", None) or ()
    for module in (sys.modules.get(base.__module__) for base in type(authored).__mro__[:-1]):
        top = getattr(module, "__name__", "").partition(".")[0]
        if module and hasattr(module, "__file__") and top not in ("benchmax", *sys.stdlib_module_names):
            for file in local_files(*locate(module)).files.values():
                yield from distributions_imported_by(file)
