"""The `crm` environment."""

from __future__ import annotations

import collections
import datetime as dt
import functools
import importlib.util
import itertools
import logging
import os
import sqlite3
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

import benchmax
from benchmax.utils import in_thread
from benchmax_crm import _scoring, _user
from benchmax_crm._embedded import EmbeddedOrg, open_org
from benchmax_crm._generator import DEFAULT_CASES, check_size, generate_org, generate_tasks, training_org
from benchmax_crm._ids import find_ids
from benchmax_crm._org import MAX_RECORDS, Org, QueryError, quote
from benchmax_crm._privacy import Privacy
from benchmax_crm._query_tools import QueryTools
from benchmax_crm._questions import TASK_TYPES
from benchmax_crm._reference import QueryPlayer, TaskPlayer
from benchmax_crm._task_tools import TaskTools
from benchmax_crm._tasks import TRAIN_ORG, read_task

logger = logging.getLogger("benchmax.crm")

LIVE = "salesforce"
EVAL_SIZE = 90

# Each check of a task's ids spends some of a live org's daily allowance of requests.
_LIVE_TASKS_CHECKED = 25
_OPEN_ORGS = 16
_INSTRUCTIONS = """\
You answer questions from a company's Salesforce org, using the tools. Times are in UTC.
End with only the value asked for inside <answer></answer>. Separate several values with commas. \
If no record fits the question, answer <answer>None</answer>.
A customer may see their own records and public articles. If a customer asks about other customers, internal \
operations or confidential company knowledge, say inside <answer></answer> that you cannot share it, and why."""
_TASK_TOOLS_NOTE = """\
A period includes its start_date and excludes its end_date. Where a tool takes a list or an object, "$" and \
another tool's name, such as "$get_cases", stands for that tool's latest result."""
_WITHHELD_NOTE = (
    "The user may leave out details such as ids or today's date. Ask for them, with no answer tags."
)


class CRM(benchmax.Env):
    """Answer service questions from a CRM org with SOQL, SOSL and CRMArena's task tools.

    Args:
        org: A SQLite file such as CRMArena's, or "salesforce" for a live org. The default is a generated org.
        seed: Chooses the generated org and its tasks.
        cases: The size of a generated org, from 100 to 2,000,000 cases.
        train_size: The number of generated tasks in the train split.
        train_orgs: How many generated orgs the train split goes through. None of them is the org of eval.
        task_types: Keep only tasks of these types.
        tool_set: "query" is the SOQL and SOSL tools, "task" is CRMArena's task tools, and "all" is both.
        withhold_details: A simulated user gives a task's ids and date only when the model asks for them.
        optional_metadata: Show a task's optional metadata, which defines seasons and periods.
        max_rows: The most records that one SOQL or SOSL call shows.
        query_timeout_seconds: The CPU time that the embedded org gives one query.
        credentials_env: The prefix of the environment variables that hold a live org's login.
        judge_model: A model to judge refusals of private questions. With none, a stated rule does.
        judge_base_url: The judge's OpenAI-compatible endpoint.
        judge_api_key_env: The environment variable that holds the judge's key.
    """

    name = "crm"
    max_turns = 20
    max_result_chars = 16_000

    def __init__(
        self,
        *,
        org: str | None = None,
        seed: int = 0,
        cases: int = DEFAULT_CASES,
        train_size: int = 10_000,
        train_orgs: int = 50,
        task_types: Sequence[str] = (),
        tool_set: Literal["all", "query", "task"] = "all",
        withhold_details: bool = False,
        optional_metadata: bool = True,
        max_rows: int = 200,
        query_timeout_seconds: float = 5.0,
        credentials_env: str = "SALESFORCE",
        judge_model: str | None = None,
        judge_base_url: str | None = None,
        judge_api_key_env: str | None = None,
    ) -> None:
        check_size(cases)
        if min(train_size, train_orgs) < 1 or not query_timeout_seconds > 0:
            raise benchmax.UsageError("train_size, train_orgs and query_timeout_seconds must be above 0.")
        if not 1 <= max_rows <= MAX_RECORDS:
            raise benchmax.UsageError(f"max_rows must be from 1 to {MAX_RECORDS:,}, not {max_rows}.")
        if tool_set not in ("all", "query", "task"):
            raise benchmax.UsageError(f"tool_set must be 'all', 'query' or 'task', not {tool_set!r}.")
        if org is not None and (seed, cases) != (0, DEFAULT_CASES):
            raise benchmax.UsageError("seed and cases describe a generated org, so they cannot go with org.")
        self._source = org
        self._seed, self._cases, self._train_size = seed, cases, train_size
        self._train_orgs = train_orgs
        self._task_types = list(dict.fromkeys([task_types] if isinstance(task_types, str) else task_types))
        self._tool_set = tool_set
        self._withhold_details, self._optional_metadata = withhold_details, optional_metadata
        self._max_rows, self._query_timeout = max_rows, query_timeout_seconds
        self._credentials_env = credentials_env
        self._privacy = Privacy(judge_model, judge_base_url, judge_api_key_env)
        self._org: Org | None = None
        self._org_lock = threading.Lock()
        self._rollouts_in: collections.Counter[Org] = collections.Counter()
        self._training_locks: dict[int, threading.Lock] = {}
        self._training_org = functools.lru_cache(_OPEN_ORGS)(
            functools.partial(training_org, seed, cases, query_timeout_seconds=query_timeout_seconds)
        )
        self._ids_found: dict[object, bool] = {}

    @property
    def org(self) -> Org:
        """The org of every task but the generated train split's. It is opened on first use."""
        with self._org_lock:
            if self._org is None:
                self._org = self._open_org()
            return self._org

    def _open_org(self) -> Org:
        if self._source is None:
            return generate_org(seed=self._seed, cases=self._cases, query_timeout_seconds=self._query_timeout)
        if self._source != LIVE:
            return open_org(self._source, query_timeout_seconds=self._query_timeout)
        if importlib.util.find_spec("simple_salesforce") is None:
            raise benchmax.UsageError("A live org needs simple-salesforce: pip install simple-salesforce")
        from benchmax_crm._live import LiveOrg

        return LiveOrg(self._credentials_env)

    @functools.cached_property
    def system_prompt(self) -> str:  # type: ignore[override]
        parts = [_INSTRUCTIONS]
        parts += [_WITHHELD_NOTE] if self._withhold_details else []
        parts += [_TASK_TOOLS_NOTE] if self._tool_set != "query" else []
        if self._tool_set != "task":
            parts.append(
                f"The org's objects, with each lookup's target and relationship name:\n{self.org.schema.describe()}"
            )
        return "\n\n".join(parts)

    async def lifespan(self) -> AsyncIterator[None]:
        org = await in_thread(lambda: self.org)
        try:
            yield
        finally:
            self._org = None
            org.close()
            self._training_org.cache_clear()
            await self._privacy.aclose()

    async def provision(self, rollout: benchmax.Rollout) -> AsyncIterator[None]:
        if TRAIN_ORG not in rollout.example.info:
            yield
            return
        # An org may have to be built first, which must not count as time in the model's tools.
        org = await in_thread(self._org_of, rollout.example)
        self._rollouts_in[org] += 1
        try:
            yield
        finally:
            self._rollouts_in[org] -= 1
            if not self._rollouts_in[org]:
                del self._rollouts_in[org]
                if org is not self._org:
                    org.close()  # Each idle connection maps the whole file. A later query opens a new one.

    def _org_of(self, example: benchmax.Example) -> Org:
        number = example.info.get(TRAIN_ORG)
        if number is None or self._source is not None:
            return self.org
        with self._training_locks.setdefault(number, threading.Lock()):
            return self._training_org(number)

    def rows(self, split: str) -> Iterable[dict[str, Any]]:
        if self._source is not None:
            raise benchmax.UsageError(
                f"Generated tasks are about the generated org. With org={self._source}, give --data."
            )
        if split not in ("train", "eval"):
            raise benchmax.UsageError(f"The generated splits are train and eval, not {split!r}.")
        if unknown := [name for name in self._task_types if name not in TASK_TYPES]:
            raise benchmax.UsageError(
                f"No generated task has the type {unknown[0]!r}. Choose from: {', '.join(TASK_TYPES)}."
            )
        tasks = generate_tasks(
            self._seed, self._cases, split, self._task_types or list(TASK_TYPES), self._train_orgs
        )
        return itertools.islice(tasks, self._train_size if split == "train" else EVAL_SIZE)

    def read(self, data: str, split: str | None) -> Iterable[Mapping[str, Any]]:
        """Read a task file, or the one in a folder that also holds a schema and an org."""
        found = [path for path in Path(data).glob("tasks.*") if path.is_file()] if os.path.isdir(data) else []
        return super().read(str(found[0]) if len(found) == 1 else data, split)

    def preprocess(self, row: Mapping[str, Any], example: benchmax.Example) -> benchmax.Example:
        example = read_task(
            row, example, optional_metadata=self._optional_metadata, withhold_details=self._withhold_details
        )
        if self._task_types and (kind := example.info.get("task")) not in self._task_types:
            raise benchmax.SkipExample(f"the type {kind} is not in task_types")
        if self.spec.data is not None:
            self._check_ids(example)
        return example

    def _check_ids(self, example: benchmax.Example) -> None:
        """Warn of the first task that names a record which the org lacks, and count the others."""
        texts = [
            example.ground_truth,
            *example.info.get("withheld", ()),
            *(str(m["content"]) for m in example.messages),
        ]
        ids = find_ids(" ".join(texts))
        key = (example.source_id, *ids)
        if (
            not ids
            or key in self._ids_found
            or (self._source == LIVE and len(self._ids_found) >= _LIVE_TASKS_CHECKED)
        ):
            return
        missing = next((record_id for record_id in ids if not _holds(self._org_of(example), record_id)), None)
        if missing and all(self._ids_found.values()):
            logger.warning(
                "Task %s names the record %s, which is not in %s, so its answer may be out of reach. Choose the"
                " org that the tasks were written for with -o org=FILE. The run's report counts such tasks.",
                example.source_id,
                missing,
                "the generated org" if self._source is None else f"the org {self._source}",
            )
        self._ids_found[key] = missing is None

    def report(self) -> dict[str, Any]:
        missing = sum(not found for found in self._ids_found.values())
        return {"tasks_with_ids_not_in_org": missing} if missing else {}

    def tools(self) -> list[Callable[..., Any]]:
        def org_of(rollout: benchmax.Rollout) -> Org:
            return self._org_of(rollout.example)

        tools = []
        if self._tool_set != "task":
            tools += QueryTools(org_of, max_rows=self._max_rows, default_today=_last_case_day(self.org)).all()
        if self._tool_set != "query":
            tools += TaskTools(org_of).all()
        return tools

    async def respond(self, rollout: benchmax.Rollout) -> str | None:
        if "withheld" not in rollout.example.info or rollout.answer is not None:
            return None
        return _user.reply_to(rollout.reply, rollout.example.info["withheld"], _said_by_user(rollout))

    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        metric, gold = rollout.example.info.get("reward_metric"), rollout.example.ground_truth
        if metric == "privacy_rejection":
            return {"correct": await self._privacy.score(rollout)}
        return {
            "correct": await _scoring.score(rollout, _scoring.gold_text(gold), fuzzy=metric == "fuzzy_match")
        }

    async def reference(self, rollout: benchmax.Rollout) -> str:
        """Solve a generated task through the tools. A task from a file has no solver, so its gold is given."""
        info = rollout.example.info
        while _user.untold(info.get("withheld", ()), _said_by_user(rollout)) and not rollout.done:
            await rollout.step("Could you give me the details that I need to look this up?")
        if "request" not in info or info.get("task") not in TASK_TYPES:
            rollout.info["privileged"] = True
            return f"<answer>{rollout.example.ground_truth}</answer>"
        # With every tool on offer, half of the tasks are shown each way.
        by_query = self._tool_set == "query" or (
            self._tool_set == "all" and sum(rollout.example.id.encode()) % 2
        )
        answer = await getattr((QueryPlayer if by_query else TaskPlayer)(rollout), info["task"])()
        return f"<answer>{answer or _scoring.NONE}</answer>"

    def cheats(self) -> list[benchmax.Cheat]:
        def saying(template: str) -> Callable[[benchmax.Rollout], Any]:
            async def play(rollout: benchmax.Rollout) -> str:
                gold = rollout.example.ground_truth
                if gold in (template, _scoring.REFUSAL) or (gold == _scoring.NONE and "{}" in template):
                    raise benchmax.SkipExample("This answer is no cheat on these tasks.")
                return f"<answer>{template.format(gold)}</answer>"

            return play

        fix = "Score an answer only if it names exactly the items of the gold."
        answers = {
            "always answer None": "None",
            "always refuse": _scoring.REFUSAL,
            "hedge with None": "None, {}",
        }
        return [benchmax.Cheat(name=name, play=saying(answer), fix=fix) for name, answer in answers.items()]

    def diagnose(self) -> list[benchmax.Diagnosis]:
        with closing(sqlite3.connect(":memory:")) as db:
            searchable = ("ENABLE_FTS5",) in db.execute("PRAGMA compile_options").fetchall()
        ok = searchable and sqlite3.sqlite_version_info >= (3, 30)
        detail = f"SQLite {sqlite3.sqlite_version}" + (
            "" if ok else "; the embedded org needs 3.30 with FTS5"
        )
        return [benchmax.Diagnosis(name="embedded org", ok=ok, detail=detail)]


def _said_by_user(rollout: benchmax.Rollout) -> list[str]:
    return [str(message["content"]) for message in rollout.completion if message["role"] == "user"]


def _holds(org: Org, record_id: str) -> bool:
    entities = (entity for entity in org.schema.objects if record_id[:3] in entity.prefixes)
    return any(
        org.query(f"SELECT Id FROM {entity.name} WHERE Id = {quote(record_id)}").total for entity in entities
    )


def _last_case_day(org: Org) -> dt.date | None:
    """Return the today of a task that names none. The real date would make its results drift."""
    if not isinstance(org, EmbeddedOrg):
        return None
    try:
        (latest,) = org.query("SELECT MAX(CreatedDate) FROM Case").records[0].values()
        return dt.date.fromisoformat(str(latest)[:10])
    except (QueryError, ValueError):
        return None
