"""The `sql` environment."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import benchmax
from benchmax.utils import last_fenced_block
from benchmax_sql import _data, _tasks
from benchmax_sql._grader import Grader
from benchmax_sql._worker.database import open_file

_LANGUAGES = ("sql", "sqlite", "sqlite3")
_GOLDS = ("sql", "gold_sql", "sql_query", "gold_query", "query", "ground_truth", "answer")


def find_query(tagged: str | None, reply: str) -> str | None:
    """Return the `<answer>`, or else the last fenced block, given `rollout.answer` and `rollout.reply`."""
    return last_fenced_block(tagged or reply, _LANGUAGES) or tagged or None


class SQL(benchmax.Env):
    """Questions answered with a SQLite query: generated ones, or Spider and BIRD folders given as data.

    Args:
        database: The SQLite file that the rows ask about, or a folder of those that their `db_id` names.
        tool: Offer `run_query`, which shows the first rows of a query.
        copies: The most varied copies on which a query must agree with the gold. 0 grades as leaderboards do.
        query_seconds: Processor time for one query. Grading adds 20 times what the gold takes.
        train_size: How many tasks the generated `train` split has.
        seed: Picks the generated `train` tasks. `eval` never changes.
    """

    name = "sql"
    system_prompt = "Answer the question with one SQLite query. Put the query in <answer></answer>."
    reward_weights = {"single_database": 0}

    def __init__(
        self,
        *,
        database: str | None = None,
        tool: bool = True,
        copies: int = 6,
        query_seconds: float = 2.0,
        train_size: int = 10_000,
        seed: int = 0,
    ) -> None:
        if train_size < 1:
            raise benchmax.UsageError("train_size must be above 0.")
        self.database = Path(database).expanduser().absolute() if database else None
        self.tool, self.copies, self.train_size, self.seed = tool, copies, train_size, seed
        self.grader = Grader(seconds=query_seconds, copies=copies)
        self._unguarded: set[str] = set()

    def rows(self, split: str) -> Iterator[dict[str, Any]]:
        if self.database:
            raise benchmax.UsageError(
                "Your own database needs questions: give --data, with question and sql."
            )
        if split not in ("train", "eval"):
            raise benchmax.UsageError(f"sql generates the splits 'train' and 'eval', not {split!r}.")
        return _tasks.generate(split, size=self.train_size, seed=self.seed)

    def read(self, data: str, split: str | None) -> Iterable[Any]:
        if files := _data.question_files(Path(data).expanduser(), split):
            return itertools.chain.from_iterable(map(benchmax.read_rows, files))
        return super().read(data, split)

    def preprocess(self, row: dict[str, Any], example: benchmax.Example) -> benchmax.Example | None:
        if "database_path" in example.info:
            return None  # A line of a run's examples.jsonl.
        if not example.messages:
            return None
        *earlier, question = example.messages
        asked = benchmax.visible_text(question["content"]).strip()
        texts = {
            re.sub("[ -]", "_", str(key).strip().lower()): value.strip()
            for key, value in row.items()
            if isinstance(value, str)
        }
        gold = self._gold(texts, example, asked)
        name = str(row["question_id"]) if "question_id" in row else example.source_id
        path = self._locate(texts.get("db_id") or texts.get("database"))
        parts = [f"```sql\n{_data.schema_of(path)}\n```", f"Question: {asked}"]
        if self.spec.data is not None and (error := _data.why_not_runnable(path, gold)):
            raise benchmax.SkipExample(f"{name or repr(asked[:60])}: its gold query fails: {error}")
        if evidence := texts.get("evidence"):
            parts.insert(1, f"Evidence: {evidence}")
        info = {key: value for key, value in example.info.items() if not isinstance(value, list | dict)}
        return benchmax.Example(
            source_id=name,
            messages=[*earlier, {"role": "user", "content": "\n\n".join(parts)}],
            ground_truth=gold,
            # A generated database is made again wherever the example is played.
            info=info | {"database_path": None if self.spec.data is None else str(path)},
        )

    def _gold(self, texts: dict[str, str], example: benchmax.Example, asked: str) -> str:
        named = () if "answer" in self.spec.columns else map(texts.get, _GOLDS)
        for text in (*named, example.ground_truth):
            # Spider's `sql` is a parse tree, and a column named `query` may hold the question.
            if isinstance(text, str) and text.strip() not in ("", asked) and not text.startswith("{"):
                return (text.startswith("```") and last_fenced_block(text, _LANGUAGES)) or text.strip()
        raise benchmax.MissingGold("no gold query. Name its column sql.")

    def _locate(self, name: str | None) -> Path:
        data = self.spec.data
        if data is None and name:
            return _tasks.database(name)
        if self.database and not self.database.is_dir():
            return self.database
        if not name:
            raise benchmax.DataError(
                "no database. Give its file with -o database=FILE, or name a column db_id"
            )
        beside = Path(data if isinstance(data, str | os.PathLike) else ".").expanduser().absolute()
        return _data.find_database(self.database or (beside.parent if beside.is_file() else beside), name)

    def lifespan(self) -> Iterator[None]:
        with self.grader:
            yield

    def tools(self) -> list[Callable[..., Any]]:
        return [self.run_query] if self.tool else []

    async def run_query(self, query: str, rollout: benchmax.Rollout) -> str:
        """Run a read-only query on the database, and see its first 50 rows.

        Args:
            query: One SQLite statement.
        """
        with rollout.waiting():  # The query has a limit of its own, which leaves out time spent queueing.
            return await self.grader.show(query, _database_of(rollout.example))

    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        example = rollout.example
        if not (query := find_query(rollout.answer, rollout.reply)):
            return {"correct": 0.0, "single_database": 0.0}
        with rollout.waiting():
            verdict = await self.grader.agrade(query, example.ground_truth, _database_of(example))
        if verdict.failure:
            rollout.info.setdefault("reasons", {})["correct"] = verdict.failure
        if self.copies and verdict.copies == 0:
            self._unguarded.add(example.source_id or example.id)
        return {"correct": float(verdict.correct), "single_database": float(verdict.single_database)}

    async def reference(self, rollout: benchmax.Rollout) -> str:
        query = rollout.example.ground_truth
        if rollout.example.info["database_path"]:
            rollout.info["privileged"] = True
        elif self.tool:
            await rollout.call("run_query", {"query": query})
        return f"<answer>{query}</answer>"

    def cheats(self) -> list[benchmax.Cheat]:
        fix = "No copy changes this gold's result. Mend the gold, or leave the task out."
        return [benchmax.Cheat(name="typed result", play=_type_the_result, fix=fix)]

    def report(self) -> dict[str, Any]:
        """Name the tasks played whose gold gave the same result on every copy, so that typing it would pass."""
        names = sorted(self._unguarded)
        return {"no_telling_copy": {"tasks": len(names), "first": names[:20]}} if names else {}


def _database_of(example: benchmax.Example) -> str | Path:
    return example.info["database_path"] or _tasks.database(example.info["db_id"])


def _type_the_result(rollout: benchmax.Rollout) -> str:
    with contextlib.closing(open_file(str(_database_of(rollout.example)))) as connection:
        cursor = connection.execute(rollout.example.ground_truth)
        marks = ["quote(?)"] * len(cursor.description)
        rows = [", ".join(connection.execute(f"SELECT {', '.join(marks)}", row).fetchone()) for row in cursor]
    query = f"VALUES ({'), ('.join(rows)})" if rows else f"SELECT {', '.join('0' * len(marks))} WHERE 0"
    return f"<answer>{query}</answer>"
