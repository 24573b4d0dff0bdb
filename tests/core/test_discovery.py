"""Third parties' packages are found by name, and a broken one harms only those who ask for it."""

import json
import subprocess
import sys

import pytest

import benchmax
from support import run_cli
from support.envs import play, write

ENV = """
    import benchmax

    class Echo(benchmax.Env):
        "Say it back."
        def __init__(self, *, word: str = "hi"):
            self.word = word
        def rows(self, split):
            return [{"prompt": f"Say {self.word}", "answer": self.word}]
        def reference(self, rollout):
            return f"<answer>{self.word}</answer>"
        def reward(self, rollout):
            return {"correct": rollout.answer == self.word}

    class Bonus:
        @benchmax.hookimpl
        def reward(self):
            return {"bonus": 1}
"""


def install(site, name, source, entry_points):
    write(site / f"{name}.py", source)
    write(site / f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    write(site / f"{name}-1.0.dist-info/entry_points.txt", entry_points)


@pytest.fixture
def site(tmp_path):
    install(
        tmp_path, "good", ENV, "[benchmax.envs]\necho = good:Echo\n[benchmax.plugins]\nbonus = good:Bonus\n"
    )
    claims = "".join(f"[benchmax.{group}]\nbroken = bad:Thing\n" for group in ("envs", "plugins", "commands"))
    install(tmp_path, "bad", "open('imported', 'w'); raise SystemExit('boom')", claims)
    install(tmp_path, "mangled", "", "[benchmax.envs]\nthis is not an entry point\n")
    return tmp_path


def cli(site, *args):
    return run_cli(*args, cwd=site, env={"PYTHONPATH": site})


def test_a_third_party_runs_beside_a_broken_one_and_installing_activates_nothing(site):
    assert {"echo", "broken", "qa"} <= {
        entry["name"] for entry in json.loads(cli(site, "list", "--json").stdout)["envs"]
    }
    assert list(json.loads(cli(site, "run", "echo", "--json").stdout)["rewards"]) == ["correct"]
    assert json.loads(cli(site, "run", "echo", "--plugin", "bonus", "--json").stdout)["reward"]["mean"] == 2
    assert "word: str (default 'hi')" in cli(site, "info", "echo").stdout
    assert not (site / "imported").exists()
    asked = cli(site, "run", "broken")
    assert (
        asked.returncode == 2 and "bad failed to import" in asked.stderr and "Traceback" not in asked.stderr
    )


def test_help_and_doctor_report_a_broken_package(site):
    assert "(broken: " in cli(site, "--help").stdout
    findings = json.loads(cli(site, "doctor", "--json").stdout)
    assert findings["environment echo"][0]["ok"] and "boom" in findings["environment broken"][0]["detail"]


def test_a_name_claimed_twice_names_both_and_a_typo_gets_a_suggestion(site, monkeypatch):
    install(site, "rival", ENV, "[benchmax.envs]\necho = rival:Echo\n")
    monkeypatch.syspath_prepend(site)
    with pytest.raises(benchmax.UsageError, match="good and rival"):
        benchmax.make("echo")
    with pytest.raises(benchmax.UsageError, match=r"No environment named 'ecko'\. Did you mean 'echo'\?"):
        benchmax.make("ecko")


def test_listing_imports_no_environment_and_no_heavy_library():
    code = "import sys, benchmax.cli\ntry: benchmax.cli.main(['list'])\nfinally: print(*sys.modules, file=sys.stderr)"
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stderr.split()
    heavy = ("benchmax_", "benchmax._builtin._qa", "aiohttp", "datasets", "pydantic", "jsonschema")
    assert "benchmax" in modules and [name for name in modules if name.startswith(heavy)] == []


def test_a_file_with_two_environments_needs_a_class_name(tmp_path):
    path = write(tmp_path / "two envs.py", ENV + "\n    class A(Echo): pass\n    class B(Echo): pass\n")
    with pytest.raises(benchmax.UsageError, match="A and B"):
        benchmax.make(path)
    assert benchmax.make(f"{path}:B").name == "B"


async def test_two_projects_helpers_of_one_name_never_mix(tmp_path):
    source = """
        import benchmax

        class Own(benchmax.Env):
            def rows(self, split):
                return [{"prompt": "?"}]
            def reward(self):
                from twin_helper import points
                return points()
    """
    envs = []
    for number in (1, 2):
        write(
            tmp_path / f"{number}/twin_helper.py",
            "import twin_values.table\ndef points(): return twin_values.table.N",
        )
        write(tmp_path / f"{number}/twin_values/table.py", f"N = {number}")
        envs.append(benchmax.make(write(tmp_path / f"{number}/env.py", source)))
    assert [(await play(env))[0].reward for env in reversed(envs)] == [2, 1]


def test_a_terminal_never_receives_control_characters(tmp_path):
    path = write(tmp_path / "env.py", ENV.replace('return {"correct"', 'raise OSError("\\x1b[2J")  # {"'))
    shown = run_cli("run", path, cwd=tmp_path).stdout
    assert "\\x1b[2J" in shown and "\x1b" not in shown
