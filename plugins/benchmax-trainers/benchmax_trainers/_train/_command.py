"""The flags of `benchmax train`, and building the environment and the sampler from them."""

from __future__ import annotations

import contextlib
import importlib.util
import logging
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import attrs
import click

from benchmax import Env, UsageError, cli
from benchmax.utils import from_fields, load_named

from ._output import echo_result, is_first_process, say
from ._preparation import leaves, ratio_to_split
from ._settings import Settings, require_same_training

F = TypeVar("F", bound=Callable[..., Any])
_NEEDED = ("torch", "transformers", "trl", "peft", "benchmax_view")


def _count(*flags: str, default: int, text: str, least: int = 1) -> Callable[[F], F]:
    kind = click.IntRange(min=least)
    return click.option(*flags, type=kind, default=default, metavar="N", help=f"{text}  [default: {default}]")


@click.command("train", cls=cli.ConfigurableCommand)
@click.argument("name", metavar="ENV")
@click.option("--model", required=True, metavar="NAME", help="A Hugging Face name or folder.")
@cli.env_options
@cli.cast_options
@_count("--steps", default=100, text="Updates of the weights.")
@_count("-g", "--group-size", default=8, least=2, text="Rollouts for each example.")
@_count("--groups", default=4, text="Examples in each step.")
@_count("--max-tokens", default=512, text="Tokens in each reply.")
@click.option(
    "--temperature",
    type=click.FloatRange(0, 10, min_open=True),
    default=1.0,
    metavar="T",
    help="In training and evaluation alike.  [default: 1]",
)
@click.option(
    "--learning-rate",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="R",
    help="It stays constant.  [default: 1e-4, or 2e-6 with --full]",
)
@_count("--seed", default=0, least=0, text="For the sampler, the adapter and sampling.")
@click.option(
    "--sampler", default="resting", metavar="NAME", help="Its options are -o sampler.KEY.  [default: resting]"
)
@click.option("--warm-start", is_flag=True, help="First fine-tune on the reference player's episodes.")
@_count("--warm-start-steps", default=20, text="Steps of the warm start, of 4 episodes each.")
@click.option(
    "--warm-start-split", default="train", metavar="NAME", help="The warm start's examples.  [default: train]"
)
@click.option("--full", is_flag=True, help="Train all the weights, not a LoRA adapter.")
@_count("--lora-rank", default=16, text="The adapter's rank.")
@_count("--micro-batch", default=4, text="Rollouts in one backward pass. Lower it to save memory.")
@click.option(
    "--chat-template",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="A Jinja template in place of the model's own. It is saved with the result.",
)
@_count("--max-examples", default=100_000, text="Training examples to read.")
@_count("--eval-examples", default=200, text="Examples in the eval set.")
@_count("--eval-every", default=25, least=0, text="Steps between evaluations; 0 for none.")
@_count("--save-every", default=5, text="Steps between checkpoints.")
@click.option("--no-check", is_flag=True, help="Do not audit the reward first.")
@click.option("--trainer", type=click.Choice(["trl", "verl"]), default="trl", help="[default: trl]")
@click.option("--dry-run", is_flag=True, help="For verl: write its files, and only print its command.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="An unfinished one resumes.  [default: runs/...]",
)
@cli.json_option
def train_command(name: str, out: Path | None, trainer: str, as_json: bool, **flags: Any) -> None:
    """Train a model on an environment with GRPO, and measure it before and after."""
    if trainer == "trl" and (missing := [m for m in _NEEDED if importlib.util.find_spec(m) is None]):
        raise UsageError(f"Training needs {missing[0]}. Install the `train` extra of benchmax-trainers.")
    if trainer == "trl" and flags["dry_run"]:
        raise UsageError("--dry-run goes with --trainer verl.")
    if out is None and int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise UsageError("With several processes, name their one folder with --out.")
    config = cli.current_config()
    own = [pair.removeprefix("sampler.") for pair in flags["options"] if pair.startswith("sampler.")]
    pairs = (pair.partition("=") for pair in own)
    sampler = load_named(
        "samplers", flags["sampler"], {key.replace("-", "_"): value for key, _, value in pairs}
    )
    options = [pair for pair in flags["options"] if not pair.startswith("sampler.")]
    env = _split_env(name, flags["data"], options, flags["plugins"])
    if is_first_process():
        cli.echo_data_summary(env, "train")
    if out is not None:
        require_same_training(out := out.expanduser(), config)
    settings = from_fields(Settings, flags | {"out": out or cli.new_run_folder(env.name)})
    settings = attrs.evolve(settings, model=settings.model.removeprefix("local:"))
    try:
        with contextlib.redirect_stdout(sys.stderr):  # What the libraries print is not part of the result.
            if trainer == "verl":
                from ._verl import train_with_verl as train
            else:
                from ._job import train
            result = train(env, sampler, settings, config)
    except BaseException as error:
        with contextlib.suppress(OSError):
            settings.out.rmdir()  # Only if nothing was written.
        if any(settings.checkpoints.glob("*")) and not isinstance(error, UsageError):
            say(f"To resume, run the same command with --out {settings.out}")
        raise
    if is_first_process():
        cli.echo_json(result) if as_json else echo_result(result)


def _split_env(name: str, data: str | None, options: list[str], plugins: tuple[str, ...]) -> Env:
    """Build the environment, splitting any data that has no splits."""
    env = cli.make_env(name, data, options, plugins)
    for part in leaves(env):
        with _no_warnings():  # The advice to split the data is about to be taken.
            ratio = ratio_to_split(part)
        if ratio:
            say(f"The data of {part.name} has no splits, so {ratio:.0%} is held out, by a hash of the ids.")
            if part is env:  # As an option it is stored with the runs, so that they can be rescored.
                return cli.make_env(name, data, [*options, f"eval_ratio={ratio}"], plugins)
            part.eval_ratio = ratio
    return env


@contextlib.contextmanager
def _no_warnings() -> Iterator[None]:
    logger = logging.getLogger("benchmax")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
