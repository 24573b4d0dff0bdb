"""A two-player game small enough for self-play on a CPU. Each plays one of three hidden cards, and the higher wins.

A player who names no card of their own loses. Random play wins half of its games against `random_player`, and
perfect play three in four.
"""

import random
import re
from typing import Any

import benchmax


class HighCard(benchmax.Game):
    roles = ("first", "second")
    system_prompt = "Highest card wins."
    reward_weights = {"legal": 0}

    def rows(self, split: str) -> list[dict[str, Any]]:
        deals = [random.Random(f"{split} {n}").sample("123456789", 6) for n in range(1000)]
        return [
            {"id": f"{split}-{n}", "prompt": "Pick:", "first": deal[:3], "second": deal[3:]}
            for n, deal in enumerate(deals)
        ]

    def turn(self, rollout: benchmax.Rollout) -> tuple[str, str] | None:
        hands, played = rollout.example.info, rollout.state
        if rollout.role:  # Someone has just spoken. The first number that they said is their card.
            card = re.search(r"\d+", rollout.reply)
            played[rollout.role] = int(card[0]) if card and card[0] in hands[rollout.role] else 0
        return next(((role, ", ".join(hands[role])) for role in self.roles if role not in played), None)

    def reward(self, rollout: benchmax.Rollout) -> dict[str, dict[str, bool]]:
        first, second = (rollout.state.get(role, 0) for role in self.roles)
        return {
            "first": {"win": first > second, "legal": first > 0},
            "second": {"win": second > first, "legal": second > 0},
        }


def random_player(request: benchmax.Request) -> str:
    """An opponent for `--role second=high_card.py:random_player`. Its choice depends on its hand alone."""
    hand = request.messages[-1]["content"]
    return random.Random(hand).choice(re.findall(r"\d", hand))
