"""A player for an environment with no reference: it states each example's gold."""

from __future__ import annotations

import itertools

from .._kernel._delegation import part_for
from .._kernel._env import Env
from .._kernel._errors import UsageError
from .._kernel._play import play
from .._kernel._players import Player
from .._kernel._records import Example
from .._kernel._rollout import Rollout
from .._plumbing._threads import as_async, in_thread
from ._answers import PLAIN_FORM, gold_forms, text_gold
from ._cases import prompt_text, say

_LOOKED_AT = 200


async def gold_player(env: Env, split: str | None) -> Player:
    """Try the usual forms on one example of each part, as the audit does, and keep the first that earns most."""
    firsts: dict[str, Example] = {}
    examples = await in_thread(lambda: list(itertools.islice(env.examples(split), _LOOKED_AT)))
    for example in examples:
        part = part_for(env, example)
        if not getattr(part, "reference", None) and text_gold(example):
            firsts.setdefault(part.name, example)
    if examples and not firsts and not any(getattr(part_for(env, it), "reference", None) for it in examples):
        raise UsageError(
            f"{env.name} has no reference player, and no ground truth that is text. "
            "Name a model with --model and --base-url."
        )
    forms: dict[str, str] = {}
    async with env:
        for name, example in firsts.items():
            rewards = {}
            for form in gold_forms(prompt_text(part_for(env, example).initial_messages(example))):
                outcome = await play(env, example, Player(say(form.format(text_gold(example)))))
                rewards[form] = float("-inf") if outcome.reward is None else outcome.reward
                if outcome.passed:
                    break
            forms[name] = max(rewards, key=rewards.__getitem__)

    async def state_the_gold(rollout: Rollout) -> object:
        if reference := getattr(rollout.env, "reference", None):
            return await as_async(reference)(rollout)
        if not (gold := text_gold(rollout.example)):
            raise ValueError("This example has no ground truth that is text.")
        return forms.get(rollout.env.name, PLAIN_FORM.saying("{}")).format(gold)

    return Player(state_the_gold, name="ground truth")
