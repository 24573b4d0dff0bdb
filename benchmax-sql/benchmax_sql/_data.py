"""Finding the questions and the databases in Spider's and BIRD's folders."""

import contextlib
import functools
import glob
import sqlite3
from pathlib import Path

import benchmax
from benchmax_sql._worker.database import columns_read, definitions, open_file, version_of

_SPLITS = {
    "train": ("train_spider.json", "train_others.json", "train.json"),
    "eval": ("dev.json", "mini_dev_sqlite.json"),
}
_ENDINGS = (".sqlite", ".sqlite3", ".db")
_PLACES = ("{0}/{0}", "{0}", "database/{0}/{0}", "*database*/{0}/{0}", "*database*/*database*/{0}/{0}")


def question_files(folder: Path, split: str | None) -> list[Path]:
    """The files of a split, if the folder is laid out as Spider's or BIRD's. A lone `train` needs no naming."""
    names = _SPLITS.get(split or "eval", (f"{split}.json",))
    files = [folder / name for name in names if (folder / name).is_file()]
    return files or (question_files(folder, "train") if split is None else [])


@functools.lru_cache(maxsize=1024)
def find_database(folder: Path, name: str) -> Path:
    """The database that a row names, by its path or by its `db_id`."""
    patterns = [place.format(glob.escape(name)) + end for place in _PLACES for end in _ENDINGS]
    if (folder / name).is_file():
        return folder / name
    for pattern in [] if Path(name).is_absolute() else patterns:
        for path in sorted(folder.glob(pattern)):
            return path
    raise benchmax.DataError(
        f"there is no database {name!r} under {folder}. Give its file or folder with -o database=PATH"
    )


def schema_of(path: Path) -> str:
    """The statements that make the database's tables and views."""
    try:
        return _schema(str(path), version_of(str(path)))
    except (sqlite3.Error, OSError) as error:
        raise benchmax.DataError(f"{path} cannot be read as a SQLite database: {error}") from error


@functools.lru_cache(maxsize=256)
def _schema(path: str, version: str) -> str:
    with contextlib.closing(open_file(path)) as connection:
        statements = [sql.replace("\r\n", "\n") for _, sql in definitions(connection, "table", "view")]
    if not statements:
        raise sqlite3.Error("it has no tables")
    return ";\n".join(statements) + ";"


def why_not_runnable(path: Path, gold: str) -> str | None:
    """What SQLite has against a gold query, found without running it."""
    with contextlib.closing(open_file(str(path))) as connection:
        try:
            columns_read(connection, gold)
        except (sqlite3.Error, ValueError) as error:
            return str(error)
    return None
