"""`benchmax.bundle`, under the names of every release. The bytes are a `.bmx` file, not the published pickle."""

from __future__ import annotations

import dataclasses
import json
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import _bundles
from .._kernel._errors import BundleDependencyError, BundleError, BundleValidationError
from .._kernel._errors import BundlingError as BundlingError
from .._kernel._errors import IncompatiblePythonError as IncompatiblePythonError
from .._version import __version__

DependencyError, ValidationError = BundleDependencyError, BundleValidationError
IncompatibleBenchmaxError = IncompatibleRuntimeError = BundleError


@dataclasses.dataclass(frozen=True)
class BundleMetadata:
    pip_dependencies: Sequence[str]
    python_version: str
    benchmax_version: str

    def to_json_bytes(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode()

    @classmethod
    def from_json_bytes(cls, data: bytes) -> BundleMetadata:
        fields = json.loads(data)
        return cls(*(fields[field.name] for field in dataclasses.fields(cls)))


@dataclasses.dataclass(frozen=True)
class Bundle:
    pickled: bytes
    metadata: BundleMetadata

    @property
    def pickled_class(self) -> bytes:
        return self.pickled


BundledEnv = Bundle


def dump_bundle(
    env_class: type,
    *,
    constructor_args: Mapping[str, Any] | None = None,
    pip_dependencies: Sequence[str] | None = None,
    local_modules: Any = None,
    env_class_source: str | None = None,
    auto_local_modules: bool = True,
) -> Bundle:
    """Bundle a class. The last three arguments are not needed: the modules beside it are found from its imports."""
    with tempfile.TemporaryDirectory() as folder:
        content = _bundles.dump_bundle(
            env_class,
            Path(folder, "environment.bmx"),
            options=constructor_args,
            pip_dependencies=pip_dependencies or (),
            episodes=0,
            infer_dependencies=True,
        ).read_bytes()
    needs = tuple(_bundles.inspect_bundle(content)["pip_dependencies"])
    return Bundle(content, BundleMetadata(needs, "{}.{}".format(*sys.version_info), __version__))


def load_bundle(bundle: Bundle, *, instantiate: bool = True) -> Any:
    """Return an instance of the bundled class, or else the class and its arguments."""
    if not bundle.pickled.startswith(b"PK"):
        raise BundleError("The published benchmax made this bundle. Bundle the environment's .py file again.")
    env = _bundles.load_bundle(bundle.pickled)
    authored = env._benchmax.authored or env
    return authored if instantiate else (type(authored), dict(env.spec.options))


def bundle_digest(bundle: Bundle) -> str:
    return _bundles.bundle_digest(bundle.pickled)


# The names up to 0.1.2.dev23.


def bundle_env(
    env_class: type,
    pip_dependencies: Sequence[str] | None = None,
    local_modules: Any = None,
    validate: bool = True,
    constructor_args: Mapping[str, Any] | None = None,
) -> Bundle:
    return dump_bundle(env_class, constructor_args=constructor_args, pip_dependencies=pip_dependencies)


def validate_bundle(bundle: Bundle, constructor_args: Any = None) -> list[str]:
    """Open the bundle in a clean virtual environment, or raise ValidationError."""
    _bundles.validate_bundle(bundle.pickled)
    return []


def write_bundle_files(bundle: Bundle, pickle_path: Path, metadata_path: Path) -> None:
    Path(pickle_path).write_bytes(bundle.pickled)
    Path(metadata_path).write_bytes(bundle.metadata.to_json_bytes())


def read_bundle_files(pickle_path: Path, metadata_path: Path) -> Bundle:
    metadata = BundleMetadata.from_json_bytes(Path(metadata_path).read_bytes())
    return Bundle(Path(pickle_path).read_bytes(), metadata)


def load_env_from_bundle(
    bundle: Bundle,
    *,
    constructor_args: Mapping[str, Any] | None = None,
    instantiate: bool | None = None,
    **_: Any,
) -> Any:
    """Return an instance if there are arguments for one or it is asked for, and otherwise the class."""
    cls, stored = load_bundle(bundle, instantiate=False)
    arguments = (stored or None) if constructor_args is None else constructor_args
    wanted = arguments is not None if instantiate is None else instantiate
    return cls(**arguments or {}) if wanted else cls


def load_env(pickled_class: bytes, metadata: Any = None, **options: Any) -> Any:
    return load_env_from_bundle(Bundle(pickled_class, metadata), **options)


def load_env_from_files(pickle_path: Path, metadata_path: Path, **options: Any) -> Any:
    return load_env_from_bundle(read_bundle_files(pickle_path, metadata_path), **options)
