"""The embedded org: a read-only SQLite file that answers SOQL and SOSL."""

from __future__ import annotations

import contextlib
import datetime as dt
import functools
import gzip
import hashlib
import logging
import os
import re
import sqlite3
import tempfile
import time
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import filelock

import benchmax
from benchmax.utils import replacing
from benchmax_crm import _parser, _search, _store
from benchmax_crm._org import MAX_RECORDS, QueryError, Result, check_text
from benchmax_crm._plan import Execution, Plan
from benchmax_crm._schema import Schema
from benchmax_crm._scope import Compilation
from benchmax_crm._select import compile_query
from benchmax_crm._shapes import Shapes

logger = logging.getLogger("benchmax.crm")

MAX_ORG_BYTES = 2 << 30

_STEPS_BETWEEN_CHECKS = 20_000
_API_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_SQLITE_LIMITS = re.compile(
    "too (many|large|complex|deep)|stack overflow|integer overflow|at most|recursion", re.I
)


class _Session:
    """A connection whose statements stop once they have used their CPU time.

    Time on the clock would let a busy machine turn a fair query into an error.
    """

    def __init__(self, path: Path, cpu_seconds: float) -> None:
        # Each connection keeps its own statements, and those with long IN lists are large.
        self.connection = sqlite3.connect(
            f"{path.as_uri()}?mode=ro&immutable=1", uri=True, check_same_thread=False, cached_statements=32
        )
        # Builds of SQLite differ in this limit, and what a query earns must not depend on the build.
        self.connection.setlimit(sqlite3.SQLITE_LIMIT_EXPR_DEPTH, 1000)
        self.connection.execute("PRAGMA mmap_size=2147418112")
        _store.register_functions(self.connection)
        self.connection.set_progress_handler(self._overdue, _STEPS_BETWEEN_CHECKS)
        self.deadline: float | None = None
        self._cpu_seconds = cpu_seconds

    def _overdue(self) -> bool:
        now = time.thread_time()
        if self.deadline is None:
            self.deadline = now + self._cpu_seconds
        return now > self.deadline


@functools.lru_cache(maxsize=4)
def _schema_and_plans(schema_json: str) -> tuple[Schema, Shapes[Plan], Shapes[_search.SearchPlan]]:
    """A plan depends only on the schema, so orgs that have the same one, as generated orgs do, share their plans."""
    return Schema.from_json(schema_json), Shapes(), Shapes()


class EmbeddedOrg:
    """An org in a SQLite file, shared by any number of threads. Get one from `open_org` or `generate_org`."""

    def __init__(self, path: Path, *, query_timeout_seconds: float = 5.0) -> None:
        self.path = path.resolve()
        self._timeout = query_timeout_seconds
        self._idle = [_Session(self.path, self._timeout)]
        weakref.finalize(self, _close_all, self._idle)
        self._schema, self._queries, self._searches = _schema_and_plans(
            self._idle[0].connection.execute('SELECT json FROM "~schema"').fetchone()[0]
        )

    @property
    def schema(self) -> Schema:
        return self._schema

    def query(self, soql: str, *, today: dt.date | None = None, max_rows: int = MAX_RECORDS) -> Result:
        """Run a SOQL query. `today` anchors date literals, and defaults to the real day in UTC."""
        check_text(soql)
        plan, literals = self._queries.plan(soql, self._compile_query)
        return self._execute(plan.execute, literals, today, max_rows)

    def search(self, sosl: str, *, today: dt.date | None = None, max_rows: int = MAX_RECORDS) -> Result:
        """Run a SOSL search. Each record names its object under `attributes`."""
        try:
            check_text(sosl)
            terms, clauses = _search.split_find(sosl)
            plan, literals = self._searches.plan(
                clauses, functools.partial(_search.compile_search, self._schema)
            )
            return self._execute(
                functools.partial(_search.run_search, plan, terms), literals, today, max_rows
            )
        except QueryError as error:
            if error.code == "MALFORMED_QUERY":
                raise QueryError("MALFORMED_SEARCH", error.message) from None
            raise

    def close(self) -> None:
        """Close the idle connections. A later query opens a new one."""
        _close_all(self._idle)

    def __enter__(self) -> EmbeddedOrg:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _compile_query(self, parts: Sequence[str]) -> Plan:
        return compile_query(Compilation(self._schema, parts[1::2]), _parser.parse_query(parts))

    def _execute(
        self,
        run: Callable[[Execution], Result],
        literals: Sequence[str],
        today: dt.date | None,
        max_rows: int,
    ) -> Result:
        try:
            session = self._idle.pop()
        except IndexError:
            session = _Session(self.path, self._timeout)
        session.deadline = None
        try:
            return run(
                Execution(session.connection, literals, today or dt.datetime.now(dt.UTC).date(), max_rows)
            )
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
                message = f"The query ran for more than {self._timeout:g} seconds. Filter it more narrowly."
                raise QueryError("QUERY_TIMEOUT", message) from None
            if _SQLITE_LIMITS.search(str(error)):
                raise QueryError("QUERY_TOO_COMPLICATED", f"Simplify or split the query: {error}.") from None
            raise
        finally:
            self._idle.append(session)


def open_org(source: str | os.PathLike[str], *, query_timeout_seconds: float = 5.0) -> EmbeddedOrg:
    """Open a SQLite file, gzipped or not, that has a table for each object. The file is never written."""
    source = Path(source).expanduser()
    digest = hashlib.sha256()
    try:
        _check_size(source, source.stat().st_size)
        # Rows that were committed but not yet checkpointed are in the write-ahead log.
        for part in (source, *filter(Path.is_file, [Path(f"{source}-wal")])):
            with part.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        raise benchmax.DataError(f"Cannot read the org {source}: {error.strerror}.") from error
    path = cached(digest.hexdigest(), functools.partial(_import, source))
    return EmbeddedOrg(path, query_timeout_seconds=query_timeout_seconds)


def _close_all(sessions: list[_Session]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            sessions.pop().connection.close()


@functools.cache
def _code_digest() -> bytes:
    """Identify the code that decides what a stored org holds, so that an upgrade never reads a stale one."""
    modules = ("_catalog", "_conventions", "_dates", "_ids", "_schema", "_store", "_tables", "_world")
    return hashlib.sha256(
        b"".join(Path(__file__).with_name(f"{m}.py").read_bytes() for m in modules)
    ).digest()


def cached(identity: str, build: Callable[[Path], None]) -> Path:
    """Return the stored org with this identity, building it once however many processes ask."""
    folder = benchmax.cache_dir("crm")
    path = folder / f"{hashlib.sha256(_code_digest() + identity.encode()).hexdigest()[:24]}.sqlite"
    if not path.exists():
        benchmax.cache_dir("crm", writable=True)
        with filelock.FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with replacing(path, locked=True) as draft:
                    build(draft)
    return path


def _import(source: Path, target: Path) -> None:
    try:
        with _unpacked(source, target.parent) as plain:
            uri = f"{plain.resolve().as_uri()}?mode=ro"
            with contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
                db.text_factory = lambda data: data.decode(errors="replace")
                columns = _object_columns(db, source)
                tables = (
                    _store.Table(name, names, db.execute(_select_all(name, names)).fetchall())
                    for name, names in columns.items()
                )
                _store.build(target, list(columns), tables)
    except (sqlite3.DatabaseError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise benchmax.DataError(
            f"Cannot read the org {source}: {error}. It must be a SQLite database with a table for each object."
        ) from error


def _select_all(table: str, columns: Sequence[str]) -> str:
    return "SELECT " + ", ".join(f'"{column}"' for column in columns) + f' FROM "{table}"'


@contextlib.contextmanager
def _unpacked(source: Path, folder: Path) -> Iterator[Path]:
    with source.open("rb") as file:
        start = file.read(40)
    if start.startswith(b"version https://git-lfs"):
        raise benchmax.DataError(
            f"The org {source} is a Git LFS pointer. Run 'git lfs pull' to get the file."
        )
    if not start.startswith(b"\x1f\x8b"):
        yield source
        return
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        plain = Path(scratch, "org.sqlite")
        with gzip.open(source) as packed, plain.open("wb") as file:
            while block := packed.read(1 << 20):
                if not file.tell() and not block.startswith(b"SQLite format 3"):
                    raise sqlite3.DatabaseError("file is not a database")
                _check_size(source, file.tell() + len(block))
                file.write(block)
        yield plain


def _check_size(source: Path, size: int) -> None:
    if size > MAX_ORG_BYTES:
        raise benchmax.DataError(
            f"The org {source} is over the limit of {MAX_ORG_BYTES >> 30} GiB, unpacked."
        )


def _object_columns(db: sqlite3.Connection, source: Path) -> dict[str, list[str]]:
    """Return the tables and columns that SOQL can name."""
    found: dict[str, list[str]] = {}
    skipped: list[str] = []
    for (table,) in db.execute(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'"
    ):
        columns = [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])]
        if _API_NAME.fullmatch(table) and "id" in map(str.lower, columns):
            found[table] = [name for name in columns if _API_NAME.fullmatch(name) and name.lower() != "rowid"]
            skipped += [f"{table}.{name}" for name in columns if name not in found[table]]
        else:
            skipped.append(table)
    if not found:
        raise benchmax.DataError(f"The org {source} has no table with an Id column.")
    if skipped:
        logger.warning("Left out of %s, for lack of an Id or an API name: %s.", source, ", ".join(skipped))
    return found
