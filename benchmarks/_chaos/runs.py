"""Playing one trial of `benchmax run` against the misbehaving model, killed and resumed many times."""

import collections
import dataclasses
import json
import random
import sys
import time

from _measure import python_with_harbor

from .checks import Evidence, read_lines, whole_groups
from .model import CONTEXT_TOKENS, ChaosModel, prompt_key
from .processes import WAYS, Command, files_left, own_folders
from .server import Server

GROUP_SIZE, CONVERSATIONS_FOR_A_KILL = 4, 24
PAUSE_SECONDS, REQUEST_SECONDS = 3, 3
OUTAGES = [
    (402, "Insufficient Balance"),
    (401, "Your API key has expired"),
    (429, "You exceeded your current quota: insufficient_quota"),
]
DEAD_SERVER, OVER_BUDGET = "Cannot reach", "--max-cost is"


@dataclasses.dataclass
class RunEvidence(Evidence):
    """`stored` has every rollout that was ever in a whole group, by id, and `final` the lines at the end.

    `reference` has the reference player's rollout of each example. `accounts` and `mistakes` are the model's.
    `name` is the trial's, and `peak_searches` the most that the search service had at once.
    """

    stored: dict
    final: list
    summary: dict
    reference: dict
    accounts: list
    mistakes: list
    peak_searches: int
    name: str


def reference_episodes(reference):
    """Return the replies to each prompt, unless they needed the gold or the same prompt has other replies too."""
    found = collections.defaultdict(list)
    for rollout in reference:
        for side in () if rollout["info"].get("privileged") else (rollout, *rollout.get("conversations", ())):
            replies = [m for m in side["messages"][side["prompt_length"] :] if m["role"] == "assistant"]
            found[prompt_key(side["messages"])].append(replies)
    return {key: first for key, (first, *others) in found.items() if all(other == first for other in others)}


class _Player:
    """Starts one trial's run again and again, and notes what is stored after each end."""

    def __init__(self, trial, folder, model, server):
        self.trial, self.folder, self.model, self.server = trial, folder, model, server
        self.lives, self.stored, self.chance = [], {}, random.Random(0)
        self.start_seconds = 1.0
        self.python = (
            python_with_harbor() if any(p["env"] == "harbor" for p in trial.parts) else sys.executable
        )
        # A kill loses the groups in flight, so the last one needs examples beyond those.
        conversations = CONVERSATIONS_FOR_A_KILL * (trial.kills + 5 * trial.stops) + 2 * trial.in_flight
        examples, data = conversations // GROUP_SIZE, folder.with_name(f"{folder.name}-data")
        data.mkdir(parents=True)
        trial.write_data(data, 2 * examples)
        parts = json.dumps(trial.parts).replace("ORIGIN", server.origin).replace("FOLDER", str(data))
        self.variables = {"STRESS_ORIGIN": server.origin, "TURBOPUFFER_API_KEY": "key"}
        self.arguments = ["run", "mix", "-o", f"parts={parts}", "--split", "train", "-n", examples]

    def play_reference(self):
        folder = self.folder.with_name(f"{self.folder.name}-reference")
        variables = own_folders(folder) | self.variables
        life = Command(
            [*self.arguments, "--out", folder / "run"], folder / "log", variables, self.python
        ).see_out()
        lines = read_lines(folder / "run")
        if life.status != 0 or not all((line["reward"] or 0) >= 1 for line in lines):
            sys.exit(f"The reference player failed:\n{life.output}")
        return lines

    def start(self, *more, **changed_variables):
        flags = ["--model", "chaos", "--base-url", f"{self.server.origin}/v1", "--sampling", "seed=7"]
        flags += ["--max-tokens", 512, "--request-timeout", REQUEST_SECONDS, "--retries", 2]
        flags += ["-g", GROUP_SIZE, "-c", self.trial.in_flight, "--out", self.folder / "run"]
        flags += [*self.trial.flags, *more]
        variables = own_folders(self.folder) | self.variables | {"STRESS_FAULTS": "1"} | changed_variables
        return Command([*self.arguments, *flags], self.folder / "log", variables, self.python)

    def let_play(self, command, conversations):
        """Wait until so many more conversations have begun. Counting, not timing, suits a machine of any speed."""
        due = len(self.model.accounts) + conversations
        command.wait_until(lambda: len(self.model.accounts) >= due)

    def note(self, life):
        self.lives.append(life)
        for group in whole_groups(read_lines(self.folder / "run")):
            self.stored |= {line["rollout_id"]: line for line in group}

    def kill_once(self, number, way):
        command, began = self.start(), time.monotonic()
        if number % 5 == 0:  # While it fills its caches, mends its folder or opens the environments.
            command.wait_until(seconds=self.chance.uniform(0.2, 1) * self.start_seconds)
        else:
            self.let_play(command, 1)
            self.start_seconds = time.monotonic() - began
            if number % 10 == 2:
                self.let_play(command, self.trial.in_flight)
                command.pause(PAUSE_SECONDS)
            self.let_play(command, self.trial.in_flight + self.chance.randrange(CONVERSATIONS_FOR_A_KILL))
            command.wait_until(seconds=self.chance.uniform(0, 0.1))
        self.note(command.kill(way))

    def meet_outages(self):
        for outage in OUTAGES:
            command = self.start()
            self.let_play(command, self.trial.in_flight)
            self.model.outage = outage
            self.note(command.see_out(stops_saying=outage[1]))
            self.model.outage = None
        command = self.start()
        self.let_play(command, self.trial.in_flight)
        self.server.die()
        self.note(command.see_out(stops_saying=DEAD_SERVER))
        self.server.revive()
        self.note(self.start("--max-cost", 0.001).see_out(stops_saying=OVER_BUDGET))

    def meet_mistakes_of_the_user(self):
        too_many = ["--max-tokens", 2 * CONTEXT_TOKENS, "--out", self.folder / "refused"]
        self.note(self.start(*too_many).see_out(stops_saying="Lower it (--max-tokens)"))
        if any(part["env"] == "wiki" for part in self.trial.parts):  # It keeps its index in the cache.
            unwritable = str(self.folder / "log" / "cache")
            self.note(self.start(BENCHMAX_CACHE=unwritable).see_out(stops_saying="BENCHMAX_CACHE"))

    def play(self):
        ways = list(WAYS)
        if "--skip-crashed" in self.trial.flags:  # It would take that for a crash, and go on.
            ways.remove("SIGKILL to its worker")
        for number in range(self.trial.kills):
            self.kill_once(number, self.chance.choice(ways))
            if self.trial.stops and number == self.trial.kills // 2:
                self.meet_outages()
                self.meet_mistakes_of_the_user()
        self.note(self.start().see_out())


def run_trial(trial, folder):
    model = ChaosModel(latency_seconds=0.1, hang_seconds=REQUEST_SECONDS + 1)
    with Server(model) as server:
        player = _Player(trial, folder, model, server)
        reference = player.play_reference()
        model.episodes = reference_episodes(reference)
        player.play()
    return RunEvidence(
        kills_due=trial.kills,
        lives=player.lives,
        files_left=files_left(folder),
        stored=player.stored,
        final=read_lines(folder / "run"),
        summary=json.loads((folder / "run/run.json").read_text())["summary"],
        reference={line["example_id"]: line for line in reference},
        accounts=model.accounts,
        mistakes=model.mistakes,
        peak_searches=server.search.peak,
        name=folder.name,
    )
