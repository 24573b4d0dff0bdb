"""Generated tasks: small databases of three linked tables, and questions built from a form and a condition."""

import contextlib
import itertools
import random
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import benchmax
from benchmax.utils import replacing

EVAL_SIZE = 100
_DATABASES = 8  # For each theme. Raise _VERSION when their rows or tables change.
_VERSION = 1
# A group, its items, an item's two numbers and its kind, the kinds, and an item's events with their number.
_ROLES = ("group", "item", "size", "worth", "kind", "event", "amount")
_THEMES = {
    "shop": ("supplier product weight price colour sale quantity", "red green blue black white"),
    "library": ("publisher book length price genre loan duration", "crime poetry history travel science"),
    "league": ("club player age salary position appearance score", "keeper defender winger striker"),
    "harbour": ("owner ship length tonnage type voyage distance", "ferry tanker trawler tug yacht"),
    "clinic": ("doctor patient age weight condition visit fee", "asthma diabetes migraine fracture"),
    "farm": ("grower field area yield crop harvest tonnage", "wheat barley maize oats rye"),
}
_CITIES = ("Lima", "Oslo", "Cairo", "Osaka", "Perth", "Quito")
_TABLES = """
CREATE TABLE {group} (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, city TEXT NOT NULL);
CREATE TABLE {item} (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, {kind} TEXT NOT NULL,
  {size} INTEGER NOT NULL, {worth} REAL NOT NULL, {group}_id INTEGER NOT NULL REFERENCES {group}(id));
CREATE TABLE {event} (id INTEGER PRIMARY KEY, {item}_id INTEGER NOT NULL REFERENCES {item}(id),
  year INTEGER NOT NULL, {amount} INTEGER NOT NULL);
"""
_CONDITIONS = [
    ("whose {size} is above {low}", "{size} > {low}"),
    ("whose {size} is at most {high}", "{size} <= {high}"),
    ("whose {size} is from {low} to {high}", "{size} BETWEEN {low} AND {high}"),
    ("whose {kind} is {label} and whose {size} is below {high}", "{kind} = '{label}' AND {size} < {high}"),
    (
        "whose {kind} is not {label} and whose {size} is at least {low}",
        "{kind} != '{label}' AND {size} >= {low}",
    ),
    ("whose {kind} is {label} or whose {size} is above {high}", "({kind} = '{label}' OR {size} > {high})"),
]
_WITH_GROUP = "FROM {item} JOIN {group} ON {group}.id = {item}.{group}_id"
_WITH_EVENTS = "FROM {item} JOIN {event} ON {event}.{item}_id = {item}.id"
_FORMS = [
    ("How many {item}s are there {which}?", "SELECT COUNT(*) FROM {item} WHERE {test}"),
    ("List the names of the {item}s {which}.", "SELECT name FROM {item} WHERE {test}"),
    ("What is the average {worth} of the {item}s {which}?", "SELECT AVG({worth}) FROM {item} WHERE {test}"),
    (
        "Of the {item}s {which}, give the name and {worth} of the {count} with the highest {worth}, highest first.",
        "SELECT name, {worth} FROM {item} WHERE {test} ORDER BY {worth} DESC LIMIT {count}",
    ),
    (
        "Name the {item}s {which}, if their {group} is in {city}.",
        f"SELECT {{item}}.name {_WITH_GROUP} WHERE city = '{{city}}' AND {{test}}",
    ),
    (
        "For each {group} that has {item}s {which}, give its name and the lowest {worth} among them.",
        f"SELECT {{group}}.name, MIN({{worth}}) {_WITH_GROUP} WHERE {{test}} GROUP BY {{group}}.id",
    ),
    (
        "Name the {group}s that have at least {count} {item}s {which}.",
        f"SELECT {{group}}.name {_WITH_GROUP} WHERE {{test}} GROUP BY {{group}}.id HAVING COUNT(*) >= {{count}}",
    ),
    (
        "What is the total {amount} of the {event}s in {year} of {item}s {which}?",
        f"SELECT SUM({{amount}}) {_WITH_EVENTS} WHERE year = {{year}} AND {{test}}",
    ),
    (
        "Name the {item}s {which}, if they had no {event} in {year}.",
        "SELECT name FROM {item} WHERE {test} AND id NOT IN (SELECT {item}_id FROM {event} WHERE year = {year})",
    ),
]


def generate(split: str, *, size: int, seed: int) -> Iterator[dict[str, Any]]:
    """Rows as in Spider. A hash of its question puts each task in one split alone."""
    rng = random.Random("eval" if split == "eval" else f"train {seed}")
    drawn = (_draw(rng) for _ in itertools.count())
    own = (row for row in drawn if (zlib.crc32(row["question"].encode()) % 10 == 0) == (split == "eval"))
    for number, row in enumerate(itertools.islice(own, EVAL_SIZE if split == "eval" else size)):
        yield {"id": f"eval-{number}" if split == "eval" else f"train-{seed}-{number}", **row}


def _words(theme: str) -> tuple[dict[str, Any], list[str]]:
    names, labels = _THEMES[theme]
    return dict(zip(_ROLES, names.split(), strict=True)), labels.split()


def _draw(rng: random.Random) -> dict[str, Any]:
    words, labels = _words(theme := rng.choice(list(_THEMES)))
    words |= {"low": rng.randint(15, 45), "high": rng.randint(50, 85), "count": rng.randint(2, 4)}
    words |= {"label": rng.choice(labels), "city": rng.choice(_CITIES), "year": rng.randint(2018, 2023)}
    which, test = (text.format(**words) for text in rng.choice(_CONDITIONS))
    question, query = (text.format(which=which, test=test, **words) for text in rng.choice(_FORMS))
    return {"question": question, "sql": query, "db_id": f"{theme}-{rng.randrange(_DATABASES)}"}


def database(name: str) -> Path:
    """The file of a generated database, which is made on first use."""
    path = benchmax.cache_dir("sql") / f"generated-{_VERSION}" / f"{name}.sqlite"
    if not path.exists():
        with replacing(path) as draft, contextlib.closing(sqlite3.connect(draft)) as connection:
            _fill(connection, random.Random(name), *_words(name.partition("-")[0]))
    return path


def _fill(
    connection: sqlite3.Connection, rng: random.Random, words: dict[str, Any], labels: list[str]
) -> None:
    syllables = [first + second for first in "bdklmnrstv" for second in "aeiou"]
    names = ["".join(pair).title() for pair in rng.sample(list(itertools.product(syllables, repeat=2)), 132)]
    worths = rng.sample(range(100, 50_000), 120)
    tables: dict[str, list[Any]] = {
        "group": [(n, names.pop(), rng.choice(_CITIES)) for n in range(1, 13)],
        "item": [
            (n, names.pop(), rng.choice(labels), rng.randint(10, 90), worth / 100, rng.randint(1, 12))
            for n, worth in enumerate(worths, 1)
        ],
        "event": [
            (n, rng.randint(1, 120), rng.randint(2018, 2023), rng.randint(1, 60)) for n in range(1, 401)
        ],
    }
    connection.executescript("PRAGMA synchronous = OFF;" + _TABLES.format(**words))
    for role, rows in tables.items():
        connection.executemany(f"INSERT INTO {words[role]} VALUES ({', '.join('?' * len(rows[0]))})", rows)
    connection.commit()
