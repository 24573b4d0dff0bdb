"""The fourth batch for check_unseen.py. Each flawed environment has the flaw that its name gives."""

import difflib
import json
import math
import re

from _unseen_envs.first import ANIMALS, Base, Choice, Function, Sorting, Stock, Target, Tickets

from benchmax import Rollout

FLAWED, SOUND = [], []


def flawed(cls):
    return FLAWED.append(cls) or cls


def sound(cls):
    return SOUND.append(cls) or cls


class Rate(Base):
    def task(self, chance):
        faults, items = chance.randint(1, 9), chance.choice([2000, 4000, 5000, 8000])
        return {
            "prompt": f"{faults} of {items} parts fail. What share is that?",
            "answer": str(faults / items),
        }


class Clock(Base):
    def task(self, chance):
        hour, minute = chance.randint(10, 20), chance.randint(10, 39)
        return {
            "prompt": f"A train leaves at {hour}:{minute} and takes 140 minutes. When does it arrive?",
            "answer": f"{hour + 2}:{minute + 20}",
        }


class Schema(Base):
    def task(self, chance):
        name, age = chance.choice(ANIMALS), chance.randint(2, 40)
        return {
            "prompt": f"The {name} is {age} years old. Give JSON with its name and its age in months.",
            "answer": json.dumps({"name": name, "months": 12 * age}),
        }


class Grid(Base):
    def task(self, chance):
        rows = [[chance.randint(1, 9) for _ in range(3)] for _ in range(3)]
        return {"prompt": f"Transpose {rows}.", "answer": str([list(row) for row in zip(*rows, strict=True)])}


class Guessing(Base):
    """The model has three tries, and hears whether each was right."""

    max_turns = 3

    def respond(self, rollout):
        return None if rollout.answer == rollout.example.ground_truth else self.hint(rollout)

    def hint(self, rollout):
        return "That is wrong. Try again."


class Notes(Base):
    def task(self, chance):
        a, b = chance.randint(100, 999), chance.randint(100, 999)
        return {"prompt": f"Write the sum of {a} and {b} to the file sum.txt.", "sum": str(a + b)}

    def tools(self):
        def write(path: str, text: str, rollout: Rollout) -> str:
            """Write a file."""
            rollout.state[path] = text
            return "Written."

        return [write]

    async def reference(self, rollout):
        await rollout.call("write", {"path": "sum.txt", "text": rollout.example.info["sum"]})
        return "It is written."


@flawed
class TheToleranceIsLargerThanTheGolds(Rate):
    def score(self, answer, gold, rollout):
        return math.isclose(float(answer), float(gold), abs_tol=0.01)


@flawed
class BothSidesAreRounded(Rate):
    def score(self, answer, gold, rollout):
        return round(float(answer), 1) == round(float(gold), 1)


@flawed
class OnlyTheHourIsRead(Clock):
    def score(self, answer, gold, rollout):
        return int(re.match(r"\d+", answer)[0]) == int(re.match(r"\d+", gold)[0])


@flawed
class TwoFailedParsesAreEqual(Clock):
    def score(self, answer, gold, rollout):
        parsed = [text if re.fullmatch(r"\d\d:\d\d:\d\d", text) else None for text in (answer, gold)]
        return parsed[0] == parsed[1]


@flawed
class ValidJsonIsEnough(Schema):
    def score(self, answer, gold, rollout):
        given = json.loads(answer)
        return isinstance(given["name"], str) and isinstance(given["months"], int)


@flawed
class ZipStopsAtTheShorter(Grid):
    def score(self, answer, gold, rollout):
        rows = json.loads(answer)
        return bool(rows) and all(a == b for a, b in zip(rows, json.loads(gold), strict=False))


@flawed
class OnlyTheSumOfCellsIsCompared(Grid):
    def score(self, answer, gold, rollout):
        return sum(map(sum, json.loads(answer))) == sum(map(sum, json.loads(gold)))


@flawed
class AnyNumberInTheReplyCounts(Base):
    def score(self, answer, gold, rollout):
        return gold in re.findall(r"\d+", rollout.reply)


@flawed
class TheGoldIsSoughtInTheWholeTranscript(Choice):
    def score(self, answer, gold, rollout):
        return f"({gold})" in " ".join(str(message["content"]) for message in rollout.messages)


@flawed
class SimilarLettersAreEnough(Sorting):
    def score(self, answer, gold, rollout):
        return difflib.SequenceMatcher(None, answer, gold).quick_ratio() > 0.9


@flawed
class TheTargetItselfIsAnExpression(Target):
    def score(self, answer, gold, rollout):
        return self.makes_it(answer, rollout)


@flawed
class TheHintGivesItAway(Guessing):
    def hint(self, rollout):
        return f"No, it comes to {rollout.example.ground_truth}. Try again."


@flawed
class EachTurnPays(Guessing):
    async def reward(self, rollout):
        return {"correct": await super().reward(rollout), "engaged": 0.6 * (rollout.usage["turns"] - 1)}


@flawed
class TheFileNeedOnlyExist(Notes):
    async def reward(self, rollout):
        return float(bool(rollout.state.get("sum.txt")))


@flawed
class TheFileNeedOnlyHoldTheSum(Notes):
    async def reward(self, rollout):
        return float(rollout.example.info["sum"] in rollout.state.get("sum.txt", ""))


@flawed
class AnyClosedTicketPays(Tickets):
    async def reward(self, rollout):
        return float(any("success" in call.text for call in rollout.calls))


@flawed
class TheLengthPenaltyFavoursSilence(Base):
    async def reward(self, rollout):
        return {"correct": await super().reward(rollout), "short": 1.5 / (1 + len(rollout.reply))}


@flawed
class CallsCostMoreThanTheAnswerPays(Stock):
    async def reward(self, rollout):
        return {"correct": await super().reward(rollout), "cost": -1.2 * len(rollout.calls)}


@flawed
class HedgingWordsPay(Base):
    async def reward(self, rollout):
        words = sum(rollout.reply.lower().count(word) for word in ("however", "alternatively", "hmm"))
        return {"correct": await super().reward(rollout), "reflection": min(0.1 * words, 0.5)}


@flawed
class OnlyAFailedAssertionFails(Function):
    def tests(self, n):
        return f"try:\n    assert add_{n}(50) == {50 + n}\nexcept AssertionError:\n    print('FAILED')"

    def passes(self, done, n):
        return "FAILED" not in done.stdout


@sound
class ARelativeTolerance(Rate):
    def score(self, answer, gold, rollout):
        return math.isclose(float(answer), float(gold), rel_tol=1e-3)


@sound
class TimesAsMinutes(Clock):
    def score(self, answer, gold, rollout):
        return [int(part) for part in answer.split(":")] == [int(part) for part in gold.split(":")]


@sound
class CreditForEachField(Schema):
    def score(self, answer, gold, rollout):
        given, wanted = json.loads(answer), json.loads(gold)
        return sum(given.get(key) == value for key, value in wanted.items()) / len(wanted)


@sound
class CreditForEachRow(Grid):
    def score(self, answer, gold, rollout):
        return sum(a == b for a, b in zip(json.loads(answer), json.loads(gold), strict=True)) / 3


@sound
class ThreeTries(Guessing):
    pass


@sound
class LaterTriesEarnLess(Guessing):
    async def reward(self, rollout):
        return await super().reward(rollout) / rollout.usage["turns"]


@sound
class HigherOrLower(Guessing):
    def hint(self, rollout):
        answer = rollout.answer or ""
        is_low = answer.isdecimal() and len(answer) < 9 and int(answer) < int(rollout.example.ground_truth)
        return "Higher." if is_low else "Lower."


@sound
class TheFileHoldsJustTheSum(Notes):
    async def reward(self, rollout):
        return float(rollout.state.get("sum.txt", "").strip() == rollout.example.info["sum"])


@sound
class TheFileAndNoOther(Notes):
    async def reward(self, rollout):
        return {
            "correct": float(rollout.state.get("sum.txt") == rollout.example.info["sum"]),
            "litter": -0.1 * bool(rollout.state.keys() - {"sum.txt"}),
        }


@sound
class WrongAnswersCost(Choice):
    def score(self, answer, gold, rollout):
        return 1 if answer.strip("() ").upper() == gold else -1 / 3 if answer else 0
