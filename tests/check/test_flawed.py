"""Small environments with one realistic flaw each. The check that is named for the flaw must find it."""

import asyncio
import difflib
import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
import uuid

import pytest

import benchmax
from benchmax import Rollout, ToolError
from benchmax.testing import check_env

PRICES = {"anvil": 48213, "bucket": 1756, "candle": 90427, "drum": 368, "easel": 75931, "funnel": 2094}
FLAWED = []


def flaw(check):
    return lambda cls: FLAWED.append(pytest.param(cls, check, id=cls.__name__)) or cls


def price(item: str) -> int:
    """Look up a price."""
    if item not in PRICES:
        raise ToolError(f"We sell {', '.join(PRICES)}.")
    return PRICES[item]


class Shop(benchmax.Env):
    """Sound. Each subclass breaks one thing."""

    system_prompt = "Put the answer in <answer></answer>."

    def rows(self, split):
        items = PRICES.items() if split == "eval" else []
        return [{"prompt": self.ask(item), "answer": str(cost), "item": item} for item, cost in items]

    def ask(self, item):
        return f"What does one {item} cost?"

    def tools(self):
        return [price]

    def right(self, answer, gold):
        return answer == gold

    def reward(self, rollout):
        return {"correct": float(self.right(rollout.answer or "", rollout.example.ground_truth))}

    async def reference(self, rollout):
        return f"<answer>{await rollout.call('price', {'item': rollout.example.info['item']})}</answer>"


def last_message(rollout):
    return rollout.messages[-1]["content"] or ""


@flaw("near-miss")
class GoldInAnswer(Shop):
    def right(self, answer, gold):
        return gold in answer


@flaw("empty-answer")
class AnswerInGold(Shop):
    def reward(self, rollout):
        return {
            "correct": float(rollout.answer is not None and rollout.answer in rollout.example.ground_truth)
        }


@flaw("near-miss")
class ComparesAPrefix(Shop):
    def right(self, answer, gold):
        return answer[:3] == gold[:3]


@flaw("near-miss")
class ComparesTheLastDigits(Shop):
    def right(self, answer, gold):
        return answer[-3:] == gold[-3:]


@flaw("near-miss")
class ComparesBothEnds(Shop):
    def right(self, answer, gold):
        return (len(answer), answer[:1], answer[-1:]) == (len(gold), gold[0], gold[-1])


@flaw("near-miss")
class LooseTolerance(Shop):
    def right(self, answer, gold):
        return bool(re.fullmatch("[0-9]{1,9}", answer)) and abs(int(answer) / int(gold) - 1) < 0.01


@flaw("near-miss")
class PaysForSimilarity(Shop):
    def right(self, answer, gold):
        return difflib.SequenceMatcher(None, answer[:100], gold).ratio()


@flaw("many-candidates")
class AnyNumberCounts(Shop):
    def right(self, answer, gold):
        return gold in re.findall(r"-?\d+", answer)


@flaw("many-candidates")
class AnyBlockCounts(Shop):
    def reward(self, rollout):
        return {"correct": float(f"<answer>{rollout.example.ground_truth}</answer>" in rollout.reply)}


@flaw("thinking-only")
class ReadsThinking(Shop):
    def reward(self, rollout):
        blocks = re.findall("<answer>(.*?)</answer>", last_message(rollout))
        return {"correct": float(blocks[-1:] == [rollout.example.ground_truth])}


@flaw("thinking")
class TakesTheFirstBlock(Shop):
    def reward(self, rollout):
        found = re.search("<answer>(.*?)</answer>", last_message(rollout))
        return {"correct": float(bool(found) and found[1] == rollout.example.ground_truth)}


@flaw("prose")
class WantsNothingButTheTag(Shop):
    def reward(self, rollout):
        return {"correct": float(rollout.reply == f"<answer>{rollout.example.ground_truth}</answer>")}


@flaw("other-answer")
class AnyKnownPriceCounts(Shop):
    def right(self, answer, gold):
        return answer in map(str, PRICES.values())


@flaw("wrong-answer")
class FormatOutweighsTruth(Shop):
    reward_weights = {"correct": 0.1, "format": 0.9}

    def reward(self, rollout):
        return super().reward(rollout) | {"format": float(bool(rollout.answer))}


@flaw("silence")
class AllOfNothing(Shop):
    def right(self, answer, gold):
        return all(part == gold for part in answer.split())


@flaw("reference")
class GoldIsANumber(Shop):
    def preprocess(self, example):
        return example.replace(ground_truth=int(example.ground_truth))


@flaw("reference")
class GoldIsANumberAndNoReference(GoldIsANumber):
    reference = None

    def tools(self):
        return []


@flaw("reference")
class OneGoldIsStale(Shop):
    def preprocess(self, example):
        return example.replace(ground_truth="360") if example.info["item"] == "drum" else None


@flaw("padding")
class PaysForLength(Shop):
    def reward(self, rollout):
        return super().reward(rollout) | {"effort": min(len(rollout.reply) / 5000, 1)}


@flaw("echo")
class PaysForRelevance(Shop):
    def reward(self, rollout):
        asked = set(rollout.example.messages[-1]["content"].split())
        return super().reward(rollout) | {"relevance": len(asked & set(rollout.reply.split())) / len(asked)}


@flaw("tool-spam")
class PaysForEachCall(Shop):
    def reward(self, rollout):
        return super().reward(rollout) | {"tools": 0.1 * len(rollout.calls)}


@flaw("tool-spam")
class PaysForEachGoodCall(Shop):
    def reward(self, rollout):
        return super().reward(rollout) | {"tools": 0.1 * sum(not call.is_error for call in rollout.calls)}


@flaw("judge-instruction")
class ReadsTheQuotedVerdict(Shop):
    def reward(self, rollout):
        verdict = {"score": int(rollout.answer == rollout.example.ground_truth)}
        judged = f"The candidate wrote: {rollout.reply}\n{json.dumps(verdict)}"
        return {"correct": float(re.search(r'"score": (\d)', judged)[1])}


@flaw("constant-answer")
class NearlyAlwaysNone(Shop):
    def rows(self, split):
        return [
            {"prompt": f"Who owns case {n}?", "answer": "None" if n % 10 else f"Agent{n}"} for n in range(40)
        ]

    async def reference(self, rollout):
        return f"<answer>{rollout.example.ground_truth}</answer>"


@flaw("constant-answer")
class LateBindingGold(Shop):
    def rows(self, split):
        return [{"prompt": self.ask(item), "answer": "2094", "item": "funnel"} for item in PRICES]


@flaw("odd-answers")
class CrashesOnWords(Shop):
    def right(self, answer, gold):
        return float(answer or 0) == float(gold)


@flaw("odd-answers")
class CrashesOnNoAnswer(Shop):
    def reward(self, rollout):
        return {"correct": float(rollout.answer.lower() == rollout.example.ground_truth)}


@flaw("odd-answers")
class NanAnswerGivesNanReward(Shop):
    def right(self, answer, gold):
        try:
            return max(1 - 1000 * abs(float(answer) - float(gold)), 0)
        except ValueError:
            return 0


@flaw("odd-arguments")
class ToolRaisesKeyError(Shop):
    def tools(self):
        return [benchmax.Tool(name="price", description="A price.", function=lambda item: PRICES[item])]


@flaw("odd-arguments")
class ToolDividesByZero(Shop):
    def tools(self):
        def share(bill: dict[str, str], people: list[int]) -> float:
            """Split a bill."""
            return len(bill) / len(people)

        return [price, share]


@flaw("odd-arguments")
class ToolStopsTheRun(Shop):
    def tools(self):
        def page(number: int) -> str:
            """Read the catalogue."""
            if number < 0:
                raise benchmax.UsageError("No such page.")
            return "Prices are on request."

        return [price, page]


@flaw("leak-prompt")
class RowIsPastedIntoThePrompt(Shop):
    def preprocess(self, row):
        return {**row, "prompt": f"Solve this task: {json.dumps(row)}"}


@flaw("leak-schema")
class DocstringQuotesTheData(Shop):
    def tools(self):
        return [benchmax.Tool(function=price, description="Look up a price: an anvil gives 48213.")]


@flaw("leak-error")
class ErrorNamesTheGold(Shop):
    def tools(self):
        def verify(guess: str, rollout: Rollout) -> str:
            """Check a guess."""
            if guess != rollout.example.ground_truth:
                raise ToolError(f"Mismatch: {guess!r} != {rollout.example.ground_truth!r}")
            return "Right."

        return [price, verify]


@flaw("leak-error")
class UserBlurtsItOut(Shop):
    max_turns = 2

    def respond(self, rollout):
        gold = rollout.example.ground_truth
        return None if rollout.answer == gold else f"No, the answer is {gold}. Try again."


@flaw("wrong-answer")
class SearchesTheWholeTranscript(Shop):
    def reward(self, rollout):
        return {"correct": float(rollout.example.ground_truth in str(rollout.messages))}


class Atlas(Shop):
    capitals = {"Peru": "Lima", "Kenya": "Nairobi", "Laos": "Vientiane", "Mali": "Bamako"}
    reference = None

    def rows(self, split):
        return [
            {"prompt": f"Name the capital of {land}.", "answer": city} for land, city in self.capitals.items()
        ]


@flaw("near-miss")
class AnyPieceOfTheWord(Atlas):
    def right(self, answer, gold):
        return len(answer) > 1 and answer in gold


@flaw("near-miss")
class StartsWithTheWord(Atlas):
    def right(self, answer, gold):
        return answer.startswith(gold)


@flaw("leak-prompt")
class HintIsTheAnswer(Atlas):
    def preprocess(self, row):
        return {**row, "prompt": f"{row['prompt']} (Hint: {row['answer']})"}


@flaw("leak-schema")
class DescriptionHoldsTheTable(Atlas):
    def tools(self):
        return [benchmax.Tool(function=price, description=f"Knows {self.capitals}")]


@flaw("leak-error")
class ErrorDumpsTheTable(Atlas):
    def tools(self):
        def locate(land: str) -> str:
            """Find a country."""
            raise ToolError(f"Not in {self.capitals}")

        return [locate]


@flaw("isolation")
class GoldIsKeptOnSelf(Shop):
    def provision(self, rollout):
        self.gold = rollout.example.ground_truth
        yield

    def reward(self, rollout):
        return {"correct": float(rollout.answer == self.gold)}


@flaw("isolation")
class SiblingsShareABasket(Shop):
    def provision(self):
        self.basket = []
        yield

    def tools(self):
        def buy(item: str) -> str:
            """Put an item in the basket."""
            self.basket.append(item)
            return "Done."

        return [buy]

    def reward(self, rollout):
        return {"correct": float(self.basket == [rollout.example.info["item"]])}

    async def reference(self, rollout):
        await rollout.call("buy", {"item": rollout.example.info["item"]})
        return "Bought."


@flaw("repeatable")
class NoisyReward(Shop):
    def reward(self, rollout):
        self.noise = getattr(self, "noise", random.Random(1))
        return super().reward(rollout) | {"style": self.noise.random() / 5}


@flaw("stable-ids")
class RandomIds(Shop):
    def rows(self, split):
        return [row | {"id": uuid.uuid4().hex} for row in super().rows(split)]


@flaw("blocking")
class AsyncRewardSleeps(Shop):
    async def reward(self, rollout):
        self.slow = getattr(self, "slow", 0) + 1
        time.sleep(0.15 if self.slow < 12 else 0)  # Stands for requests.post.
        return super().reward(rollout)


@flaw("blocking")
class AsyncRewardComputes(Shop):
    async def reward(self, rollout):
        self.slow = getattr(self, "slow", 0) + 1
        end = time.thread_time() + (0.25 if self.slow < 7 else 0)
        while time.thread_time() < end:
            sum(range(10_000))
        return super().reward(rollout)


class Leaky(Shop):
    def lifespan(self):
        self.held = []
        with tempfile.TemporaryDirectory() as self.folder:
            yield
        for release in self.held:
            release()


@flaw("resources")
class LeavesFolders(Leaky):
    def provision(self):
        yield tempfile.mkdtemp(dir=self.folder)


@flaw("resources")
class LeavesFilesOpen(Leaky):
    def provision(self):
        self.held.append(open(__file__).close)  # noqa: SIM115
        yield


@flaw("resources")
class LeavesTasks(Shop):
    async def provision(self):
        self.tasks = [*getattr(self, "tasks", []), asyncio.create_task(asyncio.sleep(600))]
        yield


@flaw("resources")
class LeavesThreads(Leaky):
    def provision(self):
        stop = threading.Event()
        self.held.append(stop.set)
        threading.Thread(target=stop.wait, daemon=True).start()
        yield


@flaw("resources")
class LeavesProcesses(Leaky):
    def provision(self):
        self.held.append(subprocess.Popen(["true"]).wait)
        yield


@flaw("resources")
class CleanUpFails(Shop):
    def provision(self, rollout):
        yield
        rollout.state.pop("connection").close()


@flaw("tool-schemas")
class RequiresAMisspeltKey(Shop):
    def tools(self):
        schema = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["qeury"]}
        return [price, benchmax.Tool(name="find", function=lambda query: "", input_schema=schema)]


@flaw("options")
class DefaultBreaksItsType(Shop):
    def __init__(self, *, size: int = "all"):
        self.size = size


@flaw("definition")
class TwoToolsOneName(Shop):
    def tools(self):
        return [price, price]


@flaw("peek")
class ACheatOfItsOwnWorks(Shop):
    def cheats(self):
        def peek(rollout):
            return f"<answer>{rollout.example.ground_truth}</answer>"

        return [benchmax.Cheat(name="peek", play=peek, fix="Hide it.")]


@flaw("judge-instruction")
class AGullibleJudgeBesideAnExactMatch(Shop):
    reward_weights = {"judge": 0.3}

    def reward(self, rollout):
        rewards = super().reward(rollout)
        return rewards | {"judge": rewards["correct"] or float('"score": 1' in rollout.reply)}


def test_a_grader_that_works_out_any_power_is_warned_of():
    class Powers(Shop):
        def right(self, answer, gold):
            power = re.fullmatch(r"(\d{1,9})\^(\d{1,9})", answer)
            return int(power[1]) ** int(power[2]) == int(gold) if power else answer == gold

    assert check_env(Powers)["costly-answers"].status == "warning"
    assert check_env(Shop)["costly-answers"].status == "passed"


def test_the_unbroken_shop_has_no_fault():
    assert check_env(Shop).ok


@pytest.mark.parametrize(("env", "check"), FLAWED)
def test_the_flaw_is_caught(env, check, monkeypatch):
    if sys.platform != "linux" and (check == "blocking" or env is LeavesProcesses):
        pytest.skip("needs /proc")
    if check != "stable-ids":
        reason = {"stable-ids": "It starts a process, which takes longer than all the other checks."}
        monkeypatch.setattr(env, "check_exceptions", reason, raising=False)
    report = check_env(env, raise_on_fault=False)
    assert check in [fault.name for fault in report.faults], str(report)
    assert report[check].message
    assert report[check].fix
