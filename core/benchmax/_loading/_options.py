"""Options: a constructor's typed arguments, given as Python values or as text from the command line."""

from __future__ import annotations

import contextlib
import inspect
import typing
from collections.abc import Mapping
from typing import Any

from .._kernel._errors import DefinitionError, FatalError, UsageError, suggest
from .._kernel._signatures import explain, parameters_of, read_docstring
from .._plumbing._json import loads
from .._plumbing._secrets import is_secret, redact

Parameters = dict[str, inspect.Parameter]


def constructor_parameters(cls: type) -> tuple[Parameters, bool]:
    """Return a class's options, following `**kwargs` to its bases, and whether it takes any name at all."""
    found: Parameters = {}
    open_ended = False
    for base in cls.__mro__[:-1]:
        if "__init__" not in vars(base):
            continue
        parameters = list(parameters_of(vars(base)["__init__"]).values())[1:]
        for parameter in parameters:
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                found.setdefault(parameter.name, parameter)
        if not (open_ended := any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)):
            break
    return found, open_ended


def convert(label: str, name: str, annotation: Any, value: Any) -> Any:
    """Validate one value. Text that does not fit as it is gets read as JSON."""
    import pydantic

    if annotation is Any or isinstance(annotation, str):
        return value
    try:
        adapter = pydantic.TypeAdapter(list[annotation], config={"arbitrary_types_allowed": True})
    except Exception:  # A protocol, for one, cannot be checked.
        return value
    candidates = [value]
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            parsed = loads(value)
            candidates.insert(0 if isinstance(parsed, dict | list | None) else 1, parsed)
        candidates.append([item.strip() for item in value.split(",")])
    problems = []
    for candidate in candidates:
        try:
            return adapter.validate_python([candidate])[0]
        except pydantic.ValidationError as error:
            problems.append(explain({**problem, "loc": problem["loc"][1:]} for problem in error.errors()))
    shown = "" if is_secret(name, value) else f" {redact(value, name)!r:.80}"
    raise UsageError(f"Bad value{shown} for the option {name!r} of {label}: {problems[0]}")


def check_options(
    label: str, cls: type, options: Mapping[str, Any], also: Mapping[str, Any] = {}
) -> dict[str, Any]:
    """Return the options as the constructor takes them. `also` lists further names, for suggestions."""
    parameters, open_ended = constructor_parameters(cls)
    checked = {}
    for name, value in options.items():
        if name in parameters:
            annotation, default = parameters[name].annotation, parameters[name].default
            if (
                annotation is Any
                and isinstance(value, str)
                and isinstance(default, int | float | list | dict)
            ):
                annotation = type(default)
            checked[name] = value if value is default else convert(label, name, annotation, value)
        elif open_ended:
            checked[name] = value
        else:
            raise UsageError(f"{label} has no option {name!r}. {suggest(name, [*parameters, *also])}")
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in checked and not open_ended:
            raise UsageError(f"{label} needs the option {name!r}.")
    return checked


@contextlib.contextmanager
def constructing(label: str) -> typing.Iterator[None]:
    """Report a constructor's failure as the user's bad option or the author's mistake."""
    try:
        yield
    except FatalError:
        raise
    except (ValueError, OSError) as error:
        raise UsageError(f"{label}: {error}") from error
    except Exception as error:
        raise DefinitionError(f"{label} could not be built: {error!r}") from error


def describe_options(cls: type) -> list[dict[str, Any]]:
    """Return the name, type, default and description of each option."""
    notes: dict[str, str] = {}
    for base in reversed(cls.__mro__[:-1]):
        notes |= read_docstring(base)[1] | read_docstring(vars(base).get("__init__"))[1]
    return [
        {
            "name": name,
            "type": inspect.formatannotation(parameter.annotation).replace("collections.abc.", ""),
            "required": parameter.default is parameter.empty,
            "default": None if parameter.default is parameter.empty else redact(parameter.default, name),
            "description": notes.get(name, ""),
        }
        for name, parameter in constructor_parameters(cls)[0].items()
    ]
