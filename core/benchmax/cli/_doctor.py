"""`benchmax doctor`."""

from __future__ import annotations

import inspect
import platform

import attrs
import click

from .._kernel._records import Diagnosis
from .._loading._discovery import entries, load_entry
from .._loading._options import constructor_parameters
from .._plumbing._threads import as_async
from .._version import __version__
from ._arguments import json_option
from ._main import run_async
from ._output import echo_json, echo_table


async def _diagnose(group: str, name: str) -> list[Diagnosis]:
    owner = load_entry(group, name)
    if not hasattr(owner, "diagnose"):
        return []
    if inspect.isclass(owner) and inspect.isfunction(inspect.getattr_static(owner, "diagnose")):
        if any(p.default is p.empty for p in constructor_parameters(owner)[0].values()):
            return []
        owner = owner()
    return list(await as_async(owner.diagnose)())


async def _examine() -> dict[str, list[Diagnosis]]:
    findings = {}
    for group, kind in (("envs", "environment"), ("plugins", "plugin")):
        for name in sorted({entry.name for entry in entries(group)}):
            try:
                findings[f"{kind} {name}"] = [Diagnosis(name="loads", ok=True), *await _diagnose(group, name)]
            except Exception as error:
                findings[f"{kind} {name}"] = [Diagnosis(name="loads", ok=False, detail=str(error))]
    return findings


@click.command("doctor")
@json_option
def doctor_command(as_json: bool) -> None:
    """Import everything installed, and say what works on this machine."""
    findings = run_async(_examine())
    if as_json:
        return echo_json({owner: [attrs.asdict(item) for item in items] for owner, items in findings.items()})
    click.echo(f"benchmax {__version__}, Python {platform.python_version()}, {platform.platform()}")
    return echo_table(
        [owner if position == 0 else "", "yes" if item.ok else "NO", item.name, item.detail]
        for owner, items in findings.items()
        for position, item in enumerate(items)
    )
