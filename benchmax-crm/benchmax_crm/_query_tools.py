"""The two tools that take a query written by the model."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from typing import Any

import benchmax
from benchmax_crm._org import OrgOf, QueryError, Result
from benchmax_crm._results import leading


class QueryTools:
    def __init__(self, org_of: OrgOf, *, max_rows: int, default_today: dt.date | None) -> None:
        self._org_of = org_of
        self._max_rows = max_rows
        self._default_today = default_today

    def all(self) -> list[Callable[..., Any]]:
        return [self.issue_soql_query, self.issue_sosl_query]

    def issue_soql_query(self, rollout: benchmax.Rollout, query: str) -> dict[str, Any]:
        """Run a SOQL query, such as SELECT OwnerId, COUNT(Id) FROM Case WHERE CreatedDate = LAST_N_DAYS:30 GROUP BY OwnerId.

        Args:
            query: One SELECT statement.
        """  # noqa: E501
        return self._run(rollout, self._org_of(rollout).query, query, "records")

    def issue_sosl_query(self, rollout: benchmax.Rollout, query: str) -> dict[str, Any]:
        """Run a SOSL text search, such as FIND {rain jacket} IN ALL FIELDS RETURNING Product2(Id, Name).

        Args:
            query: One FIND statement.
        """
        return self._run(rollout, self._org_of(rollout).search, query, "searchRecords")

    def _run(
        self, rollout: benchmax.Rollout, run: Callable[..., Result], query: str, key: str
    ) -> dict[str, Any]:
        today = rollout.example.info.get("today")
        today = dt.date.fromisoformat(today) if today else self._default_today
        try:
            result = run(query, today=today, max_rows=self._max_rows)
        except QueryError as error:
            raise benchmax.ToolError(str(error)) from error
        records = leading(rollout, result.records)
        if result.done and len(records) == len(result.records):
            return {"totalSize": result.total, "done": True, key: records}
        note = f"Only the first {len(records)} are shown. Filter, aggregate, select fewer fields, or page."
        return {"totalSize": result.total, "done": False, "note": note, key: records}
