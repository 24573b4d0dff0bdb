"""Training rows that carry their environment's spec and their example, so any worker can play them."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from benchmax import Env, Example, UsageError

from ._messages import has_media, role_and_text
from ._signals import refuse_group_rewards, refuse_roles

NAME = "benchmax"
SKYRL_SCORES_ALONE = "it asks for each rollout's reward before its siblings have ended"


def to_json(value: Any) -> str:
    """Hold any value in a text column: Parquet has no type for `{}`, or for a gold that is now 12, now "a"."""
    return json.dumps(value, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _absolute(value: Any) -> Any:
    """Make a path that exists, or `file.py:Class`, independent of the worker's folder."""
    if not isinstance(value, str):
        return value
    path, colon, attribute = value.rpartition(":") if ".py:" in value else (value, "", "")
    path = os.path.expanduser(path)
    return os.path.abspath(path) + colon + attribute if os.path.exists(path) else value


def _names_a_path(env: Env, option: str, value: Any) -> bool:
    """A bare word, which may equal a folder's name by chance, is a path only if its option is typed as one."""
    if not isinstance(value, str):
        return False
    plugin, _, name = option.rpartition(".")
    owner = env.active_plugins.get(plugin) if plugin else env
    parameter = inspect.signature(type(owner).__init__).parameters.get(name)
    return os.sep in value or os.path.isfile(value) or bool(parameter and "Path" in str(parameter.annotation))


def _code_path(name: Any) -> Any:
    """A folder that happens to be called `math` must not stand in for the installed name."""
    is_file = isinstance(name, str) and (name.lower().endswith((".py", ".bmx")) or ".py:" in name)
    return _absolute(name) if is_file else name


def portable_spec(env: Env) -> str:
    """Return the arguments of `make` as JSON, or refuse if another process could not use them."""
    spec, stored = env.origin, env.origin.to_json()
    if not isinstance(spec.name, str):
        raise UsageError(
            f"Workers load {env.name} by name. Make it from an installed name, a file or a bundle."
        )
    for field in ("plugins", "options"):
        if stored[field] != json.loads(to_json(getattr(spec, field))):
            raise UsageError(
                f"The {field} of {env.name} hold a secret or a Python object, which a training row cannot carry. "
                "Name plugins, and give secrets through environment variables."
            )
    options = {
        key: _absolute(value) if _names_a_path(env, key, value) else value
        for key, value in stored["options"].items()
    }
    plugins = [
        [_code_path(p[0]), *p[1:]] if isinstance(p, list) else _code_path(p) for p in stored["plugins"]
    ]
    fields = {
        "name": _code_path(spec.name),
        "data": _absolute(stored["data"]),
        "plugins": plugins,
        "options": options,
    }
    return json.dumps(fields | spec.reading, sort_keys=True)


def examples_in_shares(env: Env, split: str | None) -> Iterator[Example]:
    """A trainer shuffles its data set, so a mixture's weights count only if its small parts repeat."""
    in_shares = getattr(env, "examples_in_shares", None) if split not in ("eval", "test") else None
    examples: Iterator[Example] = (in_shares or env.examples)(split)
    return examples


def text_prompt(env: Env, example: Example) -> list[dict[str, str]]:
    """Return the prompt for a trainer's data set, which it only measures and logs."""
    messages = env.initial_messages(example)
    if has_media(messages):
        raise UsageError(
            f"Example {example.source_id or example.id} holds an image; this trainer gets only text."
        )
    return role_and_text(messages)


def _portable_cast(cast: Mapping[str, Any]) -> dict[str, str]:
    """Return the column that has a worker play with `Cast`'s arguments."""
    given = {key: value for key, value in cast.items() if value}
    if "agent" in given:
        given["agent"] = _code_path(given["agent"])
    if "roles" in given:
        pairs = (pair.partition("=") for pair in given["roles"])
        given["roles"] = [f"{role}={_code_path(player)}" for role, _, player in pairs]
    return {"benchmax_cast": json.dumps(given)} if given.keys() - {"sampling"} else {}


def verl_rows(env: Env, split: str | None = None, cast: Mapping[str, Any] = {}) -> Iterator[dict[str, Any]]:
    """Stream a split as rows for verl's `RLHFDataset`."""
    return verl_rows_of(env, examples_in_shares(env, split), cast)


def verl_rows_of(env: Env, examples: Iterable[Example], cast: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    spec, company = portable_spec(env), _portable_cast(cast)
    for index, example in enumerate(examples):
        gold = example.ground_truth
        yield {
            "data_source": env.name,
            "agent_name": NAME,
            "prompt": text_prompt(env, example),
            "reward_model": {
                "style": "rule",
                "ground_truth": gold if isinstance(gold, str) else to_json(gold),
            },
            "extra_info": {
                "index": index,
                "benchmax_spec": spec,
                "benchmax_example": to_json(example.to_json()),
                **company,
            },
        }


def skyrl_rows(env: Env, split: str | None = None) -> Iterator[dict[str, Any]]:
    """Stream an environment's examples as rows for SkyRL's `PromptDataset`."""
    refuse_group_rewards(env, "SkyRL", SKYRL_SCORES_ALONE)
    refuse_roles(env, "SkyRL")
    spec = portable_spec(env)
    for example in examples_in_shares(env, split):
        yield {
            "data_source": env.name,
            "env_class": NAME,
            "prompt": text_prompt(env, example),
            "benchmax_spec": spec,
            "benchmax_example": to_json(example.to_json()),
        }


def read_row(columns: Mapping[str, Any] | None, export_format: str) -> tuple[str, Example]:
    """Return the spec and the example that a row carries."""
    if not columns or not columns.get("benchmax_spec") or not columns.get("benchmax_example"):
        raise UsageError(
            f"This row names no environment. Write rows with `benchmax export --format {export_format}`."
        )
    return columns["benchmax_spec"], Example.from_json(json.loads(columns["benchmax_example"]))
