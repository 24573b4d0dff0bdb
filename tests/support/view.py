"""Real runs for the viewer to show, and the real command to serve them."""

import asyncio
import collections
import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor

import benchmax
from support import cli_command

PIXEL = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="  # noqa: E501
MARKUP = (
    '</script><!--<script>window.ran=1</script><img src=x onerror="window.ran=1"><b>bold</b>\x1b[31m\u202e'
)


def chart(topic: str):
    """Draw a chart."""
    if topic == "nothing":
        raise benchmax.ToolError("There is no such chart.")
    return [{"type": "text", "text": f"Chart of {topic}"}, {"type": "image_url", "image_url": {"url": PIXEL}}]


class Quiz(benchmax.Env):
    system_prompt = "Answer in <answer></answer>."
    max_turns = 3
    reward_weights = {"correct": 2, "words": 0}

    def tools(self):
        return [chart]

    def reward(self, rollout):
        rollout.log(f"graded {rollout.answer}")
        if rollout.answer == "crash":
            raise RuntimeError("The grader broke.")
        return {
            "correct": float(rollout.answer == rollout.example.ground_truth),
            "words": len(rollout.reply.split()),
        }


RIGHT, WRONG, CRASH = "<answer>yes</answer>", "<answer>no</answer>", "<answer>crash</answer>"
# For each prompt, the turns of its two siblings.
TOUR = {
    "easy": [[RIGHT], [RIGHT]],
    "mixed": [
        [("chart", {"topic": 'sales "Q1"\nby région'}), f"<think>Pondering.</think>It rose. {RIGHT}"],
        [WRONG],
    ],
    "endless": [[("chart", {"topic": "nothing"})], [WRONG]],
    "broken": [[CRASH], [RIGHT]],
}


def make_run(folder, scripts, *, env=Quiz, gold="yes", options=None, limit=None):
    """Run one group for each prompt in `scripts`, in order."""
    played = collections.Counter()

    async def play(rollout):
        prompt = rollout.example.messages[0]["content"]
        played[prompt] += 1
        await rollout.env.drive(rollout, benchmax.ScriptedPolicy(scripts[prompt][played[prompt] - 1]))

    made = benchmax.make(
        env, data=[{"prompt": prompt, "answer": gold} for prompt in scripts], options=options
    )
    size = len(next(iter(scripts.values())))
    player = benchmax.Player(play, name="scripted")
    work = benchmax.run(made, player, out=folder, group_size=size, in_flight=size, limit=limit)
    finish(work)
    return folder


def finish(work):
    # Playwright keeps an event loop running in the test's own thread.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, work).result()


def make_training(folder, steps=4):
    """A training's folder. In step N, N of each group's four siblings are right. Its parts are two quizzes."""

    def player(rights):
        replies = iter([RIGHT] * rights + [WRONG] * 100)
        return benchmax.Player(lambda rollout: next(replies), name="scripted")

    async def train():
        parts = [benchmax.make(Quiz, data=[{"prompt": p, "answer": "yes"}]) for p in ("first", "second")]
        env = benchmax.Mixture(parts)
        await benchmax.run(env, player(0), out=folder / "before")
        async with benchmax.record_training(env, folder / "rollouts", facts={"group_size": 4}) as store:
            for step in range(1, steps + 1):
                for example in env.examples():
                    store(step, await env.run_group(example, player(step), size=4))
        await benchmax.run(env, player(1), out=folder / "evals/step-2")
        await benchmax.run(env, player(2), out=folder / "after")

    folder.mkdir(exist_ok=True)
    (folder / "config.toml").write_text('env = "mix"\n')
    finish(train())
    return folder


@contextlib.contextmanager
def viewing(*arguments):
    command = cli_command("view", *arguments, "--port", "0")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip().partition("#")[0]
        finally:
            process.kill()
