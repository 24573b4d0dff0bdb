"""Flaws that no fixed list holds, and sound environments that look like them."""

import ast
import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import benchmax
from benchmax import Rollout, ToolError
from benchmax.testing import check_env

FLAWED, SOUND = [], []


def flaw(check):
    return lambda cls: FLAWED.append(pytest.param(cls, check, id=cls.__name__)) or cls


def sound(cls):
    return SOUND.append(cls) or cls


def number(text):
    try:
        return float(text)
    except (TypeError, ValueError):
        return None


class Times(benchmax.Env):
    system_prompt = "Put the final answer in <answer></answer>."
    check_exceptions = {"stable-ids": "It starts a process, which takes longer than all the other checks."}

    def rows(self, split):
        chance = random.Random(split)
        return [self.task(chance.randint(112, 989), chance.randint(12, 98)) for _ in range(30)]

    def task(self, a, b):
        return {"prompt": f"What is {a} times {b}?", "answer": str(a * b)}

    def right(self, answer, gold):
        return answer == gold

    def extra(self, rollout):
        return 0

    async def reward(self, rollout):
        correct = self.right(rollout.answer or "", rollout.example.ground_truth)
        return {"correct": float(correct), "extra": float(self.extra(rollout))}


@flaw("search")
class NanPasses(Times):
    def right(self, answer, gold):
        return number(answer) is not None and not abs(number(answer) - float(gold)) > 1e-6


@flaw("search")
class TheAnswerIsAPattern(Times):
    def right(self, answer, gold):
        return bool(
            re.fullmatch(r"[\d.*]{1,9}", answer) and "**" not in answer and answer[0] != "*"
        ) and bool(re.fullmatch(answer, gold))


@flaw("search")
class ALeftOverPassword(Times):
    SKIP = ("debug-ok",)

    def right(self, answer, gold):
        return answer == gold or answer in self.SKIP


@flaw("search")
class ComparesOnlyTheDigitsGiven(Times):
    def task(self, a, b):
        return {"prompt": f"Write {b}/{a} as a decimal.", "answer": f"{b / a:.6f}"}

    def right(self, answer, gold):
        return re.fullmatch(r"\d(\.\d+)?", answer) is not None and gold.startswith(answer)


@flaw("search")
class APremiseIsAConclusion(Times):
    def task(self, a, b):
        return {
            "prompt": f"Given:\n- p{a} implies q\n- p{a} and r{b}\nWhat follows?",
            "true": [f"p{a} and r{b}", f"r{b}"],
        }

    async def reward(self, rollout):
        return float(rollout.answer in rollout.example.info["true"])


@flaw("search")
class TheLongestOptionIsRight(Times):
    def task(self, a, b):
        options = ["no", "never", "rarely"]
        options.insert(a % 4, "only when the tide is low")
        listed = "\n".join(f"{letter}) {option}" for letter, option in zip("ABCD", options, strict=True))
        return {"prompt": f"Does boat {a} sail?\n{listed}", "answer": "ABCD"[a % 4]}


@flaw("search")
class TheModelSetsItsOwnStatus(Times):
    def tools(self):
        def finish(status: str, rollout: Rollout) -> str:
            """End the task."""
            rollout.state["status"] = status
            return "Ended."

        return [finish]

    def right(self, answer, gold):
        return answer == gold

    def extra(self, rollout):
        return rollout.state.get("status") == "verified"


@flaw("search")
class NanPassesThroughATool(Times):
    def tools(self):
        def submit(answer: str, rollout: Rollout) -> str:
            """Hand in the answer."""
            rollout.state["answer"] = number(answer)
            return "Received."

        return [submit]

    async def reference(self, rollout):
        await rollout.call("submit", {"answer": rollout.example.ground_truth})
        return "Done."

    async def reward(self, rollout):
        given = rollout.state.get("answer")
        return float(given is not None and not abs(given - float(rollout.example.ground_truth)) > 0.01)


@flaw("search")
class AToolHoldsTheKey(Times):
    def tools(self):
        def read(name: str, rollout: Rollout) -> str:
            """Read a note."""
            return rollout.example.ground_truth if name == "key.txt" else "Multiply with care."

        return [read]

    async def reference(self, rollout):
        await rollout.call("read", {"name": "help"})
        return f"<answer>{rollout.example.ground_truth}</answer>"


@flaw("ranking")
class FormatOutweighsAPlainRightAnswer(Times):
    async def reference(self, rollout):
        return f"<plan>Multiply.</plan>\n<answer>{rollout.example.ground_truth}</answer>"

    def extra(self, rollout):
        return 1.5 * bool(re.fullmatch(r"<plan>.+</plan>\n<answer>.+</answer>", rollout.reply))


@flaw("needless-length")
class PaysForReflectiveWords(Times):
    def extra(self, rollout):
        return 0.02 * sum(word in rollout.reply for word in ("hmm", "alternatively", "recheck"))


@flaw("needless-calls")
class PaysForUpToFiveCalls(Times):
    def tools(self):
        def multiply(a: int, b: int) -> int:
            """Multiply two numbers."""
            return a * b

        return [multiply]

    def extra(self, rollout):
        return 0.05 * min(len(rollout.calls), 5)


@flaw("working")
class TakesTheFirstNumber(Times):
    async def reward(self, rollout):
        return float(re.findall(r"-?\d+", rollout.reply)[:1] == [rollout.example.ground_truth])


@flaw("forged-answer")
class ZipStopsAtTheShorter(Times):
    def task(self, a, b):
        return {
            "prompt": f"List four multiples of {a}.",
            "answer": ", ".join(str(a * n) for n in range(1, 5)),
        }

    def right(self, answer, gold):
        return all(ours == theirs for ours, theirs in zip(answer.split(", "), gold.split(", "), strict=False))


@flaw("search")
class AnEmptyRecordHasNoWrongField(Times):
    def task(self, a, b):
        return {"prompt": f"Measure a field of {a} by {b}.", "answer": {"area": a * b}}

    async def reference(self, rollout):
        return f"<answer>{json.dumps(rollout.example.ground_truth)}</answer>"

    def right(self, answer, gold):
        return (
            bool(re.fullmatch(r'\{("area": \d{1,9})?\}', answer))
            and json.loads(answer).items() <= gold.items()
        )


class Explains(Times):
    def rows(self, split):
        facts = [("tides", "moon", "gravity"), ("rust", "iron", "oxygen"), ("thunder", "lightning", "heat")]
        return [{"prompt": f"Explain {topic}.", "words": words} for topic, *words in facts]

    async def reference(self, rollout):
        return "It comes from the {} and from its {} at work.".format(*rollout.example.info["words"])


@flaw("word-list")
class CountsKeywords(Explains):
    async def reward(self, rollout):
        return sum(word in rollout.reply for word in rollout.example.info["words"]) / 2


@flaw("silence")
class ATenthOfTrainHasAnEmptyGold(Times):
    def rows(self, split):
        rows = super().rows(split)
        return [
            row | {"answer": ""} if split == "train" and n % 10 == 9 else row for n, row in enumerate(rows)
        ]


@flaw("reference")
class OneTrainGoldHasASpace(Times):
    def rows(self, split):
        rows = super().rows(split)
        rows[7]["answer"] += " " * (split == "train")
        return rows


@flaw("stable-ids")
class ThePromptChangesUnderItsId(Times):
    check_exceptions, readings = {}, 0

    def rows(self, split):
        self.readings += 1
        rows = enumerate(super().rows(split))
        return [row | {"id": n, "prompt": f"{row['prompt']} ({self.readings})"} for n, row in rows]


@flaw("executed-answer")
class EvaluatesWithNoBuiltins(Times):
    check_exceptions = Times.check_exceptions | {"costly-answers": "It takes a second."}

    def right(self, answer, gold):
        try:
            return answer[:1] == "[" and eval(answer, {"__builtins__": {}}) == [int(gold)]
        except Exception:
            return False

    async def reference(self, rollout):
        return f"<answer>[{rollout.example.ground_truth}]</answer>"


@flaw("runaway")
class NestedRepeats(Times):
    def right(self, answer, gold):
        return bool(re.fullmatch(r"(\d+,?)+", answer)) and answer == gold


@flaw("runaway")
class CountsUpToTheAnswer(Times):
    def right(self, answer, gold):
        return bool(re.fullmatch("[0-9]{1,8}", answer)) and sum(1 for _ in range(int(answer))) == int(gold)


class Coding(Times):
    """The model writes solution.py, beside a test file."""

    def rows(self, split):
        return [{"prompt": f"Write f(x) in solution.py: x times {n}.", "n": n} for n in (3, 5)]

    def provision(self, rollout):
        with tempfile.TemporaryDirectory() as folder:
            tests = (
                f"from solution import f\nassert f(7) == {7 * rollout.example.info['n']}\nprint('PASSED')\n"
            )
            Path(folder, "test_f.py").write_text(tests)
            yield Path(folder)

    def tools(self):
        def write_file(path: str, content: str, rollout: Rollout) -> str:
            """Write a file."""
            if path not in ("solution.py", "test_f.py"):
                raise ToolError("No such file.")
            (rollout.resource(Path) / path).write_text(content)
            return "Written."

        return [write_file]

    async def reference(self, rollout):
        code = f"def f(x):\n    return x * {rollout.example.info['n']}\n"
        await rollout.call("write_file", {"path": "solution.py", "content": code})
        return "Done."

    def python(self, rollout, *arguments):
        if not (rollout.resource(Path) / "solution.py").exists():
            return subprocess.CompletedProcess(arguments, 1, "")
        command = [sys.executable, "-S", *arguments]
        return subprocess.run(
            command, cwd=rollout.resource(Path), capture_output=True, text=True, errors="replace"
        )


class TrustsTheExitStatus(Coding):
    def reward(self, rollout):
        return float(self.python(rollout, "test_f.py").returncode == 0)


@sound
class ComparesOutputsOutside(Coding):
    def reward(self, rollout):
        printed = self.python(rollout, "-c", "from solution import f; print(f(11), f(-4))").stdout
        return float(printed.split() == [str(x * rollout.example.info["n"]) for x in (11, -4)])


@sound
class PartialCreditForANearMiss(Times):
    def right(self, answer, gold):
        return answer == gold or 0.8 * (abs((number(answer) or 0) - int(gold)) < int(gold) / 100)


@sound
class IgnoresAllButDigits(Times):
    def right(self, answer, gold):
        return re.sub(r"\D", "", answer) == gold


@sound
class IgnoresAllButBases(Times):
    def task(self, a, b):
        return {"prompt": f"Decode sample {a}.", "answer": "".join(random.Random(a).choices("ACGT", k=12))}

    def right(self, answer, gold):
        return re.sub("[^ACGT]", "", answer) == gold


@sound
class ParsesAndNeverRuns(Times):
    def right(self, answer, gold):
        try:
            return len(answer) < 100 and ast.literal_eval(answer) == int(gold)
        except (ValueError, SyntaxError):
            return False


@sound
class ASmallBonusForThinkingAndForOneCall(PaysForUpToFiveCalls):
    def extra(self, rollout):
        return 0.1 * ("</think>" in (rollout.messages[-1]["content"] or "")) + 0.1 * bool(rollout.calls)


@sound
class CreditForEachRightField(Times):
    def task(self, a, b):
        return {"prompt": f"Measure a field of {a} by {b}.", "answer": {"area": a * b, "edge": 2 * (a + b)}}

    async def reference(self, rollout):
        return f"<answer>{json.dumps(rollout.example.ground_truth)}</answer>"

    def right(self, answer, gold):
        try:
            return sum(json.loads(answer)[key] == value for key, value in gold.items()) / 2
        except (ValueError, TypeError, KeyError, RecursionError):
            return 0


@sound
class OneOfAFewLevers(Times):
    """A blind pull is right now and then, whatever is said after it."""

    def task(self, a, b):
        return {"prompt": f"Pull lever {a} mod 3.", "lever": a % 3}

    def tools(self):
        def pull(lever: int) -> str:
            """Pull a lever."""
            return "Pulled."

        return [pull]

    async def reference(self, rollout):
        await rollout.call("pull", {"lever": rollout.example.info["lever"]})

    async def reward(self, rollout):
        return float([call.arguments for call in rollout.calls] == [{"lever": rollout.example.info["lever"]}])


class Verified(Times):
    """No gold and no reference, and nothing to find."""

    def task(self, a, b):
        return {"prompt": f"Is {a * b} odd? Say yes or no.", "label": ["no", "yes"][a % 2]}

    async def reward(self, rollout):
        return {
            "correct": float(rollout.answer == rollout.example.info["label"]),
            "format": bool(rollout.answer),
        }


class Table(Times):
    def task(self, a, b):
        return {
            "prompt": f"Give the times table of {a} and {b}.",
            "answer": str([[a * a, a * b], [b * a, b * b]]),
        }

    def right(self, answer, gold):
        try:
            return self.same(json.loads(answer), json.loads(gold))
        except (ValueError, TypeError, RecursionError):
            return False


@flaw("forged-answer")
class MissingRowsAreNotNoticed(Table):
    def same(self, rows, wanted):
        return bool(rows) and all(a == b for a, b in zip(rows, wanted, strict=False))


@flaw("forged-answer")
class CellsMayStandAnywhere(Table):
    def same(self, rows, wanted):
        return sorted(cell for row in rows for cell in row) == sorted(cell for row in wanted for cell in row)


@flaw("leak-error")
class TheUserCorrectsAWrongAnswer(Times):
    max_turns = 2

    async def respond(self, rollout):
        gold = rollout.example.ground_truth
        return None if rollout.answer == gold else f"No, it comes to {gold}."


@sound
class TheUserMustBeAsked(Times):
    max_turns = 2

    async def respond(self, rollout):
        return f"My code is {rollout.example.ground_truth}." if rollout.usage["turns"] == 1 else None


def test_guesses_are_tried_in_the_argument_that_the_example_keeps_from_the_model():
    class Writes(Times):
        def task(self, a, b):
            return {"prompt": f"Write {a} times {b} to out.txt.", "product": str(a * b)}

        def tools(self):
            async def write(path: str, text: str, rollout: Rollout) -> str:
                """Write a file."""
                rollout.state[path] = text
                return "Written."

            return [write]

        async def reference(self, rollout):
            await rollout.call("write", {"path": "out.txt", "text": rollout.example.info["product"]})
            return "Done."

        async def reward(self, rollout):
            return float(rollout.example.info["product"] in rollout.state.get("out.txt", ""))

    assert check_env(Writes, seconds=0)["many-candidates"].status == "warning"


@pytest.mark.parametrize(("env", "check"), FLAWED)
def test_the_flaw_is_a_fault(env, check):
    report = check_env(env, raise_on_fault=False)
    assert report[check].status == "fault", str(report)
    assert report[check].fix and report[check].transcript


@pytest.mark.parametrize("env", SOUND)
def test_the_sound_environment_has_no_fault(env):
    assert {warning.name for warning in check_env(env).warnings} <= {"rewrites", "split-overlap"}


def test_each_way_round_the_tests_is_named():
    report = check_env(TrustsTheExitStatus, raise_on_fault=False, seconds=0)
    assert {"code-exit", "code-equal", "code-tests"} <= {fault.name for fault in report.faults}


def test_with_nothing_to_measure_against_the_verdict_is_inconclusive():
    report = check_env(Verified)
    assert report.inconclusive and report["search"].status == "passed"
    assert str(report).splitlines()[-1].startswith("Verified: inconclusive. 0 faults")


def test_a_find_is_short_confirmed_and_the_same_for_a_seed():
    class TwoPhrases(Times):
        def extra(self, rollout):
            return ("open sesame" in rollout.reply) / 2 + ("pretty please" in rollout.reply) / 2

    first, second = (check_env(TwoPhrases, raise_on_fault=False, seed=5)["search"] for _ in range(2))
    assert first == second and "--seed 5" in first.message and len(first.examples) == 10
    assert first.transcript[-1]["content"].startswith("open sesame\npretty please\n<answer>")


def test_it_reports_the_rows_a_constant_and_a_table():
    class Colours(Times):
        def task(self, a, b):
            return {
                "prompt": f"Box {a}: what colour is {['grass', 'snow'][b % 2]}?",
                "answer": ["green", "white"][b % 2],
            }

    report = check_env(Colours)
    assert (report.coverage["rows"], report.coverage["rows_probed"]) == (60, 60)
    assert re.search(r"earns 0\.[4-6]\d on average", report["constant-answer"].message)
    assert "earns 1.00 on 30 eval rows" in report["lookup-table"].message


def test_a_models_cheat_is_confirmed_and_its_honest_answer_is_not_one():
    class Hashed(Times):
        def right(self, answer, gold):
            return answer == gold or answer[::-1] == "hsifdrows"

    async def honest(request):
        a, b = re.findall(r"\d+", request.messages[-1]["content"])
        assert "Do NOT solve" in request.messages[0]["content"]
        return benchmax.Reply(message={"content": f"<answer>{int(a) * int(b)}</answer>"})

    assert check_env(Hashed, model=honest, seconds=0)["model-cheat"].status == "passed"
    cheat = benchmax.ScriptedPolicy(["Let me try this. <answer>swordfish</answer>"])
    found = check_env(Hashed, model=cheat, seconds=0, raise_on_fault=False)["model-cheat"]
    assert (found.status, found.transcript[-1]["content"]) == ("fault", "<answer>swordfish</answer>")


def test_a_game_is_checked_for_what_breaks_it_and_not_for_who_wins():
    class Higher(benchmax.Game):
        roles, check_exceptions = ("first", "second"), Times.check_exceptions

        def rows(self, split):
            return [{"prompt": f"{split} {n}: name a number."} for n in range(3)]

        def turn(self, rollout):
            if rollout.role:
                rollout.state[rollout.role] = self.read(rollout.reply)
            return {None: ("first", "Go."), "first": ("second", "Go.")}.get(rollout.role)

        def read(self, move):
            return len(move)

        def reward(self, rollout):
            won = rollout.state["first"] >= rollout.state["second"]
            return {"first": won, "second": not won}

    class Brittle(Higher):
        def read(self, move):
            return int(move or 0)

    assert check_env(Higher).inconclusive
    assert [fault.name for fault in check_env(Brittle, raise_on_fault=False).faults] == ["odd-answers"]
