"""The three commands of docs/questions.md, from a folder of PDFs to real training steps."""

import re
import shlex

import pytest

import benchmax
import benchmax.cli
from support import ROOT
from support.trainers import require

require("trl", "trl")

import transformers  # noqa: E402

from support.documents import write_pdf  # noqa: E402
from support.judge import serving  # noqa: E402
from support.questions import model, pages  # noqa: E402
from support.trainers_trl import save_byte_model  # noqa: E402

# The page's commands, made small. A later flag overrides an earlier one.
SMALLER = {
    "questions": "-n 10",
    "check": "-n 2",
    "train": "--steps 2 --groups 1 -g 2 --max-tokens 4 --warm-start-steps 1 --eval-examples 1 -o max_results=2",
}


def test_a_folder_of_pdfs_is_trained_on_in_three_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for stem, lines in pages(10):
        write_pdf(tmp_path / "handbook" / f"{stem}.pdf", lines)
    save_byte_model(tmp_path / "STUDENT")
    [script] = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/questions.md").read_text(), re.M | re.S)
    with serving(model()) as server:
        commands = [shlex.split(line)[1:] for line in re.sub(r"http://\S+", server.url, script).splitlines()]
        assert [command[0] for command in commands] == list(SMALLER)
        for command in commands:
            with pytest.raises(SystemExit) as ended:
                benchmax.cli.main([*command, *SMALLER[command[0]].split()])
            assert ended.value.code == 0, command

    asked = {row["question"] for row in benchmax.read_rows("questions", "train")}
    groups = list(benchmax.Run("runs/search/rollouts").groups())
    assert [group[0].step for group in groups] == [1, 2]
    assert all(o.scored and o.messages[1]["content"] in asked for group in groups for o in group)
    before, after = map(transformers.AutoModelForCausalLM.from_pretrained, ("STUDENT", "runs/search/model"))
    assert any(not old.equal(new) for old, new in zip(before.parameters(), after.parameters(), strict=True))
