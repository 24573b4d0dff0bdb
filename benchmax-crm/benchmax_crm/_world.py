"""The records of a generated org, as plain objects. Gold answers are computed from these, never from SQL."""

from __future__ import annotations

import datetime as dt
import math
import random
import string
from collections import defaultdict
from typing import NamedTuple

from benchmax_crm import _catalog as catalog
from benchmax_crm._ids import extend

FIRST_DAY = dt.date(2021, 1, 1)
END_DAY = dt.date(2025, 1, 1)
OPEN_STATUSES = ("New", "Working")

_BASE62 = string.digits + string.ascii_letters


class Person(NamedTuple):
    id: str
    first_name: str
    last_name: str


class Customer(NamedTuple):
    person: Person
    account_id: str
    state: str


class Product(NamedTuple):
    id: str
    name: str
    kind: catalog.ProductKind
    price: float
    facts: dict[catalog.FactKind, str]


class Issue(NamedTuple):
    id: str
    kind: catalog.IssueKind


class Policy(NamedTuple):
    id: str
    kind: catalog.PolicyKind
    limit: int


class Item(NamedTuple):
    id: str
    product: Product
    quantity: int


class Order(NamedTuple):
    id: str
    customer: Customer
    day: dt.date
    items: tuple[Item, ...]


class Assignment(NamedTuple):
    at: dt.datetime
    giver: Person | None
    agent: Person


class Offer(NamedTuple):
    policy: Policy
    amount: int


class Case(NamedTuple):
    """`offers` are what the agent granted in a live chat. A case with none was handled by email."""

    id: str
    created: dt.datetime
    closed: dt.datetime | None
    status: str
    customer: Customer
    item: Item
    issue: Issue
    complaint: str
    assignments: tuple[Assignment, ...]
    offers: tuple[Offer, ...]

    @property
    def owner(self) -> Person:
        return self.assignments[-1].agent


def new_id(rng: random.Random, prefix: str) -> str:
    """Return a well-formed id that says nothing of the record's age or rank."""
    return extend(f"{prefix}Bm0{''.join(rng.choices(_BASE62, k=9))}")


class World:
    """Everything follows from the seed and the number of cases. `cases` is in order of creation."""

    def __init__(self, seed: int | str, size: int) -> None:
        self.seed = seed
        self._rng = rng = random.Random(f"world {seed} {size}")
        self.agents = [self._person("005") for _ in range(max(8, round(math.sqrt(size) / 2.5)))]
        self.customers = [
            Customer(self._person("003"), new_id(rng, "001"), rng.choice(list(catalog.CITIES)))
            for _ in range(size // 5)
        ]
        self.issues = [Issue(new_id(rng, "a01"), kind) for kind in catalog.ISSUES]
        self.policies = [
            Policy(new_id(rng, "ka0"), kind, rng.choice(kind.limits)) for kind in catalog.POLICIES
        ]
        self.products = self._products(max(40, size // 60))
        self.orders = sorted((self._order() for _ in range(size * 4 // 5)), key=lambda order: order.day)
        weak_points = {product.id: rng.sample(self.issues, 3) for product in self.products}
        self.cases = sorted((self._case(weak_points) for _ in range(size)), key=lambda case: case.created)

        self.assignments = sorted((a for case in self.cases for a in case.assignments), key=lambda a: a.at)
        self.cases_by_product: dict[str, list[Case]] = defaultdict(list)
        self.cases_by_owner: dict[str, list[Case]] = defaultdict(list)
        for case in self.cases:
            self.cases_by_product[case.item.product.id].append(case)
            self.cases_by_owner[case.owner.id].append(case)
        self.orders_by_account: dict[str, list[Order]] = defaultdict(list)
        for order in self.orders:
            self.orders_by_account[order.customer.account_id].append(order)

    def _person(self, prefix: str) -> Person:
        rng = self._rng
        return Person(new_id(rng, prefix), rng.choice(catalog.FIRST_NAMES), rng.choice(catalog.LAST_NAMES))

    def _products(self, count: int) -> list[Product]:
        rng = self._rng
        length = max(3, math.ceil(math.log(4 * count, len(catalog.SYLLABLES))))
        brands: dict[str, None] = {}
        while len(brands) < count:
            brands["".join(rng.choices(catalog.SYLLABLES, k=length)).title()] = None
        products = []
        for number, brand in enumerate(brands):
            kind = catalog.PRODUCT_KINDS[number % len(catalog.PRODUCT_KINDS)]
            # Each guide leaves one fact out, which gives questions that have no answer.
            facts = {
                fact: rng.choice(fact.values) for fact in rng.sample(catalog.FACTS, len(catalog.FACTS) - 1)
            }
            name = f"{brand} {rng.choice(catalog.PRODUCT_STYLES)} {kind.noun}"
            products.append(Product(new_id(rng, "01t"), name, kind, rng.randrange(15, 260) - 0.01, facts))
        return products

    def _order(self) -> Order:
        rng = self._rng
        day = FIRST_DAY + dt.timedelta(days=rng.randrange((END_DAY - FIRST_DAY).days - 22))
        products = rng.sample(self.products, rng.randint(1, 4))
        items = tuple(Item(new_id(rng, "802"), product, rng.choice((1, 1, 1, 2, 3))) for product in products)
        return Order(new_id(rng, "801"), rng.choice(self.customers), day, items)

    def _case(self, weak_points: dict[str, list[Issue]]) -> Case:
        rng = self._rng
        order = rng.choice(self.orders)
        item = rng.choice(order.items)
        issue = rng.choice(weak_points[item.product.id] if rng.random() < 0.5 else self.issues)
        created = dt.datetime.combine(order.day, dt.time(8)) + dt.timedelta(
            days=rng.randint(1, 20), minutes=rng.randrange(600)
        )
        at, assignments = created, list[Assignment]()
        for agent in rng.sample(self.agents, rng.choices((1, 2, 3), (74, 21, 5))[0]):
            assignments.append(Assignment(at, assignments[-1].agent if assignments else None, agent))
            at += dt.timedelta(minutes=rng.randint(5, 90) * rng.randint(1, 4))
        is_open = rng.random() < 0.08
        return Case(
            id=new_id(rng, "500"),
            created=created,
            closed=None if is_open else at,
            status=rng.choice(OPEN_STATUSES) if is_open else "Closed",
            customer=order.customer,
            item=item,
            issue=issue,
            complaint=rng.choice(issue.kind.complaints),
            assignments=tuple(assignments),
            offers=self._offers() if rng.random() < 0.6 else (),
        )

    def _offers(self) -> tuple[Offer, ...]:
        """Return what an agent granted. At most one offer is over its limit, and some are exactly at it."""
        rng = self._rng
        policies = rng.sample(self.policies, rng.randint(2, 4))
        broken = rng.choice(policies) if rng.random() < 0.5 else None
        steps = [rng.randint(1, 4) if policy is broken else -rng.randint(0, 3) for policy in policies]
        return tuple(Offer(p, p.limit + step * p.kind.step) for p, step in zip(policies, steps, strict=True))
