"""Proving that a bundle works somewhere else."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

from .._kernel._errors import BundleValidationError
from .._plumbing._json import loads
from ._archive import Source, open_archive
from ._installer import Installer, clean_variables
from ._load import require_python

_REPLAY = "from benchmax._bundles._episodes import main; main()"


def validate_bundle(
    bundle: Source,
    *,
    python: str | None = None,
    allow_python_mismatch: bool = False,
    timeout_seconds: float = 900,
) -> int:
    """Install a bundle in a clean virtual environment, open it, and replay its episodes. Returns how many.

    This runs the bundle's code. Vendored wheels are used with no index. `python` is the interpreter to try.
    It raises BundleDependencyError, IncompatiblePythonError or BundleValidationError.
    """
    with tempfile.TemporaryDirectory(prefix="benchmax-validate-") as scratch:
        folder = Path(scratch)
        with open_archive(bundle) as archive:
            manifest = archive.manifest
            archive.extract(folder, wheels=True)
        path = folder / "bundle.bmx" if isinstance(bundle, bytes) else Path(bundle).expanduser().resolve()
        if isinstance(bundle, bytes):
            path.write_bytes(bundle)
        installer = Installer(folder, python)
        installer.create()
        version = installer.run(
            installer.python, "-c", "import platform; print(platform.python_version())"
        ).strip()
        require_python(manifest, version, allow_mismatch=allow_python_mismatch)
        installer.install(manifest["pip_dependencies"], sorted(folder.glob("wheels/*.whl")))
        (folder / "empty").mkdir()
        variables = clean_variables() | {
            "BENCHMAX_CACHE": str(folder / "cache"),
            "BENCHMAX_ALLOW_PYTHON_MISMATCH": "1",
            "PATH": f"{installer.python.parent}{os.pathsep}{os.environ.get('PATH', '')}",
        }
        command = [installer.python, "-I", "-c", _REPLAY, path, folder / "verdict.json"]
        try:
            done = subprocess.run(
                list(map(str, command)),
                cwd=folder / "empty",
                env=variables,
                capture_output=True,
                text=True,
                timeout=timeout_seconds,
            )
        except subprocess.TimeoutExpired:
            raise BundleValidationError(
                f"Replaying the bundle took more than {timeout_seconds:g} seconds."
            ) from None
        if done.returncode or not (folder / "verdict.json").exists():
            raise BundleValidationError(
                f"The bundle fails in a clean environment:\n{done.stderr[-1500:].strip()}"
            )
        verdict = loads((folder / "verdict.json").read_bytes())
    if verdict["faults"]:
        raise BundleValidationError(f"In a clean environment, {'; '.join(verdict['faults'])}.")
    return int(verdict["episodes"])
