"""Exceptions, sorted by who must act.

BenchmaxError
├── ToolError             the model: it reads the message and goes on
├── SkipExample           nobody: the row is dropped
├── StartError            nobody: one rollout is unscored
├── EndpointError         nobody: one rollout is unscored
│   └── ContextExceeded   nobody: the rollout is scored as it stands
└── FatalError            the user: the whole run stops
    └── UsageError        a wrong name, option, address or folder
        ├── DataError         a file that cannot be read as examples, and: MissingGold
        ├── DefinitionError   a mistake in an environment or plugin
        └── BundleError       a damaged bundle, and: BundlingError, BundleValidationError,
                              BundleDependencyError, IncompatiblePythonError
"""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._records import Outcome


class BenchmaxError(Exception):
    """The base of every error that benchmax raises on purpose.

    Set `outage` on any exception that says a server is out of service: "certain" if no request can succeed until
    somebody acts, and "possible" if this request alone may be the trouble. A run stops for the first, and for a
    streak of the second. A resume plays both again.
    """

    outage: str | None = None


class ToolError(BenchmaxError):
    """Raise this in a tool for the model's own mistake. The model reads the message."""


class SkipExample(BenchmaxError):
    """Raise this in `preprocess` to drop the row. The message is counted in the run's report."""


class StartError(BenchmaxError):
    """A rollout could not be set up. `outcome` is its unscored record, ready for `score_group`."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(f"Could not start rollout {outcome.rollout_id}: {outcome.error}")
        self.outcome = outcome

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.outcome,)


class EndpointError(BenchmaxError):
    """The model's server gave no usable reply, retries included."""


class ContextExceeded(EndpointError):
    """Raise this in a policy when the transcript no longer fits the model."""


class FatalError(BenchmaxError):
    """Every rollout would fail the same way, so the run stops. Raise it from any hook, tool or policy."""


class UsageError(FatalError):
    """A name, option, address or folder is wrong."""


class DataError(UsageError):
    """Data cannot be read as examples. The message names the file, the line and the cause."""


class DefinitionError(UsageError):
    """An environment or plugin breaks the contract."""


class BundleError(UsageError):
    """A bundle is damaged, altered, too large or too new. Also the base of the other bundle errors."""


class BundlingError(BundleError):
    """An environment cannot be bundled as it stands."""


class BundleValidationError(BundleError):
    """A bundle did not load, or did not give its recorded rewards, in a clean environment."""


class BundleDependencyError(BundleError):
    """A bundle's dependency is missing, has the wrong version or cannot be installed."""


class IncompatiblePythonError(BundleError):
    """A bundle holds pickles that another version of Python made."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that names the closest known word, or else all of them."""
    choices = sorted(known)
    if close := difflib.get_close_matches(word[:100].lower(), choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none."
