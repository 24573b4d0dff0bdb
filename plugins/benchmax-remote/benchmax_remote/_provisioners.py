"""Where hosts come from, and reading the value of `--hosts`."""

from __future__ import annotations

import contextlib
import inspect
import json
import os
import re
import urllib.parse
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import importlib_metadata
import pydantic
import yaml

from benchmax import DefinitionError, Env, UsageError

_GROUP = "benchmax.provisioners"
_SETTINGS: dict[str, Any] = {"patience_seconds": float, "attempts": int, "same_code": bool, "ca_file": Path}


@runtime_checkable
class Provisioner(Protocol):
    """A source of hosts. Register the class under `benchmax.provisioners`; its arguments are its options.

    `--hosts` names one as `NAME:FIRST_OPTION,KEY=VALUE`, or in a YAML file with the key `provisioner` and its
    options. Ours are `manual`, `local` and `skypilot`.
    """

    def provision(self, env: Env, secret: str, /) -> AbstractAsyncContextManager[Sequence[str]]:
        """Start hosts that serve `env` and accept `secret`, yield their URLs once they answer, then end them."""


class Manual:
    """Hosts that somebody else started.

    Args:
        urls: Their addresses. `HOST:PORT` means `http://HOST:PORT`.
    """

    def __init__(self, urls: list[str]) -> None:
        self.urls = list(dict.fromkeys(_checked(url.strip()) for url in urls if url.strip()))
        if not self.urls:
            raise UsageError("Name at least one host, as in --hosts http://10.0.0.5:8741 or --hosts local:2.")

    @contextlib.asynccontextmanager
    async def provision(self, env: Env, secret: str) -> AsyncIterator[list[str]]:
        yield self.urls


def _checked(text: str) -> str:
    if "@" in text or "?" in text:
        raise UsageError("A host's URL holds no credential or query. The secret goes in BENCHMAX_SECRET.")
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(text if "://" in text else f"http://{text}")
        if parts.scheme in ("http", "https") and parts.hostname and (parts.port or "://" in text):
            return parts.geturl().rstrip("/")
    names = ", ".join(sorted(importlib_metadata.entry_points(group=_GROUP).names))
    raise UsageError(
        f"{text!r} is not a host's URL (http://HOST:PORT), a YAML file, or a provisioner ({names})."
    )


def choose(hosts: Any) -> tuple[Provisioner, dict[str, Any]]:
    """The provisioner that `hosts` describes, and the settings of `Hosts` that it holds besides."""
    if isinstance(hosts, Provisioner):
        return hosts, {}
    if not isinstance(hosts, str | os.PathLike):
        return Manual(list(hosts)), {}
    text = str(os.fspath(hosts)).strip()
    if "://" not in text and text.endswith((".yaml", ".yml", ".json")):
        options = _read_file(Path(text))
        return _build(str(options.pop("provisioner", "manual")), options)
    name, _, rest = text.partition(":")
    if name not in importlib_metadata.entry_points(group=_GROUP).names or name == "manual":
        return Manual(re.split(r"[,\s]+", rest if name == "manual" else text)), {}
    options = {}
    for item in filter(None, rest.split(",")):
        key, equals, value = item.partition("=")
        options[key.strip().replace("-", "_") if equals else ""] = (value if equals else key).strip()
    return _build(name, options)


def _read_file(path: Path) -> dict[str, Any]:
    try:
        options = (json.loads if path.suffix == ".json" else yaml.safe_load)(path.expanduser().read_bytes())
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise UsageError(f"Cannot read the hosts file {path}: {error}") from None
    if isinstance(options, list):
        return {"urls": options}
    if not isinstance(options, Mapping):
        raise UsageError(f"{path} must hold `provisioner:` and its options, or a list of URLs.")
    return {str(key): value for key, value in options.items()}


def _build(name: str, options: dict[str, Any]) -> tuple[Provisioner, dict[str, Any]]:
    points = importlib_metadata.entry_points(group=_GROUP)
    claims = [point for point in points if point.name == name]
    if not claims:
        raise UsageError(f"No provisioner named {name!r}. Choose from: {', '.join(sorted(points.names))}.")
    if len(claims) > 1:
        owners = " and ".join(sorted(point.dist.name for point in claims if point.dist))
        raise UsageError(f"Both {owners} offer the provisioner {name!r}. Uninstall one of them.")
    try:
        cls = claims[0].load()
    except Exception as error:
        raise DefinitionError(f"The provisioner {name!r} failed to import: {error!r}") from error
    parameters = inspect.signature(cls, eval_str=True).parameters
    if "" in options:  # `local:4` gives the first option.
        options[next(iter(parameters), "")] = options.pop("")
    kinds = _SETTINGS | {
        key: Any if p.annotation is p.empty else p.annotation for key, p in parameters.items()
    }
    for key, value in options.items():
        if key not in kinds:
            raise UsageError(f"The provisioner {name} has no option {key!r}. It has: {', '.join(kinds)}.")
        try:
            options[key] = pydantic.TypeAdapter(kinds[key]).validate_python(value)
        except pydantic.ValidationError as error:
            raise UsageError(
                f"Bad value for {key!r} of the provisioner {name}: {error.errors()[0]['msg']}."
            ) from None
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty and key not in options:
            raise UsageError(f"The provisioner {name} needs the option {key!r}.")
    settings = {key: options.pop(key) for key in _SETTINGS if key in options and key not in parameters}
    return cls(**options), settings
