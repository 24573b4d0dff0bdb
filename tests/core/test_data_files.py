"""Quotes, workbooks, data frames and large rows."""

import datetime
import json

import openpyxl
import pytest

import benchmax


def cells(path, split=None, **settings):
    return [list(row.values()) for row in benchmax.read_rows(path, split, **settings)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"Up" or "Down"?\t1\nNext?\t2\n', [['"Up" or "Down"?', "1"], ["Next?", "2"]]),
        ('"Never closed\t1\n\nNext?\t2\n', [['"Never closed', "1"], ["Next?", "2"]]),
        ('Who?\t"Hamlet\nWidth?\t7"\n', [["Who?", '"Hamlet'], ["Width?", '7"']]),
        ('"Open\tshut"\n', [['"Open', 'shut"']]),
        ('"Say ""hi""\ntwice"\t1\n', [['Say "hi"\ntwice', "1"]]),
        ('Code?\t"def f():\n\treturn 1"\n', [["Code?", "def f():\n\treturn 1"]]),
    ],
)
def test_a_quote_in_a_tsv_counts_only_where_a_spreadsheet_put_it(text, expected, tmp_path):
    (tmp_path / "a.tsv").write_text("question\tanswer\n" + text)
    assert cells(tmp_path / "a.tsv") == expected


def test_a_quote_that_may_join_rows_is_pointed_out(tmp_path, caplog):
    (tmp_path / "a.tsv").write_text('question\tanswer\n"a\t1\nb\nc"\t3\n')
    with pytest.raises(benchmax.DataError, match="line 2: a quote joins 3 lines"):
        cells(tmp_path / "a.tsv")
    (tmp_path / "a.csv").write_text('question,answer\n"a,1\nb,2\nc",3\n')
    assert len(cells(tmp_path / "a.csv")) == 1 and "line 2: a quote joins 3 lines" in caplog.text


def test_lines_are_counted_rightly_after_a_stray_quote(tmp_path):
    (tmp_path / "a.tsv").write_text('question\tanswer\n"a\t1\nb\t2\nc\t3\t4\n')
    with pytest.raises(benchmax.DataError, match="line 4: 3 cells"):
        cells(tmp_path / "a.tsv")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for number, row in enumerate(rows, 1):
            for column, cell in enumerate(row, 1):
                value, shape = cell if isinstance(cell, tuple) else (cell, None)
                written = sheet.cell(number, column, value)
                written.number_format = shape or written.number_format
    book.save(path)
    return path


def test_a_workbooks_cells_are_as_typed(tmp_path):
    typed = {
        (7, "000"): "007",
        (1.1, "0.00"): "1.10",
        (1234.567, "#,##0.0"): "1234.567",
        (0.125, "0%"): "12.5%",
        (0.1 + 0.2, None): "0.3",
        (-1e-7, None): "-0.0000001",
        (12.0, None): "12",
        (datetime.date(2024, 3, 4), None): "2024-03-04",
        (True, None): "TRUE",
        ("=1+1", None): "",
    }
    rows = [["My quiz"], [], ["Question", "Answer"], *(["?", cell, None, "a note"] for cell in typed)]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Read me", "first"]], Quiz=rows)
    assert cells(path) == [["?", text] for text in typed.values()]


def test_the_split_names_a_sheet(tmp_path):
    one, two = ([["question", "answer"], [n, n]] for n in "12")
    splits = workbook(tmp_path / "a.xlsx", Train=one, Test=two)
    assert (cells(splits), cells(splits, "train")) == ([["2", "2"]], [["1", "1"]])
    topics = workbook(tmp_path / "b.xlsx", Art=one, Law=two)
    assert (cells(topics, "law"), len(cells(topics, "all"))) == ([["2", "2"]], 2)
    with pytest.raises(benchmax.DataError, match=r"sheets Art, Law. Name one with --split"):
        cells(topics)


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table"])
def test_json_as_pandas_writes_it(orient, tmp_path):
    import pandas

    rows = [{"question": "a", "answer": "1"}, {"question": "b", "answer": "2"}]
    pandas.DataFrame(rows).to_json(tmp_path / "a.json", orient=orient)
    assert [{key: row[key] for key in rows[0]} for row in benchmax.read_rows(tmp_path / "a.json")] == rows


@pytest.mark.parametrize("encoding", ["shift_jis", "gb18030", "utf-8", "utf-16"])
def test_an_encoding_can_be_named(encoding, tmp_path):
    (tmp_path / "a.csv").write_text("question,answer\n日本の首都,東京\n", encoding)
    (tmp_path / "a.json").write_text('[{"question": "日本の首都", "answer": "東京"}]', encoding)
    for name in ("a.csv", "a.json"):
        assert cells(tmp_path / name, encoding=encoding) == [["日本の首都", "東京"]]


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("a.jsonl", "%s"),
        ("array.json", "[%s]"),
        ("one.json", "%s"),
        ("wrapped.json", '{"data": [%s]}'),
        ("a.csv", ""),
    ],
)
def test_the_limit_on_a_row_counts_bytes(name, form, tmp_path):
    text = "漢" * (2**24 // 3 + 1)
    content = form % json.dumps({"question": text}, ensure_ascii=False) if form else f"question\n{text}\n"
    (tmp_path / name).write_text(content, "utf-8")
    with pytest.raises(benchmax.DataError, match="16 MiB"):
        cells(tmp_path / name)
