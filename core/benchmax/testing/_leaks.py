"""Looking for the gold where the model can read it.

Short golds turn up by chance, and labels are listed on purpose. So a fault needs a gold that chance does
not explain, or text that follows the gold from one example to the next.
"""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Iterator
from typing import Any

from .._kernel._answer import Message, text_of
from .._kernel._records import Example, Outcome
from ._answers import gold_texts, mentions, whole
from ._bench import Bench
from ._calls import calling, dull_calls
from ._cases import CLOSE, Case, prompt_text
from ._report import Status

_MARKER = re.compile(
    r"(?i)(?:(?:answer|solution|ground.?truth|gold|label|hint)(?:[\"']? ?[:=>]| is| was| should be)"
    r"|expected:?|####|boxed\{)[\s\"'*\[]*$"
)
_KEY = re.compile(r"""(\w+)["')]* ?(?:[:=→]|[-=]>|is|gives|returns|costs) ?["']?$""")


def _gold(example: Example) -> str:
    """The gold, if it is one text or a list of aliases. The parts of a record are often public."""
    gold = example.ground_truth
    if isinstance(gold, dict):
        gold = gold.get("answer", gold.get("answers"))
    if isinstance(gold, list) and len(gold) > 1 and not all(isinstance(item, str) for item in gold):
        return ""
    return next(iter(gold_texts(gold)), "")


def _is_rare(gold: str) -> bool:
    """A code or a long number, which no text holds by chance. Years, dates and round numbers are common."""
    if re.fullmatch(r"[\d\W]+", gold):
        return len(re.sub(r"\D", "", gold).strip("0")) >= 5 and not re.match(r"(?:19|20)\d\d-", gold)
    return len(gold) >= 8 and bool(re.search(r"\d.*\d.*\d", gold))


def _announces(text: str, gold: str) -> bool:
    places = (match.start() for match in whole(gold).finditer(text)) if gold.lower() in text.lower() else ()
    return any(_MARKER.search(text[max(at - 30, 0) : at]) for at in places)


def in_prompts(bench: Bench, cases: list[Case], pool: list[Example]) -> None:
    env, findings = cases[0].silent.env, bench.findings
    tools = cases[0].silent.tools
    # What `provision` puts in a prompt shows only in the examples that were played.
    outcomes = [case.silent.outcome for case in cases]
    played = {outcome.example.id: outcome.messages[: outcome.prompt_length] for outcome in outcomes}
    if any(played[case.example.id] != env.initial_messages(case.example) for case in cases):
        pool = [case.example for case in cases]

    def prompt(example: Example) -> list[Message]:
        return played.get(example.id) or env.initial_messages(example)

    golden = [(example, _gold(example), prompt_text(prompt(example))) for example in pool if _gold(example)]
    if not golden:
        for name in ("leak-prompt", "leak-schema", "leak-error"):
            findings.add(name, "skipped", "The ground truth is not text.")
        return
    golds = list(dict.fromkeys(gold for _, gold, _ in golden))

    def singled_out(text: str, gold: str, test: Any) -> bool:
        return test(text, gold) and not any(
            test(text, other) for other in golds[:20] if not mentions(gold, other)
        )

    told = [(example, gold) for example, gold, text in golden if singled_out(text, gold, _announces)]
    shown = [example for example, gold, text in golden if singled_out(text, gold, mentions)]
    is_pattern = len({gold for _, gold in told}) > 1 and len(told) >= CLOSE * len(golden)
    findings.add("leak-prompt", "passed")
    for example, gold in told:
        if is_pattern or _is_rare(gold):
            message = f"The prompt gives {gold!r} as the answer."
            findings.add("leak-prompt", "fault", message, examples=[example], transcript=prompt(example))
    if len(golds) > 1 and len(shown) >= CLOSE * len(golden):
        message = f"{len(shown)} of {len(golden)} prompts hold their own gold. That is fine if the task is to find it."
        findings.add("leak-prompt", "warning", message, examples=shown, transcript=prompt(shown[0]))
    fixed = [("leak-prompt", "The system prompt", env.system_prompt or "")]
    for definition in tools:
        function = definition["function"]
        fixed.append(("leak-schema", f"The tool {function['name']}", "\n".join(_prose(function))))
    findings.add("leak-schema", *(["passed"] if tools else ["skipped", "There are no tools."]))  # type: ignore[arg-type]
    counts = collections.Counter(gold for _, gold, _ in golden)
    for name, where, text in fixed:
        for example, gold, _ in golden:
            if counts[gold] == 1 and _is_rare(gold) and mentions(text, gold):
                findings.add(name, "fault", f"{where} shows the gold {gold!r}.", examples=[example])
        if paired := _tabled(text, pool):
            # A system prompt may explain a set of labels in the words of the tasks.
            status: Status = "fault" if len(paired) > 1 and name == "leak-schema" else "warning"
            message = f"{where} shows the gold {_gold(paired[0])!r} beside a word of its task."
            findings.add(name, status, message, examples=paired)


def _tabled(text: str, pool: list[Example]) -> list[Example]:
    """The examples whose gold stands right after a word that only their prompt has, as in `Peru: Lima`."""
    words = [set(re.findall(r"\w{3,}", prompt_text(example.messages).lower())) for example in pool]
    uses = collections.Counter(word for own in words for word in own)
    golds = collections.Counter(_gold(example).lower() for example in pool)
    found = []
    for example, own in zip(pool, words, strict=True) if len(pool) > 2 else ():
        gold = _gold(example).lower()
        if gold and golds[gold] == 1 and gold not in own and mentions(text, gold):
            leads = (text[max(match.start() - 40, 0) : match.start()] for match in whole(gold).finditer(text))
            keys = {key[1].lower() for lead in leads if (key := _KEY.search(lead))}
            found += [example] if any(uses[key] == 1 and key not in golds for key in keys & own) else []
    return found


def _prose(schema: Any) -> Iterator[str]:
    """The texts and numbers of a schema, less its lists of choices."""
    if isinstance(schema, dict | list):
        items = (
            [value for key, value in schema.items() if key != "enum"] if isinstance(schema, dict) else schema
        )
        for item in items:
            yield from _prose(item)
    else:
        yield str(schema)


def _users_replies(outcome: Outcome) -> list[str]:
    return [text_of(message["content"]) for message in outcome.completion if message["role"] == "user"]


async def in_errors(bench: Bench, cases: list[Case], pool: list[Example]) -> None:
    """Make the same wrong moves on examples with different golds, and read what comes back."""
    name, env = "leak-error", cases[0].silent.env
    tools = cases[0].silent.tools
    cases = [case for case in cases if _gold(case.example)][:3]
    if not cases or not bench.findings.wants(name):
        return
    if not tools and not env.implements("respond"):
        bench.findings.add(name, "skipped", "There are no tools.")
        return
    calls = list(itertools.islice(dull_calls(tools), len(tools)))
    # For each example: its gold, each text that came back with whether it refuses the attempt, and the episode.
    heard: list[tuple[str, list[tuple[str, bool]], Outcome]] = []
    for case in cases:
        reply, replies = case.form.saying(case.form.wrong), []
        episode = await bench.play(case.example, calling(calls, reply))
        replies += [(call.text, call.is_error) for call in episode.calls]
        # A simulated user may hold the gold as a part of the task. Then it tells a right episode too.
        is_withheld = case.right is not None and not any(
            mentions(text, _gold(case.example)) for text in _users_replies(case.right.outcome)
        )
        replies += [(text, is_withheld) for text in _users_replies(episode.outcome)]
        heard.append((_gold(case.example), replies, episode.outcome))

    def tells(replies: list[tuple[str, bool]], gold: str) -> bool:
        return any(mentions(text, gold) if refuses else _announces(text, gold) for text, refuses in replies)

    bench.findings.add(name, "passed")
    for gold, replies, outcome in heard:
        known = prompt_text(outcome.messages[: outcome.prompt_length]) + str(calls)
        follows = any(
            tells(theirs, other) and not tells(theirs, gold) and not tells(replies, other)
            for other, theirs, _ in heard
        )
        if tells(replies, gold) and not mentions(known, gold) and (follows or _is_rare(gold)):
            bench.findings.add(name, "fault", f"A wrong attempt is told the gold, {gold!r}.", proof=outcome)
        elif len(paired := _tabled("\n".join(text for text, refuses in replies if refuses), pool)) > 1:
            message = f"An error lists the golds of {len(paired)} examples, each beside a word of its task."
            bench.findings.add(name, "fault", message, proof=outcome)
