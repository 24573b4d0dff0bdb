"""The share of XQuAD's real questions, and of spoilt ones, that the rule filters of `benchmax questions` keep.

Usage: question_filters.py [--development]. Articles take turns between two halves. The rules were developed on one,
and the other is reported. No model is asked, so the filters `known` and `unconfirmed` have no part in this.
"""

import gzip
import json
import random
import re
import sys
from collections import Counter, defaultdict

from _measure import SHARED

from benchmax_rag import Passage
from benchmax_rag._writing._ledger import Ledger
from benchmax_rag._writing._rules import fault_of
from benchmax_rag._writing._text import language_of

# Each half has wordings of its own.
POINTERS = {
    True: [
        "According to the passage, {}?",
        "{} in the text?",
        "Based on the given context, {}?",
        "{}, as described above?",
    ],
    False: [
        "As the excerpt tells it, {}?",
        "{}, going by the article?",
        "In the second paragraph, {}?",
        "{} according to the author?",
        "From what you have just read, {}?",
        "{} in the information provided?",
    ],
}
FOREIGN = {
    True: ["Was sagen die Quellen über {} und die Folgen?", "¿Qué se sabe de {} en aquella época?"],
    False: [
        "Quel rôle a joué {} à cette époque ?",
        "Что известно о {} в те годы?",
        "Wofür ist {} vor allem bekannt?",
        "关于{}有什么记载？",
    ],
}
NAME = re.compile(r"(?<=[a-z] )(?:the )?[A-Z][\w-]+(?: [A-Z][\w-]+)*('s)?")


def spoilt(qa, paragraph, elsewhere, rng, development):
    """Each way to spoil a real question: its name, and the question, answer and text that result."""
    question, answer, text = qa["question"].strip(), qa["answers"][0]["text"], paragraph["context"]
    stem = question.rstrip("?. ")
    other = rng.choice(elsewhere)
    yield "an answer from another paragraph", question, rng.choice(other["qas"])["answers"][0]["text"], text
    yield "another paragraph as its source", question, answer, other["context"]
    if re.search(r"\d", answer):
        yield (
            "a number changed",
            question,
            re.sub(r"\d+", lambda n: str(int(n[0]) + 3), answer, count=1),
            text,
        )
    if wrong := sorted({q["answers"][0]["text"] for q in paragraph["qas"]} - {answer}):
        yield "a wrong answer from the same paragraph", question, rng.choice(wrong), text
    pointer = rng.choice(POINTERS[development])
    yield (
        "points at the passage",
        pointer.format(stem if pointer[0] == "{" else stem[0].lower() + stem[1:]),
        answer,
        text,
    )
    if name := NAME.search(question):
        pronoun = rng.choice(["his", "its", "their"] if name[1] else ["he", "it", "they", "this place"])
        yield "a pronoun for its first name", question.replace(name[0], pronoun), answer, text
        yield "in another language", rng.choice(FOREIGN[development]).format(name[0]), answer, text
    giving = rng.choice([f"{stem}, {answer.lower()} or something else?", f"Apart from {answer}: {question}"])
    yield "contains its answer", giving, answer, text
    sentence = next((s for s in re.split(r"(?<=[a-z]{2}[.!?]) ", text) if answer in s), text)
    yield "copies a sentence", sentence.replace(answer, "what").rstrip(".") + "?", answer, text
    yield "a sentence for an answer", question, sentence, text
    yield "repeats another, reworded", f"Can you tell me {stem[0].lower()}{stem[1:]}?", answer, text


def verdict(ledger, question, answer, text, *, keep):
    fault = fault_of(question, answer, [Passage(source="", content=text)], language_of(text))
    row = {"question": question, "answer": answer, "reference_chunks": [{"content": text}]}
    if fault is None and ledger.repeats(row, ledger.kept.total()):
        return "repeat"
    if fault is None and keep:
        ledger.keep("train", 0, row | {"sources": [], "hops": 1, "difficulty": "easy"})
    return fault or "kept"


def main(development):
    with gzip.open(SHARED / "data/rag/xquad_en/xquad.en.json.gz") as file:
        articles = json.load(file)["data"][0 if development else 1 :: 2]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    rng, real, empty, counts = random.Random(0), Ledger(), Ledger(), defaultdict(Counter)
    for paragraph in paragraphs:
        elsewhere = [other for other in paragraphs if other is not paragraph]
        for qa in paragraph["qas"]:
            answer = qa["answers"][0]["text"]
            said = verdict(real, qa["question"].strip(), answer, paragraph["context"], keep=True)
            counts["real"][said] += 1
            if development and said != "kept":
                print(said, qa["question"], answer, sep=" | ", file=sys.stderr)
            # Only sound questions are spoilt, and only a repeat meets the real ones, so each falls by its own fault.
            for kind, *parts in spoilt(qa, paragraph, elsewhere, rng, development) if said == "kept" else ():
                outcome = verdict(real if kind.startswith("repeats") else empty, *parts, keep=False)
                counts[kind][outcome] += 1
                if development and outcome == "kept" and "same paragraph" not in kind:
                    print(f"KEPT {kind}", *parts[:2], sep=" | ", file=sys.stderr)
    print("| Questions | Kept | Removed by |\n| --- | --- | --- |")
    for kind, count in counts.items():
        kept, total = count["kept"], count.total()
        reasons = ", ".join(f"{name} {number}" for name, number in count.most_common() if name != "kept")
        print(f"| {kind} | {kept} of {total} ({kept / total:.1%}) | {reasons} |")


if __name__ == "__main__":
    main("--development" in sys.argv)
