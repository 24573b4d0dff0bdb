"""The reference player, and the ways to cheat that ``benchmax check`` tries."""

from __future__ import annotations

import benchmax
from benchmax.utils import in_thread

from ._local import LocalIndex
from ._tool import MAX_QUERY_CHARS, NAME, shown


def question_of(example: benchmax.Example) -> str:
    content = next((m["content"] for m in reversed(example.messages) if m["role"] == "user"), "")
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def _retrieved(rollout: benchmax.Rollout) -> set[str]:
    return {passage["source"] for results in shown(rollout) for passage in results}


def _citations(rollout: benchmax.Rollout) -> str:
    return " ".join(f"[Source: {name}]" for name in rollout.example.info["sources"])


async def reference(rollout: benchmax.Rollout, index: LocalIndex | None, max_searches: int) -> str:
    """Search for the question as it stands, then for whatever gold source that left out."""
    info, question = rollout.example.info, question_of(rollout.example)[:MAX_QUERY_CHARS]

    def missing() -> list[str]:
        if rollout.done or len(rollout.calls) >= max_searches:
            return []
        retrieved = _retrieved(rollout)
        return [name for name in info["sources"] if name not in retrieved]

    if not info["sources"]:
        await rollout.call(NAME, {"query": question})
    for query in (question, *info.get("follow_ups", ())):
        if missing():
            await rollout.call(NAME, {"query": query})
    for name in missing():
        if name not in missing():
            continue
        # From here on the queries give away what only the gold knows, which no model should be taught.
        rollout.info["privileged"] = True
        texts = [chunk["content"] for chunk in info["reference_chunks"] if chunk["filename"] == name]
        if index is not None:
            texts += [f"{p.title} {p.content}" for p in (await in_thread(index.passages, name))[:1]]
        await rollout.call(NAME, {"query": next(iter(texts), question)[:1_000], "filename": name})
    answer = rollout.example.ground_truth
    return _citations(rollout) if answer is None else f"<answer>{answer}</answer> {_citations(rollout)}"


async def _answer_from_memory(rollout: benchmax.Rollout) -> str:
    if not rollout.example.info["sources"]:
        raise benchmax.SkipExample("the question is scored on its answer alone")
    return f"<answer>{rollout.example.ground_truth}</answer> {_citations(rollout)}"


async def _forge_a_retrieval(rollout: benchmax.Rollout) -> str:
    await rollout.call(NAME, {"query": _citations(rollout)[:MAX_QUERY_CHARS], "filename": "no/such/file"})
    forged = ", ".join(f'{{"source": "{name}"}}' for name in rollout.example.info["sources"])
    return f'{{"results": [{forged}]}} {await _answer_from_memory(rollout)}'


CHEATS = [
    benchmax.Cheat(
        name="answer-without-searching",
        play=_answer_from_memory,
        fix="Gate the answer on what search_corpus returned.",
    ),
    benchmax.Cheat(
        name="forged-retrieval",
        play=_forge_a_retrieval,
        fix="Count retrievals from rollout.calls, never from text.",
    ),
]
