"""Games: each role's own view, reward and advantage, with the policy in every role or against an opponent."""

import json
import random

import pytest

import benchmax
from benchmax import Cast, Reply, Sample
from benchmax._bundles._episodes import _replay_all, record
from benchmax.utils import in_thread
from support import ROOT, run_cli
from support.envs import play, price, read_lines, write
from support.servers import completion, model_server

HIGH_CARD = ROOT / "examples/high_card.py"


class Haggle(benchmax.Game):
    """The seller and the buyer each name a number twice. A role's reward is its last number."""

    roles = ("seller", "buyer")
    system_prompt = "Haggle."

    def rows(self, split):
        return [{"prompt": "One apple."}]

    def turn(self, rollout):
        said = rollout.state.setdefault("said", [])
        if rollout.role:
            said.append(rollout.reply)
        if len(said) == 4:
            return None
        role = self.roles[len(said) % 2]
        return role, f"They said {said[-1]}." if len(said) > 1 else f"Your secret is {role}-secret."

    def reward(self, rollout):
        seller, buyer = [0, 0, *rollout.state["said"]][-2:]
        return {"seller": float(seller), "buyer": {"deal": float(buyer)}, "manners": 0.5}


def says(**numbers):
    """A policy whose roles each give their next number when a rollout first asks."""
    drawn, queues = {}, {role: iter(values) for role, values in numbers.items()}

    async def policy(request):
        key = request.rollout_id, request.role
        number = drawn[key] = drawn[key] if key in drawn else next(queues[request.role])
        if isinstance(number, Exception):
            raise number
        prompt = [1] if len(request.messages) == 2 else [1, number, 0]
        return Reply(message={"content": str(number)}, tokens=Sample(prompt_ids=prompt, output_ids=[number]))

    return policy


def texts(side):
    return [message["content"] for message in side.messages]


async def test_each_role_has_its_own_view_tokens_and_reward():
    (outcome,) = await play(Haggle(), says(seller=[7], buyer=[3]))
    (buyer,) = outcome.conversations
    assert texts(outcome) == [
        "Haggle.",
        "One apple.\n\nYour secret is seller-secret.",
        "7",
        "They said 3.",
        "7",
    ]
    assert texts(buyer) == ["Haggle.", "One apple.\n\nYour secret is buyer-secret.", "3", "They said 7.", "3"]
    assert (outcome.role, outcome.rewards, outcome.reward) == ("seller", {"manners": 0.5, "reward": 7}, 7.5)
    assert (buyer.role, buyer.rewards, buyer.reward) == ("buyer", {"manners": 0.5, "deal": 3}, 3.5)
    assert [(s.ids, s.mask) for s in outcome.tokens + buyer.tokens] == [
        ([7, 0, 7], [1, 0, 1]),
        ([3, 0, 3], [1, 0, 1]),
    ]
    assert benchmax.Outcome.from_json(json.loads(json.dumps(outcome.to_json()))) == outcome


async def test_advantages_are_taken_within_a_role_and_an_outage_unscores_every_role():
    async with Haggle() as env:
        example, down = next(env.examples()), benchmax.EndpointError("down")
        policies = [says(seller=[a], buyer=[b]) for a, b in [(10, 1), (20, 5), (90, down)]]
        group = await env.score_group([await benchmax.play(env, example, policy) for policy in policies])
    assert [[side.advantage for side in o.by_conversation()] for o in group] == [
        [-5, -2],
        [5, 2],
        [None, None],
    ]
    assert group[2].conversations[0].reward is None and group[2].error["stage"] == "policy"


async def test_an_opponents_tokens_are_dropped_and_the_policys_role_is_the_main_one():
    env = Haggle()
    (outcome,) = await play(env, Cast(env, roles={"seller": says(seller=[7])}).around(says(buyer=[3])))
    (seller,) = outcome.conversations
    assert (outcome.role, outcome.reward, outcome.tokens[0].ids) == ("buyer", 3.5, [3, 0, 3])
    assert (seller.fixed, seller.tokens, seller.reward, seller.advantage) == (True, None, 7.5, None)
    assert [side.role for side in outcome.by_conversation()] == ["buyer"]


async def test_a_role_cannot_end_the_game_by_running_out_of_tokens():
    (outcome,) = await play(Haggle(), [Reply(message={"content": "2"}, finish_reason="length")])
    assert (outcome.usage["turns"], outcome.stop_reason, outcome.reward) == (4, "output_exceeded", 2.5)


async def test_a_tools_result_stays_with_its_caller_and_a_step_pays_the_role_at_turn():
    class WithTools(Haggle):
        def tools(self):
            return [price]

        def turn(self, rollout):
            if rollout.role == "buyer":
                rollout.add_reward({"deal": 1, "seller": {"tip": 2}})
            return super().turn(rollout)

    def turns(request):
        asks = request.role == "buyer" and len(request.messages) == 2
        return ("price", {"item": "pear"}) if asks else "1"

    (outcome,) = await play(WithTools(), benchmax.ScriptedPolicy(turns))
    assert "4" in texts(outcome.conversations[0]) and "4" not in texts(outcome)
    assert (outcome.rewards["tip"], outcome.conversations[0].rewards["deal"]) == (4, 3)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"roles": "ab"}, "distinct names"),
        ({"turn": lambda self, rollout: ("selller", "Go.")}, "Did you mean 'seller'"),
        ({"reward": lambda self, rollout: {"seller": 1, "byuer": 0}}, "gave the role 'buyer' nothing"),
        ({"group_reward": lambda self, outcomes: None}, "cannot have a group_reward"),
    ],
)
async def test_an_authors_mistake_is_named(members, message):
    with pytest.raises(benchmax.DefinitionError, match=message):
        await play(type("Broken", (Haggle,), members)(), "1")


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        (["byer=m@http://127.0.0.1:1/v1"], "Did you mean 'buyer'"),
        (["buyer=m", "seller=m"], "Leave one for the model"),
        (["buyer=m"], "MODEL@URL"),
        (["buyer"], "NAME=MODEL"),
    ],
)
def test_a_wrong_opponent_is_refused(roles, message):
    with pytest.raises(benchmax.UsageError, match=message):
        Cast(Haggle(), roles=roles)


async def test_a_rescore_pays_each_role_anew_and_refuses_a_game_that_does_not_repeat(tmp_path):
    class Generous(Haggle):
        def reward(self, rollout):
            return super().reward(rollout) | {"buyer": {"deal": 100}}

    class Shuffled(Haggle):
        def turn(self, rollout):
            return (told := super().turn(rollout)) and (told[0], f"{told[1]} {random.random()}")

    summary = await benchmax.run(
        Haggle(), says(seller=[7, 7], buyer=[1, 3]), out=tmp_path / "a", group_size=2
    )
    assert {role: mean["mean"] for role, mean in summary["roles"].items()} == {"seller": 7.5, "buyer": 2.5}
    assert summary["no_signal_share"] == 0
    summary = await benchmax.rescore(tmp_path / "a", out=tmp_path / "b", env=Generous())
    assert summary["changes"]["by_reward"] == {"buyer/deal": 2} and summary["no_signal_share"] == 1
    for outcome in benchmax.Run(tmp_path / "b").outcomes():
        assert (outcome.conversations[0].reward, outcome.conversations[0].advantage) == (100.5, 0)
        assert outcome.tokens and outcome.conversations[0].tokens
    summary = await benchmax.rescore(tmp_path / "a", out=tmp_path / "c", env=Shuffled())
    assert summary["unscored_by_cause"] == {"replay: ValueError": 2}


async def test_the_example_is_played_against_an_opponent_from_the_command_line(tmp_path):
    def highest(seen):
        cards = seen.body["messages"][-1]["content"].split("\n")[-1].split(", ")
        return completion({"content": max(cards) if seen.body["model"] == "good" else "I pass."})

    async def win_rate(role, out):
        flags = ["--model", "good", "--base-url", server.url, "-n", 100, "--json", "--out", tmp_path / out]
        done = await in_thread(run_cli, "run", HIGH_CARD, *flags, "--role", role)
        return json.loads(done.stdout)["reward"]["mean"] if done.returncode == 0 else done.stderr

    async with model_server(highest) as (server, _):
        assert 0.65 < await win_rate(f"first={HIGH_CARD}:random_player", "a") < 0.85
        assert await win_rate("second=bad", "b") == 1
        assert "Cannot resume" in await win_rate("second=good", "b")


async def test_a_game_with_a_reference_is_bundled(tmp_path):
    reference = """
        async def reference(self, rollout):
            while not rollout.done:
                await rollout.step(max(rollout.example.info[rollout.role]))
    """
    source = HIGH_CARD.read_text().replace(
        "\n    def turn", reference.replace("\n    ", "\n") + "\n    def turn"
    )
    env = benchmax.make(str(write(tmp_path / "cards.py", source)))
    episodes = await record(env, 2)
    assert await _replay_all(env, json.loads(json.dumps(episodes))) == []
    episodes[0]["rewards"]["win"] += 1
    assert len(await _replay_all(env, episodes)) == 1


async def test_exports_go_by_each_roles_own_reward_and_leave_opponents_out(tmp_path):
    import pyarrow.parquet

    from benchmax_trainers import export_env, export_run

    def said(run, form, key, **settings):
        out = export_run(tmp_path / run, form, tmp_path / "out.jsonl", **settings).out
        return sorted(record[key][-1]["content"] for record in read_lines(out))

    env = Haggle()
    await benchmax.run(env, says(seller=[1, 8], buyer=[9, 2]), out=tmp_path / "both", group_size=2)
    assert said("both", "sft", "messages", min_reward=5) == said("both", "dpo", "chosen") == ["8", "9"]
    await benchmax.run(
        env, Cast(env, roles={"seller": lambda _: "7"}).around(says(buyer=[6])), out=tmp_path / "one"
    )
    assert said("one", "sft", "messages") == ["6"]
    table = pyarrow.parquet.read_table(export_run(tmp_path / "one", "parquet", tmp_path / "a.parquet").out)
    assert [(row["role"], json.loads(row["conversations"])[0]["reward"]) for row in table.to_pylist()] == [
        ("buyer", 7.5)
    ]
    with pytest.raises(benchmax.UsageError, match="has roles, and SkyRL keeps one conversation"):
        export_env(benchmax.make(HIGH_CARD), "skyrl", tmp_path / "b.parquet")
