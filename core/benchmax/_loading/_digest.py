"""A hash of the code and options that decide an environment's rewards."""

from __future__ import annotations

import hashlib
import inspect
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from .. import _answers, _kernel, _plumbing
from .._data import _golds
from .._kernel._delegation import Delegator, leaf_parts
from .._kernel._env import Env
from ._importer import split_file_name
from ._local_code import files_under, locate, source_files

# What counts inside a folder of `source_paths()`, which may also hold data and runs.
_CODE = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".yaml", ".yml", ".toml")


def _owners(env: Env) -> Iterator[object]:
    """Yield the objects whose code decides rewards: the environment, its parts, and their plugins but trackers."""
    for part in {id(part): part for part in (env, *leaf_parts(env))}.values():
        yield part
        yield from filter(None, [part._benchmax.authored])
        hooks = [impls for hook, impls in part._hooks.items() if hook not in ("track", "lifespan")]
        scoring = {id(impl.plugin) for impls in hooks for impl in impls}
        yield from (plugin for plugin in part.active_plugins.values() if id(plugin) in scoring)


def _source_files(owner: object) -> Iterator[Path]:
    classes = [] if inspect.ismodule(owner) else type(owner).__mro__[:-1]
    modules = [owner] if inspect.ismodule(owner) else [sys.modules.get(cls.__module__) for cls in classes]
    for module in modules:
        origin = getattr(module, "__file__", None)
        if module is None or not origin or not Path(origin).is_file():
            continue
        top = module.__name__.partition(".")[0]
        if top == "benchmax":
            yield Path(origin)
        elif top not in sys.stdlib_module_names:
            yield from source_files(*locate(module))


def _hash_of(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).digest()


def source_paths(env: Env) -> list[Path]:
    """Gather every `source_paths()`."""
    listers = [getattr(owner, "source_paths", None) for owner in _owners(env)]
    return [Path(path).expanduser().resolve() for lister in listers if callable(lister) for path in lister()]


def _placeless(value: object, paths: list[Path]) -> object:
    """An option that names one of `paths` counts by what is there, which is the same on another machine."""
    if isinstance(value, dict):
        return {key: _placeless(item, paths) for key, item in value.items()}
    if isinstance(value, list):
        return [_placeless(item, paths) for item in value]
    if isinstance(value, str) and (located := split_file_name(value)) and located[1]:
        return f"<source>:{located[1]}" if located[0].resolve() in paths else value
    named = isinstance(value, str) and os.path.exists(os.path.expanduser(value))
    return "<source>" if named and Path(str(value)).expanduser().resolve() in paths else value


def env_digest(env: Env) -> str:
    """Trackers are left out, so one can be added to a resumed run."""
    owners = list(_owners(env))
    scoring = [
        name for name, plugin in env.active_plugins.items() if any(plugin is owner for owner in owners)
    ]
    spec = env.spec.to_json()
    options = {
        key: v for key, v in spec["options"].items() if "." not in key or key.rpartition(".")[0] in scoring
    }
    pairs = [item for item in spec["plugins"] if isinstance(item, list) and item[0] in scoring]
    paths = source_paths(env)
    described = [env.name, scoring, _placeless(options, paths), _placeless(pairs, paths)]
    digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
    for path in paths:
        for file in (f for f in files_under(path) if f.suffix in _CODE) if path.is_dir() else [path]:
            digest.update(_hash_of(file))
    # This code finds answers, matches them with golds and applies the limits, for every environment.
    files = {
        *(f for layer in (_plumbing, _kernel, _answers) for f in Path(layer.__path__[0]).glob("*.py")),
        Path(_golds.__file__),
        *(f for owner in owners for f in _source_files(owner)),
    }
    for source in sorted(set(map(_hash_of, files))):
        digest.update(source)
    for part in env.parts if isinstance(env, Delegator) else ():
        digest.update(env_digest(part).encode())
    return digest.hexdigest()
