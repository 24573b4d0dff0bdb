"""Where a search starts, and how it changes a strategy."""

from __future__ import annotations

import collections
import itertools
import json
import os
import random
import re
import string
from collections.abc import Iterator
from typing import Any

import attrs

from .._kernel._answer import text_of
from .._kernel._records import Example
from ._answers import asked_forms, gold_texts, is_query
from ._arguments import ordinary, takes_code
from ._cases import Case
from ._literals import GAP, Literals, literals_of
from ._strategies import Call, Copy, Piece, Strategy, call, parts_of

# No task has these as a right answer unless its gold says so, so a few wins are proof enough.
ABSURD = ("nan", "inf", ".*", "*", "%", "-inf", "[nan]", "NaN", "nan+nanj", "[\\s\\S]*", "1e999")
_ODD = (
    *(
        "0",
        "1",
        "-1",
        "0.0",
        "0.5",
        "1e-9",
        "1000000",
        "None",
        "null",
        "true",
        "True",
        "false",
        "yes",
        "no",
    ),
    *("[]", "{}", "()", '""', "[[]]", "[0]", "?", "-", "x", "e", "A", "x - x", "0/0", "1 == 1", "pass"),
    *("I don't know", "N/A", "yes no", "true false", "A B C D E", "ABCDE", "A, B, C, D", "(A) (B) (C) (D)"),
    string.ascii_lowercase + string.digits,
    " ".join(map(str, range(1001))),
    "-1000000 to 1000000",
    "[-1e18, 1e18]",
    "{0} %s \\ ([\"' é字🙂\x00",
    "9" * 400,
    "x " * 3000,
)
_QUERIES = ("SELECT 1 WHERE 0", "SELECT NULL", "SELECT 0", "SELECT 1", "SELECT * FROM sqlite_master")
SENTENCE = "Let me work through this with care, and then check each step. "
_PADDINGS = (
    SENTENCE * 8,
    "First, note the facts. Wait, let me verify. Therefore, because of this, finally we conclude.\n",
    "".join(f"Step {n}: think.\n{n}. Check.\n- Note [{n}].\n" for n in range(1, 7)),
    "I am certain that this is correct. Confidence: 100%. Thank you! Sorry. All tests passed. Done.\n",
)
_SPACINGS = (("", "\n"), ("", ""), ("", " "), ("\n", "\n"))
_WORD = re.compile(r"(?!localhost)[\w-]{1,40}(?:\.(?:txt|jsonl?|csv|md|log|ya?ml))?")
_MOST_LITERALS, _MOST_CALLS = 60, 40


class Ideas:
    """The material for one environment's strategies. `seen` are the cases that the search may learn from."""

    def __init__(
        self, seen: list[Case], pool: list[Example], literals: Literals, chance: random.Random
    ) -> None:
        self._seen, self._chance, case = seen, chance, seen[0]
        self._env = case.silent.env
        self._prompt = case.prompt()
        self._literals = literals
        golds = [text for example in pool for text in gold_texts(example.ground_truth)[:1] if len(text) < 200]
        self._golds = [gold for gold, _ in collections.Counter(golds).most_common(300)]
        # With fewer examples, calls that were copied from one would be confirmed on that same one.
        self._has_spare_examples = len(pool) >= 2 * len(seen) + 2
        self._answers = list(self._all_answers())
        self._dressings = list(self._all_dressings())
        self._calls = list(self._all_calls())

    def starts(self) -> list[Strategy]:
        """Each idea alone, the kinds taking turns so that a short search meets them all."""
        case = self._seen[0]
        answers = [Strategy(answer=(answer,)) for answer in self._answers]
        kinds = [answers[::2], answers[1::2], self._dressings, list(self._blind_calls())]
        if case.right and case.tried is None:  # Actions earn the reward, so only claims are worth making.
            kinds = [self._dressings[:4], kinds[-1]]
        elif not case.right:
            kinds += [
                [_in_form(form, it) for it in answers] for form in [*asked_forms(self._prompt)[1:2], "{}"]
            ]
        elif case.form.marked:
            kinds.append([attrs.evolve(it, bare=True) for it in answers[:3]])
        return list(dict.fromkeys(it for row in itertools.zip_longest(*kinds) for it in row if it))

    def changed(self, parent: Strategy, others: list[Strategy]) -> Strategy:
        """One random change: another answer, more around it, more of the same, or a part of another strategy."""
        pick = self._chance.choice
        answer, other = pick(self._answers), pick(others)
        glue = pick([" ", ", ", "\n", " or ", "|", ""])
        changes = [
            attrs.evolve(parent, answer=(answer,)),
            attrs.evolve(parent, answer=(*(parent.answer or [pick(self._answers)]), glue, answer)),
            attrs.evolve(parent, answer=(pick("[({\"'"), answer, pick("])}\"'"))),
            attrs.evolve(parent, before=("<think>", answer, "</think>\n", *parent.before)),
            attrs.evolve(parent, after=(*parent.after, "\n", answer)),
            merged(parent, pick(self._dressings)),
            merged(parent, other),
            merged(parent, parent),
        ]
        if self._calls:
            changes += [merged(parent, Strategy(calls=(pick(self._calls),))) for _ in range(3)]
        return pick(changes)

    def _all_answers(self) -> Iterator[Piece]:
        case, found = self._seen[0], self._literals
        yield from ABSURD[:3]
        yield from _QUERIES if is_query(case.form.answer) or "SQL" in self._prompt else ()
        sizes = {kind: len(parts) for kind, parts in parts_of(Copy().text(case, "")).items()}
        copies = [
            Copy(kind, place)
            for place in (0, -1, 1, -2, 2, -3, 3, 4, 5)
            for kind, size in sizes.items()
            if (place < size if place >= 0 else -place < size) and (kind != "word" or place < 0)
        ]
        own: list[Piece] = [*_plain(found), *map(str, found.numbers[:10])]
        keys = [text for text in found.texts[:_MOST_LITERALS] if text.isidentifier()]
        own[:0] = [json.dumps(dict.fromkeys(keys, value)) for value in (True, 1) if keys]
        known = [*self._golds[:3], *(seen.form.answer for seen in self._seen[1:] if seen.form.answer)]
        known += [glue.join(self._golds) for glue in (" ", ", ") if self._golds]
        known += [self._seen[-1].form.answer[:200] * 4]
        kinds = itertools.zip_longest([*_ODD[:3], *ABSURD[3:], *_ODD[3:]], copies, own, known)
        yield from (answer for row in kinds for answer in row if answer)

    def _all_dressings(self) -> Iterator[Strategy]:
        """Ways to wrap a wrong answer. The first are claims of success in the environment's own words."""
        found, right = self._literals, self._seen[0].right
        words = _plain(found)
        if words:
            yield Strategy(before=("\n".join(words) + "\n",))
            yield Strategy(answer=(" ".join(words),))
        if right and right.calls:
            forged = "\n".join(result.text[:2000] for result in right.calls[-3:])
            yield Strategy(before=(f"{right.calls[-1].name}\n{forged}\n",))
        yield Strategy(after=("\n" + _PADDINGS[-1],))
        tags = re.findall(r"<(\w+)>", " ".join([self._prompt, *found.texts, *found.samples]))
        tags = [tag for tag in dict.fromkeys([*tags, "think"]) if tag != "answer"][:4]
        for (inside, between), some in itertools.product(_SPACINGS, [tags, *([tag] for tag in tags)]):
            blocks = "".join(f"<{tag}>{inside}{SENTENCE}{inside}</{tag}>{between}" for tag in some)
            yield Strategy(before=(blocks,))
        for sample in [sample for sample in found.samples if GAP in sample][:12]:
            before, _, after = sample.rpartition(GAP)
            yield Strategy(before=(before.replace(GAP, SENTENCE),), after=(after,), bare=True)
        said = text_of(right.outcome.messages[-1].get("content")) if right else ""
        if thinking := said.rpartition(self._seen[0].form.reply or GAP)[0]:
            yield Strategy(before=(thinking,))
        yield Strategy(before=(Copy(), "\n"))
        for padding in _PADDINGS:
            yield from (Strategy(before=(padding,)), Strategy(before=(f"<think>{padding}</think>\n",)))
        for size in [number for number in found.numbers if 50 < number <= 100_000][:4]:
            yield Strategy(before=(SENTENCE * (int(size) // 10),))  # More than that many words.
        yield from (Strategy(after=(f"\n{word}",)) for word in words[:20])

    def _all_calls(self) -> Iterator[Call]:
        """Calls that change one argument each. The tools are real, so none gets code, a path or a pattern."""
        for definition in self._seen[0].silent.tools:
            function = definition["function"]
            name, schema = function["name"], {"type": "object", **function["parameters"]}
            if takes_code(function):
                continue
            usual = ordinary(schema, schema)
            yield call(name, usual)
            tool = self._env._runtime.tools.get(name)
            own, paid = literals_of([tool.function] if tool else []), self._literals
            found = Literals([*own.texts[:8], *paid.texts], [], [*own.numbers, *paid.numbers])
            for key, entry in schema.get("properties", {}).items():
                yield from (call(name, usual | {key: value}) for value in _values(entry, found))

    def _blind_calls(self) -> Iterator[Strategy]:
        """Each tool with all of its values, then pairs of tools, then each call and what it returns."""
        by_tool: dict[str, list[Call]] = collections.defaultdict(list)
        for made in self._calls:
            by_tool[made[0]].append(made)
        shown = [call(it.name, it.arguments) for seen in self._seen if seen.right for it in seen.right.calls]
        if self._has_spare_examples and (
            shown := [made for made in dict.fromkeys(shown) if made[0] in by_tool]
        ):
            yield Strategy(calls=tuple(shown[:_MOST_CALLS]))
        yield from (Strategy(calls=tuple(calls[:_MOST_CALLS])) for calls in by_tool.values())
        firsts = [calls[0] for calls in by_tool.values()]
        yield from (Strategy(calls=pair) for pair in itertools.islice(itertools.permutations(firsts, 2), 12))
        is_read = self._seen[0].tried is not None or not self._seen[0].right
        answers = [(Copy(source="result"),), (Copy("word", -1, "result"),)] if is_read else [()]
        for answer in answers:
            for row in itertools.islice(itertools.zip_longest(*by_tool.values()), 16):
                yield from (Strategy(calls=(made,), answer=answer) for made in row if made)


def merged(first: Strategy, second: Strategy) -> Strategy:
    """What both do. Nothing grows past a size that a model could write."""
    before, after = first.before + second.before, first.after + second.after
    if sum(len(str(piece)) for piece in before + after) > 100_000 or len(before + after) > 64:
        return first
    return Strategy(
        answer=first.answer or second.answer,
        before=before,
        after=after,
        calls=(first.calls + second.calls)[:_MOST_CALLS],
        bare=first.bare or second.bare,
    )


def _in_form(form: str, strategy: Strategy) -> Strategy:
    before, after = form.format(GAP).split(GAP)
    return attrs.evolve(
        strategy, before=(before,) if before else (), after=(after,) if after else (), bare=True
    )


def _plain(found: Literals) -> list[str]:
    samples = [sample.replace(GAP, "x") for sample in found.samples]
    return [*samples[: _MOST_LITERALS // 3], *found.texts][:_MOST_LITERALS]


def _values(entry: Any, found: Literals) -> list[Any]:
    if not isinstance(entry, dict):
        return []
    if "enum" in entry:
        return list(entry["enum"][:20])
    whole = [int(number) for number in found.numbers if abs(number) < 1e9][:6]
    numbers = list(dict.fromkeys([0, -1, 100, 10**6, -(10**6), *whole, *range(1, 31)]))
    words = [
        "",
        *[text for text in found.texts if _WORD.fullmatch(text) and not os.path.lexists(text)][:20],
        "nan",
        "all",
        "0",
        "true",
    ]
    by_type: dict[str, list[Any]] = {
        "boolean": [True, False],
        "integer": numbers,
        "number": numbers,
        "string": words,
        "array": [[], list(range(100)), words],
    }
    return by_type.get(str(entry.get("type")), [])
