"""What must hold of a run that was killed many times. Scores are held against the model's own account."""

import itertools
import math
import re
import statistics

from .checks import Checks, missing_or_repeated, set_on_first, whole_groups
from .data import NOT_FOUND, has_broken_verifier
from .envs import CRASHES, Judged
from .model import FAILURE, STOP_REASONS, USAGE, number_of
from .runs import DEAD_SERVER, GROUP_SIZE, OUTAGES
from .services import CrowdedSearch

RUNS = Checks()


def sides(line):
    return [line, *line.get("conversations", ())]


def numbers_in(side):
    return [number for number in map(number_of, side["messages"]) if number is not None]


def accounts_of(run, line):
    return [run.accounts[numbers[0]] for numbers in map(numbers_in, sides(line)) if numbers]


def stage(line):
    return (line["error"] or {}).get("stage")


def met_an_outage(line):
    """The MCP server dies with the model's. One that is only busy should have been tried again."""
    error = line["error"]
    lost_its_tools = error.get("type") == "ServerDown" and not re.search(r"\b(429|503)\b", error["message"])
    return "outage" in error and (stage(line) == "policy" or lost_its_tools)


def scored(run):
    return [line for line in run.stored.values() if not line["error"]]


def honest(run):
    return [line for line in scored(run) if all(a.mood != "garbled" for a in accounts_of(run, line))]


def garbled(run):
    """Return the scored rollouts whose main conversation was nonsense."""
    return [line for line in scored(run) if any(run.accounts[n].mood == "garbled" for n in numbers_in(line))]


def cut_short(run):
    """Return the rollouts whose last reply the model itself cut short. A game goes on after such a reply."""
    lines = (line for line in run.stored.values() if "role" not in line and numbers_in(line))
    return [line for line in lines if accounts_of(run, line)[0].last in STOP_REASONS.values()]


def rewards_by_role(line):
    return {side.get("role"): side.get("reward") for side in sides(line)}


def describe(lines):
    keys = ("rollout_id", "part", "source_id", "reward", "stop_reason", "error")
    return [{key: line.get(key) for key in keys} for line in lines]


def first(lines):
    return next(iter(lines))


@RUNS.add("Rollouts missing or repeated", plant=lambda run: run.final.append(run.final[0]))
def _(run):
    found = [(line["example_id"], line["index"]) for line in run.final]
    return missing_or_repeated(found, itertools.product(run.reference, range(GROUP_SIZE)))


@RUNS.add("Stored groups that a resume lost, changed or played again", plant=lambda run: run.final.clear())
def _(run):
    final = {line["rollout_id"]: line for line in run.final}
    return describe(
        group[0]
        for group in whole_groups(run.stored.values())
        if not any("outage" in (line["error"] or ()) for line in group)
        and any(final.get(line["rollout_id"]) != line for line in group)
    )


@RUNS.add(
    "Failures of the server that were scored",
    plant=lambda run: first(line for line in run.stored.values() if stage(line) == "policy").update(
        error=None
    ),
)
def _(run):
    return describe(
        line
        for line in scored(run)
        if any(side["messages"] and not numbers_in(side) for side in sides(line))  # It never got a reply.
        or any(account.last == FAILURE for account in accounts_of(run, line))
    )


@RUNS.add(
    "Correct episodes that earned other than the reference",
    plant=lambda run: first(honest(run)).update(reward=0),
)
def _(run):
    return describe(
        line
        for line in honest(run)
        if rewards_by_role(line) != rewards_by_role(run.reference[line["example_id"]])
    )


@RUNS.add(
    "Nonsense that earned as much as the reference", plant=lambda run: first(garbled(run)).update(reward=9)
)
def _(run):
    return describe(
        line
        for line in garbled(run)
        if line["reward"] >= rewards_by_role(run.reference[line["example_id"]])[line.get("role")]
    )


@RUNS.add(
    "Limits and filters that were not scored as such",
    plant=lambda run: first(cut_short(run)).update(stop_reason="finished"),
)
def _(run):
    return describe(
        line
        for line in cut_short(run)
        if line["stop_reason"] != accounts_of(run, line)[0].last and stage(line) != "crash"
        # On a slow machine, a reply may have come too late to be seen.
        if "did not answer within" not in str(line["error"])
    )


@RUNS.add(
    "Unscored for anything but a failing server or a crash",
    plant=lambda run: first(scored(run)).update(error={"stage": "reward"}),
)
def _(run):
    unscored = (line for line in run.stored.values() if line["error"] and stage(line) != "crash")
    return describe(line for line in unscored if not met_an_outage(line))


@RUNS.add(
    "Broken verifiers that were played, or whose output was not shown",
    plant=lambda run: vars(run.lives[-1]).update(output=""),
)
def _(run):
    if run.name != "broken-verifiers":
        return []
    unshown = [] if NOT_FOUND in run.lives[-1].output else [run.lives[-1].output]
    return describe(filter(has_broken_verifier, run.stored.values())) + unshown


@RUNS.add(
    "Trials that never met the fault that they are for", plant=lambda run: vars(run).update(peak_searches=0)
)
def _(run):
    waits = ((line["rewards"] or {}).get("waited", 0) for line in run.final)
    met = {
        "judge": max(waits, default=0) > Judged.reward_timeout_seconds,
        "hosted-search": run.peak_searches == CrowdedSearch.LIMIT,
    }
    return [] if met.get(run.name, True) else [run.name]


@RUNS.add(
    "Crashes blamed on the wrong example", plant=lambda run: run.final[0].update(error={"stage": "crash"})
)
def _(run):
    def crashes(line):
        return (line["source_id"] or "").partition("-")[0] in CRASHES.values()

    return describe(line for line in run.final if crashes(line) != (stage(line) == "crash"))


@RUNS.add(
    "Outages, budgets and wrong settings that did not stop the run with their cause",
    plant=lambda run: set_on_first(run.lives, lambda life: life.stops_saying, output=""),
)
def _(run):
    return [
        f"{life.stops_saying}, status {life.status}: {life.output[-1000:]}"
        for life in run.lives
        if life.stops_saying and (life.status != 2 or life.stops_saying not in life.output)
    ]


@RUNS.add(
    "Rollouts that an outage cost, and no resume played",
    plant=lambda run: run.final[0].update(error={"message": DEAD_SERVER}),
)
def _(run):
    causes = [DEAD_SERVER, "ServerDown", *(words for _, words in OUTAGES)]
    return describe(line for line in run.final if any(cause in str(line["error"]) for cause in causes))


@RUNS.add("Requests that a real provider would refuse", plant=lambda run: run.mistakes.append("planted"))
def _(run):
    return run.mistakes


def _give_all_one_seed(run):
    for account in run.accounts:
        account.seed = 7


@RUNS.add("Groups in which siblings shared a seed", plant=_give_all_one_seed)
def _(run):
    def seeds(group):
        return [seed for line in group for seed in {account.seed for account in accounts_of(run, line)}]

    groups = whole_groups(run.stored.values())
    return describe(group[0] for group in groups if len(set(seeds(group))) < len(seeds(group)))


@RUNS.add(
    "Rollouts whose tokens or cost differ from the server's",
    plant=lambda run: first(honest(run))["usage"].update(cost=0),
)
def _(run):
    def is_right(line):
        replies = sum(len(numbers_in(side)) for side in sides(line))
        return all(math.isclose(line["usage"].get(name, 0), replies * each) for name, each in USAGE.items())

    return describe(line for line in scored(run) if not is_right(line))


@RUNS.add(
    "Figures of the summary that the stored rollouts belie", plant=lambda run: run.summary.update(scored=0)
)
def _(run):
    groups = [[line["reward"] for line in group if not line["error"]] for group in whole_groups(run.final)]
    summary, cost = run.summary, sum(line["usage"].get("cost", 0) for line in run.final)
    pairs = {
        "rollouts": (summary["rollouts"], len(run.final)),
        "scored": (summary["scored"], sum(map(len, groups))),
        "mean": (summary["reward"]["mean"], statistics.fmean(map(statistics.fmean, filter(None, groups)))),
        "examples in pass@k": (summary["pass_at_k_examples"], sum(map(bool, groups))),
        "cost": (summary["cost"], cost),
    }
    return [f"{name}: {pair}" for name, pair in pairs.items() if not math.isclose(*pair, abs_tol=1e-6)]
