"""Installing a bundle's dependencies into a scratch virtual environment.

benchmax's own packages, and anything else that was not installed from an index, are taken from the running
installation. Their names are never looked up.
"""

from __future__ import annotations

import base64
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from .._kernel._errors import BundleDependencyError
from ._dependencies import (
    CORE,
    Distribution,
    applicable,
    canonical,
    closure,
    comes_from_an_index,
    source_folder,
)

_TIMEOUT_SECONDS = 1800
_INSTALLER_FILES = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json", "uv_build.json")


def clean_variables() -> dict[str, str]:
    return {
        key: value
        for key, value in os.environ.items()
        if key not in ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")
    }


class Installer:
    """Works inside `folder`, with uv where that is on the path, and otherwise with pip."""

    def __init__(self, folder: Path, python: str | None = None) -> None:
        self._folder, self._base = folder, python or sys.executable
        self._uv = shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent)
        self.python = folder / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    def run(self, *command: str | Path) -> str:
        try:
            done = subprocess.run(
                command,
                cwd=self._folder,
                env=clean_variables(),
                capture_output=True,
                text=True,
                timeout=_TIMEOUT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise BundleDependencyError(f"Cannot run {command[0]}: {error}") from error
        if done.returncode:
            raise BundleDependencyError(
                f"Installing the dependencies failed:\n{(done.stderr or done.stdout)[-2000:].strip()}"
            )
        return done.stdout

    def create(self) -> None:
        if self._uv:
            self.run(self._uv, "venv", "--no-project", "--python", self._base, "venv")
        else:
            self.run(self._base, "-m", "venv", "venv")

    def install(self, requirements: Sequence[str], vendored: Sequence[Path]) -> None:
        command: list[str | Path] = (
            [self._uv, "pip", "install", "--python", self.python]
            if self._uv
            else [self.python, "-m", "pip", "install"]
        )
        if vendored:
            self.run(*command, "--no-index", *vendored)
            return
        self.run(*command, *self._arguments(requirements))
        self._refuse_unlisted_prereleases(requirements)

    def collect_wheels(self, requirements: Sequence[str]) -> list[Path]:
        self._uv = None  # It cannot download wheels.
        self.create()
        self.run(self.python, "-m", "pip", "wheel", "--wheel-dir", "wheels", *self._arguments(requirements))
        return sorted((self._folder / "wheels").glob("*.whl"))

    def _arguments(self, requirements: Sequence[str]) -> list[str]:
        """Return the requirements, with a wheel of our own in place of each that no index should be asked for."""
        direct = applicable([CORE, *requirements])
        local: dict[str, tuple[Distribution, set[str]]] = {}
        for requirement, distribution in closure(direct):
            name = canonical(requirement.name)
            ours = name.partition("-")[0] == "benchmax"
            if ours and distribution is None and not requirement.url:
                raise BundleDependencyError(f"{name} is taken from the running installation, which lacks it.")
            if distribution and not requirement.url and (ours or not comes_from_an_index(distribution)):
                local.setdefault(name, (distribution, set()))[1].update(requirement.extras)
        wheels = [
            f"{name}{f'[{chr(44).join(sorted(extras))}]' if extras else ''} @ {self._wheel_of(distribution).as_uri()}"
            for name, (distribution, extras) in sorted(local.items())
        ]
        return wheels + [
            str(requirement) for requirement in direct if canonical(requirement.name) not in local
        ]

    def _wheel_of(self, distribution: Distribution) -> Path:
        target = self._folder / "local" / canonical(distribution.name)
        target.mkdir(parents=True)
        if (source := source_folder(distribution)) is None:
            return _repack(distribution, target)
        if self._uv:
            self.run(self._uv, "build", "--wheel", "--no-sources", "--out-dir", target, source)
        else:
            self.run(self.python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", target, source)
        return next(target.glob("*.whl"))

    def _refuse_unlisted_prereleases(self, requirements: Sequence[str]) -> None:
        """Installers fall back to a prerelease when nothing else fits."""
        from packaging.version import Version

        listed = {
            canonical(requirement.name)
            for requirement, distribution in closure(applicable([CORE, *requirements]))
            if requirement.specifier.prereleases
            or requirement.url
            or (distribution and not comes_from_an_index(distribution))
        }
        for metadata in (self._folder / "venv").glob("[Ll]ib/**/site-packages/*.dist-info"):
            name, _, version = metadata.stem.partition("-")
            if Version(version).is_prerelease and canonical(name) not in listed:
                raise BundleDependencyError(
                    f"Only a prerelease fits {name}. To allow it, list '{name}>={version}'."
                )


def local_wheels(requirements: Sequence[str], folder: str | os.PathLike[str]) -> list[str]:
    """Put in `folder` a wheel of each package needed that no index should be asked for.

    Returns the lines of a requirements file that installs everything when read from that folder.
    """
    lines = []
    with tempfile.TemporaryDirectory(prefix="benchmax-wheels-") as scratch:
        installer = Installer(Path(scratch))
        if not installer._uv:
            installer.create()
        arguments = installer._arguments(requirements)
        wheels = {wheel.as_uri(): wheel for wheel in Path(scratch).glob("local/*/*.whl")}
        for argument in arguments:
            name, _, url = argument.partition(" @ ")
            if url in wheels:
                shutil.copy(wheels[url], folder)
                argument = f"./{wheels[url].name}{''.join(name.partition('[')[1:])}"
            lines.append(argument)
    return lines


def _repack(distribution: Distribution, folder: Path) -> Path:
    """Zip an installed distribution's files back into a wheel."""
    tags = [
        line[5:].strip().split("-")
        for line in (distribution.read_text("WHEEL") or "").splitlines()
        if line.startswith("Tag:")
    ]
    tag = "-".join(".".join(dict.fromkeys(parts)) for parts in zip(*tags, strict=True)) or "py3-none-any"
    path = folder / f"{canonical(distribution.name).replace('-', '_')}-{distribution.version}-{tag}.whl"
    record, info = [], ""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as wheel:
        for file in sorted(distribution.files or ()):
            is_metadata = file.parts[0].endswith(".dist-info")
            info = file.parts[0] if is_metadata else info
            if (
                file.parts[0] != ".."
                and file.suffix != ".pyc"
                and not (is_metadata and file.name in _INSTALLER_FILES)
            ):
                content = file.read_binary()
                wheel.write(str(file.locate()), file.as_posix())
                digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
                record.append(f'"{file.as_posix()}",sha256={digest},{len(content)}\n')
        wheel.writestr(f"{info}/RECORD", "".join(record) + f"{info}/RECORD,,\n")
    return path
