"""The zip and its manifest. Nothing here runs a bundle's code."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from .._kernel._errors import BundleError, BundlingError
from .._plumbing._files import replacing
from .._plumbing._limits import MAX_BUNDLE_BYTES, MAX_BUNDLE_FILES, MAX_MANIFEST_BYTES

FORMAT = 1
MANIFEST = "manifest.json"
Source = str | os.PathLike[str] | bytes
Content = bytes | Path
_FIELDS = {"name": str, "env": dict, "pip_dependencies": list, "python": str, "benchmax": str, "files": dict}
_UNSAFE = re.compile(r"(?:^|/)\.{0,2}(?:/|$)|[\\\0-\x1f]|^[A-Za-z]:")
_LIMITS = f"{MAX_BUNDLE_BYTES >> 30} GiB and {MAX_BUNDLE_FILES:,} files"


def _open(content: Content) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def _sha256(stream: Any) -> str:
    with stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _digest(manifest: Mapping[str, Any]) -> str:
    fields = {key: value for key, value in manifest.items() if key != "digest"}
    return hashlib.sha256(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def write_archive(out: Path, manifest: dict[str, Any], members: Mapping[str, Content]) -> None:
    """Write a bundle atomically. Members are stored, not deflated, since zlib's output varies with its build."""
    sizes = {name: len(c) if isinstance(c, bytes) else c.stat().st_size for name, c in members.items()}
    if sum(sizes.values()) > MAX_BUNDLE_BYTES or len(members) >= MAX_BUNDLE_FILES:
        raise BundlingError(
            f"A bundle holds at most {_LIMITS}. The largest here is {max(sizes, key=sizes.__getitem__)}."
        )
    if unsafe := next(filter(_UNSAFE.search, members), None):
        raise BundlingError(f"The file name {unsafe!r} cannot go in a bundle. Rename it.")
    programs = sorted(
        name for name, c in members.items() if isinstance(c, Path) and c.stat().st_mode & stat.S_IXUSR
    )
    files = {name: _sha256(_open(members[name])) for name in sorted(members)}
    manifest = {"format": FORMAT, **manifest, "executable": programs, "files": files}
    text = json.dumps(manifest | {"digest": _digest(manifest)}, indent=2).encode() + b"\n"
    if len(text) > MAX_MANIFEST_BYTES:
        raise BundlingError(
            f"The options are larger than {MAX_MANIFEST_BYTES >> 20} MiB. Put them in a file."
        )
    with replacing(out) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in [(MANIFEST, text), *sorted(members.items())]:
            info = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
            info.create_system, info.external_attr = 3, (stat.S_IFREG | 0o644) << 16
            info.file_size = sizes.get(name, len(text))
            with _open(content) as source, archive.open(info, "w") as target:
                shutil.copyfileobj(source, target)


class Archive:
    """A bundle whose every byte has been checked against its manifest."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._zip = archive
        members = archive.infolist()
        if len(members) > MAX_BUNDLE_FILES or sum(member.file_size for member in members) > MAX_BUNDLE_BYTES:
            raise ValueError(f"it is larger than the limits of {_LIMITS}")
        for member in members:
            if _UNSAFE.search(member.orig_filename) or stat.S_ISLNK(member.external_attr >> 16):
                raise ValueError(f"{member.orig_filename!r} is a link or a path outside the bundle")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{member.filename!r} is compressed in an unknown way")
        names = [member.filename for member in members]
        if MANIFEST not in names or archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
            raise ValueError(f"it has no {MANIFEST} within {MAX_MANIFEST_BYTES >> 20} MiB")
        with archive.open(MANIFEST) as stream:
            manifest = json.loads(stream.read(MAX_MANIFEST_BYTES))
        if not isinstance(manifest, dict) or not isinstance(manifest.get("format"), int):
            raise ValueError("its manifest has no format")
        if manifest["format"] > FORMAT:
            raise ValueError(
                f"it has format {manifest['format']}, and this benchmax reads up to {FORMAT}. Upgrade it"
            )
        if manifest.get("digest") != _digest(manifest):
            raise ValueError("its manifest was altered")
        if wrong := [key for key, kind in _FIELDS.items() if not isinstance(manifest.get(key), kind)]:
            raise ValueError(f"its manifest lacks {wrong[0]!r}")
        if sorted(names) != sorted([MANIFEST, *manifest["files"]]):
            odd = sorted({*names} ^ {MANIFEST, *manifest["files"]}) or ["a repeated name"]
            raise ValueError(f"it was altered: its files and its manifest disagree on {odd[0]}")
        for name, digest in manifest["files"].items():
            if _sha256(archive.open(name)) != digest:
                raise ValueError(f"{name} was altered")
        self.manifest: dict[str, Any] = manifest

    def extract(self, folder: Path, *, wheels: bool = False) -> None:
        """Put the wheels, or everything else, in a folder. Several processes may do so at once."""
        for name, digest in self.manifest["files"].items():
            path = folder / name
            if name.startswith("wheels/") != wheels or (
                path.is_file() and _sha256(path.open("rb")) == digest
            ):
                continue
            with replacing(path) as draft, self._zip.open(name) as source, draft.open("wb") as target:
                shutil.copyfileobj(source, target)
                draft.chmod(0o755 if name in self.manifest.get("executable", ()) else 0o644)


@contextlib.contextmanager
def open_archive(source: Source) -> Iterator[Archive]:
    label = "The bundle" if isinstance(source, bytes) else os.fspath(source)
    with contextlib.ExitStack() as stack:
        try:
            stream = stack.enter_context(
                _open(source if isinstance(source, bytes) else Path(source).expanduser())
            )
            if stream.seek(0, os.SEEK_END) > MAX_BUNDLE_BYTES + 2 * MAX_MANIFEST_BYTES:
                raise ValueError(f"it is larger than the limits of {_LIMITS}")
            archive = Archive(stack.enter_context(zipfile.ZipFile(stream)))
        except (FileNotFoundError, IsADirectoryError):
            raise BundleError(f"There is no file {label}.") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise BundleError(
                f"{label} is refused: it is cut short, damaged or not a bundle ({error})."
            ) from error
        except ValueError as error:
            raise BundleError(f"{label} is refused: {error}.") from error
        yield archive


def inspect_bundle(bundle: Source) -> dict[str, Any]:
    """Check a bundle, given as a path or as bytes, and return its manifest. None of its code runs."""
    with open_archive(bundle) as archive:
        return archive.manifest


def bundle_digest(bundle: Source) -> str:
    """Check a bundle, and return the SHA-256 that covers its manifest and all of its files."""
    return str(inspect_bundle(bundle)["digest"])
