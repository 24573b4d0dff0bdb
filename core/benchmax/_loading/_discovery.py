"""Finding environments, plugins, commands, policies and runners by name."""

from __future__ import annotations

from typing import Any

import attrs

from .._kernel._errors import DefinitionError, UsageError, suggest

NOUNS = {
    "envs": "environment",
    "plugins": "plugin",
    "commands": "command",
    "policies": "policy",
    "runners": "runner",
    "samplers": "sampler",
    "agents": "agent",
}


@attrs.frozen(kw_only=True)
class Entry:
    name: str
    target: str
    distribution: str
    version: str
    summary: str


def _points(group: str) -> list[Any]:
    import importlib_metadata

    points, seen = [], set()
    # One at a time, so that a package with damaged metadata hides only itself.
    for distribution in importlib_metadata.distributions():
        try:
            if found := distribution.entry_points.select(group=f"benchmax.{group}"):
                if (name := distribution.name.lower().replace("_", "-")) not in seen:
                    points += found
                seen.add(name)
        except Exception:
            continue
    return points


def entries(group: str) -> list[Entry]:
    """List what is installed, from metadata alone."""
    found = [
        Entry(
            name=point.name,
            target=point.value,
            distribution=point.dist.name,
            version=point.dist.version,
            summary=point.dist.metadata.get("Summary") or "",
        )
        for point in _points(group)
    ]
    return sorted(found, key=lambda entry: (entry.name, entry.distribution))


def load_entry(group: str, name: str) -> Any:
    """Import the one object with this name."""
    noun, points = NOUNS.get(group, group), _points(group)
    claims = [point for point in points if point.name == name]
    if not claims:
        raise UsageError(f"No {noun} named {name!r}. {suggest(name, {point.name for point in points})}")
    if len(claims) > 1:
        owners = " and ".join(sorted(point.dist.name for point in claims))
        raise UsageError(f"Both {owners} offer the {noun} {name!r}. Uninstall one of them.")
    try:
        return claims[0].load()
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise DefinitionError(
            f"The {noun} {name!r} of {claims[0].dist.name} failed to import: {error!r}"
        ) from error


def providers(group: str, name: str) -> list[Any]:
    """Return the distributions that offer a name."""
    return [point.dist for point in _points(group) if point.name == name]
