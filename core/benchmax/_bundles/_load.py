"""Loading a bundle."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from .._data._cache import cache_dir
from .._data._mapping import checked_settings, merged_reading
from .._data._selection import with_selection
from .._kernel._env import Env
from .._kernel._errors import (
    BundleDependencyError,
    BundleError,
    DefinitionError,
    IncompatiblePythonError,
    UsageError,
)
from .._kernel._spec import Spec
from .._plumbing._files import replacing
from ._archive import Source, open_archive
from ._dependencies import require_installed
from ._values import Decoder, build_named

_OVERRIDE = "BENCHMAX_ALLOW_PYTHON_MISMATCH"


def unpack(bundle: Source) -> tuple[Path, dict[str, Any]]:
    """Check a bundle and put its files in the cache. Returns their folder and the manifest."""
    with open_archive(bundle) as archive:
        try:
            folder = cache_dir("bundles") / archive.manifest["digest"][:32]
            archive.extract(folder)
        except OSError as error:
            raise BundleError(
                f"Cannot unpack the bundle: {error}. BENCHMAX_CACHE chooses where it goes."
            ) from error
        return folder, archive.manifest


def require_python(manifest: dict[str, Any], version: str, *, allow_mismatch: bool) -> None:
    from packaging.specifiers import SpecifierSet

    fits = SpecifierSet(manifest["python"]).contains(version.rstrip("+"), prereleases=True)
    if not (fits or allow_mismatch or os.environ.get(_OVERRIDE)):
        raise IncompatiblePythonError(
            f"The bundle holds pickles that need Python {manifest['python']}, and this is {version}. Build it again "
            f"from a .py file with JSON arguments, or try it anyway with allow_python_mismatch or {_OVERRIDE}=1."
        )


def load_bundle(
    bundle: Source,
    *,
    data: Any = None,
    plugins: Sequence[Any] = (),
    options: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    prompt_template: str | None = None,
    encoding: str | None = None,
    digest: str | None = None,
    allow_python_mismatch: bool = False,
) -> Env:
    """Build the environment in a bundle, given as a path or as bytes. This runs its code, so load only what you trust.

    `data` replaces the bundle's, and `plugins` and `options` are added to its own. `columns`, `prompt_template` and
    `encoding` override the bundle's. With `digest`, any other bundle is refused. Nothing is installed: a missing
    dependency raises BundleDependencyError.
    """
    folder, manifest = unpack(bundle)
    label = f"The bundle {manifest['name']}"
    if digest is not None and digest != manifest["digest"]:
        raise BundleError(f"{label} has the digest {manifest['digest']}, not {digest}.")
    require_python(manifest, platform.python_version(), allow_mismatch=allow_python_mismatch)
    require_installed(manifest["pip_dependencies"], label)
    try:
        own = Decoder(folder).spec(manifest["env"])
    except Exception as error:
        cause = error.__cause__ if isinstance(error, DefinitionError) else error
        if isinstance(cause, ImportError):
            raise BundleDependencyError(f"{label} imports something that is missing here: {cause}") from error
        if isinstance(error, UsageError):
            raise
        raise BundleError(f"{label} failed to load: {error!r}") from error
    added = Spec(
        name=_path_of(bundle, folder),
        data=data,
        plugins=tuple(plugins),
        options=dict(options or {}),
        **checked_settings(columns, prompt_template, encoding),
    )
    merged = attrs.evolve(
        own,
        data=own.data if data is None else data,
        plugins=(*own.plugins, *added.plugins),
        options={**own.options, **added.options},
        **merged_reading(own.reading, added.reading, other_data=data is not None and own.data is not None),
    )
    merged = with_selection(merged, manifest["name"])
    # The run that the examples were selected from may have used the bundle's own data.
    if merged.selection and merged.data is None:
        merged = attrs.evolve(merged, data=own.data)
    env = build_named(merged, manifest["name"])
    env._benchmax.origin = added
    return env


def _path_of(bundle: Source, folder: Path) -> str:
    """A bundle that came as bytes gets a file, so that its environment can be pickled and rescored."""
    if not isinstance(bundle, bytes):
        return str(Path(bundle).expanduser().resolve())
    path = folder.with_suffix(".bmx")
    with replacing(path) as draft:
        draft.write_bytes(bundle)
    return str(path)
