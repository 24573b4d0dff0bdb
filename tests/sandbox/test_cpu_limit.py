"""`cpu_seconds` charges computing and sleeping, and not waiting."""

import asyncio
import time

import pytest

SPIN = "import time\nwhile time.process_time() < {}: pass"


@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "import time; time.sleep(1000)",
        "import time\nwhile True: time.sleep(0.01)",
        "import os\nif os.fork(): os.wait()\nwhile True: pass",
    ],
)
async def test_endless_code_times_out(workspace, code):
    result = await workspace.run_python(code, cpu_seconds=0.2, timeout_seconds=1000)
    assert result.timed_out


async def test_a_thread_that_waits_for_a_processor_is_not_asleep(workspace):
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    starved = (
        f"{pin}import threading\nthreading.Thread(target=exec, args=[{SPIN.format(0.1)!r}, {{}}]).start()"
    )
    results = await asyncio.gather(
        workspace.run_python(f"{pin}[os.fork() for _ in range(3)]\n{SPIN.format(0.1)}"),
        workspace.run_python(starved, cpu_seconds=0.3),
    )
    assert results[1].ok


async def test_waiting_for_a_stalled_runner_is_not_charged(workspace):
    code = "import time; time.sleep(0.2); print('x' * 1_000_000)"
    asyncio.get_running_loop().call_later(0.15, time.sleep, 1.5)
    assert (await workspace.run_python(code, cpu_seconds=1)).ok
