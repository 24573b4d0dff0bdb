"""The folder that the questions are written to."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock
import msgspec

import benchmax
from benchmax.utils import replacing

from .._manifest import NAME, Manifest, read_manifest
from ._ledger import Ledger

JOURNAL = ".replies.sqlite"
# Its name has no data file's ending, or it would be taken for a split.
REMOVED = "removed.log"
_SPLITS = ("train", "eval")


@contextlib.contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Make ``out`` if need be, and keep other processes from it. A folder of someone else's files is refused."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        is_ours = (out / JOURNAL).exists() or all(path.name.startswith(".") for path in out.iterdir())
        if not is_ours:
            raise benchmax.UsageError(f"{out} already holds files. Give --out a new or empty folder.")
        lock = filelock.FileLock(out / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise benchmax.UsageError(f"Another process is writing questions to {out}.") from None
    except OSError as error:
        raise benchmax.UsageError(f"Cannot write to {out}: {error.strerror}.") from error
    with lock:
        yield


def check_resumable(out: Path, manifest: Manifest) -> None:
    """Refuse to replace questions with ones about other text, by another model or in other splits."""
    before = read_manifest(out) or manifest
    for field in manifest.__struct_fields__:
        old, new = getattr(before, field), getattr(manifest, field)
        if old != new and field not in ("corpus", "corpus_digest"):
            raise benchmax.UsageError(
                f"{out} holds questions written with {field} {old!r}, not {new!r}. Give --out another folder."
            )
    if before.corpus_digest != manifest.corpus_digest:
        raise benchmax.UsageError(
            f"The corpus has changed since the questions in {out} were written. Give --out another folder."
        )


def questions_in(out: Path) -> int:
    count = 0
    for path in out.glob("*.jsonl"):
        with path.open("rb") as lines:
            count += sum(1 for _ in lines)
    return count


def write(out: Path, manifest: Manifest, ledger: Ledger) -> None:
    """Write each file whole. With no question kept, an earlier result stays."""
    with replacing(out / REMOVED, locked=True) as draft, draft.open("wb") as file:
        file.writelines(ledger.lines(None))
    if not ledger.kept:
        return
    with replacing(out / NAME, locked=True) as draft:
        draft.write_bytes(msgspec.toml.encode(manifest))
    for split in _SPLITS:
        if not ledger.kept[split]:
            (out / f"{split}.jsonl").unlink(missing_ok=True)
            continue
        with replacing(out / f"{split}.jsonl", locked=True) as draft, draft.open("wb") as file:
            file.writelines(ledger.lines(split))
