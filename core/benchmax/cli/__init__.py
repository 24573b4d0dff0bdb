"""The `benchmax` command, and what a plugin's own commands share with it.

A command is a `click.Command` in the entry-point group `benchmax.commands`. A `FatalError` that it raises is
printed, with exit status 2.
"""

from ._arguments import cast_options, env_options, json_option, make_env
from ._config import ConfigurableCommand, current_config, write_config
from ._data_summary import echo_data_summary
from ._main import main, run_async
from ._model_flags import read_price, read_sampling
from ._output import echo_json, echo_table, new_run_folder, printable

__all__ = [
    "ConfigurableCommand",
    "cast_options",
    "current_config",
    "echo_data_summary",
    "echo_json",
    "echo_table",
    "env_options",
    "json_option",
    "main",
    "make_env",
    "new_run_folder",
    "printable",
    "read_price",
    "read_sampling",
    "run_async",
    "write_config",
]
