"""Tools: their definitions, and the checking of a model's arguments."""

from __future__ import annotations

import functools
import inspect
import re
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs

from .._plumbing._json import dumps, loads
from .._plumbing._threads import as_async
from ._errors import DefinitionError, ToolError
from ._rollout import Rollout
from ._signatures import adapter_for, explain, parameters_of, read_docstring, without_titles

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_ROLLOUT = re.compile(r"(\w+\.)*Rollout")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@attrs.frozen(kw_only=True)
class Tool:
    """A tool whose name, description or JSON schema you give yourself. What you omit comes from `function`.

    The model's arguments arrive as keywords. A parameter annotated `Rollout` is filled in and hidden; make it
    positional-only if the schema may use its name. With `input_schema`, a key that it does not list is refused
    unless it sets `additionalProperties` or lists no properties. A call may also use one of `aliases`, which
    the model is not shown.
    """

    function: Callable[..., Any]
    name: str | None = None
    description: str | None = None
    input_schema: dict[str, Any] | None = None
    aliases: Sequence[str] = ()


class UncheckedTool(Tool):
    """A tool that gets the model's arguments whatever its schema says, since it answers bad ones itself."""


class BoundTool:
    """A tool that is ready to call."""

    check: Callable[[dict[str, Any]], dict[str, Any]]

    def __init__(self, source: Tool | Callable[..., Any]) -> None:
        if not isinstance(source, Tool) and not callable(source):
            raise DefinitionError(f"A tool is a function or a benchmax.Tool, not {source!r}.")
        tool = source if isinstance(source, Tool) else Tool(function=source)
        inner = getattr(tool.function, "func", tool.function)
        self.name: str = tool.name or getattr(inner, "__name__", "")
        self.aliases = tool.aliases
        if not _NAME.fullmatch(self.name):
            raise DefinitionError(
                f"{self.name!r} is not a tool name. Use benchmax.Tool(name=..., function=...)."
            )
        if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
            raise DefinitionError(f"The tool {self.name} must return its result, not yield it.")
        bound = tool.function.keywords if isinstance(tool.function, functools.partial) else {}
        listed = (tool.input_schema or {}).get("properties", {})
        parameters = {
            name: p for name, p in parameters_of(tool.function).items() if name not in bound or name in listed
        }
        hidden = [
            p
            for p in parameters.values()
            if _is_rollout(p.annotation)
            or (p.name == "rollout" and p.annotation is Any and p.name not in listed)
        ]
        self._leading = sum(p.kind is p.POSITIONAL_ONLY for p in hidden)
        self._named = [p.name for p in hidden if p.kind is not p.POSITIONAL_ONLY]
        shown = {name: p for name, p in parameters.items() if p not in hidden and p.kind not in _VARIADIC}
        if any(p.kind is p.POSITIONAL_ONLY for p in shown.values()):
            raise DefinitionError(f"The tool {self.name} must take its arguments by keyword.")
        # What `**arguments` must not receive: `self`, and whatever else is filled in already.
        self._taken = ({*bound, *_keywords(inner)} - set(shown) - set(listed)) | set(self._named)
        description, notes = read_docstring(inner)
        if tool.input_schema is None:
            schema = self._from_types(shown, notes)
        elif isinstance(tool, UncheckedTool):
            schema, self.check = tool.input_schema, dict
        else:
            schema = tool.input_schema
            self._from_schema(schema, shown, any(p.kind is p.VAR_KEYWORD for p in parameters.values()))
        described = description if tool.description is None else tool.description
        self.definition = {
            "type": "function",
            "function": {"name": self.name, "description": described, "parameters": schema},
        }
        self.function, self._call = tool.function, as_async(tool.function)

    def _from_types(self, shown: dict[str, inspect.Parameter], notes: dict[str, str]) -> dict[str, Any]:
        import pydantic

        adapter = adapter_for(f"The tool {self.name}", shown, open_ended=False)
        try:
            schema: dict[str, Any] = without_titles(adapter.json_schema())
        except pydantic.PydanticUserError as error:
            raise DefinitionError(f"The tool {self.name} has a parameter with no JSON form.") from error
        for name, entry in schema["properties"].items():
            if notes.get(name):
                entry.setdefault("description", notes[name])
            if shown[name].default is not inspect.Parameter.empty:
                entry["default"] = loads(dumps(shown[name].default))

        def check(arguments: dict[str, Any]) -> Any:
            try:
                return adapter.validator.validate_python(arguments)
            except pydantic.ValidationError as error:
                raise ToolError(f"Invalid arguments for {self.name}: {explain(error.errors())}") from None

        self.check = check
        return schema

    def _from_schema(
        self, schema: dict[str, Any], shown: dict[str, inspect.Parameter], open_ended: bool
    ) -> None:
        import jsonschema
        import referencing

        kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
        try:
            kind.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise DefinitionError(
                f"The schema of the tool {self.name} is invalid: {error.message}"
            ) from error
        if not open_ended and (missing := set(schema.get("properties", {})) - set(shown)):
            raise DefinitionError(f"The function of the tool {self.name} does not take {sorted(missing)}.")
        closed = (
            {"additionalProperties": False} if "properties" in schema or not (open_ended or shown) else {}
        )
        # An empty registry, so that a `$ref` never fetches a URL.
        validator = kind({**closed, **schema}, registry=referencing.Registry())
        needed = {name for name, parameter in shown.items() if parameter.default is parameter.empty}

        whole = {
            name
            for name, entry in schema.get("properties", {}).items()
            if isinstance(entry, dict) and entry.get("type") == "integer"
        }

        def check(arguments: dict[str, Any]) -> Any:
            if error := jsonschema.exceptions.best_match(validator.iter_errors(arguments)):
                cause = explain([{"loc": error.absolute_path, "msg": error.message}])
            elif absent := needed - set(arguments):
                cause = f"{min(absent)!r} is required"
            elif extra := set(arguments) & self._taken if open_ended else set(arguments) - set(shown):
                cause = f"{min(extra)!r} is not permitted"
            else:  # To a schema 2.0 is an integer, and to `range` it is not.
                return {name: int(v) if name in whole else v for name, v in arguments.items()}
            raise ToolError(f"Invalid arguments for {self.name}: {cause}")

        self.check = check

    def call(self, rollout: Rollout, arguments: dict[str, Any]) -> Any:
        """Return an awaitable for the result. The arguments have been through `check`."""
        return self._call(*[rollout] * self._leading, **arguments, **dict.fromkeys(self._named, rollout))


def _keywords(function: Any) -> list[str]:
    parameters = inspect.signature(getattr(function, "__func__", function)).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def _is_rollout(annotation: Any) -> bool:
    if isinstance(annotation, str):
        return bool(_ROLLOUT.fullmatch(annotation))
    if typing.get_origin(annotation) in (typing.Union, types.UnionType, typing.Annotated):
        return any(map(_is_rollout, typing.get_args(annotation)))
    return isinstance(annotation, type) and Rollout in annotation.__mro__


def aliases_of(tools: dict[str, BoundTool]) -> dict[str, str]:
    return {alias: name for name, tool in tools.items() for alias in tool.aliases if alias not in tools}


def bind_tools(
    offers: Iterable[tuple[str, Any]], known: Mapping[str, BoundTool] = {}
) -> dict[str, BoundTool]:
    """Join what each `tools` hook returned, after any tools that are `known` already."""
    tools = dict(known)
    origins = dict.fromkeys(known, "the environment")
    for label, offer in offers:
        if not isinstance(offer, Iterable | None) or isinstance(offer, str | dict):
            raise DefinitionError(f"{label} must return a list of tools, not {type(offer).__name__}.")
        for tool in map(BoundTool, offer or ()):
            if tool.name in tools:
                raise DefinitionError(
                    f"Both {origins[tool.name]} and {label} offer a tool named {tool.name!r}."
                )
            tools[tool.name], origins[tool.name] = tool, label
    return tools
