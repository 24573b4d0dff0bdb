"""Files as people save them give the same examples, or a message with the file, the line and the cause."""

import csv
import gzip
import io
import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import benchmax
from support.envs import write_rows

ROWS = [
    {"question": 'Agent, "the" spy?\nSay it; now.', "answer": "007"},
    {"question": "Où ça?", "answer": "1,5"},
]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def table(delimiter=",", header=("question", "answer"), rows=ROWS):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *(row.values() for row in rows)])
    return text.getvalue()


def load(data, split=None, **options):
    examples = benchmax.make("qa", data=data, options=options).examples(split)
    return [(example.id, example.messages, example.ground_truth) for example in examples]


FILES = {
    "plain.jsonl": JSONL.encode(),
    "bom-blank-crlf.jsonl": ("\n" + JSONL).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "utf16.jsonl": JSONL.encode("utf-16"),
    "utf16-no-bom.jsonl": JSONL.encode("utf-16-be"),
    "zipped.JSONL.GZ": gzip.compress(JSONL.encode()),
    "no-suffix": gzip.compress(JSONL.encode()),
    "lines.json": JSONL.encode(),
    "array.json": json.dumps(ROWS, indent=2).encode(),
    "array.jsonl": json.dumps(ROWS).encode(),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}).encode(),
    "splits.json": json.dumps({"train": ROWS[:1], "test": ROWS}).encode(),
    "plain.csv": table().encode(),
    "excel.csv": table(";", (" Question ", "ANSWER")).encode("utf-8-sig"),
    "hint.csv": ("sep=;\r\n" + table(";")).encode(),
    "title.csv": ("My questions, 2026\r\n,\r\n\r\n" + table() + ",\r\n\r\n").encode(),
    "title-is-a-column.csv": ("Question\r\n" + table()).encode(),
    "trailing-columns.csv": table().replace("\r\n", ",,\r\n").encode(),
    "mac.csv": table().replace("\r\n", "\r").encode(),
    "unicode.txt": table("\t").encode("utf-16"),
    "plain.tsv.gz": gzip.compress(table("\t").encode()),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_examples(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    assert load(tmp_path / name) == load(ROWS)


def test_parquet_and_arrow_give_the_same_examples(tmp_path):
    import pyarrow.feather
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    pyarrow.feather.write_feather(pyarrow.Table.from_pylist(ROWS), tmp_path / "a.arrow")
    assert load(tmp_path / "a.parquet") == load(tmp_path / "a.arrow") == load(ROWS)


BAD = {
    "cut.jsonl": (JSONL + '{"question": "x', "line 3: not valid JSON"),
    "scalar.jsonl": (JSONL + "7\n", "line 3: a row is a JSON object"),
    "no-prompt.jsonl": (JSONL + '{"text": "x"}', "line 3: no prompt.*'text'"),
    "no-answer.csv": ("question,answer\nWhy?,\n", "line 2: no answer"),
    "empty-prompt.csv": ("question,answer\n,5\n", "line 2: column 'question': the prompt is empty"),
    "bad-messages.jsonl": ('{"prompt": [{"text": "x"}], "answer": 1}', "line 1: column 'prompt'.*role"),
    "deep.jsonl": ('{"prompt": ' + "[" * 70 + "]" * 70 + "}", "line 1: .*deeper"),
    "very-deep.jsonl": ('{"prompt": ' + "[" * 10**6, "line 1: .*deeper"),
    "very-deep.json": ("[" * 10**6, "line 1: .*deeper"),
    "long.jsonl": (JSONL + "x" * (2**24 + 1), "line 3: .*16 MiB"),
    "long.json": ('[\n{"prompt": "' + "x" * 2**25, "line 2: .*16 MiB"),
    "cut.json": (json.dumps(ROWS, indent=1)[:-2], "line 9: the file is cut short"),
    "comma.json": ('[{"prompt": "a", "answer": 1},\n{"prompt": "b" "answer": 2}]', "line 2: not valid JSON"),
    "wide.csv": ("question,answer\nHow much?,1,200\n", "line 2: 3 cells under 2 columns"),
    "footer.csv": ("question,answer\na,1\nExported on Monday\n", "line 3: the row ends before"),
    "quote.csv": ('question,answer\na,1\n"b,2\nc,3\n', "line 3: a quote is never closed"),
    "twice.csv": ("question,answer,Answer\na,1,2\n", "line 1: two columns"),
    "latin.csv": ("question,answer\na,1\ncafé,2\n".encode("cp1252"), "line 3: this is not UTF-8"),
    "cut.jsonl.gz": (gzip.compress(JSONL.encode())[:-12], "cut short"),
    "book.xlsx": (b"PK\x03\x04rest", "Excel workbook"),
    "fake.parquet": ("question,answer", "not readable as parquet"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_with_its_line_and_cause(name, tmp_path):
    content, cause = BAD[name]
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(benchmax.DataError, match=f"{name}.*{cause}"):
        load(tmp_path / name)


cell = st.text(st.characters(blacklist_categories=["Cs", "Cc"], whitelist_characters="\n\t"), max_size=12)


@settings(max_examples=60)
@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_cells_survive_a_table(tmp_path_factory, cells, delimiter):
    rows = [{"question": f"q{first}", "answer": f"a{second}"} for first, second in cells]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(table(delimiter, rows=rows).encode())
    assert list(benchmax.read_rows(path)) == rows


def test_a_long_json_array_is_read_across_chunks(tmp_path):
    rows = [{"prompt": "é" * (n % 700) + "?", "answer": 10**30 + n} for n in range(2000)]
    (tmp_path / "big.json").write_text(json.dumps(rows))
    assert list(benchmax.read_rows(tmp_path / "big.json")) == rows


def test_an_object_larger_than_any_row_is_read_up_to_its_own_limit(tmp_path, monkeypatch):
    path = tmp_path / "wrapped.json"
    path.write_text(json.dumps({"data": [{"prompt": "x" * 2**20}] * 40}))
    assert len(list(benchmax.read_rows(path))) == 40
    monkeypatch.setattr("benchmax._data._json_rows.MAX_JSON_FILE_BYTES", 36 * 2**20)
    with pytest.raises(benchmax.DataError, match="line 1: one object is larger than 36 MiB"):
        list(benchmax.read_rows(path))


@pytest.mark.parametrize(("others", "place"), [(0, "among rows 1 to 1"), (3, "row 4")])
def test_a_parquet_row_past_the_limit_is_refused(tmp_path, others, place):
    import pyarrow.parquet

    table = pyarrow.table({"prompt": ["small"] * others + ["x" * (2**24 + 1)]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    with pytest.raises(benchmax.DataError, match=f"{place}: .*16 MiB"):
        list(benchmax.read_rows(tmp_path / "a.parquet"))


def test_ids_differ_for_repeats_survive_a_corrected_gold_and_never_change():
    first, second = load([{"prompt": "x", "answer": 1}] * 2)
    assert first[0] != second[0] and load([{"prompt": "x", "answer": 2}])[0][0] == first[0]
    assert (
        load([{"id": 7, "prompt": "x", "answer": 1}])[0][0]
        == load([{"ID": "7", "prompt": "y", "answer": 1}])[0][0]
    )
    assert first[0] == "33c1c144dc2c8f6a2f97"


def test_other_columns_go_to_info_and_never_to_the_model():
    row = {"Problem": "x", "ground_truth": "1", "answer": "worked", "init_rollout_args": {"a": 1}}
    env = benchmax.make("qa", data=[row])
    example = next(env.examples())
    assert (example.ground_truth, example.info) == ("1", {"answer": "worked", "init_rollout_args": {"a": 1}})
    assert env.initial_messages(example)[1:] == [{"role": "user", "content": "x"}]


def test_a_folder_is_read_by_split(tmp_path):
    for name, row in [
        ("train.jsonl", ROWS[0]),
        ("test-00000-of-00001.jsonl", ROWS[1]),
        ("hard.jsonl", ROWS[0]),
    ]:
        write_rows(tmp_path / name, [row])
    assert load(tmp_path) == load(tmp_path, "eval") == load(ROWS[1:])
    assert load(tmp_path, "train") == load(tmp_path, "hard") == load(ROWS[:1])
    with pytest.raises(benchmax.DataError, match="Did you mean 'train'"):
        load(tmp_path, "trian")


def test_the_split_all_is_every_split(tmp_path):
    (tmp_path / "folder").mkdir()
    splits = {"test": [ROWS[0]], "train": [ROWS[1]]}
    for name, rows in splits.items():
        write_rows(tmp_path / "folder" / f"{name}.jsonl", rows)
    (tmp_path / "nested.json").write_text(json.dumps(splits))
    write_rows(tmp_path / "column.jsonl", [{**rows[0], "split": name} for name, rows in splits.items()])
    for name in ("folder", "nested.json", "column.jsonl"):
        assert load(tmp_path / name, "all") == load(ROWS[:2])


def test_a_single_file_is_split_only_when_asked(tmp_path):
    rows = [{"prompt": str(n), "answer": n, "split": "train" if n % 4 else "test"} for n in range(200)]
    path = write_rows(tmp_path / "all.jsonl", rows)
    assert [len(load(path, split)) for split in (None, "train", "eval")] == [200, 150, 50]
    train, held_out = load(path, "train", eval_ratio=0.1), load(path, eval_ratio=0.1)
    assert 5 < len(held_out) < 40 and sorted(train + held_out) == sorted(load(path))


def test_a_mistyped_file_suggests_the_right_one(tmp_path):
    write_rows(tmp_path / "questions.jsonl", ROWS)
    with pytest.raises(benchmax.DataError, match=r"Did you mean 'questions\.jsonl'"):
        load(tmp_path / "question.jsonl")


def test_hugging_face_names_go_through_the_real_datasets_library(tmp_path):
    """`datasets` resolves a name to a local repository before the hub, so no network is needed."""
    (tmp_path / "owner/set").mkdir(parents=True)
    write_rows(tmp_path / "owner/set/test.jsonl", ROWS)
    write_rows(tmp_path / "owner/set/train.jsonl", ROWS[:1])
    (tmp_path / "owner/pictures/test").mkdir(parents=True)
    (tmp_path / "owner/pictures/test/a.png").write_bytes(b"\x89PNG")
    code = """if True:
        import benchmax, json, sys
        sys.modules["PIL"] = None
        print(json.dumps(list(benchmax.read_rows("hf:owner/set"))))
        try: list(benchmax.read_rows("nobody/nothing:config"))
        except benchmax.DataError as error: print(error)
        try: list(benchmax.read_rows("hf:owner/pictures"))
        except benchmax.DataError as error: print(error)
    """
    variables = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "home")}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=variables, capture_output=True, text=True, check=True
    )
    rows, refusal, pictures = done.stdout.splitlines()
    assert json.loads(rows) == ROWS and "Hugging Face name" in refusal
    assert "needs Pillow" in pictures and "no file" not in pictures
