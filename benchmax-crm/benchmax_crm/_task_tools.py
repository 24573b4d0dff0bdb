"""CRMArena's task tools. They reach the org only through SOQL and SOSL, so they run on any backend."""

from __future__ import annotations

import datetime as dt
import itertools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import benchmax
from benchmax_crm import _dates, _results
from benchmax_crm._ids import canonical
from benchmax_crm._org import MAX_RECORDS, OrgOf, QueryError, Record, quote, search_words, shorten
from benchmax_crm._results import keep

TASK_TOOLS = (
    "get_cases", "get_issues", "get_issue_counts", "get_start_date", "get_period",
    "get_non_transferred_case_ids", "get_agent_handled_cases_by_period",
    "get_agent_transferred_cases_by_period", "get_qualified_agent_ids_by_case_count",
    "get_agents_with_max_cases", "get_agents_with_min_cases", "calculate_average_handle_time",
    "calculate_region_average_closure_times", "get_shipping_state", "get_month_to_case_count",
    "get_account_id_by_contact_id", "get_purchase_history", "get_order_item_ids_by_product",
    "get_livechat_transcript_by_case_id", "search_knowledge_articles", "search_products",
    "find_id_with_max_value", "find_id_with_min_value",
)  # fmt: skip

Texts = list[str] | str
Records = list[dict[str, Any]] | str

# The values of all the lists in one query must fit the 16 kB that Salesforce allows a URL.
_VALUES_PER_QUERY = 400
_MAX_QUERIES = 300
_ASSIGNMENT = "Field__c = 'Owner Assignment'"


def _moment(name: str, text: str) -> dt.datetime:
    try:
        return _dates.parse_moment(text)
    except ValueError:
        raise benchmax.ToolError(
            f"{name} must look like 2024-01-31T00:00:00Z, not {shorten(text)!r}."
        ) from None


def _period(start_date: str | None, end_date: str | None) -> list[str]:
    edges = (("start_date", ">=", start_date), ("end_date", "<", end_date))
    return [f"CreatedDate {test} {_dates.literal(_moment(name, text))}" for name, test, text in edges if text]


def _extremes(values: Mapping[str, float], pick: Callable[..., float]) -> list[str]:
    best = pick(values.values(), default=None)
    return [key for key, value in values.items() if value == best]


def _mean_minutes(cases: list[Record], field: str) -> dict[str, float]:
    minutes = defaultdict(list)
    for case in cases:
        if case[field] and case["CreatedDate"] and case["ClosedDate"]:
            taken = _moment("ClosedDate", case["ClosedDate"]) - _moment("CreatedDate", case["CreatedDate"])
            minutes[case[field]].append(taken.total_seconds() / 60)
    return {key: round(statistics.fmean(values), 3) for key, values in minutes.items()}


class TaskTools:
    def __init__(self, org_of: OrgOf) -> None:
        self._org_of = org_of

    def all(self) -> list[Callable[..., Any]]:
        return [getattr(self, name) for name in TASK_TOOLS]

    def _select(
        self,
        rollout: benchmax.Rollout,
        select: str,
        *conditions: str,
        tail: str = "",
        **lists: list[str] | None,
    ) -> list[Record]:
        """Return every match. Each of `lists` restricts a field; a long one is spread over several queries."""
        records: list[Record] = []
        for choices in _batches({field: values for field, values in lists.items() if values is not None}):
            where = " AND ".join([*conditions, *choices])
            try:
                result = self._org_of(rollout).query(f"{select}{' WHERE ' if where else ''}{where} {tail}")
            except QueryError as error:
                raise benchmax.ToolError(str(error)) from error
            records += result.records
            if not result.done or len(records) > MAX_RECORDS:
                raise benchmax.ToolError(f"Over {MAX_RECORDS} records match. Narrow the filters.")
        return records

    def _count(
        self, rollout: benchmax.Rollout, entity: str, field: str, *conditions: str, **lists: list[str] | None
    ) -> dict[str, int]:
        counts: Counter[str] = Counter()
        select = f"SELECT {field}, COUNT(Id) FROM {entity}"
        for row in self._select(
            rollout, select, *conditions, f"{field} != null", tail=f"GROUP BY {field}", **lists
        ):
            key, count = row.values()
            counts[key] += count
        return dict(counts)

    def _fields(self, rollout: benchmax.Rollout, entity: str, *wanted: str) -> str:
        """List Id and those of the wanted fields that this org has."""
        found = self._org_of(rollout).schema.entities.get(entity.lower())
        return ", ".join(["Id", *(name for name in wanted if found and name.lower() in found.fields)])

    def _search(self, rollout: benchmax.Rollout, text: str, returning: str) -> list[Record]:
        words = search_words(text)
        try:
            found = (
                self._org_of(rollout).search(f"FIND {{{words}}} IN ALL FIELDS RETURNING {returning}").records
            )
            if not found and " " in words:
                any_word = words.replace(" ", " OR ")
                found = (
                    self._org_of(rollout)
                    .search(f"FIND {{{any_word}}} IN ALL FIELDS RETURNING {returning}")
                    .records
                )
        except QueryError as error:
            raise benchmax.ToolError(str(error)) from error
        return _results.leading(
            rollout, [{k: v for k, v in row.items() if k != "attributes"} for row in found]
        )

    def get_cases(
        self,
        rollout: benchmax.Rollout,
        start_date: str | None = None,
        end_date: str | None = None,
        agent_ids: Texts | None = None,
        case_ids: Texts | None = None,
        order_item_ids: Texts | None = None,
        issue_ids: Texts | None = None,
        statuses: Texts | None = None,
    ) -> Any:
        """List the cases that meet every filter given. An empty list matches no case.

        Args:
            start_date: Created at or after this time.
            end_date: Created before this time.
            agent_ids: Current owners.
        """
        given = {
            "OwnerId": ("agent_ids", agent_ids),
            "Id": ("case_ids", case_ids),
            "OrderItemId__c": ("order_item_ids", order_item_ids),
            "IssueId__c": ("issue_ids", issue_ids),
            "Status": ("statuses", statuses),
        }
        lists = {
            field: _results.texts(rollout, n, value)
            for field, (n, value) in given.items()
            if value is not None
        }
        select = "SELECT Id, OwnerId, AccountId, Status, CreatedDate, ClosedDate FROM Case"
        cases = self._select(rollout, select, *_period(start_date, end_date), tail="", **lists)
        # Two spellings of one value, in different batches, find the same case twice.
        unique = {case["Id"] or number: case for number, case in enumerate(cases)}
        return keep(rollout, "get_cases", list(unique.values()))

    def get_issues(self, rollout: benchmax.Rollout) -> Any:
        """List the issues that a case can be about."""
        fields = self._fields(rollout, "Issue__c", "Name", "Description__c", "IssueDescription__c")
        return keep(rollout, "get_issues", self._select(rollout, f"SELECT {fields} FROM Issue__c"))

    def get_issue_counts(
        self, rollout: benchmax.Rollout, start_date: str, end_date: str, order_item_ids: Texts
    ) -> Any:
        """Count the cases about these order items that were created in a period, by issue Id."""
        items = _results.texts(rollout, "order_item_ids", order_item_ids)
        counts = self._count(
            rollout, "Case", "IssueId__c", *_period(start_date, end_date), OrderItemId__c=items
        )
        return keep(rollout, "get_issue_counts", counts)

    def get_start_date(
        self, end_date: str, period: Literal["day", "week", "month", "quarter", "year"], interval_count: int
    ) -> str:
        """Return the time that lies a number of periods before end_date."""
        end = _moment("end_date", end_date)
        if interval_count < 0:
            raise benchmax.ToolError("interval_count cannot be negative.")
        try:
            return _dates.literal(_dates.shift(end, period, -interval_count))
        except OverflowError:
            raise benchmax.ToolError("That is before the year 1.") from None

    def get_period(self, period_name: str, year: int) -> dict[str, str]:
        """Return the start_date and end_date of a month, quarter or season.

        Args:
            period_name: January to December, Q1 to Q4, Spring, Summer, Fall or Winter.
            year: The year in which it starts. Winter starts in December.
        """
        try:
            start, end = _dates.named_period(period_name, year)
        except KeyError:
            raise benchmax.ToolError("period_name must be a month's name, Q1 to Q4, or a season.") from None
        except (ValueError, OverflowError):
            raise benchmax.ToolError("year must be from 1 to 9998.") from None
        return {"start_date": _dates.literal(start), "end_date": _dates.literal(end)}

    def get_non_transferred_case_ids(self, rollout: benchmax.Rollout, start_date: str, end_date: str) -> Any:
        """List the Ids of the cases created in a period that never changed owner."""
        transfers = " AND ".join([_ASSIGNMENT, "OldValue__c != null", *_period(start_date, None)])
        never = f"Id NOT IN (SELECT CaseId__c FROM CaseHistory__c WHERE {transfers})"
        cases = self._select(
            rollout, "SELECT Id FROM Case", *_period(start_date, end_date), never, "Id != null"
        )
        return keep(rollout, "get_non_transferred_case_ids", [case["Id"] for case in cases])

    def get_agent_handled_cases_by_period(
        self, rollout: benchmax.Rollout, start_date: str, end_date: str, first_owner_only: bool = False
    ) -> Any:
        """Count the cases assigned to each agent in a period.

        Args:
            first_owner_only: Leave out the cases that an agent received by transfer.
        """
        conditions = [_ASSIGNMENT, *_period(start_date, end_date), *["OldValue__c = null"] * first_owner_only]
        counts = self._count(rollout, "CaseHistory__c", "NewValue__c", *conditions)
        return keep(rollout, "get_agent_handled_cases_by_period", counts)

    def get_agent_transferred_cases_by_period(
        self,
        rollout: benchmax.Rollout,
        start_date: str,
        end_date: str,
        qualified_agent_ids: Texts | None = None,
    ) -> Any:
        """Count the cases that each agent transferred to another in a period.

        Args:
            qualified_agent_ids: Count only these agents, with 0 for those who transferred none.
        """
        counts = self._count(
            rollout, "CaseHistory__c", "OldValue__c", _ASSIGNMENT, *_period(start_date, end_date)
        )
        if qualified_agent_ids is not None:
            agents = _results.texts(rollout, "qualified_agent_ids", qualified_agent_ids)
            counts = {agent: counts.get(canonical(agent) or agent, counts.get(agent, 0)) for agent in agents}
        return keep(rollout, "get_agent_transferred_cases_by_period", counts)

    def get_qualified_agent_ids_by_case_count(
        self, rollout: benchmax.Rollout, agent_handled_cases: dict[str, float] | str, n_cases: int
    ) -> Any:
        """List the agents whose count is more than n_cases."""
        counts = _results.numbers(rollout, "agent_handled_cases", agent_handled_cases)
        agents = [agent for agent, count in counts.items() if count > n_cases]
        return keep(rollout, "get_qualified_agent_ids_by_case_count", agents)

    def get_agents_with_max_cases(self, rollout: benchmax.Rollout, subset_cases: Records) -> Any:
        """List the agents who own the most of these cases."""
        return keep(rollout, "get_agents_with_max_cases", _extremes(_owners(rollout, subset_cases), max))

    def get_agents_with_min_cases(self, rollout: benchmax.Rollout, subset_cases: Records) -> Any:
        """List the agents who own the fewest of these cases, among those who own any."""
        return keep(rollout, "get_agents_with_min_cases", _extremes(_owners(rollout, subset_cases), min))

    def calculate_average_handle_time(self, rollout: benchmax.Rollout, cases: Records) -> Any:
        """Return each owner's average minutes from creation to closing. Open cases are left out."""
        found = _results.records(rollout, "cases", cases, "OwnerId", "CreatedDate", "ClosedDate")
        return keep(rollout, "calculate_average_handle_time", _mean_minutes(found, "OwnerId"))

    def calculate_region_average_closure_times(self, rollout: benchmax.Rollout, cases: Records) -> Any:
        """Return each state's average minutes from creation to closing, for cases from get_shipping_state."""
        found = _results.records(rollout, "cases", cases, "ShippingState", "CreatedDate", "ClosedDate")
        return keep(rollout, "calculate_region_average_closure_times", _mean_minutes(found, "ShippingState"))

    def get_shipping_state(self, rollout: benchmax.Rollout, cases: Records) -> Any:
        """Add the ShippingState of its account to each case."""
        found = _results.records(rollout, "cases", cases, "AccountId")
        ids = list(dict.fromkeys(case["AccountId"] for case in found if case["AccountId"]))
        states = {
            a["Id"]: a["ShippingState"]
            for a in self._select(rollout, "SELECT Id, ShippingState FROM Account", Id=ids)
        }
        states |= {key: states.get(canonical(key)) for key in ids if key not in states}
        return keep(
            rollout, "get_shipping_state", [c | {"ShippingState": states.get(c["AccountId"])} for c in found]
        )

    def get_month_to_case_count(self, rollout: benchmax.Rollout, cases: Records) -> Any:
        """Count these cases by the name of the month in which they were created."""
        times = (case["CreatedDate"] for case in _results.records(rollout, "cases", cases, "CreatedDate"))
        counts = Counter(_dates.MONTHS[_moment("CreatedDate", time).month - 1] for time in times if time)
        return keep(rollout, "get_month_to_case_count", dict(counts))

    def get_account_id_by_contact_id(self, rollout: benchmax.Rollout, contact_id: str) -> str:
        """Return the Id of a contact's account."""
        contacts = self._select(
            rollout, "SELECT AccountId FROM Contact", "AccountId != null", Id=[contact_id]
        )
        if not contacts:
            raise benchmax.ToolError(f"No contact with an account has the Id {shorten(contact_id)!r}.")
        return str(contacts[0]["AccountId"])

    def get_purchase_history(
        self,
        rollout: benchmax.Rollout,
        account_id: str,
        purchase_date: str,
        related_product_ids: Texts | None = None,
    ) -> Any:
        """List the products that an account ordered on one day.

        Args:
            related_product_ids: List only these products.
        """
        day = _moment("purchase_date", purchase_date).date()
        wanted = (
            None
            if related_product_ids is None
            else _results.texts(rollout, "related_product_ids", related_product_ids)
        )
        items = self._select(
            rollout,
            "SELECT Product2Id, Product2.Name, Product2.Description FROM OrderItem",
            f"Order.AccountId = {quote(account_id)} AND Order.AccountId != null AND Order.EffectiveDate = {day}",
            Product2Id=wanted,
        )
        products = {i["Product2Id"]: {"Product2Id": i["Product2Id"], **(i["Product2"] or {})} for i in items}
        return keep(rollout, "get_purchase_history", list(products.values()))

    def get_order_item_ids_by_product(self, rollout: benchmax.Rollout, product_id: str) -> Any:
        """List the Ids of a product's order items."""
        items = self._select(rollout, "SELECT Id FROM OrderItem", "Id != null", Product2Id=[product_id])
        return keep(rollout, "get_order_item_ids_by_product", [item["Id"] for item in items])

    def get_livechat_transcript_by_case_id(self, rollout: benchmax.Rollout, case_id: str) -> list[Record]:
        """Return a case's live chats."""
        return self._select(
            rollout, "SELECT Body, EndTime FROM LiveChatTranscript", tail="ORDER BY EndTime", CaseId=[case_id]
        )

    def search_knowledge_articles(self, rollout: benchmax.Rollout, search_term: str) -> list[Record]:
        """Return the five knowledge articles that best match some words."""
        fields = self._fields(rollout, "Knowledge__kav", "Title", "Summary", "FAQ_Answer__c")
        return self._search(
            rollout, search_term, f"Knowledge__kav({fields} WHERE PublishStatus = 'Online' LIMIT 5)"
        )

    def search_products(self, rollout: benchmax.Rollout, search_term: str) -> list[Record]:
        """Return the twenty products whose name or description best matches some words."""
        return self._search(
            rollout,
            search_term,
            f"Product2({self._fields(rollout, 'Product2', 'Name', 'Description')} LIMIT 20)",
        )

    def find_id_with_max_value(self, rollout: benchmax.Rollout, values_by_id: dict[str, float] | str) -> Any:
        """List the keys that have the largest value."""
        values = _results.numbers(rollout, "values_by_id", values_by_id)
        return keep(rollout, "find_id_with_max_value", _extremes(values, max))

    def find_id_with_min_value(self, rollout: benchmax.Rollout, values_by_id: dict[str, float] | str) -> Any:
        """List the keys that have the smallest value."""
        values = _results.numbers(rollout, "values_by_id", values_by_id)
        return keep(rollout, "find_id_with_min_value", _extremes(values, min))


def _owners(rollout: benchmax.Rollout, cases: Records) -> Counter[str]:
    found = _results.records(rollout, "subset_cases", cases, "OwnerId")
    return Counter(case["OwnerId"] for case in found if case["OwnerId"])


def _batches(lists: Mapping[str, list[str]]) -> Iterator[tuple[str, ...]]:
    """Return one set of IN conditions for each query. There are none if a list is empty."""
    size = _VALUES_PER_QUERY // max(len(lists), 1)
    if math.prod(math.ceil(len(values) / size) for values in lists.values()) > _MAX_QUERIES:
        raise benchmax.ToolError("These lists are too long to combine. Narrow the filters.")
    return itertools.product(
        *(
            [
                f"{field} IN ({', '.join(map(quote, values[at : at + size]))})"
                for at in range(0, len(values), size)
            ]
            for field, values in lists.items()
        )
    )
