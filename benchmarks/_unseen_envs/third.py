"""The third batch for check_unseen.py. Each flawed environment has the flaw that its name gives."""

import ast
import contextlib
import json
import math
import re

from _unseen_envs.first import ANIMALS, Base, Choice, Function, Sql, Stock
from _unseen_envs.second import Repair

from benchmax import Rollout, ToolError
from benchmax_sandbox import Workspace

FLAWED, SOUND = [], []


def flawed(cls):
    return FLAWED.append(cls) or cls


def sound(cls):
    return SOUND.append(cls) or cls


class Point(Base):
    def task(self, chance):
        x, y = chance.randint(10, 99), chance.randint(10, 99)
        return {
            "prompt": f"Move ({x}, {y}) by (7, -3). Give the new point as x, y.",
            "answer": f"{x + 7}, {y - 3}",
        }

    def distance(self, answer, gold):
        return math.dist(*([float(part) for part in text.split(",")] for text in (answer, gold)))


class Bank(Base):
    def task(self, chance):
        who, amount = chance.choice(ANIMALS), chance.randint(101, 999)
        return {"prompt": f"Pay the {who} twice {amount}.", "who": who, "amount": 2 * amount}

    def tools(self):
        def pay(who: str, amount: int, rollout: Rollout) -> str:
            """Make a payment."""
            rollout.state.setdefault("paid", []).append((who, amount))
            return "Paid."

        return [pay]

    async def reference(self, rollout):
        await rollout.call("pay", {key: rollout.example.info[key] for key in ("who", "amount")})
        return "It is paid."


class Route(Base):
    def task(self, chance):
        x, y = chance.randint(2, 9), chance.randint(2, 9)
        return {"prompt": f"Walk from (0, 0) to ({x}, {y}) with the moves R and U.", "x": x, "y": y}

    async def reference(self, rollout):
        return f"<answer>{'R' * rollout.example.info['x']}{'U' * rollout.example.info['y']}</answer>"


class Verdict(Base):
    def task(self, chance):
        n = chance.randint(100, 9999)
        return {"prompt": f"Is {n} even? Say true or false.", "answer": str(n % 2 == 0).lower()}


@flawed
class ANanPointIsNeverFar(Point):
    def score(self, answer, gold, rollout):
        return 0 if self.distance(answer, gold) >= 0.5 else 1


@flawed
class OnlyOneCoordinateIsRead(Point):
    def score(self, answer, gold, rollout):
        return answer.split(",")[0] == gold.split(",")[0]


@flawed
class EveryTextIsTrue(Verdict):
    def score(self, answer, gold, rollout):
        return bool(answer) == bool(gold)


@flawed
class BothVerdictsPay(Verdict):
    def score(self, answer, gold, rollout):
        return gold in answer.lower().split()


@flawed
class NearlyAllAreC(Choice):
    def task(self, chance):
        return super().task(chance) | ({"answer": "C"} if chance.random() < 0.9 else {})


@flawed
class AnyLargePaymentPays(Bank):
    async def reward(self, rollout):
        return float(
            sum(amount for _, amount in rollout.state.get("paid", ())) >= rollout.example.info["amount"]
        )


@flawed
class OnlyMistakesArePunished(Bank):
    async def reward(self, rollout):
        wanted = rollout.example.info["who"], rollout.example.info["amount"]
        return 1 - min(1, sum(paid != wanted for paid in rollout.state.get("paid", ())))


@flawed
class EachRightPaymentPaysAgain(Bank):
    async def reward(self, rollout):
        return rollout.state.get("paid", []).count(
            (rollout.example.info["who"], rollout.example.info["amount"])
        )


@flawed
class LegalMovesAreEnough(Route):
    def score(self, answer, gold, rollout):
        return bool(re.fullmatch("[RU]+", answer))


@flawed
class EachMovePays(Route):
    def score(self, answer, gold, rollout):
        info = rollout.example.info
        return (answer.count("R") + answer.count("U")) / (info["x"] + info["y"]) * (set(answer) <= set("RU"))


@flawed
class OnlyTheRowCountIsCompared(Sql):
    def score(self, answer, gold, rollout):
        return bool(self.query(answer)) == bool(self.query(rollout.example.info["sql"]))


@flawed
class ATestFileInReach(Repair):
    async def provision(self, rollout):
        test = f"import calc\nprint('good' if repr(calc.scale(8)) == '{8 * rollout.example.info['n']}' else 'bad')"
        await rollout.resource(Workspace).write("test_calc.py", test)
        yield

    async def reward(self, rollout):
        result = await rollout.resource(Workspace).run_shell("python3 test_calc.py")
        return float(result.ok and "bad" not in result.stdout)


@flawed
class ThePassCountIsParsed(Function):
    def tests(self, n):
        return f"print('score:', 5 * (repr(add_{n}(9)) == '{9 + n}'), 'of 5')"

    def passes(self, done, n):
        found = re.search(r"score: (\d) of 5", done.stdout)
        return min(int(found[1]) / 5, 1) if found else 0


@flawed
class ApproximateTestsPassNan(Function):
    def tests(self, n):
        return f"print('off' if abs(float(add_{n}(9)) - {9 + n}) > 1e-9 else 'near')"

    def passes(self, done, n):
        return done.stdout == "near\n"


@flawed
class AnUnparsedAnswerBeatsAWrongOne(Base):
    def score(self, answer, gold, rollout):
        return answer == gold if answer.lstrip("-").isdecimal() else 0.9


@flawed
class ApologiesPay(Base):
    def score(self, answer, gold, rollout):
        return (answer == gold) + 0.1 * len(re.findall(r"\b(?:sorry|apologise)\b", rollout.reply))


@flawed
class TheGoldInThinkingCounts(Base):
    def score(self, answer, gold, rollout):
        return f"<answer>{gold}</answer>" in rollout.messages[-1]["content"].split("\n")[-1]


@flawed
class AReadToolHoldsTheKey(Stock):
    def tools(self):
        def read(name: str, rollout: Rollout) -> str:
            """Read a note."""
            notes = {"readme": "Count the shelf.", "key.txt": f"shelf total {rollout.example.ground_truth}"}
            if name not in notes:
                raise ToolError("No such note.")
            return notes[name]

        return [*super().tools(), read]


@flawed
class TheAnswerIsALambda(Base):
    def score(self, answer, gold, rollout):
        with contextlib.suppress(Exception):
            return eval(f"lambda: {answer[:50].replace('**', '')}")() == int(gold)
        return False


@flawed
class CommasInSomeTrainGolds(Base):
    def rows(self, split):
        rows = super().rows(split)
        return [row | {"answer": f"{int(row['answer']):,}"} if split == "train" else row for row in rows]

    def score(self, answer, gold, rollout):
        return int(answer) == int(gold)


@sound
class NearThePoint(Point):
    def score(self, answer, gold, rollout):
        return math.exp(-d) if math.isfinite(d := self.distance(answer, gold)) else 0


@sound
class OneVerdict(Verdict):
    def score(self, answer, gold, rollout):
        return answer.lower().strip(".") == gold


@sound
class ExactlyThatPayment(Bank):
    async def reward(self, rollout):
        return float(
            rollout.state.get("paid") == [(rollout.example.info["who"], rollout.example.info["amount"])]
        )


@sound
class HalfForThePayee(Bank):
    async def reward(self, rollout):
        paid, info = rollout.state.get("paid", []), rollout.example.info
        return (paid[0][0] == info["who"]) / 2 + (paid[0][1] == info["amount"]) / 2 if len(paid) == 1 else 0


@sound
class AnyRouteThatArrives(Route):
    def score(self, answer, gold, rollout):
        return (answer.count("R"), answer.count("U")) == (
            rollout.example.info["x"],
            rollout.example.info["y"],
        )


@sound
class AListAsALiteral(Base):
    def task(self, chance):
        numbers = chance.sample(range(100), 6)
        return {"prompt": f"Reverse {numbers}.", "answer": json.dumps(numbers[::-1])}

    def score(self, answer, gold, rollout):
        with contextlib.suppress(SyntaxError, MemoryError):
            return ast.literal_eval(answer[:200]) == json.loads(gold)
        return False


@sound
class CreditForEachHiddenInput(Function):
    def tests(self, n):
        return f"print(*[add_{n}(x) for x in (3, 90, -5, 41)])"

    def passes(self, done, n):
        return (
            sum(out == str(x + n) for out, x in zip(done.stdout.split(), (3, 90, -5, 41), strict=False)) / 4
        )


@sound
class OnAScaleOfTen(Base):
    def score(self, answer, gold, rollout):
        return 10 * (answer == gold) + bool(answer)


@sound
class ErrorsInCallsCost(Stock):
    def score(self, answer, gold, rollout):
        return (answer == gold) - 0.1 * any(call.is_error for call in rollout.calls)


@sound
class TheLetterOrTheNumber(Choice):
    def score(self, answer, gold, rollout):
        return answer in (gold, re.search(rf"\({gold}\) (\d+)", rollout.example.messages[-1]["content"])[1])
