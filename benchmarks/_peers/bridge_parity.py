"""Every reasoning-gym task and TextArena game, natively and through its bridge.

Run it with the Python that .ci/steps/bridges installs: `python bridge_parity.py reasoning-gym|textarena`.
"""

import asyncio
import collections
import contextlib
import random
import re
import signal
import sys

import benchmax


class TooSlow(BaseException):
    pass


@contextlib.contextmanager
def cpu_limit(seconds=1):
    def stop(*_):
        raise TooSlow

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


async def reasoning_gym_tasks():
    """One entry of each task, with its right answer, that answer spoilt in two ways, and no answer."""
    import reasoning_gym

    tasks = sorted(set(reasoning_gym.factory.DATASETS) - {"composite"})
    counts = collections.Counter(tasks=len(tasks))
    async with benchmax.make("reasoning-gym", options={"task": tasks, "eval_size": len(tasks)}) as env:
        for example in env.examples():
            task, gold = example.info["gym_task"], (example.ground_truth or "").strip()
            native = reasoning_gym.create_dataset(task, seed=0)
            random.seed(0)
            entry = native[0]
            if entry["question"] != example.messages[0]["content"]:
                print(f"{task}: this process generates another entry")
            for answer in (gold, gold[:-1].strip(), f"{gold} or 7", None):
                expected = 0
                with contextlib.suppress(Exception):
                    expected = native.score_answer(answer, entry)
                policy = benchmax.ScriptedPolicy("" if answer is None else f"<answer>{answer}</answer>")
                outcome = await benchmax.play(env, example, policy)
                counts["same" if outcome.reward == expected else "differ"] += 1
                if outcome.reward != expected:
                    print(f"{task}: {answer!r:.60} earns {outcome.error or outcome.reward}, not {expected}")
                elif answer is gold and expected < 1:
                    print(f"{task}: the reference earns {expected}")
    print(dict(counts))


def play_natively(game, players, seed):
    """Play moves that the game's own text mentions, and return them with the rewards, if it ends."""
    import textarena

    random.seed(seed)
    env, moves, chooser = textarena.make(game), [], random.Random(seed)
    env.reset(num_players=players, seed=seed)
    while len(moves) < 60:
        mentioned = re.findall(r"\[(?!GAME|Player)[^\[\]\n]{1,30}\]", str(env.get_observation()[1])[-1500:])
        moves.append(chooser.choice(mentioned or ["[1]"]))
        if env.step(moves[-1])[0]:
            return moves, env.close()[0]
    return moves, None


async def textarena_games():
    """Two seeds of the first id of each game, but those that download word lists."""
    import nltk
    from textarena.envs.registration import ENV_REGISTRY

    def refuse(*_, **__):
        raise LookupError("It downloads word lists.")

    nltk.download = refuse
    games = {spec.entry_point: name for name, spec in reversed(ENV_REGISTRY.items())}.values()
    counts = collections.Counter(games=len(games))
    for game in sorted(games):
        try:
            with cpu_limit(2):
                env = benchmax.make("textarena", options={"game": game, "eval_size": 2})
        except TooSlow:
            counts["slow to start"] += 1
            print(f"{game}: slow to start")
            continue
        except benchmax.UsageError as error:
            counts["refused"] += 1
            print(str(error)[:120])
            continue
        async with env:
            for example in env.examples():
                try:
                    with cpu_limit():
                        moves, expected = play_natively(
                            game, len(getattr(env, "roles", "1")), example.info["seed"]
                        )
                except (Exception, TooSlow) as error:
                    moves, expected = [], None
                    print(f"{game}: natively, {error!r:.80}")
                if expected is None:
                    counts["no native result"] += 1
                    continue
                left, before = iter(moves), random.getstate()
                policy = benchmax.ScriptedPolicy(lambda _, left=left: next(left, ""))
                outcome = await benchmax.play(env, example, policy)
                got = dict(enumerate(side.reward for side in (outcome, *(outcome.conversations or ()))))
                same = got == expected and random.getstate() == before
                counts["same" if same else "differ"] += 1
                if not same:
                    print(f"{game}: {outcome.error or got}, not {expected}, or the global generator moved")
    print(dict(counts))


if __name__ == "__main__":
    asyncio.run({"reasoning-gym": reasoning_gym_tasks, "textarena": textarena_games}[sys.argv[1]]())
