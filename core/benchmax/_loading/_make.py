"""`make`: from a name to an environment."""

from __future__ import annotations

import inspect
import os
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from .._data._mapping import checked_settings
from .._data._selection import with_selection
from .._kernel._env import SETTINGS, Env
from .._kernel._errors import DefinitionError, UsageError, suggest
from .._kernel._spec import Spec
from .._kernel._validation import validate
from ._discovery import load_entry
from ._importer import import_file, split_file_name
from ._options import check_options, constructing, constructor_parameters, convert

# Handed in by `_wiring.py`, since bundles and the classic style are built on this module.
FILE_LOADERS: dict[str, Callable[..., Env]] = {}  # By suffix.
ADAPTERS: dict[type, Callable[[Any], Env]] = {}  # By base class, for environments that do not subclass Env.


def make(
    name: str | os.PathLike[str] | type,
    /,
    *,
    data: Any = None,
    plugins: Sequence[Any] = (),
    options: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    prompt_template: str | None = None,
    encoding: str | None = None,
) -> Env:
    """Build an environment, to be opened with `async with`.

    Args:
        name: An installed name, `file.py`, `file.py:Class`, a bundle, or a class.
        data: A path, a Hugging Face name or a sequence of rows, in place of the environment's own rows.
        plugins: Names, `(name, options)` pairs or objects, after those that the environment names.
        options: Constructor arguments, settings such as `max_turns`, and `PLUGIN.KEY` entries.
        columns: The data's column for `prompt`, `answer`, `id`, `choices` or `images`. Dots go into nested ones.
        prompt_template: Builds each prompt from columns, as in `"{Body} {Question}"`.
        encoding: The encoding of a text file that is not UTF-8 or UTF-16.
    """
    reading = checked_settings(columns, prompt_template, encoding)
    name = os.fspath(name) if isinstance(name, os.PathLike) else name
    if isinstance(name, str) and (load := FILE_LOADERS.get(os.path.splitext(name)[1].lower())):
        return load(name, data=data, plugins=plugins, options=options, **reading)
    data = list(data) if isinstance(data, Iterator) else data
    plugins = (plugins,) if isinstance(plugins, str) else tuple(plugins)
    installed = isinstance(name, str) and not split_file_name(name)
    spec = Spec(name=name, data=data, plugins=plugins, options=dict(options or {}), **reading)
    return build(find_class(name), spec, str(name) if installed else None)


def rebuild(spec: Spec, name: str, settings: Mapping[str, Any] = {}) -> Env:
    data = spec.selection or spec.data
    env = make(spec.name, data=data, plugins=spec.plugins, options=spec.options, **spec.reading)
    for key, value in {**settings, "name": name}.items():
        if getattr(env, key) != value:
            object.__setattr__(env, key, value)
    return env


def assigned_settings(env: Env, fresh: Env) -> dict[str, Any]:
    """Return the settings that were changed after construction, and so are in no spec."""
    return {key: getattr(env, key) for key in SETTINGS if getattr(env, key) != getattr(fresh, key)}


def adapter_for(cls: type) -> Callable[[Any], Env] | None:
    return next((adapter for base, adapter in ADAPTERS.items() if issubclass(cls, base)), None)


def build(cls: type, spec: Spec, default_name: str | None) -> Env:
    """Construct an environment that remembers its spec."""
    adapt = adapter_for(cls)
    declared = None if adapt else getattr(cls, "name", None)  # In a class with slots, this is a descriptor.
    name = (declared if isinstance(declared, str) else None) or default_name or cls.__name__
    label = f"The environment {name}"
    own = constructor_parameters(cls)[0]
    settings = {key: value for key, value in spec.options.items() if key in SETTINGS and key not in own}
    arguments = {key: value for key, value in spec.options.items() if key not in settings and "." not in key}
    arguments = check_options(label, cls, arguments, SETTINGS)
    settings = {key: convert(label, key, SETTINGS[key], value) for key, value in settings.items()}
    # So that `-o size=3` and `size=3` are one spec, and give one digest.
    numbers = {
        key: value for key, value in (arguments | settings).items() if type(value) in (bool, int, float)
    }
    spec = with_selection(attrs.evolve(spec, options={**spec.options, **numbers}), name)
    with constructing(label):
        env = adapt(cls(**arguments)) if adapt else Env.__new__(typing.cast(type[Env], cls))
        env._benchmax.spec = spec
        object.__setattr__(env, "name", name)
        if not adapt:
            type(env).__init__(env, **arguments)
    for key, value in settings.items():
        object.__setattr__(env, key, {**env.reward_weights, **value} if key == "reward_weights" else value)
    validate(env, Env)
    return env


def _is_environment(value: object) -> bool:
    bases = (Env, *ADAPTERS)
    return inspect.isclass(value) and issubclass(value, bases) and value not in bases


def find_class(name: str | type) -> type:
    found: Any = name
    if isinstance(name, str):
        located = split_file_name(name)
        found = _class_in_file(*located) if located else load_entry("envs", name)
    if not _is_environment(found):
        raise DefinitionError(f"{name!r} is not a subclass of benchmax.Env or benchmax.classic.BaseEnv.")
    return typing.cast(type, found)


def _class_in_file(path: Any, wanted: str) -> type:
    module = import_file(path)
    classes: dict[str, type] = {key: value for key, value in vars(module).items() if _is_environment(value)}
    if wanted:
        if wanted not in classes:
            raise UsageError(f"{path} has no environment {wanted!r}. {suggest(wanted, classes)}")
        return classes[wanted]
    defined = {cls for cls in classes.values() if cls.__module__ == module.__name__}
    leaves = [cls for cls in defined if not any(issubclass(other, cls) for other in defined - {cls})]
    if not leaves:
        raise UsageError(f"{path} defines no subclass of benchmax.Env.")
    if len(leaves) > 1:
        names = sorted(cls.__name__ for cls in leaves)
        raise UsageError(f"{path} defines {' and '.join(names)}. Name one, as in {path}:{names[0]}.")
    return leaves[0]
