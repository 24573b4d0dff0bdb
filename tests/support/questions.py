"""A corpus of made-up firms and their cities, and a model server that can write and answer questions about it."""

import json
import re

from support.servers import completion

SYLLABLES = ["ba", "do", "fi", "gu", "ke", "lo", "mi", "nu", "po", "ru"]
FIRM = re.compile(
    r"(\w+) Works makes (\w+) pumps.*?founded by (\w+ \w+)\. It has its plant in (\w+)", re.DOTALL
)
CITY = re.compile(r"(\w+) is a river town with (\d+) inhabitants")


def name(initial, number):
    return initial + "".join(SYLLABLES[int(digit)] for digit in f"{number:03}") + "x"


def pages(count):
    """The lines of `count` documents, by name. Each firm's shares a city's name with the next."""
    for n in range(count // 2):
        firm, city = name("F", n), name("C", n)
        yield (
            f"firm-{n}",
            [
                f"# {firm} Works",
                f"{firm} Works makes {name('K', n)} pumps for farms and for mines. "
                f"The firm was founded by Ada {name('P', n)}. It has its plant in {city}.",
            ],
        )
        yield (
            f"town-{n}",
            [
                f"# {city}",
                f"{city} is a river town with {5000 + 7 * n} inhabitants, who hold a fair each spring.",
            ],
        )


def write_markdown(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for stem, lines in pages(count):
        (folder / f"{stem}.md").write_text("\n\n".join(lines))
    return folder


def facts(text):
    """Each question that `text` answers, the one that takes two passages first."""
    firm, city = FIRM.search(text), CITY.search(text)
    if firm and city and firm[4] == city[1]:
        question = f"How many people live where {firm[1]} Works does its manufacturing?"
        yield {"link": city[1], "question": question, "answer": city[2]}
    if firm:
        yield {"question": f"Who started {firm[1]} Works?", "answer": firm[3]}
        yield {"question": f"What kind of pump can I buy from {firm[1]} Works?", "answer": firm[2]}
    if city:
        yield {"question": f"How many people live in {city[1]}?", "answer": city[2]}


def honest_reply(data):
    """What a good model that has never seen the corpus says to one of the three kinds of request."""
    known = list(facts(" ".join(passage["text"] for passage in data.get("passages", ()))))
    if "already_asked" in data:
        return next((f for f in known if f["question"] not in data["already_asked"]), {"question": None})
    answer = next((fact["answer"] for fact in known if fact["question"] == data["question"]), None)
    return {"answer": answer, "clear": True}


def model(reply=honest_reply):
    """An `answer` for `support.judge.serving`. `reply(data)` returns text or what to send as JSON."""

    def answer(seen):
        said = reply(json.loads(seen.body["messages"][1]["content"].partition("\n")[0]))
        if isinstance(said, tuple):
            return said
        text = said if isinstance(said, str) else json.dumps(said)
        return completion({"content": text}, {"prompt_tokens": 100, "completion_tokens": 10})

    return answer
