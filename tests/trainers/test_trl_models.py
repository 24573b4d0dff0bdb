"""What needs torch, transformers and TRL's other trainers: `local:`, real chat templates, and reading exports."""

import asyncio
import json
from pathlib import Path

import pytest

import benchmax
from benchmax_trainers import LocalModel, TokenPolicy, export_run
from support import run_cli
from support.trainers import MODEL, SHOP, Recording, call, real_tokenizer, require, sampled

trl = require("trl", "trl")
torch = require("trl", "torch")
datasets = require("trl", "datasets")

from support.trainers_trl import config, tiny_model  # noqa: E402


def shipped(name):
    """SmolLM2's vocabulary with another family's template, as TRL ships it."""
    return real_tokenizer((Path(trl.__file__).parent / "chat_templates" / f"{name}.jinja").read_text())


async def play(policy, size=1):
    async with benchmax.make(SHOP) as env:
        return await env.run_group(next(env.examples()), policy, size=size), env.tool_definitions


def test_a_real_model_runs_in_process_and_its_tokens_are_stored(tmp_path):
    flags = ["--model", f"local:{MODEL}", "--temperature", 0, "--max-tokens", 6, "--out", tmp_path]
    done = run_cli("run", "qa", "-n", 1, *flags)
    assert done.returncode == 0, done.stderr
    (outcome,) = benchmax.Run(tmp_path).outcomes()
    (segment,) = outcome.tokens
    assert (
        real_tokenizer().decode(segment.ids, skip_special_tokens=True)
        == outcome.messages[-1]["content"]
        != ""
    )
    assert len(segment.logprobs) == len(segment.ids) <= 6


async def test_log_probabilities_are_the_models_own_whatever_the_padding_and_temperature():
    tokenizer = real_tokenizer()
    model = tiny_model(tokenizer).eval()
    torch.nn.init.normal_(model.lm_head.weight, std=1)
    policy = LocalModel(model, tokenizer=tokenizer, temperature=0.5, max_tokens=5, seed=0)
    requests = [
        benchmax.Request(messages=[{"role": "user", "content": "a b " * n}], rollout_id=str(n))
        for n in (1, 9)
    ]
    for reply in await asyncio.gather(*map(policy, requests)):
        prompt, ids = reply.tokens.prompt_ids, reply.tokens.output_ids
        logits = model(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1]
        assert reply.tokens.logprobs == pytest.approx(
            logits.log_softmax(-1)[range(5), ids].tolist(), abs=1e-4
        )
        assert reply.finish_reason == "length"


async def test_a_model_in_training_that_lacks_continuous_batching_samples_as_in_evaluation():
    tokenizer = real_tokenizer()
    model = tiny_model(tokenizer).train()
    torch.nn.init.normal_(model.lm_head.weight, std=1)
    model.model.layers[0].self_attn.attention_dropout = 0.9
    model.activation_checkpointing_enable()
    model.init_continuous_batching = None
    async with LocalModel(model, tokenizer=tokenizer, max_tokens=5, seed=0) as policy:
        sample = (await policy(benchmax.Request(messages=[{"role": "user", "content": "a b c"}]))).tokens
    assert model.training
    logits = model.eval()(torch.tensor([sample.prompt_ids + sample.output_ids])).logits[0, -6:-1]
    expected = logits.log_softmax(-1)[range(5), sample.output_ids].tolist()
    assert sample.logprobs == pytest.approx(expected, abs=1e-4)


def test_a_model_that_cannot_be_loaded_and_an_unknown_setting_are_named(tmp_path):
    with pytest.raises(benchmax.UsageError, match="Cannot load the model"):
        LocalModel(str(tmp_path))
    with pytest.raises(benchmax.UsageError, match="'min_p'"):
        LocalModel(MODEL, min_p=0.1)


HERMES = '<tool_call>\n{"name": "price", "arguments": {"item": "apple"}}\n</tool_call>'
XML = "<tool_call>\n<function=price>\n<parameter=item>\napple\n</parameter>\n</function>\n</tool_call>"


@pytest.mark.parametrize(
    ("name", "text"), [("qwen2_5", HERMES), ("qwen3_instruct_2507", HERMES), ("qwen3_coder", XML)]
)
async def test_the_joined_ids_spell_a_fresh_render_of_a_real_template(name, text):
    tokenizer = shipped(name)
    if text == XML:
        trl.chat_template_utils.add_response_schema(tokenizer)
    policy = TokenPolicy(tokenizer, Recording({"": [text, "<answer>3</answer>"]}, tokenizer).generate)
    (outcome,), tools = await play(policy)
    (segment,) = outcome.tokens
    assert (outcome.reward, outcome.usage["tool_errors"], outcome.rewards["calls"]) == (1, 0, 1)
    outcome.messages[2]["content"] = ""
    outcome.messages[2]["tool_calls"][0]["function"]["arguments"] = {"item": "apple"}
    fresh = tokenizer.apply_chat_template(outcome.messages, tools=tools, tokenize=False)
    assert tokenizer.decode(segment.prompt_ids + segment.ids) + "\n" == fresh


async def test_a_call_format_that_we_cannot_read_falls_back_on_text_tools():
    tokenizer = shipped("qwen3_coder")
    recording = Recording({"": [HERMES, "<answer>3</answer>"]}, tokenizer)
    (outcome,), _ = await play(TokenPolicy(tokenizer, recording.generate))
    assert outcome.reward == 1
    assert "<function=" not in tokenizer.decode(outcome.tokens[0].prompt_ids)
    assert sampled(outcome.tokens[0]) == recording.spell(HERMES) + recording.spell("<answer>3</answer>")


@pytest.fixture
def run(tmp_path):
    """Each example has a right and a wrong rollout. The two tools take different arguments."""
    firsts = iter([call("price", item="apple"), "no", call("basket", items=["pear"], count=1), "no"])

    def turn(request):
        last = request.messages[-1]
        return f"<answer>{last['content']}</answer>" if last["role"] == "tool" else next(firsts)

    settings = {"out": tmp_path / "run", "limit": 2, "group_size": 2, "in_flight": 1}
    asyncio.run(benchmax.run(benchmax.make(SHOP), benchmax.ScriptedPolicy(turn), **settings))
    return tmp_path / "run"


def trainer_for(kind, settings, path, tmp_path):
    tokenizer = shipped("qwen2_5")
    data = datasets.load_dataset(
        "json", data_files=str(path), split="train", cache_dir=str(tmp_path / "cache")
    )
    more = {"ref_model": tiny_model(tokenizer)} if kind is trl.DPOTrainer else {}
    args = config(tmp_path, settings, per_device_train_batch_size=1)
    trainer = kind(tiny_model(tokenizer), args=args, train_dataset=data, processing_class=tokenizer, **more)
    assert trainer.train().training_loss > 0
    return trainer.train_dataset, tokenizer


def test_sft_trainer_reads_the_sft_export(run, tmp_path):
    out = export_run(run, "sft", tmp_path / "sft.jsonl").out
    rows, tokenizer = trainer_for(trl.SFTTrainer, trl.SFTConfig, out, tmp_path)
    apple, pear = (tokenizer.decode(row["input_ids"]) for row in rows)
    assert HERMES in apple
    assert '{"name": "basket", "arguments": {"items": ["pear"], "count": 1}}' in pear
    assert all(json.dumps(tool) in apple for tool in benchmax.Run(run).meta["tools"])


def test_dpo_trainer_reads_the_dpo_export(run, tmp_path):
    out = export_run(run, "dpo", tmp_path / "dpo.jsonl").out
    rows, tokenizer = trainer_for(trl.DPOTrainer, trl.DPOConfig, out, tmp_path)
    assert tokenizer.decode(rows[0]["chosen_ids"]).startswith(HERMES)
    assert tokenizer.decode(rows[0]["rejected_ids"]) == "no<|im_end|>\n"
    assert "Look up the price" in tokenizer.decode(rows[0]["prompt_ids"])
