"""What every bridge does: finding its peer project, and the user's code that was written for that."""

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

_NO_TELEMETRY = {
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PRIME_RUNS_MODE": "disabled",
}
_FILE = re.compile(r"(.+\.py)(?:[:@]([\w.-]+))?")


@attrs.frozen
class CodeFile:
    """A user's file, and the name that they gave after it, if any."""

    path: Path
    module: ModuleType
    name: str | None


class Bridge(benchmax.Env):
    """An environment that keeps track of the packages and the file that a bundle of it must bring."""

    _imports: tuple[str, ...] = ()
    _file: CodeFile | None = None

    def _require(self, module: str) -> None:
        """Say what to install if the peer is missing, and turn its telemetry off."""
        if importlib.util.find_spec(module) is None:
            raise benchmax.UsageError(
                f"The environment {self.name} needs the module {module!r}, which comes with the {self.name!r} extra "
                "of benchmax-bridges. In a checkout: pip install . ./plugins/benchmax-sandbox "
                f"'./plugins/benchmax-bridges[{self.name}]'"
            )
        for name, value in _NO_TELEMETRY.items():
            os.environ.setdefault(name, value)
        self._imports += (module,)

    def _import_file(self, option: str, value: str) -> CodeFile | None:
        """Import `file.py`, `file.py:name` or `file.py@name`. Any other value gives None."""
        if parts := _FILE.fullmatch(value):
            path = Path(parts[1]).expanduser().resolve()
            # Runs, bundles and trainers find the file again from this form, whatever their working folder.
            self.spec.options[option] = f"{path}:{parts[2]}" if parts[2] else str(path)  # type: ignore[index]
            self._file = CodeFile(path, load_named("plugins", str(path)), parts[2])
        return self._file

    def source_paths(self) -> list[Path]:
        return [self._file.path] if self._file else []

    @property
    def pip_dependencies(self) -> list[str]:
        providers = importlib.metadata.packages_distributions()
        names = {name for module in self._imports for name in providers.get(module.partition(".")[0], ())}
        return [f"{name}>={importlib.metadata.version(name)}" for name in sorted(names)]


def did_you_mean(wanted: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if close := difflib.get_close_matches(wanted, names, n=3):
        return f"Did you mean {' or '.join(map(repr, close))}?"
    return f"There are {', '.join(names[:12]) or 'none'}{', and more' * (len(names) > 12)}."


def named_or_only(file_or_module: object, wanted: str | None, found: dict[str, object], kind: str) -> object:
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
