"""Reinforcement-learning environments for language models: data, tools and rewards, loaded by name."""

from ._answers._grading import grade_answer, second_opinion
from ._answers._match import AnswerMatch, match_answer
from ._answers._normalizing import normalize_answer, token_f1
from ._builtin._cast import Cast
from ._builtin._game import Game
from ._builtin._mixture import Mixture
from ._bundles import bundle_digest, dump_bundle, inspect_bundle, load_bundle, local_wheels, validate_bundle
from ._data._cache import cache_dir
from ._data._golds import MissingGold, accepted_answers
from ._data._locate import read_rows
from ._kernel._answer import find_answer, visible_text
from ._kernel._delegation import Delegator, part_for, part_name
from ._kernel._env import Env
from ._kernel._errors import (
    BenchmaxError,
    BundleDependencyError,
    BundleError,
    BundleValidationError,
    BundlingError,
    ContextExceeded,
    DataError,
    DefinitionError,
    EndpointError,
    FatalError,
    IncompatiblePythonError,
    SkipExample,
    StartError,
    ToolError,
    UsageError,
)
from ._kernel._hookspec import hookimpl
from ._kernel._play import play
from ._kernel._players import Player, ReferencePlayer
from ._kernel._records import (
    Cheat,
    Conversation,
    Diagnosis,
    Event,
    Example,
    Outcome,
    Policy,
    Reply,
    Request,
    StopReason,
    ToolResult,
)
from ._kernel._rollout import Rollout
from ._kernel._spec import Spec
from ._kernel._tokens import Sample, Segment
from ._kernel._tool_calls import text_calls
from ._kernel._tools import Tool
from ._kernel._tracking import log_env
from ._loading._make import make
from ._models._auth import AuthContext, EnvAuth, InjectedAuth, ModelAuth, StaticBearerAuth, bind_model_auth
from ._models._endpoint import Endpoint
from ._models._policies import ScriptedPolicy, TextTools
from ._models._text_tools import render_text_tools
from ._runs._reader import Run
from ._runs._rescore import rescore
from ._runs._runner import Runner, run
from ._runs._summary import Mean, Summary
from ._runs._tracker_split import split_trackers
from ._runs._training import record_training
from ._version import __version__
from ._wiring import connect_layers

__all__ = [
    "AnswerMatch",
    "AuthContext",
    "BenchmaxError",
    "BundleDependencyError",
    "BundleError",
    "BundleValidationError",
    "BundlingError",
    "Cast",
    "Cheat",
    "ContextExceeded",
    "Conversation",
    "DataError",
    "DefinitionError",
    "Delegator",
    "Diagnosis",
    "Endpoint",
    "EndpointError",
    "Env",
    "EnvAuth",
    "Event",
    "Example",
    "FatalError",
    "Game",
    "IncompatiblePythonError",
    "InjectedAuth",
    "Mean",
    "MissingGold",
    "Mixture",
    "ModelAuth",
    "Outcome",
    "Player",
    "Policy",
    "ReferencePlayer",
    "Reply",
    "Request",
    "Rollout",
    "Run",
    "Runner",
    "Sample",
    "ScriptedPolicy",
    "Segment",
    "SkipExample",
    "Spec",
    "StartError",
    "StaticBearerAuth",
    "StopReason",
    "Summary",
    "TextTools",
    "Tool",
    "ToolError",
    "ToolResult",
    "UsageError",
    "__version__",
    "accepted_answers",
    "bind_model_auth",
    "bundle_digest",
    "cache_dir",
    "dump_bundle",
    "find_answer",
    "grade_answer",
    "hookimpl",
    "inspect_bundle",
    "load_bundle",
    "local_wheels",
    "log_env",
    "make",
    "match_answer",
    "normalize_answer",
    "part_for",
    "part_name",
    "play",
    "read_rows",
    "record_training",
    "render_text_tools",
    "rescore",
    "run",
    "second_opinion",
    "split_trackers",
    "text_calls",
    "token_f1",
    "validate_bundle",
    "visible_text",
]

connect_layers()
