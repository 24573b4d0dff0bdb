"""`benchmax serve` and `benchmax token`."""

from __future__ import annotations

import functools
import os
from typing import Any, TextIO

import click

from benchmax.cli import env_options, make_env, run_async

_SECONDS = click.FloatRange(min=0, min_open=True)
_OPENENV_TOKEN_SECONDS = 30 * 24 * 3600
_FILE = click.Path(exists=True, dir_okay=False)
_secret_file = click.option(
    "--secret-file",
    type=click.File(encoding="utf-8-sig"),
    metavar="FILE",
    help="Read the secret here, not from BENCHMAX_SECRET.",
)


@click.command("serve", context_settings={"show_default": True})
@click.argument("name", metavar="ENV")
@env_options
@click.option("--bind", default="127.0.0.1", metavar="ADDRESS", help="0.0.0.0 lets other machines in.")
@click.option("--port", type=click.IntRange(0, 65535), default=8741, metavar="N", help="0 picks a free one.")
@_secret_file
@click.option("--max-rollouts", type=click.IntRange(min=1), default=256, metavar="N", help="Open at once.")
@click.option(
    "--max-body-bytes", type=click.IntRange(min=1), default=64 << 20, metavar="N", help="In a request."
)
@click.option(
    "--lease-seconds",
    type=_SECONDS,
    default=60,
    metavar="S",
    help="Before a silent client's slots are freed.",
)
@click.option(
    "--drain-seconds", type=click.FloatRange(min=0), default=300, metavar="S", help="After SIGTERM."
)
@click.option("--idle-exit-seconds", type=_SECONDS, metavar="S", help="Stop when unused for this long.")
@click.option("--tls-cert", type=_FILE, help="A PEM certificate chain, to serve HTTPS.")
@click.option("--tls-key", type=_FILE, help="Its private key.")
@click.option("--openenv", is_flag=True, help="Also serve OpenEnv's clients, and print the URL for them.")
def serve_command(name: str, secret_file: TextIO | None, **flags: Any) -> None:
    """Host an environment or bundle for remote trainers. Prints its URL when ready."""
    from ._host import Host
    from ._serve import serve
    from ._tokens import SECRET_VARIABLE, issue_token, resolve_secret

    given = secret_file.read() if secret_file else os.environ.get(SECRET_VARIABLE)
    # OpenEnv's clients get their token in the URL, so nobody else needs to know the secret.
    secret = resolve_secret(os.urandom(32).hex() if given is None and flags["openenv"] else given)
    path = f"/openenv/{issue_token(secret, seconds=_OPENENV_TOKEN_SECONDS)}" if flags["openenv"] else ""
    os.environ.pop(SECRET_VARIABLE, None)  # The programs that tools start must not inherit it.
    env = make_env(name, flags.pop("data"), flags.pop("options"), flags.pop("plugins"))
    ending = {key: flags.pop(key) for key in ("drain_seconds", "idle_exit_seconds")}
    host = Host(env, secret=secret, **flags)
    if not flags["tls_cert"] and not flags["bind"].startswith(("127.", "::1", "localhost")):
        click.echo(
            "Warning: without --tls-cert, anyone on the network path can read tokens and answers.", err=True
        )
    say = functools.partial(click.echo, err=True)
    run_async(serve(host, ready=lambda url: click.echo(url + path), say=say, **ending))


@click.command("token", context_settings={"show_default": True})
@click.option("--role", type=click.Choice(["trainer", "monitor", "player"]), default="trainer")
@click.option("--rollout", metavar="KEY", help="The one rollout that a player may play.")
@click.option("--seconds", type=click.IntRange(1, 10**9), default=3600, metavar="S", help="Until it expires.")
@_secret_file
def token_command(secret_file: TextIO | None, **claims: Any) -> None:
    """Print a bearer token for the hosts that share a secret."""
    from ._tokens import issue_token

    click.echo(issue_token(secret_file.read() if secret_file else None, **claims))
