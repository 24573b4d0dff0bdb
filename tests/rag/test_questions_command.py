"""`benchmax questions` against a loopback model, and `rag` on what it writes."""

import itertools
import json
import shutil
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

import benchmax
import benchmax.cli
from support import cli_command
from support.judge import serving
from support.questions import honest_reply, model, pages, write_markdown
from support.servers import completion, refusal


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_markdown(tmp_path / "docs", 40)


@pytest.fixture
def questions(capsys):
    """Run the command on `docs`, and return its summary, what else it said, and the requests."""

    def run(*flags, reply=honest_reply, answer=None, status=0, out="out"):
        with serving(answer or model(reply)) as server, pytest.raises(SystemExit) as ended:
            command = ["questions", "docs", "--model", "m", "--base-url", server.url, "--out", out, "--json"]
            benchmax.cli.main([*command, "--retries", "0", *map(str, flags)])
        said = capsys.readouterr()
        assert ended.value.code == status, said.err
        return json.loads(said.out or "null"), said.err, server.seen

    return run


def rows(split="all", folder="out"):
    return list(benchmax.read_rows(folder, split))


def gold(split):
    return {name for row in rows(split) for name in row["sources"]}


def reference_totals(data):
    async def play():
        async with benchmax.make("rag", data=data) as env:
            groups = [await env.run_group(e, benchmax.ReferencePlayer()) for e in env.examples("train")]
        return {(outcome.reward, bool(outcome.info)) for (outcome,) in groups}

    return benchmax.utils.run_sync(play())


def test_the_questions_are_split_by_document_and_rag_reads_them_with_no_option(questions):
    summary, _, seen = questions("-n", 30, "--price", "1,2")
    assert (len(rows("train")), len(rows("eval"))) == (24, 6)
    assert not gold("train") & gold("eval")
    for split in ("train", "eval"):
        linked = [row for row in rows(split) if row["hops"] == 2]
        assert linked and all(len(row["sources"]) == 2 and row["difficulty"] != "easy" for row in linked)
    assert {row["search_rank"] for row in rows() if row["question"].startswith("Who")} == {1}
    assert summary["usage"] == {"prompt_tokens": 100 * len(seen), "completion_tokens": 10 * len(seen)}
    assert summary["cost"] == pytest.approx(120e-6 * len(seen))
    assert sum(summary["removed"].values()) == len(Path("out/removed.log").read_text().splitlines())
    Path("moved").mkdir()
    for name in ("docs", "out"):
        shutil.move(name, "moved")
    assert reference_totals("moved/out") == {(2, False)}
    shutil.rmtree("moved/docs")
    with pytest.raises(benchmax.DataError, match="-o corpus="):
        benchmax.make("rag", data="moved/out/train.jsonl")


def test_a_long_document_is_sampled_all_over_and_crowds_out_no_other(questions):
    sections = ["\n\n".join(lines) for _, lines in itertools.islice(pages(240), 40, None)]
    Path("docs/long.md").write_text("\n\n".join(sections))
    flags = ["--chunk-chars", 170, "--linked-share", 0, "--eval-share", 0]
    questions("-n", 50, *flags)
    counts = Counter(row["sources"][0] for row in rows())
    assert len(counts) == 41 and counts["long.md"] == 10
    asked = [row["reference_chunks"][0]["content"] for row in rows() if row["sources"] == ["long.md"]]
    assert {sections.index(text) // 50 for text in asked} == {0, 1, 2, 3}
    assert benchmax.make("rag", data="out").client.corpus.chunk_chars == 170


@pytest.mark.parametrize(
    ("stage", "said", "reason"),
    [
        ("write", "Happy to help!", "unreadable"),
        ("write", {"question": "Who started Acme Works?", "answer": "Nobody Special"}, "unsupported"),
        ("write", refusal(400, "This model's maximum context length is 9 tokens"), "no_reply"),
        ("memory", {"answer": None, "clear": False}, "needs_the_passage"),
        ("memory", "", "no_reply"),
        ("read", {"answer": "someone else"}, "unconfirmed"),
    ],
)
def test_a_model_that_yields_nothing_stops_it_early_with_examples(questions, stage, said, reason):
    def reply(data):
        now = "write" if "already_asked" in data else "read" if "passages" in data else "memory"
        return said if now == stage else honest_reply(data)

    summary, error, _ = questions("-n", 1000, reply=reply, status=2)
    assert summary["tried"] == summary["removed"][reason] == 40
    assert f"  {reason}, where" in error and "sources: [" in error
    assert not list(Path("out").glob("*.jsonl"))
    assert questions("-n", 2)[0]["kept"] == 2


def test_what_the_model_knows_is_removed(questions):
    everything = [{"text": " ".join(lines)} for _, lines in pages(40)]

    def knows_founders(data):
        if "passages" in data or not data["question"].startswith("Who"):
            return honest_reply(data)
        answers = (honest_reply(data | {"passages": [passage]})["answer"] for passage in everything)
        return f"<think>Hm.</think>I believe that was {next(filter(None, answers))}."

    summary, _, _ = questions("-n", 10, reply=knows_founders)
    assert summary["removed"]["known"] and not any(row["question"].startswith("Who") for row in rows())


def test_a_reply_that_is_cut_short_gives_no_half_answer(questions):
    cut = completion(
        {"content": "Question: Who started the firm Works?\nAnswer: Ada"}, finish_reason="length"
    )
    summary, error, _ = questions(answer=cut, status=2)
    assert summary["removed"]["no_reply"] == 40 and "--max-tokens" in error


def test_a_question_that_names_its_link_is_about_one_passage(questions):
    def names_the_link(data):
        said = honest_reply(data)
        if "link" in said:
            firm = said["question"].split()[5]
            return said | {"question": f"How many people live in {said['link']}, home of {firm}?"}
        if "home of" in data.get("question", "") and "passages" in data:
            return honest_reply(data | {"question": data["question"].partition(",")[0] + "?"})
        return said

    assert questions("-n", 10, "--linked-share", 1, reply=names_the_link)[0]["linked"] == 0
    assert {row["sources"][0][:4] for row in rows() if "home of" in row["question"]} == {"town"}


def test_a_small_corpus_gives_what_it_has_with_no_repeats_and_hard_ones_can_be_chosen(questions):
    summary, error, _ = questions("-n", 1000)
    assert 40 < summary["kept"] == len({row["question"] for row in rows()}) and "Only " in error
    assert summary["removed"]["repeat"]
    questions("-n", 4, "--min-rank", 11)
    assert [row["difficulty"] for row in rows()] == ["hard"] * 4


def test_a_copy_of_a_document_is_never_asked_about_in_both_splits(questions):
    for path in list(Path("docs").glob("*.md")):
        shutil.copy(path, path.with_stem(f"{path.stem} (copy)"))
        shutil.copy(path, path.with_suffix(".txt"))
    summary, _, _ = questions("-n", 20, "--eval-share", 0.5, "--linked-share", 0)
    train, held_out = ({name.split(".")[0].split()[0] for name in gold(split)} for split in ("train", "eval"))
    assert held_out and not train & held_out and summary["removed"]["in_both_splits"]
    assert all(len(row["source_copies"]) == 2 for row in rows())


def test_a_question_that_fits_a_similar_document_with_another_answer_is_removed(questions):
    def leaves_out_the_name(data):
        said = honest_reply(data)
        vague = "already_asked" in data and str(said["question"]).startswith("How many")
        return said | {"question": "How many inhabitants does the river town have?"} if vague else said

    summary, _, _ = questions("-n", 10, "--linked-share", 0, reply=leaves_out_the_name)
    assert summary["removed"]["ambiguous"] == summary["tried"] - 10 > 0
    assert not any("source_copies" in row for row in rows())


def test_one_document_gives_a_train_split_alone_in_its_own_language(questions):
    shutil.rmtree("docs")
    Path("docs").mkdir()
    Path("docs/firma.txt").write_text(
        "Die Müller GmbH wurde 1987 in Köln gegründet und stellt seit vielen Jahren elektrische Antriebe her."
    )
    said = {"question": "In welcher Stadt entstand die Müller GmbH?", "answer": "Köln"}
    summary, error, seen = questions(
        "-n", 5, reply=lambda data: said if "passages" in data else "Keine Ahnung"
    )
    assert (summary["train"], summary["eval"]) == (1, 0) and "the corpus is one document" in error
    assert "Write in German" in seen[0].instructions
    assert benchmax.make("rag", data="out").client.language == "german"


def test_a_killed_command_resumes_and_pays_for_no_reply_twice(questions):
    flags, count, reached = ["-n", "20", "-c", "1"], itertools.count(1), threading.Event()

    def reply(data):
        if next(count) == 25:
            reached.set()
            process.wait()
        return honest_reply(data)

    with serving(model(reply)) as server:
        command = cli_command(
            "questions", "docs", "--model", "m", "--base-url", server.url, "--out", "out", *flags
        )
        with subprocess.Popen(command) as process:
            assert reached.wait(300)
            assert "Another process" in questions(*flags, status=2)[1]
            process.kill()
    resumed, _, seen = questions(*flags)
    whole, _, all_seen = questions(*flags, out="whole")
    assert (len(seen), resumed["usage"]) == (len(all_seen) - 24, whole["usage"])
    assert rows() == rows(folder="whole")
    assert questions(*flags)[2] == []


def test_an_outage_or_the_budget_stops_it_with_what_it_has(questions):
    count = itertools.count()
    down = refusal(503, "down")
    summary, error, _ = questions(
        "-c", 1, reply=lambda d: down if next(count) > 30 else honest_reply(d), status=2
    )
    assert "resumes" in error and summary["kept"] == len(rows()) > 0
    summary, error, _ = questions("-c", 1, "--price", "1000,0", "--max-cost", 5, status=2)
    assert summary["cost"] == 5 and "--max-cost" in error
    assert "price is unknown" in questions("--max-cost", 5, status=2)[1]


def test_questions_that_are_there_are_never_replaced_by_others(questions):
    assert "already holds files" in questions(status=2, out="docs")[1]
    questions("-n", 4)
    before = rows()
    assert "seed 0, not 1" in questions("--seed", 1, status=2)[1]
    Path("docs/new.md").write_text("A page that was not there before.")
    assert "corpus has changed" in questions(status=2)[1]
    assert rows() == before
