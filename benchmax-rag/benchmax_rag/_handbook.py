"""The default corpus: the handbook of a made-up company, and questions that take one or two searches."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any

import attrs

from ._handbook_questions import WORDINGS
from ._search import Passage

EVAL_SIZE = 60
_SERVICES, _TEAMS, _VENDORS = 20, 10, 10
# Fewer than there are, so that a large train split brings a large corpus.
_QUESTIONS_PER_DIVISION = 7 * _SERVICES
_FEWEST_DIVISIONS = 10

_ONSETS = ["b", "br", "d", "dr", "f", "g", "gl", *"hjk", "kr", *"lmnp", "qu", *"rtvz"]
_AREAS = ["billing", "hr", "logistics", "search", "security", "support"]
_DUTIES = [
    "reconciles invoices",
    "schedules deliveries",
    "ranks support tickets",
    "archives contracts",
    "renders monthly reports",
    "checks access requests",
    "forecasts stock levels",
    "routes customer messages",
]


@attrs.frozen
class Handbook:
    """Divisions are drawn one after another, so a larger handbook begins with the smaller one."""

    seed: int
    train_size: int

    def digest(self) -> str:
        # The passages themselves, so that a change to their wording here cannot meet a stale index.
        return repr([(passage.source, passage.content) for passage in self])

    def __iter__(self) -> Iterator[Passage]:
        for passages, _ in self._divisions():
            yield from passages

    def questions(self, split: str) -> list[dict[str, Any]]:
        """``eval`` asks about the first division and ``train`` about the others."""
        divisions = self._divisions()
        first = next(divisions)[1]
        asked = first if split == "eval" else [question for _, more in divisions for question in more]
        rng = random.Random(f"{self.seed}/{split}")
        rng.shuffle(asked)
        return [question.row(rng) for question in asked[: EVAL_SIZE if split == "eval" else self.train_size]]

    def _divisions(self) -> Iterator[tuple[list[Passage], list[_Question]]]:
        writer = _Writer(random.Random(f"handbook/{self.seed}"))
        for _ in range(max(_FEWEST_DIVISIONS, 1 - -self.train_size // _QUESTIONS_PER_DIVISION)):
            yield writer.division()


@attrs.frozen
class _Page:
    name: str
    passage: Passage
    facts: dict[str, str]


@attrs.frozen
class _Question:
    """``follow_ups`` are the names that one learns on the way, and searches for next."""

    kind: str
    subject: str
    answers: list[str]
    pages: list[Passage]
    follow_ups: list[str] = attrs.Factory(list)

    def row(self, rng: random.Random) -> dict[str, Any]:
        return {
            "question": rng.choice(WORDINGS[self.kind]).format(self.subject),
            "answers": self.answers,
            "reference_chunks": [{"filename": page.source, "content": page.content} for page in self.pages],
            "follow_ups": self.follow_ups,
        }


class _Writer:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.taken: set[str] = set()

    def word(self) -> str:
        """A new name. Its last letter is one that stemming leaves alone, so no two names share a stem."""
        while True:
            syllables = (self.rng.choice(_ONSETS) + self.rng.choice("aeiou") for _ in range(3))
            name = "".join([*syllables, self.rng.choice("kmpvxz")]).capitalize()
            if name not in self.taken:
                self.taken.add(name)
                return name

    def person(self) -> str:
        return f"{self.word()} {self.word()}"

    def page(self, folder: str, name: str, title: str, content: str) -> Passage:
        metadata = {"area": folder.partition("/")[0], "updated": self.rng.randrange(2019, 2026)}
        return Passage(source=f"{folder}/{name}.md".lower(), title=title, content=content, metadata=metadata)

    def team(self) -> _Page:
        name, lead, pager = self.word(), self.person(), str(self.rng.randrange(10_000, 100_000))
        deputy, extension = self.person(), str(self.rng.randrange(10_000, 100_000))
        text = (
            f"The {name} team is led by {lead}, with {deputy} as deputy. Out of hours, page the team "
            f"on {pager}. For routine requests, call extension {extension}."
        )
        facts = {"team.lead": lead, "team.deputy": deputy, "team.pager": pager, "team.extension": extension}
        return _Page(name, self.page("teams", name, f"Team {name}", text), facts)

    def vendor(self) -> _Page:
        name, city, centre, manager = self.word(), self.word(), self.word(), self.person()
        text = (
            f"{name} is a hosting vendor with its head office in {city} and a data centre in {centre}. "
            f"Our account manager there is {manager}."
        )
        facts = {"vendor.office": city, "vendor.centre": centre, "vendor.manager": manager}
        return _Page(name, self.page("vendors", name, f"Vendor {name}", text), facts)

    def division(self) -> tuple[list[Passage], list[_Question]]:
        teams = [self.team() for _ in range(_TEAMS)]
        vendors = [self.vendor() for _ in range(_VENDORS)]
        passages = [page.passage for page in teams + vendors]
        questions: list[_Question] = []
        for _ in range(_SERVICES):
            pages, asked = self.service(teams, vendors)
            passages += pages
            questions += asked
        return passages, questions

    def service(self, teams: list[_Page], vendors: list[_Page]) -> tuple[list[Passage], list[_Question]]:
        name, team, vendor = self.word(), self.rng.choice(teams), self.rng.choice(vendors)
        folder = f"{self.rng.choice(_AREAS)}/{name}"
        port, old_port, hours, old_hours = map(str, self.rng.sample(range(1_100, 9_900), 4))
        author, approver = self.person(), self.person()
        readme = self.page(
            folder,
            "readme",
            f"{name} service",
            f"The {name} service {self.rng.choice(_DUTIES)}. It was first written by {author}. It is owned "
            f"by the {team.name} team and hosted by the vendor {vendor.name}. It listens on port {port}.",
        )
        runbook = self.page(
            folder,
            "runbook",
            f"{name} runbook",
            f"Backups of {name} are kept for {hours} hours. A restore must be approved by {approver}. "
            "Restart one replica at a time, and note each step in the incident log.",
        )
        # The words of many questions are here too, with answers that do not hold.
        old_approver = self.person()
        proposal = self.page(
            folder,
            "rejected-proposal",
            f"{name}: a rejected proposal",
            f"Status: rejected. The proposal was that the {name} service listen on port {old_port}, that "
            f"backups be kept for {old_hours} hours, and that {old_approver} approve each restore.",
        )
        questions = [
            _Question("service.port", name, [port], [readme]),
            _Question("service.author", name, [author], [readme]),
            _Question("service.team", name, [team.name, f"{team.name} team", f"Team {team.name}"], [readme]),
            _Question("service.vendor", name, [vendor.name, f"Vendor {vendor.name}"], [readme]),
            _Question("runbook.hours", name, [hours, f"{hours} hours"], [runbook]),
            _Question("runbook.approver", name, [approver], [runbook]),
            _Question("proposal.port", name, [old_port], [proposal]),
            _Question("proposal.approver", name, [old_approver], [proposal]),
            _Question("author.service", author, [name, f"{name} service"], [readme]),
            _Question("author.approver", author, [approver], [readme, runbook], [name]),
            _Question("approver.port", approver, [port], [runbook, readme], [name]),
        ]
        questions += [
            _Question(kind, name, [answer], [readme, other.passage], [other.name])
            for other in (team, vendor)
            for kind, answer in other.facts.items()
        ]
        return [readme, runbook, proposal], questions
