"""`benchmax view` and `benchmax compare`."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

import benchmax
from benchmax.cli import echo_json, echo_table, json_option, printable
from benchmax_view._compare import Comparison, Flip, compare

if TYPE_CHECKING:
    from benchmax_view._server import Server
    from benchmax_view._site import Site

_PORT = 7575
_SHARING_NOTE = (
    "The file holds what the model was not shown: ground truths, the examples' other columns, logs and errors."
    " --limit 0 leaves the rollouts out."
)
_reward_option = click.option("--reward", metavar="NAME", help="Compare by this reward instead of the total.")
_threshold_option = click.option(
    "--threshold", default=0.5, show_default=True, help="An example flips when its mean crosses this."
)


@click.command("view")
@click.argument("run")
@click.argument("other", required=False)
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Write one file to share, and exit."
)
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=2000,
    show_default=True,
    help="Transcripts of each run in --html.",
)
@click.option("--port", type=click.IntRange(0, 65535), help=f"The port.  [default: {_PORT}, or any free one]")
@click.option("--open/--no-open", "browse", default=None, help="Open a browser.  [default: on a desktop]")
@_reward_option
@_threshold_option
def view_command(
    run: str,
    other: str | None,
    html: Path | None,
    limit: int,
    port: int | None,
    browse: bool | None,
    reward: str | None,
    threshold: float,
) -> None:
    """Look through a run or a training in the browser, or compare a run with OTHER."""
    from benchmax_view._shelf import Shelf
    from benchmax_view._site import Site

    shelf = Shelf([run] if other is None else [run, other])
    site = Site(shelf, reward=reward, threshold=threshold)
    if other is not None:
        site.answer("comparison", {})
    if html is not None:
        _write(site, html, limit)
        return
    with _listen(site, port) as server, contextlib.suppress(KeyboardInterrupt):
        url = server.url + ("" if other is None else "#/compare")
        click.echo(url)
        click.echo("Press Ctrl-C to stop.", err=True)
        if _on_a_desktop() if browse is None else browse:
            click.launch(url)
        server.serve_forever()


def _write(site: Site, path: Path, limit: int) -> None:
    from benchmax_view._page import render
    from benchmax_view._snapshot import snapshot

    if path.suffix.lower() in (".json", ".jsonl"):
        raise benchmax.UsageError(f"{path} could be a run's own file. Choose a name that ends in .html.")
    content = snapshot(site, limit)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(render(content))
    except OSError as error:
        raise benchmax.UsageError(f"Cannot write {path}: {error.strerror}.") from error
    for run in content["status"]["runs"]:
        if run["shown"] < run["rollouts"]:
            held = f"{run['shown']:,} of the {run['rollouts']:,} transcripts of {printable(run['name'])}"
            click.echo(f"The file holds {held}. Its figures cover them all. See --limit.", err=True)
    if any(run["shown"] for run in content["status"]["runs"]):
        click.echo(_SHARING_NOTE, err=True)
    click.echo(printable(path))


def _listen(site: Site, port: int | None) -> Server:
    from benchmax_view._server import Server

    try:
        return Server(site, _PORT if port is None else port)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(site, 0)
        raise benchmax.UsageError(f"Cannot listen on port {port}: {error.strerror}. Try --port 0.") from error


def _on_a_desktop() -> bool:
    screen = sys.platform in ("darwin", "win32") or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    return screen and sys.stdout.isatty() and "SSH_CONNECTION" not in os.environ


@click.command("compare")
@click.argument("a")
@click.argument("b")
@_reward_option
@_threshold_option
@click.option(
    "--flips",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    help="Flips to list each way. --json has all.",
)
@json_option
def compare_command(a: str, b: str, reward: str | None, threshold: float, flips: int, as_json: bool) -> None:
    """Compare two runs example by example: B minus A."""
    result = compare(a, b, reward=reward, threshold=threshold)
    for warning in result.warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
    if not result.paired:
        raise benchmax.DataError(f"{a} and {b} have no scored example in common.")
    if as_json:
        echo_json(result.to_json())
        return
    _echo_differences(result)
    _echo_flips("Lost", result.lost, flips, result)
    _echo_flips("Gained", result.gained, flips, result)


def _echo_differences(result: Comparison) -> None:
    sides = {"A": result.a, "B": result.b}
    echo_table([letter, run["name"], f"{run['model']} on {run['env']}"] for letter, run in sides.items())
    click.echo(
        f"\n{result.conclusion}.\n{result.paired:,} examples in both: {result.better:,} better, "
        f"{result.worse:,} worse, {result.same:,} the same (sign test p = {result.sign_test_p:.2g}).\n"
    )
    rows = [["", "A", "B", "B - A", "95% CI"]]
    for d in result.differences:
        interval = "none" if d.low is None else f"{d.low:+.3f} to {d.high:+.3f}"
        rows.append([d.name, f"{d.a:.3f}", f"{d.b:.3f}", f"{d.mean:+.3f}", interval])
    echo_table(rows, indent=2)


def _echo_flips(title: str, flips: list[Flip], most: int, result: Comparison) -> None:
    if not flips:
        return
    crossing = f"mean {printable(result.metric)} crossed {result.threshold:g}"
    click.echo(f"\n{title} in B: {len(flips):,} ({crossing})")
    rows = [[f.source_id or f.example_id_a, f"{f.a:.2f} -> {f.b:.2f}", f.prompt[:70]] for f in flips[:most]]
    echo_table(rows, indent=2)
    if len(flips) > most:
        click.echo(f"  and {len(flips) - most:,} more")
