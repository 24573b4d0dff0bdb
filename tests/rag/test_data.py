"""BEIR folders, SQuAD files, question files, corpora, and the generated handbook."""

import gzip
import json
import pickle
import statistics

import pytest

import benchmax
from benchmax_rag import LocalIndex, gold_answers
from support import run_cli, shared_path
from support.rag import call, found, search

REAL = ["data/rag/scifact", "data/rag/xquad_en/xquad.en.json.gz"]


def write_rows(path, rows):
    text = "".join(json.dumps(row) + "\n" for row in rows).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


@pytest.fixture(params=["", ".gz"])
def beir(tmp_path, request):
    (tmp_path / "qrels").mkdir()
    corpus = [
        {"_id": 1, "title": "Cats", "text": "They purr."},
        {"_id": "2", "title": "", "text": "Dogs bark."},
    ]
    write_rows(
        tmp_path / f"corpus.jsonl{request.param}", [*corpus, {"_id": "3", "title": "Owls", "text": ""}]
    )
    queries = [{"_id": "q1", "text": "cats", "metadata": {"1": "CANARY"}}, {"_id": "q2", "text": "dogs"}]
    write_rows(tmp_path / f"queries.jsonl{request.param}", queries)
    (tmp_path / "qrels/test.tsv").write_bytes(
        b"\xef\xbb\xbfquery-id\tcorpus-id\tscore\r\nq1\t1\t2\r\nq1\t2\t0\r\n\r\n"
    )
    (tmp_path / "qrels/train.tsv").write_text("q2 0 2 1\nq2 0 3 1\n")
    return tmp_path


def golds(env, split=None):
    return {example.source_id: example.info["sources"] for example in env.examples(split)}


async def references(env, split=None, step=1):
    async with env:
        examples = list(env.examples(split))[::step]
        return [(await env.run_group(example, benchmax.ReferencePlayer()))[0] for example in examples]


async def test_the_split_picks_a_beir_folders_judgements(beir):
    env = benchmax.make("rag", data=beir)
    assert golds(env) == golds(env, "eval") == golds(env, "test") == {"q1": {"1": 2}}
    assert golds(env, "train") == {"q2": {"2": 1, "3": 1}}
    assert "CANARY" not in repr(list(env.examples()))
    with pytest.raises(benchmax.DataError, match="Its splits: test, train"):
        golds(env, "dev")
    [outcome] = await references(env, "train")
    assert (outcome.reward, outcome.info) == (1, {"privileged": True})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("q1\t1\t1\nq1\t1\n", "line 2"),
        ("q1\t1\t1\nq9\t1\t1\n", "'q9', which is not in"),
        ("query-id\tcorpus-id\tscore\n", "no document relevant"),
        ("q1\t1.0\t1\n", "None of the documents"),
        ("corpus-id\tquery-id\tscore\n1\tq1\t1\n", "columns must be"),
    ],
)
def test_bad_judgements_are_named(beir, text, message):
    (beir / "qrels/test.tsv").write_text(text)
    with pytest.raises(benchmax.DataError, match=message):
        golds(benchmax.make("rag", data=beir))


def test_a_judged_document_that_the_corpus_lacks_is_left_out_with_a_warning(beir, caplog):
    (beir / "qrels/test.tsv").write_text("q1\t1\t1\nq1\t9\t1\nq2\t9\t1\n")
    env = benchmax.make("rag", data=beir)
    assert golds(env) == {"q1": {"1": 1}}
    assert "2 judgements" in caplog.text
    assert env.reports()["skipped_rows"] == {"no judged document is in the corpus": 1}


@pytest.mark.parametrize("nested", [True, False])
async def test_squad_brings_its_own_corpus(tmp_path, nested):
    qas = [
        {"id": "a", "question": "What do cats do?", "answers": [{"text": "purr"}, {"text": "They purr"}]},
        {"id": "b", "question": "Who?", "answers": [], "is_impossible": True},
    ]
    if nested:
        article = {"title": "Cat", "paragraphs": [{"context": "Cats purr.", "qas": qas}]}
        (data := tmp_path / "squad.json").write_text(json.dumps({"data": [article]}, indent=1))
    else:
        columns = [{**qa, "answers": {"text": [answer["text"] for answer in qa["answers"]]}} for qa in qas]
        data = write_rows(
            tmp_path / "s.jsonl", [{**qa, "title": "Cat", "context": "Cats purr."} for qa in columns]
        )
    env = benchmax.make("rag", data=data)
    [outcome] = await references(env)
    assert outcome.reward == 2
    assert (outcome.example.info["sources"], outcome.example.info["answer_aliases"]) == (
        {"Cat/1": 1},
        ["They purr"],
    )
    assert env.reports()["skipped_rows"] == {"unanswerable": 1}


@pytest.mark.parametrize(
    "gold",
    [
        {"reference_chunks": [{"content": "x", "metadata": {"file": "billing/README.md"}}]},
        {"reference_chunks": ["Refunds take fourteen business days."]},
        {"Reference Chunks": '[{"filename": "./billing/README.md"}]'},
        {"sources": '["billing\\\\README.md"]'},
        {"filename": "billing/readme.md"},
    ],
)
def test_gold_sources_are_read_in_their_usual_forms(make_rag, gold):
    assert golds(make_rag({"reference_chunks": None, **gold})) == {None: {"billing/README.md": 1}}


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        ([{"filename": "README.md"}], "'README.md' is not in the corpus"),
        (["Refunds never arrive at all."], "is not in the corpus"),
        (["Refunds"], "several sources"),
    ],
)
def test_a_gold_that_no_search_could_find_is_refused(make_rag, gold, message):
    with pytest.raises(benchmax.DataError, match=f"row 1.*{message}"):
        golds(make_rag({"reference_chunks": gold}))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"answer": "['NYC', 'New York']"}, ["NYC", "New York"]),
        ({"answer": '["NYC"]', "Answer Aliases": ["Gotham", "NYC"]}, ["NYC", "Gotham"]),
        ({"answer": {"value": "NYC", "aliases": ["Gotham"]}}, ["NYC", "Gotham"]),
        ({"answer": None, "expected_answer": 1e-05}, ["0.00001"]),
        ({"answer": "['NYC' \"O'Hare\"\n 'a b']"}, ["NYC", "O'Hare", "a b"]),
        ({"answer": "{'text': array(['NYC'], dtype=object), 'answer_start': array([7])}"}, ["NYC"]),
        ({"answer": "[{'text': 'NYC'} {'text': 'Gotham'}]"}, ["NYC", "Gotham"]),
        ({"answer": '["Heroes"] by Bowie'}, ['["Heroes"] by Bowie']),
        ({"answer": "[1, 2]"}, ["[1, 2]"]),
    ],
)
def test_answers_are_read_in_their_usual_forms(make_rag, columns, expected):
    assert gold_answers(next(make_rag(columns).examples())) == expected


def test_a_list_that_was_cut_short_is_not_taken_for_an_answer(make_rag):
    with pytest.raises(benchmax.DataError, match=r"row 1.*looks like a list"):
        golds(make_rag({"answer": "['a' 'b' ... 'z']"}))


def test_squad_saved_as_a_table_keeps_its_answers(tmp_path):
    (data := tmp_path / "squad.csv").write_text(
        "question,context,answers,is_impossible\n"
        """What?,Cats purr.,"{'text': array(['purr'], dtype=object)}",False\n"""
        """Who?,Cats purr.,"{'text': array([], dtype=object)}",\n"""
    )
    assert [example.ground_truth for example in benchmax.make("rag", data=data).examples()] == ["purr"]


def test_a_corpus_may_be_a_table(tmp_path):
    (tmp_path / "corpus.csv").write_text('id;text;metadata\na;Cats purr.;"{""year"": 2024}"\n')
    [hit] = LocalIndex(tmp_path / "corpus.csv").match("cats")
    assert (hit.source, hit.metadata) == ("a", {"year": 2024})


@pytest.mark.parametrize(("name", "limit"), [("corpus.jsonl", "16 MiB"), ("page.md", "64 MiB")])
def test_a_corpus_that_unpacks_without_end_is_refused(tmp_path, name, limit):
    (tmp_path / name).write_bytes(gzip.compress(b"a" * 2**20) * 2_000)
    with pytest.raises(benchmax.DataError, match=f"limit of {limit}"):
        LocalIndex(tmp_path / name).match("a")


def test_a_question_with_no_answer_is_pointed_out(make_rag, caplog):
    list(make_rag({"answer": None, "solution": "14 days"}).examples())
    assert "scored on retrieval alone" in caplog.text


async def test_an_example_from_another_corpus_stops_the_run(make_rag):
    async with make_rag() as env:
        with pytest.raises(benchmax.DataError, match="not in this environment's corpus"):
            await env.start(next(benchmax.make("rag").examples()))


def test_questions_and_a_corpus_need_each_other(docs):
    with pytest.raises(benchmax.UsageError, match="set the option corpus"):
        golds(benchmax.make("rag", data=[{"question": "?", "sources": ["a"]}]))
    with pytest.raises(benchmax.UsageError, match="needs questions"):
        golds(benchmax.make("rag", options={"corpus": docs}))


async def test_a_folder_is_cleaned_and_chunked_with_nothing_lost(make_rag, docs, caplog):
    sentences = [f"Fact number {number} is plain." for number in range(1_000)]
    (docs / "long.md").write_text("# Long\n\n## Part\n\n" + " ".join(sentences), encoding="utf-16")
    (docs / "scan.pdf").write_bytes(b"%PDF")
    (docs / ".hidden.md").write_text("guest")
    async with make_rag(chunk_chars=200) as env:
        [wifi] = json.loads((await call(env, *search("guest"))).text)["results"]
        assert (wifi["title"], wifi["content"]) == ("Wifi", "# Wifi\n\nThe guest network is open.")
        assert await found(env, "refunds", metadata={"folder": "hr"}) == ["hr/README.txt"]
        chunks = [passage.content for passage in env.client.passages("long.md")]
    assert max(map(len, chunks)) < 220 and "Fact" in chunks[0]
    assert all(any(sentence in chunk for chunk in chunks) for sentence in sentences)
    assert "1 .pdf" in caplog.text


def test_html_is_read_in_the_charset_that_it_declares(tmp_path, caplog):
    (tmp_path / "said.html").write_bytes('<meta charset="windows-1251"><p>Привет cats'.encode("cp1251"))
    (tmp_path / "silent.html").write_bytes("<p>Café dogs".encode("cp1252"))
    assert LocalIndex(tmp_path).match("cats")[0].content == "Привет cats"
    assert "silent.html are lost" in caplog.text and "said.html" not in caplog.text


def test_a_linked_folder_is_followed_and_a_loop_is_reported(tmp_path, caplog):
    for name in ("corpus", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "elsewhere/cats.md").write_text("Cats purr.")
    (tmp_path / "corpus/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "corpus")
    assert [hit.source for hit in LocalIndex(tmp_path / "corpus").match("cats")] == ["linked/cats.md"]
    assert "back is not followed" in caplog.text


def test_a_long_jsonl_row_is_chunked_under_one_source(tmp_path):
    rows = [{"id": 7, "text": "word " * 2_000 + "needle"}, {"id": 8, "filename": "f.md", "content": "short"}]
    index = LocalIndex(write_rows(tmp_path / "corpus.jsonl", rows))
    [hit] = index.match("needle")
    assert hit.source == "7" and len(hit.content) <= 1_200
    assert index.match("short")[0].source == "f.md"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"id": 1, "text": "a"}\n{"id": 2', "line 2: not valid JSON"),
        (b'{"text": "a"}', "nothing to cite it by"),
        (b'{"id": 1, "words": "a"}', "has no text"),
        (b'{"id": 1, "text": "\xe9"}', "not UTF-8"),
        (gzip.compress(b'{"id": 1, "text": "a"}\n' * 9)[:-9], "cut short"),
        (b"", "holds no text"),
    ],
    ids=range(6),
)
def test_a_bad_corpus_is_named_and_leaves_no_index(tmp_path, fresh_cache, content, message):
    (tmp_path / "corpus.jsonl").write_bytes(content)
    with pytest.raises(benchmax.DataError, match=message):
        LocalIndex(tmp_path / "corpus.jsonl").match("a")
    assert not list(fresh_cache.glob("*/"))


def test_the_generated_splits_are_seeded_and_share_no_page():
    def examples(split, **options):
        return list(benchmax.make("rag", options=options).examples(split))

    held_out, train = examples("eval"), examples("train", train_size=1_500)
    assert held_out == examples("eval", train_size=1_500) != examples("eval", seed=1)
    assert (len(held_out), len({example.id for example in train})) == (60, 1_500)
    pages = [{name for example in split for name in example.info["sources"]} for split in (held_out, train)]
    assert not pages[0] & pages[1]
    for example in held_out:
        assert example.ground_truth in example.info["reference_chunks"][-1]["content"]
        assert example.ground_truth not in example.messages[0]["content"]


async def test_the_reference_solves_the_generated_questions_with_honest_searches():
    outcomes = await references(pickle.loads(pickle.dumps(benchmax.make("rag"))))
    assert {(outcome.reward, bool(outcome.info)) for outcome in outcomes} == {(2, False)}
    assert {outcome.rewards["searches"] for outcome in outcomes} == {1, 2}


async def test_bm25_on_scifact_is_as_good_as_published():
    outcomes = await references(benchmax.make("rag", data=shared_path("data/rag/scifact")))
    assert len(outcomes) == 300
    assert statistics.mean(outcome.rewards["ndcg_at_10"] for outcome in outcomes) >= 0.67
    assert {outcome.reward for outcome in outcomes} == {1}


async def test_the_reference_solves_real_squad_questions():
    env = benchmax.make("rag", data=shared_path("data/rag/xquad_en/xquad.en.json.gz"))
    outcomes = await references(env)
    assert (len(outcomes), {outcome.reward for outcome in outcomes}) == (906, {2})


@pytest.mark.parametrize("data", [None, *(pytest.param(name, marks=pytest.mark.slow) for name in REAL)])
def test_check_passes(data):
    result = run_cli(
        "check", "rag", "-n", "5", "--seconds", 1, *(["--data", str(shared_path(data))] if data else [])
    )
    assert result.returncode == 0, result.stdout + result.stderr
