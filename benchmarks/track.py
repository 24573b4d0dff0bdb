"""What a tracker costs a run when its service is healthy, slow, down or raising.

The model answers each turn after a fixed wait, with 64 rollouts in flight. With no wait at all, the run is
bound by the processor, which is the worst case for anything that works beside it. The service is another process.

CPU time covers all threads, from opening to the last batch. A run with the tracker and one without share one core
at the same time, so that whatever else the machine does slows both alike. Run time is from runs that take turns, and
needs an idle machine: `--cpu` leaves it out. The row "no tracker" compares two equal runs, and so shows the noise.
"""

import asyncio
import contextlib
import gc
import logging
import math
import multiprocessing
import os
import socket
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import benchmax
from benchmax._kernel import _tracking

# The wait, the examples and the rounds. With no wait, a run must still last for several batches.
LOADS = {"no wait": (0.0, 2400, 5), "50 ms a turn": (0.05, 320, 1)}


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(3 if self.path.startswith("/slow") else 0)
        with contextlib.suppress(ConnectionError):  # The run may have ended meanwhile.
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"experimentId": "e"}')

    do_PUT = do_POST

    def log_message(self, *args):
        pass


def serve(ports):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Service)
    ports.put(server.server_port)
    server.serve_forever()


async def add(a: int, b: int) -> int:
    """Add."""
    return a + b


class Sums(benchmax.Env):
    def tools(self):
        return [add]

    async def reward(self, rollout):
        rollout.log("graded")
        return {"correct": float(rollout.answer == "3")}


class Raising:
    @benchmax.hookimpl
    def track(self, event):
        raise RuntimeError("broken")


async def measure(plugins, wait, examples):
    """Return the seconds until the last group, the CPU seconds of it all, the seconds of closing, and the losses."""
    script = benchmax.ScriptedPolicy([("add", {"a": 1, "b": 2})] * 3 + ["<answer>3</answer>"])

    async def policy(request):
        await asyncio.sleep(wait)
        return await script(request)

    env = benchmax.make(Sums, plugins=plugins, data=[{"prompt": f"Sum {n}"} for n in range(examples)])
    gc.collect()
    with tempfile.TemporaryDirectory() as folder:
        began, cpu = time.perf_counter(), time.process_time()
        summary = await benchmax.run(env, policy, out=folder, group_size=4)
        whole, cpu = time.perf_counter() - began, time.process_time() - cpu
    assert summary["reward"]["mean"] == 1
    reports = summary["reports"]
    lost = reports.get("expt-logger", {}).get("dropped", 0) + sum(reports.get("lost_events", {}).values())
    return summary["seconds"], cpu, whole - summary["seconds"], lost


def measure_case(plugins, wait, examples, slowdown):
    """`slowdown` is wall time over CPU time on the shared core, or None for a run that is alone.

    A tracker works by timers. With a tenth of a core they must be ten times as long, or it would batch less.
    """
    if hasattr(os, "sched_setaffinity") and slowdown:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if slowdown and not wait:
        _tracking._BATCH_SECONDS *= slowdown
        timers = {"flush_seconds": 2 * slowdown}
        plugins = [(item[0], item[1] | timers) if isinstance(item, tuple) else item for item in plugins]
    return asyncio.run(measure(plugins, wait, examples))


def in_new_processes(cases, wait, examples, slowdown=None):
    """Measure the cases at once. No case inherits garbage or a tracker's thread from another."""
    with ProcessPoolExecutor(len(cases), mp_context=multiprocessing.get_context("fork")) as pool:
        started = [pool.submit(measure_case, plugins, wait, examples, slowdown) for plugins in cases]
        return [work.result() for work in started]


def one_round(plugins, *settings):
    """Return the ratios of run time and CPU time, the seconds of closing, and the losses."""
    wall, cpu, _, _ = in_new_processes([[], []], 0, 100, slowdown=1)[0]
    (_, base, _, _), (_, cpu, closing, lost) = in_new_processes([[], plugins], *settings, slowdown=wall / cpu)
    if "--cpu" in sys.argv:
        return math.nan, cpu / base, closing, lost
    without, tracked = (in_new_processes([case], *settings)[0] for case in ([], plugins))
    return tracked[0] / without[0], cpu / base, *tracked[2:]


def main():
    logging.disable(logging.WARNING)
    ports = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(ports,), daemon=True).start()
    url = f"http://127.0.0.1:{ports.get()}"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        urls = {
            "healthy": url,
            "3 s a request": f"{url}/slow",
            "down": f"http://127.0.0.1:{closed.getsockname()[1]}",
        }
        cases = {name: [("expt-logger", {"base_url": at, "api_key": "k"})] for name, at in urls.items()}
        cases = {"no tracker": [], **cases, "raising": [Raising()]}
        asyncio.run(measure(cases["healthy"], 0, 10))  # Imports are paid for once.
        print("| Model | Service | Run time | CPU time | Opening and closing, s | Events lost |")
        print("| --- | --- | --- | --- | --- | --- |")
        for load, (*settings, repeats) in LOADS.items():
            for name, plugins in cases.items():
                rounds = [one_round(plugins, *settings) for _ in range(repeats)]
                wall, cpu, closing, lost = map(statistics.median, zip(*rounds, strict=True))
                print(f"| {load} | {name} | {wall:.3f} | {cpu:.3f} | {closing:.1f} | {lost:,} |", flush=True)


if __name__ == "__main__":
    main()
