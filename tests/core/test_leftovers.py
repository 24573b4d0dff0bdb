"""What a killed process was working on is removed by the next one, and a live one's is not."""

import subprocess
import sys
import tempfile

import pytest

from benchmax import utils

WRITER = """
import pathlib, sys, tempfile
from benchmax import utils

path = pathlib.Path(sys.argv[1])
tempfile.tempdir = str(path.parent)
folder = utils.make_temporary_folder(f"{path.name}-folder")
with utils.replacing(path) as draft:
    for file in (draft, folder / "file"):
        file.write_text("theirs")
    print(flush=True)
    sys.stdin.read()
"""


def write_a_file(folder):
    with utils.replacing(folder / "ours") as draft:
        draft.write_text("ours")


def make_a_folder(folder):
    assert utils.make_temporary_folder("ours").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("work", [write_a_file, make_a_folder])
def test_only_a_killed_process_loses_its_draft_and_its_folder(work, tmp_path, monkeypatch):
    def start(name):
        command = [sys.executable, "-c", WRITER, tmp_path / name]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def names():
        return sorted(path.name.lstrip(".").partition(".")[0] for path in tmp_path.iterdir())

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with start("killed") as killed, start("live") as live:
        assert killed.stdout.readline() and live.stdout.readline()
        killed.kill()
        killed.wait()
        assert names() == ["killed", "killed-folder", "live", "live-folder"]
        work(tmp_path)
    assert names() == ["live", "live-folder", "ours"] and (tmp_path / "live").read_text() == "theirs"
