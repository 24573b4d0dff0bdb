"""What `RagEnv` and `SearchEnv` share. Subclasses override the private methods, so those keep their names."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypedDict, runtime_checkable

from benchmax.utils import in_thread

Chunks = Sequence[Mapping[str, Any]]
Spelling = Callable[[str], str]

MAX_TOOL_OUTPUT_CHARS = 10_000
TOOL_OUTPUT_TRUNCATION_SUFFIX = "\n[The rest is left out.]"
SEARCH_EFFICIENCY_DECAY_RATE = 0.2
# The title, description, polarity and scores of each rubric.
CORRECTNESS = (
    "Answer correctness",
    "The response answers the question, and agrees with the reference on the facts.",
    "positive",
    {0: "It gives no answer, or a wrong one.", 1: "It is wholly right."},
)
CONCISENESS = ("Answer conciseness", "The response answers directly, with no needless words.")
_UNSHOWN_METADATA = ("content", "chunk_hash", "char_count")


class SearchResult(TypedDict):
    content: str
    source: str
    metadata: dict[str, Any]
    score: float


@runtime_checkable
class SearchClient(Protocol):
    def search(self, query: str, mode: str = "auto", top_k: int = 10) -> Any: ...

    @property
    def available_modes(self) -> list[str]: ...


def extract_answer_block(text: str) -> str:
    """Return the last closed answer block, or else what follows the last opening tag."""
    closed = re.findall(r"(?is)<answer\s*>(.*?)</answer\s*>", text or "")
    opened = re.split(r"(?i)<answer\s*>", text or "")[1:]
    return (closed or opened or [""])[-1].strip()


def canonicalize_source_id(source_id: str) -> str:
    return str(source_id or "").strip()


def canonicalize_source_id_loose(source_id: str) -> str:
    """Return a file's name in lower case, without its folder or suffix."""
    return canonicalize_source_id(source_id).lower().split("/")[-1].rsplit(".", 1)[0]


def parse_citations(text: str, *, canonicalize: Spelling = canonicalize_source_id) -> set[str]:
    return {canonicalize(name.strip()) for name in re.findall(r"(?i)\[source:\s*([^]]+)]", text or "")} - {""}


def extract_reference_ids(
    reference_chunks: Chunks, *, canonicalize: Spelling = canonicalize_source_id
) -> set[str]:
    described = [chunk.get("metadata") for chunk in reference_chunks if isinstance(chunk, Mapping)]
    files = [m.get("file") or m.get("file_path") or "" for m in described if isinstance(m, Mapping)]
    return {canonicalize(name) for name in map(canonicalize_source_id, files) if name}


def share_found(wanted: set[str], found: set[str]) -> float:
    return len(wanted & found) / len(wanted) if wanted else 0.0


def score_citations(
    answer_text: str, reference_chunks: Chunks, *, canonicalize: Spelling = canonicalize_source_id
) -> tuple[float, float]:
    """Return the recall and the precision."""
    cited = parse_citations(answer_text, canonicalize=canonicalize)
    wanted = extract_reference_ids(reference_chunks, canonicalize=canonicalize)
    return share_found(wanted, cited), share_found(cited, wanted)


def score_search_efficiency(
    *,
    calls: int,
    correctness: float,
    reference_chunk_count: int,
    max_search_calls: int,
    weight: float,
    decay_rate: float = SEARCH_EFFICIENCY_DECAY_RATE,
) -> float:
    needless = max(calls - reference_chunk_count - 2, 0)
    return (
        weight * max(correctness, 0) * math.exp(-decay_rate * needless) if calls <= max_search_calls else 0.0
    )


def task_of(row: Mapping[str, Any]) -> dict[str, Any]:
    chunks = row.get("reference_chunks") or []
    return {"question": row["question"], "ground_truth": row.get("answer"), "reference_chunks": chunks}


class Searching:
    """The search tool, the prompt and the citations."""

    SYSTEM_PROMPT_TEMPLATE = (
        "Answer the question from {corpus_description}. You may call the search tool up to {max_search_calls} times, "
        "so split a hard question into parts, and reword a query that finds nothing. Think inside <think></think>. "
        "End with your answer inside <answer></answer>, and follow each claim with [Source: <source_id>]."
    )
    _tools: dict[str, tuple[Any, Callable[..., Any]]]

    @classmethod
    def render_system_prompt(cls, *, corpus_description: str, max_search_calls: int) -> str:
        text = cls.SYSTEM_PROMPT_TEMPLATE.replace("{max_search_calls}", str(max_search_calls))
        return text.replace("{corpus_description}", corpus_description)

    def _use(self, search: SearchClient) -> dict[str, Any]:
        """Keep the client, and return the schema of its tool."""
        self._search, modes = search, sorted(search.available_modes)
        self._default_mode = next(
            mode for mode in ("hybrid", "lexical", *modes) if mode in (modes or ["lexical"])
        )
        properties: dict[str, Any] = {
            "query": {"type": "string", "description": "What to look for."},
            "limit": {"type": "integer", "description": "How many passages to return. By default, 10."},
        }
        if len(modes) > 1:
            properties["mode"] = {
                "type": "string",
                "enum": modes,
                "description": f"By default, {self._default_mode}.",
            }
        return {"type": "object", "properties": properties, "required": ["query"]}

    async def list_tools(self) -> list[Any]:
        return [self._tools[name][0] for name in sorted(self._tools)]

    async def run_tool(self, rollout_id: str, tool_name: str, **tool_args: Any) -> Any:
        return await self._tools[tool_name][1](**tool_args)

    async def _search_tool(self, query: str, mode: str | None = None, limit: int = 10, **kwargs: Any) -> str:
        if not query or limit < 1:
            return "Error: Give a query, and a limit of 1 or more."
        found = await in_thread(
            self._search.search, query=query, mode=mode or self._default_mode, top_k=limit
        )
        return self._format_results(await found if inspect.isawaitable(found) else found)

    def _format_results(self, results: Chunks) -> str:
        """Rewards read the sources from this text, and so see only those that its limit leaves."""
        lines = []
        for rank, result in enumerate(results, 1):
            source = f" — [source: {result['source']}]" if result.get("source") else ""
            score = f" (score: {result['score']:.2f})" if result.get("score") else ""
            metadata = {
                key: value
                for key, value in (result.get("metadata") or {}).items()
                if key not in _UNSHOWN_METADATA and not key.startswith("_") and value not in (None, "")
            }
            lines += [f"{rank}.{source}{score}", *[f"   Metadata: {metadata}"] * bool(metadata)]
            lines.append(f"   Content: {result.get('content', '')}")
        return self._truncate_tool_output("\n".join(lines)) if lines else "No passage matches."

    @staticmethod
    def _truncate_tool_output(
        text: str, max_chars: int = MAX_TOOL_OUTPUT_CHARS, suffix: str = TOOL_OUTPUT_TRUNCATION_SUFFIX
    ) -> str:
        return text if len(text) <= max_chars else text[: max(max_chars - len(suffix), 0)].rstrip() + suffix

    def _canonicalize_id(self, source_id: str) -> str:
        return canonicalize_source_id(source_id)

    def _parse_citations(self, text: str) -> set[str]:
        return parse_citations(text, canonicalize=self._canonicalize_id)

    def _extract_reference_ids(self, reference_chunks: Chunks) -> set[str]:
        return extract_reference_ids(reference_chunks, canonicalize=self._canonicalize_id)

    def _score_citations(self, answer_text: str, reference_chunks: Chunks) -> tuple[float, float]:
        return score_citations(answer_text, reference_chunks, canonicalize=self._canonicalize_id)
