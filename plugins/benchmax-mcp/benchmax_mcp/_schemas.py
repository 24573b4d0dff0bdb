"""Tool schemas as servers write them, turned into JSON Schema that our validator and model servers accept.

What cannot be translated is left out. That only loosens our check, and the server still makes its own.
"""

from __future__ import annotations

import re
import urllib.parse
from typing import Any

import jsonschema

# Where a schema holds other schemas.
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_LISTED = ("allOf", "anyOf", "oneOf", "prefixItems")
_SINGLE = (
    *("items", "additionalProperties", "unevaluatedItems", "unevaluatedProperties"),
    *("contains", "propertyNames", "not", "if", "then", "else"),
)
_DATA = ("const", "default", "example", "examples", "dependentRequired", "dependencies")
# These would choose another draft or another base for references than the ones that the result is written in.
_ABOUT_THE_DOCUMENT = ("$schema", "$id", "id", "$dynamicRef", "$recursiveRef")
_META = jsonschema.Draft202012Validator(
    jsonschema.Draft202012Validator.META_SCHEMA, format_checker=jsonschema.FormatChecker(["regex"])
)


def portable(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a schema in draft 2020-12."""
    # Translating moves some parts, so references are checked again in a second pass.
    once = _translated(schema, schema)
    return _translated(once, once)


def _translated(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(schema, dict):
        return {}

    def inner(value: Any) -> Any:
        return value if isinstance(value, bool) else _translated(value, root)

    result: dict[str, Any] = {}
    for key, value in _in_current_draft(schema).items():
        if key in _BY_NAME and isinstance(value, dict):
            result[key] = {name: inner(item) for name, item in value.items()}
        elif key in _LISTED and isinstance(value, list) and value:
            result[key] = [inner(item) for item in value]
        elif key in _SINGLE:
            result[key] = inner(value)
        elif key == "$ref":
            result |= {key: value} if _leads_somewhere(value, root) else {}
        elif key not in _ABOUT_THE_DOCUMENT and _META.is_valid({key: value}):
            # A reference may point under any other key, such as OpenAPI's `components`.
            result[key] = inner(value) if isinstance(value, dict) and key not in _DATA else value
    if not all(_META.is_valid({"pattern": pattern}) for pattern in result.get("patternProperties", ())):
        del result["patternProperties"]
        result["additionalProperties"] = True
    if "oneOf" in result and result["oneOf"] != schema["oneOf"] and "anyOf" not in result:
        result["anyOf"] = result.pop("oneOf")  # Choices that were loosened may now overlap.
    kinds = result.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]):
        result.setdefault("items", {})  # OpenAI needs this one too.
    return _or_null(result) if result.pop("nullable", None) is True else result


def _in_current_draft(schema: dict[str, Any]) -> dict[str, Any]:
    schema = dict(schema)
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", {})
    return schema


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    """OpenAPI's `nullable: true`."""
    if schema.keys() & {"$ref", "const", *_LISTED}:
        notes = {
            key: schema.pop(key)
            for key in ("description", "default", "$defs", "definitions")
            if key in schema
        }
        return notes | {"anyOf": [schema, {"type": "null"}]}
    if "type" in schema:
        kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        schema["type"] = list(dict.fromkeys([*kinds, "null"]))
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema


def _leads_somewhere(reference: Any, root: dict[str, Any]) -> bool:
    """Whether a `$ref` points at a schema within this one."""
    if not isinstance(reference, str) or not re.match(r"#(/|$)", reference):
        return False
    found: Any = root
    for step in urllib.parse.unquote(reference).split("/")[1:]:
        try:
            found = found[
                int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")
            ]
        except (LookupError, TypeError, ValueError):
            return False
    return isinstance(found, dict | bool)
