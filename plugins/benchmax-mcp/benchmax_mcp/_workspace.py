"""The folder in which one rollout's servers run."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from benchmax.utils import in_thread

if TYPE_CHECKING:
    from ._client import McpClient

MAX_FILE_BYTES = 256 << 20


class Workspace:
    """A rollout's own folder. It is its servers' working directory, and is removed with the rollout.

    `read` and `write` take a name inside the folder and follow no link, since the model may have
    planted one.

    Attributes:
        client: Calls this rollout's servers for a reward or a set-up, unseen by the model.
    """

    def __init__(self, path: Path, client: McpClient) -> None:
        self.path, self.client = path, client

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Workspace({str(self.path)!r})"

    async def write(self, name: str, content: str | bytes) -> None:
        """Create or replace a file, and the folders that lead to it."""
        await in_thread(self._write, name, content.encode() if isinstance(content, str) else content)

    async def read(self, name: str) -> bytes:
        """The bytes of a regular file. Anything else raises `FileNotFoundError`."""
        return await in_thread(self._read, name)

    def _write(self, name: str, content: bytes) -> None:
        with contextlib.ExitStack() as stack:
            folder, leaf = self._descend(name, stack, create=True)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(leaf, dir_fd=folder)
            with open(
                os.open(leaf, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb"
            ) as file:
                file.write(content)

    def _read(self, name: str) -> bytes:
        missing = FileNotFoundError(f"The workspace has no regular file {name!r}.")
        with contextlib.ExitStack() as stack:
            try:
                folder, leaf = self._descend(name, stack, create=False)
                descriptor = os.open(leaf, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            except OSError:
                raise missing from None
            stack.callback(os.close, descriptor)
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise missing
            if status.st_size > MAX_FILE_BYTES:
                raise ValueError(f"{name!r} has {status.st_size:,} bytes; the limit is {MAX_FILE_BYTES:,}.")
            with open(descriptor, "rb", closefd=False) as file:
                return file.read(MAX_FILE_BYTES)

    def _descend(self, name: str, stack: contextlib.ExitStack, *, create: bool) -> tuple[int, str]:
        path = PurePosixPath(name)
        if path.is_absolute() or not path.parts or ".." in path.parts or "\0" in name:
            raise ValueError(f"{name!r} is not a file name inside the workspace.")
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        folder = os.open(self.path, flags)
        stack.callback(os.close, folder)
        for part in path.parts[:-1]:
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
            folder = os.open(part, flags, dir_fd=folder)
            stack.callback(os.close, folder)
        return folder, path.name


def remove_traps(path: Path, private: list[Path]) -> None:
    """Delete what would hang or fool a grader: pipes, devices, and links into the `private` places."""
    for folder, folders, files in os.walk(path):
        for entry in (Path(folder, name) for name in (*folders, *files)):
            with contextlib.suppress(OSError):
                target = Path(os.path.realpath(entry))
                outside = entry.is_symlink() and not target.is_relative_to(path)
                reaches = any(target.is_relative_to(p) or p.is_relative_to(target) for p in private)
                special = target.exists() and not (target.is_file() or target.is_dir())
                if special or (outside and reaches):
                    entry.unlink()


def remove_tree(path: Path) -> None:
    """Delete a folder, even one whose permissions were taken away."""
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        if not path.is_dir() or path.is_symlink():
            path.unlink(missing_ok=True)
            return
        path.chmod(0o700)
        for folder, folders, _ in os.walk(path):
            for child in (Path(folder, name) for name in folders):
                if not child.is_symlink():
                    child.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)
