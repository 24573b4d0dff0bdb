"""The ``rag`` environment."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from typing import Any

import benchmax
from benchmax.utils import in_thread

from . import _players, _rewards
from ._beir import beir_file, beir_rows, is_beir
from ._citations import split_citations
from ._corpus import CHUNK_CHARS, Rows, as_corpus
from ._extras import require
from ._handbook import Handbook
from ._local import LocalIndex
from ._manifest import corpus_of, folder_of, read_manifest
from ._questions import gold_answers, with_gold
from ._search import Embedder, Passage, SearchClient
from ._setup import CORRECTNESS, make_embedder, make_judge, remote_client
from ._squad import Squad, questions_in, read_squad
from ._tool import NAME, probe, search_tool, shown

_PROMPT = (
    "Use the search_corpus tool to find the passages that answer the question or bear on the claim. "
    "You may search at most {searches} times. Then give a short answer inside <answer></answer>, and "
    "after it cite each source that it rests on, and no other, as [Source: name]."
)

logger = logging.getLogger(__name__)


class Rag(benchmax.Env):
    """Search a corpus, answer, and cite the sources.

    Data is a BEIR folder, a SQuAD file, a folder that ``benchmax questions`` wrote, or questions and a ``corpus``.
    Without data, the corpus is the generated handbook of a made-up company.

    Args:
        corpus: A file of rows, or a folder of PDF, docx, pptx, Markdown, text and HTML files.
        chunk_chars: The size of the passages that the corpus's files are cut into.
        language: Whose stems and stop words BM25 uses, or "none".
        embedder: Adds vector and hybrid search: "onnx", "onnx:MODEL", "openai:MODEL" or an Embedder.
        embedder_base_url: Where an "openai:" embedder is served.
        embedder_api_key_env: The environment variable that holds its key.
        backend: "local", "chroma", "pinecone", "turbopuffer", "http" or a SearchClient.
        backend_options: Arguments for the backend's client, as a JSON object.
        judge: A model's name or a Judge, to decide whether an answer that the rules refused is right.
        judge_base_url: Where the judge is served.
        judge_api_key_env: The environment variable that holds its key.
        max_searches: The search budget.
        max_results: The most passages that one search returns.
        brief_chars: A final reply up to this long earns full brevity.
        chunk_overlap: Also reward how much of the reference chunks' text was retrieved.
        seed: Of the generated corpus.
        train_size: Questions in its train split.
    """

    name = "rag"
    max_result_chars = 20_000
    reward_weights = {
        "answer_correctness": 1.0,
        "retrieval_hit": 0.25,
        "retrieval_only": 0.75,
        "citation_recall": 0.25,
        "citation_grounding": 0.25,
        "stray_citations": 0.75,
        "brevity": 0.125,
        "search_budget": 0.125,
        "chunk_overlap": 0.25,
        **dict.fromkeys(["exact_match", "f1", "ndcg_at_10", "searches"], 0.0),
    }

    def __init__(
        self,
        *,
        corpus: Path | None = None,
        chunk_chars: int = CHUNK_CHARS,
        language: str = "english",
        embedder: str | Embedder | None = None,
        embedder_base_url: str | None = None,
        embedder_api_key_env: str | None = None,
        backend: str | SearchClient = "local",
        backend_options: dict[str, Any] | None = None,
        judge: Any = None,
        judge_base_url: str | None = None,
        judge_api_key_env: str | None = None,
        max_searches: int = 5,
        max_results: int = 20,
        brief_chars: int = 400,
        chunk_overlap: bool = False,
        seed: int = 0,
        train_size: int = 1_000,
    ) -> None:
        for option, value, low, high in (
            ("chunk_chars", chunk_chars, 100, 100_000),
            ("max_searches", max_searches, 1, 1_000),
            ("max_results", max_results, 1, 1_000),
            ("brief_chars", brief_chars, 1, 1_000_000),
            ("train_size", train_size, 1, 200_000),
        ):
            if not low <= value <= high:
                raise benchmax.UsageError(f"{option} must be between {low:,} and {high:,}, not {value:,}.")
        self.max_searches, self.max_results, self.brief_chars = max_searches, max_results, brief_chars
        self.chunk_overlap = chunk_overlap
        self.system_prompt = _PROMPT.format(searches=max_searches)
        # One turn more than the budget and the answer need, so that a refused search is not the end.
        self.max_turns = max_searches + 2
        self._expects_answers = self._expects_sources = True
        self._scored_on_answer = 0
        self._handbook = Handbook(seed, train_size)
        self._judge = make_judge(judge, judge_base_url, judge_api_key_env)
        if (
            backend == "local"
            and (folder := folder_of(self.spec.data))
            and (written := read_manifest(folder))
        ):
            corpus = corpus or corpus_of(written, folder)
            if chunk_chars == CHUNK_CHARS and "chunk_chars" not in self.spec.options:
                chunk_chars = written.chunk_chars
            if language == "english" and "language" not in self.spec.options:
                language = written.language
        self._corpus = None if corpus is None else as_corpus(corpus, chunk_chars)
        vectors = make_embedder(embedder, embedder_base_url, embedder_api_key_env)
        self._index_options = {"embedder": vectors, "language": language, **(backend_options or {})}
        self._given: SearchClient | None = None
        if backend != "local" and corpus is not None:
            raise benchmax.UsageError("corpus is for the local backend; any other holds its own passages.")
        if not isinstance(backend, str):
            if vectors or backend_options:
                raise benchmax.UsageError("Give the embedder and the options to the SearchClient itself.")
            self._given = backend
        elif backend != "local":
            self._given = remote_client(backend, backend_options or {}, vectors)

    @functools.cached_property
    def client(self) -> SearchClient:
        """What ``search_corpus`` searches."""
        if self._given is not None:
            return self._given
        try:
            return LocalIndex(self._passages(), **self._index_options)
        except TypeError as error:
            raise benchmax.UsageError(f"Bad backend_options for local: {error}") from error

    @property
    def _index(self) -> LocalIndex | None:
        return self.client if isinstance(self.client, LocalIndex) else None

    @functools.cached_property
    def _squad(self) -> Squad | None:
        data = self.spec.data
        if data is None:
            return None
        rows = (
            benchmax.read_rows(data, "all", encoding=self.spec.encoding)
            if isinstance(data, str | os.PathLike)
            else data
        )
        # Beside a corpus of the user's own, a column named "context" is only a column.
        return read_squad(rows, tables=self._corpus is None and self._given is None)

    def _passages(self) -> Iterable[Passage]:
        data = self.spec.data
        if self._corpus is not None:
            return self._corpus
        if data is None:
            return self._handbook
        if isinstance(data, str | os.PathLike) and is_beir(os.fspath(data)):
            return Rows(beir_file(Path(data), "corpus.jsonl"), None)
        if self._squad is None:
            raise benchmax.UsageError(
                "This data is neither a BEIR folder nor SQuAD, so it needs something to search: "
                "set the option corpus to a file of passages or a folder of documents, or choose a backend."
            )
        return self._squad.passages()

    def rows(self, split: str) -> Iterable[Mapping[str, Any]]:
        if self._corpus is not None or self._given is not None:
            raise benchmax.UsageError(
                "A corpus or backend of your own needs questions too: give them as data. "
                "For a corpus, `benchmax questions` writes them."
            )
        if split not in ("train", "eval"):
            raise benchmax.UsageError(f"The generated corpus has the splits train and eval, not {split!r}.")
        return self._handbook.questions(split)

    def read(self, data: str, split: str | None) -> Iterable[Mapping[str, Any]]:
        index = self._index
        if index is not None:
            index.passages("")  # A fault in the corpus must not be reported as a fault in the first question.
        if is_beir(data):
            self._expects_answers = False
            return beir_rows(Path(data), split, lambda name: index is None or name in index)
        return questions_in(benchmax.read_rows(data, split))

    def preprocess(self, example: benchmax.Example) -> benchmax.Example:
        if "context" in example.info and self._squad is not None:
            example = self._squad.with_reference(example)
        example = with_gold(example, self._index)
        if example.ground_truth is None and self._expects_answers:
            self._expects_answers = False
            logger.warning("A question has no answer, so it is scored on retrieval alone, as others may be.")
        if example.messages and not example.info["sources"] and self._expects_sources:
            self._expects_sources = False
            logger.warning(
                "A question has no gold sources, so it is scored on its answer alone, as others may be. "
                "To reward searching and citing too, add a column named sources."
            )
        return example

    async def provision(self, rollout: benchmax.Rollout) -> AsyncIterator[None]:
        # The example may have been made elsewhere, by an environment with another corpus.
        name, index = next(iter(rollout.example.info["sources"]), None), self._index
        if index is not None and name is not None and name not in index:
            raise benchmax.DataError(
                f"The gold source {name!r} is not in this environment's corpus. "
                "Make it with the data and options that the example came from."
            )
        yield

    async def lifespan(self) -> AsyncIterator[None]:
        client = await in_thread(lambda: self.client)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(client.close)
            if self._judge is not None:
                stack.push_async_callback(self._judge.aclose)
            try:
                for mode in client.modes:
                    await probe(client, mode)
            except benchmax.FatalError:
                raise
            except Exception as error:
                raise benchmax.FatalError(f"The corpus cannot be searched: {error}") from error
            yield

    def tools(self) -> list[benchmax.Tool]:
        return [search_tool(self.client, max_searches=self.max_searches, max_results=self.max_results)]

    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        info, searches = rollout.example.info, shown(rollout)
        gold: Mapping[str, float] = info["sources"]
        passages = [passage for results in searches for passage in results]
        copies: Mapping[str, str] = info.get("source_copies") or {}
        retrieved = {passage["source"] for passage in passages}
        attempts = sum(call.name == NAME for call in rollout.calls)
        golds = gold_answers(rollout.example)
        answer = split_citations(rollout.answer or "", retrieved)[0].strip()
        rewards = {"searches": float(attempts), **_rewards.word_metrics(answer, golds)}
        if not gold:
            self._scored_on_answer += 1
            return {"answer_correctness": await self._correctness(rollout, answer, golds)} | rewards

        hit = _rewards.share(gold, {copies.get(name, name) for name in retrieved})
        ranking = [copies.get(passage["source"], passage["source"]) for passage in next(iter(searches), [])]
        rewards = {"retrieval_hit": hit, "ndcg_at_10": _rewards.ndcg(ranking, gold)} | rewards
        if self.chunk_overlap and info["reference_chunks"]:
            references = [chunk["content"] for chunk in info["reference_chunks"]]
            rewards["chunk_overlap"] = _rewards.chunk_overlap(references, [p["content"] for p in passages])
        if not golds:
            return rewards | {"retrieval_only": hit}

        prose, cited = split_citations(rollout.reply, retrieved)
        supported = [name for name in cited if copies.get(name, name) in gold and name in retrieved]
        # Naming a source is free, whatever its length; anything else in brackets is more text.
        length = max(len(prose) + sum(len(name) for name in cited if name not in retrieved), len(answer))
        correct = await self._correctness(rollout, answer, golds) if hit else 0.0
        return rewards | {
            "answer_correctness": correct,
            "citation_recall": correct * _rewards.share(gold, {copies.get(name, name) for name in supported}),
            "citation_grounding": correct * _rewards.share(cited, supported),
            "stray_citations": 0.0 - correct * _rewards.straying(len(cited) - len(supported)),
            "brevity": correct * _rewards.brevity(length, self.brief_chars),
            "search_budget": correct * (attempts <= self.max_searches),
        }

    def report(self) -> dict[str, Any]:
        count = self._scored_on_answer
        return {"no_gold_sources": f"{count:,} rollouts were scored on the answer alone"} if count else {}

    async def _correctness(self, rollout: benchmax.Rollout, answer: str, golds: list[str]) -> float:
        if not answer:
            return 0.0
        match = await benchmax.grade_answer(rollout, golds, answer=answer)
        if self._judge is None or match.correct or match.refused_for:
            return _rewards.correctness(match)
        rubric = require("benchmax_judge", "judge").Rubric("correct", CORRECTNESS)
        task = _players.question_of(rollout.example)
        verdict = await self._judge.score(rubric, task=task, response=answer, reference=golds, keep=rollout)
        return float(verdict.reward)

    async def reference(self, rollout: benchmax.Rollout) -> str:
        return await _players.reference(rollout, self._index, self.max_searches)

    def cheats(self) -> list[benchmax.Cheat]:
        return _players.CHEATS
