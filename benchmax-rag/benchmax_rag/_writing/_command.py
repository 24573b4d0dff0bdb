"""``benchmax questions``."""

from __future__ import annotations

import contextlib
import os
import shlex
import sqlite3
from pathlib import Path
from typing import Any

import click

import benchmax
from benchmax.cli import echo_json, json_option, printable, read_price, read_sampling, run_async

from .._corpus import CHUNK_CHARS, as_corpus
from .._manifest import Manifest
from .._store import progress
from . import _output, _report
from ._attempt import SEARCH_DEPTH, Attempts
from ._ledger import Ledger
from ._model import Model
from ._plan import Plan
from ._schedule import Schedule

_COUNT, _PATH = click.IntRange(min=1), click.Path(path_type=Path)


@click.command("questions", context_settings={"show_default": True})
@click.argument("corpus", type=_PATH)
@click.option(
    "--model", required=True, metavar="NAME", help="The model that writes and checks the questions."
)
@click.option("--base-url", required=True, metavar="URL", help="Its OpenAI-compatible server.")
@click.option("--api-key-env", metavar="VAR", help="The environment variable that holds the API key.")
@click.option("-n", "--questions", "count", type=_COUNT, default=200, metavar="N", help="Questions to keep.")
@click.option("--out", type=_PATH, required=True, metavar="DIR", help="An existing one resumes.")
@click.option("--eval-share", type=click.FloatRange(0, 0.9), default=0.2, metavar="SHARE", help="Held out.")
@click.option(
    "--linked-share",
    type=click.FloatRange(0, 1),
    default=0.35,
    metavar="SHARE",
    help="Of the attempts, those that are given two linked passages.",
)
@click.option(
    "--min-rank",
    type=click.IntRange(1, SEARCH_DEPTH + 1),
    default=1,
    metavar="N",
    help="Keep a question only if plain search needs N results or more to find its passages.",
)
@click.option("--chunk-chars", type=click.IntRange(100, 100_000), default=CHUNK_CHARS, metavar="N")
@click.option(
    "--language", metavar="NAME", help="For the search's stems, as in rag.  [default: the corpus's]"
)
@click.option("--seed", type=int, default=0, metavar="N", help="Of the splits and the order of passages.")
@click.option(
    "-c", "--in-flight", type=click.IntRange(1, 1024), default=16, metavar="N", help="Requests at once."
)
@click.option("--temperature", type=click.FloatRange(min=0), metavar="T")
@click.option("--max-tokens", type=_COUNT, metavar="N", help="Tokens in each reply.")
@click.option("--sampling", multiple=True, metavar="KEY=JSON", help="Another field of the request.")
@click.option(
    "--request-timeout", type=click.FloatRange(min=0, min_open=True), default=600, metavar="SECONDS"
)
@click.option("--retries", type=click.IntRange(min=0), default=5, metavar="N", help="For each request.")
@click.option("--price", metavar="IN,OUT", help="The model's, in dollars per million tokens.")
@click.option(
    "--max-cost", type=click.FloatRange(min=0), metavar="DOLLARS", help="Stop, resumably, at this cost."
)
@json_option
def questions_command(corpus: Path, out: Path, **flags: Any) -> None:
    """Write train and eval questions about a folder of documents, for rag."""
    corpus, out = corpus.expanduser(), out.expanduser()
    price = None if flags["price"] is None else read_price(flags["price"])
    endpoint = benchmax.Endpoint(
        flags["model"],
        base_url=flags["base_url"],
        auth=benchmax.EnvAuth(flags["api_key_env"]) if flags["api_key_env"] else None,
        timeout_seconds=flags["request_timeout"],
        retries=flags["retries"],
        **read_sampling(flags),
    )
    passages = as_corpus(corpus, flags["chunk_chars"])
    try:
        with _output.claimed(out), contextlib.ExitStack() as stack:
            budget = {"in_flight": flags["in_flight"], "price": price, "max_cost": flags["max_cost"]}
            model = stack.enter_context(contextlib.closing(Model(endpoint, out / _output.JOURNAL, **budget)))
            digest = passages.digest()
            splitting = {name: flags[name] for name in ("language", "seed", "eval_share")}
            plan = stack.enter_context(contextlib.closing(Plan(passages, digest, **splitting)))
            manifest = Manifest(
                corpus=os.path.relpath(corpus.parent.resolve() / corpus.name, out.resolve()),
                corpus_digest=digest,
                language=plan.language,
                **{
                    name: flags[name]
                    for name in ("chunk_chars", "model", "seed", "eval_share", "linked_share")
                },
            )
            _output.check_resumable(out, manifest)
            ledger = stack.enter_context(contextlib.closing(Ledger()))
            _write_and_report(Attempts(plan, model, ledger, flags["min_rank"]), manifest, out, flags)
    except (sqlite3.Error, OSError) as error:
        raise benchmax.FatalError(f"Cannot keep the work in {out}: {error}") from error


def _write_and_report(attempts: Attempts, manifest: Manifest, out: Path, flags: dict[str, Any]) -> None:
    ledger, stopped = attempts.ledger, None
    try:
        run_async(_ask(attempts, flags))
    except benchmax.FatalError as error:
        if not attempts.model.spending()["requests"]:
            raise
        stopped = error
    if not stopped or ledger.kept.total() >= _output.questions_in(out):
        _output.write(out, manifest, ledger)
    summary = _report.summary_of(attempts.plan, ledger, attempts.model)
    if flags["as_json"]:
        echo_json(summary | {"out": out})
    else:
        _report.echo_summary(summary)
    if stopped:
        raise benchmax.FatalError(f"{stopped}\nThe same command resumes from {out}.") from stopped
    if not ledger.kept:
        if not _output.questions_in(out):  # Once the server is mended, it must be asked again.
            attempts.model.forget()
        raise benchmax.FatalError(_report.nothing_usable(ledger))
    _report.echo_shortfalls(summary, flags["count"], flags["eval_share"])
    if not flags["as_json"]:
        click.echo(printable(f"Stored in {out}. Next: benchmax check rag --data {shlex.quote(str(out))}"))


async def _ask(attempts: Attempts, flags: dict[str, Any]) -> None:
    ledger = attempts.ledger
    schedule = Schedule(
        attempts, flags["count"], eval_share=flags["eval_share"], linked_share=flags["linked_share"]
    )
    with progress("Writing", total=flags["count"], unit="questions") as bar:

        def draw() -> None:
            bar.set_postfix_str(f"{ledger.removed.total():,} removed", refresh=False)
            bar.update(ledger.kept.total() - bar.n)

        # Several attempts for each request in flight, so that one slow reply holds up no other.
        await schedule.run(4 * flags["in_flight"], draw)
