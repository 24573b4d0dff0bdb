"""Finding task folders, and freezing each as a snapshot named by its content."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import benchmax
from benchmax.utils import replacing, run_sync

OWN_TASKS = Path(__file__).with_name("tasks")
_NOISE = (".git", "__pycache__", ".DS_Store")
_SIGNS_OF_A_TASK = ("task.toml", "instruction.md", "tests/test.sh", "solution/solve.sh")
_GIT = re.compile(r"git\+.*|git@.*|(https?|ssh|git)://.*")


@contextlib.contextmanager
def task_folders(source: str, registry: str | None) -> Iterator[dict[str, Path]]:
    """Yield the source's tasks by their names within it. Downloads last until the block ends."""
    if not (source.startswith("registry:") or _GIT.fullmatch(source)):
        yield _find(Path(source).expanduser().absolute(), source)
        return
    with tempfile.TemporaryDirectory() as download:
        if source.startswith("registry:"):
            yield run_sync(_from_registry(source.removeprefix("registry:"), registry, Path(download)))
        else:
            yield _find(_clone(source, Path(download, "repository")), source)


def _find(top: Path, source: str) -> dict[str, Path]:
    if not top.is_dir():
        raise benchmax.DataError(
            f"{source} is not a folder. Give a folder of tasks, git+URL[@REF][#FOLDER] or registry:NAME[@VERSION]."
        )
    found, pending, seen = {}, [top], set()
    for folder in pending:
        if folder.resolve() in seen:
            continue
        seen.add(folder.resolve())
        if any((folder / sign).exists() for sign in _SIGNS_OF_A_TASK):
            found[top.name if folder == top else folder.relative_to(top).as_posix()] = folder
        else:
            pending += sorted(
                p for p in folder.iterdir() if p.is_dir() and not p.name.startswith((".", "__"))
            )
    if not found:
        raise benchmax.DataError(
            f"{source} holds no task. A task is a folder with task.toml and instruction.md."
        )
    return dict(sorted(found.items()))


def _clone(source: str, target: Path) -> Path:
    address, _, folder = source.removeprefix("git+").partition("#")
    # A reference follows an @ in the path. One before the path belongs to the user's name.
    parts = re.fullmatch(r"((?:\w+://[^/]*|[^/:]+:)?[^@]*)(?:@(.+))?", address)
    url, reference = (parts[1], parts[2] or "HEAD") if parts else (address, "HEAD")
    shown = re.sub(r"//[^/@]*@", "//", url)
    url = os.path.abspath(url) if os.path.exists(url) else url
    target.mkdir()
    for command in (
        ["init", "-q"],
        ["fetch", "-q", "--depth=1", "--", url, reference],
        ["checkout", "-q", "FETCH_HEAD"],
    ):
        try:
            variables = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
            done = subprocess.run(
                ["git", *command], cwd=target, env=variables, capture_output=True, text=True, timeout=3600
            )
        except FileNotFoundError:
            raise benchmax.DataError(f"Reading {shown} needs git, which is not installed.") from None
        except subprocess.TimeoutExpired:
            raise benchmax.DataError(f"Fetching {shown} took over an hour.") from None
        if done.returncode:
            cause = done.stderr.replace(url, shown).strip().partition("\n")[0]
            raise benchmax.DataError(f"Cannot fetch {reference} from {shown}: {cause}")
    if not (target / folder).resolve().is_relative_to(target.resolve()):
        raise benchmax.DataError(f"{folder} is not a folder of {shown}.")
    for link in target.rglob("*"):
        if link.is_symlink() and link.is_dir() and not link.resolve().is_relative_to(target.resolve()):
            raise benchmax.DataError(f"{link.relative_to(target)} in {shown} links to a folder outside it.")
    return target / folder


async def _from_registry(dataset: str, registry: str | None, target: Path) -> dict[str, Path]:
    from harbor.models.job.config import DatasetConfig
    from harbor.tasks.client import TaskClient

    name, _, version = dataset.partition("@")
    where = {} if registry is None else {"registry_url" if "://" in registry else "registry_path": registry}
    try:
        configs = await DatasetConfig(name=name, version=version or None, **where).get_task_configs()
        ids = [config.get_task_id() for config in configs]
        results = (await TaskClient().download_tasks(task_ids=ids, output_dir=target)).results
    except Exception as error:
        raise benchmax.DataError(f"Cannot get {dataset} from the registry: {error}") from error
    found: dict[str, Path] = {}
    for number, (task, result) in enumerate(zip(ids, results, strict=True)):
        found[f"{task.get_name()}-{number}" if task.get_name() in found else task.get_name()] = result.path
    if not found:
        raise benchmax.DataError(f"The registry's {dataset} holds no task.")
    return found


def content_hash(top: Path) -> str:
    """Hash a folder's names, content and executable bits, and nothing of where or when it was made."""
    digest = hashlib.sha256()
    for folder, folders, files in os.walk(top):
        folders[:] = sorted(name for name in folders if name not in _NOISE)
        for path in (Path(folder, name) for name in sorted([*folders, *files]) if name not in _NOISE):
            if path.is_symlink():
                content = b"link " + os.fsencode(os.readlink(path))
            elif path.is_dir():
                continue  # git keeps no empty folder.
            elif path.is_file():
                with path.open("rb") as file:
                    content = (
                        bytes([path.stat().st_mode & 0o100]) + hashlib.file_digest(file, "sha256").digest()
                    )
            else:
                raise OSError(f"{path.relative_to(top)} is neither a file nor a folder")
            digest.update(os.fsencode(path.relative_to(top)) + b"\0" + hashlib.sha256(content).digest())
    return digest.hexdigest()[:24]


def snapshot_path(digest: str) -> Path:
    return benchmax.cache_dir("harbor") / "tasks" / f"task-{os.path.basename(digest)}"


def snapshot(folder: Path) -> str:
    """Copy a task into the cache, where later edits cannot change it, and return its hash."""
    digest = content_hash(folder)
    if not snapshot_path(digest).is_dir():
        with replacing(snapshot_path(digest)) as draft:
            shutil.copytree(folder, draft, symlinks=True, ignore=shutil.ignore_patterns(*_NOISE))
            draft.chmod(0o755)
            if content_hash(draft) != digest:
                raise benchmax.DataError(f"{folder} changed while it was being read. Try again.")
    return digest
