"""Model credentials: explicit, resolved for each request, and never shown."""

from __future__ import annotations

import contextlib
import contextvars
import os
from collections.abc import Iterator, Mapping
from typing import Protocol, runtime_checkable

import attrs

from .._kernel._errors import UsageError
from .._plumbing._secrets import remember


@attrs.frozen(kw_only=True)
class AuthContext:
    """The request that needs a credential."""

    url: str = ""
    model: str = ""
    rollout_id: str | None = None


@runtime_checkable
class ModelAuth(Protocol):
    async def headers_for_request(self, context: AuthContext, /) -> Mapping[str, str]:
        """Return the headers to add. It is asked again for each request and each retry."""


def _bearer(token: str, origin: str) -> dict[str, str]:
    token = token.strip()
    if not token or not token.isascii() or not token.isprintable():
        raise UsageError(f"{origin} is empty, or holds characters that a header cannot.")
    remember(token)
    return {"Authorization": f"Bearer {token}"}


@attrs.frozen
class StaticBearerAuth:
    """A token given in code. It cannot be bundled; use `EnvAuth` or `InjectedAuth` for that."""

    token: str = attrs.field(repr=False)

    async def headers_for_request(self, context: AuthContext, /) -> Mapping[str, str]:
        return _bearer(self.token, "The bearer token")


@attrs.frozen
class EnvAuth:
    """A bearer token read from an environment variable."""

    variable: str

    async def headers_for_request(self, context: AuthContext, /) -> Mapping[str, str]:
        if self.variable not in os.environ:
            # A key pasted in place of the variable's name must not be printed.
            name = (
                self.variable
                if self.variable.isidentifier() and self.variable.isupper()
                else "that you named"
            )
            raise UsageError(f"The environment variable {name} is not set. It should hold the API key.")
        return _bearer(os.environ[self.variable], f"The environment variable {self.variable}")


_bound: contextvars.ContextVar[Mapping[str, ModelAuth]] = contextvars.ContextVar("model_auth")


@attrs.frozen
class InjectedAuth:
    """A credential that whoever runs the environment supplies, with `bind_model_auth`."""

    name: str

    async def headers_for_request(self, context: AuthContext, /) -> Mapping[str, str]:
        auth = _bound.get({}).get(self.name)
        if auth is None:
            raise UsageError(f"No credential is bound to {self.name!r}. Use benchmax.bind_model_auth.")
        return await auth.headers_for_request(context)


@contextlib.contextmanager
def bind_model_auth(bindings: Mapping[str, ModelAuth]) -> Iterator[None]:
    """Give `InjectedAuth` names their credentials, for this block and the tasks and hooks that it starts."""
    for name, auth in bindings.items():
        if isinstance(auth, InjectedAuth) or not isinstance(auth, ModelAuth):
            raise UsageError(f"Bind {name!r} to a real credential, such as StaticBearerAuth or EnvAuth.")
    token = _bound.set({**_bound.get({}), **bindings})
    try:
        yield
    finally:
        _bound.reset(token)
