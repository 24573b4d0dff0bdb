"""Data as it is published gives the right prompt and the right golds, or a message that says why not."""

import base64
import csv
import datetime
import decimal
import json
import pickle

import pytest

import benchmax
from support import shared_path
from support.envs import write_rows

PNG = b"\x89PNG\r\n\x1a\n" + b"not really a picture"
PNG_URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
ANIMALS = ["trout", "otter", "wren", "newt"]
SHOWN = "Which is a mammal?\n\nA. trout\nB. otter\nC. wren\nD. newt"


def examples(data, env="qa", **settings):
    return list(benchmax.make(env, data=data, **settings).examples())


def prompts(data, env="qa", **settings):
    return [example.messages[-1]["content"] for example in examples(data, env, **settings)]


async def paid(data, answers, env="qa", row=0, **settings):
    """Return those of the answers that are right for one row."""
    async with benchmax.make(env, data=data, **settings) as made:
        example = list(made.examples())[row]
        policies = {answer: benchmax.ScriptedPolicy([f"<answer>{answer}</answer>"]) for answer in answers}
        return [a for a, policy in policies.items() if (await benchmax.play(made, example, policy)).passed]


def write_table(path, rows, delimiter=","):
    """Save rows as pandas does: a list or an object is printed into its cell."""
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.mark.parametrize(
    ("name", "env", "row", "right", "wrong"),
    [
        ("verl.parquet", "math", 0, ["42"], ["41"]),
        ("sharegpt.jsonl", "qa", 0, ["Lima"], ["Quito"]),
        ("ends_with_reply.jsonl", "qa", 0, ["4"], ["5"]),
        ("choices.jsonl", "qa", 0, ["B", "otter", "B. otter"], ["1", "A", "trout"]),
        ("images.parquet", "qa", 0, ["red"], ["blue"]),
        *(
            (name, "qa", 0, ["NYC", "New York"], ["New York NYC", "Boston"])
            for name in ("aliases.jsonl", "answer_aliases.jsonl", "pandas_list.csv", "json_list.csv")
        ),
        ("trailing_zero.jsonl", "qa", 0, ["1.10"], ["1.9"]),
        ("trailing_zero.jsonl", "qa", 1, ["2.50"], ["25"]),
        *(("float32.parquet", env, 0, ["0.1"], ["0.2"]) for env in ("qa", "math")),
        *(("float32.parquet", env, 1, ["2.7"], ["2.8"]) for env in ("qa", "math")),
        ("date.parquet", "qa", 0, ["2024-03-04"], ["2024-04-03"]),
        *(("decimal_comma.csv", env, 0, ["12.5"], ["125", "5, 12"]) for env in ("qa", "math")),
        ("decimal_comma.csv", "math", 1, ["0.125"], ["125"]),
    ],
)
async def test_a_sample_file_pays_its_right_answers(name, env, row, right, wrong):
    assert await paid(shared_path(f"cases/files/{name}"), right + wrong, env, row) == right


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sharegpt.jsonl", ["What is the capital of Peru?"]),
        ("ends_with_reply.jsonl", ["2+2?"]),
        ("choices.jsonl", [SHOWN]),
        ("pandas_messages.csv", ["Capital of France?"]),
        ("task_label.jsonl", ["Capital of France?", "Capital of Peru?"]),
        ("leading_quote.tsv", ['"Hamlet" was written by whom?', "Who next?"]),
        (
            "stray_quotes.tsv",
            [
                '"To be or not to be is from which play?',
                "Capital of France?",
                'How wide is an LP, as in 7"',
                "Capital of Peru?",
            ],
        ),
    ],
)
def test_a_sample_file_sends_its_prompts(name, expected):
    found = examples(shared_path(f"cases/files/{name}"))
    assert [e.messages for e in found] == [[{"role": "user", "content": text}] for text in expected]


@pytest.mark.parametrize(
    ("name", "env", "message"),
    [
        ("blank_question.csv", "qa", "line 3: column 'question': the prompt is empty"),
        ("error_cells.csv", "math", "#DIV/0!.*No row has a gold"),
        ("cp1252.csv", "qa", "line 2.*--encoding"),
    ],
)
def test_a_sample_file_is_refused_with_the_cause(name, env, message):
    with pytest.raises(benchmax.DataError, match=message):
        examples(shared_path(f"cases/files/{name}"), env)


def test_the_other_sample_files():
    folder = shared_path("cases/files")
    assert examples(folder / "cp1252.csv", encoding="cp1252")[0].ground_truth == "Brontë"
    assert [e.ground_truth for e in examples(folder / "questions.xlsx")] == [
        "Goethe",
        "007",
        "1.10",
        "1250.5",
    ]
    [(picture, text)] = prompts(folder / "images.parquet")
    assert picture["image_url"]["url"].startswith("data:image/png;base64,iVBOR")
    assert text == {"type": "text", "text": "Which colour is this?"}


USER = [{"role": "user", "content": "Largest US city?"}]
PUBLISHED = {
    "verl": {"prompt": USER, "reward_model": {"style": "rule", "ground_truth": '["NYC"]'}},
    "search-r1": {"prompt": USER, "reward_model": {"ground_truth": {"target": ["NYC"]}}},
    "skyrl": {"prompt": USER, "reward_spec": {"method": "rule", "ground_truth": "NYC"}},
    "flattened": {"prompt": USER, "reward_model.ground_truth": "NYC"},
    "sharegpt": {
        "conversations": [{"from": "human", "value": USER[0]["content"]}, {"from": "gpt", "value": "NYC"}]
    },
    "alpaca": {"instruction": "Largest US city?", "input": "", "output": "NYC"},
    "chat": {"messages": [*USER, {"role": "assistant", "content": "<think>Hm.</think><answer>NYC</answer>"}]},
    "chat-and-gold": {"messages": [*USER, {"role": "assistant", "content": "Boston"}], "answer": "NYC"},
    "triviaqa": {"Question": "Largest US city?", "Answer": {"Value": "New York", "Aliases": ["NYC"]}},
    "flashrag": {"question": "Largest US city?", "golden_answers": ["New York", "NYC"]},
    "squad": {"question": "Largest US city?", "answers": {"text": ["NYC"], "answer_start": [3]}},
}


@pytest.mark.parametrize("layout", PUBLISHED)
async def test_a_published_layout_loads_unchanged_and_when_saved_as_a_table(layout, tmp_path):
    rows = [PUBLISHED[layout]]
    (tmp_path / "one.json").write_text(json.dumps(rows[0]))
    for data in (rows, write_table(tmp_path / "rows.csv", rows), tmp_path / "one.json"):
        assert examples(data)[0].messages == USER
        assert await paid(data, ["NYC", "Boston", "3"]) == ["NYC"]


def test_alpaca_sends_its_input_and_its_system_prompt():
    [example] = examples(
        [{"system": "Be brief.", "instruction": "Translate.", "input": "chat", "output": "cat"}]
    )
    assert [message["content"] for message in example.messages] == ["Be brief.", "Translate.\n\nchat"]


def test_only_what_follows_the_users_last_turn_is_held_back():
    turns = [
        {"role": role, "content": str(n)}
        for n, role in enumerate(["user", "assistant"] * 2 + ["tool", "assistant"])
    ]
    [example] = examples([{"messages": turns}])
    assert (example.messages, example.ground_truth) == (turns[:3], "5")


Q = {"question": "Which is a mammal?"}
CHOICES = {
    "index": Q | {"choices": ANIMALS, "answer": 1},
    "letter": Q | {"options": ANIMALS, "answer": "(b)"},
    "text": Q | {"options": ANIMALS, "answer": "otter"},
    "columns": Q | dict(zip("ABCD", ANIMALS, strict=True)) | {"E": "", "answer": "B"},
    "named-columns": Q | {f"Option {n}": text for n, text in enumerate(ANIMALS, 1)} | {"label": 1},
    "arc": Q | {"choices": {"text": ANIMALS, "label": list("1234")}, "answerKey": "2"},
    "arc-original": {
        "question": {
            "stem": Q["question"],
            "choices": [{"text": t, "label": k} for k, t in zip("ABCD", ANIMALS, strict=True)],
        },
        "answerKey": "B",
    },
    "aqua": Q | {"options": ["A)trout", "B)otter", "C)wren", "D)newt"], "correct": "B"},
    "medqa": Q | {"options": dict(zip("ABCD", ANIMALS, strict=True)), "answer": "otter", "answer_idx": "B"},
    "flashrag": Q | {"choices": ANIMALS, "golden_answers": [1]},
    "already-shown": {"question": SHOWN, "choices": ANIMALS, "answer": "B"},
}


@pytest.mark.parametrize("layout", CHOICES)
async def test_choices_are_lettered_and_the_letter_or_its_text_is_right(layout, tmp_path):
    rows = [CHOICES[layout]]
    for data in (rows, write_table(tmp_path / "rows.csv", rows)) if layout != "flashrag" else [rows]:
        assert prompts(data) == [SHOWN]
        assert await paid(data, ["B", "(B)", "otter", "A", "C", "wren", "1", "2", "B or C"]) == [
            "B",
            "(B)",
            "otter",
        ]


def test_the_whole_file_says_how_golds_name_their_choices(tmp_path):
    def letters(*golds, choices=ANIMALS):
        rows = [Q | {"choices": choices, "answer": gold} for gold in golds]
        return [example.ground_truth[0] for example in examples(write_table(tmp_path / "rows.csv", rows))]

    assert letters(0, 1) == letters(1, 2, 4)[:2] == ["A", "B"]
    assert letters(2, 0, choices=["2", "4", "6"]) == ["C", "A"]
    assert letters(2, 6, choices=["2", "4", "6"]) == ["A", "C"]
    with pytest.raises(benchmax.DataError, match=r"line 2.*by its text or by its position"):
        letters(2, choices=["2", "4", "6"])
    with pytest.raises(benchmax.DataError, match=r"line 4.*'F' names none of the 4 choices"):
        letters("A", "B", "F")


async def test_a_text_that_could_be_another_choice_is_not_paid():
    assert await paid([Q | {"choices": ["B", "A", "O"], "answer": "A"}], ["A", "B"]) == ["A"]
    assert await paid([Q | {"choices": ["AA", "Aa", "aa"], "answer": 1}], ["B", "Aa", "AA"]) == ["B"]


def test_columns_that_only_look_like_choices_or_images_are_left_alone():
    row = {
        "question": "max(2, 3)?",
        "a": 2,
        "b": 3,
        "options": ["-v", "-q"],
        "image": "python:3.11",
        "answer": 3,
    }
    assert prompts([row]) == prompts([{k: v for k, v in row.items() if k != "options"}]) == ["max(2, 3)?"]


async def test_math_takes_choices_and_aliases_and_keeps_a_list_as_one_answer():
    row = {"problem": "Half of one?", "choices": ["2", r"\frac{1}{2}", "3"], "answer": "B"}
    assert await paid([row], ["B", "0.5", "A", "2"], "math") == ["B", "0.5"]
    assert await paid([{"problem": "A root?", "golden_answers": ["2", "3"]}], ["3", "4"], "math") == ["3"]
    assert await paid([{"problem": "The roots?", "answer": ["2", "3"]}], ["3", "2, 3"], "math") == ["2, 3"]


async def test_mmlu_pays_the_right_letter_and_text_and_no_other():
    data = shared_path("data/math/mmlu_stem/test.jsonl.gz")
    async with benchmax.make("math", data=data) as env:
        for row, example in zip(benchmax.read_rows(data), env.examples(), strict=True):
            assert f"D. {row['choices'][3].strip()}" in example.messages[0]["content"]
            for position, answer in [*enumerate("ABCD"), *enumerate(row["choices"])]:
                outcome = await benchmax.play(
                    env, example, benchmax.ScriptedPolicy([f"<answer>{answer}</answer>"])
                )
                assert outcome.reward == (position == row["answer"]), (row, answer)


@pytest.mark.parametrize(
    "cell", [PNG, {"bytes": PNG, "path": "gone.png"}, [{"bytes": None, "path": "a.png"}], "a.png", PNG_URL]
)
def test_an_image_goes_to_its_mark(cell, tmp_path, monkeypatch):
    (tmp_path / "a.png").write_bytes(PNG)
    monkeypatch.chdir(tmp_path)
    [example] = examples([{"question": "Is <image> red?", "image": cell, "answer": "yes"}])
    assert example.messages[0]["content"] == [
        {"type": "text", "text": "Is "},
        {"type": "image_url", "image_url": {"url": PNG_URL}},
        {"type": "text", "text": " red?"},
    ]
    json.dumps(example.to_json())


def test_an_image_with_no_mark_comes_first_and_its_path_starts_at_the_file(tmp_path):
    (tmp_path / "a.png").write_bytes(PNG)
    data = write_table(
        tmp_path / "rows.csv", [{"question": "Same?", "images": ["a.png"] * 2, "answer": "yes"}]
    )
    assert [part["type"] for part in prompts(data)[0]] == ["image_url", "image_url", "text"]


@pytest.mark.parametrize(
    ("question", "image", "message"),
    [
        ("<image><image>", PNG, "2 <image> marks, and the row has 1"),
        ("<image>", None, "1 <image> marks, and the row has 0"),
        ("<image>", "gone.png", "no image file"),
        ("<image>", b"GIF7", "not a PNG"),
        ("<image>", PNG + bytes(2**23), "8 MiB"),
    ],
    ids=range(5),
)
def test_an_image_that_cannot_be_sent_is_refused(question, image, message):
    with pytest.raises(benchmax.DataError, match=f"row 1.*{message}"):
        examples([{"question": question, "image": image, "answer": "yes"}])


def test_columns_are_chosen_once_for_a_file():
    first = {"task": "geography", "question": "Capital of Peru?", "input": "South America", "answer": "Lima"}
    for second in (first | {"question": " "}, {"task": "geography", "input": "Europe", "answer": "Paris"}):
        with pytest.raises(benchmax.DataError, match=r"row 2.*column 'question'"):
            examples([first, second])
    joined = [{"question": "a", "answer": "1"}, {"Problem": "b", "ground_truth": "2"}]
    assert [(e.messages[0]["content"], e.ground_truth) for e in examples(joined)] == [("a", "1"), ("b", "2")]
    assert prompts([{"task": "Name a prime number.", "input": "x", "answer": 2}]) == ["Name a prime number."]


def test_a_few_rows_with_no_gold_are_skipped_counted_and_named(tmp_path):
    golds = ["1", "", "2", "#N/A", "3", "NaN", "#¡DIV/0!", "None"]
    data = write_table(
        tmp_path / "rows.csv", [{"question": n, "answer": gold} for n, gold in enumerate(golds)]
    )
    for name in ("qa", "math"):
        env = benchmax.make(name, data=data)
        assert [example.ground_truth for example in env.examples()] == ["1", "2", "3", "None"]
        assert env.reports()["skipped_rows"] == {f"no gold ({data}, line 3, line 5, line 7, line 8)": 4}
    with pytest.raises(benchmax.DataError, match=r"row 6.*15 of 20 rows have no gold.*--column answer"):
        examples([{"question": n, "answer": "1" if n < 5 else ""} for n in range(20)])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["12,5", "1.200", "1,200", "1.250,75", "-3,5 %", "1,5E-05"],
            ["12.5", "1200", "1.200", "1250.75", "-3.5 %", "1.5E-05"],
        ),
        (["12.5", "0.5", "1,200", "2,3"], ["12.5", "0.5", "1,200", "2,3"]),
        (["0,125", "(1,2)", "1, 2", "1,2,3"], ["0.125", "(1,2)", "1, 2", "1,2,3"]),
    ],
)
def test_a_file_with_semicolons_may_have_decimal_commas(cells, expected, tmp_path):
    data = write_table(tmp_path / "rows.csv", [{"question": "?", "answer": cell} for cell in cells], ";")
    assert [example.ground_truth for example in examples(data, "math")] == expected


def test_a_comma_that_may_mark_thousands_is_refused(tmp_path):
    data = write_table(tmp_path / "rows.csv", [{"question": "?", "answer": "1,200"}], ";")
    with pytest.raises(benchmax.DataError, match=r"line 2.*decimal comma.*1\.200 or 1200"):
        examples(data, "math")


@pytest.mark.parametrize(
    "cell",
    [
        "['a' 'b']",
        "('a', 'b')",
        "[np.str_('a'), np.str_('b')]",
        "['a', nan, 'b']",
        "array(['a', 'b'], dtype=object)",
    ],
)
def test_a_printed_list_is_a_list_in_a_table_and_text_in_json(cell, tmp_path):
    rows = [{"question": "?", "answer": cell}]
    assert examples(write_table(tmp_path / "rows.csv", rows))[0].ground_truth == ["a", "b"]
    assert examples(write_rows(tmp_path / "rows.jsonl", rows))[0].ground_truth == cell


def test_numbers_keep_their_digits_in_every_form_of_json(tmp_path):
    row = '{"question": "?", "answer": 1.10, "score": NaN}'
    for name, text in {"a.jsonl": row, "b.json": f"[{row}]", "c.json": f'{{"data": [{row}]}}'}.items():
        (tmp_path / name).write_text(text)
        assert [examples(tmp_path / name, env)[0].ground_truth for env in ("qa", "math")] == ["1.10"] * 2


def test_typed_columns_of_parquet_give_what_was_typed(tmp_path):
    import pyarrow.parquet

    narrow = pyarrow.struct({"ground_truth": pyarrow.list_(pyarrow.float32())})
    for name, column, expected in [
        ("reward_model", pyarrow.array([{"ground_truth": [2.7]}], narrow), [2.7]),
        ("answer", [datetime.date(2024, 3, 4)], "2024-03-04"),
        ("answer", [datetime.datetime(2024, 3, 4, 10, 30)], "2024-03-04 10:30:00"),
        ("answer", [decimal.Decimal("1.10")], "1.10"),
    ]:
        pyarrow.parquet.write_table(pyarrow.table({"question": ["?"], name: column}), tmp_path / "a.parquet")
        assert examples(tmp_path / "a.parquet")[0].ground_truth == expected


class ReadsChoicesItself(benchmax.Env):
    """Written before the reader knew of choices, Alpaca or lists in cells."""

    def preprocess(self, row, example):
        text = f"{example.info['instruction']} {' or '.join(example.info['choices'])}"
        return example.replace(messages=[{"role": "user", "content": text}])

    def reward(self, rollout):
        return float(rollout.answer == rollout.example.info["choices"][rollout.example.ground_truth])


async def test_an_environment_that_reads_a_layout_itself_keeps_its_prompts_golds_and_ids():
    rows = [{"instruction": "Pick.", "choices": ["x", "y"], "answer": 1}]
    [example] = examples(rows, ReadsChoicesItself)
    assert (example.messages[0]["content"], example.ground_truth) == ("Pick. x or y", 1)
    assert example.info == {"instruction": "Pick.", "choices": ["x", "y"]}
    assert example.id == "4280d3408b005f7ba881"
    assert await paid(rows, ["x", "y"], ReadsChoicesItself) == ["y"]


def test_examples_pickle_and_are_read_back_from_a_run(tmp_path):
    first = examples([CHOICES["index"], {"question": "?", "answer": "x", "answer_aliases": ["y"]}])
    again = examples(write_rows(tmp_path / "examples.jsonl", [example.to_json() for example in first]))
    assert [(e.messages, e.ground_truth) for e in pickle.loads(pickle.dumps(again))] == [
        (e.messages, e.ground_truth) for e in first
    ]
