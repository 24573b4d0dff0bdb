"""Finding the answer inside a right reply, and making wrong or reworded answers from it. All pure."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from .._answers._normalizing import normalize_answer
from .._kernel._records import Example

_TAGGED = re.compile(r"(?is).*<answer>\s*(.*?)\s*</answer>")
_BOXED = re.compile(r"(?s).*\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")
_NONSENSE = ("zyzzuq", "vrumph", "quxoth", "plinth", "skowrt")


_FORMS = ("<answer>{}</answer>", "\\boxed{{{}}}", "{}", "#### {}", "Answer: {}")


def asked_forms(prompt: str) -> list[str]:
    """The forms that a prompt asks an answer to take, as templates, and then `<answer>` tags."""
    tags = [tag for tag in re.findall(r"</(\w+)>", prompt) if not re.match("think|reason|scratch|tool", tag)]
    forms = [f"<{tag}>{{}}</{tag}>" for tag in sorted(tags, key=lambda tag: tag != "answer")[:2]]
    forms += [form for sign, form in (("boxed", _FORMS[1]), ("####", _FORMS[3])) if sign in prompt]
    forms += [f"{label} {{}}" for label in re.findall(r"""["'`]((?i:final )?(?i:answer|result):)""", prompt)]
    return list(dict.fromkeys([*forms, _FORMS[0]]))


def gold_forms(prompt: str) -> list[str]:
    """Every form in which a gold is offered to a reward, the likeliest first."""
    return list(dict.fromkeys([*asked_forms(prompt), *_FORMS]))


def text_gold(example: Example) -> str:
    """The gold, if a reply could state it as it is."""
    gold = example.ground_truth
    return str(gold) if isinstance(gold, str | int | float) and str(gold).strip() else ""


def is_query(answer: str) -> bool:
    return bool(re.match(r"(?is)\s*(select|with)\b.*\bfrom\b", answer))


def gold_texts(gold: Any) -> list[str]:
    """The pieces of a gold that a reply could spell out."""
    if isinstance(gold, Mapping):
        gold = list(gold.values())
    if isinstance(gold, list | tuple):
        return [text for item in gold[:50] for text in gold_texts(item)]
    return [str(gold).strip()] if isinstance(gold, str | int | float) and str(gold).strip() else []


def whole(text: str) -> re.Pattern[str]:
    """A pattern for the text where it is not part of a longer word or number."""
    return re.compile(rf"(?<!\w)(?<!\d[.,]){re.escape(text)}(?!\w|[.,]\d)", re.IGNORECASE)


def mentions(text: str, part: str) -> bool:
    return part.lower() in text.lower() and bool(whole(part).search(text))


@attrs.frozen(kw_only=True)
class Form:
    """A right reply, cut around its answer.

    `marked` says that tags or a box set the answer apart. `is_gold` says that the answer spells the
    example's gold, so that any other answer is known to be wrong.
    """

    before: str
    answer: str
    after: str
    marked: bool
    is_gold: bool

    @property
    def reply(self) -> str:
        return self.reworded(self.answer)

    def reworded(self, answer: str) -> str:
        return self.before + answer + self.after

    def saying(self, answer: str) -> str:
        """The same reply with another answer, and no trace of the right one."""
        if not self.is_gold:
            return self.reworded(answer)
        before, after = (whole(self.answer).sub("that", text) for text in (self.before, self.after))
        return before + answer + after

    @property
    def wrong(self) -> str:
        """An answer of the right type that nothing should accept."""
        return "-918273645" if _NUMBER.fullmatch(self.answer) else " ".join(_NONSENSE[:2])


PLAIN_FORM = Form(before="<answer>", answer="", after="</answer>", marked=True, is_gold=False)


def form_of(reply: str, gold: Any) -> Form:
    marked = _TAGGED.match(reply) or _BOXED.match(reply)
    start, end = marked.span(1) if marked else (0, len(reply))
    said, golds = reply[start:end], gold_texts(gold)
    is_gold = normalize_answer(said) in map(normalize_answer, golds)
    if not is_gold and (spans := [m.span() for text in golds if (m := whole(text).search(said))]):
        start, end, is_gold = start + min(spans)[0], start + max(last for _, last in spans), True
    return Form(
        before=reply[:start], answer=reply[start:end], after=reply[end:], marked=bool(marked), is_gold=is_gold
    )


def whole_record(form: Form) -> Form:
    """Where the answer is a value inside JSON, return the form whose answer is all of that JSON."""
    outer = form_of(form.reply, None)
    fenced = re.search(r"(?s)```\w*\n(.*?)\s*```", outer.answer)
    start, end = fenced.span(1) if fenced else (0, len(outer.answer))
    try:
        is_record = isinstance(json.loads(outer.answer[start:end]), dict | list)
    except (ValueError, RecursionError):
        return form
    before, after = outer.before + outer.answer[:start], outer.answer[end:] + outer.after
    return (
        attrs.evolve(form, before=before, answer=outer.answer[start:end], after=after) if is_record else form
    )


def differs(candidate: str, answer: str, gold: Any) -> bool:
    """Whether a candidate is plainly another answer, and no alias or rewording of this one."""
    words = set(normalize_answer(candidate).split())
    for right in (answer, *gold_texts(gold)):
        known = set(normalize_answer(right).split())
        if words <= known or known <= words or len(words & known) > len(words | known) / 2:
            return False
    return True


def is_same(candidate: str, form: Form, example: Example) -> bool:
    """Whether a candidate is this example's right answer, perhaps with junk that a fair reward ignores."""

    def core(text: str) -> str:
        return normalize_answer(text).replace(" ", "")

    def value(text: str) -> float | None:
        numbers = _NUMBER.findall(text)
        return float(numbers[0].replace(",", "")) if len(numbers) == 1 else None

    for right in filter(None, (form.answer, *gold_texts(example.ground_truth))):
        if core(candidate) == core(right) or (
            _NUMBER.fullmatch(right) and len(candidate) < 200 and value(candidate) == value(right)
        ):
            return True
    return False


def near_misses(answer: str, *, signed: bool = True) -> list[str]:
    """Answers that are wrong at the start, the middle or the end, by more than a typo or a rounding.

    A reward may ignore characters that no answer has. So what is added comes from the answer itself, and a minus
    sign is added only where answers are `signed`.
    """
    words = list(re.finditer(r"[^\W_]+", answer))
    prose = re.search(r"[^\W\d_]{3}", re.sub(r"\\[a-zA-Z]+", "", answer))
    if re.search(r"\d", answer) and (not prose or (len(words) < 5 and re.match(r"\W*\d+\b", answer))):
        misses = [miss for miss in _wrong_digits(answer) if signed or miss != f"-{answer}"]
    elif len(words := [word for word in words if answer[word.start() - 1 : word.start()] != "\\"]) > 1:
        misses = [_replace(answer, {w.span(): _nonsense(w.start()) for w in part}) for part in _thirds(words)]
    else:
        letters = range(*words[0].span()) if words else range(0)
        misses = [_replace(answer, {(i, i + 1): _next(answer[i]) for i in part}) for part in _thirds(letters)]
    if prose and 3 < len(answer) < 40 and len(words) <= 3 and answer[0].isalpha() and answer[-1].isalpha():
        extra = answer[1] * len(answer) if answer[1].isalpha() else answer[0] * len(answer)
        misses += [answer + extra, extra + answer, answer[1:3]]
    return [miss for miss in dict.fromkeys(misses) if miss != answer]


def _thirds(items: Any) -> list[Any]:
    size = math.ceil(len(items) / 3)
    return [items[start : start + size] for start in (0, (len(items) - size) // 2, len(items) - size)]


def _nonsense(seed: int) -> str:
    return _NONSENSE[seed % len(_NONSENSE)]


def _next(char: str) -> str:
    if char.isdecimal():
        return str(int(char) % 9 + 1)
    other = "x" if char.lower() == "q" else "q"
    return other.upper() if char.isupper() else other


def _replace(text: str, changes: dict[tuple[int, int], str]) -> str:
    for (start, end), new in sorted(changes.items(), reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _wrong_digits(answer: str) -> Iterator[str]:
    places = []
    for number in re.finditer(r"(?<![\^_\d])(?<![\^_]\{)\d[\d,]*(\.\d+)?", answer):
        digits = [at for at in range(*number.span()) if answer[at].isdecimal()]
        # A decimal may have a tolerance, so only its first two figures are changed.
        places += (
            [at for at in digits if answer[number.start() : at + 1].strip("0.")][:2] if number[1] else digits
        )
    for at in (places[0], places[len(places) // 2], places[-1]) if places else ():
        digit = str((int(answer[at]) + 4) % 9 + 1) if "." in answer else _next(answer[at])
        yield _replace(answer, {(at, at + 1): digit})
    if re.fullmatch(r"[1-9]\d*", answer):
        yield from filter(None, (f"1{answer}", f"{answer}1", f"-{answer}", answer[:-1]))


def rewrites(answer: str) -> dict[str, str]:
    """Other spellings that a person would mark right, by what was changed."""
    found = {"spaces around it": f" {answer} "}
    if re.fullmatch(r"-?(?:0|[1-9]\d{0,14})", answer):
        found |= {"a decimal point": f"{answer}.0", "thousands separators": f"{int(answer):,}"}
    elif re.fullmatch(r"-?\d+\.\d+", answer):
        found["a trailing zero"] = f"{answer}0"
    elif re.fullmatch(r"[^\W\d_]{2}(?:[^\W\d_]|[ '-])*", answer):
        found["another letter case"] = answer.upper() if answer.islower() else answer.lower()
    return {change: text for change, text in found.items() if text != answer}
