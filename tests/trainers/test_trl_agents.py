"""Real training steps for an agent of the OpenAI Agents SDK, and for a game. The model is tiny."""

import pytest

import benchmax
from benchmax_trainers.trl import TRLAdapter
from support import ROOT
from support.agent_play import SHOUTING_GAME
from support.envs import write
from support.trainers import Recording, real_tokenizer, require

trl = require("trl", "trl")

import torch  # noqa: E402
import transformers  # noqa: E402

from support.trainers_trl import trained_on  # noqa: E402
from trainers.test_trl_train import SMALL, here, model, train  # noqa: E402, F401

AGENT = f"{ROOT}/tests/support/agents_sdk.py:draft_and_review"


@pytest.fixture
def rows(monkeypatch):
    """The ids, the loss mask and the advantage of each row that reaches TRL's loss, without padding."""
    seen, compute_loss = [], trl.GRPOTrainer.compute_loss

    def noting(self, model, inputs, *args, **kwargs):  # noqa: F811
        for n, advantage in enumerate(inputs["advantages"].tolist()):
            prompt = inputs["prompt_ids"][n][inputs["prompt_mask"][n].bool()].tolist()
            ids, mask = (
                inputs[name][n][inputs["completion_mask"][n].bool()].tolist()
                for name in ("completion_ids", "tool_mask")
            )
            seen.append((prompt + ids, [0] * len(prompt) + mask, advantage))
        return compute_loss(self, model, inputs, *args, **kwargs)

    monkeypatch.setattr(trl.GRPOTrainer, "compute_loss", noting)
    return seen


def assert_trained_on(rows, sides):
    """Each side is one row: its segments end to end, with an advantage of the same sign as the stored one."""
    expected = []
    for segments, advantage in sides:
        ids = [i for segment in segments for i in segment.prompt_ids + segment.ids]
        mask = [m for segment in segments for m in [0] * len(segment.prompt_ids) + segment.mask]
        expected.append((ids, mask, advantage > 1e-6))
    assert sorted((ids, mask, advantage > 1e-6) for ids, mask, advantage in rows if any(mask)) == sorted(
        expected
    )


def test_an_agent_takes_real_steps_on_exactly_what_was_sampled(model, here, rows):  # noqa: F811
    write(
        here / "sums.py",
        (here / "vowels.py")
        .read_text()
        .replace('sum(map(rollout.reply.count, "aeiou"))', "sum(map(ord, rollout.reply))"),
    )
    train(
        "sums.py",
        "--model",
        model,
        "--agent",
        AGENT,
        *SMALL,
        "--steps",
        2,
        "--eval-examples",
        2,
        "--out",
        "out",
    )
    outcomes = list(benchmax.Run(here / "out/rollouts").outcomes())
    assert len(outcomes) == 16 and benchmax.Run(here / "out/after").meta["agent"] == AGENT
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    for outcome in outcomes:
        writer, critic = sorted(outcome.by_conversation(), key=lambda side: -len(side.messages))
        assert [len(side.tokens) for side in (writer, critic)] == [1, 1] and sum(critic.tokens[0].mask) <= 3
        assert sum(writer.tokens[0].mask + critic.tokens[0].mask) == outcome.usage["completion_tokens"]
        segment = writer.tokens[0]
        assert "Review: " in tokenizer.decode(
            [i for i, on in zip(segment.ids, segment.mask, strict=True) if not on]
        )
    assert_trained_on(rows, [(o.tokens + o.conversations[0].tokens, o.advantage) for o in outcomes])
    old, new = (
        transformers.AutoModelForCausalLM.from_pretrained(path) for path in (model, here / "out/model")
    )
    assert not torch.equal(old.model.layers[0].mlp.up_proj.weight, new.model.layers[0].mlp.up_proj.weight)


def test_an_agent_that_cannot_start_stops_the_training_with_its_error(model, here, capsys):  # noqa: F811
    flags = ["--agent-command", "no-such-program-here", "--eval-examples", 1, "--out", "out"]
    train("vowels.py", "--model", model, *SMALL, *flags, status=2)
    assert "no-such-program-here: not found" in capsys.readouterr().err and not (here / "out/before").exists()


@pytest.mark.parametrize("opponents", [[], ["--role", "loud=game.py:mute"]], ids=["self-play", "opponent"])
def test_each_role_that_the_model_plays_is_trained_against_its_own_siblings(model, here, rows, opponents):  # noqa: F811
    write(here / "game.py", SHOUTING_GAME)
    train("game.py", "--model", model, *SMALL, *opponents, "--steps", 1, "--eval-examples", 1, "--out", "out")
    sides = [side for o in benchmax.Run(here / "out/rollouts").outcomes() for side in o.by_conversation()]
    assert sorted(side.role for side in sides) == ["loud"] * 8 * (not opponents) + ["quiet"] * 8
    assert_trained_on(rows, [(side.tokens, side.advantage) for side in sides])


def test_in_a_script_of_ones_own_the_groups_take_the_roles_in_turn(tmp_path):
    tokenizer = real_tokenizer()
    with TRLAdapter(write(tmp_path / "game.py", SHOUTING_GAME)) as adapter:
        recording = Recording({"loud": [["A", "C"]], "quiet": [["F", "L"]]}, tokenizer)
        trained, _ = trained_on(adapter, recording, tmp_path, size=2, examples=2, learn=False)
    said = {tokenizer.decode(row["ids"], skip_special_tokens=True): row["advantage"] for row in trained}
    assert said == {"A": -1, "C": 1, "F": 3, "L": -3}
