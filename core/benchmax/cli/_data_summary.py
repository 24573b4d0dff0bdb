"""Showing what was understood of the data."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import click

from .._data._summary import summarize_data
from .._kernel._delegation import Delegator
from .._kernel._env import Env
from ._output import printable


def _summaries(env: Env, split: str | None) -> Iterator[tuple[str, list[str]]]:
    if isinstance(env, Delegator) and not env.spec.selection:
        own_splits = getattr(env, "_splits", [None] * len(env.parts))
        for part, own in zip(env.parts, own_splits, strict=True):
            yield from _summaries(part, own or split)
        return
    # Whoever reads the data next meets the same error, and reports it in its own way.
    with contextlib.suppress(Exception):
        yield summarize_data(env, split)


def echo_data_summary(env: Env, split: str | None = None) -> None:
    """Print to standard error which columns are the prompt and the gold, which are left out, and any warnings.

    A mixture gets a line for each part. Call this just before reading the split: that reading goes on from the
    rows that were looked at, and raises any error in them.
    """
    for line, warnings in _summaries(env, split):
        click.echo(printable(f"Data: {line}"), err=True)
        for warning in warnings:
            click.echo(printable(f"Warning: {warning}"), err=True)
