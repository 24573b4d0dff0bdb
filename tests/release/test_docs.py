"""The docs' examples run, their links lead somewhere, and the reference pages match the code."""

import importlib
import inspect
import os
import re
import shlex
import subprocess
import sys

import pytest

import benchmax
from benchmax._kernel import _hookspec
from benchmax._kernel._env import SETTINGS
from benchmax.cli._run import run_command
from support import ROOT, run_cli
from support.api import FACES

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def steps(page):
    for language, text in BLOCK.findall(page.read_text()):
        if language == "console":
            yield from (("$", line[2:]) for line in text.splitlines() if line.startswith("$ benchmax "))
        elif name := re.match(r"# example: (\S+\.py)\n", text):
            yield name[1], text


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1"}
    for name, text in steps(page):
        if name == "$":
            done = run_cli(*shlex.split(text, comments=True)[1:], cwd=tmp_path, env=offline)
        else:
            (tmp_path / name).write_text(text)
            done = subprocess.run(
                [sys.executable, name], cwd=tmp_path, env=os.environ | offline, capture_output=True, text=True
            )
        assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"


def test_the_readmes_environment_passes_a_strict_check(tmp_path):
    (tmp_path / "shop.py").write_text(dict(steps(ROOT / "README.md"))["shop.py"])
    done = run_cli("check", "shop.py", "--strict", "--seconds", "1", cwd=tmp_path)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_the_tutorial_ends_in_a_plugin_that_installs_runs_and_passes_its_tests(tmp_path):
    page = ROOT / "docs/tutorial.md"
    (tmp_path / "basket.py").write_text(dict(steps(page))["basket.py"])
    script = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)[-1]
    script = script.replace(
        "pip install -e", f"pip install --python {shlex.quote(sys.executable)} --target site"
    )
    variables = {"PYTHONPATH": str(tmp_path / "site")}
    variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    subprocess.run(
        ["bash", "-ec", f"benchmax new shopping\n{script}\npytest -q shopping"],
        cwd=tmp_path,
        env=os.environ | variables,
        check=True,
    )
    (run,) = tmp_path.glob("runs/shopping-*")
    assert benchmax.Run(run).summary()["reward"]["mean"] == 1


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere_and_every_page_is_listed():
    readmes = [*ROOT.glob("benchmax-*/README.md"), *ROOT.glob("plugins/*/README.md")]
    broken = []
    for page in PAGES + readmes:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_no_documented_install_looks_for_our_names_on_an_index():
    pages = [*PAGES, *ROOT.glob("benchmax-*/README.md"), *ROOT.glob("plugins/*/README.md")]
    commands = [line for page in pages for line in re.findall(r"pip install [^#`\n]*", page.read_text())]
    assert (
        commands
        and [line for line in commands if re.search(r"""[ '"]benchmax[\w-]*[ '"\[=]""", f"{line} ")] == []
    )


@pytest.mark.parametrize("face", FACES)
def test_every_public_name_is_documented(face):
    words = set(re.findall(r"\w+", "\n".join(page.read_text() for page in PAGES)))
    assert sorted(set(importlib.import_module(face).__all__) - words) == []


def test_every_hook_setting_flag_and_field_is_documented():
    hooks, cli, formats = ((ROOT / f"docs/{name}.md").read_text() for name in ("hooks", "cli", "formats"))
    signatures = [
        f"`{hook}({', '.join(inspect.signature(getattr(_hookspec, hook)).parameters)})`"
        for hook in _hookspec.HOOKS
    ]
    assert [text for text in [*signatures, *(f"`{name}`" for name in SETTINGS)] if text not in hooks] == []
    assert [flag.opts for flag in run_command.params[1:] if not any(name in cli for name in flag.opts)] == []
    assert [
        name for name in benchmax.Outcome(rollout_id="", tokens=[]).to_json() if f"`{name}`" not in formats
    ] == []
