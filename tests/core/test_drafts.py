"""What `replacing` does about the drafts of other processes."""

import subprocess
import sys

from benchmax import utils

WRITER = """
import pathlib, sys
from benchmax.utils import replacing

with replacing(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("theirs")
    print(flush=True)
    sys.stdin.read()
"""


def test_a_killed_writers_draft_is_removed_and_a_live_ones_is_not(tmp_path):
    def start(name):
        command = [sys.executable, "-c", WRITER, tmp_path / name]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    with start("killed") as killed, start("live") as live:
        assert killed.stdout.readline() and live.stdout.readline()
        killed.kill()
        killed.wait()
        assert len(list(tmp_path.iterdir())) == 2
        with utils.replacing(tmp_path / "ours") as draft:
            draft.write_text("ours")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"live": "theirs", "ours": "ours"}
