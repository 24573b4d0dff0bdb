"""`benchmax run`."""

from __future__ import annotations

import functools
import gc
import inspect
import shutil
import sys
from pathlib import Path
from typing import Any

import click

from .._builtin._cast import Cast
from .._kernel._delegation import leaf_parts
from .._kernel._env import Env
from .._kernel._errors import FatalError, UsageError
from .._kernel._players import Player, ReferencePlayer
from .._kernel._records import Policy
from .._loading._discovery import entries, load_entry
from .._models._auth import EnvAuth
from .._models._endpoint import Endpoint
from .._models._policies import TextTools
from .._runs._runner import Runner, run
from .._runs._summary import Summary
from .._runs._tracker_split import split_trackers
from ._arguments import cast_options, env_options, json_option, make_env
from ._config import ConfigurableCommand, current_config, write_config
from ._data_summary import echo_data_summary
from ._main import OWN_PROCESS, run_async
from ._model_flags import read_price, read_sampling
from ._output import echo_json, new_run_folder, printable
from ._summary import echo_summary, exit_status, progress_bar
from ._watcher import Watched, watch

_COUNT = click.IntRange(min=1)
_SETTINGS = ("split", "limit", "group_size", "in_flight", "retry_unscored", "max_cost")


@click.command("run", cls=ConfigurableCommand)
@click.argument("name", metavar="ENV")
@env_options
@click.option("--split", metavar="NAME", help="The split to run.  [default: eval, or all of a single file]")
@click.option("-n", "--examples", "limit", type=_COUNT, metavar="N", help="Examples to run.  [default: all]")
@click.option(
    "-g",
    "--group-size",
    type=click.IntRange(1, 4096),
    default=1,
    metavar="N",
    help="Rollouts for each example.",
)
@click.option(
    "-c", "--in-flight", type=click.IntRange(1, 10**6), default=64, metavar="N", help="Rollouts at once."
)
@click.option(
    "--model",
    metavar="NAME",
    help="The model on --base-url, or POLICY:NAME.  [default: the reference player]",
)
@click.option(
    "--base-url", metavar="URL", help="An OpenAI-compatible server, such as http://127.0.0.1:8000/v1."
)
@click.option("--api-key-env", metavar="VAR", help="The environment variable that holds the API key.")
@click.option("--temperature", type=click.FloatRange(min=0), metavar="T")
@click.option("--max-tokens", type=_COUNT, metavar="N", help="Tokens in each reply.")
@click.option(
    "--sampling", multiple=True, metavar="KEY=JSON", help="Another field of the request, such as top_p=0.9."
)
@click.option(
    "--request-timeout", type=click.FloatRange(min=0, min_open=True), default=600, metavar="SECONDS"
)
@click.option("--retries", type=click.IntRange(min=0), default=5, metavar="N", help="For each request.")
@click.option(
    "--text-tools", is_flag=True, help="Describe tools in the system prompt, for a model with no tool calls."
)
@click.option("--capture-tokens", is_flag=True, help="Store the sampled token ids (vLLM and SGLang).")
@cast_options
@click.option(
    "--runner", metavar="NAME[:SETTING]", help="Play groups elsewhere, with a runner from `benchmax list`."
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="An existing run resumes.  [default: runs/...]",
)
@click.option(
    "--retry-unscored", is_flag=True, help="On a resume, replay the groups with an unscored rollout."
)
@click.option(
    "--skip-crashed",
    is_flag=True,
    help="Go on without an example whose reward or tool kills or freezes the run.",
)
@click.option("--price", metavar="IN,OUT", help="The model's, in dollars per million tokens.")
@click.option(
    "--max-cost",
    type=click.FloatRange(min=0),
    metavar="DOLLARS",
    help="Stop, resumably, once the run has cost this.",
)
@json_option
def run_command(name: str, out: Path | None, as_json: bool, **flags: Any) -> None:
    """Play an environment against a model, and store the rewards."""
    alone = click.get_current_context().obj is OWN_PROCESS
    # With a runner, rewards and tools run in other processes, and cannot bring this one down.
    plays_here = all(flags[name] is None for name in ("runner", *(str(flag.name) for flag in _RUNNER_FLAGS)))
    watched = watch(skip_crashed=flags["skip_crashed"]) if alone and plays_here else Watched()
    if watched.resumed:  # Retrying the unscored after each crash would meet the same crashes for ever.
        out, flags["retry_unscored"] = watched.resumed, False
    try:
        status = _run(name, out, as_json, flags, watched)
    except SystemExit as stop:
        if stop.code:
            raise
        raise FatalError("The run is unfinished: the environment's code called sys.exit.") from stop
    finally:
        watched.ended()
    sys.exit(status)


def _run(name: str, out: Path | None, as_json: bool, flags: dict[str, Any], watched: Watched) -> int:
    # Rollouts make many short-lived objects and few cycles; the default collects far too often for that.
    gc.set_threshold(20_000, 20, 20)
    env = make_env(name, flags["data"], flags["options"], flags["plugins"])
    echo_data_summary(env, flags["split"])
    runner = _runner(env, flags)
    policy = _player(env, flags, elsewhere=runner is not None)
    settings = {key: flags[key] for key in _SETTINGS}
    settings["price"] = None if flags["price"] is None else read_price(flags["price"])
    named, out = out is not None, out or new_run_folder(env.name)
    settings["skip_crashed"] = flags["skip_crashed"] and watched.may_blame(out)
    config = current_config()
    try:
        with progress_bar() as draw:

            def progress(summary: Summary, due: int | None) -> None:
                if config:  # By the first report, the folder has been accepted as this run's.
                    write_config(out, config)
                    config.clear()
                    watched.began(out, env.reward_timeout_seconds)
                draw(summary, due)

            work = run(env, policy, out=out, runner=runner, progress=progress, **settings)
            summary = run_async(watched.beating(work))
    except BaseException:
        if (out / "rollouts.jsonl").is_file() and (out / "rollouts.jsonl").stat().st_size:
            click.echo(
                f"Finished groups are in {printable(out)}. To resume, run again with that as --out.", err=True
            )
        elif not named:
            shutil.rmtree(out, ignore_errors=True)
        raise
    if as_json:
        echo_json(summary | {"out": out})
    else:
        player = "the reference player" if isinstance(policy, ReferencePlayer) else "the ground truth"
        echo_summary(
            printable(f"{env.name} with {flags['model'] or player}{_company(flags)}"),
            summary,
            env.effective_weights,
        )
        click.echo(f"Stored in {printable(out)}")
    return exit_status(summary)


def _company(flags: dict[str, Any]) -> str:
    if agent := flags["agent"] or flags["agent_command"]:
        return f" in the agent {agent}"
    return f" against {', '.join(flags['roles'])}" if flags["roles"] else ""


def _player(env: Env, flags: dict[str, Any], *, elsewhere: bool) -> Policy | Player:
    company = {key: flags[key] for key in ("agent", "agent_command", "roles") if flags[key] not in (None, ())}
    sampling = read_sampling(flags)
    if company and elsewhere:
        raise UsageError("An agent or an opponent plays in this process, so it cannot go with a runner.")
    if not flags["model"]:
        if flags["base_url"] or sampling or flags["api_key_env"] or company:
            raise UsageError("Name the model with --model.")
        if not all(getattr(part, "reference", None) for part in leaf_parts(env)):
            return _gold_player(env, flags["split"])
        click.echo("No --model was given, so the environment's reference player plays.", err=True)
        return ReferencePlayer()
    policy = functools.partial(named_policy, flags=flags, sampling=sampling)
    cast = Cast(env, **company, sampling=sampling, served=policy if flags["base_url"] else None)
    return cast.around(policy(flags["model"]))


def _gold_player(env: Env, split: str | None) -> Player:
    from ..testing._gold_player import gold_player

    # On a copy, so that trackers and the reading of the data see only the run.
    player = run_async(gold_player(split_trackers(env)[0], split))
    click.echo(
        "No --model was given and there is no reference player, so the ground truth is played.", err=True
    )
    return player


def named_policy(model: str, flags: dict[str, Any], sampling: dict[str, Any]) -> Policy:
    base_url = flags["base_url"]
    scheme, colon, rest = model.partition(":")
    policy: Policy
    installed = colon and scheme in {entry.name for entry in entries("policies")}
    factory = load_entry("policies", scheme) if installed else None
    if base_url:
        # A policy that takes `base_url` stands in for Endpoint. Otherwise the colon is part of the model's name.
        own = factory if factory and "base_url" in inspect.signature(factory).parameters else None
        policy = (own or Endpoint)(
            rest if own else model,
            base_url=base_url,
            auth=EnvAuth(flags["api_key_env"]) if flags["api_key_env"] else None,
            timeout_seconds=flags["request_timeout"],
            retries=flags["retries"],
            capture_tokens=flags["capture_tokens"],
            **sampling,
        )
    elif factory and "base_url" not in inspect.signature(factory).parameters:
        policy = factory(rest, **sampling)
    else:
        missing = (
            f" Or install the package that offers the policy {scheme!r}." if colon and not factory else ""
        )
        raise UsageError(
            f"Give the server's address with --base-url, such as http://127.0.0.1:8000/v1.{missing}"
        )
    return TextTools(policy) if flags["text_tools"] else policy


def _runner(env: Env, flags: dict[str, Any]) -> Runner | None:
    chosen = {flag.opts[0][2:]: flags[str(flag.name)] for flag in _RUNNER_FLAGS}
    chosen = {name: setting for name, setting in chosen.items() if setting is not None}
    if len(chosen) + (flags["runner"] is not None) > 1:
        raise UsageError(f"Choose one of --runner, {' and '.join(f'--{name}' for name in chosen)}.")
    if flags["runner"] is not None:
        name, _, setting = flags["runner"].partition(":")
        chosen = {name: setting}
    return next((load_entry("runners", name)(env, setting) for name, setting in chosen.items()), None)


def _runner_flags() -> list[click.Option]:
    """Offer `--NAME SETTING` for each installed runner whose name is not a flag already."""
    taken = {"--help", *(flag for parameter in run_command.params for flag in parameter.opts)}
    return [
        click.Option(
            [f"--{name}", f"runner_{number}"],
            is_flag=False,
            flag_value="",
            metavar="[SETTING]",
            help=f"Short for --runner {name}:SETTING.",
        )
        for number, name in enumerate(sorted({entry.name for entry in entries("runners")}))
        if f"--{name}" not in taken
    ]


_RUNNER_FLAGS = _runner_flags()
run_command.params += _RUNNER_FLAGS
