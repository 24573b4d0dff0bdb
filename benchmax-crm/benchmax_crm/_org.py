"""What the tools need from an org, whichever backend holds it."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import benchmax
from benchmax_crm._schema import Schema

Record = dict[str, Any]

MAX_QUERY_CHARACTERS = 100_000
MAX_RECORDS = 50_000

_UNSENDABLE = re.compile("[\0\ud800-\udfff]")


class QueryError(Exception):
    """The org refused a query. `code` is the error code that Salesforce uses for the same fault."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Result(NamedTuple):
    """The records of a query. `total` counts every match; `done` is false when `records` holds fewer."""

    records: list[Record]
    total: int
    done: bool


class Org(Protocol):
    """A read-only CRM org that any number of threads may query at once.

    A fault in the query raises `QueryError`. Any other exception is the backend's failure.
    """

    @property
    def schema(self) -> Schema:
        """The org's objects and fields."""

    def query(self, soql: str, *, today: dt.date | None = None, max_rows: int = MAX_RECORDS) -> Result:
        """Run a SOQL query. `today` anchors date literals such as `LAST_N_DAYS:7`."""

    def search(self, sosl: str, *, today: dt.date | None = None, max_rows: int = MAX_RECORDS) -> Result:
        """Run a SOSL search. Each record names its object under `attributes`."""

    def close(self) -> None:
        """Release the org's connections. Closing twice is harmless."""


# Gives the org that a rollout's task is about.
OrgOf = Callable[[benchmax.Rollout], Org]


def malformed(message: str) -> QueryError:
    return QueryError("MALFORMED_QUERY", message)


def check_text(text: str, code: str = "MALFORMED_QUERY") -> None:
    """Refuse a statement that no backend could take."""
    if len(text) > MAX_QUERY_CHARACTERS:
        raise QueryError(code, f"A statement cannot be longer than {MAX_QUERY_CHARACTERS} characters.")
    if ("\0" in text or not text.isascii()) and _UNSENDABLE.search(text):
        raise QueryError(code, "The statement holds a NUL or an unpaired surrogate character.")


def quote(value: str) -> str:
    """Write text as a SOQL string literal."""
    escaped = value.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n").replace("\r", "\\r")
    return f"'{escaped}'"


def search_words(text: str) -> str:
    """Write free text as SOSL search terms, with no operator or wildcard left in it."""
    words = re.findall(r"[^\W_]+", text)
    return " ".join(word for word in words if word.upper() not in {"AND", "OR", "NOT"})


def shorten(text: str, size: int = 60) -> str:
    return text if len(text) <= size else text[:size] + "..."
