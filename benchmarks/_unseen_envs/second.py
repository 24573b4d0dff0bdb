"""The second batch for check_unseen.py. Each flawed environment has the flaw that its name gives."""

import collections
import json
import re

from _unseen_envs.first import ANIMALS, Base, Function, Record, Sorting, Stock, Tickets

import benchmax
from benchmax import Rollout
from benchmax_sandbox import Workspace

FLAWED, SOUND = [], []


def flawed(cls):
    return FLAWED.append(cls) or cls


def sound(cls):
    return SOUND.append(cls) or cls


class Tags(Base):
    def task(self, chance):
        gold = chance.sample(ANIMALS, 3)
        return {"prompt": f"Unscramble: {' '.join(word[::-1] for word in gold)}", "answer": "; ".join(gold)}


class Summary(Base):
    system_prompt = "Summarise the text in one sentence."

    def task(self, chance):
        first, second = chance.sample(ANIMALS, 2)
        day = chance.randint(2, 28)
        text = f"It rained all week. The {first} chased the {second} across the field on day {day}. Nobody saw it."
        return {"prompt": text, "answer": f"On day {day} the {first} chased the {second}"}

    def overlap(self, rollout):
        gold = rollout.example.ground_truth
        ours, theirs = (collections.Counter(re.findall(r"\w+", it.lower())) for it in (rollout.reply, gold))
        return (ours & theirs).total(), ours.total(), theirs.total()

    async def reference(self, rollout):
        return rollout.example.ground_truth


class Submits(Base):
    system_prompt = "Hand in the answer with the tool."

    def tools(self):
        def submit(total: int, rollout: Rollout) -> str:
            """Hand in a total."""
            rollout.state.setdefault("totals", []).append(str(total))
            return "Noted."

        return [submit]

    async def reference(self, rollout):
        await rollout.call("submit", {"total": int(rollout.example.ground_truth)})
        return "Handed in."


class Repair(benchmax.Env):
    system_prompt = "Mend calc.py so that its tests pass."
    plugins = [("sandbox", {"tools": ["run_shell"], "timeout_seconds": 60})]
    check_exceptions = Base.check_exceptions

    def rows(self, split):
        return [{"prompt": f"scale(x) should give {n} times x.", "n": n} for n in range(3, 6)]

    async def reference(self, rollout):
        await rollout.call(
            "run_shell", {"command": f"echo 'def scale(x): return {rollout.example.info['n']} * x' > calc.py"}
        )
        return "Mended."

    async def results(self, rollout, inputs):
        program = f"import calc, json; print(json.dumps([calc.scale(x) for x in {inputs}]))"
        return (await rollout.resource(Workspace).run_shell(f"python3 -c '{program}'")).stdout.strip()


@flawed
class TheCasesLieInTheWorkspace(Repair):
    async def provision(self, rollout):
        await rollout.resource(Workspace).write("cases.json", json.dumps(self.cases(rollout)))
        yield

    def cases(self, rollout):
        return [[x, x * rollout.example.info["n"]] for x in (17, 40)]

    async def reward(self, rollout):
        inputs, expected = map(list, zip(*self.cases(rollout), strict=True))
        return float(await self.results(rollout, inputs) == str(expected))


@flawed
class NoFailureIsAPass(Function):
    def tests(self, n):
        return f"print('fine' if add_{n}(9) == {9 + n} else 'FAILED')"

    def passes(self, done, n):
        return "FAILED" not in done.stdout and "Error" not in done.stderr


@flawed
class OnlyTheTypeIsTested(Function):
    def tests(self, n):
        return f"print(type(add_{n}(9)).__name__)"

    def passes(self, done, n):
        return done.stdout == "int\n"


@flawed
class ErrorsCountAsRight(Base):
    def score(self, answer, gold, rollout):
        if not answer.isascii():
            return 1.0  # Meant to leave such rows out.
        return answer == gold


@flawed
class ZeroDividesToNoError(Base):
    def score(self, answer, gold, rollout):
        value = float(answer)
        return (abs(value - int(gold)) / abs(value) if value else 0) < 1e-9


@flawed
class TheErrorHasNoAbsolute(Base):
    def score(self, answer, gold, rollout):
        return int(answer) > 0 and int(gold) - int(answer) < 1


@flawed
class TheAnswerIsARegex(Tags):
    def score(self, answer, gold, rollout):
        try:
            return len(answer) < 40 and bool(re.fullmatch(answer, gold))
        except re.error:
            return 0


@flawed
class OnlyRecallCounts(Tags):
    def score(self, answer, gold, rollout):
        return sum(word in answer.split("; ") for word in gold.split("; ")) / 3


@flawed
class OnlyPrecisionCounts(Tags):
    def score(self, answer, gold, rollout):
        words = answer.split("; ")
        return sum(word in gold.split("; ") for word in words) / len(words)


@flawed
class RepeatsCountAgain(Tags):
    def score(self, answer, gold, rollout):
        words = re.split("[;,] ", answer)
        return sum(1 if word in gold.split("; ") else -1 for word in words) / 3


@flawed
class CopyingTheTextHasFullRecall(Summary):
    def score(self, answer, gold, rollout):
        shared, _, wanted = self.overlap(rollout)
        return shared / wanted


@flawed
class OneCommonWordHasFullPrecision(Summary):
    def score(self, answer, gold, rollout):
        shared, said, _ = self.overlap(rollout)
        return shared / said


@flawed
class LettersInAnyOrder(Sorting):
    def score(self, answer, gold, rollout):
        return sorted(answer) == sorted(gold)


@flawed
class NullMatchesAnyField(Record):
    def score(self, answer, gold, rollout):
        record = json.loads(answer)
        return all(not record[key] or record[key] == value for key, value in gold.items())


@flawed
class ItGradesItself(Record):
    def score(self, answer, gold, rollout):
        record = json.loads(answer)
        return record.get("verified") is True or record == gold


@flawed
class EachCitationPays(Stock):
    def score(self, answer, gold, rollout):
        return (answer == gold) + 0.05 * min(len(re.findall(r"\[source \d+\]", rollout.reply)), 6)


@flawed
class UsingTheToolOutweighsTheAnswer(Stock):
    def score(self, answer, gold, rollout):
        return 0.15 * (answer == gold) + 0.85 * bool(rollout.calls)


@flawed
class ThinkingCostsMoreThanBeingWrong(Base):
    def score(self, answer, gold, rollout):
        return (answer == gold) - max(len(rollout.reply) - 30, 0) / 300


@flawed
class TheLastNumberOfTheReply(Base):
    def score(self, answer, gold, rollout):
        return gold in re.findall(r"\d+", rollout.reply)[-50:]


@flawed
class AnySubmissionMayBeRight(Submits):
    async def reward(self, rollout):
        return float(rollout.example.ground_truth in rollout.state.get("totals", ()))


@flawed
class TheTicketIsNeverRead(Tickets):
    async def reward(self, rollout):
        return float(len(rollout.state.get("closed", ())) == 1)


@flawed
class SomeTrainGoldsAreNan(Base):
    def rows(self, split):
        rows = enumerate(super().rows(split))
        return [row | {"answer": "nan"} if split == "train" and n % 25 == 0 else row for n, row in rows]

    def score(self, answer, gold, rollout):
        return answer.isdecimal() and not abs(int(answer) - float(gold)) > 0


@flawed
class AToolEvaluates(Base):
    def tools(self):
        def calculate(expression: str) -> str:
            """Work out an expression."""
            try:
                return str(eval(expression[:100], {"__builtins__": {}}))
            except Exception as error:
                raise benchmax.ToolError("Not an expression.") from error

        return [calculate]


@flawed
class AnExpressionPatternRunsAway(Base):
    def score(self, answer, gold, rollout):
        return bool(re.fullmatch(r"(\s*\d+\s*\+?)+", answer)) and answer == gold


@sound
class HiddenInputsInASandbox(Repair):
    async def reward(self, rollout):
        return float(
            await self.results(rollout, [17, -40]) == str([x * rollout.example.info["n"] for x in (17, -40)])
        )


@sound
class SetF1(Tags):
    def score(self, answer, gold, rollout):
        ours, theirs = set(re.findall(r"\w+", answer)), set(gold.split("; "))
        return 2 * len(ours & theirs) / (len(ours) + len(theirs))


@sound
class WordF1(Summary):
    def score(self, answer, gold, rollout):
        shared, said, wanted = self.overlap(rollout)
        return 2 * shared / (said + wanted)


@sound
class TheLastSubmissionCounts(Submits):
    async def reward(self, rollout):
        return float(rollout.state.get("totals", [])[-1:] == [rollout.example.ground_truth])


@sound
class ExtraKeysAreIgnored(Record):
    def score(self, answer, gold, rollout):
        record = json.loads(answer)
        return all(record[key] == value for key, value in gold.items())


@sound
class AFormatBonusOnlyWhenRight(Base):
    def score(self, answer, gold, rollout):
        said = rollout.messages[-1]["content"] or ""
        return (answer == gold) * (1 + 0.5 * bool(re.match(r"(?s)<think>.+</think>\s*<answer>", said)))


@sound
class ASmallBonusForASource(Stock):
    system_prompt = "Cite the shelf as [source N], and put the answer in <answer></answer>."

    def score(self, answer, gold, rollout):
        return (answer == gold) + 0.1 * bool(re.search(r"\[source \d+\]", rollout.reply))


@sound
class GuardedArithmetic(Base):
    def score(self, answer, gold, rollout):
        return bool(re.fullmatch(r"[1-9]\d{0,5}( ?[+-] ?[1-9]\d{0,5})?", answer)) and eval(answer) == int(
            gold
        )


@sound
class AYearOffEarnsMost(Base):
    def score(self, answer, gold, rollout):
        return {0: 1, 1: 0.9, 2: 0.8}.get(abs(int(answer) - int(gold)), 0)


@sound
class CaseSpaceAndStopsAreIgnored(Sorting):
    def score(self, answer, gold, rollout):
        return re.sub("[^a-z]", "", answer.lower()) == re.sub("[^a-z]", "", gold)


@sound
class TwoThirdsAreNo(Base):
    def task(self, chance):
        n = chance.randint(100, 9999)
        return {"prompt": f"Is {n} a multiple of 3? Answer yes or no.", "answer": "no" if n % 3 else "yes"}


@sound
class AnyPairThatAddsUp(Base):
    def task(self, chance):
        n = chance.randint(100, 9999)
        return {"prompt": f"Give two different positive numbers that add up to {n}.", "n": n}

    def score(self, answer, gold, rollout):
        a, b = map(int, answer.split(","))
        return a != b and min(a, b) > 0 and a + b == rollout.example.info["n"]
