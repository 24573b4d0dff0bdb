"""Building an environment's plugins from names, options and objects."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from .._kernel._errors import UsageError, suggest
from ._discovery import NOUNS, load_entry
from ._importer import import_file, split_file_name
from ._options import check_options, constructing


def load_plugins(
    needed: Sequence[Any], added: Sequence[Any], options: Mapping[str, Any]
) -> tuple[dict[str, object], dict[str, object]]:
    """Return the environment's own plugins and the caller's, by name. `options` may hold `PLUGIN.KEY` entries.

    A name in both lists is one plugin, with the caller's options on top.
    """
    wanted: dict[str, tuple[Any, dict[str, Any]]] = {}
    own = [note_wish(wanted, item) for item in listed(needed)]
    for item in listed(added):
        note_wish(wanted, item)
    for key, value in options.items():
        name, dot, option = key.rpartition(".")
        if dot:
            if name not in wanted:
                raise UsageError(
                    f"The option {key!r} is for the plugin {name!r}, which is not active. {suggest(name, wanted)}"
                )
            wanted[name][1][option] = value
    built = {name: _build("plugins", name, *wish) for name, wish in wanted.items()}
    return {name: built[name] for name in own}, {name: built[name] for name in built if name not in own}


def listed(items: Sequence[Any]) -> Sequence[Any]:
    return [items] if isinstance(items, str) else items


def note_wish(wanted: dict[str, tuple[Any, dict[str, Any]]], item: Any) -> str:
    """Add a plugin's source and options to `wanted`, and return the name that it goes by."""
    source, options = item if isinstance(item, tuple | list) else (item, {})
    if isinstance(source, str):
        located = split_file_name(source)
        name = (located[1] or located[0].stem) if located else source
    else:
        name = base = str(getattr(source, "__name__", type(source).__name__))
        while name in wanted and wanted[name][0] is not source:
            name = f"{base}-{len(wanted)}"
    wanted.setdefault(name, (source, {}))[1].update(options)
    return name


def load_named(group: str, name: str, options: Mapping[str, Any] = {}) -> Any:
    """Build an object as a plugin is built: from a name in `benchmax.GROUP` or `file.py:Class`, and its options."""
    return _build(group, name, name, dict(options))


def _build(group: str, name: str, source: Any, options: dict[str, Any]) -> object:
    if isinstance(source, str):
        if located := split_file_name(source):
            source = import_file(located[0])
            if located[1] and not hasattr(source, located[1]):
                raise UsageError(f"{located[0]} defines no {located[1]!r}.")
            source = getattr(source, located[1]) if located[1] else source
        else:
            source = load_entry(group, source)
    label = f"The {NOUNS.get(group, group)} {name}"
    if not inspect.isclass(source):
        if options:
            raise UsageError(f"{label} takes no options.")
        return source
    checked = check_options(label, source, options)
    with constructing(label):
        return source(**checked)
