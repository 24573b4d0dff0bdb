"""Tasks from inspect-evals and of our own, under Inspect's `eval` and through the bridge."""

import asyncio
import itertools
import shutil

import pytest

import benchmax
from benchmax.testing import check_env_async
from support import shared_path
from support.bridges import play, require_peer, rewards_of_run_and_rescore
from support.envs import write

require_peer("inspect_evals")

TASKS = """
from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample, json_dataset
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import Score, accuracy, includes, match, model_graded_qa, scorer
from inspect_ai.solver import generate, self_critique, solver, system_message
from inspect_ai.util import store

from inspect_tools import add

SAMPLES = [Sample("Add 2 and 3.", target="5", metadata={"terms": (2, 3)})]


@scorer(metrics={"*": [accuracy()]})
def effort():
    async def score(state, target):
        assert state.metadata["terms"] == (2, 3)
        return Score(value={"calls": store().get("calls", 0), "messages": len(state.messages)})

    return score


@solver
def ask_again():
    async def solve(state, generate):
        state.messages.append(ChatMessageUser(content="Are you sure?"))
        return await generate(state)

    return solve


@task
def agent(limit=None):
    return Task(SAMPLES, solver=react(tools=[add()], attempts=2), scorer=[includes(), effort()], message_limit=limit)


@task
def twice():
    steps = [system_message("Be brief."), generate(), ask_again()]
    return Task(json_dataset("sums.jsonl"), solver=steps, scorer=match())


@task
def boxed():
    return Task(SAMPLES, scorer=match(), sandbox="docker")


@task
def graded():
    return Task(SAMPLES, scorer=model_graded_qa())


@task
def critical():
    return Task(SAMPLES, solver=[generate(), self_critique()], scorer=match())
"""
TOOLS = '''
from inspect_ai.tool import tool
from inspect_ai.util import store


@tool
def add():
    async def execute(a: int, b: int):
        """Add two numbers.

        Args:
            a: One.
            b: The other.
        """
        store().set("calls", store().get("calls", 0) + 1)
        return a + b

    return execute
'''


@pytest.fixture(autouse=True)
def only_the_tasks_that_are_imported(monkeypatch):
    """Through its entry point, inspect-evals imports all of its tasks, which takes many seconds."""
    monkeypatch.setattr("inspect_ai._util.entrypoints.entry_points", lambda **_: [])


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    write(folder / "inspect_tools.py", TOOLS)
    write(
        folder / "sums.jsonl", "".join(f'{{"input": "Double {n}.", "target": "{2 * n}"}}\n' for n in (11, 12))
    )
    write(folder / "tasks.py", TASKS)
    return folder / "tasks.py"


async def natively(task, turns, folder, **arguments):
    """Return each sample's scores and first request under Inspect's own `eval`."""
    from inspect_ai import eval_async
    from inspect_ai.model import ModelOutput, ModelUsage, get_model

    def reply(messages, *_):
        turn = turns[min(sum(m.role == "assistant" for m in messages), len(turns) - 1)]
        is_text = isinstance(turn, str)
        output = ModelOutput.from_content("m", turn) if is_text else ModelOutput.for_tool_call("m", *turn)
        return output.model_copy(update={"usage": ModelUsage()})

    model = get_model("mockllm/model", custom_outputs=reply)
    [log] = await eval_async(task, model=model, task_args=arguments, log_dir=str(folder), ctl_server=False)
    assert log.status == "success", log.error
    return {sample.id: sample for sample in log.samples}


def gsm8k_rows():
    return itertools.islice(benchmax.read_rows(shared_path("data/math/gsm8k/test.jsonl.gz")), 4)


def arc_rows():
    choices = {"label": ["1", "2", "3"], "text": ["Ice", "Steam", "Rain"]}
    return [
        {"id": key, "question": f"Which is number {key}?", "choices": choices, "answerKey": key}
        for key in "123"
    ]


@pytest.mark.parametrize(
    ("module", "name", "rows", "reply"),
    [
        ("gsm8k.gsm8k", "gsm8k", gsm8k_rows, "So it is.\nANSWER: $70,000"),
        ("arc.arc", "arc_easy", arc_rows, "ANSWER: B"),
    ],
)
async def test_parity_on_inspect_evals(module, name, rows, reply, tmp_path, monkeypatch):
    import importlib

    from inspect_ai.dataset import MemoryDataset

    local = lambda sample_fields, **_: MemoryDataset([sample_fields(dict(row)) for row in rows()])  # noqa: E731
    monkeypatch.setattr(importlib.import_module(f"inspect_evals.{module}"), "hf_dataset", local)
    native = await natively(f"inspect_evals/{name}", [reply], tmp_path)
    async with benchmax.make("inspect", options={"task": f"inspect_evals/{name}"}) as env:
        outcomes = [await play(env, [reply], example) for example in env.examples()]
    for outcome in outcomes:
        sample = native[outcome.source_id]
        assert [m["content"] for m in outcome.messages] == [m.text for m in sample.messages]
        assert outcome.info["scores"] == {name: score.value for name, score in sample.scores.items()}
    assert sorted(outcome.reward for outcome in outcomes)[-2:] == [0, 1]


ADD = ("add", {"a": 2, "b": 3})


@pytest.mark.parametrize(
    ("turns", "limit", "reward"),
    [
        ([ADD, ("submit", {"answer": "5"})], None, 1),
        (
            [("add", {"a": "x"}), "Hm.", ("submit", {"answer": "4"}), ADD, ("submit", {"answer": "5"})],
            None,
            1,
        ),
        ([ADD], 7, 0),
    ],
)
async def test_parity_on_an_agent_with_tools_attempts_and_a_limit(
    tasks, turns, limit, reward, tmp_path, monkeypatch
):
    monkeypatch.chdir(tasks.parent)
    [sample] = (await natively("tasks.py@agent", turns, tmp_path, limit=limit)).values()
    async with benchmax.make(
        "inspect", options={"task": "tasks.py@agent", "config": {"limit": limit}}
    ) as env:
        outcome = await play(env, turns)
    assert outcome.scored, outcome.error
    effort = {f"effort.{name}": value for name, value in sample.scores["effort"].value.items()}
    assert outcome.info["scores"] == {"includes": sample.scores["includes"].value, **effort}
    assert outcome.reward == reward


async def test_a_call_that_the_model_is_told_was_refused_does_not_run(tasks):
    calls = [{"function": {"name": "add", "arguments": {"a": a, "b": 1}}} for a in ("1", 2, "3", 4)]
    options = {"task": f"{tasks}:agent", "score": "effort.calls", "max_turns": 1}
    async with benchmax.make("inspect", options=options) as env:
        outcome = await play(env, [{"tool_calls": calls}])
    assert [message["content"][:5] for message in outcome.completion[1:]] == ["Error", "3", "Error", "5"]
    assert (outcome.reward, outcome.stop_reason) == (2, "max_turns_exceeded")


async def test_many_rollouts_wait_for_their_driver_at_once_and_rows_replace_the_data_set(tasks):
    rows = [{"question": "Double 4.", "answer": 8}]
    async with benchmax.make("inspect", data=rows, options={"task": f"{tasks}@twice"}) as env:
        rollouts = [await env.start(next(env.examples())) for _ in range(30)]
        for number, rollout in enumerate(rollouts):
            assert await rollout.step("No idea.") == [{"role": "user", "content": "Are you sure?"}]
            await rollout.step(f"{number}<think>8</think>")
        assert [n for n, rollout in enumerate(rollouts) if (await rollout.finish()).reward] == [8, 18, 28]


async def test_check_a_rescore_and_a_bundle_that_carries_the_data(tasks, tmp_path):
    shutil.copytree(tasks.parent, tmp_path / "project")
    env = benchmax.make("inspect", options={"task": f"{tmp_path}/project/tasks.py@twice"})
    report = await check_env_async(env, examples=2, raise_on_fault=False)
    assert report["reference"].status == "passed"
    # `match` takes any reply that ends in the target.
    assert "near-miss" in {fault.name for fault in report.faults}
    assert await rewards_of_run_and_rescore(env, ["24", "22"], tmp_path) == [0, 1]
    await asyncio.to_thread(benchmax.dump_bundle, env, tmp_path / "task.bmx")
    shutil.rmtree(tmp_path / "project")
    async with benchmax.make(tmp_path / "task.bmx") as env:
        assert (await play(env, ["22"])).reward == 1


async def test_a_grader_is_asked_in_place_of_the_policy(tasks, monkeypatch):
    from inspect_ai.model import ModelOutput
    from inspect_ai.model._providers.mockllm import MockLLM

    async def grade(self, input, *_, **__):
        return ModelOutput.from_content("m", "GRADE: C" if "five" in input[-1].text else "GRADE: I")

    monkeypatch.setattr(MockLLM, "generate", grade)
    async with benchmax.make(
        "inspect", options={"task": f"{tasks}@graded", "grader": "mockllm/model"}
    ) as env:
        assert [(await play(env, [reply])).reward for reply in ("five", "six")] == [1, 0]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("@boxed", {}, "needs Inspect's sandbox"),
        ("@graded", {}, "must not grade itself"),
        ("@critical", {}, "holds a second one"),
        ("@twice", {"score": "mach"}, "Did you mean 'match'"),
        ("", {}, "Name one"),
    ],
)
async def test_what_cannot_be_honoured_is_refused_at_the_start(tasks, name, options, message):
    with pytest.raises(benchmax.UsageError, match=message):
        await benchmax.make("inspect", options={"task": f"{tasks}{name}", **options}).__aenter__()
