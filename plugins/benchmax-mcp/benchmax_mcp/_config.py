"""Read a standard `mcpServers` config."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import yaml

from benchmax import DataError, UsageError
from benchmax.utils import read_text

WORKSPACE = "${{ workspace }}"
_PLACEHOLDER = re.compile(r"\$\{\{\s*(\w+)\s*\}\}")
_MASKED = re.compile("\ue000(\\w+)\ue000")
# Comments and trailing commas in JSON. Strings are matched first, to be kept.
_EDITORS_ALLOW = [
    re.compile(rf'("(?:\\.|[^"\\\n])*")|{extra}') for extra in (r"//.*|/\*(?s:.*?)\*/", r",(?=\s*[]}])")
]
_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
_TRANSPORTS = {"stdio": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")


@attrs.frozen(kw_only=True)
class ServerConfig:
    """One entry of `mcpServers`. Variables are filled in, so any field but the name may hold a secret."""

    name: str
    transport: str
    command: str = attrs.field(default="", repr=False)
    args: tuple[str, ...] = attrs.field(default=(), repr=False)
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    cwd: str | None = None
    url: str = attrs.field(default="", repr=False)
    headers: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    stateless: bool = False
    fork: bool = True
    preload: tuple[str, ...] = ()
    secrets: tuple[str, ...] = attrs.field(default=(), repr=False)

    def redact(self, text: str) -> str:
        """The text without the values that came from environment variables."""
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text


class _Loader(yaml.BaseLoader):
    """Keeps every scalar as written (`007`, `on` and `1.10` are arguments) and refuses repeated keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        own: dict[Any, Any] = {}
        for key_node, value_node in node.value:
            key = self.construct_scalar(key_node)
            if key in own:
                raise yaml.MarkedYAMLError(problem=f"{key!r} appears twice", problem_mark=key_node.start_mark)
            own[key] = self.construct_object(value_node, deep=True)
        merged = own.pop("<<", [])
        for base in reversed(merged if isinstance(merged, list) else [merged]):
            own = {**base, **own}
        return own


def read_config(source: Path | Mapping[str, Any], *, base: Path | None = None) -> list[ServerConfig]:
    """The enabled servers of a YAML or JSON file, or of a mapping.

    `${{ sync_workdir }}` and relative scripts start from `base`, by default the file's folder.
    """
    where = "The MCP config" if isinstance(source, Mapping) else str(source)
    document = source if isinstance(source, Mapping) else _parse(source)
    base = (base or (Path.cwd() if isinstance(source, Mapping) else source.parent)).resolve()
    entries = document.get("mcpServers", document.get("servers")) if isinstance(document, Mapping) else None
    if not isinstance(entries, Mapping) or not entries:
        raise UsageError(f"{where} names no server. It needs `mcpServers:`, then one entry for each.")
    servers = []
    for name, entry in entries.items():
        try:
            if not isinstance(entry, Mapping):
                raise ValueError("must be a mapping with `command` or `url`")
            if not _flag(entry, "disabled", False):
                servers.append(_server(str(name), entry, base))
        except ValueError as error:
            raise UsageError(f"{where}: server {name!r} {error}.") from None
    if not servers:
        raise UsageError(f"{where}: every server is disabled.")
    return servers


def _parse(path: Path) -> Any:
    try:
        text = read_text(path)
    except DataError as error:
        raise UsageError(f"Cannot read the MCP config {error}") from None
    # Braces mean something to YAML, so `args: [${{ sync_workdir }}/x.py]` would not parse as it stands.
    text = _PLACEHOLDER.sub(lambda match: f"\ue000{match[1]}\ue000", text)
    plain = text
    for extra in _EDITORS_ALLOW:
        plain = extra.sub(lambda match: match[1] or "", plain)
    try:
        with contextlib.suppress(ValueError):
            return json.loads(plain)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line} is not valid YAML or JSON: {error.problem}.") from None
    except (yaml.YAMLError, TypeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid YAML or JSON: {error}") from None


def _flag(entry: Mapping[str, Any], key: str, default: bool) -> bool:
    value = str(entry.get(key, default)).lower()
    if value not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError(f"has `{key}: {entry[key]}`, which must be true or false")
    return value in ("true", "yes", "on")


def _shaped(entry: Mapping[str, Any], key: str, kind: type, wording: str) -> Any:
    value = entry.get(key)
    if value in (None, "", "null", "~"):
        return kind()
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if not isinstance(value, kind) or any(isinstance(item, dict | list) for item in items):
        raise ValueError(f"needs `{key}` to be {wording}")
    return value


def _server(name: str, entry: Mapping[str, Any], base: Path) -> ServerConfig:
    secrets: list[str] = []

    def fill(value: object, *, required: bool = True) -> str:
        def variable(match: re.Match[str]) -> str:
            if found := os.environ.get(match[1]):
                if len(found) >= 8 and not os.path.exists(found):
                    secrets.append(found)
                return found
            if match[2] is None and required and match[1] not in os.environ:
                raise ValueError(f"uses the environment variable {match[1]}, which is not set")
            return match[2] if match[2] is not None else "" if match[1] in os.environ else match[0]

        def placeholder(match: re.Match[str]) -> str:
            if match[1] not in ("sync_workdir", "workspace"):
                raise ValueError(f"uses {match[0]}; the placeholders are sync_workdir and workspace")
            return str(base) if match[1] == "sync_workdir" else WORKSPACE

        text = json.dumps(value) if isinstance(value, bool) else _MASKED.sub(r"${{ \1 }}", str(value))
        return _PLACEHOLDER.sub(placeholder, _VARIABLE.sub(variable, text))

    def table(key: str) -> dict[str, str]:
        return {str(k): fill(v) for k, v in _shaped(entry, key, dict, "a mapping of names to text").items()}

    command = fill(_shaped(entry, "command", str, "one program, with its arguments under `args`"))
    url = fill(entry.get("url") or entry.get("serverUrl") or entry.get("httpUrl") or "")
    if bool(command) == bool(url):
        raise ValueError("needs exactly one of `command` and `url`")
    guess = "stdio" if command else "sse" if url.partition("?")[0].rstrip("/").endswith("/sse") else "http"
    stated = str(entry.get("transport") or entry.get("type") or guess)
    transport = _TRANSPORTS.get(re.sub("[-_]", "", stated.lower()))
    if transport is None or (transport == "stdio") != bool(command):
        raise ValueError(f"has transport {stated!r}; use stdio with `command`, and http or sse with `url`")
    if url and not url.startswith(("http://", "https://")):
        raise ValueError("has a `url` that does not start with http:// or https://")

    cwd = fill(entry["cwd"]) if entry.get("cwd") else None
    if cwd and not cwd.startswith(WORKSPACE):
        cwd = str(base / os.path.expanduser(cwd))
    # A server starts in an empty workspace, where a relative script would not be found.
    home = Path(cwd or base)
    args = [fill(arg, required=False) for arg in _shaped(entry, "args", list, "a list, one argument each")]
    args = [str(home / a) if a.endswith(_SCRIPTS) and os.path.isfile(home / a) else a for a in args]
    headers = table("headers")
    if entry.get("auth"):
        if entry["auth"] == "oauth":
            raise ValueError("asks for OAuth, which needs a browser; give a token in `headers` instead")
        headers.setdefault("Authorization", f"Bearer {fill(entry['auth'])}")
    return ServerConfig(
        name=name,
        transport=transport,
        command=str(home / os.path.expanduser(command)) if "/" in command else command,
        args=tuple(args),
        env=table("env"),
        cwd=cwd,
        url=url,
        headers=headers,
        stateless=_flag(entry, "stateless", False),
        fork=_flag(entry, "fork", True),
        preload=tuple(map(str, _shaped(entry, "preload", list, "a list of module names"))),
        secrets=tuple(secrets),
    )
