"""The bridges with none of their peers."""

import subprocess
import sys

import pytest

import benchmax

OPTIONS = {
    "inspect": {"task": "t"},
    "openenv": {"env": "e.py"},
    "reasoning-gym": {"task": "t"},
    "textarena": {"game": "g"},
    "verifiers": {"taskset": "t"},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_a_missing_peer_names_the_extra_to_install(name, monkeypatch):
    for module in ("inspect_ai", "openenv", "reasoning_gym", "textarena", "verifiers"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(benchmax.UsageError, match=rf"pip install .*benchmax-bridges\[{name}\]"):
        benchmax.make(name, options=OPTIONS[name])


def test_loading_the_bridges_imports_no_peer():
    code = """
import importlib.metadata, sys
for point in importlib.metadata.distribution("benchmax-bridges").entry_points:
    point.load()
assert not {"inspect_ai", "openenv", "reasoning_gym", "textarena", "verifiers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
