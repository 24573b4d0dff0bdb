"""Archives of tasks: downloaded when asked for, unpacked safely, and moved into the cache in one step."""

from __future__ import annotations

import functools
import hashlib
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import benchmax
from benchmax.utils import replacing

_HUB = "https://huggingface.co/datasets/KAKA22/SpreadsheetBench/resolve/main"
PUBLIC = {
    "spreadsheetbench": f"{_HUB}/spreadsheetbench_912_v0.1.tar.gz",
    "spreadsheetbench-verified": f"{_HUB}/spreadsheetbench_verified_400.tar.gz",
}
SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
MAX_BYTES = 4 * 2**30
MAX_FILES = 200_000


def _download(url: str, target: Path) -> None:
    import httpx

    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=60) as reply, target.open("wb") as file:
            if not reply.is_success:
                raise OSError(f"the server answered {reply.status_code}")
            for chunk in reply.iter_bytes():
                file.write(chunk)
                if file.tell() > MAX_BYTES:
                    raise OSError(f"it is larger than {MAX_BYTES // 2**30} GB")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise OSError(f"{type(error).__name__}: {error}") from error


def _inside(name: str) -> PurePosixPath:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise OSError(f"its member {name!r} leads out of the archive")
    return path


def _members(archive: Path) -> Iterator[tuple[PurePosixPath, int, Callable[[], Any]]]:
    """The path and size of each plain file, and a way to open it."""
    if not tarfile.is_tarfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for item in zipped.infolist():
                if not item.is_dir():
                    yield _inside(item.filename), item.file_size, functools.partial(zipped.open, item)
        return
    with tarfile.open(archive) as tarred:
        for member in tarred:
            if member.isfile():
                yield _inside(member.name), member.size, functools.partial(tarred.extractfile, member)
            elif not member.isdir():
                raise OSError(f"its member {member.name!r} is a link or a device")
        # tarfile stops quietly at a cut between members; the compressed stream's own check does not.
        while tarred.fileobj and tarred.fileobj.read(2**20):
            pass


def _unpack(archive: Path, folder: Path) -> None:
    total = 0
    # The whole listing is checked first: writing files takes far longer than refusing them.
    for count, (_, size, _) in enumerate(_members(archive), 1):
        if (total := total + size) > MAX_BYTES or count > MAX_FILES:
            raise OSError(f"it unpacks to more than {MAX_BYTES // 2**30} GB or {MAX_FILES:,} files")
    for path, _, open_member in _members(archive):
        if not path.name.startswith("._"):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            with open_member() as content, (folder / path).open("wb") as file:
                shutil.copyfileobj(content, file)
    if not any(folder.rglob("*.json*")):
        raise OSError("it holds no dataset.json")


def _fetch(url: str, folder: Path) -> None:
    archive = folder / ".download"
    _download(url, archive)
    _unpack(archive, folder)
    archive.unlink()


def unpacked(source: str | Path) -> Path:
    """The folder that holds the content of an archive, given as a URL or a path."""
    from filelock import FileLock

    if isinstance(source, Path):
        facts = source.stat()
        identity, shown = f"{source.resolve()} {facts.st_size} {facts.st_mtime_ns}", str(source)
    else:
        parts = urlsplit(source)
        identity, shown = source, f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    folder = benchmax.cache_dir("excel") / hashlib.sha256(identity.encode()).hexdigest()[:24]
    if folder.is_dir():
        return folder
    with FileLock(folder.with_suffix(".lock")):
        try:
            if not folder.is_dir():
                with replacing(folder, locked=True) as draft:
                    draft.mkdir()
                    _unpack(source, draft) if isinstance(source, Path) else _fetch(source, draft)
        except (OSError, EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
            raise benchmax.DataError(f"Cannot get tasks from {shown}: {error}.") from error
    return folder
