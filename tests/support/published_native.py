"""Play the cases of one published release under that release, and fail unless they earn their rewards.

0.2.x has a loop of its own. The trainers of 0.1.x are not public, so their classes are called as that release's
own validator and SkyRL adapter call them.
"""

import asyncio
import importlib
import json
import sys
import tempfile
from pathlib import Path

import published
from published import CASES, FILES, chat_server, judge, message, rounded, scripted_model


def class_of(case):
    module = importlib.import_module(Path(case.file).stem)
    return [c for c in vars(module).values() if hasattr(c, "run_tool") and c.__module__ == module.__name__][
        -1
    ]


async def play_in_own_loop(env, case):
    from benchmax.envs import RolloutRequest, StaticBearerAuth

    with tempfile.TemporaryDirectory() as folder, scripted_model(case) as url:
        Path(folder, "eval.jsonl").write_text(json.dumps(case.row))
        (example,) = await env.create_dataset("eval", Path(folder))
        numbers = map(str, range(len(case.episodes)))
        outcomes = await env.run_group(
            [RolloutRequest(n, example, n, url, StaticBearerAuth("unused"), "eval") for n in numbers]
        )
    return [outcome.rewards for outcome in outcomes.values()]


async def play_turns(env, rollout_id, turns):
    from benchmax.prompts.tools import parse_hermes_tool_call

    messages = []
    for turn in turns[: getattr(env, "recommended_max_turns", None)]:
        messages.append(message(turn) | ({} if isinstance(turn, str) else {"content": ""}))
        calls = [tuple(c.values()) for c in parse_hermes_tool_call(turn)] if isinstance(turn, str) else [turn]
        for name, arguments in calls:
            messages.append(
                {"role": "tool", "content": str(await env.run_tool(rollout_id, name, **arguments))}
            )
    return messages


async def play_by_id(env, case):
    example = env.dataset_preprocess(dict(case.row))
    setup, ids = example.get("init_rollout_args") or {}, [str(n) for n in range(len(case.episodes))]
    transcripts, rewards = [], []
    if "prompt_messages" in example:
        prompt, gold, extras = example["prompt_messages"], example["task"], setup
    else:
        extras = case.row | example
        prompt, gold = [], extras.pop("ground_truth")
    for rollout_id, (turns, _) in zip(ids, case.episodes, strict=True):
        await env.init_rollout(rollout_id, **setup)
        transcripts.append(prompt + await play_turns(env, rollout_id, turns))
        shown = turns[-1] if case.file == "dev22_text.py" else transcripts[-1]
        rewards.append(await env.compute_reward(rollout_id, shown, gold, **extras))
        await env.release_rollout(rollout_id)
    together = await env.compute_group_reward(ids, transcripts, [gold] * len(ids), **extras)
    return [own | more for own, more in zip(rewards, together, strict=True)]


async def faults(prefix):
    sys.path.append(str(FILES))
    with chat_server(judge) as url:
        for case in (case for case in CASES if case.file.startswith(prefix)):
            env = class_of(case)(**{"judge_url": url} if case.has_judge else {})
            earned = await (play_in_own_loop if hasattr(env, "run_group") else play_by_id)(env, case)
            for rewards, (turns, expected) in zip(earned, case.episodes, strict=True):
                if rounded(rewards) != rounded(expected):
                    yield f"{case.file}: {turns} earned {rewards}, not {expected}"
            print(f"Played {case.file} under {published.RELEASES[prefix]}")


async def main(prefix):
    return "\n".join([fault async for fault in faults(prefix)])


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1])) or 0)
