"""Files written for the published benchmax earn the rewards that `.ci/steps/published` sees under their own release."""

import asyncio
import json
import shutil

import pytest

import benchmax
from benchmax.classic import Stepper
from benchmax.testing import CheckFailed, check_env_async
from support.published import CASES, FILES, chat_server, judge, message, rounded, scripted_model
from support.wiki import dump_xml

BY_FILE = {case.file: case for case in CASES}


@pytest.fixture(scope="module")
def judge_url():
    with chat_server(judge) as url:
        yield url


def saved(row, path):
    path.write_text(json.dumps(row))
    return str(path)


async def play(env, *episodes):
    async with env:
        example = next(env.examples())
        policies = [benchmax.ScriptedPolicy(list(map(message, turns))) for turns in episodes]
        return await env.score_group(
            await asyncio.gather(*(benchmax.play(env, example, p) for p in policies))
        )


@pytest.mark.parametrize("in_memory", [False, True], ids=["file", "rows"])
@pytest.mark.parametrize("case", CASES, ids=BY_FILE)
async def test_a_file_earns_the_rewards_of_its_own_release(case, in_memory, judge_url, tmp_path):
    data = case.row and ([case.row] if in_memory else saved(case.row, tmp_path / "rows.jsonl"))
    env = benchmax.make(
        FILES / case.file, data=data, options={"judge_url": judge_url} if case.has_judge else {}
    )
    outcomes = await play(env, *(turns for turns, _ in case.episodes))
    assert [outcome.error or rounded(outcome.rewards) for outcome in outcomes] == [
        rounded(rewards) for _, rewards in case.episodes
    ]
    assert [outcome.reward for outcome in outcomes] == pytest.approx(
        [sum(r.values()) for _, r in case.episodes]
    )


async def test_a_script_can_still_call_run_group(tmp_path):
    from benchmax.envs import RolloutRequest, StaticBearerAuth

    case = BY_FILE["v025_lock.py"]
    lock = benchmax.make(FILES / case.file).authored
    with scripted_model(case) as url:
        auth, example = StaticBearerAuth("unused"), lock.example(case.row)
        outcomes = await lock.run_group([RolloutRequest(n, example, n, url, auth, "eval") for n in "0123"])
    assert [outcome.rewards for outcome in outcomes.values()] == [rewards for _, rewards in case.episodes]
    assert outcomes["2"].termination_reason == "tool_budget_exceeded"


@pytest.mark.parametrize(
    ("file", "prompt"),
    [
        ("dev22_bank.py", ["Pay in until the balance is right.", "Reach 10."]),
        ("dev36_capitals.py", ["Name the capital.", "Peru?"]),
        ("dev36_essays.py", ["Write well.", "Rain"]),
        ("v025_lock.py", ["Six sevens"]),
    ],
)
def test_the_class_alone_decides_the_prompt(file, prompt, tmp_path):
    case = BY_FILE[file]
    options = {"judge_url": "http://127.0.0.1:1"} if case.has_judge else {}
    env = benchmax.make(FILES / file, data=saved(case.row, tmp_path / "rows.jsonl"), options=options)
    assert [message["content"] for message in env.initial_messages(next(env.examples()))] == prompt


@pytest.mark.parametrize(
    ("file", "data"), [("dev36_capitals.py", "eval_dataset.jsonl"), ("v025_lock.py", "data/eval.jsonl")]
)
async def test_a_project_runs_rescores_is_checked_and_travels_with_the_data_beside_it(file, data, tmp_path):
    case, project = BY_FILE[file], tmp_path / "project"
    (project / data).parent.mkdir(parents=True)
    saved(case.row, project / data)
    shutil.copy(FILES / file, project / "main.py")
    # The examples of 0.2.x import the hosted service's client to launch themselves.
    with (project / "main.py").open("a") as source:
        source.write("from castform.platform import ensure_session\n")

    with pytest.raises(CheckFailed, match="FAULT thinking-only"):  # Both read an answer that is only thought.
        await check_env_async(benchmax.make(project / "main.py"))
    bundle = benchmax.dump_bundle(str(project / "main.py"), tmp_path / "env.bmx")
    shutil.rmtree(project)
    policy = benchmax.ScriptedPolicy(case.episodes[0][0])
    await benchmax.run(benchmax.make(bundle), policy, out=tmp_path / "first")
    await benchmax.rescore(tmp_path / "first", out=tmp_path / "second")
    (first,), (second,) = (benchmax.Run(tmp_path / name).outcomes() for name in ("first", "second"))
    assert first.rewards == second.rewards and first.rewards["right"] == case.episodes[0][1]["right"]


def test_a_stepper_drives_a_published_class_from_its_examples_and_refuses_a_bare_gold():
    case = BY_FILE["dev36_capitals.py"]
    env = benchmax.make(FILES / case.file, data=[case.row])
    with Stepper(env.classic) as stepper:
        stepper.init_rollout_sync("r1", example=next(env.examples()))
        assert stepper.compute_reward_sync("r1", "Lima")["right"] == 3
        with pytest.raises(benchmax.DefinitionError, match="scores a task"):
            stepper.init_rollout_sync("r2")
            stepper.compute_reward_sync("r2", "Lima", "Lima")


async def test_a_class_on_mcp_servers_keeps_its_overrides_its_hidden_tools_and_its_folders_rewards():
    env = benchmax.make(FILES / "notes_env.py", data=[{"task": "Write to Ada.", "note": "Dear Ada"}])
    right, hidden = await play(env, [("append", {"text": "Ada"}), "Done"], [("show", {}), "Dear Ada"])
    assert (right.rewards, hidden.rewards) == ({"note": 1, "said_done": 1}, {"note": 0, "said_done": 0})
    assert "no tool named 'show'" in hidden.completion[1]["content"]
    assert [text.split(">")[0] for text in env.pip_dependencies] == ["benchmax-mcp"] * 2


async def test_a_class_of_0_1_1_is_scored_by_its_reward_functions():
    from benchmax.envs.local_mcp_env import LocalMCPEnv

    def wrote(prompt, completion, ground_truth, workspace, **kwargs):
        return float(
            (workspace / "note.txt").read_text() == ground_truth and prompt + completion == "Go.Done"
        )

    class Notes(LocalMCPEnv):
        reward_funcs = [wrote]

        def __init__(self):
            server = {"command": "python", "args": [str(FILES / "workdir/server.py")]}
            super().__init__(json.dumps({"mcpServers": {"notes": server}}), pool_size=1)

    env = benchmax.make(Notes, data=[{"prompt": "Go.", "ground_truth": "Ada"}])
    (outcome,) = await play(env, [("append", {"text": "Ada"}), "Done"])
    assert outcome.rewards == {"wrote": 1}


async def test_the_math_class_calculates_and_takes_a_subclass_of_either_contract():
    from benchmax.envs.math.math_env import MathEnvLocal

    class Older(MathEnvLocal):
        async def compute_reward(self, rollout_id, completion, ground_truth, **kwargs):
            return await super().compute_reward(rollout_id, completion, ground_truth, **kwargs)

    class Newer(MathEnvLocal):
        async def compute_reward(self, rollout_id, messages, task, **kwargs):
            return await super().compute_reward(rollout_id, messages, task, **kwargs)

    for cls in (MathEnvLocal, Older, Newer):
        env = benchmax.make(cls, data=[{"task": "Six sevens?", "answer": "42"}])
        calculated = [("calculate", {"expression": "6 * 7"}), "<answer>42.0</answer>"]
        outcomes = await play(env, calculated, ["<answer>41</answer>"], ["42"])
        assert [outcome.rewards["match"] for outcome in outcomes] == [1, 0, 0]
        assert outcomes[0].completion[1]["content"] == "42"


async def test_the_crm_class_queries_an_org_and_pays_for_part_of_the_answer():
    from benchmax.envs.crm.crm_env import CRMEnvLocal

    row = {
        "persona": "P",
        "task": "T",
        "query": "Q",
        "answer": ["May", "July"],
        "reward_metric": "exact_match",
    }
    query = ("issue_soql_query", {"query": "SELECT Id FROM Case LIMIT 1"})
    full, half = await play(
        benchmax.make(CRMEnvLocal, data=[row]),
        [query, "<answer>July, may</answer>"],
        ["<answer>May</answer>"],
    )
    assert (full.rewards, half.rewards) == ({"match": 1}, {"match": 0.5})
    assert "500" in full.completion[1]["content"]


async def test_the_wikipedia_class_reads_a_source_of_ours_and_asks_for_a_contact_only_when_it_needs_one(
    tmp_path,
):
    from benchmax.envs.wikipedia.wiki_env import WikipediaEnv

    rows = [{"Question": "Capital of Peru?", "Answer": "Lima"}]
    (source := tmp_path / "pages.xml").write_text(dump_xml({"Peru": "Its capital is Lima."}))
    turns = [
        ("search_wikipedia", {"q": "Peru"}),
        ("get_wikipedia_article", {"title": "Peru"}),
        "<answer>lima</answer>",
    ]
    (outcome,) = await play(benchmax.make(WikipediaEnv, data=rows, options={"source": str(source)}), turns)
    assert (outcome.rewards, outcome.completion[3]["content"]) == ({"text_match": 1}, "Its capital is Lima.")
    assert (await play(benchmax.make(WikipediaEnv, data=rows), ["<answer>Cusco</answer>"]))[0].reward == 0
    with pytest.raises(benchmax.UsageError, match="contact"):
        await play(benchmax.make(WikipediaEnv, data=rows), turns)


async def test_the_excel_class_grades_the_named_output_and_keeps_the_gold_out_of_reach(tmp_path):
    import openpyxl
    from benchmax.envs.excel.excel_env import ExcelEnvLocal

    for role, cells in (("input", [2, 3]), ("answer", [2, 3, 5])):
        book = openpyxl.Workbook()
        book.active.append(cells)
        book.save(tmp_path / f"1_7_{role}.xlsx")
    task = {
        "id": 7,
        "instruction": "Add.",
        "instruction_type": "Cell",
        "answer_position": "C1",
        "spreadsheet_path": ".",
    }
    saved([task], tmp_path / "dataset.json")

    def running(code):
        return [("run_excel_code", {"python_code": code, "output_excel_path": "1_7_output.xlsx"}), "Done."]

    fill = "import openpyxl\nb = openpyxl.load_workbook('1_7_input.xlsx')\nb.active['C1'] = {}\n"
    fill += "b.save('1_7_output.xlsx')"
    link = "import os\nos.symlink('1_7_answer.xlsx', '1_7_output.xlsx')"
    episodes = [running(fill.format(5)), running(fill.format(6)), running(link), ["Done."]]
    outcomes = await play(benchmax.make(ExcelEnvLocal, data=str(tmp_path)), *episodes)
    assert [outcome.rewards for outcome in outcomes] == [{"spreadsheet": value} for value in (1, 0, 0, 0)]
