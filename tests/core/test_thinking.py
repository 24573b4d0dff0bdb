"""Thinking is not graded, however it is marked."""

import json

import pytest

import benchmax
from support import shared_path
from support.envs import play

ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"
MARKS = [
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("◁think▷", "◁/think▷"),
    ("<Thinking>", "</think>"),
    (ANALYSIS, FINAL),
    ("analysisWe", "assistantfinal"),
]


@pytest.mark.parametrize(("opener", "closer"), MARKS)
def test_an_answer_inside_any_kind_of_thinking_is_not_the_answer(opener, closer):
    thought = " guess <answer>4</answer>"
    assert benchmax.find_answer(f"{opener}{thought}") is None
    assert benchmax.find_answer(f"{opener}{thought}{closer}I cannot tell.") is None
    assert benchmax.find_answer(f"{thought}{closer}I cannot tell.") is None
    assert benchmax.visible_text(f"{opener}{thought}{closer}<answer>5</answer>") == "<answer>5</answer>"


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("[THINK]Not </think> here: <answer>4</answer>", ""),
        (f"{ANALYSIS}Hmm.{FINAL}Answer: 5<|return|>", "Answer: 5"),
        (f"{ANALYSIS}Hmm.<|end|>Five.<|end|>", "Five."),
        ('<|channel|>commentary to=functions.look<|message|>{"q": "<answer>4</answer>"}<|call|>', ""),
        ("analysis shows that it is 5", "analysis shows that it is 5"),
    ],
)
def test_only_what_is_meant_for_the_user_is_visible(text, spoken):
    assert benchmax.visible_text(text) == spoken


@pytest.mark.parametrize("marks", [("<plan>", "</plan>"), ("~~~", "~~~"), ("(*", "*)")])
async def test_an_option_names_further_marks_and_a_stored_outcome_keeps_them(marks):
    reply = f"<answer>5</answer>{marks[0]}or <answer>4</answer>{marks[1]}"
    data = [{"question": "How many?", "answer": 5}]
    (plain,) = await play(benchmax.make("qa", data=data), reply)
    (marked,) = await play(
        benchmax.make("qa", data=data, options={"thinking_marks": json.dumps([marks])}), reply
    )
    assert (plain.reward, marked.reward) == (0, 1)
    assert benchmax.Outcome.from_json(json.loads(json.dumps(marked.to_json()))).answer == "5"


@pytest.mark.parametrize("marks", ["<plan>", '["<plan>", "</plan>"]', '[["", "</plan>"]]'])
def test_marks_that_are_not_pairs_are_refused(marks):
    with pytest.raises(benchmax.BenchmaxError, match="thinking_marks"):
        benchmax.make("qa", options={"thinking_marks": marks})


async def test_the_shared_cases_of_thinking():
    rows = map(json.loads, shared_path("cases/answers.jsonl").read_text(encoding="utf-8").splitlines())
    cases = [row for row in rows if row["kind"] == "thinking"]
    assert cases
    for case in cases:
        env = benchmax.make(case["env"], data=[{"question": case["question"], "answer": case["gold"]}])
        (outcome,) = await play(env, case["reply"])
        assert outcome.reward == case["right"], case
