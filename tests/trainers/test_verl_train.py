"""`benchmax train --trainer verl`, checked by verl's own loader."""

import json
import shlex
from pathlib import Path

import pytest

import benchmax.cli
from support.trainers import require

verl = require("verl", "verl")

import hydra  # noqa: E402
import pyarrow.parquet  # noqa: E402


def dry_run(out, *flags):
    with pytest.raises(SystemExit) as ended:
        arguments = ["qa", "--model", "org/model", "--trainer", "verl", "--dry-run", "--no-check", "--json"]
        benchmax.cli.main(["train", *arguments, "--out", str(out), *flags])
    return ended.value.code


def test_the_printed_command_is_a_configuration_that_verl_loads(tmp_path, capsys):
    out = tmp_path / "it's, [odd]"
    assert dry_run(out, "--steps", "3") == 0
    words = shlex.split(json.loads(capsys.readouterr().out)["command"])
    with hydra.initialize_config_dir(str(Path(verl.__file__).parent / "trainer/config"), version_base=None):
        config = hydra.compose("ppo_trainer", overrides=words[words.index("verl.trainer.main_ppo") + 1 :])
    assert (config.actor_rollout_ref.rollout.n, config.actor_rollout_ref.model.lora_rank) == (8, 16)
    assert [
        pyarrow.parquet.read_table(config.data[key]).num_rows for key in ("train_files", "val_files")
    ] == [12, 12]


def test_what_verl_refuses_is_reported_before_it_starts(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    assert dry_run(tmp_path / "out") == 2
    assert "verl refuses the configuration: real_train_batch_size (32)" in capsys.readouterr().err
