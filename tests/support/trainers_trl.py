"""One step of the real `GRPOTrainer` on a tiny model whose words are recorded. As a script, one of two processes."""

import json
import os
import sys
from pathlib import Path

import tokenizers
import torch
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import GRPOConfig, GRPOTrainer

from benchmax_trainers.trl import TRLAdapter
from support.trainers import RANKED_SHOP, TOOL_TEMPLATE, Recording, call, real_tokenizer

os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"


def tiny_model(tokenizer):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    ids = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    return LlamaForCausalLM(
        LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=16384, **sizes, **ids)
    )


def save_byte_model(folder):
    """A one-layer model with a token for each byte."""
    special = ["<|im_start|>", "<|im_end|>"]
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    raw = tokenizers.Tokenizer(tokenizers.models.BPE({c: n for n, c in enumerate(alphabet)}, []))
    raw.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    raw.decoder = tokenizers.decoders.ByteLevel()
    raw.add_special_tokens(special)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=raw, eos_token=special[1], pad_token=special[1])
    tokenizer.chat_template = TOOL_TEMPLATE
    tokenizer.save_pretrained(folder)
    tiny_model(tokenizer).save_pretrained(folder)
    return folder


def config(folder, kind=GRPOConfig, **settings):
    quiet = {"report_to": "none", "save_strategy": "no", "disable_tqdm": True, "logging_steps": 1}
    cpu = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False}
    return kind(output_dir=str(folder), max_steps=1, **quiet, **cpu, **settings)


def trained_on(
    adapter, recording, folder, *, size, examples=1, others=(), eval_dataset=None, learn=True, **settings
):
    """Return the rows that reached the loss, without padding, and the trainer's logs.

    Without `learn` the loss is skipped: over a long episode, its logits take minutes on a CPU.
    """
    tokenizer, rows = recording.tokenizer, []
    model = tiny_model(tokenizer)

    def generate(input_ids, attention_mask, **_):
        replies = [
            recording.ids(ids[mask.bool()].tolist())
            for ids, mask in zip(input_ids, attention_mask, strict=True)
        ]
        width = max(map(len, replies))
        padded = [reply + [tokenizer.pad_token_id] * (width - len(reply)) for reply in replies]
        return torch.cat([input_ids, torch.tensor(padded)], dim=1)

    class Trainer(GRPOTrainer):
        def compute_loss(self, model, inputs, *args, **kwargs):
            for n, advantage in enumerate(inputs["advantages"].tolist() if model.training else ()):
                real = inputs["completion_mask"][n].bool()
                prompt = inputs["prompt_ids"][n][inputs["prompt_mask"][n].bool()]
                ids, mask = inputs["completion_ids"][n][real], inputs["tool_mask"][n][real]
                rows.append(
                    {
                        "prompt": prompt.tolist(),
                        "ids": ids.tolist(),
                        "mask": mask.tolist(),
                        "advantage": advantage,
                    }
                )
            if not learn:
                return 0 * next(model.parameters()).sum()
            return super().compute_loss(model, inputs, *args, **kwargs)

    model.generate = generate
    batch = {
        "per_device_train_batch_size": 1,
        "per_device_eval_batch_size": size,
        "gradient_accumulation_steps": examples * size // int(os.environ.get("WORLD_SIZE", "1")),
    }
    settings = {"max_completion_length": 8192, **batch, **settings}
    trainer = Trainer(
        model,
        args=config(folder, num_generations=size, scale_rewards="none", shuffle_dataset=False, **settings),
        processing_class=tokenizer,
        train_dataset=adapter.dataset("eval", limit=examples),
        reward_funcs=[*adapter.reward_funcs, *others],
        rollout_func=adapter.rollout_func,
    )
    trainer.train()
    return rows, trainer.state.log_history[0] | (trainer.evaluate(eval_dataset) if eval_dataset else {})


def worker_command(rank, port, folder):
    variables = {
        "RANK": rank,
        "LOCAL_RANK": rank,
        "WORLD_SIZE": 2,
        "LOCAL_WORLD_SIZE": 2,
        "MASTER_PORT": port,
    }
    variables |= {
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "PYTHONPATH": Path(__file__).parents[1],
    }
    env = os.environ | {name: str(value) for name, value in variables.items()}
    return {"args": [sys.executable, "-m", __name__, str(folder)], "env": env}


if __name__ == "__main__":
    turns = [[call("price", item="apple"), "<answer>3</answer>"], ["no"]][int(os.environ["RANK"])]
    with TRLAdapter(RANKED_SHOP) as shop:
        own, _ = trained_on(shop, Recording({"": turns}, real_tokenizer()), sys.argv[1], size=2)
    Path(sys.argv[1], f"{os.environ['RANK']}.json").write_text(json.dumps(own))
    torch.distributed.destroy_process_group()
