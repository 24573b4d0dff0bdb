"""A bundle's `pip_dependencies`: declaring them, and checking them against what is installed."""

from __future__ import annotations

import functools
import json
import urllib.parse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._kernel._errors import BundleDependencyError, BundlingError

if TYPE_CHECKING:
    from packaging.requirements import Requirement

CORE = "benchmax-core"
Distribution = Any  # importlib_metadata's own type for it differs between releases.


def canonical(name: str) -> str:
    from packaging.utils import canonicalize_name

    return canonicalize_name(name)


def parse(requirement: str) -> Requirement:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return Requirement(requirement)
    except InvalidRequirement as error:
        raise BundleDependencyError(f"{requirement!r} is not a requirement such as 'numpy>=2'.") from error


def installed(name: str) -> Distribution | None:
    import importlib_metadata

    return next(iter(importlib_metadata.distributions(name=name)), None)


def source_folder(distribution: Distribution) -> Path | None:
    """Return the folder of an editable install."""
    origin: dict[str, Any] = json.loads(distribution.read_text("direct_url.json") or "{}")
    if not origin.get("dir_info", {}).get("editable"):
        return None
    from urllib.request import url2pathname

    return Path(url2pathname(urllib.parse.urlsplit(origin["url"]).path)).resolve()


def comes_from_an_index(distribution: Distribution) -> bool:
    return not distribution.read_text("direct_url.json")


@functools.cache
def _providers() -> dict[str, list[str]]:
    import importlib_metadata

    return dict(importlib_metadata.packages_distributions())


def distribution_of(top: str, root: Path | None = None) -> Distribution | None:
    """Return the distribution that provides an import name, from `root` if that is given."""
    import importlib_metadata

    named = [found for name in (top, *_providers().get(top, ())) if (found := installed(name))]
    if root is None:
        return next(iter(named), None)
    for distribution in (*named, *importlib_metadata.distributions()):
        folder = source_folder(distribution)
        if folder in (root, root.parent if root.name == "src" else root):
            return distribution
        if distribution in named and not folder and Path(str(distribution.locate_file(""))).resolve() == root:
            return distribution
    return None


def requirements_of(distribution: Distribution, extras: Iterable[str] = ()) -> Iterator[Requirement]:
    for requirement in map(parse, distribution.requires or ()):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": e}) for e in ("", *extras)):
            yield requirement


def closure(requirements: Iterable[Requirement]) -> Iterator[tuple[Requirement, Distribution | None]]:
    """Walk requirements through what is installed."""
    waiting, seen = list(requirements), set()
    while waiting:
        requirement = waiting.pop()
        if (
            key := (canonical(requirement.name), str(requirement.specifier), *sorted(requirement.extras))
        ) not in seen:
            seen.add(key)
            yield requirement, (distribution := installed(requirement.name))
            waiting += requirements_of(distribution, requirement.extras) if distribution else ()


def applicable(requirements: Iterable[str]) -> list[Requirement]:
    return [r for r in map(parse, requirements) if not r.marker or r.marker.evaluate({"extra": ""})]


def require_installed(requirements: Iterable[str], label: str) -> None:
    problems = []
    for requirement in applicable(requirements):
        if (distribution := installed(requirement.name)) is None:
            problems.append(f"{requirement} (not installed)")
        elif not requirement.specifier.contains(distribution.version, prereleases=True):
            problems.append(f"{requirement} ({distribution.version} is installed)")
    if problems:
        raise BundleDependencyError(
            f"{label} needs {', '.join(problems)}. Loading never installs anything; install it first."
        )


class Dependencies:
    """Collects what is declared and what is imported, and refuses an import that nothing declares."""

    def __init__(self, declared: Iterable[str], *, infer: bool) -> None:
        self._declared = {
            str(parse(text)) for text in ([declared] if isinstance(declared, str) else declared)
        }
        self._infer = infer
        self._imports: dict[str, str] = {}
        self._covered: set[str] = set()

    def declare(self, requirements: Iterable[str]) -> None:
        self._declared |= {str(parse(text)) for text in requirements}

    def add_distribution(self, distribution: Distribution) -> None:
        names = {canonical(parse(text).name) for text in self._declared}
        if canonical(distribution.name) not in (CORE, *names):
            self._declared.add(f"{canonical(distribution.name)}>={distribution.version.partition('+')[0]}")

    def add_requirements_of(self, distribution: Distribution) -> None:
        """A carried package brings its own declarations. Its extras stay optional."""
        everything = list(map(parse, distribution.requires or ()))
        required = [r for r in everything if "extra" not in str(r.marker) and canonical(r.name) != CORE]
        self._declared |= set(map(str, required))
        self._covered |= {canonical(requirement.name) for requirement, _ in closure(everything)}
        self._covered |= {canonical(distribution.name)}

    def need(self, top: str, importer: str, *, pin: bool = False) -> None:
        distribution = distribution_of(top)
        if distribution and (pin or self._infer or canonical(distribution.name).startswith("benchmax-")):
            if canonical(distribution.name) not in self._covered:
                self.add_distribution(distribution)
        else:
            self._imports.setdefault(top, importer)

    def resolve(self) -> list[str]:
        names = {canonical(parse(text).name) for text in self._declared} | self._covered
        for top, importer in sorted(self._imports.items()):
            providers = [canonical(name) for name in (*_providers().get(top, ()), top)]
            if not names & set(providers) and not (self._covered and not distribution_of(top)):
                raise BundlingError(
                    f"{importer} imports {top!r}, which is not declared. Add {providers[0]!r} to pip_dependencies "
                    "(--pip), or put the module beside the environment."
                )
        for text in self._declared:
            if parse(text).name == "benchmax":
                raise BundlingError(f"On an index, 'benchmax' is another project. {CORE} needs no declaring.")
            if "@" in urllib.parse.urlsplit(parse(text).url or "").netloc.removeprefix("git@"):
                raise BundlingError(f"The URL of the dependency {parse(text).name} holds a credential.")
        return sorted(self._declared)
