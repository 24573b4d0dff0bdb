"""Tool arguments made from a JSON schema: ordinary ones, and odd ones that it still allows.

The tools are real, so no value names a host, an existing path or a pattern that matches files.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]

_MISSING = "benchmax-no-such-thing"
_ODD: dict[str, list[Any]] = {
    "string": [
        "",
        " ",
        "0",
        "1/0",
        "O'Neil \"(",
        "{0} %s [\\",
        "é字🙂\u202e",
        "a\x00b",
        "a\nb",
        "x" * 20_000,
    ],
    "integer": [0, -1, 997, 10**30, -(10**30)],
    "number": [0, -1, 0.5, 1e308, -1e308],
    "boolean": [True, False],
    "null": [None],
}
_MAX_DEPTH = 4
_SHELL_ARGUMENT = re.compile(r"(shell_|bash_)?(command|cmd)|bash|shell")
_CODE_ARGUMENT = re.compile(r"(\w+_)?(code|script|source|program)|python")


def code_argument(function: Schema) -> tuple[str | None, bool]:
    """The argument through which a tool takes code, if any, and whether that code is for a shell."""
    for key in function["parameters"].get("properties", {}):
        if _SHELL_ARGUMENT.fullmatch(key) or _CODE_ARGUMENT.fullmatch(key):
            return key, bool(_SHELL_ARGUMENT.fullmatch(key) or re.search("shell|bash", function["name"]))
    return None, False


def takes_code(function: Schema) -> bool:
    return bool(code_argument(function)[0] or re.search("shell|bash|terminal", function["name"]))


def _options(schema: Any, root: Schema) -> list[Schema]:
    """The schema's alternatives, each with one type."""
    if not isinstance(schema, dict):
        return [{}]
    for _ in range(8):
        if str(reference := schema.get("$ref", "")).startswith("#/"):
            schema = root
            for key in reference[2:].split("/"):
                schema = schema.get(key, {})
    if branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        shared = {key: value for key, value in schema.items() if not key.endswith("Of")}
        return [shared | option for branch in branches for option in _options(branch, root)]
    kinds = schema.get("type", "object" if "properties" in schema else None)
    return [{**schema, "type": kind} for kind in (kinds if isinstance(kinds, list) else [kinds])]


def ordinary(schema: Any, root: Schema, turn: int = 0, depth: int = 0) -> Any:
    """A dull value. Successive turns give different ones."""
    schema = _options(schema, root)[0]
    kind = schema.get("type")
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else schema.get("examples")):
        return choices[turn % len(choices)]
    if depth > _MAX_DEPTH or kind == "null":
        return None
    if kind == "object":
        properties = schema.get("properties", {})
        return {
            key: ordinary(properties.get(key), root, turn, depth + 1) for key in schema.get("required", [])
        }
    if kind == "array":
        items = schema.get("prefixItems") or [schema.get("items")] * min(schema.get("minItems", 1), 50)
        return [ordinary(item, root, turn, depth + 1) for item in items]
    if kind in ("integer", "number"):
        low = schema.get("minimum", schema.get("exclusiveMinimum", 0) + 1)
        return min(low + turn % 2, schema.get("maximum", low + 1))
    if kind == "boolean":
        return turn % 2 == 0
    dated = {"date": "2001-02-03", "date-time": "2001-02-03T04:05:06Z"}.get(schema.get("format", ""))
    text = f"{_MISSING}-{chr(ord('a') + turn % 26)}"
    return dated or text.ljust(min(schema.get("minLength", 0), 10_000), "x")[: schema.get("maxLength")]


def _odd(schema: Any, root: Schema, depth: int, base: Any = None) -> Iterator[Any]:
    for option in _options(schema, root) if depth <= _MAX_DEPTH else ():
        kind = option.get("type")
        if "enum" in option:
            yield from option["enum"][:12]
        elif kind == "object":
            usual = base if isinstance(base, dict) else ordinary(option, root)
            yield from (usual, {}, {_MISSING: None})
            for key, inner in option.get("properties", {}).items():
                yield from ({**usual, key: value} for value in _odd(inner, root, depth + 1))
        elif kind == "array":
            yield from ([], [ordinary(option.get("items"), root)] * 50)
            yield from ([value] for value in _odd(option.get("items"), root, depth + 1))
        else:
            yield from (option[bound] for bound in ("minimum", "maximum") if bound in option)
            yield from _ODD.get(kind or "", ["", -1, None, [], {}])


def odd_arguments(schema: Schema, working: dict[str, Any] | None) -> list[dict[str, Any]]:
    """Valid arguments that differ in one odd value from a working call, or else from a dull one."""
    import jsonschema
    import referencing

    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    validator = kind(schema, registry=referencing.Registry())
    schema = {"type": "object", **schema}
    found = {repr(value): value for value in (ordinary(schema, schema), *_odd(schema, schema, 0, working))}
    return [value for value in found.values() if isinstance(value, dict) and validator.is_valid(value)][:80]
