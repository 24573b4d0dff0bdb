"""Finding a peer project, and the user's code that was written for it."""

from __future__ import annotations

import difflib
import importlib.metadata
import importlib.util
import os
import re
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import attrs

import benchmax
from benchmax.utils import load_named

_QUIET = {
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PRIME_RUNS_MODE": "disabled",
}
_FILE = re.compile(r"(.+\.py)(?:[:@]([\w.-]+))?")


def require(extra: str, module: str) -> list[str]:
    """Say what to install if a peer is missing, and turn its telemetry off. Returns the extra's requirements."""
    if importlib.util.find_spec(module) is None:
        raise benchmax.UsageError(
            f"The environment {extra} needs the module {module!r}, which comes with the {extra!r} extra of "
            "benchmax-bridges. In a checkout: pip install . ./plugins/benchmax-sandbox "
            f"'./plugins/benchmax-bridges[{extra}]'"
        )
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    return requirements_of(module)


def requirements_of(module: str) -> list[str]:
    """Return what a bundle must install to have this module, as it is installed here."""
    names = importlib.metadata.packages_distributions().get(module.partition(".")[0], ())
    return [f"{name}>={importlib.metadata.version(name)}" for name in sorted(set(names))]


def did_you_mean(wanted: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if close := difflib.get_close_matches(wanted, names, n=3):
        return f"Did you mean {' or '.join(map(repr, close))}?"
    return f"There are {', '.join(names[:12]) or 'none'}{', and more' * (len(names) > 12)}."


@attrs.frozen
class CodeFile:
    """A user's file, and the name that they gave after it, if any."""

    path: Path
    module: ModuleType
    name: str | None


def code_file(env: benchmax.Env, option: str, value: str) -> CodeFile | None:
    """Import `file.py`, `file.py:name` or `file.py@name`. Any other value gives None."""
    if not (parts := _FILE.fullmatch(value)):
        return None
    path = Path(parts[1]).expanduser().resolve()
    # Runs, bundles and trainers find the file again from this form, whatever their working folder.
    env.spec.options[option] = f"{path}:{parts[2]}" if parts[2] else str(path)  # type: ignore[index]
    return CodeFile(path, load_named("plugins", str(path)), parts[2])


def the_one(file_or_module: object, wanted: str | None, found: dict[str, object], kind: str) -> object:
    """Return the object that the user named among those `found` in a module, or else the only one."""
    if wanted is None and len(found) == 1:
        return next(iter(found.values()))
    if wanted is None and found:
        raise benchmax.UsageError(
            f"{file_or_module} has {' and '.join(found)}. Name one, as in {file_or_module}:{min(found)}."
        )
    if wanted not in found:
        hint = f" named {wanted!r}. {did_you_mean(wanted, found)}" if wanted and found else "."
        raise benchmax.UsageError(f"{file_or_module} has no {kind}{hint}")
    return found[wanted]
