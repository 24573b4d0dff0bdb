import gc
import json
import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

from support import shared_path

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

os.environ.update(
    ANONYMIZED_TELEMETRY="False",
    FASTMCP_CHECK_FOR_UPDATES="off",
    HARBOR_TELEMETRY="off",
    HF_HUB_DISABLE_TELEMETRY="1",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    ORT_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
    SKYPILOT_DISABLE_USAGE_COLLECTION="1",
    WANDB_ERROR_REPORTING="false",
)


# Collecting the tests imports every library that they use. The garbage collector need not walk those again and again.
gc.set_threshold(20_000, 20, 20)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["BENCHMAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def scripted_server(tmp_path_factory):
    """`scripted_server(rules, latency=0, calls=3)` starts the scripted endpoint and returns its base URL."""
    processes = []

    def start(rules=(), *, latency=0, calls=3):
        script = tmp_path_factory.mktemp("script") / "rules.json"
        script.write_text(json.dumps(list(rules)))
        tool = shared_path("tools/scripted_model.py")
        command = [sys.executable, tool, "--script", script, "--latency", str(latency), "--calls", str(calls)]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return processes[-1].stdout.readline().strip()

    yield start
    for process in processes:
        process.kill()
        process.communicate()
