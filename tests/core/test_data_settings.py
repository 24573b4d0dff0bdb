"""`--column`, `--prompt-template` and `--encoding` go wherever the data goes, and commands say what they read."""

import json
import pickle

import click
import pytest
from click.testing import CliRunner

import benchmax
from benchmax.cli import echo_data_summary, env_options, main, make_env
from support import shared_path
from support.envs import write_rows

SETTINGS = {"columns": {"answer": "reward.gold"}, "prompt_template": "{Body} {Ask}", "encoding": "cp1252"}
FLAGS = ["--column", "answer=reward.gold", "--prompt-template", "{Body} {Ask}", "--encoding", "cp1252"]
EXPECTED = [("Jane Eyre. Whose?", "Brontë")]


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.csv").write_text(
        "Quiz,2026,x\nBody,Ask,reward\nJane Eyre.,Whose?,{'gold': 'Brontë'}\n", "cp1252"
    )
    return str(tmp_path / "q.csv")


def pairs(examples):
    return [(example.messages[-1]["content"], example.ground_truth) for example in examples]


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return ended.value.code, *capsys.readouterr()

    return run


def test_the_settings_survive_pickles_bundles_and_mixtures(data):
    env = benchmax.make("qa", data=data, **SETTINGS)
    mixture = benchmax.make("mix", options={"parts": [{"env": "qa", "data": data, **SETTINGS}]})
    bundled = [
        benchmax.load_bundle(benchmax.dump_bundle(e, f"{e.name}.bmx", episodes=0)) for e in (env, mixture)
    ]
    for made in (env, mixture, *bundled):
        assert pairs(made.examples()) == pairs(pickle.loads(pickle.dumps(made)).examples()) == EXPECTED
    changed = pickle.loads(pickle.dumps(benchmax.make("qa.bmx", columns={"prompt": "Ask"})))
    assert pairs(changed.examples()) == [("Whose?", "Brontë")]


def test_the_settings_are_in_a_trainers_rows(data):
    from benchmax_trainers._rows import verl_rows

    [row] = verl_rows(benchmax.make("qa", data=data, **SETTINGS))
    spec = json.loads(row["extra_info"]["benchmax_spec"])
    assert pairs(benchmax.make(spec.pop("name"), **spec).examples()) == EXPECTED


def test_a_run_keeps_the_settings_for_its_config_a_resume_and_a_rescore(data, command):
    status, _, said = command("run", "qa", "--data", data, *FLAGS, "--out", "first")
    assert status == 0
    assert said.startswith(
        f"Data: {data}: the prompt is 'Body', 'Ask' in the template; the gold is 'reward.gold'.\n"
    )
    assert command("run", "--config", "first/config.toml", "--out", "again")[0] == 0
    assert command("rescore", "first", "--out", "same")[0] == 0
    assert [pairs(benchmax.Run(name).examples()) for name in ("first", "again", "same")] == [EXPECTED] * 3
    assert command("rescore", "first", "--column", "answer=Body", "--out", "other")[0] == 0
    assert benchmax.Run("other").summary()["reward"]["mean"] == 0
    status, _, said = command(
        "run", "qa", "--data", data, *FLAGS, "--column", "answer=Body", "--out", "first"
    )
    assert status == 2 and "Cannot resume" in said


def test_a_third_partys_command_and_reader_gain_the_flags_with_no_change(data):
    class OwnReader(benchmax.Env):
        def read(self, data, split):
            return benchmax.read_rows(data, split)

        def reward(self, rollout):
            return 0.0

    @click.command()
    @env_options
    def show(data, options, plugins):
        click.echo(pairs(make_env(OwnReader, data, options, plugins).examples()))

    assert CliRunner().invoke(show, ["--data", data, *FLAGS]).output == f"{EXPECTED}\n"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"columns": {"prompt": "turns.0.text"}}, "Hi"),
        (
            {"columns": {"prompt": "My Text"}, "prompt_template": r"{prompt}\nUse \boxed{} if x \neq {{1}}."},
            "{a}\nUse \\boxed{} if x \\neq {1}.",
        ),
        ({"prompt_template": "{my_text} {size}\n{choices}"}, "{a} 0.00001\nA. x\nB. y"),
    ],
)
def test_paths_and_templates(settings, expected):
    row = {"turns": [{"text": "Hi"}], "My Text": "{a}", "size": 1e-5, "answer": "x"}
    row |= {"choices": ["x", "y"]} if "{choices}" in str(settings) else {}
    assert pairs(benchmax.make("qa", data=[row], **settings).examples())[0][0] == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"columns": {"promt": "text"}}, "Did you mean 'prompt'"),
        ({"columns": {"prompt": "txt"}}, "'txt', which is not there. The columns are 'text', 'reward'"),
        ({"columns": {"answer": "reward.glod"}}, "The columns are 'reward.gold'"),
        ({"columns": ["prompt=text"]}, "maps fields to columns"),
        ({"prompt_template": "{Body}"}, "--prompt-template names the column 'Body'"),
        ({"prompt_template": "text"}, "names no column"),
        ({"encoding": "base64"}, "not a text encoding"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(benchmax.UsageError, match=message):
        list(benchmax.make("qa", data=[{"text": "?", "reward": {"gold": 1}}], **settings).examples())


def summary(capsys, env):
    echo_data_summary(env)
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (
            [{"question": "Why?", "answer": "x", "topic": "art", "n": 1}],
            "the prompt is 'question'; the gold is 'answer'; the model will not see 'topic'.\n",
        ),
        ([{"question": "Why?", "context": [["Title", ["Text."]]], "answer": 1}], "not see 'context', which"),
        ([{"question": n, "answer": "New York/NYC"} for n in range(3)], "If its parts are aliases"),
        ([{"question": "Why?", "answer": "N/A"}], "'N/A' is taken for the gold"),
        ([{"question": "When?", "answer": "09/11/1989"}], "may have its day or its month first"),
        ([{"question": "When did it fall?", "answer": 32821}], "a spreadsheet saved as a number"),
        ([{"question": "What is the profit?", "answer": "(1,250.50)"}], "not read as a negative number"),
        ([{"question": "What is the profit?", "answer": "7-"}], "not read as a negative number"),
        ([{"question": "Why?", "answer": n} for n in range(2)], "Warning: Every prompt is the same"),
        (
            [{"question": "Why?", "story": "Once upon a time.", "answer": 1}],
            "not see 'story', which is longer",
        ),
        (
            [{"task": "Say what it means.", "input": "chat", "answer": "cat"}],
            "Warning: The model will not see 'input'",
        ),
        (
            [{"question": "Why?", "answer": 1}, {"question": "How?", "answer": ""}],
            "no gold are skipped: row 2",
        ),
        ([{"question": "Why?", "choices": ["x", "y"], "answer": 1}], "counted from 0, so 1 is B"),
        (
            [{"question": "Why?", "choices": ["x", "y"], "answer": "AB"}],
            "Warning: The model will not see 'choices'",
        ),
        (
            [{"messages": [{"role": r, "content": "x"} for r in ("user", "assistant")]}],
            "the gold is the last reply",
        ),
    ],
)
def test_the_summary_says_what_was_understood(rows, said, capsys):
    assert said in summary(capsys, benchmax.make("qa", data=rows))


def test_a_worked_solution_is_named_without_a_warning(capsys):
    said = summary(capsys, benchmax.make("math", data=[{"problem": "1+1?", "solution": r"It is \boxed{2}."}]))
    assert "math takes the gold from 'solution'" in said and "Warning" not in said


def test_svamp_needs_a_template_and_says_so(capsys):
    data = shared_path("data/math/svamp/test.jsonl.gz")
    assert "--prompt-template '{Body} {Question}'" in summary(capsys, benchmax.make("math", data=data))
    env = benchmax.make("math", data=data, prompt_template="{Body} {Question}")
    assert "Warning" not in summary(capsys, env)
    assert pairs(env.examples()) == [
        (f"{r['Body']} {r['Question']}", str(r["Answer"])) for r in benchmax.read_rows(data)
    ]


def test_the_summary_costs_the_reading_no_row_and_shows_no_hook_a_row_twice(capsys):
    class NoRepeats(benchmax.Env):
        seen = set()

        def preprocess(self, row):
            if row["prompt"] in self.seen:
                raise benchmax.SkipExample("a repeat")
            self.seen.add(row["prompt"])

        def reward(self, rollout):
            return 0.0

    env = benchmax.make(NoRepeats, data=[{"prompt": n // 2} for n in range(600)])
    summary(capsys, env)
    assert len(list(env.examples())) == 300 and env.reports()["skipped_rows"] == {"a repeat": 300}


def test_check_begins_with_the_summary_and_info_shows_the_first_example(data, command, tmp_path):
    assert command("check", "qa", "--data", data, *FLAGS)[2].startswith(f"Data: {data}: the prompt is 'Body'")
    status, shown, _ = command("info", "qa", "--data", data, *FLAGS)
    assert status == 0 and "<answer>" in shown
    assert shown.endswith('  user:\n      Jane Eyre. Whose?\nIts gold: "Brontë"\n')
    status, _, said = command("info", "qa", "--data", write_rows(tmp_path / "bad.jsonl", [{"text": "x"}]))
    assert status == 2 and "--column prompt=NAME" in said


async def test_prepared_transcripts_are_read_like_any_data(tmp_path):
    rows = [
        {"question": "?", "choices": ["x", "y"], "answer": 1, "response": f"<answer>{a}</answer>"}
        for a in "BA"
    ]
    await benchmax.rescore(
        write_rows(tmp_path / "t.jsonl", rows), out=tmp_path / "out", env=benchmax.make("qa")
    )
    assert [outcome.reward for outcome in benchmax.Run(tmp_path / "out").outcomes()] == [1, 0]


@pytest.mark.parametrize("gold", ["20/07/1969", "03/03/2024", "1.2.3", "32821", "(1,2)", "A-"])
def test_a_gold_with_one_reading_gets_no_warning(capsys, gold):
    assert "Warning" not in summary(capsys, benchmax.make("qa", data=[{"question": "What?", "answer": gold}]))


def test_a_tables_row_of_totals_is_skipped_and_counted(tmp_path):
    (tmp_path / "sums.csv").write_text("question,answer\n2 + 2?,4\ntotal,gesamt\nTotal,4\n")
    env = benchmax.make("qa", data=tmp_path / "sums.csv")
    assert [example.ground_truth for example in env.examples()] == ["4", "gesamt"]
    assert env.reports()["skipped_rows"] == {"a row of totals": 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("```csv\nquestion\nWhy?\n```\n", "code fence"), ("question\nWhy?\0\n", "NUL character")],
)
def test_what_copying_or_exporting_left_in_a_file_is_named(tmp_path, text, cause):
    (tmp_path / "rows.csv").write_text(text)
    with pytest.raises(benchmax.DataError, match=cause):
        list(benchmax.read_rows(tmp_path / "rows.csv"))
