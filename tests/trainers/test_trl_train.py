"""`benchmax train` with real TRL and PEFT, on a tiny model."""

import json
import os
import signal
import socket
import subprocess
import sys
import tomllib

import pytest

import benchmax
import benchmax.cli
from benchmax_trainers._segments import SegmentPacker
from support import run_cli
from support.envs import write
from support.trainers import PLAIN_TEMPLATE, require

trl = require("trl", "trl")

import torch  # noqa: E402
import transformers  # noqa: E402

from benchmax_trainers._train import _model  # noqa: E402
from support.trainers_trl import config, save_byte_model  # noqa: E402

ENV = """
    import os, signal
    import benchmax

    class Vowels(benchmax.Env):
        scored = 0
        def rows(self, split):
            return [{"prompt": f"Say {n}", "answer": "aaa"} for n in range(30)]
        def tools(self):
            def hint() -> str:
                "Give a hint."
                return "a"
            return [hint]
        def reward(self, rollout):
            return sum(map(rollout.reply.count, "aeiou")) / 8
        async def reference(self, rollout):
            await rollout.call("hint")
            return "aaa"

    class Killer:
        @benchmax.hookimpl
        def track(self, event):
            if event.kind == "step":
                with open("steps.jsonl", "a") as curves:
                    print(event.data["step"], *event.data["metrics"], file=curves)

        @benchmax.hookimpl
        def group_reward(self, outcomes):
            if os.environ.get("KILL") and os.path.exists("out/rollouts/rollouts.jsonl"):
                if b'"step":3' in open("out/rollouts/rollouts.jsonl", "rb").read():
                    os.kill(os.getpid(), signal.SIGKILL)
"""
SMALL = ["-g", "4", "--groups", "2", "--max-tokens", "8", "--no-check"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_byte_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def here(tmp_path, monkeypatch):
    write(tmp_path / "vowels.py", ENV)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def train(*arguments, status=0):
    with pytest.raises(SystemExit) as ended:
        benchmax.cli.main(["train", *map(str, arguments)])
    assert ended.value.code == status


def steps(folder):
    return [(group[0].step, group[0].example_id) for group in benchmax.Run(folder / "rollouts").groups()]


def test_a_killed_training_resumes_and_ends_as_one_that_was_not_killed(model, here, capsys):
    flags = [
        "vowels.py",
        "--model",
        str(model),
        *SMALL,
        "--plugin",
        "vowels.py:Killer",
        "--sampler",
        "uniform",
    ]
    flags += ["--steps", "5", "--save-every", "2", "--eval-every", "4", "--learning-rate", "0.01"]
    flags += ["--warm-start", "--warm-start-steps", "2", "--out", "out"]
    killed = subprocess.run(
        [sys.executable, "-m", "benchmax", "train", *flags], env=os.environ | {"KILL": "1"}
    )
    assert killed.returncode == -signal.SIGKILL and max(steps(here / "out"))[0] == 3
    train(*flags, "--json")
    printed = capsys.readouterr()
    assert "Resuming after step 2" in printed.err and "has no splits" in printed.err
    assert list(json.loads(printed.out)["scores"]) == ["before", "warm start", "step 4", "after"]
    assert (
        "5 eval/reward" in (here / "steps.jsonl").read_text()
        and "train/reward" in (here / "steps.jsonl").read_text()
    )

    before, middle, after = (
        benchmax.Run(here / "out" / name) for name in ("before", "evals/step-4", "after")
    )
    held_out = {example.id for example in before.examples()}
    assert held_out == {e.id for e in middle.examples()} == {e.id for e in after.examples()}
    assert before.meta["sampling"] == after.meta["sampling"]
    assert [step for step, _ in steps(here / "out")] == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert not held_out & {name for _, name in steps(here / "out")}
    old, new = (
        transformers.AutoModelForCausalLM.from_pretrained(path) for path in (model, here / "out/model")
    )
    assert not torch.equal(old.model.layers[0].mlp.up_proj.weight, new.model.layers[0].mlp.up_proj.weight)

    assert tomllib.loads((here / "out/config.toml").read_text())["group-size"] == 4
    train("--config", "out/config.toml", "--out", "again")
    assert steps(here / "again") == steps(here / "out")
    train(*flags, "--seed", 1, status=2)
    assert "it has seed = 0, not 1" in capsys.readouterr().err

    write(here / "vowels.py", ENV.replace("/ 8", "/ 16"))
    edited = run_cli("train", *flags)
    assert "code has changed" in edited.stderr and "To resume" not in edited.stderr


def test_training_all_weights_raises_the_reward(model, here, capsys):
    flags = ["--full", "--steps", 25, "--learning-rate", 0.1, "--eval-every", 0, "--save-every", 99, "-g", 16]
    train("vowels.py", "--model", model, *SMALL, *flags, "--micro-batch", 32, "--json")
    scores = json.loads(capsys.readouterr().out)["scores"]
    assert scores["after"]["mean"] > scores["before"]["mean"] + 0.3


@pytest.mark.parametrize("start", [[], ["--warm-start", "--warm-start-steps", 1]])
def test_large_batches_recompute_activations_and_still_learn(model, here, monkeypatch, start):
    flags = ["vowels.py", "--model", model, *SMALL, "--steps", 2, "--eval-examples", 1, "-g", 16, *start]
    saved = []
    monkeypatch.setattr(_model, "save_result", lambda trained, *_: saved.append(trained))
    monkeypatch.setattr(_model, "_MOST_ACTIVATION_BYTES", 0)
    train(*flags)
    assert saved[0].is_activation_checkpointing
    assert any(weight.any() for name, weight in saved[0].named_parameters() if "lora_B" in name)


def test_groups_with_no_signal_are_reported(model, here, capsys):
    train("qa", "--model", model, *SMALL, "--steps", 1, "--eval-examples", 2)
    assert "carry no signal" in capsys.readouterr().err


def test_bad_input_is_refused_before_anything_is_written(model, here, capsys):
    def refusal(name, *flags):
        train("vowels.py", "--model", name, "--out", "out", *flags, status=2)
        assert not (here / "out").exists()
        return capsys.readouterr().err

    assert "--no-check" in refusal(model)  # Any reply with vowels is paid.
    assert "--max-tokens" in refusal(model, "--no-check", "--max-tokens", 16384)
    assert "Did you mean 'uniform'" in refusal(model, "--sampler", "unifrom")
    (here / "unfinished/checkpoints").mkdir(parents=True)
    assert "checkpoints but no model" in refusal("unfinished")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    tokenizer.chat_template = None
    tokenizer.save_pretrained("huge")
    transformers.LlamaConfig(hidden_size=2**16, intermediate_size=2**20, num_hidden_layers=8).save_pretrained(
        "huge"
    )
    assert "--chat-template" in refusal("huge")
    assert "Drop --full" in refusal(
        "huge", "--full", "--chat-template", write(here / "chat.jinja", PLAIN_TEMPLATE)
    )


def test_a_reward_that_ends_its_process_is_a_fault_before_training(model, here, capsys):
    paid = 'return sum(map(rollout.reply.count, "aeiou")) / 8'
    fragile = 'print("scoring"); return float(rollout.reply == "aaa") if rollout.reply else os._exit(0)'
    write(here / "vowels.py", ENV.replace(paid, fragile))
    train("vowels.py", "--model", model, status=2)
    assert "FAULT crash" in capsys.readouterr().err


def test_two_processes_under_accelerate_launch_train_one_model(model, here):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port), "-m", "benchmax"]
    flags = ["vowels.py", "--model", str(model), *SMALL, "--groups", "3", "--steps", "2", "--eval-every", "1"]
    flags += ["--warm-start", "--warm-start-steps", "1", "--out", "out"]
    subprocess.run([*launch, "train", *flags], env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True)
    groups = list(benchmax.Run(here / "out/rollouts").groups())
    assert [(group[0].step, len(group)) for group in groups] == [(1, 4)] * 3 + [(2, 4)] * 3
    assert (here / "out/model/model.safetensors").is_file()


def test_packed_segments_get_the_log_probabilities_that_each_has_alone(model, tmp_path):
    import datasets

    trainer = trl.GRPOTrainer(
        str(model),
        args=config(tmp_path),
        reward_funcs=lambda **_: [],
        train_dataset=datasets.Dataset.from_dict({"prompt": ["x"]}),
    )
    for weight in trainer.model.parameters():
        torch.nn.init.normal_(weight)
    segments = [
        benchmax.Segment(prompt_ids=prompt, ids=ids, mask=[1] * len(ids))
        for prompt, ids in [([5, 6], [7, 8]), ([9, 10, 11], [12, 13])]
    ]

    def sampled_logprobs(segment, padding):
        ids = torch.tensor([[0] * padding + segment.prompt_ids + segment.ids + [0] * padding])
        real = torch.tensor([[0] * padding + [1] * (ids.size(1) - 2 * padding) + [0] * padding])
        row = trainer._get_per_token_logps_and_entropies(
            trainer.model, ids, real, len(segment.ids) + padding
        )[0][0]
        return [value for value, sampled in zip(row.tolist(), segment.mask, strict=False) if sampled]

    alone = [value for segment in segments for value in sampled_logprobs(segment, 0)]
    assert sampled_logprobs(SegmentPacker().pack(segments, trainer.model), 2) == pytest.approx(
        alone, abs=1e-4
    )


def test_vllm_with_filtered_sampling_is_refused(model, tmp_path):
    from benchmax_trainers.trl import TRLAdapter

    with TRLAdapter("qa") as adapter:
        trainer = trl.GRPOTrainer(str(model), args=config(tmp_path, top_p=0.9), **adapter.trainer_arguments())
        trainer.use_vllm = True
        with pytest.raises(benchmax.UsageError, match="sampling mask"):
            adapter.rollout_func([], trainer)
