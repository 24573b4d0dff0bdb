"""verl's own data set, workers and advantages. The inference server and the queue between workers are replaced."""

import asyncio
import collections
import re
import subprocess
import sys
import types
from pathlib import Path

import pytest

import benchmax
from benchmax_trainers import export_env
from support import ROOT
from support.agent_play import SHOUTING_GAME
from support.envs import write
from support.trainers import (
    RANKED_SHOP,
    SHOP,
    TOOL_TEMPLATE,
    Recording,
    call,
    logprobs_of,
    real_tokenizer,
    require,
)

verl = require("verl", "verl")

import hydra  # noqa: E402
import numpy  # noqa: E402
import torch  # noqa: E402
from verl.experimental.agent_loop.agent_loop import AgentLoopWorker  # noqa: E402
from verl.trainer.ppo.core_algos import compute_grpo_outcome_advantage  # noqa: E402
from verl.trainer.ppo.metric_utils import process_validation_metrics  # noqa: E402
from verl.trainer.ppo.v1 import agent_loop_tq  # noqa: E402
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn  # noqa: E402
from verl.utils.tensordict_utils import get_tensordict  # noqa: E402
from verl.workers.rollout.replica import TokenOutput  # noqa: E402

RIGHT, WRONG, OUTAGE = "<answer>3</answer>", "<answer>999</answer>", "OUTAGE"


class Server:
    def __init__(self, recording):
        self.recording, self.loop = recording, asyncio.get_running_loop()

    async def generate(self, request_id, *, prompt_ids, sampling_params):
        assert asyncio.get_running_loop() is self.loop
        ids = self.recording.ids(prompt_ids)[: sampling_params["max_tokens"]]
        versions = {"min_global_steps": 6, "max_global_steps": 7}
        return TokenOutput(
            token_ids=ids, log_probs=logprobs_of(ids), stop_reason="completed", extra_fields=versions
        )


def worker_and_batch(kind, path, recording, n, *overrides):
    """A worker with verl's default configuration. Its constructor would fetch a model and join a Ray cluster."""
    settings = [
        "data.max_prompt_length=8192",
        "data.max_response_length=4096",
        f"+data.cache_dir={Path(path).parent}",
    ]
    settings += [
        f"actor_rollout_ref.rollout.n={n}",
        "actor_rollout_ref.rollout.calculate_log_probs=True",
        *overrides,
    ]
    with hydra.initialize_config_dir(str(Path(verl.__file__).parent / "trainer/config"), version_base=None):
        config = hydra.compose("ppo_trainer", overrides=settings)
    worker = object.__new__(kind)
    vars(worker).update(
        config=config, rollout_config=config.actor_rollout_ref.rollout, llm_client=Server(recording)
    )
    vars(worker).update(
        tokenizer=recording.tokenizer, processor=None, hf_model_type="llama", dataset_cls=RLHFDataset
    )
    vars(worker).update(
        tools=[], distillation_enabled=False, reward_loop_worker_handles=None, mm_processor_kwargs={}
    )
    worker.background_tasks = set()
    rows = RLHFDataset(str(path), recording.tokenizer, config.data)
    batch = collate_fn([rows[index] for index in range(len(rows))])
    batch["uid"] = numpy.array([f"uid{index}" for index in range(len(rows))], dtype=object)
    return worker, batch


@pytest.fixture
def generate(monkeypatch):
    """Run the current trainer's worker, and return what it queued for training and each prompt's status."""
    queued, statuses = {}, {}

    async def put(key, partition_id, tag):
        statuses[key] = tag["status"]

    async def batch_put(keys, fields, tags, partition_id):
        queued.update({key: {**fields[n], "tag": tags[n]} for n, key in enumerate(keys)})

    monkeypatch.setattr(
        agent_loop_tq, "tq", types.SimpleNamespace(async_kv_put=put, async_kv_batch_put=batch_put)
    )

    async def run(path, recording, n, *overrides):
        kind = agent_loop_tq.AgentLoopWorkerTQ.__ray_actor_class__
        worker, batch = worker_and_batch(kind, path, recording, n, *overrides)
        await worker.generate_sequences(get_tensordict(batch, {"global_steps": 8}))
        await asyncio.gather(*worker.background_tasks)
        return dict(sorted(queued.items())), statuses

    return run


def rows_of(env, tmp_path, **settings):
    return export_env(benchmax.make(env, **settings), "verl", tmp_path / "train.parquet", limit=1).out


def siblings(*replies):
    return Recording({"apple": [list(replies)]}, real_tokenizer())


def test_importing_verl_registers_the_loop():
    code = (
        "from verl.experimental.agent_loop.agent_loop import _agent_loop_registry as r; print(r['benchmax'])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "benchmax_trainers.verl.BenchmaxAgentLoop" in done.stdout, done.stderr


async def test_parity(parity, generate):
    tokenizer = real_tokenizer(TOOL_TEMPLATE)
    segments = await asyncio.to_thread(parity.segments, tokenizer)
    queued, statuses = await generate(parity.export("verl"), Recording(parity.episodes, tokenizer), 1)
    parity.check_transcripts()
    assert set(statuses.values()) == {"finished"}
    *scored, failed = queued.values()
    for row, segment, outcome in zip(scored, segments[:3], parity.outcomes[:3], strict=True):
        got = [row[name].tolist() for name in ("prompts", "responses", "loss_mask", "rollout_log_probs")]
        assert got == [segment.prompt_ids, segment.ids, segment.mask, segment.logprobs]
        assert row["rm_scores"].sum() == outcome.reward
        logged = row["extra_fields"]["reward_extra_info"]
        assert {name: logged[f"rewards/{name}"] for name in outcome.rewards} == outcome.rewards
        assert (row["tag"]["min_global_steps"], row["tag"]["max_global_steps"]) == (6, 7)
    assert failed["loss_mask"].tolist() == [0]


async def test_an_unscored_rollout_is_masked_and_leaves_the_baseline_alone(generate, tmp_path):
    queued, _ = await generate(rows_of(SHOP, tmp_path), siblings(RIGHT, WRONG, WRONG, WRONG, OUTAGE), 5)

    def pad(name):
        return torch.nn.utils.rnn.pad_sequence([row[name] for row in queued.values()], batch_first=True)

    advantages, _ = compute_grpo_outcome_advantage(
        pad("rm_scores"), pad("response_mask"), numpy.zeros(5), norm_adv_by_std_in_grpo=False
    )
    assert sorted(advantages[:, 0].tolist()) == [-0.25, -0.25, -0.25, 0, 0.75]
    logged = [row["extra_fields"]["reward_extra_info"] for row in queued.values()]
    columns = {name: [info.get(name) for info in logged] for name in ("rewards/correct", "unscored")}
    report = process_validation_metrics(["shop"] * 5, ["uid0"] * 5, columns)["shop"]
    assert (report["rewards/correct"]["mean@4"], report["unscored"]["mean@5"]) == (0.25, 0.2)


async def test_group_rewards_are_given(generate, tmp_path):
    queued, _ = await generate(rows_of(RANKED_SHOP, tmp_path), siblings(RIGHT, "no", WRONG), 3)
    assert sorted(row["rm_scores"].sum().item() for row in queued.values()) == [0, 1, 2]


async def test_a_prompt_that_its_tools_push_past_the_limit_is_unscored_not_cut(generate, tmp_path, caplog):
    queued, _ = await generate(rows_of(SHOP, tmp_path), siblings(RIGHT), 1, "data.max_prompt_length=64")
    (row,) = queued.values()
    assert (row["loss_mask"].tolist(), row["tag"]["min_global_steps"]) == ([0], 7)
    assert "max_prompt_length is 64" in caplog.text


async def test_the_response_never_outgrows_max_response_length(generate, tmp_path):
    recording = Recording(
        {"apple": [call("price", item="apple"), "word " * 99]}, real_tokenizer(TOOL_TEMPLATE)
    )
    queued, _ = await generate(rows_of(SHOP, tmp_path), recording, 1, "data.max_response_length=60")
    assert [len(row["responses"]) for row in queued.values()] == [60]


async def test_a_rewritten_history_is_trained_as_two_segments(generate, tmp_path):
    recording = Recording({"apple": [call("price", item="apple"), RIGHT]}, real_tokenizer(TOOL_TEMPLATE))
    queued, _ = await generate(rows_of(SHOP.replace(":Shop", ":ForgetfulShop"), tmp_path), recording, 1)
    assert list(queued) == ["uid0_0_0", "uid0_0_1"]
    assert [row["rm_scores"].sum() for row in queued.values()] == [1, 1]
    assert queued["uid0_0_1"]["responses"].tolist() == recording.spell(RIGHT)


async def test_mixed_and_empty_columns_reach_the_environment_intact(generate, tmp_path):
    data = [{"prompt": "An apple?", "ground_truth": gold, "notes": {}} for gold in ("3", 3, [3], None)]
    path = export_env(benchmax.make(SHOP, data=data), "verl", tmp_path / "train.parquet").out
    queued, _ = await generate(path, siblings(RIGHT), 1)
    assert [row["rm_scores"].sum() for row in queued.values()] == [1, 0, 0, 0]


async def older_trainer(path, recording, n):
    worker, batch = worker_and_batch(AgentLoopWorker, path, recording, n)
    return await worker.generate_sequences(verl.DataProto.from_single_dict(batch).repeat(n, interleave=True))


async def test_the_older_trainer_gets_a_padded_batch(tmp_path):
    output = await older_trainer(rows_of(SHOP, tmp_path), siblings(RIGHT, WRONG, OUTAGE), 3)
    trained = (output.batch["response_mask"].sum(1) > 0).tolist()
    rows = zip(
        output.batch["rm_scores"].sum(1).tolist(), trained, output.non_tensor_batch["unscored"], strict=True
    )
    assert collections.Counter(rows) == {(1, True, 0): 1, (0, True, 0): 1, (0.5, False, 1): 1}


async def test_the_older_trainer_refuses_group_rewards(tmp_path):
    with pytest.raises(benchmax.UsageError, match="use_v1=True"):
        await older_trainer(rows_of(RANKED_SHOP, tmp_path), siblings(RIGHT), 2)


async def test_the_recipe_names_only_settings_that_verl_has(tmp_path):
    settings = re.findall(r"^  (\S+=\S+)", (ROOT / "examples/train_verl.sh").read_text(), re.MULTILINE)
    worker, _ = worker_and_batch(AgentLoopWorker, rows_of(SHOP, tmp_path), siblings(RIGHT), 1, *settings)
    assert worker.rollout_config.response_length == 2048


async def test_the_tool_parsers_stop_tokens_reach_the_server(generate, tmp_path, monkeypatch):
    from verl.experimental.agent_loop.tool_parser import HermesToolParser

    asked, answer = [], Server.generate

    def noting(self, request_id, *, prompt_ids, sampling_params):
        asked.append(sampling_params.get("stop_token_ids"))
        return answer(self, request_id, prompt_ids=prompt_ids, sampling_params=sampling_params)

    monkeypatch.setattr(HermesToolParser, "stop_token_ids", [77])
    monkeypatch.setattr(Server, "generate", noting)
    await generate(rows_of(SHOP, tmp_path), siblings(RIGHT), 1)
    assert asked == [[77]]


def rows_with(env, tmp_path, limit=1, **cast):
    return export_env(benchmax.make(env), "verl", tmp_path / "train.parquet", limit=limit, **cast).out


async def test_every_conversation_of_an_agent_is_trained_with_its_reward(generate, tmp_path):
    path = rows_with(SHOP, tmp_path, agent=f"{ROOT}/tests/support/agent_play.py:asks_twice")
    recording = Recording({"Check": ["Fine."], "apple": ["Hm.", RIGHT]}, real_tokenizer())
    queued, _ = await generate(path, recording, 1)
    trained = [row["responses"][row["loss_mask"].bool()].tolist() for row in queued.values()]
    assert trained == [recording.spell("Hm.") + recording.spell(RIGHT), recording.spell("Fine.")]
    assert [row["rm_scores"].sum() for row in queued.values()] == [1, 1]
    with pytest.raises(benchmax.UsageError, match="use_v1=True"):
        await older_trainer(path, recording, 1)


@pytest.mark.parametrize(
    ("roles", "expected"),
    [([], {"Be loud.": 1065, "Be quiet.": -70}), (["loud={game}:mute"], {"Be quiet.": -70})],
)
async def test_each_group_of_a_game_trains_one_of_the_models_roles(generate, tmp_path, roles, expected):
    game = write(tmp_path / "game.py", SHOUTING_GAME)
    path = rows_with(game, tmp_path, limit=2, roles=[role.format(game=game) for role in roles])
    recording = Recording({"loud": ["A"], "quiet": ["F"]}, real_tokenizer())
    queued, _ = await generate(path, recording, 2)
    told = [re.search(r"Be \w+\.", recording.tokenizer.decode(row["prompts"]))[0] for row in queued.values()]
    assert told[0] == told[1] and told[2] == told[3]
    assert dict(zip(told, (row["rm_scores"].sum() for row in queued.values()), strict=True)) == expected
