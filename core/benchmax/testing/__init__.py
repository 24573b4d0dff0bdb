"""Auditing an environment: `check_env` is `benchmax check` for your own test suite, and `RunWatch` reads real runs."""

from ._api import check_env, check_env_async
from ._report import CheckFailed, CheckReport, CheckResult
from ._signs import Sign
from ._watch import RunWatch

__all__ = ["CheckFailed", "CheckReport", "CheckResult", "RunWatch", "Sign", "check_env", "check_env_async"]
