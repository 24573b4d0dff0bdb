"""A mixture of every environment against a model that misbehaves, with the runner killed and resumed up to 20 times.

The runner is also paused, its model's credit runs out once, and `_chaos_env.py` adds a busy MCP server and rewards
that block or crash.

Arguments: the least minutes (15), and a folder to keep the runs in. Harbor joins on Python 3.12 or later. Linux only.
"""

import asyncio
import collections
import contextlib
import ctypes
import json
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from _chaos_model import HALF_SAID, BusyMcpServer, ChaosModel, prompt_key
from aiohttp import web

import benchmax

MINUTES = float(sys.argv[1]) if sys.argv[1:] else 15
KILLS, GROUP, IN_FLIGHT, LATENCY = min(20, 1 + int(MINUTES * 1.3)), 4, 64, 1.0
PAUSE_SECONDS = 3
FRAGILE = str(Path(__file__).with_name("_chaos_env.py"))
EXAMPLES = int(MINUTES * 135)  # Enough that the last runner lives for minutes, which shows a leak.
WEIGHTS = {"math": 3, "excel": 2, "crm": 2, "rag": 2, "wiki": 2} | (
    {"harbor": 0.05} if sys.version_info >= (3, 12) else {}
)
PR_SET_CHILD_SUBREAPER = 36


async def start_runner(out, *flags):
    mixture = [
        "mix",
        "-o",
        f"parts={json.dumps(WEIGHTS | {FRAGILE: 2})}",
        "--split",
        "train",
        "-n",
        EXAMPLES,
        "--out",
        out,
        *flags,
    ]
    with out.with_suffix(".log").open("a") as log:
        return await asyncio.create_subprocess_exec(
            sys.executable, "-m", "benchmax", "run", *map(str, mixture), stdout=log, stderr=log
        )


async def live(process, seconds):
    """Wait for the runner or kill it, and return its resident megabytes, second by second. It is paused once."""
    samples, deadline = [], time.monotonic() + seconds
    while process.returncode is None and time.monotonic() < deadline:
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):  # It is starting, or has just crashed.
            worker = psutil.Process(process.pid).children()[0]  # The command itself only watches its child.
            samples.append(worker.memory_info().rss / 2**20)
            if len(samples) == 20:
                worker.suspend()
                await asyncio.sleep(PAUSE_SECONDS)
                worker.resume()
        await asyncio.wait([asyncio.ensure_future(process.wait())], timeout=1)
    if process.returncode is None:
        process.kill()
    await process.wait()
    return samples


async def run_out_of_credit(out, flags, chaos):
    """Start the run, take the credit away once it has stored a group, and return how it exits."""
    process, stored = await start_runner(out, *flags), out / "rollouts.jsonl"
    while process.returncode is None and not (stored.exists() and stored.stat().st_size):
        await asyncio.wait([asyncio.ensure_future(process.wait())], timeout=0.5)
    chaos.has_credit = False
    await process.wait()
    chaos.has_credit = True
    return process.returncode


def audit(folder, expected_ids):
    lines = [json.loads(line) for line in (folder / "rollouts.jsonl").read_bytes().splitlines()]
    seen = collections.Counter((line["example_id"], line["index"]) for line in lines)
    counts = collections.Counter({"Rollouts": len(lines)})
    counts["Missing or repeated (must be 0)"] = (
        len(set(seen) ^ {(i, n) for i in expected_ids for n in range(GROUP)}) + len(lines) - len(seen)
    )
    for line in lines:
        said = [
            m["content"] or "" for m in line["messages"][line["prompt_length"] :] if m["role"] == "assistant"
        ]
        mood, stage = said[0].partition("\n")[0] if said else None, (line["error"] or {}).get("stage")
        if (line["source_id"] or "").startswith(("exit-", "segfault-")):
            counts["Unscored for crashing the runner"] += stage == "crash"
            continue
        met_outage = (
            mood is None
            or HALF_SAID in said
            or (
                mood == "[doomed]"
                and line["messages"][-1]["role"] != "assistant"
                and line["stop_reason"] != "timeout"
            )
        )
        counts["Unscored by the endpoint"] += stage == "policy"
        counts["Left unscored by the spent credit (must be 0)"] += "Balance" in str(line["error"])
        counts["Honest and scored"] += mood == "[honest]" and stage is None
        counts["Unscored by anything else (must be 0)"] += stage not in (None, "policy")
        counts["Honest but below full reward (must be 0)"] += (
            mood == "[honest]" and stage is None and line["reward"] < 1
        )
        counts["Outages stored as a score (must be 0)"] += met_outage and stage is None
    return counts


async def main(folder):
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # Whatever a killed runner leaves becomes our child.
    (scratch := folder / "tmp").mkdir()
    os.environ.update(TMPDIR=str(scratch), HARBOR_TELEMETRY="off")
    episodes = {}
    chaos = ChaosModel(episodes, LATENCY, hang_seconds=8)
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", chaos.__call__)
    app.router.add_post("/mcp", BusyMcpServer().__call__)
    server = web.AppRunner(app, shutdown_timeout=0.1)
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    origin = f"http://127.0.0.1:{server.addresses[0][1]}"
    os.environ["STRESS_MCP_URL"] = f"{origin}/mcp"

    if await (await start_runner(folder / "reference", "-c", 8)).wait():
        sys.exit((folder / "reference.log").read_text())
    reference = list(benchmax.Run(folder / "reference").outcomes())
    for outcome in reference:
        if not outcome.info.get("privileged"):
            episodes[prompt_key(outcome.messages)] = [
                m for m in outcome.completion if m["role"] == "assistant"
            ]

    os.environ["STRESS_FAULTS"] = "1"
    flags = [
        "--model",
        "chaos",
        "--base-url",
        f"{origin}/v1",
        "-g",
        GROUP,
        "-c",
        IN_FLIGHT,
        "--max-tokens",
        512,
    ]
    flags += ["--request-timeout", 5, "--retries", 2, "--skip-crashed"]
    chance, began, kills = random.Random(0), time.monotonic(), 0
    status_without_credit = await run_out_of_credit(folder / "run", flags, chaos)
    for life in range(KILLS + 1):
        process = await start_runner(folder / "run", *flags)
        samples = await live(
            process, chance.uniform(0.1, 1.4) * MINUTES * 60 / KILLS if life < KILLS else 3600
        )
        if process.returncode >= 0:
            break
        kills += 1
    minutes = (time.monotonic() - began) / 60
    await server.cleanup()
    if process.returncode:
        sys.exit((folder / "run.log").read_text()[-3000:])
    await asyncio.sleep(3)

    counts = audit(folder / "run", [outcome.example_id for outcome in reference])
    counts["Runs that did not stop for the spent credit (must be 0)"] = int(status_without_credit != 2)
    counts["Requests that had lost the server's own fields (must be 0)"] = chaos.fields_lost
    children = psutil.Process().children(recursive=True)
    counts["Processes left (must be 0)"] = sum(child.status() != psutil.STATUS_ZOMBIE for child in children)
    counts["Temporary files left (must be 0)"] = sum(
        path.is_file() or len(path.relative_to(scratch).parts) > 1 for path in scratch.rglob("*")
    )
    quarters = [samples[n * len(samples) // 4 : (n + 1) * len(samples) // 4] for n in range(4)]
    memory = ", ".join(f"{statistics.median(quarter):.0f}" for quarter in quarters if quarter)
    print(
        f"{', '.join(WEIGHTS)}: {minutes:.1f} minutes, {kills} kills\n\n| Measure | Result |\n| --- | --- |"
    )
    for name, count in counts.items():
        print(f"| {name} | {count:,} |")
    print(f"| The last runner's memory in each quarter of its {len(samples)} s, MB | {memory} |")
    return any(count for name, count in counts.items() if "must be 0" in name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="benchmax-stress-") as parent:
        sys.exit(asyncio.run(main(Path(sys.argv[2] if sys.argv[2:] else parent))))
