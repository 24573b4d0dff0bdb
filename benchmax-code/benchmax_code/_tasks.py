"""Generated tasks: keep some items of a list, change them, and sum them up. Each step has words and code."""

import itertools
import random
import zlib
from collections.abc import Iterator
from typing import Any

EVAL_SIZE = 100
_TESTS = 16
_NUMBERS = {
    "keep": [
        ("are greater than {a}", "x > {a}"),
        ("are at most {a}", "x <= {a}"),
        ("lie between {a} and {b}, inclusive", "{a} <= x <= {b}"),
        ("are multiples of {k}", "not x % {k}"),
        ("are not multiples of {k}", "x % {k}"),
        ("are odd or less than {a}", "x % 2 or x < {a}"),
        ("differ from {a} by more than {k}", "abs(x - {a}) > {k}"),
    ],
    "change": [
        ("add {c} to each", "x + {c}"),
        ("multiply each by {m}", "x * {m}"),
        ("subtract each from {c}", "{c} - x"),
        ("square each and add {m}", "x * x + {m}"),
        ("replace each by its distance from {c}", "abs(x - {c})"),
        ("replace each by its remainder modulo {c}", "x % {c}"),
    ],
    "finish": [
        ("their sum", "sum(items)"),
        ("the largest, or {d} if there are none", "max(items, default={d})"),
        ("the smallest, or {d} if there are none", "min(items, default={d})"),
        ("the sum of the distinct ones", "sum(set(items))"),
        ("the sum of the {n} smallest, or of all if there are fewer", "sum(sorted(items)[:{n}])"),
        ("a list of them in descending order", "sorted(items, reverse=True)"),
        ("a list of them without repeats, in their first order", "list(dict.fromkeys(items))"),
    ],
}
_WORDS = {
    "keep": [
        ("have more than {n} letters", "len(x) > {n}"),
        ("have at most {k} letters", "len(x) <= {k}"),
        ("contain the letter {p}", "'{p}' in x"),
        ("do not start with {p} or {q}", "not x.startswith(('{p}', '{q}'))"),
        ("have no letter twice", "len(set(x)) == len(x)"),
    ],
    "change": [
        ("reverse each", "x[::-1]"),
        ("cut each to its first {m} letters", "x[:{m}]"),
        ("replace every {q} by {r}", "x.replace('{q}', '{r}')"),
        ("sort the letters of each", "''.join(sorted(x))"),
        ("put {r} before each and write it in capitals", "('{r}' + x).upper()"),
    ],
    "finish": [
        ("them joined by the letter {p}", "'{p}'.join(items)"),
        ("a list of them in alphabetical order", "sorted(items)"),
        ("a list of them by length, keeping the order of equal lengths", "sorted(items, key=len)"),
        ("a list of the first {n}, or of all if there are fewer", "items[:{n}]"),
    ],
}
_LETTERS = "aeilnorst"
_NAMES = ("process", "transform", "summarise", "digest", "reduce", "condense", "gather", "sift")


def generate(split: str, *, size: int, seed: int) -> Iterator[dict[str, Any]]:
    """Rows that need no further reading. A hash of its steps puts each task in one split alone."""
    rng = random.Random("eval" if split == "eval" else f"train {seed}")
    drawn = filter(None, (_draw(rng, held_out=split == "eval") for _ in itertools.count()))
    for number, row in enumerate(itertools.islice(drawn, EVAL_SIZE if split == "eval" else size)):
        yield {"id": f"{split}-{number}" if split == "eval" else f"train-{seed}-{number}", **row}


def _draw(rng: random.Random, *, held_out: bool) -> dict[str, Any] | None:
    noun, steps = ("integers", _NUMBERS) if rng.random() < 0.7 else ("words", _WORDS)
    values: dict[str, Any] = dict(zip("pqr", rng.sample(_LETTERS, 3), strict=True))
    values |= {"a": rng.randint(5, 30), "b": rng.randint(35, 55), "c": rng.randint(7, 99)}
    values |= {
        "d": rng.randint(-9, 9),
        "k": rng.randint(3, 7),
        "m": rng.randint(2, 6),
        "n": rng.randint(2, 4),
    }
    keep, change, finish = ([part.format(**values) for part in rng.choice(each)] for each in steps.values())
    text = f"Keep the {noun} that {keep[0]}, then {change[0]}. The result is {finish[0]}."
    if (zlib.crc32(text.encode()) % 10 == 0) != held_out:
        return None
    name = f"{rng.choice(_NAMES)}_{noun}"
    code = (
        f"def {name}({noun}):\n    items = [{change[1]} for x in {noun} if {keep[1]}]\n    return {finish[1]}"
    )
    scope: dict[str, Any] = {}
    exec(code, scope)  # Our own code, from the tables above.
    inputs = [_items(rng, noun, rng.randint(3, 8)) for _ in range(_TESTS)]
    if noun == "integers":  # Values at each bound stand alone, where no other can hide a wrong comparison.
        bounds = (values["a"], values["b"], values["a"] - values["k"], values["a"] + values["k"])
        inputs += [[bound + step] for bound in bounds for step in (-1, 0, 1)]
    cases = [(items, scope[name](items)) for items in [*inputs, _items(rng, noun, 30), []]]
    if len({repr(result) for _, result in cases}) < 4:
        return None
    if rng.random() < 0.75:
        asserts = [f"assert {name}({items}) == {result!r}" for items, result in cases]
        prompt = f"Write `{name}`, which takes a list of {noun}. {text} For example:\n\n{asserts[0]}"
        suite: dict[str, Any] = {"function": name, "source": "\n".join(asserts)}
    else:
        suite = {"cases": [[_line(items), _line(result)] for items, result in cases]}
        prompt = (
            f"Write a program that reads one line of {noun}, perhaps empty. {text} "
            "Print it, with spaces between a list's items.\n\nInput\n{}\nOutput\n{}".format(
                *suite["cases"][0]
            )
        )
        words = "[int(word) for word in input().split()]" if noun == "integers" else "input().split()"
        code += f"\n\n\nprint({'*' * isinstance(cases[0][1], list)}{name}({words}))"
    return {"prompt": prompt, "ground_truth": {"suite": suite, "solution": code}}


def _items(rng: random.Random, noun: str, count: int) -> list[Any]:
    if noun == "integers":
        items: list[Any] = [rng.randint(-10, 60) for _ in range(count)]
    else:
        items = ["".join(rng.choices(_LETTERS, k=rng.randint(1, 9))) for _ in range(count)]
    return items + items[: rng.randint(0, 1)]


def _line(value: Any) -> str:
    return " ".join(map(str, value if isinstance(value, list) else [value])) + "\n"
