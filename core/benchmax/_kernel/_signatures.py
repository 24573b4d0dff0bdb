"""Reading a typed Python signature as a JSON schema and a validator, for tools and options alike."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._errors import DefinitionError
from ._rollout import Rollout


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the parameters with their annotations evaluated. One that cannot be stays as its text."""
    target = inspect.unwrap(getattr(function, "func", function))
    scope = {"Rollout": Rollout, **getattr(target, "__globals__", {})}
    scope.update(inspect.getclosurevars(target).nonlocals if inspect.isfunction(target) else {})
    parameters = {}
    for name, parameter in inspect.signature(function).parameters.items():
        annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        holder = type("Holder", (), {"__annotations__": {name: annotation}})
        try:
            annotation = typing.get_type_hints(holder, scope, {}, include_extras=True)[name]
        except (NameError, AttributeError, TypeError):
            annotation = str(annotation)
        parameters[name] = parameter.replace(annotation=annotation)
    return parameters


def read_docstring(documented: object) -> tuple[str, dict[str, str]]:
    """Return a docstring's description, and what it says of each parameter."""
    import docstring_parser

    parsed = docstring_parser.parse(inspect.getdoc(documented) or "")
    notes = {item.arg_name: " ".join((item.description or "").split()) for item in parsed.params}
    return (parsed.description or "").strip(), notes


def adapter_for(label: str, parameters: Mapping[str, inspect.Parameter], *, open_ended: bool) -> Any:
    """Return a pydantic adapter for these keyword arguments. It leaves defaults to the function."""
    import pydantic.fields
    from typing_extensions import TypedDict

    fields: dict[str, Any] = {}
    for name, parameter in parameters.items():
        if isinstance(parameter.annotation, str):
            raise DefinitionError(f"{label}: the type {parameter.annotation} of {name!r} is not importable.")
        kind = parameter.annotation
        if parameter.default is None:
            kind = typing.Optional[kind]  # noqa: UP045
        if isinstance(parameter.default, pydantic.fields.FieldInfo):
            raise DefinitionError(
                f"{label}: write {name}: Annotated[type, Field(...)], not a Field as default."
            )
        fields[name] = kind if parameter.default is parameter.empty else typing.NotRequired[kind]
    arguments = TypedDict("Arguments", fields)  # type: ignore[misc]
    config = pydantic.ConfigDict(
        extra="allow" if open_ended else "forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )
    try:
        return pydantic.TypeAdapter(pydantic.with_config(config)(arguments))
    except pydantic.PydanticUserError as error:
        raise DefinitionError(
            f"{label} has a parameter with no JSON form: {error.message.split('. ')[0]}"
        ) from error


def without_titles(schema: Any, *, names: bool = False) -> Any:
    """Drop the titles that pydantic derives from names; they cost tokens and say nothing."""
    if isinstance(schema, list):
        return [without_titles(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: without_titles(value, names=not names and key in ("properties", "$defs"))
        for key, value in schema.items()
        if names or key != "title"
    }


def explain(errors: Iterable[Any]) -> str:
    """Put pydantic's errors on one line."""
    found = [f"{'.'.join(map(str, error['loc']))}: {error['msg']}".lstrip(": ") for error in errors]
    return "; ".join(found[:5])
