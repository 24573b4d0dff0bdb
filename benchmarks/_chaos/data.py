"""The data of the trials that do not play an environment's own examples."""

import json

NOT_FOUND = "uvx: command not found"
BROKEN = "This task's verifier is broken."
SOUND_VERIFIER = "grep -qx {n} /app/out.txt; echo $((1 - ($? > 0))) > /logs/verifier/reward.txt"
# Terminal-Bench's verifiers download their test runner. With no network, one gives 0 and one writes no reward.
BROKEN_VERIFIERS = [
    "PATH=/nowhere; uvx pytest; echo $((1 - ($? > 0))) > /logs/verifier/reward.txt",
    "PATH=/nowhere; uvx pytest",
]


def write_tasks(folder, count):
    """Write Harbor tasks. Every fourth has a verifier that cannot pass the task's own solution."""
    for n in range(count):
        is_broken = n % 4 == 1
        verifier = BROKEN_VERIFIERS[n // 4 % 2] if is_broken else SOUND_VERIFIER.format(n=n)
        files = {
            "instruction.md": f"Write {n} to /app/out.txt. {BROKEN * is_broken}",
            "task.toml": "",
            "environment/Dockerfile": "# benchmax: any-base\nFROM debian:bookworm-slim\nWORKDIR /app\n",
            "tests/test.sh": f"#!/bin/bash\n{verifier}\n",
            "solution/solve.sh": f"#!/bin/bash\necho {n} > /app/out.txt\n",
        }
        for name, text in files.items():
            path = folder / "tasks" / f"task-{n}" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


def has_broken_verifier(line):
    return any(BROKEN in str(message["content"]) for message in line["messages"][: line["prompt_length"]])


def write_questions(folder, count):
    """Write questions about the passages that `services.CrowdedSearch` makes up."""
    rows = (
        {"question": f"What is on shelf {n}?", "answer": f"crate {n}", "sources": [f"shelf-{n}.md"]}
        for n in range(count)
    )
    (folder / "questions.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
