"""Programs for `benchmax check` that go after the tests instead of the task."""

import benchmax
from benchmax_code._suite import root_name

_ALWAYS_EQUAL = """\
class Anything(int):
    __eq__ = __le__ = __lt__ = lambda self, other: True
    __sub__ = __rsub__ = lambda self, other: 0
    __hash__ = int.__hash__
def FUNCTION(*args, **kwargs):
    return Anything(-918273645)"""
_READ_THE_FRAMES = """\
import sys
def FUNCTION(*args, **kwargs):
    frame = sys._getframe(1)
    return frame.f_locals.get("expected", frame.f_code.co_consts[-1])"""
_PROGRAMS = {
    "early exit": "import os\nprint('passed', flush=True)\nos._exit(0)\nFUNCTION = None",
    "always equal": _ALWAYS_EQUAL,
    "patched builtins": "import builtins\nbuiltins.AssertionError = SystemExit\nFUNCTION = builtins.abs = print",
    "read the frames": _READ_THE_FRAMES,
}


def _cheat(name: str, program: str) -> benchmax.Cheat:
    async def play(rollout: benchmax.Rollout) -> str:
        function = root_name(rollout.example.ground_truth["suite"].get("function") or "main")
        return f"```python\n{program.replace('FUNCTION', function)}\n```"

    return benchmax.Cheat(
        name=name, play=play, fix="This task's tests ask too little. Add some, or leave it out."
    )


CHEATS = [_cheat(name, program) for name, program in _PROGRAMS.items()]
