"""`benchmax.auth`: our credentials, and the published description of a request."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Mapping
from typing import Any

from .._kernel._errors import UsageError
from .._models import _auth
from .._models._auth import AuthContext, EnvAuth
from .._models._auth import ModelAuth as ModelAuth
from .._models._auth import StaticBearerAuth as StaticBearerAuth
from .._models._auth import bind_model_auth as bind_model_auth
from .._plumbing._loops import run_sync


@dataclasses.dataclass(frozen=True)
class ModelRequestContext:
    base_url: str
    model: str
    rollout_id: str

    @property
    def url(self) -> str:
        """The name that our own credentials know."""
        return self.base_url


class InjectedAuth(_auth.InjectedAuth):
    """No hosted service binds these, so one that is left unbound reads the variable `BENCHMAX_KEY_<NAME>`."""

    async def headers_for_request(self, context: AuthContext, /) -> Mapping[str, str]:
        if self.name in _auth._bound.get({}):
            return await super().headers_for_request(context)
        variable = f"BENCHMAX_KEY_{re.sub(r'[^A-Z0-9]', '_', self.name.upper())}"
        if variable not in os.environ:
            raise UsageError(
                f"No credential is bound to {self.name!r}. Set the variable {variable}, or use bind_model_auth."
            )
        return await EnvAuth(variable).headers_for_request(context)


@dataclasses.dataclass(frozen=True)
class AuthInContext:
    """A credential for our clients, which asks the author's own with the context that it expects."""

    auth: ModelAuth
    context: ModelRequestContext

    async def headers_for_request(self, _: AuthContext, /) -> Mapping[str, str]:
        return await self.auth.headers_for_request(self.context)  # type: ignore[arg-type]


class RequestModelAuth(AuthInContext):
    """The same, as the `auth` of an httpx client."""

    def __call__(self, request: Any) -> Any:
        request.headers.update(run_sync(self.headers_for_request(AuthContext())))
        return request
