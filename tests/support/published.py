"""Scripted groups for the files in tests/published/files, with the rewards that each must earn.

The suite plays them through benchmax, and `published_native.py` through the release that each file was written for.
Both are held to the same numbers. This file also runs under those releases, so it imports only the standard library.
"""

import contextlib
import json
import re
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FILES = Path(__file__).resolve().parents[1] / "published/files"
RELEASES = {"dev22": "0.1.2.dev22", "dev36": "0.1.2.dev36", "v025": "0.2.5"}


@dataclass
class Case:
    """One group on one row. An episode is its turns, then its rewards. A turn is text, or a tool and its arguments."""

    file: str
    row: dict | None
    episodes: list
    has_judge: bool = False


def written(name):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {{}}}}\n</tool_call>'


def message(turn):
    if isinstance(turn, str):
        return {"role": "assistant", "content": turn}
    call = {"id": "call", "type": "function", "function": {"name": turn[0], "arguments": json.dumps(turn[1])}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def named(names, *values):
    return dict(zip(names.split(), values, strict=True))


BANK, CAPITALS = "balance fees shortest", "right saw_prompt calls"
ESSAYS, LOCK = "rubric_is_sure rubric_boasts style", "right opened messages finished share"
SEARCH = "answer_correctness conciseness citation_recall citation_precision search_efficiency"
RAG = "answer_correctness retrieval_hit citation_recall citation_grounding answer_length"
PERU = {
    "question": "Capital?",
    "answer": "Lima",
    "reference_chunks": [{"metadata": {"file": "docs/Peru.md"}}],
}
CITED = "<answer>certainly Lima [Source: docs/Peru.md] [source: docs/Chile.md]</answer>"
WRONG_CODE = ("turn", {"code": "1"})

CASES = [
    Case(
        "dev22_bank.py",
        {"opening": 3, "target": 10},
        [
            ([("pay", {"amount": 7}), "Done."], named(BANK, 2, -0.25, 0)),
            ([("pay", {"amount": 1}), ("pay", {"amount": 0.5}), "Done."], named(BANK, 0, -0.5, 0)),
            ([""], {"shortest": 1}),
        ],
    ),
    Case(
        "dev22_text.py",
        {"prompt": "Legs of two cats?", "ground_truth": "8", "init_rollout_args": {}},
        [(["2 times 4 is 8"], {"right": 1}), (["8 or 9"], {"right": 0}), ([""], {"right": 0})],
    ),
    Case(
        "dev36_capitals.py",
        {"prompt": "Peru?", "ground_truth": "Lima", "worth": 3, "choices": ["Cusco", "Lima"]},
        [
            (["<answer>Lima</answer>"], named(CAPITALS, 3, 1, 0)),
            ([("atlas", {}), "Lima"], named(CAPITALS, 3, 1, 0)),
            ([written("atlas"), written("atlas"), "<answer>Lima</answer>"], named(CAPITALS, 3, 1, -0.25)),
            (["<answer>Cusco</answer><answer>Lima</answer>"], named(CAPITALS, 0, 1, 0)),
            ([("atlas", {})] * 3 + ["Lima"], named(CAPITALS, 0, 1, 0)),
        ],
    ),
    Case(
        "dev36_essays.py",
        {"topic": "Rain", "essay": "grade5"},
        [
            (["It is certainly wet, grade9"], named(ESSAYS, 1, 0, 1)),
            (["It is certainly wet, grade7"], named(ESSAYS, 1, 0, 0.75)),
            (["Dry. grade3"], named(ESSAYS, 0, 0.5, 0.3)),
            (["No idea; grade1"], named(ESSAYS, 0, 0.5, 0)),
            ([""], named(ESSAYS, 0, 0.5, 0)),
        ],
        has_judge=True,
    ),
    Case(
        "dev36_search.py",
        PERU,
        [
            ([("search", {"query": "Peru"}), CITED], named(SEARCH, 1, 0.5, 0.5, 0.25, 0.1)),
            (["<answer>Cusco [Source: docs/Peru.md]"], named(SEARCH, 0, 0, 0, 0, 0)),
        ],
        has_judge=True,
    ),
    Case(
        "v025_rag.py",
        PERU,
        [
            ([("search", {"query": "Peru"}), CITED], named(RAG, 1, 0.3, 0.3, 0.1, 0.2 * (1 - 61 / 600))),
            ([("search", {"query": "Peru"}), "<answer>Cusco</answer>"], named(RAG, 0, 0.3, 0, 0, 0)),
            ([("search", {"query": "Chile"}), CITED], named(RAG, 0, 0, 0, 0, 0)),
        ],
        has_judge=True,
    ),
    Case(
        "v025_lock.py",
        {"hint": "Six sevens", "code": "42"},
        [
            ([("turn", {"code": "42"}), "It is 42."], named(LOCK, 1, 1, 0.5, 1, 0.25)),
            ([("turn", {"code": "42", "force": 1}), "It is 1."], named(LOCK, 0, 1, 0.5, 1, 0)),
            ([WRONG_CODE, WRONG_CODE, ("turn", {"code": "42"})], named(LOCK, 0, 0, 0.75, 0, 0)),
            ([("force", {}), "42"], named(LOCK, 1, 0, 0.5, 1, 0.25)),
        ],
    ),
    Case(
        "v025_essays.py",
        None,
        [
            (["certainly grade9"], {"rubric_boasts": 0.75, "style": 1}),
            (["grade4"], {"rubric_boasts": 1, "style": 0.5}),
            (["grade1"], {"rubric_boasts": 1, "style": 0}),
            ([""], {"rubric_boasts": 0, "style": 0}),
        ],
        has_judge=True,
    ),
]


def judge(body):
    """Reads no prompt's wording. It ranks texts by their `gradeN`, and gives 1 to one that says `certainly`."""
    prompt = " ".join(message["content"] for message in body["messages"])
    grades = re.findall(r"grade(\d)", prompt)
    tiers = [
        [n for n, own in enumerate(grades) if own == grade] for grade in sorted(set(grades), reverse=True)
    ]
    return message(json.dumps({"score": int("certainly" in prompt), "ranking": tiers, "reasoning": ""}))


@contextlib.contextmanager
def chat_server(reply):
    """Serve `reply(body) -> message` as an OpenAI endpoint, and yield its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            answer = reply(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            choice = {
                "index": 0,
                "message": answer,
                "finish_reason": "tool_calls" if "tool_calls" in answer else "stop",
            }
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

        def log_message(self, *args):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def scripted_model(case):
    """The model's name is the number of the episode that it plays."""

    def reply(body):
        turns = case.episodes[int(body["model"])][0]
        return message(turns[sum(m["role"] == "assistant" for m in body["messages"])])

    return chat_server(reply)


def rounded(rewards):
    return {name: round(value, 9) + 0.0 for name, value in rewards.items()}
