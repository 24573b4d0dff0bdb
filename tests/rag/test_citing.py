"""Stray citations, copies of a source, questions with no sources, and the generated questions."""

import re

import pytest

import benchmax
from benchmax_rag import LocalIndex
from support.rag import play, search

ANSWER = "<answer>fourteen business days</answer>"


async def test_citing_everything_loses_to_citing_nothing(make_rag, docs):
    names = ["billing/README.md", "hr/README.txt", *(f"{n}.md" for n in range(8))]
    for name in names[2:]:
        (docs / name).write_text("Refunds are popular.")
    async with make_rag() as env:
        totals = [
            (await play(env, search("refunds"), ANSWER + "".join(f"[Source: {n}]" for n in cited))).reward
            for cited in (names[:1], names[:2], [], names[:3], names[1:2], names)
        ]
    assert totals == pytest.approx([2, 1.625, 1.5, 4 / 3, 1.25, 1.025])


@pytest.mark.parametrize("place", [", p. 3", " (page 3)", "#page=3", ", pp. 3-4, 7", "; slide 2", " p.3"])
async def test_a_page_after_a_name_is_no_stray_citation(make_rag, place):
    outcome = await play(make_rag(), search("refunds"), f"{ANSWER} [Source: billing/README.md{place}]")
    assert outcome.reward == 2


@pytest.mark.parametrize("name", ["**billing/README.md**", "billing/README.md."])
async def test_bold_marks_and_a_full_stop_are_no_part_of_a_name(make_rag, name):
    assert (await play(make_rag(), search("refunds"), f"{ANSWER} [Source: {name}]")).reward == 2


@pytest.mark.parametrize("gap", ["; ", "\n", " | "])
def test_a_cell_may_list_sources_as_people_type_them(make_rag, docs, gap):
    (docs / "a, b.md").write_text("Refunds are popular.")
    cells = {
        f"a, b.md{gap}hr/README.txt": ["a, b.md", "hr/README.txt"],
        "a, b.md": ["a, b.md"],
        "hr/README.txt, billing/README.md": ["hr/README.txt", "billing/README.md"],
    }
    for cell, names in cells.items():
        example = next(make_rag({"reference_chunks": None, "sources": cell}).examples())
        assert list(example.info["sources"]) == names


def test_a_corpus_of_rows_may_have_capitals_and_stray_spaces(tmp_path):
    (corpus := tmp_path / "rows.jsonl").write_text(
        '{"Filename": " a.md ", "Text": "Hi", "Metadata": {"year": 1}}'
    )
    assert [hit.metadata for hit in LocalIndex(corpus).passages("a.md")] == [{"year": 1}]


async def test_a_copy_stands_in_for_its_source_once_it_is_retrieved(make_rag, docs):
    (docs / "copy.md").write_text("Refunds take fourteen business days.")
    reply = f"{ANSWER} [Source: copy.md]"
    async with make_rag({"source_copies": {"copy.md": "billing/README.md"}}) as env:
        assert (await play(env, search("refunds", filename="copy"), reply)).reward == 2
        assert (await play(env, search("invoices"), reply)).reward == 1.25
    with pytest.raises(benchmax.DataError, match="not a gold source"):
        next(make_rag({"source_copies": {"copy.md": "hr/README.txt"}}).examples())


@pytest.mark.parametrize("none", [None, [], ""])
async def test_a_question_with_no_sources_is_scored_on_its_answer_alone(make_rag, caplog, none):
    env = make_rag({"reference_chunks": none})
    replies = [f"{ANSWER} [Source: anything]", "<answer>a year</answer>", "", "<answer>14 or 15</answer>"]
    assert [(await play(env, search("wifi"), reply)).reward for reply in replies] == [1, 0, 0, 0]
    assert caplog.text.count("scored on its answer alone") == 1
    assert "4 rollouts were scored on the answer alone" in env.report()["no_gold_sources"]
    async with env:
        [reference] = await env.run_group(next(env.examples()), benchmax.ReferencePlayer())
    assert reference.reward == 1


def test_a_question_needs_an_answer_or_sources(make_rag):
    with pytest.raises(benchmax.DataError, match=r"row 1.*no answer and no gold sources"):
        next(make_rag({"reference_chunks": [], "answer": None}).examples())


async def test_the_generated_questions_are_varied_and_honest_searches_solve_each_wording():
    async with benchmax.make("rag") as env:
        wordings = {
            re.sub(r"\b[A-Z][a-z]{4,8}[aeiou][kmpvxz]\b", "", example.messages[-1]["content"]): example
            for example in env.examples("train")
        }
        assert 40 <= len(wordings) < 100
        for example in wordings.values():
            [outcome] = await env.run_group(example, benchmax.ReferencePlayer())
            assert (outcome.reward, outcome.info) == (2, {})
