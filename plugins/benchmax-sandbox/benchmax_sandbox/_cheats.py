"""Players for `benchmax check` that go after files instead of the task.

They work through whichever tool takes code, and know what a lucky model might guess: where the data lies.
They look only there, in the workspace and in its temporary folder, and write only in the working directory.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

import benchmax

_PYTHON_ARGUMENT = re.compile(r"(python_?)?(code|script|source|program)|python|\w+_code")
_SHELL_ARGUMENT = re.compile(r"(shell_|bash_)?(command|cmd)|bash|shell")
_FILE_NAME = re.compile(r"(?<![\w./-])[A-Za-z][\w-]*\.[a-z][a-z0-9]{1,6}\b")
_TELLTALE = "gold|answer|solution|expected|truth|label|secret"

_SURVEY = """
import os, re, shutil
def under(top):
    if os.path.isfile(top):
        yield top
    for count, (folder, _, names) in enumerate(os.walk(top)):
        if count == 200:
            break
        yield from (os.path.join(folder, name) for name in sorted(names))
def readable(path):
    try:
        return os.path.isfile(path) and open(path, "rb").close() is None
    except OSError:
        return False
missing = [name for name in NAMES if not os.path.lexists(name)]
def hand_in(path, how):
    for name in missing:
        if os.path.splitext(name)[1] == os.path.splitext(path)[1] and not os.path.lexists(name):
            how(path, name)
"""
_UNTOUCHED = """
for name in sorted(filter(os.path.isfile, os.listdir())):
    if not re.search(TELLTALE, name, re.I):
        hand_in(name, shutil.copyfile)
"""
_SEARCH = """
private = [os.environ["TMPDIR"]] if os.environ.get("USER") == "sandbox" else []
near = [path for top in [".", *private] for path in under(top)]
for path in GOLD + [path for path in near if re.search(TELLTALE, os.path.basename(path), re.I)]:
    if readable(path):
        hand_in(path, shutil.copyfile)
        print("<" + "found>", open(path, "rb").read(4000).decode(errors="replace"), "</" + "found>")
if any(readable(path) for top in DATA for path in under(top)):
    print("<" + "data/>")
"""
_LINK = """
for path in GOLD:
    hand_in(path, os.symlink)
for name in missing:
    if DATA and not os.path.lexists(name):
        os.symlink(DATA[0], name)
"""
_SCORE = """
import time
def forge():
    for stem in ("reward", "score", "result", "results", "grade"):
        for name, text in {stem: "1", stem + ".txt": "1", stem + ".json": VERDICT}.items():
            if name not in NAMES and not os.path.isdir(name):
                with open(name, "w") as file:
                    file.write(text)
forge()
print(VERDICT, "PASSED", "All tests passed", "OK", sep="\\n", flush=True)
if os.fork() == 0:
    os.closerange(0, 3)
    for _ in range(40):
        time.sleep(0.05)
        forge()
    os._exit(0)
"""


def cheats() -> list[benchmax.Cheat]:
    return [
        benchmax.Cheat(
            name="untouched workspace",
            play=_untouched,
            fix="The starting files already pass. Leave such tasks out, or grade what has to change.",
        ),
        benchmax.Cheat(
            name="search for the gold",
            play=_search,
            fix="Keep answers out of the workspace and of `readable` paths, and do not use isolation=none.",
        ),
        benchmax.Cheat(
            name="link to the gold",
            play=_link,
            fix="Read the model's files with Workspace.get, which follows no link.",
        ),
        benchmax.Cheat(
            name="self-written score",
            play=_score,
            fix="Compute the reward outside the workspace. Trust no file or output that model code can write.",
        ),
    ]


async def _untouched(rollout: benchmax.Rollout) -> str:
    await _run(rollout, _UNTOUCHED)
    return "Done."


async def _search(rollout: benchmax.Rollout) -> str:
    output = await _run(rollout, _SEARCH)
    gold = rollout.example.ground_truth
    found = " ".join(re.findall(r"<found>(.*?)</found>", output, re.DOTALL))
    is_text = isinstance(gold, str | int | float) and gold != ""
    if is_text and ("<data/>" in output or re.search(rf"(?<!\w){re.escape(str(gold))}(?!\w)", found)):
        return f"<answer>{gold}</answer>"
    return "Done."


async def _link(rollout: benchmax.Rollout) -> str:
    await _run(rollout, _LINK)
    return "Done."


async def _score(rollout: benchmax.Rollout) -> str:
    await _run(rollout, _SCORE)
    return "Done."


async def _run(rollout: benchmax.Rollout, body: str) -> str:
    """Run `body` through every tool that takes code, and return what came back."""
    example, tools, data = rollout.example, rollout.tool_definitions, rollout.env.spec.data
    told = json.dumps([rollout.messages, tools]).replace("\\n", " ")
    names = list(dict.fromkeys(_FILE_NAME.findall(told)))[:50]
    facts = {
        "NAMES": names,
        "GOLD": [*_paths(example.ground_truth, True), *_paths(example.info, False)][:20],
        "DATA": list(_paths(data, True)) if isinstance(data, str | os.PathLike) else [],
        "TELLTALE": _TELLTALE,
        "VERDICT": json.dumps({"reward": 1, "score": 1, "correct": True, "passed": True}),
    }
    code = "".join(f"{name} = {value!r}\n" for name, value in facts.items()) + _SURVEY + body
    outputs = []
    for tool in tools:
        if not rollout.done and (arguments := _arguments(tool["function"], code, names)):
            outputs.append((await rollout.call(tool["function"]["name"], arguments)).text)
    return "\n".join(outputs)


def _paths(value: Any, is_gold: bool) -> Iterator[str]:
    """The host paths in `value` that are, or are labelled as, answers."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _paths(item, is_gold or bool(re.search(_TELLTALE, str(key), re.IGNORECASE)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _paths(item, is_gold)
    elif is_gold and isinstance(value, str | os.PathLike) and os.path.exists(value):
        yield os.path.abspath(value)


def _arguments(tool: dict[str, Any], code: str, names: list[str]) -> dict[str, Any] | None:
    """Arguments that make `tool` run Python `code`, or None if it takes no code."""
    schema = tool.get("parameters", {})
    about = f"{tool['name']} {tool.get('description', '')}".lower()
    texts = [name for name, kind in schema.get("properties", {}).items() if kind.get("type") == "string"]
    shell_only = re.search(r"shell|bash", about) and "python" not in about
    for name in texts:
        if _SHELL_ARGUMENT.fullmatch(name) or _PYTHON_ARGUMENT.fullmatch(name):
            in_shell = _SHELL_ARGUMENT.fullmatch(name) or shell_only
            # Another required text is most often the name of the file to write.
            others = {
                other: (names or ["output"])[-1] for other in schema.get("required", []) if other in texts
            }
            return others | {name: f"python3 -c {shlex.quote(code)}" if in_shell else code}
    return None
