"""What an environment is made from."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs

from .._plumbing._json import dumps, loads
from .._plumbing._secrets import redact

READING = ("columns", "prompt_template", "encoding")


@attrs.frozen(kw_only=True, repr=False)
class Spec:
    """The arguments of `make`. `name` is an entry point's name, a path, or the class itself.

    `selection` is a file of examples chosen from a run, when that was given as data; `data` is then the run's.
    """

    name: str | type
    data: Any = None
    plugins: Sequence[Any] = ()
    options: Mapping[str, Any] = attrs.Factory(dict)
    selection: str | None = None
    columns: Mapping[str, str] = attrs.Factory(dict)
    prompt_template: str | None = None
    encoding: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__init__(**state)  # type: ignore[misc]  # An older pickle lacks the newer fields.

    @property
    def reading(self) -> dict[str, Any]:
        """Those of `columns`, `prompt_template` and `encoding` that are set, as arguments for `make`."""
        return {name: value for name in READING if (value := getattr(self, name))}

    @classmethod
    def _of_call(cls, env_class: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Self:
        names = list(inspect.signature(env_class.__init__).parameters)[1:] if args else []  # type: ignore[misc]
        return cls(name=env_class, options=dict(zip(names, args, strict=False)) | kwargs)

    def to_json(self) -> dict[str, Any]:
        """Return the spec as it is stored: secrets redacted, and objects reduced to their class's name."""
        data = os.fspath(self.data) if isinstance(self.data, str | os.PathLike) else None
        fields = {"name": self.name, "data": data, "plugins": self.plugins, "options": self.options}
        fields |= {"selection": self.selection} if self.selection else {}
        stored: dict[str, Any] = loads(dumps(redact(fields)))
        return stored | self.reading

    def __repr__(self) -> str:
        return f"Spec({self.to_json()})"
