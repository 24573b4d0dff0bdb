"""Building a bundle."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._kernel._delegation import Delegator
from .._kernel._env import Env
from .._kernel._errors import BenchmaxError, BundleError, BundlingError
from .._loading._digest import source_paths
from .._loading._make import make
from .._plumbing._json import dumps
from .._plumbing._loops import run_sync
from .._version import __version__
from ._archive import inspect_bundle, write_archive
from ._dependencies import Dependencies
from ._episodes import EPISODES, record
from ._installer import Installer
from ._project import Project
from ._values import Encoder


def dump_bundle(
    env: Env | str | type,
    out: str | os.PathLike[str],
    *,
    data: Any = None,
    plugins: Sequence[Any] = (),
    options: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    prompt_template: str | None = None,
    encoding: str | None = None,
    pip_dependencies: Sequence[str] = (),
    files: Sequence[str | os.PathLike[str]] = (),
    episodes: int = 3,
    vendor: bool = False,
    include_data: bool = True,
    infer_dependencies: bool = False,
) -> Path:
    """Write an environment to a `.bmx` file and return its path, or raise BundlingError.

    Args:
        env: An environment, or what `make` takes; then the arguments from `data` to `encoding` go to `make`.
        pip_dependencies: Requirements for what the code imports. A class may list them under the same name.
        files: Files and folders that the code does not name, and paths among the options that should travel.
        episodes: How many reference episodes to record for `validate_bundle`.
        vendor: Include wheels of all dependencies, for this platform and Python.
        include_data: Carry a local `data` file or folder.
        infer_dependencies: Declare each import from what is installed, instead of refusing it.
    """
    reading: dict[str, Any] = {"columns": columns, "prompt_template": prompt_template, "encoding": encoding}
    if not isinstance(env, Env):
        env = make(env, data=data, plugins=plugins, options=options, **reading)
    elif data is not None or plugins or options or any(reading.values()):
        raise BundlingError("An environment that is already built takes no data, plugins or options.")
    path = Path(out).expanduser()
    if path.suffix.lower() != ".bmx":
        raise BundlingError(f"A bundle's name ends in .bmx, unlike {path}.")
    dependencies = Dependencies(pip_dependencies, infer=infer_dependencies)
    if (origin := env._benchmax.origin) and isinstance(origin.name, str):
        dependencies.declare(inspect_bundle(origin.name)["pip_dependencies"])
    project, named = Project(dependencies), [*map(Path, files), *source_paths(env)]
    encoder = Encoder(project, named, include_data=include_data)
    try:
        encoded = encoder.env(env)
        for file in named:
            project.add_path(file)
        requirements = dependencies.resolve()
        if recorded := _record(env, episodes if include_data or env.spec.data is None else 0):
            project.members[EPISODES] = b"".join(dumps(episode) + b"\n" for episode in recorded)
        manifest = {
            "name": env.name,
            "env": encoded,
            "pip_dependencies": requirements,
            "python": "=={}.{}.*".format(*sys.version_info) if encoder.pickles else ">=3.11",
            "benchmax": __version__,
            "episodes": len(recorded),
        }
        with tempfile.TemporaryDirectory(prefix="benchmax-wheels-") as folder:
            if vendor:
                wheels = Installer(Path(folder)).collect_wheels(requirements)
                project.members.update((f"wheels/{wheel.name}", wheel) for wheel in wheels)
            write_archive(path, manifest, project.members)
    except OSError as error:
        raise BundlingError(f"Cannot build {path}: {error}") from error
    return path


def _record(env: Env, count: int) -> list[dict[str, Any]]:
    has_examples = env.spec.data is not None or type(env).rows is not Env.rows or isinstance(env, Delegator)
    try:
        return run_sync(record(env, count)) if count > 0 and has_examples else []
    except BundleError:
        raise
    except Exception as error:
        cause = error if isinstance(error, BenchmaxError) else repr(error)
        raise BundlingError(f"Cannot record reference episodes (--episodes 0 skips them): {cause}") from error
