"""What we do not offer or recognise of the published benchmax is an error that says what to use, and never a zero."""

import importlib
import subprocess
import sys

import pytest
from benchmax.envs.base_env import BaseEnv

import benchmax
from benchmax import classic, envs
from benchmax._published import _finder
from benchmax._published._paths import HOMES
from support.published import FILES

ROWS = [{"prompt": "Peru?", "ground_truth": "Lima"}]


async def play(env, reply="Lima"):
    async with env:
        (outcome,) = await env.run_group(next(env.examples()), benchmax.ScriptedPolicy(reply))
    return outcome


def test_the_paths_load_nothing_until_they_are_imported_and_hide_no_name_of_ours():
    script = f"""
import importlib.util, sys, benchmax
print(sorted(name.rpartition('.')[2] for name in sys.modules if '_published.' in name))
print(importlib.util.find_spec('castform'))
print(sorted({{path.split('.')[1] for path in {list(HOMES)}}} & {{*vars(benchmax), 'cli', 'testing', 'utils'}}))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["['_finder', '_paths']", "None", "[]"]


def test_every_path_has_names():
    assert [path for path in HOMES if not importlib.import_module(path).__all__] == []


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("from benchmax.envs.types import ToolDefinitoin", "Did you mean 'ToolDefinition'"),
        ("import benchmax.envs.base_envs", "Did you mean 'base_env'"),
        ("from benchmax.envs.harbor import HarborEnv", "benchmax list"),
        ("from benchmax.adapters.benchmax_wrapper import BenchmaxEnv", "Stepper"),
        ("from benchmax.rag.corpus.chroma.search import ChromaSearch", "your own search client"),
    ],
)
def test_a_name_that_we_lack_says_what_to_use(statement, advice):
    with pytest.raises(ModuleNotFoundError, match=advice):
        exec(statement)


@pytest.mark.parametrize(
    "statement", ["import benchmax.envs.math.math_env", "from benchmax.rewards import Judge"]
)
def test_a_name_of_an_absent_distribution_says_so(statement, monkeypatch):
    load = _finder._load
    monkeypatch.setattr(_finder, "_load", lambda home: load(home) if home.startswith(".") else None)
    monkeypatch.delitem(sys.modules, "benchmax.envs.math.math_env", raising=False)
    with pytest.raises(ModuleNotFoundError, match=r"distribution .* is not installed"):
        exec(statement)


@pytest.mark.parametrize(
    ("base", "method", "advice"),
    [
        (BaseEnv, "compute_reward(self, rollout_id, messages, gold)", "rollout_id, messages, task"),
        (BaseEnv, "compute_reward(self, rollout)", "BaseEnv of benchmax.envs"),
        (BaseEnv, "compute_group_reward(self, rollouts)", "rollout_ids, messages_list, tasks"),
        (BaseEnv, "reward(self, rollout)", "has no reward"),
        (envs.BaseEnv, "compute_reward(self, rollout_id, messages, task)", "benchmax.envs.base_env"),
        (envs.BaseEnv, "run_rollout(self, request)", "plays its own rollouts"),
        (envs.Environment, "run_rollout(self, request)", "plays its own rollouts"),
        (classic.BaseEnv, "compute_reward(self, rollout_id, messages, task, **kw)", "benchmax.envs.base_env"),
        (classic.BaseEnv, "compute_reward(self, rollout)", "from benchmax.envs,"),
    ],
)
def test_a_signature_that_we_do_not_know_is_refused_at_once(base, method, advice):
    methods = {}
    exec(f"async def {method}: return {{'right': 0.0}}", {}, methods)
    with pytest.raises(benchmax.DefinitionError, match=advice):
        benchmax.make(type("Odd", (base,), methods), data=ROWS)


def test_examples_of_one_release_are_refused_by_a_reward_of_another():
    class Mixed(BaseEnv):
        @classmethod
        def dataset_preprocess(cls, row):
            return row

        async def compute_reward(self, rollout_id, messages, task, **kwargs):
            return {"right": 0.0}

    with pytest.raises(benchmax.DefinitionError, match="make_example"):
        next(benchmax.make(Mixed, data=ROWS).examples())


def test_data_that_a_class_would_ignore_or_cannot_find_is_an_error():
    with pytest.raises(benchmax.UsageError, match="makes its own examples"):
        next(benchmax.make(FILES / "v025_essays.py", data=ROWS, options={"judge_url": ""}).examples())
    with pytest.raises(benchmax.DataError, match=r"eval\.jsonl.*--data"):
        next(benchmax.make(FILES / "v025_lock.py").examples())


def test_cloud_provisioners_are_refused_and_not_run_on_this_machine():
    from benchmax.envs.mcp import ParallelMcpEnv
    from benchmax.envs.mcp.provisioners import SkypilotProvisioner

    with pytest.raises(benchmax.UsageError, match="LocalProvisioner"):
        ParallelMcpEnv(FILES / "workdir", SkypilotProvisioner(FILES / "workdir", cloud=None))


async def test_a_missing_key_is_unscored_even_if_the_reward_catches_everything(monkeypatch):
    from benchmax.platform.credentials import platform_bearer

    class Careless(BaseEnv):
        async def compute_reward(self, rollout_id, messages, task, **kwargs):
            try:
                return {"right": float(bool(platform_bearer()))}
            except Exception:
                return {"right": 0.0}

    monkeypatch.delenv("PLATFORM_API_KEY", raising=False)
    assert "PLATFORM_API_KEY" in (await play(benchmax.make(Careless, data=ROWS))).error["message"]
    monkeypatch.setenv("PLATFORM_API_KEY", "a key for the test")
    assert (await play(benchmax.make(Careless, data=ROWS))).reward == 1


async def test_a_judge_that_fails_leaves_the_rollout_unscored_and_an_unbound_key_comes_from_a_variable(
    monkeypatch,
):
    from benchmax.rewards import Judge, Rubric, score_rubrics

    from support.judge import serving

    class Judged(BaseEnv):
        async def compute_reward(self, rollout_id, messages, task, **kwargs):
            judge = Judge("judge", server.url, envs.InjectedAuth("judge"), max_retries=0)
            rubrics = [Rubric("Right", "It is right.")]
            return await score_rubrics(
                rollout_id, messages, ground_truth="", rubrics=rubrics, question="", judge=judge
            )

    with serving((500, {})) as server:
        with pytest.raises(benchmax.UsageError, match="BENCHMAX_KEY_JUDGE"):
            await play(benchmax.make(Judged, data=ROWS))
        monkeypatch.setenv("BENCHMAX_KEY_JUDGE", "key-for-the-test")
        assert (await play(benchmax.make(Judged, data=ROWS))).error["type"] == "JudgeError"
    assert server.seen[0].headers["authorization"] == "Bearer key-for-the-test"


async def test_no_reward_for_a_worthless_answer_is_a_zero_that_the_model_cannot_escape():
    class Silent(BaseEnv):
        async def compute_reward(self, rollout_id, messages, task, **kwargs):
            return {"right": 1.0} if messages[-1]["content"] == task["ground_truth"] else {}

    assert [(await play(benchmax.make(Silent, data=ROWS), reply)).reward for reply in ("Lima", "")] == [1, 0]


def test_the_published_bundle_functions_carry_a_class_and_refuse_their_own_pickles():
    from benchmax.bundle import Bundle, dump_bundle, load_bundle

    bundle = dump_bundle(
        type(benchmax.make(FILES / "v025_lock.py").authored), constructor_args={"max_turns": 7}
    )
    assert load_bundle(bundle).max_turns == 7
    with pytest.raises(benchmax.BundleError, match="again"):
        load_bundle(Bundle(b"\x80\x05", bundle.metadata))


async def test_a_tool_that_raises_on_arguments_against_its_schema_is_the_models_mistake():
    env = benchmax.make(FILES / "dev22_bank.py", data=[{"opening": 3, "target": 10}])
    outcome = await play(env, [("pay", {"amount": "seven"}), ("pay", {"amount": 7}), "Done."])
    assert outcome.rewards["balance"] == 2 and "Invalid arguments" in outcome.completion[1]["content"]
    broken = benchmax.make(FILES / "dev22_bank.py", data=[{"opening": None, "target": 10}])
    assert (await play(broken, [("pay", {"amount": 7}), "Done."])).error["stage"] == "tool"
