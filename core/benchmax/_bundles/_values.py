"""An environment's spec as JSON, and back. A value that JSON lacks is an object with one key that starts with `$`.

Only what has no other form is pickled, since a pickle ties the bundle to one version of Python.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import io
import math
import os
import pickle
import sys
from collections.abc import Iterable
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

from .._kernel._delegation import Delegator, leaf_parts
from .._kernel._env import Env
from .._kernel._errors import BundleError, BundlingError
from .._kernel._spec import READING, Spec
from .._loading._discovery import load_entry, providers
from .._loading._importer import import_file, import_from, split_file_name
from .._loading._make import assigned_settings, build, find_class, rebuild
from .._loading._options import constructor_parameters
from .._models._auth import EnvAuth, InjectedAuth, StaticBearerAuth
from .._plumbing._secrets import is_secret
from ._project import Project

_AUTHS: dict[str, type] = {"$env_auth": EnvAuth, "$injected_auth": InjectedAuth}


def _refuse_secret(where: str) -> BundlingError:
    return BundlingError(
        f"{where} holds a secret, and a bundle must not. Pass benchmax.EnvAuth(VARIABLE) or InjectedAuth(NAME), or "
        "leave it out and give it when the bundle is loaded."
    )


def _importable(value: Any) -> ModuleType | None:
    """Return the module in which a class, function or module can be found again by name."""
    module = value if inspect.ismodule(value) else sys.modules.get(getattr(value, "__module__", None) or "")
    if module is None:
        return None
    if module.__name__ == "__main__":
        # Importing a script that has no guard would run all of it again. A notebook has no file at all.
        path = Path(getattr(module, "__file__", None) or "")
        if path.suffix != ".py" or not path.is_file() or b"__main__" not in path.read_bytes():
            return None
    with contextlib.suppress(AttributeError):
        if module is value or functools.reduce(getattr, value.__qualname__.split("."), module) is value:
            return module
    return None


class Encoder:
    def __init__(self, project: Project, named: Iterable[Path], *, include_data: bool) -> None:
        self._project, self._include_data = project, include_data
        self._named = {path.expanduser().resolve() for path in named}
        self.pickles = 0

    def env(self, env: Env) -> dict[str, Any]:
        spec = env.spec
        cls = find_class(spec.name)
        options, plugins = dict(spec.options), list(spec.plugins)
        if isinstance(env, Delegator) and hasattr(env, "bundled_options"):
            options, plugins = env.bundled_options(), []
        else:
            options |= assigned_settings(env, rebuild(spec, env.name))
        encoded = {"name": env.name, "class": self.value(cls, "The class")}
        for owner in (env, env._benchmax.authored):
            self._project.dependencies.declare(getattr(owner, "pip_dependencies", ()))
        for name in (name for part in leaf_parts(env) for name in part.active_plugins):
            for distribution in providers("plugins", name):
                self._project.dependencies.add_distribution(distribution)
        kinds = {
            name: str(parameter.annotation) for name, parameter in constructor_parameters(cls)[0].items()
        }
        for name, plugin in env.active_plugins.items():
            kinds |= {
                f"{name}.{key}": str(p.annotation)
                for key, p in constructor_parameters(type(plugin))[0].items()
            }
        return (
            encoded
            | spec.reading
            | {
                "options": {
                    key: self.value(options[key], key, path="Path" in kinds.get(key, ""))
                    for key in sorted(options)
                },
                "plugins": [self._plugin(item) for item in plugins],
                "data": self._data(spec.data) if self._include_data else None,
            }
        )

    def _plugin(self, item: Any) -> Any:
        if isinstance(item, tuple | list):
            return [self._plugin(item[0]), self.value(dict(item[1]), "A plugin's options")]
        if isinstance(item, str) and (located := split_file_name(item)):
            return self._code_file(*located)
        if isinstance(item, str):
            load_entry("plugins", item)
        return self.value(item, "A plugin")

    def _code_file(self, path: Path, attribute: str) -> dict[str, Any]:
        """Carry `file.py[:attribute]` with the modules that it imports."""
        place = self._project.add_module(import_file(path))
        member = place.get("file") or self._project.add_path(path)
        return {"$file": {"name": member, "as": "text", "suffix": f":{attribute}" if attribute else ""}}

    def _imported_source(self, value: str) -> dict[str, Any] | None:
        """An option may name a file among `source_paths()` that the environment has imported."""
        if not (located := split_file_name(value)) or (path := located[0].resolve()) not in self._named:
            return None
        imported = any(
            getattr(module, "__file__", None) == str(path) for module in list(sys.modules.values())
        )
        return self._code_file(*located) if imported else None

    def _data(self, data: Any) -> Any:
        if isinstance(data, str | os.PathLike):
            path = Path(data).expanduser()
            return (
                {"$file": {"name": self._project.add_path(path), "as": "text"}}
                if path.exists()
                else os.fspath(data)
            )
        if data is None:
            return None
        # Rows are the user's data, not settings: a column may well be named "password".
        return [self.value(row, "The data", secrets=False) for row in data]

    def _travels(self, value: str | PurePath, path: bool) -> bool:
        """A path travels when it is named, relative, or inside the project. Any other is the same everywhere."""
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            if str(value) and (local := Path(value).expanduser()).exists():
                inside = not local.is_absolute() or self._project.under_a_root(local.resolve())
                return local.resolve() in self._named or bool(path and inside and not _holds_cwd(local))
        return False

    def value(self, value: Any, where: str, *, path: bool = False, secrets: bool = True) -> Any:
        kind = type(value)
        if kind is StaticBearerAuth or (secrets and kind is str and is_secret(where, value)):
            raise _refuse_secret(f"The argument {where!r}")
        if kind is str and secrets and (code := self._imported_source(value)):
            return code
        if kind is str or isinstance(value, PurePath):
            if secrets and self._travels(value, path or kind is not str):
                return {
                    "$file": {
                        "name": self._project.add_path(Path(value)),
                        "as": "text" if kind is str else "path",
                    }
                }
            return value if kind is str else {"$path": value.as_posix()}
        if value is None or kind in (bool, int) or (kind is float and math.isfinite(value)):
            return value
        if kind in (list, tuple):
            items = [self.value(item, where, path=path, secrets=secrets) for item in value]
            return items if kind is list else {"$tuple": items}
        if kind is dict and all(type(key) is str for key in value):
            pairs = {key: self.value(item, f"{where}.{key}", secrets=secrets) for key, item in value.items()}
            return {"$dict": pairs} if len(pairs) == 1 and next(iter(pairs)).startswith("$") else pairs
        return self._special(value) or self._pickle(value, where)

    def _special(self, value: Any) -> dict[str, Any] | None:
        if isinstance(value, Env):
            return {"$env": self.env(value)}
        if type(value) is EnvAuth or type(value) is InjectedAuth:
            return (
                {"$env_auth": value.variable}
                if isinstance(value, EnvAuth)
                else {"$injected_auth": value.name}
            )
        named = inspect.isclass(value) or inspect.isfunction(value) or inspect.ismodule(value)
        if named and (module := _importable(value)):
            return {
                "$import": self._project.add_module(module)
                | {"name": "" if module is value else value.__qualname__}
            }
        return None

    def _pickle(self, value: Any, where: str) -> dict[str, str]:
        import cloudpickle

        encoder = self

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, item: Any) -> Any:
                fields = item.items() if type(item) is dict else ()
                if (
                    isinstance(item, StaticBearerAuth)
                    or is_secret("", item)
                    or any(is_secret(str(k), v) for k, v in fields)
                ):
                    raise _refuse_secret(f"The argument {where!r}" if where.islower() else where)
                if isinstance(item, PurePath):  # Its pickle names a module that moved in Python 3.13.
                    return {"$path": item.as_posix()}
                home = item.__name__ if inspect.ismodule(item) else getattr(item, "__module__", None)
                if not isinstance(home, str) or home.partition(".")[0] in (
                    "cloudpickle",
                    *sys.stdlib_module_names,
                ):
                    return None
                return encoder._special(item)

        stream = io.BytesIO()
        try:
            Pickler(stream, protocol=5).dump(value)
        except BundleError:
            raise
        except Exception as error:
            raise BundlingError(f"{where!r} is not JSON and cannot be pickled: {error}") from error
        name = f"pickles/{self.pickles}"
        self.pickles += 1
        self._project.members[name] = stream.getvalue()
        return {"$pickle": name}


def _holds_cwd(path: Path) -> bool:
    return Path.cwd().resolve().is_relative_to(path.resolve())


class Decoder:
    """Rebuilds values from a bundle that has been unpacked into `folder`. This runs the bundle's code."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _member(self, name: str) -> Path:
        path = self._folder / name
        if not path.resolve().is_relative_to(self._folder.resolve()):
            raise BundleError(f"The bundle refers to {name!r}, which is outside it.")
        return path

    def spec(self, encoded: dict[str, Any]) -> Spec:
        options = {key: self.value(value) for key, value in encoded["options"].items()}
        fields = {key: self.value(encoded[key]) for key in ("plugins", "data")}
        fields |= {key: encoded[key] for key in READING if key in encoded}
        return Spec(name=self.value(encoded["class"]), options=options, **fields)

    def value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if not isinstance(value, dict):
            return value
        body: Any
        tag, body = next(iter(value.items())) if len(value) == 1 else ("", value)
        if not tag.startswith("$") or tag == "$dict":
            return {key: self.value(item) for key, item in (body if tag == "$dict" else value).items()}
        if tag in _AUTHS:
            return _AUTHS[tag](body)
        match tag:
            case "$tuple":
                return tuple(self.value(body))
            case "$path":
                return Path(body)
            case "$file":
                path = self._member(body["name"])
                return path if body["as"] == "path" else f"{path}{body.get('suffix', '')}"
            case "$env":
                return build_named(self.spec(body), body["name"])
            case "$import":
                return functools.reduce(getattr, filter(None, body["name"].split(".")), self._module(body))
            case "$pickle":
                return self._unpickle(self._member(body))
        raise BundleError(f"The bundle holds a value of the unknown kind {tag!r}.")

    def _module(self, place: dict[str, str]) -> ModuleType:
        if "file" in place:
            return import_file(self._member(place["file"]))
        if "folder" in place:
            return import_from(self._member(place["folder"]), place["module"])
        return importlib.import_module(place["module"])

    def _unpickle(self, path: Path) -> Any:
        decode = self.value

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, pid: Any) -> Any:
                return decode(pid)

        return Unpickler(io.BytesIO(path.read_bytes())).load()


def build_named(spec: Spec, name: str) -> Env:
    env = build(find_class(spec.name), spec, name)
    object.__setattr__(env, "name", name)
    return env
