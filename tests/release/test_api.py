"""A program written against a release keeps working in every later one."""

import subprocess
import sys

from support import ROOT
from support.api import PINNED, surface
from support.envs import write


def test_every_promise_is_kept_and_every_new_one_is_recorded():
    pinned, current = set(PINNED.read_text().splitlines()), set(surface())
    relaxed = {f"{line} required" for line in current}
    assert sorted(pinned - current - relaxed) == [], "these were promised"
    assert sorted(current - pinned) == [], "record these with ./dev python tests/support/api.py"


def test_the_import_check_names_each_kind_of_fault(tmp_path):
    for folder, needs, source in [
        ("core/benchmax", [], "__all__ = ['Env']\nimport benchmax_tool"),
        ("plugins/tool/benchmax_tool", ["benchmax-core"], "import benchmax\nbenchmax.Env, benchmax.secret"),
        (
            "benchmax-game/benchmax_game",
            ["benchmax-core"],
            "import benchmax_tool\nfrom benchmax._env import Env",
        ),
    ]:
        write(tmp_path / folder / "__init__.py", source)
        write(tmp_path / folder / "py.typed", "")
        project = tmp_path if folder.startswith("core") else (tmp_path / folder).parent
        write(project / "pyproject.toml", f"[project]\ndependencies = {needs}")
    done = subprocess.run(
        [sys.executable, ROOT / ".ci/check_imports.py", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 1
    for fault in (
        "must not import",
        "benchmax.secret is not",
        "_env.Env is not",
        "not among the dependencies",
        "cycle",
    ):
        assert fault in done.stderr


def test_the_import_check_keeps_the_cores_layers_in_order_also_inside_functions(tmp_path):
    write(tmp_path / "pyproject.toml", "[project]\ndependencies = []")
    write(tmp_path / "core/benchmax/_kernel/_env.py", "def build():\n    from .._loading._make import make")
    write(tmp_path / "core/benchmax/_loading/_make.py", "from .._kernel import _env")
    write(tmp_path / "core/benchmax/_loose.py", "")
    done = subprocess.run(
        [sys.executable, ROOT / ".ci/check_imports.py", tmp_path], capture_output=True, text=True
    )
    for fault in ("_loading is not a layer beneath _kernel", "form a cycle", "_loose is in no layer"):
        assert fault in done.stderr
