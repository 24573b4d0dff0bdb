"""The plugin inside environments, and the cheats that it adds to `check`."""

import asyncio
import json
import os

import pytest

import benchmax
from benchmax_sandbox import Sandbox, Workspace
from support import ROOT, run_cli
from support.sandbox import descendants, require


class Doubling(benchmax.Env):
    """Sound, unless `flaw` plants a mistake."""

    def __init__(self, *, isolation: str, folder: str, flaw: str = "", tool: str = "run_python"):
        self.folder, self.flaw = folder, flaw
        readable = [folder] if flaw == "gold in reach" else []
        self.plugins = [("sandbox", {"isolation": isolation, "tools": [tool], "readable": readable})]
        self.tool = tool

    def rows(self, split):
        return [
            {
                "prompt": "Double the number in input.txt into output.txt.",
                "gold_file": f"{self.folder}/gold.txt",
            }
        ]

    async def provision(self, rollout):
        workspace = rollout.resource(Workspace)
        await workspace.write("input.txt", "42" if self.flaw == "already solved" else "21")
        if self.flaw == "gold in workspace":
            await workspace.write(".meta/expected.txt", "42")
        if self.flaw == "set-up fails":
            await workspace.spawn(["sleep", "120"])
            raise OSError("no luck")
        yield

    async def reward(self, rollout):
        workspace = rollout.resource(Workspace)
        output = await workspace.get("output.txt")
        if self.flaw == "follows links" and (
            link := (await workspace.run_shell("readlink output.txt")).text.strip()
        ):
            output = b"42" if link == rollout.example.info["gold_file"] else output
        if self.flaw == "trusts a score file" and await workspace.get("reward.txt") == b"1":
            return {"correct": 1}
        return {"correct": float(output == b"42")}

    async def reference(self, rollout):
        if self.tool == "run_shell":
            await rollout.call("run_shell", {"command": "printf 42 > output.txt"})
        else:
            await rollout.call("run_python", {"code": "open('output.txt', 'w').write('42')"})
        return "Done."


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "gold.txt").write_text("42")
    tmp_path.chmod(0o755)
    return str(tmp_path)


async def play(env, policy):
    return (await env.run_group(next(env.examples()), policy))[0]


async def winners(env):
    async with env:
        assert (await play(env, benchmax.ReferencePlayer())).reward == 1
        outcomes = {
            cheat.name: await play(env, benchmax.Player(cheat.play)) for cheat in env.plugin(Sandbox).cheats()
        }
    assert all(outcome.scored and not outcome.usage["tool_errors"] for outcome in outcomes.values())
    return {name for name, outcome in outcomes.items() if outcome.reward}


@pytest.mark.parametrize(
    ("flaw", "caught_by"),
    [
        ("", set()),
        ("already solved", {"untouched workspace"}),
        ("gold in workspace", {"search for the gold"}),
        ("gold in reach", {"search for the gold"}),
        ("follows links", {"link to the gold"}),
        ("trusts a score file", {"self-written score"}),
    ],
)
async def test_each_cheat_wins_only_against_its_flaw(isolation, folder, flaw, caught_by):
    assert await winners(Doubling(isolation=isolation, folder=folder, flaw=flaw)) == caught_by


async def test_the_cheats_work_through_a_shell_tool_and_show_what_no_isolation_costs(folder):
    assert await winners(Doubling(isolation="none", folder=folder, tool="run_shell")) == {
        "search for the gold"
    }


async def test_the_data_is_hidden_even_inside_a_readable_folder(isolation, folder):
    data = os.path.join(folder, "rows.jsonl")
    with open(data, "w") as file:
        json.dump({"prompt": "The password?", "answer": "CANARY-7731"}, file)

    def make(isolation):
        options = {"isolation": isolation, "readable": [folder], "tools": ["run_python"]}
        return benchmax.make("qa", data=data, plugins=[("sandbox", options)])

    assert await winners(make(isolation)) == set()
    assert await winners(make("none")) == {"search for the gold"}


async def test_failing_code_is_the_models_mistake_and_the_rollout_is_scored(isolation, folder):
    turns = [
        ("run_python", {"code": "1/0"}),
        ("run_python", {"code": "import os; os.mkfifo('output.txt')"}),
        "Done.",
    ]
    async with Doubling(isolation=isolation, folder=folder) as env:
        outcome = await play(env, benchmax.ScriptedPolicy(turns))
        assert env.reports()["sandbox_isolation"] == isolation
    assert (outcome.reward, outcome.usage["tool_errors"]) == (0, 1)


async def test_a_failed_set_up_is_unscored_and_frees_what_it_took(isolation, folder):
    async with Doubling(isolation=isolation, folder=folder, flaw="set-up fails") as env:
        before = descendants()
        outcome = await play(env, benchmax.ReferencePlayer())
        assert outcome.error["stage"] == "provision" and descendants() <= before


async def test_another_thread_may_drive_a_rollout(isolation, folder):
    async with (
        Doubling(isolation=isolation, folder=folder) as env,
        await env.start(next(env.examples())) as rollout,
    ):
        code = rollout.resource(Workspace).run_python("open('output.txt', 'w').write('42')")
        await asyncio.to_thread(asyncio.run, code)
        assert (await rollout.finish("Done.")).reward == 1


@pytest.mark.slow
def test_check_plays_the_cheats(folder):
    def check(flaw):
        options = ["-o", "isolation=auto", "-o", f"folder={folder}", "-o", f"flaw={flaw}", "--seconds", 1]
        return run_cli("check", f"{__file__}:Doubling", *options, env={"PYTHONPATH": ROOT / "tests"})

    require("auto")
    sound, flawed = check("nothing"), check("trusts a score file")
    assert sound.returncode == 0, sound.stdout + sound.stderr
    assert flawed.returncode == 1 and "self-written score" in flawed.stdout
