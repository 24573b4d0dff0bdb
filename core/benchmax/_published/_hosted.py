"""What a file imports to reach the published project's hosted service. It imports, and refuses when it is used.

Files keep their launch code beside their environment, so refusing the import would refuse the environment too.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, NoReturn
from urllib.parse import urlsplit

from .._kernel._errors import UsageError
from .._kernel._supervision import current_rollout
from .._plumbing._secrets import remember

TokenProvider = Callable[[], str]
_KEY_VARIABLE = "PLATFORM_API_KEY"


def _refuse(message: str) -> NoReturn:
    # Rewards often catch every exception and return zeros. The rollout is then unscored all the same.
    if rollout := current_rollout.get(None):
        rollout.fail("reward", RuntimeError(message))
    raise UsageError(message)


def unavailable(name: str) -> type:
    """Return a class that can be imported, and named in annotations, but not called."""

    def refuse(*_args: Any, **_kwargs: Any) -> NoReturn:
        _refuse(
            f"{name} belongs to the published project's hosted service, which benchmax does not use. "
            "Give this file to `benchmax check`, `run`, `train` or `bundle` instead."
        )

    return type(name.rpartition(".")[2], (), {"__new__": refuse})


RolloutClient = unavailable("RolloutClient")
StorageClient = unavailable("StorageClient")
TrainerClient = unavailable("TrainerClient")
UploadedTrainingRun = unavailable("UploadedTrainingRun")
ValidationReport = unavailable("ValidationReport")
ensure_session = unavailable("ensure_session")
run_validate_probe = unavailable("run_validate_probe")
upload_training_run = unavailable("upload_training_run")
validate_env = unavailable("validate_env")


def _address(variable: str, host: str, path: str = "") -> str:
    domain = os.environ.get("CASTFORM_BASE_DOMAIN") or "castform.com"
    return os.environ.get(f"CASTFORM_{variable}_URL") or f"https://{host}.{domain}{path}"


llm_url = functools.partial(_address, "LLM", "llm", "/v1")
platform_url = functools.partial(_address, "PLATFORM", "api")
web_app_url = functools.partial(_address, "WEB_APP", "app")


def _read_key(variable: str) -> str:
    key = os.environ.get(variable) or _refuse(f"This environment needs a key. Set the variable {variable}.")
    remember(key)
    return key


def env_token(env_var: str) -> TokenProvider:
    return functools.partial(_read_key, env_var)


def platform_bearer() -> str:
    return _read_key(_KEY_VARIABLE)


def as_token_provider(value: str | TokenProvider | None, default: TokenProvider) -> TokenProvider:
    return functools.partial(str, value) if isinstance(value, str) else value or default


def resolve_token_provider(api_key: str | None, token_provider: TokenProvider | None = None) -> TokenProvider:
    return as_token_provider(api_key or token_provider, platform_bearer)


def resolve_judge_key(api_key: str, base_url: str | None = None) -> str | None:
    """Return the key for a judge, or None to send none. OpenAI's key goes to OpenAI alone."""
    is_openai = not base_url or urlsplit(base_url).hostname == "api.openai.com"
    return api_key or os.environ.get("OPENAI_API_KEY" if is_openai else _KEY_VARIABLE)
