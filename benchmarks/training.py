"""Training: waiting for tools in the TRL adapter, `local:` on a multi-turn task, and our share of a step.

It needs the `train` extra, and downloads SmolLM2-135M-Instruct.
"""

import asyncio
import contextlib
import math
import os
import random
import sys
import tempfile
import time

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", TRL_EXPERIMENTAL_SILENCE="1")

import torch
import transformers
import trl

import benchmax
import benchmax.cli
from benchmax_trainers import LocalModel, _host
from benchmax_trainers._padded import PaddedBatches
from benchmax_trainers._train import _grpo
from benchmax_trainers.trl import TRLAdapter

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EPISODES, CALLS = 128, 8


class Waits(benchmax.Env):
    """Each call takes a log-normal time: 0.1 s at the median, and 5 s at most."""

    def rows(self, split):
        return [{"prompt": f"Episode {n}"} for n in range(EPISODES // 2)]

    def tools(self):
        draw = random.Random(0)

        async def wait(rollout: benchmax.Rollout) -> str:
            """Wait."""
            seconds = min(draw.lognormvariate(math.log(0.1), 1.2), 5)
            rollout.info["waited"] = rollout.info.get("waited", 0) + seconds
            await asyncio.sleep(seconds)
            return "ok"

        return [wait]

    async def reward(self):
        return 1


def waiting():
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes))
    call = [
        *tokenizer.encode('<tool_call>{"name": "wait", "arguments": {}}</tool_call>'),
        tokenizer.eos_token_id,
    ]
    model.generate = lambda input_ids, **_: torch.cat([input_ids, torch.tensor([call] * len(input_ids))], 1)
    with tempfile.TemporaryDirectory() as folder, TRLAdapter(Waits, options={"max_turns": CALLS}) as adapter:
        config = trl.GRPOConfig(
            folder, num_generations=2, use_cpu=True, bf16=False, max_completion_length=1500
        )
        trainer = trl.GRPOTrainer(
            model, args=config, processing_class=tokenizer, **adapter.trainer_arguments()
        )
        prompts = [row["prompt"] for row in trainer.train_dataset for _ in range(2)]
        began = time.monotonic()
        adapter.rollout_func(prompts, trainer)
        seconds = time.monotonic() - began
    if {outcome.usage["tool_calls"] for outcome in adapter.outcomes} != {CALLS}:
        sys.exit("The episodes went wrong.")
    longest = max(outcome.info["waited"] for outcome in adapter.outcomes)
    return f"{EPISODES} episodes of {CALLS} calls, against the longest one's tools", seconds, longest


class Talk(benchmax.Env):
    """Three turns, after a system prompt of about 250 tokens."""

    system_prompt = " ".join(f"Rule {n}: keep answer {n} short." for n in range(22))
    max_turns = 3

    def rows(self, split):
        return [{"prompt": f"Name a thing that begins with {letter}."} for letter in "ABCDEFGH"]

    async def respond(self):
        return "Another, please."

    async def reward(self, rollout):
        return len(rollout.messages[rollout.prompt_length]["content"])

    async def drive(self, rollout, policy):
        async def never_cut_off(request):
            reply = await policy(request)
            return benchmax.Reply(message=reply.message, usage=reply.usage, tokens=reply.tokens)

        await super().drive(rollout, never_cut_off)


def multi_turn():
    def seconds(*, padded):
        policy = LocalModel(MODEL, max_tokens=8, seed=0)
        if padded:  # The engine of 0.1, which remains for models that cannot be batched continuously.
            engine = policy._engine
            engine._fallback = PaddedBatches(engine._model, engine._sampling, engine._stop_ids, 16)
        with tempfile.TemporaryDirectory() as folder:
            began = time.process_time()
            summary = asyncio.run(benchmax.run(Talk(), policy, out=folder, limit=2, group_size=4))
        if summary["usage"]["turns"] != 24:
            sys.exit(f"The run went wrong: {summary}")
        return time.process_time() - began

    return (
        "CPU for 8 rollouts of 3 turns with `local:`, against padded batches",
        seconds(padded=False),
        seconds(padded=True),
    )


class Brief(benchmax.Env):
    rows = Talk.rows

    def reward(self, rollout):
        return len(rollout.reply)


def own_share():
    """Ours is all the time of the environments' thread, and of the trainer's inside our rollout and step functions."""
    spent = {"ours": 0.0}

    async def loop_time():
        return time.thread_time()

    def counted(method):
        def call(*args, **kwargs):
            spent.setdefault("began", time.process_time())
            before = time.thread_time() + _host.submit(loop_time()).result()
            result = method(*args, **kwargs)
            spent["ours"] += time.thread_time() + _host.submit(loop_time()).result() - before
            spent["step"] = time.process_time() - spent["began"]
            return result

        return call

    _grpo._SampledAdapter.rollout_func = counted(_grpo._SampledAdapter.rollout_func)
    _grpo._Steps.on_step_end = counted(_grpo._Steps.on_step_end)
    flags = ["--model", MODEL, "--steps", "1", "--max-tokens", "16", "--eval-examples", "1", "--no-check"]
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(sys.stderr),
        contextlib.suppress(SystemExit),
    ):
        benchmax.cli.main(["train", f"{__file__}:Brief", *flags, "--out", folder])
    return "CPU outside the engine and TRL, against a whole step of 32 rollouts", spent["ours"], spent["step"]


if __name__ == "__main__":
    print("| Measure | benchmax | Baseline | Ratio |\n| --- | --- | --- | --- |")
    for measure in (waiting, multi_turn, own_share):
        label, ours, baseline = measure()
        print(f"| {label} | {ours:.2f} s | {baseline:.2f} s | {ours / baseline:.3f} |", flush=True)
